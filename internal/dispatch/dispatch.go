// Package dispatch says when a claimed call may start, and starts it. It knows
// neither the registry nor where runs come from.
package dispatch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/shardcar/shardcar/internal/heap"
	"github.com/shardcar/shardcar/internal/job"
)

// Why a call is hung up.
var (
	errLeaseLost = errors.New("hung up: this instance lost touch with the registry")
	errClosed    = errors.New("hung up: the drain ran out of time")
	errUnwanted  = errors.New("hung up: the run was cancelled or has moved on")
)

// A Call is a stored claim. From Start until Collect returns it, it is the Dispatcher's.
type Call struct {
	job.Call
	// Lease returns a context that ends when the claim's session may expire, or
	// nil if it already may have.
	Lease func() context.Context
	// OutlivesLease is set where nobody else may take the run or its slot.
	OutlivesLease bool
	NotBefore     time.Time // the fire, of a run that was claimed early, or its start time under RATE
	NotAfter      time.Time // if set, it is not sent later than this
	Priority      int       // a lower one gets a free slot first
	// Before, if set, is waited for in the call's slot. The time that it takes counts against NotAfter.
	Before func(context.Context, *job.Call)

	Answer  job.Answer
	HungUp  bool // the answer says nothing about the app
	EndedAt time.Time

	ctx      context.Context
	cancel   context.CancelCauseFunc // nil until it starts
	queuedAt time.Time
}

func (c *Call) tooLate() bool { return !c.NotAfter.IsZero() && time.Now().After(c.NotAfter) }

// A Dispatcher makes one job's calls, so many at a time. It never waits for its
// caller or for the registry, so a call is hung up on time whatever they are doing.
type Dispatcher struct {
	send    func(context.Context, *job.Call) job.Answer
	wake    func()
	stagger *Stagger

	mu       sync.Mutex
	pacing   pacing
	typical  time.Duration // how long a call takes
	early    []*Call       // waiting for their fire
	fire     *time.Timer
	queue    []*Call // waiting for a slot
	open     map[*Call]struct{}
	answered []*Call
	linger   *time.Timer
	closed   bool
	running  sync.WaitGroup
}

// New returns a Dispatcher that makes calls with send. It calls wake, which must
// not block, when it is time to Collect.
func New(send func(context.Context, *job.Call) job.Answer, wake func(), stagger *Stagger) *Dispatcher {
	return &Dispatcher{send: send, wake: wake, stagger: stagger, open: map[*Call]struct{}{}}
}

// Load is what a job has to do on this instance.
type Load struct {
	Ready       int  // runs that wait to be claimed
	Outstanding int  // calls that use a slot, or are queued for one
	OtherJobs   int  // in the process
	Limited     bool // other instances may be waiting for its slots
}

// Room sets the pace for a load, and says how many more runs may be claimed. If
// some of those will wait for a slot, Collect must be called within the time given.
func (d *Dispatcher) Room(policy *job.Policy, load Load) (room int, within time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// Of the load, what is no longer here is 202 runs, and answers that the caller has yet to collect.
	reporting := load.Outstanding - d.outstanding()
	for _, c := range d.answered {
		if c.Answer.Kind != job.Accepted {
			reporting--
		}
	}
	d.pacing = pace(policy, d.typical, load, len(d.queue), reporting)
	if len(d.queue) > 0 || (d.pacing.ahead > 0 && load.Outstanding+load.Ready > d.pacing.slots) {
		within = maxQueued
	}
	return d.pacing.room(load.Outstanding, len(d.queue)), within
}

// Restrict starts no more calls while so many are open, until the next Room. It returns how many are.
func (d *Dispatcher) Restrict(slots int) (open int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pacing.slots = min(d.pacing.slots, slots)
	return len(d.open)
}

// RecallBefore is Recall for the calls that would start before a time.
func (d *Dispatcher) RecallBefore(t time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, c := range slices.Concat(d.queue, d.early) {
		if c.NotBefore.Before(t) {
			d.recallOne(c)
		}
	}
}

// Limit is how many calls may be outstanding, at the pace that Room last set.
func (d *Dispatcher) Limit() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.pacing.slots + d.pacing.ahead
}

// Behind counts the calls that wait for a slot, and that one of this priority would go ahead of.
func (d *Dispatcher) Behind(priority int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.queue) - d.turnOf(priority)
}

// turnOf is where a call of this priority joins the queue.
func (d *Dispatcher) turnOf(priority int) int {
	i, _ := slices.BinarySearchFunc(d.queue, priority+1, func(c *Call, p int) int { return c.Priority - p })
	return i
}

// Begun reports whether a call has been given a slot.
func (d *Dispatcher) Begun(c *Call) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return c.cancel != nil
}

// Start starts each call once its time has come and a slot is free.
func (d *Dispatcher) Start(calls []*Call) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(calls) > 0 {
		d.early = append(d.early, calls...)
		d.admit()
	}
	if d.pacing.sparing && d.pacing.slots == 0 {
		d.recall() // a 202 came while these were being claimed
	}
	d.fillSlots()
	if slices.ContainsFunc(d.answered, d.urgent) {
		d.wake()
	}
}

// Collect returns the calls that have ended, unless all of them may linger. Claims that have
// waited long for a slot end as never sent, since a claimed run cannot move to another instance.
func (d *Dispatcher) Collect() (ended []*Call) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if n := len(d.queue); n > 0 {
		oldest := d.queue[d.turnOf(d.queue[n-1].Priority-1)] // of the least urgent priority
		if time.Since(oldest.queuedAt) >= maxQueued {
			d.typical = maxQueued
			d.recall()
		}
	}
	if len(d.answered) > 0 && !slices.ContainsFunc(d.answered, d.urgent) && d.awaitLinger() {
		return nil
	}
	if d.linger != nil {
		d.linger.Stop()
	}
	ended, d.answered = d.answered, nil
	return ended
}

