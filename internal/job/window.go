package job

// Covered is the time that a shard's runs have had as their windows: from From,
// where zero is the beginning of time, up to Ran. Each instant is given to one
// run only, which is why windows never overlap.
type Covered struct {
	From Time `json:"from,omitempty"`
	Ran  Time `json:"ran,omitempty"` // zero: the shard has had no run
}

// Take gives a fire that has not run before its window, and returns where that
// starts. before is the fire before it, if only the time since then is wanted
// of a shard that has not run yet.
func (c *Covered) Take(fire, before Time) (previous Time) {
	switch {
	case c.Ran == 0 && before < fire:
		c.From, c.Ran = before, fire
		return before
	case c.Ran != 0 && c.Ran < fire:
		previous, c.Ran = c.Ran, fire
		return previous
	case fire <= c.From && before != 0:
		return before
	}
	return fire // a later run has had its time
}

// giveBack undoes Take for a run that was never sent.
func (c *Covered) giveBack(run *Run) {
	if run.Repeat != 0 || run.Source == FromRerun || c.Ran != run.Fire {
		return
	}
	if c.Ran = run.Previous; c.Ran == c.From {
		*c = Covered{}
	}
}

const reasonRecounted = "skipped before the shard count changed, so no later run has its window"

// Realign prepares the records for the retirement of the oldest epoch, if
// NeedsRealign. After a change of count the shards hold different data, so they
// must all go on from one instant: the newest fire that ran. What an old shard
// had skipped up to then becomes a gap.
//
// records has every record by item, and gate the gate's. The moves can be stored
// in any order, and deciding again after some of them gives the rest.
func (s *Situation) Realign(records []*Record, gate *Record) (moves []Move) {
	old, next := &s.Plan.Epochs[0], &s.Plan.Epochs[1]
	var start Covered
	for _, rec := range records[:old.Shape.Shards] {
		if rec.Ran != 0 && (start.Ran == 0 || rec.From < start.From) {
			start.From = rec.From
		}
		start.Ran = max(start.Ran, rec.Ran)
	}
	if gate.Ran < start.Ran || (!next.Lockstep && len(gate.Handovers) > 0) {
		m := s.Begin(GateItem, gate)
		m.Record.Covered, m.Changed = start, true
		if !next.Lockstep {
			m.Record.Handovers = nil
		}
		moves = append(moves, m)
	}
	if old.Shape.Shards == next.Shape.Shards {
		return moves
	}
	for item, rec := range records[:max(old.Shape.Shards, next.Shape.Shards)] {
		if rec.Covered == start {
			continue
		}
		m := s.Begin(item, rec)
		m.Record.Covered, m.Changed = start, true
		if item >= old.Shape.Shards {
			m.Record.Last, m.Record.Newest = "", "" // they are of an earlier count
		} else if rec.Ran < start.Ran {
			m.Skip(Entry{
				Fire: start.Ran, Previous: max(rec.Ran, start.From), Count: old.Shape.Shards, Parameters: s.Plan.parametersAt(start.Ran),
				Outcome: Skipped, Gap: true, Reason: reasonRecounted,
			}, nil, Calendar{})
		}
		moves = append(moves, m)
	}
	return moves
}

// NeedsRealign reports whether Realign must come before the oldest epoch is retired.
func (p *Plan) NeedsRealign() bool {
	old, next := &p.Epochs[0], &p.Epochs[1]
	return !old.Replay && !next.Replay && !old.Blends(next)
}
