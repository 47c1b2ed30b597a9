package sidecar

import (
	"context"
	"sync"
	"time"

	"github.com/alitto/pond/v2"

	"github.com/shardcar/shardcar/internal/health"
	"github.com/shardcar/shardcar/internal/job"
)

const (
	// maxCounts bounds the backlogs that one process counts at once.
	maxCounts = 16
	// countShare keeps the counting of a long backlog to a small part of the time.
	countShare = 20
	// countPatience is how long a turn waits for a count. A later diagnosis takes one that is slower.
	countPatience = 50 * time.Millisecond
)

// A backlog is what an instance last measured of the tasks that it speaks for:
// those of its own partitions, or all if it leads a job that nobody can run.
// It is counted beside the loop, because that can take as long as a minute.
type backlog struct {
	tasks  int
	oldest job.Time // zero if none waits

	queued   int        // of tasks, those that are not in hand
	countAt  time.Time  // when the next count may begin
	pending  chan count // gives the count that was begun last; nil once that has been taken
	counting sync.WaitGroup
}

// A count is the result of counting a backlog in the registry.
type count struct {
	whole  bool // it covers all partitions, and has their pace
	queued int
	pace   job.Pace
	next   time.Time // when the next may begin
	err    error
}

// measure brings b up to date, and says when to do so again if nothing happens.
func (b *backlog) measure(ctx context.Context, o *observation, now job.Time) (facts *health.TaskFacts, again job.Time) {
	retention, unserved := &o.runner.retention, o.unserved()
	pace, inHand := o.runner.tasks.pace(now)
	if unserved {
		pace, inHand = job.Pace{Oldest: b.oldest}, 0
	}
	take := func(c count) {
		b.pending = nil
		if c.err != nil || c.whole != unserved {
			return
		}
		b.queued, b.countAt = c.queued, c.next
		if c.whole {
			pace = c.pace
		}
	}
	if len(b.pending) > 0 {
		take(<-b.pending)
	}
	switch {
	case !unserved && inHand == 0:
		b.queued = 0
	case b.pending == nil && !time.Now().Before(b.countAt) && (unserved || o.membership.View.Index != nil):
		mustQueue := o.runner.counters.RunningWorkers() >= maxCounts
		b.begin(o.runner.counters, counter(ctx, o, now))
		if mustQueue {
			break
		}
		select {
		case c := <-b.pending:
			take(c)
		case <-time.After(countPatience):
		}
	}
	b.tasks, b.oldest = inHand+b.queued, pace.Oldest

	facts = &health.TaskFacts{Tally: retention.tally, Paces: map[string]job.Pace{job.NameOf(o.membership.Session.ID()): pace}}
	if t := facts.Tally; t.Held+t.Retrying+t.Blocked+t.Late > 0 {
		retention.changed = true // no event says that another instance has dealt with them
	}
	if unserved || b.tasks > 0 || b.pending != nil || retention.changed {
		return facts, now.Add(diagnosisInterval)
	}
	return facts, job.Never
}

// begin has one of the process's counters do the work.
func (b *backlog) begin(counters pond.Pool, work func() count) {
	pending, start := make(chan count, 1), time.Now()
	b.pending = pending
	b.counting.Add(1)
	_ = counters.Go(func() { // The pool is never stopped, and its queue has no bound.
		defer b.counting.Done()
		c := work()
		c.next = time.Now().Add(countShare * time.Since(start))
		pending <- c
	})
}

// counter returns the work of one count, which touches nothing that belongs to the loop.
func counter(ctx context.Context, o *observation, now job.Time) func() count {
	if !o.unserved() {
		countDue := o.membership.View.Index.Backlog(now)
		return func() (c count) {
			c.queued, c.err = countDue(ctx)
			return c
		}
	}
	tasks := o.membership.Session.Inspect(o.Name).Tasks()
	return func() count {
		census, err := tasks.Census(ctx, now)
		if err != nil {
			return count{err: err}
		}
		c := count{whole: true, queued: census.Backlog}
		for _, p := range census.Partitions {
			c.pace.Join(p)
		}
		return c
	}
}
