package sidecar

import (
	"context"
	"errors"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/dispatch"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/source"
)

// A round is one transaction's worth of decisions about a runner's shards. It
// decides nothing itself: it gathers the facts, and carries out what package job says.
type round struct {
	*job.Situation
	r      *runner
	m      *coord.Membership
	began  time.Time // at Now
	mayOwn bool
	tx     *coord.Tx
	next   job.Time

	claims  []*call
	retries []job.Move // for the log
	late    int        // successes that came after their DEADLINE
}

func (rd *round) wakeBy(t job.Time) { rd.next = min(rd.next, t) }

// play settles what has been answered, takes over what has been abandoned, and
// claims what is owed. The app is called only once its claim is stored.
func (rd *round) play(ctx context.Context) (err error) {
	r := rd.r
	if gate := r.shards.byItem[job.GateItem]; gate != nil && gate.owned && rd.mayOwn && rd.Gate != nil {
		rd.Outcomes, err = r.gatherer.Outcomes(ctx, rd.m.View, rd.Gate)
		gate.wakeAt = 0
	}
	load, adopted, anyDue := dispatch.Load{OtherJobs: int(r.jobCount.Load()) - 1}, 0, false
	for _, sh := range r.shards.list {
		if errShard := rd.decide(ctx, sh); err == nil {
			err = errShard
		}
		if sh.usesSlot() {
			load.Outstanding++
		} else if sh.owned && sh.adopted(sh.seen) {
			adopted++
		}
		anyDue = anyDue || (sh.owned && sh.seen != nil && sh.seen.Run != nil && sh.seen.Run.State != job.Held && !sh.seen.Run.Flow.Pending() && sh.seen.Run.Fire <= rd.Now)
	}
	r.queue.Admit()
	load.Ready = len(r.queue.Waiting)
	room, errRoom := rd.room(ctx, load, adopted)
	if rd.mayOwn {
		rd.claim(room, anyDue)
		rd.openUnclaimed()
	}
	return errors.Join(err, errRoom, rd.commit(ctx))
}

// decide carries out the next decision about one shard.
func (rd *round) decide(ctx context.Context, sh *shard) error {
	r, rec := rd.r, rd.m.View.Records.Get(sh.item)
	if rec != sh.seen {
		sh.seen = rec
		sh.changed()
		if rec != nil && rec.Run != nil && rec.Run.Flow.Stored {
			r.followUps.expireBy(rd.Now.Add(expiryPoll))
		}
		if sh.queued && rec != nil && rec.Run != nil && rec.Run.State != job.Waiting {
			r.basis.control = nil // a late report has taken it out of the queue, which is made afresh
			r.wake()
		}
	}
	sh.reporting = reportsHere(rd.m, rec)
	if rec == nil {
		if sh.call == nil || (sh.item < rd.Plan.Records && rd.m.State == coord.Joined) {
			return nil // it is damaged, and an answer keeps until it is repaired
		}
		rec = &job.Record{}
	}
	if _, at := rec.FollowUp(); sh.owned && rd.mayOwn && at <= rd.Now {
		r.followUps.start(ctx, rd.m.Session, job.Address{Item: sh.item})
	} else if sh.owned && at > rd.Now {
		rd.wakeBy(at)
	}
	switch {
	case sh.queued:
		return nil
	case sh.wakeAt > rd.Now && !sh.elsewhere(rec):
		rd.wakeBy(sh.wakeAt)
		return nil
	case rd.tx.Full():
		r.wake()
		return nil
	}

	local, err := rd.local(ctx, &sh.tracked, rec, sh.owned, sh.since)
	if err != nil {
		return err
	}
	m, effect := rd.Decide(sh.item, rec, &local, source.For(rd.Plan, sh.item))
	sh.wakeAt = m.Wake
	switch effect {
	case job.Rest:
		rd.wakeBy(m.Wake)
	case job.Settle:
		rd.tx.Settle(&m)
		rd.stored(&sh.tracked, &m)
	case job.Own:
		rd.tx.Own(&m)
		rd.stored(&sh.tracked, &m)
	case job.Claim:
		sh.queued = true
		r.queue.Add(sh, rec)
	case job.HangUp:
		r.dispatcher.HangUp(&sh.call.Call)
	case job.Recall:
		r.dispatcher.Recall()
	case job.Release:
		sh.call, sh.wakeAt = nil, 0
		return rd.decide(ctx, sh)
	}
	return nil
}

