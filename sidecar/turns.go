package sidecar

import (
	"context"
	"sync"
	"time"

	"github.com/alitto/pond/v2"

	"github.com/shardcar/shardcar/internal/heap"
)

// maxWorkers bounds the turns that are under way at once. A turn needs a deep
// stack, so a goroutine for each of a thousand jobs would take most of the memory.
const maxWorkers = 128

func newPool(size int) pond.Pool { return pond.NewPool(size, pond.WithoutPanicRecovery()) }

// turns has one loop's turns taken on the process's workers: one at a time, and
// whenever one is asked for or is due.
type turns struct {
	mu      sync.Mutex
	workers pond.Pool
	take    func() // nil before start and after stop
	taking  sync.WaitGroup
	timer   *time.Timer
	busy    bool // a worker has the loop, or is about to
	asked   bool // since the last turn began
}

// start takes the first turn. step returns how long the next may wait. No turn begins once ctx has ended.
func (t *turns) start(ctx context.Context, workers pond.Pool, step func(context.Context) time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.workers, t.timer = workers, time.AfterFunc(0, t.ask)
	t.take = func() {
		defer t.taking.Done()
		heap.GrowStack()
		for ctx.Err() == nil && t.begin() {
			wait := step(ctx)
			t.timer.Reset(wait)
			if workers.WaitingTasks() > 0 {
				t.giveWay()
				return
			}
		}
	}
}

// ask has a turn begin soon. It never blocks.
func (t *turns) ask() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.asked = true
	t.submit()
}

// begin reports whether a turn is wanted. If none is, the worker must let the loop go.
func (t *turns) begin() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.busy, t.asked = t.asked, false
	return t.busy
}

// giveWay puts the loop's next turn behind those that other loops are waiting to take.
func (t *turns) giveWay() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.busy = false
	t.submit()
}

func (t *turns) submit() {
	if t.asked && !t.busy && t.take != nil {
		t.busy = true
		t.taking.Add(1)
		_ = t.workers.Go(t.take) // The pool is never stopped, and its queue has no bound.
	}
}

// stop returns once the last turn is over. The context that start was given must have ended.
func (t *turns) stop() {
	t.mu.Lock()
	t.take = nil
	t.mu.Unlock()
	t.taking.Wait()
	t.timer.Stop()
}
