// Package workload makes random tasks and workflows, and notes what was asked
// for so that package check can judge what came of it. The simulation and the
// chaos run both use it.
package workload

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/test/check"
)

const (
	// longestTimer bounds every timer and deadline, apart from those that are never meant to come.
	longestTimer = 4 * time.Second
	// distant is the time of a task that only a cancel will end.
	distant = 24 * time.Hour
	// patience bounds a request.
	patience = 5 * time.Second
)

// A Sidecar takes requests about tasks: a process of the simulation, or the client of a real one.
type Sidecar interface {
	AddTasks(ctx context.Context, name string, requests []job.TaskRequest) ([]api.Task, error)
	PutTask(ctx context.Context, name string, request job.TaskRequest) (api.Task, error)
	Task(ctx context.Context, name string, ref api.TaskRef, wait time.Duration) (api.Task, error)
	Tasks(ctx context.Context, name string, query api.TaskQuery) (api.TaskList, error)
	CancelTask(ctx context.Context, name string, ref api.TaskRef) (api.Task, error)
	ActOnTask(ctx context.Context, name string, ref api.TaskRef, verb api.Verb, action api.Action) (api.Task, error)
	SignalTask(ctx context.Context, name string, ref api.TaskRef, signal api.SignalRequest) (api.Receipt, error)
	SignalShards(ctx context.Context, name string, signal api.SignalRequest) (api.Receipt, error)
}

// A Workload is the clients of some task jobs, and the part of their apps that spawns and waits.
type Workload struct {
	Jobs     []string // the task jobs
	ShardJob string   // a job whose shards are parents too, if any
	// Trees is the percentage of runs that spawn and wait.
	Trees int
	// Endless allows what would fill a small job for good: cron tasks, distant
	// timers, and waits for a signal that have no deadline.
	Endless bool
	// Pick chooses a sidecar by a random number, and gives the context of requests to it. It returns nil if that one is down.
	Pick func(n int) (Sidecar, context.Context)

	mu     sync.Mutex
	serial int
	orders map[string][]*check.TaskOrder // by job
	known  []target                      // the newest last
}

// A target is a task, or a shard, that orders can be aimed at.
type target struct {
	job   string
	ref   api.TaskRef
	shard int // if it has no key
}

// An input tells the app how to treat a task, and the checker which request it came from.
type input struct {
	Serial int  `json:"serial"`
	Levels int  `json:"levels,omitempty"` // of children that it may have below it
	Ends   bool `json:"ends,omitempty"`   // something waits for it with no deadline, and must not wait for ever

	Padding string `json:"padding,omitempty"`
}

// Orders lists what was asked of a job so far.
func (w *Workload) Orders(name string) (orders []check.TaskOrder) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, o := range w.orders[name] {
		orders = append(orders, *o)
	}
	return orders
}

// record notes an order that has just been answered, unless it certainly changed nothing.
func (w *Workload) record(name string, o check.TaskOrder, err error) *check.TaskOrder {
	o.Done, o.Unsure = time.Now(), err != nil
	if err != nil && api.EffectOf(err) == api.NotDone {
		return &o
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.orders == nil {
		w.orders = map[string][]*check.TaskOrder{}
	}
	w.orders[name] = append(w.orders[name], &o)
	return &o
}

func (w *Workload) nextSerial() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.serial++
	return w.serial
}

func (w *Workload) newInput(in input) json.RawMessage {
	in.Serial = w.nextSerial()
	return job.Marshal(in)
}

func (w *Workload) remember(t target) {
	const kept = 12
	w.mu.Lock()
	defer w.mu.Unlock()
	w.known = append(slices.Clone(w.known[max(0, len(w.known)+1-kept):]), t)
}

// recent is one of the targets that were last remembered.
func (w *Workload) recent(r *rand.Rand) (t target, found bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.known) == 0 {
		return t, false
	}
	return oneOf(r, w.known...), true
}

func percent(r *rand.Rand, p int) bool { return r.IntN(100) < p }

func upTo(r *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(r.Int64N(int64(most))).Truncate(time.Millisecond)
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }
