package query

import (
	"cmp"
	"maps"
	"slices"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/job"
)

// A window says where a run's window starts. An empty one starts at its fire.
type window struct {
	rule     job.WindowRule
	previous job.Time
}

// A choice is the runs of one fire that are to be sent.
type choice struct {
	shards        map[window]job.Set
	hook          *window // of a hook that was sent before
	afterHookOnly bool
}

func (c choice) size() (runs int) {
	if c.afterHookOnly {
		return 1
	}
	for _, shards := range c.shards {
		runs += shards.Len()
	}
	return runs
}

// choose picks the runs of a fire under one count, and gives each its window.
func (p *planner) choose(f *fire, count int) (choice, error) {
	selected := p.Shards.Within(count)
	if p.Current && count != p.job.today().Shards {
		selected = job.Every(count) // the request speaks of today's shards
	}
	// Revisions are forgotten in the end, so a pruned fire from before the first may have been owed too.
	pruned := f.scheduled == count || p.scan.lostAsked(f.at) || p.Source == job.FromUpstream ||
		f.at <= p.job.Revisions[0].After && p.scan.mark.Pruned.Has(f.at) && len(p.job.Revisions) >= job.MaxPast && !p.scan.hasArchive()
	if p.Source == job.FromBackfill && !pruned && len(f.entries)+len(f.asked) == 0 {
		return choice{shards: map[window]job.Set{{job.NewWindows, p.before(f.at)}: selected}}, nil
	}

	all, chosen := f.runs(nil), map[window][]int{}
	unseen := p.unseenWindow(f, all, pruned)
	p.whole = true
	for item := range selected.All() {
		run := all[Key{Item: item, Count: count}]
		if run != nil && run.closed() && !p.closedToo {
			p.Done++
			continue
		}
		if p.job.Open(f.at, item) {
			if run != nil && !run.closed() {
				p.Unsettled++
			}
			continue
		}
		w := unseen
		p.whole = p.whole && run != nil
		switch {
		case run != nil:
			w = p.windowOf(f, run)
		case p.unknownToo && (pruned || len(f.entries) > 0):
		case p.Source != job.FromBackfill:
			continue
		case pruned && !p.Again:
			return choice{}, refuse(Conflict, "nothing was asked for: the outcome of shard %d at %s has been pruned, so it may have succeeded; "+
				`backfill a later period, or ask with "again": true to send every run whatever its outcome`, item, f.at)
		}
		p.owed++
		chosen[w] = append(chosen[w], item)
	}
	c := choice{shards: map[window]job.Set{}}
	for w, items := range chosen {
		c.shards[w] = job.SetOf(items...)
	}
	p.chooseHooks(f, all, count, &c)
	return c, nil
}

// chooseHooks notes the window of hooks that have been sent. If no shard is
// left to do, it asks for an after hook that is. A before hook that failed left
// its shards to do, and runs again with them.
func (p *planner) chooseHooks(f *fire, all runs, count int, c *choice) {
	before, after := all[Key{job.GateItem, count, job.BeforeHook}], all[Key{job.GateItem, count, job.AfterHook}]
	if hook := cmp.Or(before, after); hook != nil && !history.IsUnsent(hook.Standing) {
		c.hook = new(p.windowOf(f, hook))
	}
	switch {
	case len(c.shards) > 0 || len(p.Shards) > 0 || after == nil || !after.missesHook():
	case p.job.Open(f.at, job.GateItem):
		p.Unsettled++
	default:
		c.afterHookOnly = true
	}
}

// unseenWindow is the window of a run that has no entry.
func (p *planner) unseenWindow(f *fire, all runs, pruned bool) window {
	if p.scheduleOf(f.at) == nil || p.Source == job.FromUpstream {
		// The schedule says nothing of this fire, so its other runs are the best guide.
		for _, run := range all.sorted() {
			if previous, held := p.scan.window(run); held {
				return window{job.KeptWindows, previous}
			}
		}
		return window{job.EmptyWindows, f.at}
	}
	if pruned {
		return window{job.KeptWindows, p.before(f.at)}
	}
	return window{job.NewWindows, p.before(f.at)}
}

