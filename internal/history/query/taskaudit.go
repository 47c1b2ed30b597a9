package query

import (
	"context"
	"math"
	"slices"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/job"
)

// A TaskAudit is a page of a task job's gaps, oldest fire first. Nothing says which
// tasks there should have been, so it rests on the rule that no gap is pruned unmarked.
type TaskAudit struct {
	Page[*Run]

	// Only the first page has the rest.
	Totals    map[string]int // the period's runs that the registry has, by outcome or as Resolved
	Lost      int            // gaps that may lie in the period, and cannot be listed
	Elsewhere int            // gaps outside the period
}

// AuditTasks is Audit for a task job. A run that is a gap counts under the outcome that made it one.
func (r Reader) AuditTasks(ctx context.Context, q Filter) (TaskAudit, error) {
	var after *TaskID
	var foreign history.Period
	if q.Cursor != "" {
		fire, id, ok := parseTaskCursor(q.Cursor)
		after = &TaskID{Fire: fire, RunID: id}
		if !ok {
			return TaskAudit{}, badCursor(q.Cursor)
		}
	} else if r.Archive != nil {
		foreign, _ = r.Foreign(ctx, true) // the gaps that this registry knows need no archive
	}
	return withListing(ctx, r, func(l listing) (audit TaskAudit, _ error) {
		x, err := r.TaskIndex(ctx, l.batches)
		if err != nil {
			return audit, err
		}
		gaps := x.list(q)
		if after != nil {
			gaps = slices.DeleteFunc(gaps, func(s *summary) bool { return s.compare(*after) <= 0 })
		} else {
			l.mark.Foreign = l.mark.Foreign.Join(foreign)
			if err := audit.count(ctx, r, l, x, between(q.From, q.To), gaps); err != nil {
				return audit, err
			}
		}
		if limit := max(q.Limit, 1); len(gaps) > limit {
			gaps, audit.Next = gaps[:limit], taskCursor(gaps[limit-1].Fire, gaps[limit-1].RunID)
		}
		audit.Rows, err = r.readGaps(ctx, l, x, gaps)
		return audit, err
	})
}

// count fills in what the first page has.
func (a *TaskAudit) count(ctx context.Context, r Reader, l listing, x *TaskIndex, within history.Period, gaps []*summary) error {
	a.Totals, a.Elsewhere = map[string]int{}, x.gaps.Runs
	for _, gap := range gaps {
		n := gap.runs()
		a.Totals[string(gap.outcome)], a.Elsewhere = a.Totals[string(gap.outcome)]+n, a.Elsewhere-n
	}
	for _, m := range l.mark.Lost {
		if m.Overlaps(within) {
			a.Lost += m.Runs
		} else {
			a.Elsewhere += m.Runs
		}
	}
	batches := slices.DeleteFunc(slices.Clone(l.batches), func(b history.Batch) bool { return !b.Fires.Overlaps(within) })
	// The oldest come first, since pruning takes them next.
	err := r.Each(ctx, batches, func(b *history.Batch, c *history.Content) bool {
		if c.Damage != nil {
			l.damage = append(l.damage, c.Damage)
			if b.Is(history.Alarming) {
				a.Lost += int(b.Entries)
			}
		}
		for i := range c.Entries {
			switch e := &c.Entries[i]; {
			case e.Outcome == "" || !within.Has(history.FiresOf(e).From) || x.replaced(e) || x.Gap(IDOf(e)) != 0:
			case e.Resolved && e.Outcome != job.Succeeded:
				a.Totals[Resolved] += e.Runs(math.MaxInt)
			default:
				a.Totals[string(countedAs(e))] += e.Runs(math.MaxInt)
			}
		}
		return true
	})
	a.Warning = describe(l.damage, nil)
	if l.mark.Pruned.Overlaps(within) {
		a.Warning = joinNotes(a.Warning, describePruned(&l.mark)+", and are not counted")
	}
	if l.mark.Foreign.Overlaps(within) {
		a.Warning = joinNotes(a.Warning, DescribeForeign(l.mark.Foreign))
	}
	return err
}

// readGaps gives the entries behind some summaries, less their bulky parts.
func (r Reader) readGaps(ctx context.Context, l listing, x *TaskIndex, gaps []*summary) ([]*Run, error) {
	rows, wanted := make([]*Run, len(gaps)), make(map[history.Place]*Run, len(gaps))
	for i, s := range gaps {
		rows[i] = &Run{Fire: s.Fire, Key: Key{Count: 1}}
		wanted[history.Place{Ended: s.recorded, RunID: s.RunID}] = rows[i]
	}
	holders := slices.DeleteFunc(slices.Clone(l.batches), func(b history.Batch) bool {
		return !slices.ContainsFunc(x.batches[b.Name], func(s summary) bool { return wanted[history.Place{Ended: s.recorded, RunID: s.RunID}] != nil })
	})
	var damage error
	err := r.Each(ctx, holders, func(_ *history.Batch, c *history.Content) bool {
		for _, e := range c.Entries {
			if run := wanted[history.PlaceOf(&e)]; run != nil {
				e.Checkpoint, e.Setbacks = nil, nil
				run.Standing = &e
			}
		}
		damage = c.Damage
		return damage == nil
	})
	if err == nil && (damage != nil || slices.ContainsFunc(rows, func(run *Run) bool { return run.Standing == nil })) {
		r.Cache.put(r.Dir, cachedJob{})
		return nil, history.ErrPruned // a batch was changed by hand after it was summed up
	}
	return rows, err
}
