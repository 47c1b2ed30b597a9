package job

import "slices"

// An Exclusion is a period (From, To] whose scheduled fires must not be sent.
// It is a pause, unless it is marked as a cancel or as lost.
type Exclusion struct {
	Cancel bool `json:"cancel,omitempty"`
	Lost   bool `json:"lost,omitempty"`   // the registry went back, so its runs may have been done
	Moved  bool `json:"moved,omitempty"`  // the pause that shardcar export --move leaves behind
	Shards Set  `json:"shards,omitempty"` // empty: all
	From   Time `json:"from"`
	To     Time `json:"to,omitempty"` // zero while a pause lasts
	// LastTrigger is the newest trigger that it covers too. With a From, it
	// covers only those that ask for the one fire To.
	LastTrigger int64 `json:"lastTrigger,omitempty"`
}

// IsPause reports whether x is or was a pause.
func (x *Exclusion) IsPause() bool { return !x.Cancel && !x.Lost }

// End is To, or Never while a pause lasts.
func (x *Exclusion) End() Time {
	if x.To == 0 {
		return Never
	}
	return x.To
}

// Covers reports whether x applies to t, for the shards that x selects.
func (x *Exclusion) Covers(t *Trigger) bool {
	return t.Seq <= x.LastTrigger && (x.From == 0 || (t.Fire == x.To && t.Until <= x.To))
}

// Paused reports whether item is paused; for GateItem, whether the whole job is.
func (c *Control) Paused(item int) bool {
	return slices.ContainsFunc(c.Exclusions, func(x Exclusion) bool { return x.To == 0 && x.Shards.Selects(item) })
}

// PausedAt reports whether item was paused at a time.
func (c *Control) PausedAt(item int, at Time) bool {
	x := c.Excluded(item, at)
	return x != nil && x.IsPause()
}

// PausedShards lists the paused shards of a job with count shards.
func (c *Control) PausedShards(count int) Set {
	var paused Set
	for _, x := range c.Exclusions {
		if x.To == 0 {
			paused = paused.Union(x.Shards.Within(count))
		}
	}
	return paused
}

// Pause stops scheduled fires after now.
func (c *Control) Pause(shards Set, count int, now Time) *Control {
	if c.Paused(GateItem) || (len(shards) > 0 && len(shards.Without(c.PausedShards(count))) == 0) {
		return c
	}
	return c.withPause(Exclusion{Shards: shards, From: now})
}

func (c *Control) withPause(x Exclusion) *Control {
	next := *c
	next.Exclusions = append(slices.Clone(c.Exclusions), x)
	next.PausesChanged = max(x.From, c.PausesChanged+1)
	return &next
}

// Resume lets the fires after now run. Those of the pause stay skipped.
func (c *Control) Resume(shards Set, count int, now Time) *Control {
	next := *c
	next.Exclusions, next.PausesChanged = slices.Clone(c.Exclusions), max(now, c.PausesChanged+1)
	for i, x := range c.Exclusions {
		paused := x.Shards.Within(count)
		rest := paused.Without(shards.Within(MaxShards))
		if x.To != 0 || (len(shards) > 0 && rest.Len() == paused.Len()) {
			continue
		}
		next.Exclusions[i].To = max(now, x.From)
		if len(rest) > 0 {
			next.Exclusions = append(next.Exclusions, Exclusion{Shards: rest, From: now})
		}
	}
	return &next
}

// Cancel calls off what shards have open or owe: all of it, or just one fire.
// It replaces the earlier cancels that it includes, so that it takes little room.
func (c *Control) Cancel(shards Set, fire, now Time) *Control {
	cancel := Exclusion{Cancel: true, Shards: shards, To: now, LastTrigger: c.LastTrigger}
	if fire != 0 {
		cancel.From, cancel.To = fire-1, fire
	}
	next := *c
	next.Exclusions = append(slices.DeleteFunc(slices.Clone(c.Exclusions), func(x Exclusion) bool {
		return x.Cancel && cancel.From <= x.From && x.To <= cancel.To &&
			(len(shards) == 0 || (len(x.Shards) > 0 && len(x.Shards.Without(shards)) == 0))
	}), cancel)
	return &next
}

// Excluded finds what keeps a scheduled fire of item from being sent, or returns
// nil. A pause wins, since its fires were never owed.
func (c *Control) Excluded(item int, fire Time) (found *Exclusion) {
	for i := range c.Exclusions {
		if x := &c.Exclusions[i]; x.Shards.Selects(item) && x.From < fire && fire <= x.End() && (found == nil || x.IsPause() || found.Cancel) {
			found = x
		}
	}
	return found
}

// ClearUntil is the last instant before the next exclusion of item begins after fire.
func (c *Control) ClearUntil(item int, fire Time) Time {
	until := Never
	for i := range c.Exclusions {
		if x := &c.Exclusions[i]; x.Shards.Selects(item) && x.From >= fire {
			until = min(until, x.From)
		}
	}
	return until
}

// Cancels reports whether an operator has called off item's run of a job with count shards.
func (c *Control) Cancels(item int, o *Origin, count int) bool {
	if o.Trigger == 0 {
		return slices.ContainsFunc(c.Exclusions, func(x Exclusion) bool {
			return x.Cancel && x.Shards.Selects(item) && x.From < o.Fire && o.Fire <= x.To
		})
	}
	t := c.Trigger(o.Trigger)
	if t == nil {
		return false
	}
	cancelled := t.Cancelled
	for i := range c.Exclusions {
		if x := &c.Exclusions[i]; x.Cancel && x.Covers(t) {
			if x.Shards.Selects(item) {
				return true
			}
			if item == GateItem {
				cancelled = cancelled.Union(x.Shards)
			}
		}
	}
	// The gate's fire is off once all of its shards are.
	return cancelled.Has(item) || (item == GateItem && len(cancelled) > 0 && len(t.Shards.Within(count).Without(cancelled)) == 0)
}

// Move pauses a job that goes on in another registry. Until a resume, not even its open runs and triggers are claimed.
func (c *Control) Move(now Time) *Control { return c.withPause(Exclusion{Moved: true, From: now}) }

// Moved reports whether the pause of a Move lasts.
func (c *Control) Moved() bool { return slices.ContainsFunc(c.Exclusions, isOpenMove) }

// BeforeMove is the Control that the job has in the other registry.
func (c *Control) BeforeMove() *Control {
	next := *c
	next.Exclusions = slices.DeleteFunc(slices.Clone(c.Exclusions), isOpenMove)
	return &next
}

func isOpenMove(x Exclusion) bool { return x.Moved && x.To == 0 }

// SweepForTasks drops the exclusions of a task job that no longer matter, or returns
// nil. Nobody knows when every task has passed one, so the newest few always stay.
func (c *Control) SweepForTasks() *Control {
	const keptOfEachKind = 32
	swept, seen := *c, map[[2]bool]int{}
	swept.Exclusions = nil
	for _, x := range slices.Backward(c.Exclusions) {
		kind := [2]bool{x.Cancel, x.Lost}
		if seen[kind]++; seen[kind] <= keptOfEachKind || x.To == 0 {
			swept.Exclusions = append(swept.Exclusions, x)
		}
	}
	if len(swept.Exclusions) == len(c.Exclusions) {
		return nil
	}
	slices.Reverse(swept.Exclusions)
	return &swept
}
