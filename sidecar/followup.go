package sidecar

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/workflow"
)

const (
	// maxFollowUpsAtOnce bounds the goroutines of one job.
	maxFollowUpsAtOnce = 32
	// expiryInterval spaces out the searches for children that are no longer needed.
	expiryInterval = time.Second
	expiryShare    = 4 // and they take at most this part of the time
	// expiryPoll is how often a task job's leader searches in any case, and how soon a search follows an order
	// for a shard. A signal or a report can give a run rows without any loop's knowing.
	expiryPoll = time.Minute
	expiryKey  = "expiry"
)

// followUps runs a job's follow-ups beside its loop, so that a large fan-out delays no call.
type followUps struct {
	*services
	name string
	wake func()

	// These belong to the loop.
	taken    map[string]bool // the rows, items and parents that a follow-up has
	running  int
	failure  error
	failedAt time.Time
	expireAt job.Time     // zero if nothing is known to expire
	rested   atomic.Int64 // the job.Time from which the next search may begin

	mu       sync.Mutex
	finished []finished
	workers  sync.WaitGroup
}

type finished struct {
	keys     []string
	err      error
	expireAt job.Time
}

func keyOfAddress(at job.Address) string { return cmp.Or(at.Row, strconv.Itoa(at.Item)) }

func (f *followUps) busy(key string) bool { return f.taken[key] }

// start does what a record owes, unless that is under way or too much else is.
func (f *followUps) start(ctx context.Context, session *coord.Session, at job.Address) {
	at.Job = f.name
	f.run(ctx, session, []string{keyOfAddress(at)}, func(w *workflow.Worker) (job.Time, error) {
		return job.At(f.wall()), w.FollowUp(ctx, at) // the run may have a family by now
	})
}

// deliver gives the ends of some children to their parent. Those that end meanwhile go together next.
func (f *followUps) deliver(ctx context.Context, session *coord.Session, parent string, children []*coord.StoredTask) {
	keys := []string{parent}
	for _, c := range children {
		keys = append(keys, c.Row)
	}
	f.run(ctx, session, keys, func(w *workflow.Worker) (job.Time, error) { return 0, w.Deliver(ctx, f.name, children) })
}

// expireBy has the job's families looked at by a time.
func (f *followUps) expireBy(t job.Time) { f.expireAt = min(cmp.Or(f.expireAt, t), t) }

// expire removes the families that are no longer needed, if it is time to, and says when it next is.
func (f *followUps) expire(ctx context.Context, session *coord.Session, now job.Time) job.Time {
	due := max(f.expireAt, min(job.Time(f.rested.Load()), now.Add(time.Hour)))
	switch {
	case f.expireAt == 0:
		return job.Never
	case due > now:
		return due
	}
	started := f.run(ctx, session, []string{expiryKey}, func(w *workflow.Worker) (job.Time, error) {
		start := time.Now()
		next, err := w.Expire(ctx, f.name)
		f.rested.Store(int64(now.Add(max(expiryInterval, expiryShare*time.Since(start)))))
		if err != nil {
			next = now
		}
		return next, err
	})
	if started {
		f.expireAt = 0
	}
	return job.Never
}

func (f *followUps) run(ctx context.Context, session *coord.Session, keys []string, work func(*workflow.Worker) (job.Time, error)) bool {
	if f.taken[keys[0]] || f.running >= maxFollowUpsAtOnce {
		return false
	}
	f.running++
	if f.taken == nil {
		f.taken = map[string]bool{}
	}
	for _, key := range keys {
		f.taken[key] = true
	}
	f.workers.Go(func() {
		expireAt, err := work(&workflow.Worker{Session: session, Recorded: f.recorded})
		if err != nil {
			sleep(ctx, retryWait)
		}
		f.mu.Lock()
		f.finished = append(f.finished, finished{keys, err, expireAt})
		f.mu.Unlock()
		f.wake()
	})
	return true
}

// collect passes on the keys of the follow-ups that have ended, and returns the error of one that keeps failing.
func (f *followUps) collect(ended func(key string)) error {
	f.mu.Lock()
	list := f.finished
	f.finished = nil
	f.mu.Unlock()
	for _, done := range list {
		f.running--
		for _, key := range done.keys {
			delete(f.taken, key)
			ended(key)
		}
		if done.expireAt != 0 && done.expireAt != job.Never {
			f.expireBy(done.expireAt)
		}
		if done.err != nil && !errors.Is(done.err, coord.ErrNoJob) {
			f.failure, f.failedAt = done.err, time.Now()
		}
	}
	if time.Since(f.failedAt) > 2*retryWait {
		f.failure = nil
	}
	return f.failure
}
