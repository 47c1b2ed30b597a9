package check

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/schedule"
)

// A checker is the evidence about one job, indexed.
type checker struct {
	*Job
	evidence   *Evidence
	key        string   // if it is only about one key of a task job
	calls      []*Call  // by start
	entries    []*Entry // as recorded
	orders     map[api.Verb][]*Order
	runs       map[Run]*record
	executions map[executionKey]*execution
	held       map[claim]bool // calls that were given up for lost and parked
	schedules  map[[2]string]*schedule.Schedule
	found      []Violation
}

// A record is all that is known of one run.
type record struct {
	calls    []*Call  // by fence
	entries  []*Entry // as recorded
	requests []*request
	closings []*Entry // by which an operator closed it as a gap
	gap      *Entry   // says that no later run has its window
}

// A request is a run as asked for once: by the schedule, or by one trigger.
type request struct {
	run     Run
	trigger int64
	source  job.Source
	calls   []*Call
	last    *Entry // its outcome
}

// An execution is a fire as asked for once, with the requests of its shards and hooks.
type execution struct {
	executionKey
	source        job.Source
	count         int
	shards        []*request
	before, after *request
}

type executionKey struct {
	fire    job.Time
	trigger int64
}

type claim struct {
	item  int
	fence int64
}

func (ev *Evidence) checkers() []*checker {
	var checkers []*checker
	byName := map[string]*checker{}
	add := func(j *Job) {
		c := ev.newChecker(j)
		checkers, byName[j.Name] = append(checkers, c), c
	}
	for i := range ev.Jobs {
		add(&ev.Jobs[i])
	}
	for i := range ev.Calls {
		call := &ev.Calls[i]
		if byName[call.Job] == nil {
			add(&Job{Name: call.Job}) // which expects nothing
		}
		byName[call.Job].calls = append(byName[call.Job].calls, call)
	}
	for _, c := range checkers {
		c.index()
	}
	return checkers
}

func (ev *Evidence) newChecker(j *Job) *checker {
	return &checker{
		Job: j, evidence: ev, orders: map[api.Verb][]*Order{}, runs: map[Run]*record{}, executions: map[executionKey]*execution{},
		held: map[claim]bool{}, schedules: map[[2]string]*schedule.Schedule{},
	}
}

func (c *checker) index() {
	for i := range c.Orders {
		o := &c.Orders[i]
		c.orders[o.Verb] = append(c.orders[o.Verb], o)
	}
	slices.SortFunc(c.calls, func(a, b *Call) int { return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.Fence, b.Fence)) })
	if c.Policy.Tasks {
		return
	}
	for _, call := range c.calls {
		r := c.record(call.run())
		r.calls = append(r.calls, call)
	}
	for i := range c.History {
		e := &c.History[i]
		c.entries = append(c.entries, e)
		// A call whose holder was lost after a cancel would otherwise have been held.
		if e.Outcome == job.Cancelled && e.lostItsHolder() {
			c.held[claim{e.Item, e.Fence}] = true
		}
		if e.Outcome == "" {
			c.held[claim{e.Item, e.Fence}] = true
			continue
		}
		for run := range c.covered(e) {
			switch r := c.record(run); {
			case e.closesGap():
				r.closings = append(r.closings, e)
			case e.Gap: // it only says who has a window, and is no second outcome
				r.gap = e
			default:
				r.entries = append(r.entries, e)
			}
		}
	}
	slices.SortFunc(c.entries, func(a, b *Entry) int {
		return cmp.Or(cmp.Compare(a.Recorded, b.Recorded), cmp.Compare(a.Item, b.Item), cmp.Compare(a.Fire, b.Fire))
	})
	for _, r := range c.runs {
		slices.SortStableFunc(r.calls, func(a, b *Call) int { return cmp.Compare(a.Fence, b.Fence) })
		slices.SortStableFunc(r.entries, func(a, b *Entry) int {
			return cmp.Or(cmp.Compare(a.Fence, b.Fence), cmp.Compare(a.Recorded, b.Recorded))
		})
	}
}

