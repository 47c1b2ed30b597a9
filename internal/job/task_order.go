package job

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Bounds on what a task remembers.
const (
	maxTaskRequests = 256
	maxReruns       = 100
)

const reasonReplaced = "replaced by a PUT before its first call"

// The methods here are called on the job's situation, and return a move in the task's.

// Spec is what a request asks for at this moment. runID must be new.
func (s *Situation) Spec(r *TaskRequest, runID string) Spec {
	spec := Spec{RunID: runID, Asked: s.Now, Input: r.Input, Priority: cmp.Or(r.Priority, DefaultPriority), Cron: r.Cron, Link: r.Link}
	for _, x := range s.Control.Exclusions {
		spec.Asked = max(spec.Asked, x.To) // it comes after those orders, whatever the clocks say
	}
	switch {
	case r.Cron != "":
		spec.TimeZone = cmp.Or(r.TimeZone, s.Plan.Newest().Shape.TimeZone)
	case r.After > 0:
		spec.At = s.Now.Add(r.After.D()) + 1 // Now is rounded down
	default:
		spec.At = cmp.Or(r.At, s.Now)
	}
	return spec
}

func (s *Situation) beginTask(t Task) Move {
	m := s.For(&t).Begin(0, &t.Record)
	m.Changed = true
	return m
}

// NewTask makes a task. expired is what the key still holds, or nil.
func (s *Situation) NewTask(key string, spec Spec, id string, expired *Task) Move {
	t := Task{Key: key}
	if expired != nil {
		t.Fence, t.Recorded = expired.Fence, expired.Recorded
	}
	t.adopt(spec)
	if id != "" {
		t.Requests = []string{digest(id)}
	}
	return s.beginTask(t)
}

// HasTaken reports whether the task has taken the request with this id.
func (t *Task) HasTaken(id string) bool { return slices.Contains(t.Requests, digest(id)) }

// Remember returns a copy of the task that has taken the request with this id.
func (t *Task) Remember(id string) *Task {
	next := *t
	next.Requests = appendRecent(t.Requests, maxTaskRequests, digest(id))
	return &next
}

// Replace gives a key a new Spec, which follows the open run if that has begun.
func (s *Situation) Replace(t *Task, spec Spec, id string) Move {
	next := *t.Remember(id)
	if cmp.Or(t.Next, &t.Spec).sameSchedule(&spec) && (t.Next != nil || !t.Deleted) {
		return s.beginTask(next)
	}
	next.Next = &spec
	m := s.beginTask(next)
	m.dropOwed(t, reasonReplaced)
	if run := m.Record.Run; run != nil && run.State == Calling && run.Attempt == 1 && run.Step == 0 {
		run.Recalled = true
	}
	return m
}

// dropOwed records as cancelled what t was to run after its open run.
func (m *Move) dropOwed(t *Task, reason string) {
	m.Record.Reruns = nil
	if t.Next != nil {
		fire := t.Next.FirstFire()
		m.log(Entry{Fire: fire, Count: 1, RunID: t.Next.RunIDAt(fire), Outcome: Cancelled, Reason: reason, Source: FromTask})
	} else if fire := t.NextFire(); t.Run == nil && fire != Never {
		m.Open(Origin{Fire: fire, Source: FromCron, Epoch: 1}, 1, "", 0)
		m.finish(Entry{Outcome: Cancelled, Reason: reason})
	}
}

// CancelTask calls off all that a task has open or owes, and its descendants.
func (s *Situation) CancelTask(t *Task) Move {
	next := *t
	next.Next, next.Deleted = nil, t.Spec.Cron != ""
	m := s.beginTask(next)
	m.Changed = !t.HasEnded() && (t.Next != nil || len(t.Reruns) > 0 || next.Deleted != t.Deleted)
	m.dropOwed(t, ReasonCancelled)
	switch run := m.Record.Run; {
	case run != nil && run.Outcome != "":
		m.finish(Entry{Outcome: Cancelled, Resolved: true, Reason: ReasonCancelled})
	case run != nil:
		m.cancel()
	case t.End != nil && t.End.mayHaveChildren() && m.Record.Cancelling == "":
		m.Record.Cancelling, m.Changed = t.End.RunID, true
	}
	return m
}

// Rerun sends a run of the task again from step 0. The origin needs only its Fire and Previous.
func (s *Situation) Rerun(t *Task, o Origin) (Move, error) {
	m := s.beginTask(*t)
	o.Source, o.Epoch, o.Repeat = FromRerun, 1, s.Spec(&TaskRequest{}, "").Asked
	switch run := t.Run; {
	case run != nil && run.Fire == o.Fire && run.State == Held:
		return m, errors.New("its run is held, and only resolve with the outcome retry sends it again")
	case (run != nil && run.Fire == o.Fire) || slices.ContainsFunc(t.Reruns, func(r Origin) bool { return r.Fire == o.Fire }):
		return m, errors.New("that run has not ended")
	case t.Next != nil:
		return m, errors.New("it has been replaced")
	case len(t.Reruns) >= maxReruns:
		return m, fmt.Errorf("%d reruns of it are waiting already", maxReruns)
	case run != nil, t.Spec.Cron != "" && t.Cancelling != "" && t.Cancelling != t.Spec.RunIDAt(o.Fire):
		// A record has room for one open run, and for the cancel of one run.
		m.Record.Reruns = append(slices.Clone(t.Reruns), o)
	default:
		m.Open(o, 1, "", 0)
		if o.Fire > s.Now {
			m.Record.Run.NotBefore = o.Fire
		}
	}
	return m, nil
}

// ResolveTask releases a held run, or closes the last run if that failed.
func (s *Situation) ResolveTask(t *Task, verdict string) (Move, error) {
	switch own := s.For(t); {
	case t.Run != nil && t.Run.State == Held:
		return own.Resolve(0, &t.Record, verdict), nil
	case t.End == nil || !t.End.Outcome.IsFailure() || t.End.Resolved || (t.Run != nil && t.Run.Fire == t.End.Fire):
		return Move{}, errors.New("it is not held, and has no failure that is still open")
	case verdict == RetryVerdict && t.Next != nil:
		return Move{}, errors.New("it is not held, and has been replaced")
	case verdict == RetryVerdict:
		return Move{}, errors.New("it is not held; to send a run that has ended again, use rerun")
	default:
		return own.CloseGap(0, &t.Record, *t.End, verdict), nil
	}
}

// CloseTaskGap is ResolveTask for a gap that the history lists under the task's key.
// The move has no change if that run is open again, or needs nothing more.
func (s *Situation) CloseTaskGap(t *Task, gap Entry, verdict string) Move {
	isGap := func(o Origin) bool { return gap.Until == 0 && t.Spec.RunIDAt(o.Fire) == gap.RunID }
	last := t.End != nil && isGap(Origin{Fire: t.End.Fire})
	switch {
	case t.Run != nil && isGap(t.Run.Origin), slices.ContainsFunc(t.Reruns, isGap), last && t.End.ClosesGap():
		return Move{}
	case last && t.End.Outcome.IsFailure():
		return s.For(t).CloseGap(0, &t.Record, *t.End, verdict)
	}
	m := s.For(t).CloseGap(0, &t.Record, gap, verdict)
	m.ended = nil // the task goes on showing its last run
	return m
}
