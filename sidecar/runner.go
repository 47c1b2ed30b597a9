package sidecar

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/dispatch"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
	"github.com/shardcar/shardcar/internal/workflow"
	"github.com/shardcar/shardcar/webhook"
)

// A runner carries one job's runs on this instance from owed to settled. It
// keeps what must last from one round to the next.
type runner struct {
	*services
	log      *jobLog
	declared func() *declared
	wake     func()
	sessions *sessions

	shards        shards // of a task job, its partitions
	tasks         tasks
	retention     retention
	followUps     followUps
	limiter       limiter
	instanceHooks instanceHooks
	queue         dispatch.Queue[*shard]
	dispatcher    *dispatch.Dispatcher
	gatherer      coord.Gatherer
	handovers     handovers
	suspicion     job.Suspicion

	view        *coord.View
	basis       basis
	deafUntil   time.Time // no heartbeat could be stored before this
	missedPlan  time.Time // when a plan last turned out to have come and gone unseen
	planVersion int
	unwritable  job.Time
	endedLate   int // successes after their DEADLINE, which the monitor has yet to hear of
}

// A basis is what the shards were last decided from. The zero value has them decided afresh.
type basis struct {
	plan         *job.Plan
	control      *job.Control
	gate         *job.Gate
	mayOwn, deaf bool
}

func newRunner(sv *services, s *sessions, log *jobLog, declared func() *declared, wake func()) *runner {
	r := &runner{services: sv, log: log, declared: declared, wake: wake, sessions: s, shards: shards{byItem: map[int]*shard{}}}
	r.followUps = followUps{services: sv, name: log.name, wake: wake}
	r.instanceHooks = instanceHooks{log: log, declared: declared, wake: wake}
	r.dispatcher = dispatch.New(r.send, wake, &sv.stagger)
	return r
}

// send runs on the dispatcher's goroutines.
func (r *runner) send(ctx context.Context, c *job.Call) job.Answer {
	d := r.declared()
	if c.Given != nil {
		filled, answer := r.fill(ctx, *c)
		if filled == nil {
			return answer
		}
		c = filled
	}
	if ctx.Err() != nil {
		return job.Answer{Kind: job.NotSent}
	}
	r.log.calling(c)
	answer := r.client.Send(ctx, &d.Target, *c)
	if answer.Kind == job.NotSent && ctx.Err() == nil {
		d.app.refused(answer.Text)
	}
	return answer
}

// fill returns a step's call with what the step has waited for. If that cannot be
// read, it returns nil and an answer that stands for the call's.
func (r *runner) fill(ctx context.Context, c job.Call) (*job.Call, job.Answer) {
	err := registry.ErrDisconnected
	if session := r.sessions.current.Load(); session != nil {
		err = workflow.Fill(ctx, session.Inspect(c.Job).Family(c.RunID), &c, webhook.PayloadSize)
	}
	switch {
	case errors.Is(err, coord.ErrConflict) || errors.Is(err, coord.ErrDamaged):
		return nil, job.Answer{Kind: job.Retry, Text: "what the step waited for cannot be read: " + err.Error(), Wait: c.Backoff.Wait(0, 0)}
	case err != nil:
		return nil, job.Answer{Kind: job.NotSent}
	}
	return &c, job.Answer{}
}

// any reports whether some shard or task that this instance has in hand matches.
func (r *runner) any(match func(*tracked) bool) bool {
	return r.tasks.any(match) || r.shards.any(func(sh *shard) bool { return match(&sh.tracked) })
}

// collect takes the dispatcher's answers, and lets go of the shards if the view is a new one.
func (r *runner) collect(m *coord.Membership) {
	if m.View != r.view {
		r.view, r.gatherer = m.View, coord.Gatherer{}
		r.disown()
	}
	for _, c := range r.dispatcher.Collect() {
		r.limiter.answered(c)
		if c.Key != "" {
			r.tasks.answered(c, &r.suspicion, job.At(r.wall()))
		} else if sh := r.shards.byItem[c.Item]; sh != nil && sh.call != nil && &sh.call.Call == c {
			sh.call.answered, sh.wakeAt = true, 0
			if !c.HungUp {
				r.suspicion.Answered(&c.Call, sh.call.run, &c.Answer, job.At(r.wall()))
			}
		}
	}
}

func (r *runner) disown() {
	r.dispatcher.Recall()
	r.shards.disown()
}

// abandon hangs up and forgets everything, since the job is gone.
func (r *runner) abandon() {
	r.any(func(t *tracked) bool {
		if t.call != nil {
			r.dispatcher.HangUp(&t.call.Call)
		}
		return false
	})
	r.shards, r.tasks, r.queue = shards{byItem: map[int]*shard{}}, tasks{}, dispatch.Queue[*shard]{}
}

