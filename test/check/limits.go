package check

import (
	"slices"
	"time"
)

// checkLimits holds all of a job's calls, whatever their shard or key, to CLUSTER_CONCURRENCY and RATE.
// A frozen sidecar's calls are left out, since it may send or hold one long after its turn.
func (c *checker) checkLimits() {
	if !c.Policy.Limited() {
		return
	}
	calls := slices.DeleteFunc(slices.Clone(c.calls), func(call *Call) bool { return call.Frozen })
	var open []*Call
	limit, rate := c.Policy.ClusterConcurrency, c.Policy.Rate
	for i, call := range calls {
		open = append(slices.DeleteFunc(open, func(earlier *Call) bool { return !c.outlasts(earlier, call.Start) }), call)
		if limit > 0 && len(open) > limit {
			c.report(Limit, call.run(), "%s began while %d others were open", call, len(open)-1)
		}
		// The slack hides less of a longer period.
		for _, periods := range [...]int{1, 10} {
			if n := periods * rate.Calls; n > 0 && i >= n && call.Start.Sub(calls[i-n].Start) < time.Duration(periods)*rate.Per.D()-c.evidence.Slack {
				c.report(Limit, call.run(), "%s began only %s after the call %d before it", call, call.Start.Sub(calls[i-n].Start), n)
			}
		}
	}
}
