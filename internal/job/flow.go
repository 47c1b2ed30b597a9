package job

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A Flow is what a run has to do with children and signals. A step that spawns
// or waits leaves its run Waiting, and the next is not claimed until the Flow allows.
//
//	step stored --> Spawn is worked off --> Await --> Given --> next step
//
// Its slices and pointers are replaced, never changed.
type Flow struct {
	Trace  string `json:"trace,omitempty"`  // of the first call that spawned or waited
	Stored bool   `json:"stored,omitempty"` // the run has rows of its own, which must be removed some day

	// Execution tells this execution of the run from those before a rerun. It is the fence of its first spawn.
	Execution int64      `json:"execution,omitempty"`
	Spawned   int        `json:"spawned,omitempty"`
	Spawn     *SpawnList `json:"spawn,omitempty"`
	Told      Ends       `json:"told,omitzero"`       // the ends that steps have been given
	Cancelled bool       `json:"cancelled,omitempty"` // the record's Cancelling has been set for it

	Await  Await `json:"await,omitempty"`
	Since  Time  `json:"since,omitempty"`
	Until  Time  `json:"until,omitempty"`  // zero: no limit
	Parked bool  `json:"parked,omitempty"` // the Family knows of the wait, and the last child's end will end it

	Signals []StoredSignal `json:"signals,omitempty"` // not yet given to a step
	Given   *Given         `json:"given,omitempty"`
}

// A SpawnList names the stored children of one step, and says how far their creation has got.
type SpawnList struct {
	ID    string   `json:"id"`
	Jobs  []string `json:"jobs"`
	Trace string   `json:"trace,omitempty"`
	Total int      `json:"total"`
	Piece int      `json:"piece,omitempty"` // the index at which the present piece begins
	Done  int      `json:"done,omitempty"`

	Progress Time   `json:"progress"`          // when it last got on
	Blocked  string `json:"blocked,omitempty"` // why it does not
	Retry    Time   `json:"retry,omitempty"`
}

// Ends counts children that have ended.
type Ends struct {
	Succeeded int `json:"succeeded,omitempty"`
	Failed    int `json:"failed,omitempty"`
	Skipped   int `json:"skipped,omitempty"`
}

// Total counts them all.
func (e Ends) Total() int { return e.Succeeded + e.Failed + e.Skipped }

// Given is what the present step gets with each of its calls.
type Given struct {
	Await Await `json:"await"`
	// The children's results are those that the Family counted after From, up to To.
	From    Ends           `json:"from,omitzero"`
	To      Ends           `json:"to,omitzero"`
	Pending int            `json:"pending,omitempty"`
	Signals []StoredSignal `json:"signals,omitempty"`
}

// Counts is what the step is told of its children, less their results.
func (g *Given) Counts() Children {
	return Children{
		Succeeded: g.To.Succeeded - g.From.Succeeded, Failed: g.To.Failed - g.From.Failed, Skipped: g.To.Skipped - g.From.Skipped,
		Pending: g.Pending, Results: []ChildResult{},
	}
}

// A FollowUp is work on other records that a record's owner has to do. Each can be begun again from the start.
type FollowUp string

// The follow-ups.
const (
	CancelChildren FollowUp = "cancel"  // of the run Record.Cancelling
	Spawning       FollowUp = "spawn"   // create the children of Flow.Spawn
	Park           FollowUp = "park"    // begin a wait for children, or end it if its time is up
	Deliver        FollowUp = "deliver" // give a child's end to its parent
)

// FollowUp says which one the record owes next, if any, and from when.
func (r *Record) FollowUp() (FollowUp, Time) {
	switch run := r.Run; {
	case r.Cancelling != "":
		return CancelChildren, 0
	case run == nil || run.State != Waiting:
	case run.Flow.Spawn != nil:
		return Spawning, run.Flow.Spawn.Retry
	case run.Flow.Await != AwaitChildren || !run.Flow.waits():
	case !run.Flow.Parked:
		return Park, 0
	case run.Flow.Until != 0:
		return Park, run.Flow.Until
	}
	return "", Never
}

// FollowUp is the record's, or else the delivery of a child's end.
func (t *Task) FollowUp() (FollowUp, Time) {
	if t.Cancelling == "" && t.Parent != nil && t.Parent.Awaited && t.HasEnded() {
		return Deliver, 0
	}
	return t.Record.FollowUp()
}

// Pending reports whether the next step waits for others to write the record.
func (f *Flow) Pending() bool { return f.Spawn != nil || f.Await != "" }

// waits reports whether what the run awaits has yet to come.
func (f *Flow) waits() bool {
	return (f.Await == AwaitSignal && len(f.Signals) == 0) || (f.Await == AwaitChildren && f.Told.Total() < f.Spawned)
}

// refusesStep says why a step's children cannot be had, or is empty.
func (m *Move) refusesStep(a *Answer) string {
	switch {
	case len(a.Spawn) == 0:
	case m.Record.Run.Flow.Spawned+len(a.Spawn) > MaxChildren:
		return fmt.Sprintf("the reply spawns more than the %d children that one run may have", MaxChildren)
	case m.task != nil && m.task.Parent != nil && m.task.Parent.Depth >= MaxDepth:
		return fmt.Sprintf("the reply spawns children, but nesting stops at %d levels", MaxDepth)
	}
	return ""
}

