package coord

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// Fractions of the session timeout.
const (
	renewalsPerTimeout = 8
	// A server tells ZooKeeper's leader of a client's activity twice a tick, and a
	// timeout is at least two ticks. So a renewal is only known to have counted
	// once another, sent this much later, has been confirmed.
	relayFraction = 4
	// The time allowed for hanging up, and for clocks that run at different rates.
	marginFraction = 16
)

const (
	// stall is how long a renewal may take before the registry counts as having been away.
	stall = time.Second
	// clockStep is a change of the wall clock that is worth resetting timers for.
	clockStep = 100 * time.Millisecond
)

// A Lease is the time, on the monotonic clock, within which the session cannot have expired.
type Lease struct {
	session    context.Context
	endSession func()
	write      func(context.Context) (registryClock time.Time, err error)
	clock      *Clock
	wake       func() // the jobs
	log        *slog.Logger
	renewNow   chan struct{}
	timeout    time.Duration

	mu       sync.Mutex
	renewals []time.Time // when confirmed ones were sent; the lease counts from the first
	term     context.Context
	lapse    context.CancelFunc
	timer    *time.Timer
	steady   time.Time // since when the registry has been answering
}

// Term returns a context that ends before the session can expire, or nil if
// that time has passed. A call may be open only while such a context lasts.
func (l *Lease) Term() context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expire()
	if l.session.Err() != nil {
		return nil
	}
	return l.term
}

// Confirmed is when the newest write that proved the session alive was sent.
func (l *Lease) Confirmed() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.renewals[len(l.renewals)-1]
}

// Steady proves the session alive, and returns since when the registry has been
// answering. Silence from an app means nothing before that.
func (l *Lease) Steady(ctx context.Context) (time.Time, error) {
	err := l.renew(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.steady, err
}

// start begins the lease of a session that was made just before sent.
func (l *Lease) start(timeout time.Duration, sent, registryClock time.Time, write func(context.Context) (time.Time, error)) {
	l.mu.Lock()
	l.write, l.timeout, l.steady = write, timeout, sent
	l.renewals = []time.Time{sent.Add(-timeout / relayFraction)}
	l.timer = time.AfterFunc(timeout, func() { l.Term() })
	l.mu.Unlock()
	l.confirm(sent, registryClock)
}

// keep renews the lease until the session ends. It also wakes the jobs when the wall clock steps.
func (l *Lease) keep() {
	defer l.timer.Stop()
	// A little over, so that two intervals never fall just short of the relay time.
	interval := l.timeout / renewalsPerTimeout * 101 / 100
	timer := time.NewTimer(interval)
	defer timer.Stop()
	var wasSkewed bool
	var offset time.Duration // of the wall clock from the monotonic one
	start, wallStart := time.Now(), l.clock.wall().Round(0)
	for {
		select {
		case <-l.session.Done():
			return
		case <-timer.C:
		case <-l.renewNow:
		}
		timer.Reset(interval)
		if l.renew(l.session) != nil {
			timer.Reset(min(interval, resendWait))
		}
		_, skewed := l.clock.Now()
		if o := l.clock.wall().Round(0).Sub(wallStart) - time.Since(start); skewed != wasSkewed || (o-offset).Abs() > clockStep {
			wasSkewed, offset = skewed, o
			l.wake()
		}
	}
}

// renew proves the session alive with a write. A read would prove nothing: a
// server that is cut off goes on answering those.
func (l *Lease) renew(ctx context.Context) error {
	sent := time.Now()
	at, err := l.write(ctx)
	switch {
	case isRefusal(err):
		l.endSession() // without its node, the session's calls are anyone's to take
	case err == nil && l.confirm(sent, at):
		l.log.Info("lease regained")
		l.wake()
	}
	return err
}

// confirm extends the lease by a renewal, and reports whether a new term began.
func (l *Lease) confirm(sent, registryClock time.Time) (newTerm bool) {
	l.clock.read(registryClock, sent)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expire() // a process that was frozen may get here before its timer does
	now := time.Now()
	if now.Sub(sent) > stall {
		l.steady = now
	}
	if sent.After(l.renewals[len(l.renewals)-1]) {
		l.renewals = append(l.renewals, sent)
	}
	for len(l.renewals) > 1 && sent.Sub(l.renewals[1]) >= l.timeout/relayFraction {
		l.renewals = l.renewals[1:]
	}
	if !now.Before(l.until()) {
		return false
	}
	l.timer.Reset(l.until().Sub(now))
	if newTerm = l.term == nil; newTerm {
		l.term, l.lapse = context.WithCancel(l.session)
	}
	return newTerm
}

func (l *Lease) until() time.Time { return l.renewals[0].Add(l.timeout - l.timeout/marginFraction) }

// expire ends the term if its time is up. The caller holds the lock.
func (l *Lease) expire() {
	if l.term == nil || time.Now().Before(l.until()) {
		return
	}
	l.lapse()
	l.term = nil
	if l.session.Err() == nil {
		l.log.Warn("lease lost: hanging up open calls, and starting none until the registry answers")
	}
}

func (l *Lease) reconnected() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.steady = time.Now()
	signal(l.renewNow)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
