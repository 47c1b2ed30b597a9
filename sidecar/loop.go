package sidecar

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/job"
)

const (
	// conflictWait spaces out the turns of a loop that keeps losing races, as it does on a server that lags.
	conflictWait = 2 * time.Millisecond
	longestWait  = 24 * time.Hour
)

// A loop runs one job on this instance. It outlives sessions, because an answer
// that could not be stored under one is still worth storing under the next.
type loop struct {
	*services
	name     string
	sessions *sessions
	declared atomic.Pointer[declared]
	turns    turns
	idle     stage // a drain has nothing left to wait for here
	status   atomic.Pointer[loopStatus]
	policy   atomic.Pointer[job.Policy] // of the last plan that runs were claimed under; nil until the first

	membership *coord.Membership
	leader     coord.Leader
	assigner   assigner
	runner     *runner
	monitor    *monitor
	lived      job.Duration // as last published
	appTrouble string       // why the app went down, while it is
	conflicts  int          // turns in a row that have lost a race
}

func newLoop(sv *services, s *sessions, name string) *loop {
	l := &loop{services: sv, sessions: s, name: name, idle: newStage()}
	l.monitor = newMonitor(sv, name)
	l.membership = coord.NewMembership(name, l.monitor.log, l.wake)
	l.assigner.client, l.assigner.wake = sv.client, l.wake
	l.runner = newRunner(sv, s, l.monitor.jobLog, l.declared.Load, l.wake)
	l.status.Store(&loopStatus{why: whyJoining})
	return l
}

func (l *loop) wake() { l.turns.ask() }

func (l *loop) declare(d *declared) {
	if before := l.declared.Swap(d); before == nil || before.member != d.member {
		l.monitor.declared(d.Declaration)
	}
	l.wake()
}

// step takes a turn and publishes its result. It returns how long the next may wait if nothing happens.
func (l *loop) step(ctx context.Context) time.Duration {
	d := l.declared.Load()
	next, err := l.turn(ctx, d)
	if ctx.Err() != nil {
		return longestWait
	}
	observed := observation{declared: d, membership: l.membership, leads: l.leader.Leads(), runner: l.runner, err: err}
	next = min(next, l.monitor.observe(ctx, &observed))
	l.status.Store(observed.status(l.monitor))

	wait := longestWait
	if session := l.membership.Session; session != nil && next != job.Never {
		wait = min(wait, session.Clock.Until(min(next, job.At(l.wall()).Add(2*longestWait))))
	}
	if errors.Is(err, coord.ErrConflict) {
		wait = min(wait, time.Duration(l.conflicts)*conflictWait)
		l.conflicts++
	} else {
		l.conflicts = 0
	}
	if err != nil {
		wait = min(wait, retryWait)
	}
	return wait
}

// close ends the job's calls, once its last turn is over.
func (l *loop) close() {
	l.turns.stop()
	l.runner.dispatcher.Close()
	l.runner.dispatcher.Wait()
	l.runner.followUps.workers.Wait()
	l.runner.instanceHooks.calls.Wait()
	l.assigner.calls.Wait()
	l.monitor.backlog.counting.Wait()
}

// turn does all that there is to do, and says when the next turn is due if nothing happens.
func (l *loop) turn(ctx context.Context, d *declared) (next job.Time, err error) {
	m := l.membership
	defer l.noteIdle()
	if d.withdrawn && l.isIdle() {
		l.leader.Resign()
		return job.Never, m.Withdraw(ctx)
	}
	m.Attach(l.sessions.current.Load())
	l.runner.collect(m)
	if m.View != nil {
		m.View.Members.CallsFail(!l.runner.suspicion.Idle())
		err = m.Update(ctx, d.Declaration, func() job.Member {
			self, _ := l.self(d)
			return self
		})
	}
	if m.State != coord.Joined || m.View == nil || m.View.Plan() == nil {
		l.leader.Resign()
	}
	switch {
	case m.State == coord.Removed:
		l.runner.abandon()
		return job.Never, nil
	case err != nil || m.View == nil || m.State < coord.Joined:
		return job.Never, err
	}

	// Trouble with taking part must not keep answers from being stored.
	next, err = l.takePart(ctx, d)
	if m.View.Plan() == nil || m.View.Control() == nil {
		return next, err
	}
	l.policy.Store(&m.View.Plan().Policy)
	due, errRun := l.runner.run(ctx, m, l.able(d))
	if d.withdrawn && l.isIdle() {
		l.wake()
	}
	return min(next, due), errors.Join(err, errRun)
}

