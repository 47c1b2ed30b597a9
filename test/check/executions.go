package check

import (
	"maps"
	"slices"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// join adds req to its execution.
func (c *checker) join(req *request) {
	key := executionKey{req.run.Fire, req.trigger}
	ex := c.executions[key]
	if ex == nil {
		ex = &execution{executionKey: key, source: req.source, count: req.run.Count}
		c.executions[key] = ex
	}
	if req.run.Count != ex.count {
		c.report(Definition, req.run, "others of this fire are recorded under %d shards", ex.count)
	}
	switch req.run.Hook {
	case job.BeforeHook:
		ex.before = req
	case job.AfterHook:
		ex.after = req
	default:
		ex.shards = append(ex.shards, req)
	}
}

// checkExecutions checks what the runs of one fire must agree on.
func (c *checker) checkExecutions() {
	for _, ex := range c.sortedExecutions() {
		var calls []*Call
		for _, req := range ex.shards {
			calls = append(calls, req.calls...)
		}
		c.checkDefinition(ex, calls)
		c.checkBefore(ex, calls)
		c.checkAfter(ex, calls)
	}
}

func (c *checker) checkDefinition(ex *execution, calls []*Call) {
	for _, hook := range []*request{ex.before, ex.after} {
		if hook != nil {
			calls = slices.Concat(calls, hook.calls)
		}
	}
	for i, call := range calls {
		before := calls[max(0, i-1)]
		if call.Parameter != before.Parameter || (call.Item == before.Item && call.ShardParameter != before.ShardParameter) {
			c.report(Definition, call.run(), "%s has the parameters %q and %q, but %s had %q and %q",
				call, call.Parameter, call.ShardParameter, before, before.Parameter, before.ShardParameter)
			return
		}
	}
	fits := func(s job.Shape) bool {
		return !slices.ContainsFunc(calls, func(call *Call) bool {
			return call.Count != s.Shards || call.Parameter != s.Parameter || call.ShardParameter != s.ShardParameters[call.Item]
		})
	}
	if len(c.Shapes) > 0 && !slices.ContainsFunc(c.Shapes, fits) {
		c.report(Definition, calls[0].run(), "no one declaration has the count and parameters of all calls of this fire")
	}
}

func (c *checker) checkBefore(ex *execution, calls []*Call) {
	if !c.Policy.Before || len(calls) == 0 {
		return
	}
	first := slices.MinFunc(calls, func(a, b *Call) int { return a.Start.Compare(b.Start) })
	switch {
	case ex.before == nil:
		if ex.fire > c.evidence.Since {
			c.report(Hook, first.run(), "%s came, but the before hook has no outcome", first)
		}
	case ex.before.blocks():
		c.report(Hook, first.run(), "%s came, though the before hook ended %s", first, ex.before.last.Outcome)
	default:
		c.checkEnded(ex.before.calls, first)
	}
}

func (c *checker) checkAfter(ex *execution, calls []*Call) {
	if ex.after == nil {
		if c.Policy.After && (ex.before != nil || len(calls) > 0) && c.settled(ex) {
			c.report(Lost, Run{ex.fire, job.GateItem, ex.count, job.AfterHook}, "the fire ran, but this hook has no outcome")
		}
		return
	}
	for _, hook := range ex.after.calls {
		c.checkEnded(calls, hook)
		for _, req := range ex.shards {
			if item := req.run.Item; item >= len(hook.Outcomes) || hook.Outcomes[item] != req.last.Outcome {
				c.report(Hook, hook.run(), "%s was told the outcomes %v, but shard %d ended %s", hook, hook.Outcomes, item, req.last.Outcome)
				break
			}
		}
	}
}

// checkEnded checks that all of calls were over when next began.
func (c *checker) checkEnded(calls []*Call, next *Call) {
	if i := slices.IndexFunc(calls, func(call *Call) bool { return c.outlasts(call, next.Start) && !c.mayLinger(call) }); i >= 0 {
		c.report(Hook, next.run(), "%s began before the end of %s", next, calls[i])
	}
}

// settled reports whether ex must be over, with all that follows from it.
func (c *checker) settled(ex *execution) bool {
	return c.evidence.due(ex.fire) && (ex.trigger == 0 || !c.mayBeOpen(ex.any().run))
}

func (ex *execution) any() *request {
	switch {
	case len(ex.shards) > 0:
		return ex.shards[0]
	case ex.before != nil:
		return ex.before
	}
	return ex.after
}

// checkThen compares the fires that c took from upstream with those that succeeded there.
func (c *checker) checkThen(checkers []*checker) {
	may, must := map[job.Time]int{}, map[job.Time]int{}
	for _, upstream := range checkers {
		if !slices.Contains(upstream.Policy.Then, c.Name) {
			continue
		}
		whole := map[job.Time]int{}
		for _, ex := range upstream.executions {
			if !upstream.succeeded(ex) {
				continue
			}
			may[ex.fire]++
			// A rerun of some shards goes on only while history still has the others.
			if len(ex.shards) == ex.count && upstream.settled(ex) && !upstream.mayDropHandover(ex) {
				whole[ex.fire]++
				must[ex.fire] = max(must[ex.fire], whole[ex.fire])
			}
		}
	}

	got := map[job.Time]int{}
	for _, ex := range c.sortedExecutions() {
		if ex.source != job.FromUpstream {
			continue
		}
		got[ex.fire]++
		if got[ex.fire] > may[ex.fire] {
			c.report(Then, ex.any().run, "the fire at %s came from upstream %d times, but succeeded there %d times", clock(ex.fire.UTC()), got[ex.fire], may[ex.fire])
		} else if len(ex.shards) < ex.count && c.settled(ex) {
			c.report(Then, ex.any().run, "only %d shards of this fire from upstream have an outcome", len(ex.shards))
		}
	}
	for _, fire := range slices.Sorted(maps.Keys(must)) {
		if own := min(1, c.scheduledCount(fire)); got[fire]+own < must[fire] {
			c.report(Then, Run{Fire: fire}, "this fire succeeded upstream %d times, but came from there %d times", must[fire], got[fire])
		}
	}
}

// mayDropHandover reports whether a cancel of the whole job can have come
// between the end of ex's shards and its hand-over to the jobs of THEN.
func (c *checker) mayDropHandover(ex *execution) bool {
	return slices.ContainsFunc(c.orders[api.Cancel], func(o *Order) bool {
		return len(o.Action.Shards) == 0 && o.Action.At.IsZero() &&
			!slices.ContainsFunc(ex.shards, func(req *request) bool { return req.last.Recorded > c.latest(o) })
	})
}

// succeeded reports whether ex's shards and after hook succeeded, and the fire's other shards did at some time.
func (c *checker) succeeded(ex *execution) bool {
	if ex.after != nil && ex.after.blocks() {
		return false
	}
	succeeded := func(req *request) bool { return req.last.Outcome == job.Succeeded }
	for item := range ex.count {
		r := c.runs[Run{Fire: ex.fire, Item: item, Count: ex.count}]
		if req := r.request(ex.trigger); r == nil || (req != nil && !succeeded(req)) || (!slices.ContainsFunc(r.requests, succeeded) && !r.closedAs(job.Succeeded)) {
			return false
		}
	}
	return true
}

// closedAs reports whether an operator gave this outcome to the run as a gap.
func (r *record) closedAs(outcome job.Outcome) bool {
	return slices.ContainsFunc(r.closings, func(e *Entry) bool { return e.Outcome == outcome })
}
