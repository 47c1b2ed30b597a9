package prune

import (
	"slices"
	"sort"

	"github.com/shardcar/shardcar/internal/history"
)

// A load is an amount of history.
type load struct{ nodes, bytes int64 }

func (l load) exceeds(m load) bool    { return l.nodes > m.nodes || l.bytes > m.bytes }
func (l load) scaled(n, d int64) load { return load{l.nodes * n / d, l.bytes * n / d} }

func (l *load) add(b *history.Batch, sign int64) {
	l.nodes += sign
	l.bytes += sign * b.Bytes
}

// The most that one job may have, and that all jobs of a sidecar may.
const (
	jobNodes, jobBytes = 2_000, 16 << 20
	allNodes, allBytes = 100_000, 64 << 20
)

// backlogBudgets is how many times its bytes a job may have while the archive is behind.
const backlogBudgets = 3

// shareOf is what each job can count on, on a sidecar with that many jobs.
func shareOf(jobs int) load {
	n := int64(max(jobs, 1))
	return load{min(jobNodes, allNodes/n), min(jobBytes, allBytes/n)}
}

// widen adds to a share the room that jobs leave unused, split between those that need more.
func widen(share load, used []load) load {
	var spare load
	var busy int64
	for _, u := range used {
		if u.exceeds(share) {
			busy++
		}
		spare.nodes += max(0, share.nodes-u.nodes)
		spare.bytes += max(0, share.bytes-u.bytes)
	}
	spare = spare.scaled(1, max(busy, 1))
	return load{min(jobNodes, share.nodes+spare.nodes), min(jobBytes, share.bytes+spare.bytes)}
}

// overlapping returns those of some periods, which are in order, that overlap p.
func overlapping(periods []history.Period, p history.Period) []history.Period {
	periods = periods[sort.Search(len(periods), func(i int) bool { return periods[i].To >= p.From }):]
	return periods[:sort.Search(len(periods), func(i int) bool { return periods[i].From > p.To })]
}

// A chooser decides which of a job's batches go. Each method returns them oldest first.
type chooser struct {
	batches    []history.Batch // oldest first
	budget     load
	shards     int
	archived   func(*history.Batch) bool
	incomplete []history.Period
}

// twoFires is how many entries two fires have, hooks included.
func (c *chooser) twoFires() int64 { return 2 * int64(c.shards+2) }

// retains reports whether b holds fires that are still incomplete, and little else.
func (c *chooser) retains(b *history.Batch) bool {
	return b.Is(history.Retained) && len(overlapping(c.incomplete, b.Fires)) > 0
}

// expired picks the batches that exceed the budget. Their incomplete fires are to
// be retained. One that is not yet archived stays until the backlog is full.
func (c *chooser) expired() []history.Batch {
	// The newest two fires are outside the budget.
	old, entries := len(c.batches), int64(0)
	for ; old > 0 && entries < c.twoFires(); old-- {
		entries += c.batches[old-1].Entries
	}
	var candidates []int
	var retained int64
	for i := range c.batches {
		if b := &c.batches[i]; c.retains(b) {
			retained += b.Bytes
		} else if i < old {
			candidates = append(candidates, i)
		}
	}
	picked := make([]bool, len(c.batches))
	c.trim(candidates, picked, load{c.budget.nodes, c.budget.bytes - retained})
	// Clocks differ, so age alone does not tell which of two entries came later.
	// A batch takes along those that precede it, or waits for them if they must stay.
	c.takeAlong(picked)
	for i := range picked {
		picked[i] = picked[i] && c.archived(&c.batches[i])
	}
	c.spread(picked, false, (*history.Batch).Precedes)
	// However many nodes wait, merging makes them few. Only their bytes are a reason to drop any.
	c.trim(candidates, picked, load{2 * int64(len(candidates)), backlogBudgets*c.budget.bytes - retained})
	c.takeAlong(picked)
	return c.list(picked)
}

