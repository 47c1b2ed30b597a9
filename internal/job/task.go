package job

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"
)

// TaskHeadStart is how long before its time a task may be claimed. It is short,
// since a PUT or a DELETE must wait for such a claim to be given back.
const TaskHeadStart = 50 * time.Millisecond

// A Task is a key with a Record of its own, which goes the way of a shard's.
// [Situation.For] gives the situation to decide about it in, and [Move.Apply]
// gives the task that results.
type Task struct {
	Key    string   `json:"key"`
	Parent *Lineage `json:"parent,omitempty"`
	Spec   Spec     `json:"spec"`
	Next   *Spec    `json:"next,omitempty"` // replaces Spec when the open run has ended
	Record

	Deleted  bool     `json:"deleted,omitempty"`  // Spec's cron fires no more
	Sent     bool     `json:"sent,omitempty"`     // a run of Spec has ended that the app may have had
	Unsent   string   `json:"unsent,omitempty"`   // the RunID of the Spec before, if the app never had it
	Requests []string `json:"requests,omitempty"` // digests, oldest first

	// End is the entry of the run that ended last, and Result is its whole result.
	End       *Entry          `json:"end,omitempty"`
	Result    json.RawMessage `json:"result,omitempty"`
	ResultCut bool            `json:"resultCut,omitempty"`

	Place Place `json:"place,omitzero"` // in the job's index

	calendar Calendar
}

// A Spec is what a key has been asked to do.
type Spec struct {
	RunID    string          `json:"runId"` // with a Cron, what the fires' ids are made from
	Asked    Time            `json:"asked"`
	Input    json.RawMessage `json:"input,omitempty"`
	Priority int             `json:"priority"`
	At       Time            `json:"at,omitempty"`
	Cron     string          `json:"cron,omitempty"`
	TimeZone string          `json:"timeZone,omitempty"`
	Link     string          `json:"link,omitempty"`
}

// RunIDAt is the id of the run of one fire.
func (s *Spec) RunIDAt(fire Time) string {
	if s.Cron == "" {
		return s.RunID
	}
	return derivedID(s.RunID + "/" + strconv.FormatInt(int64(fire), 10))
}

// FirstFire is when the first run is due.
func (s *Spec) FirstFire() Time {
	if s.Cron == "" {
		return s.At
	}
	c, _ := NewCalendar(s.Cron, s.TimeZone) // one that is unreadable never fires
	return c.Next(s.Asked, Never)
}

func (s *Spec) sameSchedule(t *Spec) bool {
	return s.Cron != "" && s.Cron == t.Cron && s.TimeZone == t.TimeZone && s.Priority == t.Priority && bytes.Equal(s.Input, t.Input)
}

func derivedID(name string) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte("shardcar:"+name)).String()
}

// Prepare checks a decoded task and readies it for decisions.
func (t *Task) Prepare() (err error) {
	t.calendar, err = NewCalendar(t.Spec.Cron, t.Spec.TimeZone)
	return errors.Join(err, t.Record.Prepare())
}

// NextFire is the first fire of the task's cron that it has yet to take, or Never.
func (t *Task) NextFire() Time {
	if t.Deleted {
		return Never
	}
	return t.calendar.Next(max(t.Fire, t.Spec.Asked), Never)
}

// HasEnded reports whether the task has no run open and will have no more.
func (t *Task) HasEnded() bool { return t.Run == nil && len(t.Reruns) == 0 && t.NextFire() == Never }

// Begun reports whether the app may have had a call of the task's Spec.
func (t *Task) Begun() bool { return t.Sent || (t.Run != nil && !t.Run.unsent()) }

// Expired reports whether the task is past its retention. It then counts as gone,
// even if it is still stored.
func (t *Task) Expired(policy *Policy, now Time) bool {
	return (t.Place.Section == EndedWell || t.Place.Section == EndedBadly) && t.Place.At.Add(policy.TaskRetention.D()) <= now
}

// ParentID is the run id of the task's parent, or empty.
func (t *Task) ParentID() string {
	if t.Parent == nil {
		return ""
	}
	return t.Parent.RunID
}

