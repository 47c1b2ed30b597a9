// Package sqlcopy copies the history of the jobs that an instance leads to the archive.
package sqlcopy

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/history/query"
	"github.com/shardcar/shardcar/internal/job"
)

// A Copier serves the jobs' backlogs in turn, a transaction at a time.
type Copier struct {
	log   *slog.Logger
	queue *history.Queue[*Backlog]

	// The archive may refuse the rows of one job alone. Once a second job begins to fail, with no
	// success between, outage speaks for all jobs, since their own turns may be far off.
	outage       atomic.Pointer[error]
	newlyFailing int // jobs, since the last success; it belongs to Run
}

// New returns a Copier with no backlog.
func New(log *slog.Logger) *Copier { return &Copier{log: log, queue: history.NewQueue[*Backlog]()} }

// Run copies until ctx ends, and backs off while the archive fails.
func (c *Copier) Run(ctx context.Context) {
	var wait time.Duration
	for l, ok := c.queue.Pop(ctx); ok; l, ok = c.queue.Pop(ctx) {
		if l.closed.Load() {
			continue
		}
		batches := l.next()
		entries, err := l.outcomes(ctx, batches)
		if err != nil {
			l.log.Debug("history was not read for the database", "error", err)
			l.relist()
			continue
		}
		if err := l.store(ctx, entries); err != nil {
			if ctx.Err() == nil {
				c.failed(l, err)
			}
			wait = min(max(2*wait, time.Second), 15*time.Second)
			c.queue.Push(l, 0)
			history.Sleep(ctx, wait)
			continue
		}
		if l.done(batches) {
			c.queue.Push(l, 0)
		}
		wait = 0
		if len(entries) > 0 {
			c.succeeded(l)
		}
	}
}

func (c *Copier) failed(l *Backlog, err error) {
	if l.failure.Swap(&err) == nil {
		c.newlyFailing++
		l.log.Error("the history database is not taking outcomes; they wait in the registry", "error", err)
	}
	if c.newlyFailing > 1 {
		c.outage.Store(&err)
	}
}

func (c *Copier) succeeded(l *Backlog) {
	c.newlyFailing = 0
	c.outage.Store(nil)
	if l.failure.Swap(nil) != nil {
		l.log.Info("the history database is taking outcomes again")
	}
}

// outcomes reads batches for the archive. It leaves out notices.
func (l *Backlog) outcomes(ctx context.Context, batches []history.Batch) ([]job.Entry, error) {
	contents, err := l.reader.Read(ctx, batches)
	if err != nil {
		return nil, err
	}
	var entries []job.Entry
	for _, c := range contents {
		if c.Damage != nil {
			l.log.Error("outcomes will be missing from the history database", "error", c.Damage)
		}
		entries = append(entries, c.Entries...)
	}
	return slices.DeleteFunc(entries, func(e job.Entry) bool { return e.Outcome == "" }), nil
}

func (l *Backlog) store(ctx context.Context, entries []job.Entry) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if tasks := l.ofTasks.Load(); time.Now().After(l.nextCheck) || tasks != l.checkedTasks {
		// This comes first, since new rows would hide those of a registry that went back.
		l.checkedTasks = tasks
		l.checkForeign(ctx, tasks)
	}
	if len(entries) == 0 {
		return nil
	}
	return l.reader.Archive.Store(ctx, l.reader.Namespace, l.reader.Job, entries)
}

// checkForeign looks for outcomes that another registry wrote, often at first and then seldom.
func (l *Backlog) checkForeign(ctx context.Context, tasks bool) {
	found, err := l.reader.Foreign(ctx, tasks)
	if err != nil {
		return // storing fails too, and is reported
	}
	l.checkEvery = min(max(2*l.checkEvery, time.Second), 5*time.Minute)
	l.nextCheck = time.Now().Add(l.checkEvery)
	l.mu.Lock()
	known := l.foreign
	l.foreign = known.Join(found)
	l.mu.Unlock()
	if known.Join(found) != known {
		l.log.Error(query.DescribeForeign(found))
		l.relist()
	}
}
