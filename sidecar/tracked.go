package sidecar

import (
	"context"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/dispatch"
	"github.com/shardcar/shardcar/internal/job"
)

// tracked is what this instance knows of a shard or a task, beyond its record.
type tracked struct {
	call      *call // claimed here, and not yet settled
	reporting bool  // this instance's app is working on a 202 run of it

	seenAt     time.Time // when the record last changed
	goneAt     time.Time // when the holder of its call was found to be gone
	missedPlan time.Time // when a plan first turned out to have been missed, since seenAt
	wakeAt     job.Time  // zero: decide again now
}

// A call is a claim of this instance.
type call struct {
	dispatch.Call
	holder   string
	run      *job.Run // as it was claimed
	answered bool     // the dispatcher has given it back
}

// changed notes that the record is a new one.
func (t *tracked) changed() {
	t.seenAt, t.goneAt, t.missedPlan, t.wakeAt = time.Now(), time.Time{}, time.Time{}, 0
}

// usesSlot reports whether the run uses one of the CONCURRENCY slots, or is queued for one.
func (t *tracked) usesSlot() bool {
	return t.reporting || (t.call != nil && (!t.call.answered || t.call.Answer.Kind == job.Accepted))
}

// adopted reports whether the record has a 202 run whose holder is gone.
func (t *tracked) adopted(rec *job.Record) bool {
	return rec != nil && t.elsewhere(rec) && rec.Run.Heartbeat > 0 && !t.goneAt.IsZero()
}

// elsewhere reports whether the record's run is under way with no call of this instance behind it.
func (t *tracked) elsewhere(rec *job.Record) bool {
	return t.call == nil && rec.Run != nil && (rec.Run.State == job.Calling || rec.Run.State == job.Reporting)
}

// reportsHere reports whether this instance's app is working on a 202 run of the record.
func reportsHere(m *coord.Membership, rec *job.Record) bool {
	return rec != nil && rec.Run != nil && rec.Run.State == job.Reporting && m.View.Members.Roster().SameApp(m.Session.ID(), rec.Run.Holder)
}

// local gathers the facts for a decision about a record.
func (rd *round) local(ctx context.Context, t *tracked, rec *job.Record, owned bool, since job.Time) (local job.Local, err error) {
	local = job.Local{Owned: owned && rd.mayOwn, Since: since}
	switch c := t.call; {
	case c != nil:
		local.Call = &job.LocalCall{Fence: c.Fence, Holder: c.holder}
		if c.answered {
			local.Call.Answer, local.Call.Ended = &c.Answer, rd.Now.Add(c.EndedAt.Sub(rd.began))
		} else if rec.Run != nil && rec.Run.Recalled {
			local.Call.Begun = rd.r.dispatcher.Begun(&c.Call)
		}
	case t.elsewhere(rec):
		err = rd.findHolder(ctx, t, rec.Run, &local)
	}
	return local, err
}

// findHolder fills in what is known of a run that no call of this instance is working on.
func (rd *round) findHolder(ctx context.Context, t *tracked, run *job.Run, local *job.Local) error {
	r := rd.r
	if run.Holder == rd.m.Session.ID() {
		local.Holder = job.HolderHere
	} else if alive, err := rd.m.View.Members.Alive(ctx, run.Holder); err != nil {
		return err
	} else if !alive {
		if t.goneAt.IsZero() {
			t.goneAt = time.Now()
		}
		local.Holder, local.GoneFor = job.HolderGone, time.Since(t.goneAt)
	}
	local.Silent = r.pulses.silence(run.Secret, min(time.Since(t.seenAt), time.Since(r.deafUntil)))
	if local.Owned && local.Holder != job.HolderHere { // the owner before may have heard heartbeats that it did not write
		// A later missed plan hides nothing, since the first heartbeat under each plan is written.
		if t.missedPlan.IsZero() && r.missedPlan.After(t.seenAt) {
			t.missedPlan = r.missedPlan
		}
		local.Silent = min(local.Silent, max(0, rd.Now.Sub(local.Since)), time.Since(t.missedPlan))
	}
	if run.State == job.Reporting && (local.Owned || local.Holder == job.HolderHere) && rd.Patience(run, local) <= 0 {
		steady, err := rd.m.Session.Lease.Steady(ctx)
		if steady.After(r.deafUntil) {
			r.deafUntil, local.Silent = steady, min(local.Silent, time.Since(steady))
		}
		return err
	}
	return nil
}

// claimRun claims a move's Ready run. The call starts once the round is committed.
func (rd *round) claimRun(t *tracked, m *job.Move, at job.Address) {
	r, session := rd.r, rd.m.Session
	token := newToken(at, m.Record.Run.Fire)
	m.Claim(session.ID(), token.hash())
	t.call = &call{holder: session.ID(), run: m.Record.Run, Call: dispatch.Call{
		Call: m.Call(), Lease: session.Lease.Term, OutlivesLease: m.Plan.Policy.CallsOutliveLease(), Priority: m.Priority(),
	}}
	token.fence = m.Record.Fence
	t.call.CallbackURL = token.url(r.callbackURL, r.log.name)
	if m.Early() {
		wait := m.Record.Run.Fire.UTC().Sub(r.wall())
		t.call.NotBefore = time.Now().Add(min(wait, m.HeadStart+time.Millisecond)) // whatever the clock has just done
	}
	r.limiter.pace(&t.call.Call, m.Plan.Policy.Rate)
	if m.Record.Run.Flow.Stored {
		r.followUps.expireBy(rd.Now) // another instance may have given it its rows
	}
	rd.claims = append(rd.claims, t.call)
}
