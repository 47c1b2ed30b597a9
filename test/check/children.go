package check

import (
	"slices"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// A spawn is a child as one call asked for it.
type spawn struct {
	*job.Spawn
	by *Call
}

// A childName tells the children of one run apart.
type childName struct{ job, key string }

// steps lists the last call of each step. Only its answer can have been stored.
func (r *round) steps() (calls []*Call) {
	for i, call := range r.calls {
		if i == len(r.calls)-1 || r.calls[i+1].Step != call.Step {
			calls = append(calls, call)
		}
	}
	return calls
}

// spawns lists the children that the round's steps asked for, each key as it was first given.
func (r *round) spawns() (spawns []spawn) {
	seen := map[childName]bool{}
	for _, call := range r.steps() {
		for i := range call.Reply.Spawn {
			s := &call.Reply.Spawn[i]
			if name := (childName{s.Job, s.Key}); !seen[name] {
				seen[name] = true
				spawns = append(spawns, spawn{s, call})
			}
		}
	}
	return spawns
}

// spawnsOf lists how each round asked for the child with this job and key.
func (fl *flow) spawnsOf(jobName, key string) (spawns []spawn) {
	for _, r := range fl.rounds {
		spawns = append(spawns, slices.DeleteFunc(r.spawns(), func(other spawn) bool { return other.Job != jobName || other.Key != key })...)
	}
	return spawns
}

// mayBeDueLater reports whether some round asked for the child of s at a time that can be after Until.
func (fl *flow) mayBeDueLater(s spawn) bool {
	return slices.ContainsFunc(fl.spawnsOf(s.Job, s.Key), func(asked spawn) bool {
		return max(asked.At, job.At(asked.by.End).Add(asked.After.D()+fl.evidence.Skew)) > fl.evidence.Until
	})
}

// child is the run of one of parent's children, or nil if it has had no call and no outcome.
func (f *forest) child(parent *flow, jobName, key string) *flow {
	if t := f.byID[taskID{jobName, api.TaskRef{Key: key, Parent: parent.id}}]; t != nil && len(t.flows) > 0 {
		return t.flows[0]
	}
	return nil
}

// checkSpawns checks that the children are those of the stored steps, each created once.
func (f *forest) checkSpawns() {
	for _, t := range f.tasks {
		if t.ref.Parent != "" && len(t.flows) > 0 {
			t.checkSpawned()
		}
	}
	for _, fl := range f.flows {
		for _, r := range fl.rounds {
			e := r.outcome()
			for _, s := range r.spawns() {
				// A cancel may come before the children have been created.
				stored := s.by.Step < r.calls[len(r.calls)-1].Step || e == nil && fl.evidence.due(job.At(s.by.Start)) ||
					e != nil && e.Step > s.by.Step && e.Outcome != job.Cancelled
				if stored && f.child(fl, s.Job, s.Key) == nil && (!fl.mayBeDueLater(s) || fl.cancelledHereOrAbove()) {
					fl.report(Lost, fl.run, "its child %s/%s has had no call and no outcome, after %s", s.Job, s.Key, s.by)
				}
			}
		}
	}
}

func (t *task) checkSpawned() {
	fl := t.flows[0]
	if len(t.flows) > 1 {
		t.report(Doubled, fl.run, "the child of %.8s was created twice, as %.8s and as %.8s", t.ref.Parent, fl.id, t.flows[1].id)
	}
	var spawns []spawn
	if fl.parent != nil {
		spawns = fl.parent.spawnsOf(t.Name, t.key)
	}
	if len(spawns) == 0 {
		t.report(Unexpected, fl.run, "no stored step of %.8s spawned the run %.8s", t.ref.Parent, fl.id)
		return
	}
	for _, r := range fl.rounds {
		if len(r.calls) > 0 {
			fl.checkAsSpawned(r.calls[0], spawns)
		}
	}
}

func (fl *flow) checkAsSpawned(call *Call, spawns []spawn) {
	t := fl.task
	switch i := slices.IndexFunc(spawns, func(s spawn) bool { return text(s.Input) == text(call.Input) }); {
	case i < 0:
		t.report(Unexpected, fl.run, "%s does not have the input that was first stored, from %s", call, spawns[0].by)
	case call.Parent.Job != spawns[i].by.Job || call.Parent.Key != spawns[i].by.Key:
		t.report(Identity, fl.run, "%s names the parent %s, but comes from %s", call, job.Marshal(call.Parent), spawns[i].by)
	case !fl.mayRunAgain():
		t.checkTime(fl, &spawns[i].TaskRequest, spawns[i].by.End)
	}
}

// cancelledAbove is the nearest ancestor whose cancel must have reached the run, or nil.
func (fl *flow) cancelledAbove() *flow {
	for below := fl; below.parent != nil; below = below.parent {
		if below.ordered(below.run, api.Rerun) || below.retryOrdered(below.run) {
			return nil // that may have come after the cancel
		}
		if below.parent.isCancelled() {
			return below.parent
		}
	}
	return nil
}

func (fl *flow) isCancelled() bool {
	e := fl.outcome()
	return e != nil && e.Outcome == job.Cancelled && !e.Resolved && fl.evidence.due(e.Recorded)
}

func (fl *flow) cancelledHereOrAbove() bool { return fl.isCancelled() || fl.cancelledAbove() != nil }

// checkCancelledTree finds a descendant that was called after the run's cancel was complete.
func (fl *flow) checkCancelledTree() {
	if fl.task == nil || fl.mayRunAgain() {
		return
	}
	for _, o := range fl.task.requests {
		if o.Verb == api.Cancel && !o.Complete.IsZero() && o.Answer.RunID == fl.id {
			fl.checkStopped(o)
		}
	}
}

func (fl *flow) checkStopped(cancel *TaskOrder) {
	for _, call := range fl.calls {
		if !call.Frozen && call.Start.Sub(cancel.Complete) > fl.evidence.Slack {
			fl.report(Disobeyed, fl.run, "%s began though %s was complete at %s", call, cancel, clock(cancel.Complete))
			break
		}
	}
	for _, t := range fl.children {
		for _, child := range t.flows {
			if !child.mayRunAgain() {
				child.checkStopped(cancel)
			}
		}
	}
}
