package query

import (
	"cmp"
	"context"
	"slices"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/job"
)

// A PastRun is what a rerun needs to know of a task's run.
type PastRun struct {
	Previous job.Time // where its window starts: at its fire, if it holds none
	Children bool     // it spawned some
	Gap      bool
}

// PastRun finds the run that a task's Spec had at a fire, or returns nil. It reads only the registry.
func (r Reader) PastRun(ctx context.Context, spec *job.Spec, fire job.Time) (*PastRun, error) {
	id := TaskID{Fire: fire, RunID: spec.RunIDAt(fire)}
	return withListing(ctx, r, func(l listing) (*PastRun, error) {
		x, err := r.TaskIndex(ctx, l.batches)
		if err != nil {
			return nil, err
		}
		if gap := x.runs[id].gap(); gap != nil {
			spawned := slices.ContainsFunc(x.runs[id], func(s *summary) bool { return s.spawned })
			return &PastRun{Previous: gap.previous, Children: spawned, Gap: true}, nil
		}
		var found *PastRun
		var damage error
		parsed := schedules{}
		holders := slices.DeleteFunc(l.batches, func(b history.Batch) bool { return !b.Fires.Has(max(fire, 1)) })
		err = r.Each(ctx, holders, func(_ *history.Batch, c *history.Content) bool {
			for i := range c.Entries {
				e := &c.Entries[i]
				if e.Outcome == "" || fire < e.Fire || fire > max(e.Fire, e.Until) || e.RunID != spec.RunIDAt(e.Fire) {
					continue
				}
				fires, err := parsed.ofEntry(e)
				if err != nil || e.Fire < fire && fires.atOrBefore(fire) != fire {
					continue
				}
				found = cmp.Or(found, &PastRun{Previous: fire})
				found.Children = found.Children || e.Children > 0
				switch {
				case history.IsUnsent(e):
				case e.Fire < fire:
					found.Previous = fires.atOrBefore(fire - 1)
				default:
					found.Previous = e.Previous
				}
			}
			damage = c.Damage
			return damage == nil
		})
		if damage != nil {
			return nil, refuse(Conflict, "%v; restore or delete it", damage)
		}
		return found, err
	})
}