// surplus picks the oldest retained batches, if those fill most of the budget. Nothing of them is to be kept.
func (c *chooser) surplus() []history.Batch {
	// Two fires' worth of the newest are outside the budget here too.
	var candidates []int // newest first
	var entries, bytes int64
	for i := range slices.Backward(c.batches) {
		if b := &c.batches[i]; c.retains(b) {
			if entries += b.Entries; entries > c.twoFires() {
				candidates, bytes = append(candidates, i), bytes+b.Bytes
			}
		}
	}
	if bytes <= c.budget.bytes*9/10 {
		return nil
	}
	picked := make([]bool, len(c.batches))
	for _, i := range slices.Backward(candidates) {
		if bytes > c.budget.bytes*8/10 {
			picked[i], bytes = true, bytes-c.batches[i].Bytes
		}
	}
	c.takeAlong(picked)
	return c.list(picked)
}

// small picks groups of batches to merge, if there are far more nodes than the budget has.
// That happens where pruning must leave many: with a great many shards, gaps, or a backlog.
func (c *chooser) small() (groups [][]history.Batch) {
	nodes := int64(len(c.batches))
	if nodes <= 2*c.budget.nodes {
		return nil
	}
	var total load
	for i := range c.batches {
		total.add(&c.batches[i], 1)
	}
	size := min(mostBytes, 16*total.bytes/nodes)
	for _, retained := range [...]bool{false, true} {
		alike := slices.DeleteFunc(slices.Clone(c.batches), func(b history.Batch) bool { return b.Is(history.Retained) != retained || b.Bytes > size/2 })
		groups = append(groups, history.Chunks(alike, mostNodes, size)...)
	}
	// A group may become two batches, one of each class.
	return slices.DeleteFunc(groups, func(g []history.Batch) bool { return len(g) <= 2 })
}

// Bounds on the batches that one transaction replaces.
const mostNodes, mostBytes = 500, 256 << 10

// trim picks candidates if those not yet picked exceed the budget. It goes well
// below, so that deletions come seldom and together. Ordinary batches go first,
// down to half, and then all go by age.
func (c *chooser) trim(candidates []int, picked []bool, budget load) {
	var total, ordinary load
	var kept []*history.Batch
	for _, i := range candidates {
		if b := &c.batches[i]; !picked[i] {
			total.add(b, 1)
			if b.Class == history.Ordinary {
				ordinary.add(b, 1)
			} else {
				kept = append(kept, b)
			}
		}
	}
	if !total.exceeds(budget) {
		return
	}
	target := budget.scaled(9, 10)
	for _, i := range candidates {
		if b := &c.batches[i]; !picked[i] && b.Class == history.Ordinary && total.exceeds(target) && ordinary.exceeds(target.scaled(1, 2)) {
			// One that may hold a later entry than a kept batch counts as kept.
			ordinary.add(b, -1)
			if !slices.ContainsFunc(kept, func(k *history.Batch) bool { return k.Precedes(b) }) {
				picked[i] = true
				total.add(b, -1)
			}
		}
	}
	for _, i := range candidates {
		if !picked[i] && total.exceeds(target) {
			picked[i] = true
			total.add(&c.batches[i], -1)
		}
	}
}

func (c *chooser) takeAlong(picked []bool) {
	c.spread(picked, true, func(b, earlier *history.Batch) bool { return earlier.Precedes(b) })
}

// spread gives a value to every batch that can be reached by links from one that has it.
func (c *chooser) spread(values []bool, value bool, linked func(from, to *history.Batch) bool) {
	var sources, rest []int
	for i := range c.batches {
		if values[i] == value {
			sources = append(sources, i)
		} else {
			rest = append(rest, i)
		}
	}
	if !slices.ContainsFunc(c.batches, func(b history.Batch) bool { return b.Is(history.Repeats) }) {
		return // there is no link
	}
	for n := 0; n < len(sources) && len(rest) > 0; n++ {
		rest = slices.DeleteFunc(rest, func(i int) bool {
			if linked(&c.batches[sources[n]], &c.batches[i]) {
				values[i], sources = value, append(sources, i)
			}
			return values[i] == value
		})
	}
}

func (c *chooser) list(picked []bool) (batches []history.Batch) {
	for i := range picked {
		if picked[i] {
			batches = append(batches, c.batches[i])
		}
	}
	return batches
}
