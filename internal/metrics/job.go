package metrics

import (
	"slices"
	"sync"
	"time"

	"github.com/shardcar/shardcar/internal/job"
)

var outcomes = [...]job.Outcome{job.Succeeded, job.Failed, job.Skipped, job.Cancelled, job.Unknown}

// Every bucket is a series for each job, so there are few.
const buckets = 8

// The upper bounds of the buckets, in seconds.
var (
	latenessBounds = [buckets]float64{0.01, 0.05, 0.25, 1, 5, 30, 300, 3600}
	durationBounds = [buckets]float64{0.05, 0.25, 1, 5, 30, 300, 1800, 7200}
)

// A Job counts what one job does on this instance. It is safe for concurrent use.
// It holds plain numbers, which become series only during a scrape.
type Job struct {
	mu sync.Mutex
	counts
}

type counts struct {
	runs               [len(outcomes)]int
	retries, lost      int
	unreadSignals      int
	failedHooks        int
	hasHooks           bool
	lastSuccess        job.Time
	lateness, duration histogram
}

type histogram struct {
	within [buckets + 1]uint64 // the last has no upper bound
	sum    float64
}

func (h *histogram) observe(bounds *[buckets]float64, d time.Duration) {
	seconds := max(d, 0).Seconds()
	i, _ := slices.BinarySearch(bounds[:], seconds)
	h.within[i]++
	h.sum += seconds
}

// Recorded counts an entry that this instance wrote, which covers that many runs.
// A notice counts for nothing, and a hook only if it did not succeed.
func (j *Job) Recorded(e *job.Entry, runs int) {
	outcome := slices.Index(outcomes[:], e.Outcome)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.unreadSignals += len(e.UnreadSignals)
	if outcome < 0 || e.Hook != "" && e.Outcome == job.Succeeded {
		return
	}
	j.runs[outcome] += runs
	if e.Outcome == job.Succeeded {
		j.lastSuccess = max(j.lastSuccess, e.Recorded)
	}
	if e.Started != 0 && !e.Resolved { // a resolved run lasted as long as the operator took
		j.duration.observe(&durationBounds, e.Recorded.Sub(e.Started))
	}
}

// Started notes how long after its time a run's first call was made.
func (j *Job) Started(lateness time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lateness.observe(&latenessBounds, lateness)
}

// Retried counts a call that repeats an earlier one.
func (j *Job) Retried() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.retries++
}

// HasInstanceHooks exposes the count of their failures from zero. Other jobs are spared that series.
func (j *Job) HasInstanceHooks() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.hasHooks = true
}

// InstanceHookFailed counts a failed call of one of the instance's own hooks.
func (j *Job) InstanceHookFailed() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.failedHooks++
}

// Overflow counts entries that the history database will never have.
func (j *Job) Overflow(lost int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lost += lost
}
