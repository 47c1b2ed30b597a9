package coord

import (
	"context"

	"github.com/shardcar/shardcar/internal/job"
)

// A Gatherer waits for the shards of the gate's fire, on behalf of the gate's owner.
type Gatherer struct {
	seq      int64
	fire     job.Time
	cursor   int
	outcomes []job.Outcome
}

// Outcomes gives, by item, how the shards of the gate's fire ended. It is nil
// until all have, and wakes the view when that may have changed. For shards that
// the gate left out, as a rerun does, it asks the history.
func (g *Gatherer) Outcomes(ctx context.Context, v *View, gate *job.Gate) ([]job.Outcome, error) {
	if gate == nil || gate.Phase == job.PhaseBefore {
		return nil, nil
	}
	if g.seq != gate.Seq || g.fire != gate.Fire {
		*g = Gatherer{seq: gate.Seq, fire: gate.Fire}
	}
	if g.outcomes != nil {
		return g.outcomes, nil
	}
	ended, err := v.Records.allPassed(ctx, &g.cursor, gate.Count, func(item int, rec *job.Record) bool {
		return !gate.Involves(item) || gate.EndedBy(rec)
	})
	if !ended || err != nil {
		return nil, err
	}
	outcomes, asked := make([]job.Outcome, gate.Count), gate.Shards.Within(gate.Count)
	if gate.AfterHookOnly {
		asked = nil
	}
	if asked.Len() < gate.Count {
		if outcomes, err = v.History().Outcomes(ctx, gate.Fire, gate.Count); err != nil {
			return nil, err
		}
	}
	for item := range asked.All() {
		outcomes[item] = gate.Barred
		if gate.Barred == "" {
			if v.Records.Get(item) == nil {
				return nil, v.Damage()
			}
			outcomes[item] = v.Records.Get(item).Last
		}
	}
	g.outcomes = outcomes
	return outcomes, nil
}
