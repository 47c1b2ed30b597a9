package sidecar

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/dispatch"
	"github.com/shardcar/shardcar/internal/job"
)

const (
	minLead = 20 * time.Millisecond
	// earlyStarts is how long before its start time a run is claimed, in a job that claims ahead.
	earlyStarts = 400 * time.Millisecond
	// takeoverTime is how long the owners of a lost instance's 202 runs get to count them as their own.
	takeoverTime = 2 * time.Second
)

// A limiter keeps one job's calls on this instance within its part of CLUSTER_CONCURRENCY and RATE.
type limiter struct {
	listedAs  string      // the session, while the permits may hold a part of this instance
	lastStart time.Time   // the newest that it has reserved, on the monotonic clock
	starts    []time.Time // reserved and not yet given to a call, on the monotonic clock
	holdUntil time.Time   // as a 429 has asked
	commit    time.Duration
	goneAt    map[string]time.Time
}

// answered takes note of a reply that asks the whole job to wait.
func (l *limiter) answered(c *dispatch.Call) {
	if until := c.EndedAt.Add(c.Answer.HoldBack); c.Answer.HoldBack > 0 && until.After(l.holdUntil) {
		l.holdUntil = until
	}
}

// committed takes how long a transaction took. A slow one counts at once.
func (l *limiter) committed(took time.Duration) { l.commit = max(took, l.commit-l.commit/8) }

// lead leaves time for a reservation and a claim.
func (l *limiter) lead() time.Duration { return minLead + 3*min(l.commit, 5*time.Second) }

// room sets the dispatcher's pace for a load, and says how many more runs may be
// claimed. adopted counts the 202 runs of lost instances that this one now answers for.
func (rd *round) room(ctx context.Context, load dispatch.Load, adopted int) (room int, err error) {
	r, l, policy := rd.r, &rd.r.limiter, rd.Plan.Policy
	if !rd.mayOwn {
		load.Ready = 0
	}
	load.Limited = policy.Limited()
	if load.Limited || l.listedAs == rd.m.Session.ID() {
		if policy.Concurrency, err = rd.permit(ctx, load, adopted); errors.Is(err, coord.ErrConflict) {
			rd.wakeBy(rd.Now + 1)
			err = nil
		}
	}
	room, within := r.dispatcher.Room(&policy, load)
	if within > 0 {
		rd.wakeBy(rd.Now.Add(within))
	}
	if policy.Concurrency == 0 {
		r.dispatcher.Recall()
	}
	if policy.Rate.Calls == 0 {
		return room, err
	}
	horizon := l.lead()
	if policy.ClaimsAhead() {
		horizon += earlyStarts
	}
	near := 0
	for near < len(l.starts) && time.Until(l.starts[near]) <= horizon {
		near++
	}
	if near < len(l.starts) {
		rd.wakeBy(rd.Now.Add(time.Until(l.starts[near])-horizon) + 1)
	} else if near > 0 && room == 0 {
		rd.wakeBy(rd.Now.Add(time.Until(l.starts[near-1])) + 1)
	}
	return min(room, near), err
}

// permit brings this instance's permits up to date, and returns how many calls it may have open.
func (rd *round) permit(ctx context.Context, load dispatch.Load, adopted int) (slots int, err error) {
	r, l, policy, session := rd.r, &rd.r.limiter, &rd.Plan.Policy, rd.m.Session
	permits, err := rd.m.View.Permits(ctx)
	if err != nil {
		return 0, err
	}
	need := job.Need{ID: session.ID(), Wants: adopted + min(load.Outstanding+load.Ready, policy.Concurrency), Using: adopted + load.Outstanding, Lead: l.lead()}
	if need.Gone, err = rd.gone(ctx, permits); err != nil {
		return 0, err
	}
	local := time.Now()
	now := session.Clock.Shared()
	if left := l.lastStart.Add(minLead).Sub(local); left > 0 {
		need.Booked = job.At(now.Add(left))
	}
	if l.holdUntil.After(local) && policy.Rate.Calls > 0 {
		need.HoldUntil, l.holdUntil = job.At(now.Add(l.holdUntil.Sub(local)))+1, time.Time{}
		defer func() {
			if err != nil {
				l.holdUntil = local.Add(need.HoldUntil.UTC().Sub(now))
			}
		}()
	}
	held := max(permits.HeldUntil, need.HoldUntil).UTC().Sub(now)
	if held > 0 && policy.Rate.Calls > 0 {
		r.dispatcher.RecallBefore(local.Add(held))
	}
	l.starts = slices.DeleteFunc(l.starts, func(at time.Time) bool { return at.Before(local.Add(max(held, 0))) })

	slots = policy.Concurrency
	if limit := policy.ClusterConcurrency; limit > 0 {
		slots = max(0, min(permits.Has(need.ID), permits.Share(limit, &need, job.At(now)))-adopted)
		open := r.dispatcher.Restrict(slots)
		if policy.ClaimsAhead() {
			need.Using = adopted + open // the other claims wait for a slot, and take none
		}
	}
	if len(l.starts) == 0 {
		usable := *policy
		usable.Concurrency = slots
		room, _ := r.dispatcher.Room(&usable, load)
		need.Starts = min(load.Ready, room)
	}
	grant := permits.Grant(policy, &need, now)
	if !grant.Again.IsZero() {
		rd.wakeBy(rd.Now.Add(grant.Again.Sub(now)) + 1)
	}
	if grant.Permits != nil {
		l.listedAs = need.ID // even if the reply is lost
		tx := rd.m.View.Begin()
		tx.SetPermits(grant.Permits)
		if err := tx.Commit(ctx); err != nil {
			return slots, err
		}
		l.committed(time.Since(local))
		permits = grant.Permits
		r.wake() // more slots may need more start times
	}
	for _, at := range grant.Starts {
		l.lastStart = local.Add(at.Sub(now))
		l.starts = append(l.starts, l.lastStart)
	}
	l.listedAs = ""
	if permits.Lists(need.ID) {
		l.listedAs = need.ID
	}
	if policy.ClusterConcurrency > 0 {
		slots = max(0, min(permits.Has(need.ID), permits.Share(policy.ClusterConcurrency, &need, job.At(now)))-adopted)
	}
	return min(slots, policy.Concurrency), nil
}

// gone lists the sessions whose permits no longer count.
func (rd *round) gone(ctx context.Context, permits *job.Permits) (ids []string, err error) {
	l, goneAt := &rd.r.limiter, map[string]time.Time{}
	for _, m := range permits.Members {
		if alive, err := rd.m.View.Members.Alive(ctx, m.ID); err != nil {
			return nil, err
		} else if alive {
			continue
		}
		goneAt[m.ID] = l.goneAt[m.ID]
		if goneAt[m.ID].IsZero() || slices.Contains(rd.Plan.Members, m.ID) {
			goneAt[m.ID] = time.Now()
		}
		if left := takeoverTime - time.Since(goneAt[m.ID]); left > 0 && rd.Plan.Policy.HeartbeatTimeout > 0 {
			rd.wakeBy(rd.Now.Add(left) + 1)
		} else {
			ids = append(ids, m.ID)
		}
	}
	l.goneAt = goneAt
	return ids, nil
}

// pace gives a claim the next start time, if the job has a RATE.
func (l *limiter) pace(c *dispatch.Call, rate job.Rate) {
	if rate.Calls > 0 {
		c.NotBefore, c.NotAfter, l.starts = l.starts[0], l.starts[0].Add(rate.Slack()), l.starts[1:]
	}
}