func (p *planner) windowOf(f *fire, run *Run) window {
	previous, held := p.scan.window(run)
	switch source := run.Standing.Source; {
	case held && previous < f.at:
		return window{job.KeptWindows, previous}
	case !held && f.scheduled == 0 && source == job.FromBackfill:
		return window{job.NewWindows, p.before(f.at)} // the job never owed it
	}
	return window{job.EmptyWindows, f.at}
}

// window gives the start of the window that a run holds for good, if it holds one.
func (s *scan) window(run *Run) (previous job.Time, held bool) {
	var first *job.Entry
	for _, e := range run.all() {
		if e.Gap || first == nil && !history.IsUnsent(e) {
			first = e
		}
	}
	switch {
	case first == nil:
		return 0, false
	case first.Fire < run.Fire:
		fires, _ := s.schedules.ofEntry(first) // the scan has parsed it already
		return fires.atOrBefore(run.Fire - 1), true
	}
	return first.Previous, true
}

// chooseToday moves a choice that was made under the fire's own count to today's.
// Windows come from today's schedule, and are widened to cover what the runs had.
func (p *planner) chooseToday(f *fire, count int, old choice) choice {
	today, scheduled := p.job.today().Shards, p.before(f.at)
	start := func(w window) job.Time {
		if w.rule == job.KeptWindows || scheduled == 0 {
			return min(w.previous, cmp.Or(scheduled, w.previous))
		}
		return scheduled
	}
	c := choice{shards: map[window]job.Set{}, hook: old.hook, afterHookOnly: old.afterHookOnly}
	if count == today {
		for w, shards := range old.shards {
			w = window{job.KeptWindows, start(w)}
			c.shards[w] = c.shards[w].Union(shards)
		}
		return c
	}
	if len(old.shards) == 0 {
		return c
	}
	// The old shards have no counterparts, so every one of today's runs that is not yet done.
	earliest, all := f.at, f.runs(nil)
	for w := range old.shards {
		earliest = min(earliest, start(w))
	}
	items := slices.DeleteFunc(slices.Collect(p.Shards.Within(today).All()), func(item int) bool {
		run := all[Key{Item: item, Count: today}]
		return p.job.Open(f.at, item) || run != nil && run.closed() && !p.closedToo
	})
	c.shards[window{job.KeptWindows, earliest}], c.hook = job.SetOf(items...), nil
	return c
}

// apply puts a choice into the trigger of its fire. The trigger's own rule is for
// shards that need new windows, or else for the hooks, or else for most shards.
func (c choice) apply(t *job.Trigger) {
	windows := slices.SortedFunc(maps.Keys(c.shards), func(a, b window) int {
		return cmp.Or(cmp.Compare(c.shards[b].Len(), c.shards[a].Len()), cmp.Compare(a.previous, b.previous), cmp.Compare(a.rule, b.rule))
	})
	main := window{job.EmptyWindows, t.Fire}
	switch i := slices.IndexFunc(windows, func(w window) bool { return w.rule == job.NewWindows }); {
	case i >= 0:
		main = windows[i]
	case c.hook != nil:
		main = *c.hook
	case len(windows) > 0:
		main = windows[0]
	}
	t.Windows, t.AfterHookOnly = main.rule, c.afterHookOnly
	if main.rule != job.EmptyWindows {
		t.Previous = main.previous
	}
	for _, w := range windows {
		t.Shards = t.Shards.Union(c.shards[w])
		if w != main {
			t.Starts = append(t.Starts, job.Start{Shards: c.shards[w], Previous: w.previous})
		}
	}
	if t.Shards.Len() == t.Count {
		t.Shards = nil
	}
}