// takePart tells the others about this instance, and leads if it is its turn.
func (l *loop) takePart(ctx context.Context, d *declared) (next job.Time, err error) {
	m := l.membership
	if m.State != coord.Joined {
		return job.Never, nil
	}
	now, _ := m.Session.Clock.Now()
	if err := l.runner.review(ctx, m, now); err != nil {
		return job.Never, err
	}
	self, next := l.self(d)
	// A declaration that is refused leaves the stored one in force, and that still needs a leader.
	if err = m.Publish(ctx, d.Declaration, self, now); (err != nil && !refused(err)) || m.View.Damage() != nil {
		return next, err
	}
	err = errors.Join(err, l.leader.Lead(ctx, m.View, l.assigner.answer.Load(), now))
	if l.leader.Leads() {
		if again := l.assigner.ask(ctx, d, m.View.Plan(), m.View.Members.Roster()); again > 0 {
			next = min(next, now.Add(again)+1)
		}
	}
	return next, err
}

// self is what this instance tells the other members, and when that will change by itself.
func (l *loop) self(d *declared) (self job.Member, changes job.Time) {
	m, suspicion := l.membership, &l.runner.suspicion
	now, skewed := m.Session.Clock.Now()
	self, changes = d.member, job.Never
	self.Label, self.Release = l.cfg.Label, l.version
	self.State = l.state(d, skewed)
	self.Twin, self.Calls, self.Reason = m.View.Members.Roster().Twin(m.Session.ID()), suspicion.State, suspicion.Reason()
	self.Reason = cmp.Or(l.reasonFor(self.State, d), self.Reason)
	if suspicion.Until > now {
		changes = suspicion.Until
	}

	// Each new value is a write, so one is given only on joining and at the end of a trial.
	uptime := job.Duration(time.Since(l.started).Truncate(time.Millisecond))
	if m.State != coord.Joined {
		l.lived = uptime
	} else if plan := m.View.Plan(); plan != nil {
		if trial := plan.Trial(m.Session.ID()); trial > uptime {
			changes = min(changes, now.Add((trial-uptime).D())+1)
		} else if trial > l.lived {
			l.lived = uptime
		}
	}
	self.Lived = l.lived
	return self, changes
}

func (l *loop) state(d *declared, skewed bool) job.MemberState {
	return job.Condition{
		Draining: d.withdrawn || l.draining.isReached(), Damaged: l.membership.View.Damage() != nil, Disabled: d.Disabled, Skewed: skewed, AppDown: d.app.down() != "",
	}.State()
}

// reasonFor tells an operator why this instance is in a state, where the state's name does not.
func (l *loop) reasonFor(state job.MemberState, d *declared) string {
	// Each new text is a write, and errors vary, so an outage keeps its first.
	if why := d.app.down(); why == "" || (l.appTrouble == "" && why != notProbed) {
		l.appTrouble = why
	}
	switch {
	case state == job.AppDown && l.appTrouble != "":
		return "the app is down: " + l.appTrouble
	case state == job.Skewed:
		return "the clock is further from the registry's than MAX_CLOCK_SKEW allows"
	case state == job.Disabled && d.Disabled:
		return "the job is disabled by the instance's own DISABLED setting"
	}
	return ""
}

// able reports whether this instance may act on the shards that the plan gives it.
func (l *loop) able(d *declared) bool {
	m := l.membership
	_, skewed := m.Session.Clock.Now()
	return m.State == coord.Joined && l.state(d, skewed) == job.Ready && !m.View.Control().Moved() && m.View.Members.Roster().MayAct(m.Session.ID(), m.View.Plan())
}

// noteIdle tells a drain when the loop has nothing left to wait for.
func (l *loop) noteIdle() {
	if l.draining.isReached() && l.isIdle() {
		l.idle.reach()
	}
}

// isIdle reports whether the job has no call here, and its shards are handed over.
func (l *loop) isIdle() bool {
	m := l.membership
	// Without the registry, neither a hand-over nor an app's report can be stored.
	if l.cutOff.isReached() || m.View == nil || !m.Session.Connected() {
		return !l.runner.any(func(t *tracked) bool { return t.call != nil })
	}
	plan, stopped := m.View.Plan(), m.View.Damage() != nil || m.View.Members.Roster().Any(job.Damaged)
	return !l.runner.any(func(t *tracked) bool { return t.call != nil || t.reporting }) && !l.runner.instanceHooks.busy() && (stopped || l.runner.limiter.listedAs != m.Session.ID()) &&
		(stopped || m.State != coord.Joined || plan == nil || !mayHaveShards(m))
}

// mayHaveShards reports whether the plan lists this instance, or the leader may yet put it there.
func mayHaveShards(m *coord.Membership) bool {
	me := m.View.Members.Roster().Find(m.Session.ID())
	return slices.Contains(m.View.Plan().Members, m.Session.ID()) || (me != nil && me.State == job.Ready)
}

// refused reports whether err says that the job's declaration cannot be taken.
func refused(err error) bool { return errors.Is(err, coord.ErrCycle) || errors.Is(err, coord.ErrKind) }
