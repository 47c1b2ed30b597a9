package check

import (
	"slices"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// withInput lists the requests that may have given the key this input: one, and its repeats.
func (t *task) withInput(input string) (requests []*TaskOrder) {
	for _, o := range t.requests {
		if (o.Verb == Put || o.Verb == Add && (o.Unsure || text(o.Answer.Input) == input)) && text(o.Request.Input) == input {
			requests = append(requests, o)
		}
	}
	return requests
}

// checkInputs checks that each run of a key which has no parent was asked for, once, and for that time.
func (t *task) checkInputs() {
	if t.ref.Parent != "" {
		return // see checkSpawns
	}
	earlier := map[string]*flow{}
	for _, fl := range t.flows {
		if len(fl.calls) == 0 {
			continue
		}
		requests, twin := t.withInput(fl.input), earlier[fl.input]
		earlier[fl.input] = fl
		switch {
		case len(requests) == 0:
			t.report(Unexpected, fl.run, "%s has an input that no request stored", fl.calls[0])
			continue
		case twin == nil:
		case requests[0].Request.Cron != "" && twin.run.Fire != fl.run.Fire:
		case !t.mayBeForgotten(requests):
			t.report(Doubled, fl.run, "%s is of a second run for one request, after %s", fl.calls[0], twin.calls[0])
		}
		t.checkTime(fl, &requests[0].Request, requests[0].Asked)
		t.checkReplaced(fl, requests)
	}
}

// mayBeForgotten reports whether a request's repeat can have found its key gone.
func (t *task) mayBeForgotten(requests []*TaskOrder) bool {
	return len(requests) > 1 && requests[len(requests)-1].Done.Sub(requests[0].Asked) >= t.Retention-2*t.evidence.Skew
}

// checkTime checks that a run has the time that was asked for, and was not sent before it.
func (t *task) checkTime(fl *flow, r *job.TaskRequest, asked time.Time) {
	call, skew := fl.calls[0], t.evidence.Skew
	switch soonest := job.At(asked).Add(r.After.D() - skew); {
	case r.At != 0 && call.ScheduledAt != r.At,
		r.At == 0 && call.ScheduledAt < soonest,
		r.Cron != "" && t.next(r.Cron, r.TimeZone, call.ScheduledAt-1) != call.ScheduledAt:
		t.report(Unexpected, fl.run, "%s does not have the time that was asked for at %s: %s", call, clock(asked), job.Marshal(r))
	case job.At(call.Start).Add(skew) < call.ScheduledAt:
		t.report(Unexpected, fl.run, "%s came before its time", call)
	}
}

// checkReplaced finds a run that began after a later PUT or DELETE had been
// answered, unless that answer said that the run was under way.
func (t *task) checkReplaced(fl *flow, requests []*TaskOrder) {
	i := slices.IndexFunc(requests, func(o *TaskOrder) bool { return !o.Unsure })
	if i < 0 || len(t.orders[api.Rerun]) > 0 && fl.calls[0].Source != job.FromTask || t.mayBeForgotten(requests) {
		return
	}
	call := fl.calls[0]
	for _, o := range t.requests {
		asked, kind := o.Asked, Disobeyed
		if o.Verb == Put {
			asked, kind = t.withInput(text(o.Request.Input))[0].Asked, Replaced // a repeat changes nothing
		}
		if o.Unsure || (o.Verb != Put && o.Verb != api.Cancel) || !requests[i].Done.Before(asked) {
			continue
		}
		underWay := o.Answer.RunID == fl.id
		if !underWay && !call.Frozen && call.Start.Sub(o.Done) > t.evidence.Slack {
			t.report(kind, fl.run, "%s began after %s", call, o)
			return
		}
	}
}

// checkAcknowledged checks what the answers to orders promised.
func (t *task) checkAcknowledged() {
	for _, o := range t.requests {
		var fl *flow
		if i := slices.IndexFunc(t.flows, func(fl *flow) bool { return fl.id == o.Answer.RunID }); i >= 0 {
			fl = t.flows[i]
		}
		switch {
		case o.Unsure:
		case o.Verb == api.Cancel && fl != nil:
			fl.checkCancelAnswer(o)
		case o.Verb == api.Rerun && o.Answer.Cron != "" && o.Answer.LastOutcome != "":
			t.checkWaitingRerun(o)
		case o.Verb == api.Rerun && t.evidence.due(job.At(o.Asked)):
			if fl == nil || fl.outcome() != nil && fl.outcome().Recorded < t.earliest(o.plain()) {
				t.report(Lost, Run{}, "nothing came of %s", o)
			}
		case o.Request.Cron != "" && text(o.Answer.Input) == text(o.Request.Input):
			t.checkFires(o)
		}
	}
}

// checkWaitingRerun checks a rerun whose answer shows another run of the cron task, behind
// which it waits. It must end before a later fire is called, unless a PUT or a DELETE drops it.
func (t *task) checkWaitingRerun(o *TaskOrder) {
	var later *Call
	for _, fl := range t.flows {
		if slices.ContainsFunc(fl.entries, func(e *Entry) bool { return e.Source == job.FromRerun && e.Recorded >= t.earliest(o.plain()) }) {
			return
		}
		if later == nil && len(fl.calls) > 0 && fl.calls[0].ScheduledAt > job.At(o.Answer.ScheduledAt) && job.Time(fl.calls[0].Fence) > t.latest(o.plain()) {
			later = fl.calls[0]
		}
	}
	drops := func(other *TaskOrder) bool {
		return (other.Verb == Put || other.Verb == api.Cancel) && (other.Unsure || !other.Done.Before(o.Asked)) && other.Asked.Before(later.Start)
	}
	if later != nil && !slices.ContainsFunc(t.requests, drops) {
		t.report(Lost, Run{}, "nothing came of %s before %s", o, later)
	}
}

// checkCancelAnswer holds a DELETE to what it said.
func (fl *flow) checkCancelAnswer(o *TaskOrder) {
	if fl.mayRunAgain() {
		return
	}
	e, a := fl.outcome(), &o.Answer
	switch {
	case a.Begun == nil:
		fl.report(Untrue, fl.run, "%s does not say whether a call had begun", o)
	case !*a.Begun && len(fl.calls) > 0:
		fl.report(Disobeyed, fl.run, "%s was sent, despite %s", fl.calls[0], o)
	case e == nil || e.Resolved || e.Held:
	case a.State.Ended() && a.Cron == "" && e.Outcome != job.Outcome(a.State):
		fl.report(Untrue, fl.run, "history says %s, which is not the answer to %s", e, o)
	case !a.State.Ended() && e.Outcome != job.Cancelled:
		fl.report(Disobeyed, fl.run, "history says %s, despite %s", e, o)
	}
}

// mayRunAgain reports whether an operator can have had the run sent again after an outcome.
func (fl *flow) mayRunAgain() bool {
	return fl.ordered(fl.run, api.Rerun, api.Backfill) || fl.retryOrdered(fl.run) || fl.parent != nil && len(fl.parent.rounds) > 1
}

// checkFires finds a fire of a cron task that has no outcome, though a later one
// has, or though nothing has changed the task since.
func (t *task) checkFires(o *TaskOrder) {
	r, input := &o.Request, text(o.Request.Input)
	recorded, last := map[job.Time]bool{}, job.Time(0)
	for _, e := range t.entries {
		for fire := e.Fire; fire <= max(e.Fire, e.Until); fire = t.next(r.Cron, r.TimeZone, fire) {
			recorded[fire] = true
		}
	}
	changed := slices.ContainsFunc(t.requests, func(other *TaskOrder) bool {
		return (other.Verb == api.Cancel || other.Verb == Put && text(other.Request.Input) != input) &&
			(other.Unsure || !other.Done.Before(t.withInput(input)[0].Asked))
	})
	if !changed {
		last = t.evidence.Until
	}
	for _, fl := range t.flows {
		if len(fl.calls) > 0 && fl.outcome() == nil {
			last = min(last, fl.run.Fire-1) // the later fires wait for it
			break
		} else if fl.input == input {
			last = max(last, fl.run.Fire)
		}
	}
	for fire := t.next(r.Cron, r.TimeZone, t.latest(o.plain())); fire <= last; fire = t.next(r.Cron, r.TimeZone, fire) {
		if !recorded[fire] {
			t.report(Lost, Run{Fire: fire, Count: 1}, "its fire at %s has no outcome, after %s", clock(fire.UTC()), o)
			return
		}
	}
}
