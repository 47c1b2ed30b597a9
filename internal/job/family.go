package job

import (
	"cmp"
	"errors"
)

// An Address says where a record is kept: under a shard's item, or a task's row.
type Address struct {
	Job  string `json:"job"`
	Item int    `json:"item,omitempty"`
	Row  string `json:"row,omitempty"`
}

// A Lineage is what a child knows of its parent.
type Lineage struct {
	Parent
	Execution int64  `json:"execution"` // that spawned it last
	Depth     int    `json:"depth"`     // 1 below a run that has no parent
	Trace     string `json:"trace,omitempty"`
	Awaited   bool   `json:"awaited,omitempty"`  // its end has yet to be delivered
	Released  bool   `json:"released,omitempty"` // the parent's outcome is gone, so TASK_RETENTION applies
}

// A Family counts the ends of a run's children. Children write it and not their
// parent's record, which they would otherwise fight over with its owner.
//
// It is also what rules out a lost wake-up. The parent sets WakeAt and a child
// adds its end, each with a versioned write of this one value, so whichever comes
// second sees the other.
type Family struct {
	Parent    Address `json:"parent"`
	Fire      Time    `json:"at,omitempty"` // of the parent's run
	Execution int64   `json:"execution"`
	Repeated  bool    `json:"repeated,omitempty"` // there was an execution before
	Ended     Ends    `json:"ended,omitzero"`
	Bytes     int64   `json:"bytes,omitempty"`    // of the children that have ended, with their results
	WakeAt    int     `json:"wakeAt,omitempty"`   // the total of Ended at which the parent goes on
	Removing  bool    `json:"removing,omitempty"` // its rows are being deleted
}

// ErrChildrenGone refuses a rerun that would run children again which may have succeeded.
var ErrChildrenGone = errors.New(`the outcomes of its children are no longer kept, so all of them would run again; ` +
	`if that is wanted, ask with "children": "again"`)

// Lineage is that of the children which item's open run spawns now.
func (s *Situation) Lineage(item int, run *Run) Lineage {
	l := Lineage{Parent: Parent{Job: s.Name, RunID: s.RunID(item, run)}, Execution: run.Flow.Execution, Depth: 1, Trace: run.Flow.Spawn.Trace, Awaited: true}
	if t := s.task; t != nil {
		l.Key = t.Key
		if t.Parent != nil {
			l.Depth = t.Parent.Depth + 1
		}
	}
	return l
}

// Priority is that of the situation's task, or else the default.
func (s *Situation) Priority() int {
	if s.task == nil {
		return DefaultPriority
	}
	return s.task.Spec.Priority
}

// SpawnChild makes a child in this job, or takes up the one that an earlier
// execution made: a success stands, an open run goes on, and any other is run
// again. The move has no change if this execution has the child already.
func (s *Situation) SpawnChild(spawn *Spawn, priority int, lineage Lineage, old *Task) Move {
	request := spawn.TaskRequest
	request.Priority = cmp.Or(request.Priority, priority)
	spec := s.Spec(&request, derivedID(lineage.RunID+"/"+s.Name+"/"+spawn.Key))
	if old == nil {
		m := s.NewTask(spawn.Key, spec, "", nil)
		m.task.Parent = &lineage
		return m
	}
	t := *old
	t.Parent = &lineage
	again := t.HasEnded() && (t.End.Outcome != Succeeded || old.Parent.Released)
	if old.Parent.Execution == lineage.Execution || !again {
		m := s.beginTask(t)
		m.Changed = old.Parent.Execution != lineage.Execution
		return m
	}
	t.Spec.Input, t.Spec.Priority = spec.Input, spec.Priority // the parent may have been mended since
	m, _ := s.Rerun(&t, Origin{Fire: t.End.Fire})             // it has ended, so nothing can be in the way
	m.Record.Run.NotBefore = spec.At
	return m
}

// MayHaveChildren reports whether the task's open run, or its last, may have any.
func (t *Task) MayHaveChildren() bool {
	return t.Cancelling != "" || (t.Run != nil && t.Run.mayHaveChildren()) || (t.End != nil && t.End.mayHaveChildren())
}

// A run and its entry count only the children of one execution. If the run has been sent
// again, an earlier execution may have left others, and only the family's rows tell.
func (r *Run) mayHaveChildren() bool   { return r.Flow.Spawned > 0 || r.Source.Replays() }
func (e *Entry) mayHaveChildren() bool { return e.Children > 0 || e.Source.Replays() }

// ChildResult is a child's end. One that has not ended is only asked if its job is being removed.
func (t *Task) ChildResult(job string) ChildResult {
	if !t.HasEnded() {
		return ChildResult{Job: job, Key: t.Key, Outcome: Cancelled, Error: "its job was removed"}
	}
	r := ChildResult{Job: job, Key: t.Key, Outcome: t.End.Outcome, Result: t.Result, ResultCut: t.ResultCut}
	if r.Outcome != Succeeded {
		r.Error = t.End.Reason
	}
	return r
}

// Delivered records that a child's end has reached its parent, or that nobody waits for it.
func (s *Situation) Delivered(t *Task) Move {
	return s.changeLineage(t, func(l *Lineage) { l.Awaited = false })
}

// Release lets a child outlive its parent's outcome.
func (s *Situation) Release(t *Task) Move {
	return s.changeLineage(t, func(l *Lineage) { l.Awaited, l.Released = false, true })
}

func (s *Situation) changeLineage(t *Task, change func(*Lineage)) Move {
	next := *t
	next.Parent = new(*t.Parent)
	change(next.Parent)
	return s.beginTask(next)
}

// Count adds the ends of some children, and reports whether the parent must now be woken.
func (f *Family) Count(results []ChildResult) (wake bool) {
	for i := range results {
		switch results[i].Outcome {
		case Succeeded:
			f.Ended.Succeeded++
		case Skipped:
			f.Ended.Skipped++
		default:
			f.Ended.Failed++
		}
	}
	if wake = f.WakeAt > 0 && f.Ended.Total() >= f.WakeAt; wake {
		f.WakeAt = 0
	}
	return wake
}

// Park begins the open run's wait for its children, or ends it if they have all
// ended or its time is up. The move and the changed family are stored together.
func (s *Situation) Park(item int, rec *Record, family *Family) Move {
	m := s.Begin(item, rec)
	f := &m.Record.Run.Flow
	m.Changed = true
	if family.Ended.Total() < f.Spawned && cmp.Or(f.Until, Never) > s.Now {
		f.Parked, family.WakeAt = true, f.Spawned
	} else {
		f.giveChildren(family.Ended)
		family.WakeAt = 0
	}
	return m
}

// ParkedIn reports whether the record's open run waits for the family.
func (s *Situation) ParkedIn(item int, rec *Record, runID string, family *Family) bool {
	run := rec.Run
	return run != nil && run.Flow.Parked && run.Flow.Execution == family.Execution && s.RunID(item, run) == runID
}
