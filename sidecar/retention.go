package sidecar

import (
	"context"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/job"
)

const (
	// retentionInterval spaces out the reads of the tally, and the transactions that only forget.
	retentionInterval = time.Second
	forgetAtOnce      = 200
)

// retention forgets the ended tasks of the owned partitions: those past
// TASK_RETENTION, and this instance's share of those that are too many.
type retention struct {
	changed bool // some task has, since the tally was read
	tally   job.Tally
	readAt  job.Time
	excess  int64 // to forget early
	drastic bool  // failures too, since there are too few successes
	restAt  job.Time
}

// forget adds some deletions to the round's transaction, and returns the entries that it took.
func (re *retention) forget(ctx context.Context, rd *taskRound) (taken []coord.Entry, err error) {
	if err := re.count(ctx, rd); err != nil || !rd.mayOwn {
		return nil, err
	}
	keep := rd.Plan.Policy.TaskRetention.D()
	if rd.Now.Sub(re.restAt).Abs() >= retentionInterval && !rd.tx.Full() {
		taken, err = re.take(ctx, rd, rd.Now.Add(-keep))
		if len(taken) > 0 && len(taken) < forgetAtOnce {
			re.restAt = rd.Now
		}
	}
	if head := min(rd.index.Head(job.EndedWell), rd.index.Head(job.EndedBadly)); head != job.Never {
		if re.excess > 0 && rd.index.Head(job.EndedWell) != job.Never {
			head = 0
		}
		rd.wakeBy(max(head.Add(keep), min(re.restAt, rd.Now).Add(retentionInterval), rd.Now+1))
	}
	rows := make([]string, len(taken))
	for i, e := range taken {
		rows[i] = e.Row
	}
	var read []*coord.StoredTask
	if err == nil {
		read, err = rd.m.View.Tasks().Read(ctx, rows...)
	}
	if err != nil {
		re.settle(rd.index, taken, err)
		return nil, err
	}
	for i, s := range read {
		switch {
		case s.Value == nil || s.Value.Place != taken[i].Place:
		case rd.byRow[s.Row] != nil: // it is given back to the index when it leaves the hand
			rd.byRow[s.Row].stale = true
		default:
			rd.tx.ForgetTask(s)
			if !s.Value.Expired(&rd.Plan.Policy, rd.Now) {
				rd.tx.Count(job.Tally{Evicted: int64(s.Value.Place.At)})
			}
			re.changed = true
		}
	}
	if len(read) > 0 {
		rd.tx.Unchanged()
	}
	return taken, nil
}

func (re *retention) take(ctx context.Context, rd *taskRound, expired job.Time) (taken []coord.Entry, err error) {
	for _, section := range [...]job.Section{job.EndedWell, job.EndedBadly} {
		for ok := true; ok && err == nil && len(taken) < forgetAtOnce; {
			until := expired
			if re.excess > 0 && (section == job.EndedWell || re.drastic) {
				until = job.Never
			}
			var e coord.Entry
			if e, ok, err = rd.index.Take(ctx, section, until); ok {
				taken, re.excess = append(taken, e), re.excess-1
			}
		}
	}
	return taken, err
}

// count reads the tally, if it may have changed.
func (re *retention) count(ctx context.Context, rd *taskRound) error {
	if !re.changed {
		return nil
	}
	if rd.Now.Sub(re.readAt).Abs() < retentionInterval {
		rd.wakeBy(re.readAt.Add(retentionInterval))
		return nil
	}
	tally, err := rd.m.View.Tally(ctx)
	if err != nil {
		return err
	}
	owned := int64(0)
	for _, since := range rd.since {
		if since != 0 {
			owned++
		}
	}
	capacity := rd.m.View.Capacity()
	excess := capacity.Excess(tally.Tally)
	re.tally, re.changed, re.readAt = tally.Tally, false, rd.Now
	re.excess, re.drastic = (excess*owned+job.Partitions-1)/job.Partitions, excess > tally.Ended-tally.Failed
	return nil
}

// settle gives the entries back if their deletion has failed.
func (re *retention) settle(index *coord.Index, taken []coord.Entry, err error) {
	if err == nil {
		return
	}
	for _, e := range taken {
		index.Return(e)
	}
}
