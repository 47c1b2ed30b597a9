package query

import (
	"slices"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/job"
)

// A search says which fires a scan stops at: those within that have a wanted
// entry or are expected.
type search struct {
	within   history.Period
	backward bool
	outcomes []job.Outcome // empty: any
	shards   job.Set
	expected []source
}

// between makes a period whose zero ends are open.
func between(from, to job.Time) history.Period {
	if to == 0 {
		to = history.EndOfTime
	}
	return history.Period{From: max(from, 1), To: min(to, history.EndOfTime)}
}

func (q *search) wants(e *job.Entry) bool {
	switch {
	case len(q.outcomes) > 0 && !slices.Contains(q.outcomes, e.Outcome):
		return false
	case len(e.Items) == 0:
		return q.shards.Selects(e.Item)
	default:
		return len(q.shards) == 0 || q.shards.Without(e.Items).Len() < q.shards.Len()
	}
}

// mayWant reports whether b can hold a wanted entry.
func (q *search) mayWant(b *history.Batch) bool {
	return b.Class == history.Kept || len(q.outcomes) == 0 ||
		slices.ContainsFunc(q.outcomes, func(o job.Outcome) bool { return !o.IsFailure() })
}

// step is one millisecond onward.
func (q *search) step() job.Time {
	if q.backward {
		return -1
	}
	return 1
}

// sooner reports whether the scan meets a before b. Zero is never met.
func (q *search) sooner(a, b job.Time) bool { return a != 0 && (b == 0 || (b-a)*q.step() > 0) }

// edge is the end of p that the scan meets first.
func (q *search) edge(p history.Period) job.Time {
	if q.backward {
		return p.To
	}
	return p.From
}

// beyond is the part of p that the scan meets after t.
func (q *search) beyond(p history.Period, t job.Time) history.Period {
	if q.backward {
		p.To = min(p.To, t-1)
	} else {
		p.From = max(p.From, t+1)
	}
	return p
}