// step stores a step's success, with its children and its wait.
func (m *Move) step(a Answer) {
	run := m.Record.Run
	run.Step, run.Attempt, run.Failures, run.Crashes, run.Resent = run.Step+1, 0, 0, 0, false
	f := &run.Flow
	if f.Given != nil {
		m.Taken, f.Given = f.Given.Signals, nil
	}
	if len(a.Spawn) > 0 || a.Await != "" {
		f.Trace = cmp.Or(f.Trace, a.Trace)
	}
	if len(a.Spawn) > 0 {
		list := &SpawnList{ID: digest([]any{m.Record.Fence, a.Spawn}), Trace: a.Trace, Total: len(a.Spawn), Progress: m.Now}
		for i := range a.Spawn {
			if !slices.Contains(list.Jobs, a.Spawn[i].Job) {
				list.Jobs = append(list.Jobs, a.Spawn[i].Job)
			}
		}
		f.Spawn, f.Execution, m.Spawn = list, cmp.Or(f.Execution, m.Record.Fence), a.Spawn
		m.useRows()
	}
	if a.Await != "" {
		f.Await, f.Since = a.Await, m.Now
		if a.Deadline {
			f.Until = m.Now.Add(a.Wait)
		}
		a.Wait = 0
	}
	m.release(a)
}

// useRows notes that the open run gets rows of its own with this move.
func (m *Move) useRows() {
	f := &m.Record.Run.Flow
	m.FirstRows, f.Stored = !f.Stored, true
}

// awaits reports whether the open run's next step must wait. If its wait is over,
// the step is given what it waited for.
func (m *Move) awaits() bool {
	switch f := &m.Record.Run.Flow; {
	case f.Spawn != nil:
		m.Wait = "its children to be created"
		if f.Spawn.Blocked != "" {
			m.Wait += ": " + f.Spawn.Blocked
		}
	case f.Await == AwaitChildren && f.waits():
		m.Wait = "its children, since " + f.Since.String()
	case f.Await == AwaitChildren:
		f.giveChildren(f.Told)
		return false
	case f.Await == AwaitSignal && f.waits() && cmp.Or(f.Until, Never) > m.Now:
		m.Wait, m.Wake = "a signal, since "+f.Since.String(), cmp.Or(f.Until, Never)
	case f.Await == AwaitSignal:
		m.giveSignals()
		return false
	default:
		return false
	}
	return true
}

func (f *Flow) giveChildren(ended Ends) {
	f.give(&Given{From: f.Told, To: ended, Pending: f.Spawned - ended.Total()})
	f.Told = ended
}

func (f *Flow) give(g *Given) {
	g.Await, f.Given = f.Await, g
	f.Await, f.Since, f.Until, f.Parked = "", 0, 0, false
}

// cancelChildren has the cancel of the open run passed on, once. A cancel that is
// still being passed on stays: nothing has started since it began.
func (m *Move) cancelChildren() {
	run := m.Record.Run
	if !run.Flow.Cancelled && run.mayHaveChildren() {
		run.Flow.Cancelled, m.Changed = true, true
		m.Record.Cancelling = cmp.Or(m.Record.Cancelling, m.RunID(m.Item, run))
	}
}

// ChildrenCancelled records that a cancel has reached every descendant.
func (s *Situation) ChildrenCancelled(item int, rec *Record) Move {
	m := s.Begin(item, rec)
	m.Record.Cancelling, m.Changed = "", true
	return m
}

// SpawnProgress is what one transaction does about a SpawnList.
type SpawnProgress struct {
	Done, Counted int // entries, and how many of those are children that this execution did not have
	PieceEnds     bool
	Blocked       string // why the next entry has to wait, if it does
}

// Spawned moves the open run's SpawnList on.
func (s *Situation) Spawned(item int, rec *Record, p SpawnProgress) Move {
	const minWait, maxWait = 50 * time.Millisecond, 10 * time.Second
	m := s.Begin(item, rec)
	f := &m.Record.Run.Flow
	list := *f.Spawn
	list.Done += p.Done
	if p.Done > 0 {
		list.Progress = s.Now
	}
	if p.PieceEnds {
		list.Piece = list.Done
	}
	list.Blocked, list.Retry = p.Blocked, 0
	if p.Blocked != "" {
		list.Retry = s.Now.Add(min(max(s.Now.Sub(list.Progress)/2, minWait), maxWait))
	}
	f.Spawn, f.Spawned, m.Changed = &list, f.Spawned+p.Counted, true
	if list.Done >= list.Total {
		f.Spawn = nil
	}
	return m
}

// SpawnRefused fails the open run, whose SpawnList can never be worked off.
func (s *Situation) SpawnRefused(item int, rec *Record, reason string) Move {
	m := s.Begin(item, rec)
	m.setback(Answer{Text: reason})
	m.giveUp(Entry{Outcome: Failed, Reason: reason})
	return m
}
