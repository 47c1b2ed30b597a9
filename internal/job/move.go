package job

import (
	"cmp"
	"encoding/json"
	"time"
)

// A Situation is everything but the record that a decision about a shard depends on.
type Situation struct {
	Namespace, Name string // the job's
	task            *Task  // set by For

	Plan    *Plan
	Control *Control
	// Parameters holds, by digest, those that waiting triggers ask for.
	Parameters map[string]*Shape
	Inputs     map[Time]json.RawMessage // of those triggers' fires
	Gate       *Gate                    // the open fire of a job in lockstep, if any
	Outcomes   []Outcome                // by item, once the gate's owner knows that all shards of Gate have ended
	Now        Time

	// The rest describes the deciding instance.
	Hooks      Hooks         // those that it can call
	HeadStart  time.Duration // HeadStart, or zero where runs are not claimed early
	Timeout    time.Duration // of its session
	Unwritable Time          // when it last found that the registry could not be written
}

// A Move is a decision about one shard: its next record, and the history that
// must be written with it.
type Move struct {
	Item    int
	Record  Record
	Entries []Entry
	Changed bool // Record is worth writing

	// Ready means that Record.Run may be claimed. If it is not claimed now, the
	// move must be dropped and decided afresh later.
	Ready bool
	Due   Time   // since when the work that was opened, or is Ready, has been owed
	Wake  Time   // when to decide again if nothing else happens
	Wait  string // what the shard waits for, other than its schedule

	// These are written with the record, as rows of the open run.
	Spawn     []Spawn        // the children that a step asks for
	Large     *StoredSignal  // a signal whose input is not kept in the record
	Taken     []StoredSignal // signals whose rows are no longer needed
	FirstRows bool           // the run has had no rows before

	ended    *Entry // of the run that the move ends
	result   Answer
	late     bool
	deadline Time // of a task that is not yet Late

	*Situation
}

// Begin starts a move from a copy of rec.
func (s *Situation) Begin(item int, rec *Record) Move {
	m := Move{Item: item, Record: *rec, Wake: Never, deadline: Never, Situation: s}
	if rec.Run != nil {
		m.Record.Run = new(*rec.Run)
	}
	if rec.Gate != nil {
		m.Record.Gate = new(*rec.Gate)
	}
	return m
}

// Open makes a run, which has been owed since due, the record's open one.
func (m *Move) Open(origin Origin, count int, hook Hook, due Time) {
	m.Record.Run, m.Due = &Run{Origin: origin, Hook: hook, Count: count, State: Waiting}, due
}

// Skip records e, a range of runs that will not be sent, at the fires of c. The
// gate speaks for the given shards, and a shard for itself.
func (m *Move) Skip(e Entry, shards Set, c Calendar) {
	e.Items = SetOf(m.Item)
	if m.Item == GateItem {
		e.Items = shards.Within(e.Count)
	}
	if e.Until > e.Fire {
		e.Cron, e.TimeZone = c.Cron, c.Zone
	} else {
		e.Until = 0
	}
	m.Changed = true
	if len(e.Items) > 0 {
		m.log(e)
	}
}

// withdraw takes back a scheduled run that was never sent, so that it is owed again.
func (m *Move) withdraw() {
	run := m.Record.Run
	m.Record.giveBack(run)
	m.Record.Fire, m.Record.Run, m.Changed = run.Fire-1, nil, true
}

// finish records the run's outcome and frees the shard.
func (m *Move) finish(e Entry) {
	if e.Outcome == Cancelled {
		m.cancelChildren()
	}
	if run, deadline := m.Record.Run, m.Plan.Policy.Deadline.D(); deadline > 0 && e.Outcome == Succeeded && !e.Resolved {
		m.late = m.OwedSince(run).Add(deadline) < m.Now
	}
	e.UnreadSignals = m.Record.Run.SignalNames()
	m.logRun(e)
	m.noteOutcome(m.Record.Run.Fire, e)
	m.ended = &m.Entries[len(m.Entries)-1]
	m.Record.Run, m.Record.Last, m.Record.Ended, m.Due = nil, e.Outcome, m.Now, 0
}

// noteOutcome keeps the outcome of the newest fire, which an older fire's must not hide.
func (m *Move) noteOutcome(fire Time, e Entry) {
	m.Record.Newest = m.Record.NewestOutcome()
	if fire >= m.Record.Ran {
		m.Record.Newest, m.Record.Resolved = e.Outcome, e.Resolved
	}
}

// logRun completes e from the open run, and adds it to the history.
func (m *Move) logRun(e Entry) {
	run := m.Record.Run
	e.Fire, e.Item, e.Count, e.Hook, e.Trigger = run.Fire, m.Item, run.Count, run.Hook, run.Trigger
	e.Parameters, e.Instance, e.Fence = m.ParametersDigest(&run.Origin), NameOf(run.Holder), m.Record.Fence
	e.Attempt, e.Step, e.Setbacks, e.TraceID, e.HasInput = run.Attempt, run.Step, run.Setbacks, run.TraceID, run.HasInput
	e.Children = run.Flow.Spawned
	if !run.unsent() || e.Outcome == Unknown { // otherwise it has no window
		e.Previous, e.Started = run.Previous, cmp.Or(run.Started, run.Fire)
	}
	// History keeps longest what an operator asked for, and knows it by its source.
	e.Source = run.Source
	if run.Source == FromCron || run.Source == FromMisfire || run.Source == FromTask {
		e.Source = run.source()
	}
	if e.Outcome != Succeeded {
		e.Checkpoint = run.Checkpoint
	}
	m.log(e)
}

func (m *Move) log(e Entry) {
	m.Record.Recorded = max(m.Now, m.Record.Recorded+1)
	e.Recorded = m.Record.Recorded
	if m.task != nil {
		m.task.describeEntry(&e)
	}
	m.Entries = append(m.Entries, e)
	m.Changed = true
}

// ParametersDigest is the digest of the parameters that runs of this origin have.
func (s *Situation) ParametersDigest(o *Origin) string {
	if e := s.Plan.Epoch(o.Epoch); e != nil && o.Parameters == "" {
		return e.parameters
	}
	return o.Parameters
}

// shape holds the parameters of runs of this origin. It is nil if the plan or
// the control in hand is out of date.
func (s *Situation) shape(o *Origin) *Shape {
	switch e := s.Plan.Epoch(o.Epoch); {
	case e == nil:
		return nil
	case o.Parameters == "":
		return &e.Shape
	case o.Parameters == NoParameters:
		return &Shape{}
	}
	return s.Parameters[o.Parameters]
}
