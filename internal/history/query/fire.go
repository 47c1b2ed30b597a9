package query

import (
	"cmp"
	"slices"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/job"
)

// A fire is all that a scan found for one time.
type fire struct {
	at        job.Time
	scheduled int          // the shard count that it was scheduled under, if it was
	asked     []int        // the counts under which requests still want it
	entries   []*job.Entry // oldest first; one that is also archived comes twice
	stored    []*job.Entry // those that came from the registry
}

// A Key tells apart the runs of one fire, and orders them. A fire may be repeated
// under another shard count, and those are other runs.
type Key struct {
	Item, Count int
	Hook        job.Hook
}

func (k Key) compare(l Key) int {
	// Hooks are in reverse, so that "before" comes before "after".
	return cmp.Or(cmp.Compare(k.Item, l.Item), cmp.Compare(k.Count, l.Count), cmp.Compare(l.Hook, k.Hook))
}

// A Run is one run with its entries.
type Run struct {
	Fire job.Time
	Key
	Standing *job.Entry
	Earlier  []*job.Entry // those that were replaced, oldest first
}

// add takes the run's entries oldest first.
func (r *Run) add(e *job.Entry) {
	old := r.Standing
	switch {
	case old == nil:
	case e.Declined && old.Outcome == "": // it was only held, and has given its window back since
		r.Standing = nil
		if len(r.Earlier) > 0 {
			r.Standing, r.Earlier = r.Earlier[len(r.Earlier)-1], r.Earlier[:len(r.Earlier)-1]
		}
		r.add(e)
		return
	case e.Declined && history.IsUnsent(old) && old.Recorded != e.Recorded:
		r.Earlier = append(r.Earlier, old)
	case history.IsUnsent(e), old.Recorded == e.Recorded && old.Outcome == e.Outcome:
		return // nothing was sent, or it is the same entry from the archive
	case len(e.Items) > 0 && !e.Gap && old.Outcome == job.Succeeded:
		return // a run that is known to be done is not in doubt
	case e.Outcome == job.Succeeded && !e.Resolved && e.Previous == r.Fire && r.gap() != nil && r.gap().Previous != r.Fire:
		return // its window was empty, so the gap stands
	default:
		r.Earlier = append(r.Earlier, old)
	}
	r.Standing = e
}

// all lists the run's entries, oldest first.
func (r *Run) all() []*job.Entry { return append(slices.Clip(r.Earlier), r.Standing) }

// closed reports whether the run needs nothing more.
func (r *Run) closed() bool { return r.Standing.Closes() }

// gap returns the entry that makes the run a gap, or nil. A rerun that was cancelled closes no gap.
func (r *Run) gap() *job.Entry {
	for _, e := range slices.Backward(r.all()) {
		if history.IsGap(e) {
			return e
		}
		if e.ClosesGap() {
			break
		}
	}
	return nil
}

// runs holds the runs of a fire that have an entry.
type runs map[Key]*Run

// runs gathers the selected shards' runs. With no shards selected, that includes the hooks.
func (f *fire) runs(shards job.Set) runs {
	all := make(runs, len(f.entries))
	add := func(key Key, e *job.Entry) {
		if shards.Selects(key.Item) {
			if all[key] == nil {
				all[key] = &Run{Fire: f.at, Key: key}
			}
			all[key].add(e)
		}
	}
	for _, e := range f.entries {
		if len(e.Items) == 0 {
			add(Key{e.Item, e.Count, e.Hook}, e)
		}
		for item := range e.Items.All() {
			add(Key{Item: item, Count: e.Count}, e)
		}
	}
	return all
}

// counts lists the shard counts that the fire has had, in order.
func (f *fire) counts() []int {
	counts := slices.Clone(f.asked)
	if f.scheduled > 0 {
		counts = append(counts, f.scheduled)
	}
	for _, e := range f.entries {
		if !slices.Contains(counts, e.Count) {
			counts = append(counts, e.Count)
		}
	}
	slices.Sort(counts)
	return slices.Compact(counts)
}

// every reports whether each shard of a count has a run, and all of them pass the test.
func (rs runs) every(count int, test func(*Run) bool) bool {
	for item := range count {
		if r := rs[Key{Item: item, Count: count}]; r == nil || !test(r) {
			return false
		}
	}
	return true
}

// lastSent returns the newest count under which every shard of the fire was sent and
// passes the test. It gives zero if there is none, or if the fire has had only one count.
func (f *fire) lastSent(test func(*Run) bool) int {
	counts := f.counts()
	if len(counts) < 2 {
		return 0
	}
	all, tried := f.runs(nil), map[int]bool{}
	for _, e := range slices.Backward(f.entries) {
		if !tried[e.Count] && all.every(e.Count, func(r *Run) bool { return !history.IsUnsent(r.Standing) && test(r) }) {
			return e.Count
		}
		tried[e.Count] = true
	}
	return 0
}

// replaced returns a test of whether a run's work was done later, by all the
// shards of another count.
func (f *fire) replaced() func(*Run) bool {
	count, since := f.lastSent((*Run).closed), job.Time(0)
	for _, e := range f.entries {
		if e.Count == count {
			since = e.Recorded
		}
	}
	return func(r *Run) bool { return count != 0 && r.Count != count && r.Standing.Recorded < since }
}