// Recall ends the calls that have not started as never sent.
func (d *Dispatcher) Recall() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.recall()
}

// RecallOne ends a call as never sent, unless it has started.
func (d *Dispatcher) RecallOne(c *Call) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.recallOne(c)
}

// HangUp ends a call, wherever it is.
func (d *Dispatcher) HangUp(c *Call) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if c.cancel == nil {
		d.recallOne(c)
	} else {
		c.cancel(errUnwanted)
	}
}

func (d *Dispatcher) recallOne(c *Call) {
	for _, list := range [...]*[]*Call{&d.queue, &d.early} {
		if i := slices.Index(*list, c); i >= 0 {
			*list = slices.Delete(*list, i, i+1)
			d.end(c, job.Answer{Kind: job.NotSent})
		}
	}
}

// Close ends every call, and any that are started later.
func (d *Dispatcher) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	d.recall()
	for c := range d.open {
		c.cancel(errClosed)
	}
}

// Wait returns once no call is open.
func (d *Dispatcher) Wait() { d.running.Wait() }

func (d *Dispatcher) outstanding() int { return len(d.early) + len(d.queue) + len(d.open) }

func (d *Dispatcher) recall() {
	unsent := slices.Concat(d.queue, d.early)
	d.queue, d.early = nil, nil
	for _, c := range unsent {
		d.end(c, job.Answer{Kind: job.NotSent})
	}
}

// admit queues the calls whose time has come, and comes back for the rest.
func (d *Dispatcher) admit() {
	now := time.Now()
	d.early = slices.DeleteFunc(d.early, func(c *Call) bool {
		if c.NotBefore.After(now) {
			return false
		}
		c.queuedAt, d.queue = now, slices.Insert(d.queue, d.turnOf(c.Priority), c)
		return true
	})
	if d.fire != nil {
		d.fire.Stop()
	}
	if len(d.early) > 0 {
		first := slices.MinFunc(d.early, func(a, b *Call) int { return a.NotBefore.Compare(b.NotBefore) })
		d.fire = time.AfterFunc(first.NotBefore.Sub(now), func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.admit()
			d.fillSlots()
		})
	}
}

func (d *Dispatcher) fillSlots() {
	for c := d.next(); c != nil; c = d.next() {
		d.running.Add(1)
		work := func() {
			defer d.running.Done()
			heap.GrowStack()
			// Going on to the next call saves starting another goroutine.
			for next := c; next != nil; {
				next = d.call(next)
			}
		}
		if len(d.open) == 1 && d.typical <= quickCall && c.NotAfter.IsZero() {
			d.stagger.start(work)
		} else {
			go work()
		}
	}
}

// next gives a free slot to a queued call, which the caller must then make.
func (d *Dispatcher) next() *Call {
	for len(d.queue) > 0 && len(d.open) < d.pacing.slots {
		c := d.queue[0]
		d.queue[0], d.queue = nil, d.queue[1:]
		if d.closed || c.tooLate() {
			d.end(c, job.Answer{Kind: job.NotSent})
			continue
		}
		c.ctx, c.cancel = context.WithCancelCause(context.Background())
		d.open[c] = struct{}{}
		return c
	}
	return nil
}

// call makes a call, and returns the one that takes its slot, if any.
func (d *Dispatcher) call(c *Call) *Call {
	answer, began := job.Answer{Kind: job.NotSent}, time.Now()
	if lease := c.Lease(); lease != nil {
		if !c.OutlivesLease {
			defer context.AfterFunc(lease, func() { c.cancel(errLeaseLost) })()
		}
		if c.Before != nil {
			c.Before(c.ctx, &c.Call)
		}
		if !c.tooLate() {
			answer = d.send(c.ctx, &c.Call)
		}
	}
	cause := context.Cause(c.ctx)
	c.cancel(nil)
	if answer.Kind == job.Broken && cause != nil {
		answer.Text, answer.Wait = cause.Error(), 0
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.open, c)
	c.HungUp, d.typical = cause != nil, blend(d.typical, time.Since(began))
	if answer.Kind == job.Accepted {
		// The run keeps its slot for an unknown time, so what was claimed for that slot must not start.
		d.typical = maxQueued
		if d.pacing.sparing {
			d.pacing.slots = 0
		}
		if len(d.queue) > 0 {
			d.recall()
		}
	}
	d.end(c, answer)
	if answer.Kind == job.NotSent || (answer.HoldBack > 0 && !c.NotAfter.IsZero()) {
		d.recall() // the calls behind it would do no better
	}
	return d.next()
}

// end hands a call back. Quick successes linger a moment, so that many share one transaction.
func (d *Dispatcher) end(c *Call, answer job.Answer) {
	c.Answer, c.EndedAt = answer, time.Now()
	d.answered = append(d.answered, c)
	if d.urgent(c) || (len(d.answered) == 1 && !d.awaitLinger()) {
		d.wake()
	}
}

// urgent reports whether a call that has ended must be collected at once.
func (d *Dispatcher) urgent(c *Call) bool {
	return d.closed || c.Answer.Kind != job.Done || !d.pacing.mayLinger(d.outstanding(), !c.NotBefore.IsZero())
}

// awaitLinger sets a timer for when the oldest answer has lingered long enough. It reports false if that time has come.
func (d *Dispatcher) awaitLinger() bool {
	switch left := d.pacing.linger - time.Since(d.answered[0].EndedAt); {
	case left <= 0:
		return false
	case d.linger == nil:
		d.linger = time.AfterFunc(left, d.wake)
	default:
		d.linger.Reset(left)
	}
	return true
}