// review weighs whether this instance's app is at fault for the calls that have failed.
func (r *runner) review(ctx context.Context, m *coord.Membership, now job.Time) (err error) {
	if r.suspicion.Idle() || m.View.Damage() != nil {
		return nil
	}
	record := m.View.Records.Get
	switch {
	case !m.View.Plan().Policy.Tasks:
		r.suspicion.Recount(m.View.Plan().Count())
		err = m.View.Records.Watch(ctx, r.suspicion.Watched()...)
	case r.suspicion.State == job.CallsShared && now < r.suspicion.Until:
		return nil // there is always another task to fail, which would prove nothing new
	default:
		if record, err = r.tasks.watched(ctx, m.View, r.suspicion.Watched()); err == nil {
			r.suspicion.ExpectRetries(record, now)
		}
	}
	if err != nil {
		return err
	}
	before := r.suspicion.State
	busy := r.shards.any(func(sh *shard) bool { return sh.queued }) || r.any(func(t *tracked) bool { return t.call != nil && !t.call.answered })
	r.suspicion.Review(m.Session.ID(), m.View.Members.Roster(), record, busy, now)
	if r.suspicion.State != before {
		r.log.suspicionChanged(before, &r.suspicion)
	}
	return nil
}

// run takes one round, and says when the next is due if nothing happens.
func (r *runner) run(ctx context.Context, m *coord.Membership, able bool) (job.Time, error) {
	term := m.Session.Lease.Term()
	if !able {
		term = nil
	}
	now, _ := m.Session.Clock.Now()
	if term != r.shards.term || m.View.Plan() != r.shards.plan {
		r.dispatcher.Recall()
		if err := r.shards.follow(ctx, term, m, now); err != nil {
			return job.Never, err
		}
		r.basis = basis{}
		if m.View.Plan().Leader == m.Session.ID() {
			r.followUps.expireBy(now) // an instance that has left may have been seeing to that
		}
	}
	errFollowUp := r.followUps.collect(func(key string) {
		if t := r.tasks.byRow[key]; t != nil {
			t.stale = true
		} else if item, err := strconv.Atoi(key); err == nil {
			m.View.Records.Forget(item)
		}
	})
	if err := m.View.Records.Load(ctx, r.shards.items...); err != nil {
		return job.Never, err
	}
	if m.View.WentBack() {
		return job.Never, coord.ErrConflict
	}

	control := r.basis.control
	round := r.newRound(m)
	var err error
	if round.Plan.Policy.Tasks {
		err = (&taskRound{round, &r.tasks, map[*task]*coord.StoredTask{}}).play(ctx)
		if r.suspicion.State == job.CallsSuspected {
			round.wakeBy(round.Now.Add(suspicionPoll))
		}
	} else {
		err = round.play(ctx)
	}
	if m.State == coord.Joined && round.mayOwn {
		// An order may have given a run its rows and ended it, unseen by any owner.
		if round.Plan.Leader == m.Session.ID() && (round.Plan.Policy.Tasks || round.Control != control) {
			r.followUps.expireBy(round.Now.Add(expiryPoll))
		}
		round.wakeBy(r.followUps.expire(ctx, m.Session, round.Now))
	}
	if gate := r.shards.byItem[job.GateItem]; err == nil && round.mayOwn && gate != nil && gate.owned {
		var again job.Time
		again, err = r.handovers.give(ctx, m, round.Situation, r.log.log)
		round.wakeBy(again)
	}
	r.shards.prune()
	if errors.Is(err, registry.ErrUnwritable) {
		r.unwritable = round.Now
		r.disown()
	}
	return round.next, cmp.Or(err, errFollowUp)
}

// newRound has all shards decided afresh if what they were decided from has changed.
func (r *runner) newRound(m *coord.Membership) *round {
	now, skewed := m.Session.Clock.Now()
	s, damaged := m.View.Situation(now), m.View.Damage() != nil
	s.Hooks, s.Unwritable = r.declared().member.Hooks, r.unwritable
	if s.Plan.Policy.ClaimsAhead() && s.Plan.Policy.Rate.Calls == 0 {
		s.HeadStart = job.HeadStart
	}
	present := basis{s.Plan, s.Control, s.Gate, !s.Plan.Frozen && !skewed && !damaged, damaged || m.View.Members.Roster().Any(job.Damaged) || m.Session.Unwritable() != nil}
	if present.deaf || r.basis.deaf {
		r.deafUntil = time.Now()
	}
	if m.View.PlanVersion() > r.planVersion+1 {
		r.missedPlan = time.Now()
	}
	r.planVersion = m.View.PlanVersion()
	if present != r.basis {
		r.basis, r.queue.Waiting = present, nil
		for _, sh := range r.shards.list {
			sh.wakeAt, sh.queued = 0, false
		}
		for _, t := range r.tasks.list {
			t.wakeAt, t.ready = 0, false
		}
		if s.Plan.Policy.Tasks && s.Control.Paused(job.GateItem) {
			r.dispatcher.Recall()
		}
	}
	return &round{r: r, m: m, Situation: s, began: time.Now(), mayOwn: present.mayOwn, tx: m.View.Begin(), next: job.Never}
}