// stored has a record decided again, whether or not its move gets stored.
func (rd *round) stored(t *tracked, m *job.Move) {
	if m.EndsLate() {
		rd.late++
	}
	t.wakeAt = 0
	if m.Record.Run != nil && m.Record.Run.State == job.Waiting && m.Record.Run.LastSetback().At == m.Now {
		rd.retries = append(rd.retries, *m)
	}
}

// claim fills the room with runs from the queue. Each is decided afresh, since it
// may have waited long. anyDue says that some run whose fire has come is open.
func (rd *round) claim(room int, anyDue bool) {
	r := rd.r
	for len(r.queue.Waiting) > 0 && len(rd.claims) < room {
		if rd.tx.Full() {
			r.wake()
			return
		}
		sh := r.queue.Waiting[0]
		r.queue.Waiting, sh.queued, sh.wakeAt = r.queue.Waiting[1:], false, 0
		if !sh.owned || sh.seen == nil {
			continue
		}
		m := rd.Next(sh.item, sh.seen, sh.since, source.For(rd.Plan, sh.item))
		switch {
		case !m.Ready:
			r.wake()
			continue
		case m.Early() && anyDue: // an early claim must not take the slot of work that is due
			sh.wakeAt = m.Due
			rd.wakeBy(m.Due)
			continue
		}
		rd.claimRun(&sh.tracked, &m, job.Address{Item: sh.item})
		rd.tx.Own(&m)
		r.instanceHooks.claimed(rd, sh.call)
	}
}

// openUnclaimed stores the runs that are left without a slot. Should their shards
// move, the next owner could not otherwise tell that their fires were not missed.
func (rd *round) openUnclaimed() {
	if !rd.Plan.Policy.DropsLate() {
		return
	}
	for _, sh := range rd.r.queue.Waiting {
		if !sh.owned || sh.seen == nil || sh.seen.Run != nil || sh.item == job.GateItem {
			continue
		}
		if rd.tx.Full() {
			return
		}
		if m := rd.Next(sh.item, sh.seen, sh.since, source.For(rd.Plan, sh.item)); m.Ready && m.Early() {
			rd.wakeBy(m.Due)
		} else if m.Ready {
			rd.tx.Own(&m)
		}
	}
}

func (rd *round) commit(ctx context.Context) error {
	r := rd.r
	if rd.tx.Empty() {
		r.instanceHooks.after(rd)
		r.dispatcher.Start(nil)
		return nil
	}
	if rd.tx.StartsFamily() {
		r.followUps.expireBy(rd.Now)
	}
	start := time.Now()
	for _, c := range rd.claims {
		// A call that has a start time must have nothing left to read by then.
		if c.Given != nil && !c.NotAfter.IsZero() {
			if filled, _ := r.fill(ctx, c.Call.Call); filled != nil {
				c.Children, c.Signals, c.Given = filled.Children, filled.Signals, nil
			}
		}
	}
	if err := rd.tx.Commit(ctx); err != nil {
		// If the claims were stored after all, these answers give them back unharmed.
		for _, c := range rd.claims {
			c.Answer, c.EndedAt, c.answered = job.Answer{Kind: job.NotSent}, time.Now(), true
		}
		return err
	}
	r.limiter.committed(time.Since(start))
	r.instanceHooks.after(rd)
	r.endedLate += rd.late
	calls := make([]*dispatch.Call, len(rd.claims))
	for i, c := range rd.claims {
		calls[i] = &c.Call
	}
	r.dispatcher.Start(calls)
	r.wake() // to decide from the new records
	r.log.retrying(rd.retries)
	r.recorded(r.log.name, rd.tx.Entries())
	return nil
}
