package query

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// Gaps sums up the runs, hooks included, that stand as failed, as unknown or as
// skipped with a window that no later run has, and that nobody has resolved.
type Gaps struct {
	Runs        int      // those that the registry has
	Lost        int      // those that were pruned, or cannot be read
	First, Last job.Time // the fires of both kinds
	Shards      job.Set  // of Runs, unless they are tasks
	Hooks       bool     // one of Runs is a hook
}

// Any reports whether there is a gap.
func (g Gaps) Any() bool { return g.Runs+g.Lost > 0 }

// Gaps reads only the registry. For a job without gaps that takes a listing and
// the bookmark; with a Cache, no batch is read twice.
func (r Reader) Gaps(ctx context.Context) (Gaps, error) {
	return withListing(ctx, r, func(l listing) (Gaps, error) {
		if history.OfTasks(l.batches) {
			index, err := r.TaskIndex(ctx, l.batches)
			if err != nil {
				return Gaps{}, err
			}
			return index.With(l.mark.Lost), nil
		}
		found, err := r.Incomplete(ctx, l.batches)
		return found.With(l.mark.Lost), err
	})
}

// Incomplete is what some batches show to be left undone.
type Incomplete struct {
	gaps Gaps
	// Fires has, in order, every fire with a gap or with a run that was cancelled after it was sent.
	Fires []history.Period
}

// With sums up the gaps that were found and those that were pruned.
func (in *Incomplete) With(lost history.Marks) Gaps { return in.gaps.with(lost) }

func (g Gaps) with(lost history.Marks) Gaps {
	fires := history.Period{From: g.First, To: g.Last}
	for _, m := range lost {
		g.Lost, fires = g.Lost+m.Runs, fires.Join(m.Period)
	}
	g.First, g.Last = fires.From, fires.To
	return g
}

// Incomplete goes by a listing that the caller has made.
func (r Reader) Incomplete(ctx context.Context, batches []history.Batch) (found Incomplete, err error) {
	batches = relevant(batches)
	cached := r.Cache.get(r.Dir)
	if len(cached.contents) == len(batches) && !slices.ContainsFunc(batches, func(b history.Batch) bool { return cached.contents[b.Name] == nil }) {
		return cached.found, nil
	}
	s, contents := r.scanCached(batches, cached, between(0, 0))
	var fires history.Period
	shards := map[int]bool{}
	err = s.eachIncomplete(ctx, func(at history.Period, times int, runs []*Run) {
		found.Fires = append(found.Fires, at)
		for _, run := range runs {
			if run.gap() != nil {
				found.gaps.Runs, fires, shards[run.Item] = found.gaps.Runs+times, fires.Join(at), true
			}
		}
	})
	if err != nil {
		return Incomplete{}, err
	}
	for i := range s.unreadable {
		if b := &s.unreadable[i]; b.Is(history.Alarming) {
			found.gaps.Lost, fires = found.gaps.Lost+int(b.Entries), fires.Join(b.Fires)
		}
	}
	found.gaps.First, found.gaps.Last, found.gaps.Hooks = fires.From, fires.To, shards[job.GateItem]
	delete(shards, job.GateItem)
	found.gaps.Shards = job.SetOf(slices.Collect(maps.Keys(shards))...)
	if len(s.unreadable) == 0 { // somebody may repair a batch that is damaged
		r.Cache.put(r.Dir, cachedJob{contents: contents, found: found})
	}
	return found, nil
}

// relevant picks the batches that may hold an incomplete run, and those that may
// hold another entry which bears on it.
func relevant(batches []history.Batch) (picked []history.Batch) {
	var rest []*history.Batch
	for i := range batches {
		if b := &batches[i]; b.Is(history.Alarming | history.Unsuccessful) {
			picked = append(picked, *b)
		} else {
			rest = append(rest, b)
		}
	}
	all := picked
	repeating := slices.DeleteFunc(slices.Clone(all), func(b history.Batch) bool { return !b.Is(history.Repeats) })
	for _, b := range rest {
		holders := repeating // of two batches that share a run, at least one repeats
		if b.Is(history.Repeats) {
			holders = all
		}
		for i := range holders {
			if holders[i].Precedes(b) || b.Precedes(&holders[i]) {
				picked = append(picked, *b)
				break
			}
		}
	}
	return picked
}

// scanCached scans batches without the archive. The map fills with what the scan reads.
func (r Reader) scanCached(batches []history.Batch, cached cachedJob, within history.Period) (*scan, map[string]*history.Content) {
	r.Archive = nil
	s, contents := r.scan(listing{batches: batches}, search{within: within}), map[string]*history.Content{}
	s.read = func(ctx context.Context, due []history.Batch) (all []history.Content, err error) {
		missing := slices.DeleteFunc(slices.Clone(due), func(b history.Batch) bool { return cached.contents[b.Name] != nil })
		read, err := r.Read(ctx, missing)
		if err != nil {
			return nil, err
		}
		for _, b := range due {
			c := cached.contents[b.Name]
			if c == nil {
				c, read = shorten(read[0]), read[1:]
			}
			contents[b.Name], all = c, append(all, *c)
		}
		return all, nil
	}
	return s, contents
}

