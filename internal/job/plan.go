package job

import (
	"errors"
	"fmt"
	"slices"
)

// A Plan is what is in force. Only the leader writes it, and every claim checks its version.
type Plan struct {
	Leader    string     `json:"leader,omitempty"`
	Members   []string   `json:"members,omitempty"` // the ids that take shards; see Plan.Awaits
	Owners    []int      `json:"owners,omitempty"`  // by item, an index into Members
	GateOwner string     `json:"gateOwner,omitempty"`
	Records   int        `json:"records"`          // shard records that exist
	Frozen    bool       `json:"frozen,omitempty"` // no claims: the leader is finding a boundary
	Policy    Policy     `json:"policy"`
	Epochs    []Epoch    `json:"epochs"`            // oldest first; more than one during a cut-over
	Past      []Revision `json:"past,omitempty"`    // of finished epochs, for audits
	Crashes   []Crash    `json:"crashes,omitempty"` // recent ones, oldest first

	Placement Placement `json:"placement,omitzero"` // under the strategy App

	Damaged string   `json:"damaged,omitempty"` // a member that has found a damaged node
	Asked   []string `json:"asked,omitempty"`   // members that have something to answer in the roster
}

// An Epoch is a Shape with the work that belongs to it: the fires and triggers
// after its own boundary, up to the next epoch's.
type Epoch struct {
	N            int   `json:"n"`
	Shape        Shape `json:"shape"`
	Lockstep     bool  `json:"lockstep,omitempty"`
	After        Time  `json:"after"`
	AfterTrigger int64 `json:"afterTrigger,omitempty"`

	// Replay marks an epoch that only holds a rerun or backfill under another
	// shard count. One with the job's own Shape always follows it.
	Replay bool `json:"replay,omitempty"`
	// From is where the first windows start, if the registry lost an earlier life of the job.
	From Time `json:"from,omitempty"`

	calendar     Calendar
	parameters   string // their digest
	until        Time
	untilTrigger int64
}

// A Revision is a period of a job's life with one schedule, shard count and set of
// parameters. It has the fires of Cron in (After, Until] that are not before StartAt.
type Revision struct {
	After    Time   `json:"after"`
	Until    Time   `json:"until"` // Never for the present revision
	Cron     string `json:"cron,omitempty"`
	TimeZone string `json:"timeZone,omitempty"`
	StartAt  Time   `json:"startAt,omitempty"`
	Shards   int    `json:"shards"`
	// Parameters is their digest.
	Parameters string `json:"parameters,omitempty"`
}

// NewPlan is the plan of a job first registered at now.
func NewPlan(def *Definition, now Time) *Plan {
	return &Plan{Policy: def.Policy, Epochs: []Epoch{{N: 1, Shape: def.Shape, Lockstep: def.Lockstep(), After: now}}}
}

// Prepare checks a decoded plan and readies it for decisions.
func (p *Plan) Prepare() error {
	if len(p.Epochs) == 0 {
		return errors.New("it has no epoch")
	}
	if slices.ContainsFunc(p.Owners, func(i int) bool { return i < unowned || i >= len(p.Members) }) {
		return errors.New("an owner is not a member")
	}
	for i := range p.Epochs {
		e := &p.Epochs[i]
		if e.Shape.Shards < 1 || e.Shape.Shards > MaxShards {
			return fmt.Errorf("it has %d shards", e.Shape.Shards)
		}
		var err error
		if e.calendar, err = NewCalendar(e.Shape.Cron, e.Shape.TimeZone); err != nil {
			return err
		}
		e.parameters, e.until, e.untilTrigger = e.Shape.ParametersDigest(), Never, int64(Never)
		if i+1 < len(p.Epochs) {
			e.until, e.untilTrigger = p.Epochs[i+1].After, p.Epochs[i+1].AfterTrigger
		}
	}
	return p.Policy.check()
}

// Count is the shard count of the work now being done.
func (p *Plan) Count() int { return p.Epochs[0].Shape.Shards }

// Newest is the epoch that new work belongs to.
func (p *Plan) Newest() *Epoch { return &p.Epochs[len(p.Epochs)-1] }

// Owner is the id of the member that owns item, or empty.
func (p *Plan) Owner(item int) string {
	switch {
	case item == GateItem:
		return p.GateOwner
	case item < len(p.Owners) && p.Owners[item] != unowned:
		return p.Members[p.Owners[item]]
	}
	return ""
}