// For is the situation of one task of the job: it is shard 0 of 1, with its own
// schedule, and orders from before it was asked for do not concern it.
func (s *Situation) For(t *Task) *Situation {
	own := *s
	own.task, own.HeadStart = t, min(s.HeadStart, TaskHeadStart)
	epoch := Epoch{N: 1, Shape: Shape{Shards: 1, Parameter: s.Plan.Newest().Shape.Parameter}, After: t.Spec.Asked, until: Never}
	if t.Spec.Cron != "" && !t.Deleted {
		epoch.calendar, own.HeadStart = t.calendar, 0
	}
	own.Plan = &Plan{Policy: s.Plan.Policy, Epochs: []Epoch{epoch}}
	if len(s.Control.Exclusions) > 0 {
		asked := t.Spec.Asked
		if t.Run != nil {
			asked = max(asked, t.Run.Repeat)
		}
		own.Control = &Control{Exclusions: slices.DeleteFunc(slices.Clone(s.Control.Exclusions), func(x Exclusion) bool { return x.End() <= asked })}
	}
	return &own
}

// Apply gives the task that a move in a task's situation leads to. It may add to the move's Entries.
func (m *Move) Apply() *Task {
	t := *m.task
	if run := m.Record.Run; t.Next != nil && run != nil && run.State == Waiting && run.unsent() {
		m.Record.giveBack(run)
		m.finish(Entry{Outcome: Cancelled, Reason: reasonReplaced})
	}
	if e := m.ended; e != nil {
		t.End, t.Result, t.ResultCut = new(*e), m.result.Result, m.result.ResultCut
		t.End.Result, t.Sent = "", t.Sent || e.Attempt > 0 || e.Step > 0 || e.Outcome == Unknown
	}
	t.Record = m.Record
	if t.Next != nil && t.Run == nil {
		t.Unsent = ""
		if !t.Sent {
			t.Unsent = t.Spec.RunID
		}
		t.adopt(*t.Next)
	}
	t.Place = t.place(m.task, m.Now)
	// Its owner must come to it by its deadline, whatever else it waits for.
	if run, deadline := t.Run, m.Plan.Policy.Deadline.D(); deadline > 0 && run != nil && !run.Late && run.State == Waiting {
		if at := t.owedSince(run).Add(deadline); t.Place.Section == Awaiting || (t.Place.Section.IsDue() && at < t.Place.At) {
			t.Place = Place{SectionOf(t.Spec.Priority), at}
		}
	}
	return &t
}

// adopt makes spec the task's. A run without a cron is open from the start, so
// that it can take signals and be cancelled like any other.
func (t *Task) adopt(spec Spec) {
	t.Spec, t.Next, t.Deleted, t.Sent, t.Reruns = spec, nil, false, false, nil
	t.End, t.Result, t.ResultCut = nil, nil, false
	t.Fire = min(t.Fire, t.Ran) // a signal may have opened a fire that never ran
	t.calendar, _ = NewCalendar(spec.Cron, spec.TimeZone)
	if spec.Cron == "" {
		t.Run = &Run{Origin: Origin{Fire: spec.At, Source: FromTask, Epoch: 1}, Count: 1, State: Waiting}
	}
}

// Key is that of the situation's task, or empty.
func (s *Situation) Key() string {
	if s.task == nil {
		return ""
	}
	return s.task.Key
}

// RunID is the identity of item's run, or of the task's.
func (s *Situation) RunID(item int, run *Run) string {
	if s.task != nil {
		return s.task.Spec.RunIDAt(run.Fire)
	}
	return RunID(s.Namespace, s.Name, run.Fire, item, run.Count, run.Hook)
}

// describeEntry adds what tells a task's entry from another's.
func (t *Task) describeEntry(e *Entry) {
	e.Key, e.RunID, e.Parent = t.Key, cmp.Or(e.RunID, t.Spec.RunIDAt(e.Fire)), t.ParentID()
	if e.Source == FromCron || e.Source == FromMisfire {
		e.Source = FromTask
	}
}

func (t *Task) describeCall(c *Call) {
	c.Key, c.Input, c.Link = t.Key, t.Spec.Input, t.Spec.Link
	if c.Source == FromCron || c.Source == FromMisfire {
		c.Source = FromTask
	}
	if p := t.Parent; p != nil {
		c.Parent, c.Trace = &p.Parent, cmp.Or(c.Trace, p.Trace)
	}
}