// shorten drops what has no bearing on gaps, since the rest stays in memory.
func shorten(c history.Content) *history.Content {
	c.Entries = slices.Clone(slices.DeleteFunc(c.Entries, func(e job.Entry) bool { return history.IsUnsent(&e) }))
	for i := range c.Entries {
		e := &c.Entries[i]
		e.Reason, e.Result, e.Checkpoint, e.Setbacks = "", "", nil, nil
	}
	return &c
}

// eachIncomplete calls use with the incomplete runs of each fire that has any.
// Fires in a row that have the very same entries, which are ranges, come in one call.
func (s *scan) eachIncomplete(ctx context.Context, use func(at history.Period, fires int, runs []*Run)) error {
	var first *fire
	var at history.Period
	var fires int
	flush := func() {
		if first == nil || !slices.ContainsFunc(first.entries, history.IsIncomplete) {
			return
		}
		replaced := first.replaced()
		runs := slices.DeleteFunc(first.runs(nil).sorted(), func(r *Run) bool { return !history.IsIncomplete(r.Standing) || replaced(r) })
		if len(runs) > 0 {
			use(at, fires, runs)
		}
	}
	err := s.each(ctx, func(f *fire) bool {
		if first == nil || !slices.Equal(f.entries, first.entries) {
			flush()
			first, at.From, fires = f, f.at, 0
		}
		at.To, fires = f.at, fires+1
		return true
	})
	flush()
	return err
}

// ListGaps describes the gaps that a filter's fires and shards select, oldest
// first. Each entry is of one item, and may be a range of fires. A task's has
// its Key, RunID and Parent.
func (r Reader) ListGaps(ctx context.Context, q Filter) ([]job.Entry, error) {
	return withListing(ctx, r, func(l listing) (gaps []job.Entry, err error) {
		if history.OfTasks(l.batches) {
			return r.listTaskGaps(ctx, l, q)
		}
		s, _ := r.scanCached(relevant(l.batches), r.Cache.get(r.Dir), between(q.From, q.To))
		err = s.eachIncomplete(ctx, func(at history.Period, _ int, runs []*Run) {
			for _, run := range runs {
				e := run.gap()
				if e == nil || !q.Shards.Selects(run.Item) {
					continue
				}
				gap := job.Entry{Fire: at.From, Item: run.Item, Count: run.Count, Hook: run.Hook, Outcome: e.Outcome, Parameters: e.Parameters, Recorded: run.Standing.Recorded}
				gap.HasInput = e.HasInput
				gap.Previous, _ = s.window(run)
				if at.To > at.From {
					gap.Items, gap.Until, gap.Cron, gap.TimeZone = job.SetOf(run.Item), at.To, e.Cron, e.TimeZone
				}
				gaps = append(gaps, gap)
			}
		})
		if err == nil && len(s.damage) > 0 {
			err = refuse(Conflict, "%s; restore or delete it", s.warning())
		}
		return gaps, err
	})
}

// ResolveLost closes the pruned gaps whose marks lie wholly between two times, and counts them.
func (r Reader) ResolveLost(ctx context.Context, from, to job.Time, with ...registry.Op) (int, error) {
	within := between(from, to)
	for {
		mark, err := r.Bookmark(ctx)
		if errors.Is(err, registry.ErrNoNode) {
			return 0, nil
		}
		runs := 0
		mark.Lost = slices.DeleteFunc(mark.Lost, func(m history.Mark) bool {
			inside := within.Has(m.From) && within.Has(m.To)
			if inside {
				runs += m.Runs
			}
			return inside
		})
		if runs > 0 {
			// The leader watches only the children, so one comes and goes to wake it.
			wake := r.Dir + "/resolved"
			_, err = r.Commit(ctx, mark, append([]registry.Op{registry.Create(wake, nil), registry.Delete(wake, registry.AnyVersion)}, with...)...)
		}
		if !errors.Is(err, registry.ErrBadVersion) {
			return runs, err
		}
	}
}

// A Cache remembers, for each job that has gaps, the batches that show them.
// Batches never change, so it is never out of date. Its zero value is ready to use.
type Cache struct{ jobs sync.Map }

type cachedJob struct {
	contents map[string]*history.Content // by name; never modified
	found    Incomplete
	tasks    *TaskIndex
}

func (c *Cache) get(dir string) (cached cachedJob) {
	if c != nil {
		value, _ := c.jobs.Load(dir)
		cached, _ = value.(cachedJob)
	}
	return cached
}

func (c *Cache) put(dir string, cached cachedJob) {
	if c != nil {
		c.jobs.Store(dir, cached)
	}
}