func (c *checker) record(run Run) *record {
	if c.runs[run] == nil {
		c.runs[run] = &record{}
	}
	return c.runs[run]
}

// covered yields the runs that e speaks of.
func (c *checker) covered(e *Entry) iter.Seq[Run] {
	return func(yield func(Run) bool) {
		if !e.isRange() {
			yield(Run{e.Fire, e.Item, e.Count, e.Hook})
			return
		}
		for fire := e.Fire; fire <= max(e.Fire, e.Until); fire = c.next(e.Cron, e.TimeZone, fire) {
			for item := range e.Items.All() {
				if !yield(Run{Fire: fire, Item: item, Count: e.Count}) {
					return
				}
			}
		}
	}
}

// next is the first fire of a schedule after t, or Never.
func (c *checker) next(cron, zone string, t job.Time) job.Time {
	parsed, known := c.schedules[[2]string{cron, zone}]
	if !known && cron != "" {
		var err error
		if parsed, err = schedule.Parse(cron, zone); err != nil {
			c.report(Definition, Run{Fire: t}, "the schedule %q cannot be read: %v", cron, err)
		}
		c.schedules[[2]string{cron, zone}] = parsed
	}
	if parsed == nil {
		return job.Never
	}
	return cmp.Or(job.At(parsed.Next(max(t, 1).UTC())), job.Never)
}

// scheduledCount is the shard count under which the schedule has this fire, or zero.
func (c *checker) scheduledCount(fire job.Time) int {
	i := sort.Search(len(c.Revisions), func(i int) bool { return c.Revisions[i].Until >= fire })
	if i == len(c.Revisions) {
		return 0
	}
	if revision := &c.Revisions[i]; fire > revision.After && fire >= revision.StartAt && c.next(revision.Cron, revision.TimeZone, fire-1) == fire {
		return revision.Shards
	}
	return 0
}

func (c *checker) sortedRuns() []Run {
	return slices.SortedFunc(maps.Keys(c.runs), func(a, b Run) int {
		return cmp.Or(cmp.Compare(a.Fire, b.Fire), cmp.Compare(a.Item, b.Item), cmp.Compare(a.Count, b.Count), cmp.Compare(a.Hook, b.Hook))
	})
}

func (c *checker) sortedExecutions() []*execution {
	return slices.SortedFunc(maps.Values(c.executions), func(a, b *execution) int {
		return cmp.Or(cmp.Compare(a.fire, b.fire), cmp.Compare(a.trigger, b.trigger))
	})
}

func (c *checker) report(kind Kind, run Run, format string, args ...any) {
	c.found = append(c.found, Violation{kind, c.Name, run, fmt.Sprintf(format, args...), c.key})
}

// request finds the request that trigger gave the run, or nil. Zero stands for the schedule.
func (r *record) request(trigger int64) *request {
	if r == nil {
		return nil
	}
	if i := slices.IndexFunc(r.requests, func(req *request) bool { return req.trigger == trigger }); i >= 0 {
		return r.requests[i]
	}
	return nil
}

func (c *Call) run() Run { return Run{c.ScheduledAt, c.Item, c.Count, c.Hook} }

// accountsFor is how many of calls, which are sorted by fence, led to the outcome e.
// An outcome names the fence at its time, so those are the calls up to that fence.
func (e *Entry) accountsFor(calls []*Call) int {
	return sort.Search(len(calls), func(i int) bool { return calls[i].Fence > e.Fence })
}

func (e *Entry) isRange() bool { return len(e.Items) > 0 }

// lostItsHolder reports whether the last call of e's run ended because its instance was lost.
func (e *Entry) lostItsHolder() bool {
	if len(e.Setbacks) == 0 {
		return false
	}
	last := e.Setbacks[len(e.Setbacks)-1]
	return last.Attempt == e.Attempt && strings.Contains(last.Error, "went away")
}

// closesGap reports whether e is an operator's verdict on a run that was not held. A held run has a fence.
func (e *Entry) closesGap() bool { return e.Resolved && e.Fence == 0 }
