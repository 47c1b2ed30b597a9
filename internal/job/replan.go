package job

import (
	"reflect"
	"slices"
)

// Bounds on what a plan carries, so that it fits a node.
const (
	maxEpochs     = 8
	MaxPast       = 100 // revisions
	maxEpochBytes = 5 * MaxParameters / 2
)

// Wanted is what the leader brings the plan in line with.
type Wanted struct {
	Name       string // the job's
	Self       string // the member that would write the plan
	Load       Load   // of its instance
	Definition *Definition
	Declared   string // as in Config
	Control    *Control
	Roster     Roster
	Assignment *Assignment // the app's latest, if any
	Now        Time
}

// Replan returns the plan that the leader should publish next, or nil if p will
// do. Each method here leaves p as it is, and its result needs Prepare.
func (p *Plan) Replan(w *Wanted) *Plan {
	next := *p
	next.Policy, next.Crashes = w.Definition.Policy, w.Roster.crashes(p, w.Control.Dismissed, w.Now)
	next.Frozen = p.nextEpochs(w, 0) != nil
	next.inform(w)
	next.deal(w)
	if reflect.DeepEqual(&next, p) {
		return nil
	}
	return &next
}

// CutOver ends a freeze with a new epoch, which begins after now and after every
// fire that one of the job's records has taken.
func (p *Plan) CutOver(w *Wanted, records []*Record) *Plan {
	boundary := max(w.Now, p.Newest().After)
	for _, rec := range records {
		boundary = max(boundary, rec.Fire)
	}
	next := *p
	next.Frozen, next.Policy = false, w.Definition.Policy
	next.Epochs = slices.Concat(p.Epochs, p.nextEpochs(w, boundary))
	return &next
}

// nextEpochs is what a cut-over would add, or nil if none is needed or there is
// no room yet. A rerun under another count comes before a new definition, so
// that the triggers behind it keep the definition that they were asked under.
func (p *Plan) nextEpochs(w *Wanted, boundary Time) []Epoch {
	newest := p.Newest()
	next := Epoch{N: newest.N + 1, Shape: w.Definition.Shape, Lockstep: w.Definition.Lockstep(), After: boundary, AfterTrigger: w.Control.LastTrigger, From: newest.From}
	var epochs []Epoch
	waiting := w.Control.TriggersFrom(newest.AfterTrigger + 1)
	if i := slices.IndexFunc(waiting, func(t Trigger) bool { return !newest.Admits(&t) }); i >= 0 {
		epochs = []Epoch{{N: next.N, Shape: Shape{Shards: waiting[i].Count}, Lockstep: newest.Lockstep, After: boundary, AfterTrigger: waiting[i].Seq - 1, Replay: true}}
		for i+1 < len(waiting) && waiting[i+1].Count == waiting[i].Count {
			i++
		}
		next.N, next.Shape, next.Lockstep, next.AfterTrigger = next.N+1, newest.Shape, newest.Lockstep, waiting[i].Seq
	} else if p.Follows(w.Definition) {
		return nil
	}
	epochs = append(epochs, next)
	if len(p.Epochs)+len(epochs) > maxEpochs || len(Marshal(p.Epochs))+len(Marshal(epochs)) > maxEpochBytes {
		return nil
	}
	return epochs
}

// Retire drops the oldest epoch, whose work is all settled.
func (p *Plan) Retire(w *Wanted) *Plan {
	next := *p
	next.Past = p.Epochs[0].appendRevision(slices.Clone(p.Past))
	next.Past = next.Past[max(0, len(next.Past)-MaxPast):]
	next.Epochs = slices.Clone(p.Epochs[1:])
	next.deal(w)
	return &next
}

// RecordsNeeded is how many shard records must exist before p's work can be done.
func (p *Plan) RecordsNeeded() int {
	needed := 0
	for i := range p.Epochs {
		needed = max(needed, p.Epochs[i].Shape.Shards)
	}
	return needed
}

// deal gives out the shards and the gate afresh, in p itself.
func (p *Plan) deal(w *Wanted) {
	before := *p
	takers, tried := w.Roster.takers(p)
	if p.Policy.Strategy == App { // which shard may be tried where is up to the app
		takers, tried = slices.Concat(takers, tried), nil
	}
	p.Leader, p.Members, p.GateOwner, p.Placement = w.nextLeader(&before, takers), nil, "", Placement{}
	// Mid-rollout the hooks wait for an instance that has their URLs, if one is registered.
	equipped := func(m Member) bool {
		return (m.Hooks.Before || !p.Policy.Before) && (m.Hooks.After || !p.Policy.After)
	}
	anyEquipped := slices.ContainsFunc(w.Roster.Members, equipped)
	for _, m := range takers {
		p.Members = append(p.Members, m.ID)
		if (p.GateOwner == "" || m.ID == p.Leader) && p.Epochs[0].Lockstep && (equipped(m) || !anyEquipped) {
			p.GateOwner = m.ID
		}
	}
	if i := slices.IndexFunc(w.Roster.Members, func(m Member) bool { return m.State == Ready && equipped(m) }); i >= 0 && p.GateOwner == "" && p.Epochs[0].Lockstep {
		p.GateOwner = w.Roster.Members[i].ID // the only ones that have the hooks are on trial or set aside
	}
	slices.Sort(p.Members)
	slices.Reverse(p.Members)
	if p.Policy.Strategy == App && len(p.Members) > 0 {
		p.place(w, &before)
		return
	}
	p.Owners = assign(p.Policy.Strategy, w.Name, p.Count(), p.Members, before.Owner)
	if len(p.Members) > len(p.Owners) && !p.listsAll() {
		p.dropSpares()
	}
	for item, m := range tried[:min(len(tried), len(p.Owners))] {
		p.Owners[item], p.Members = len(p.Members), append(p.Members, m.ID)
	}
}

// listsAll reports whether the deal depends on the members that get no shard.
func (p *Plan) listsAll() bool { return p.Policy.Strategy == App || p.Policy.Strategy == RoundRobin }

// dropSpares leaves out the members that have no part in p. Such a member then
// comes and goes without a new plan, which every other would have to read.
func (p *Plan) dropSpares() {
	var kept []string
	places := make([]int, len(p.Members))
	for i, id := range p.Members {
		places[i] = len(kept)
		if id == p.Leader || id == p.GateOwner || slices.Contains(p.Owners, i) {
			kept = append(kept, id)
		}
	}
	for item, i := range p.Owners {
		p.Owners[item] = places[i]
	}
	p.Members = kept
}

// Awaits reports whether a member in good standing, which p does not list, is
// sure to be in the named job's next plan. If not, it is a spare: the job has
// more instances than shards.
func (p *Plan) Awaits(name, id string) bool {
	if !p.hasSpares() {
		return true
	}
	if len(p.Members) > p.Count()+1 { // some may be on trial, and a deal that counted them would mislead
		return false
	}
	members := append(slices.Clone(p.Members), id)
	slices.Sort(members)
	slices.Reverse(members)
	return slices.Contains(assign(p.Policy.Strategy, name, p.Count(), members, p.Owner), slices.Index(members, id))
}

// MayBeSpare reports whether a member that p does not list may be in good standing.
func (p *Plan) MayBeSpare(id string) bool {
	return p.hasSpares() && !slices.ContainsFunc(p.Crashes, func(c Crash) bool { return c.ID == id })
}

// hasSpares reports whether p may leave out members that are in good standing.
func (p *Plan) hasSpares() bool { return !p.listsAll() && len(p.Members) >= p.Count() }
