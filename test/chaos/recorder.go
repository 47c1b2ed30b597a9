package main

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/testbed"
	"github.com/shardcar/shardcar/test/check"
)

// A recorder is what the apps saw, and what the suite did.
type recorder struct {
	mu      sync.Mutex
	calls   []*check.Call
	runs    map[string]map[string]bool // the ids of those that were called, by job
	orders  map[string][]check.Order   // by job
	faults  []event
	freezes []event
	stall   time.Duration // the longest that this process was kept waiting
}

// An event is a fault, or the freeze of the sidecar named.
type event struct {
	what     string
	from, to time.Time
}

func (r *recorder) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *recorder) addCall(call *check.Call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.runs[call.Job] == nil {
		r.runs[call.Job] = map[string]bool{}
	}
	r.calls, r.runs[call.Job][call.RunID] = append(r.calls, call), true
}

// delivered counts the runs that have reached an app, of the named jobs or else of all.
func (r *recorder) delivered(names ...string) (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, ids := range r.runs {
		if len(names) == 0 || slices.Contains(names, name) {
			n += len(ids)
		}
	}
	return n
}

func (r *recorder) addOrder(name string, o check.Order) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.orders[name] = append(r.orders[name], o)
}

// during runs do, and notes in list when that was.
func (r *recorder) during(list *[]event, what string, do func()) {
	from := time.Now()
	// Deferred, so that the fault during which the cluster failed is listed too.
	defer r.locked(func() { *list = append(*list, event{what, from, time.Now()}) })
	do()
}

// since copies the calls that began after t. It takes the lock for a few at a time,
// since the apps wait for it, and their longest wait makes the whole check less exact.
func (r *recorder) since(t time.Time) (calls []check.Call) {
	const atOnce = 1000
	var all []*check.Call
	r.locked(func() { all = r.calls })
	if t.IsZero() {
		calls = make([]check.Call, 0, len(all))
	}
	for some := range slices.Chunk(all, atOnce) {
		calls = slices.Grow(calls, len(some))
		r.locked(func() {
			for _, call := range some {
				if call.Start.After(t) {
					calls = append(calls, *call)
					calls[len(calls)-1].Frozen = slices.ContainsFunc(r.freezes, func(e event) bool { return e.froze(call) })
				}
			}
		})
	}
	return calls
}

// froze reports whether e fell between the call's claim and its end. A fence is
// the time of its claim, or a little more.
func (e event) froze(call *check.Call) bool {
	claimed := min(job.Time(call.Fence), job.At(call.Start))
	return e.what == call.Instance && job.At(e.to) >= claimed && (call.End.IsZero() || e.from.Before(call.End))
}

// watchStalls measures how late this process wakes, which is how late an app may
// notice a call or a hang-up.
func (r *recorder) watchStalls(ctx context.Context) {
	const interval = 20 * time.Millisecond
	for last := time.Now(); testbed.Sleep(ctx, interval); {
		now := time.Now()
		r.locked(func() { r.stall = max(r.stall, now.Sub(last)-interval) })
		last = now
	}
}

// slack is check.Evidence.Slack. It grows with the machine's load, so that a busy
// machine makes the check less exact, but not wrong.
func (r *recorder) slack() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return 250*time.Millisecond + 2*r.stall
}