// Owned lists the shards of the member id.
func (p *Plan) Owned(id string) Set {
	var items []int
	for item, i := range p.Owners {
		if i != unowned && p.Members[i] == id {
			items = append(items, item)
		}
	}
	return SetOf(items...)
}

// Follows reports whether new work already has def's shape.
func (p *Plan) Follows(def *Definition) bool {
	return p.Newest().Shape.Equal(&def.Shape) && p.Newest().Lockstep == def.Lockstep()
}

// NextFire is the first scheduled fire after now, or zero.
func (p *Plan) NextFire(now Time) Time {
	if fire := p.Newest().NextFire(now); fire != Never {
		return fire
	}
	return 0
}

// Revisions is the job's life so far, oldest first.
func (p *Plan) Revisions() []Revision {
	revisions := slices.Clone(p.Past)
	for i := range p.Epochs {
		revisions = p.Epochs[i].appendRevision(revisions)
	}
	return revisions
}

// parametersAt is the digest of the parameters that a fire at that time had.
func (p *Plan) parametersAt(fire Time) string {
	revisions := p.Revisions()
	return revisions[slices.IndexFunc(revisions, func(e Revision) bool { return fire <= e.Until })].Parameters
}

// appendRevision extends the last revision if the epoch has the same fires, shards and parameters.
func (e *Epoch) appendRevision(revisions []Revision) []Revision {
	if e.Replay {
		return revisions
	}
	s := &e.Shape
	next := Revision{After: e.After, Until: e.until, Cron: s.Cron, TimeZone: s.TimeZone, StartAt: s.StartAt, Shards: s.Shards, Parameters: e.parameters}
	if n := len(revisions); n > 0 {
		extended := next
		extended.After, extended.Until = revisions[n-1].After, revisions[n-1].Until
		if extended == revisions[n-1] {
			revisions[n-1].Until = next.Until
			return revisions
		}
	}
	return append(revisions, next)
}

// Epoch finds an epoch by its number, or returns nil.
func (p *Plan) Epoch(n int) *Epoch {
	if i := n - p.Epochs[0].N; i >= 0 && i < len(p.Epochs) {
		return &p.Epochs[i]
	}
	return nil
}

// Schedules reports whether the job's own schedule gives it this fire.
func (p *Plan) Schedules(fire Time) bool {
	return slices.ContainsFunc(p.Revisions(), func(e Revision) bool {
		if fire <= e.After || fire < e.StartAt || fire > e.Until {
			return false
		}
		c, _ := NewCalendar(e.Cron, e.TimeZone) // one that is unreadable never fires
		return c.Next(fire-1, fire) == fire
	})
}

// Calendar is the epoch's schedule.
func (e *Epoch) Calendar() Calendar { return e.calendar }

// Until is the last time that belongs to the epoch, or Never.
func (e *Epoch) Until() Time { return e.until }

// Parameters is the digest of the epoch's parameters.
func (e *Epoch) Parameters() string { return e.parameters }

// Has reports whether t belongs to the epoch, so far.
func (e *Epoch) Has(t *Trigger) bool { return e.AfterTrigger < t.Seq && t.Seq <= e.untilTrigger }

// Admits reports whether t can run under the epoch's shard count. If not, the
// triggers from t on wait for the leader to give t an epoch of its own.
func (e *Epoch) Admits(t *Trigger) bool { return t.Count == 0 || t.Count == e.Shape.Shards }

// NextFire is the epoch's first fire later than after, or Never.
func (e *Epoch) NextFire(after Time) Time {
	return e.calendar.Next(max(after, e.After, e.Shape.StartAt-1), e.until)
}

// Picks reports whether item's record keeps the place in this epoch's fires and
// triggers. In lockstep the gate does, and the shards follow it.
func (e *Epoch) Picks(item int) bool {
	if e.Lockstep {
		return item == GateItem
	}
	return item >= 0 && item < e.Shape.Shards
}

// Blends reports whether work of e and of f may be open at the same time.
func (e *Epoch) Blends(f *Epoch) bool {
	return e.Shape.Shards == f.Shape.Shards && e.Lockstep == f.Lockstep
}
