package check

import (
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// maxFence is where a JavaScript number stops being exact.
const maxFence = 1 << 53

// checkCalls checks what needs no history: fences, overlaps and identities.
func (c *checker) checkCalls() {
	c.checkFences()
	c.checkOverlaps()
	c.checkIdentities()
}

func (c *checker) checkFences() {
	seen, highest := map[claim]*Call{}, map[int]*Call{}
	for _, call := range c.calls {
		twin, top := seen[claim{call.Item, call.Fence}], highest[call.Item]
		switch {
		case call.Fence <= 0 || call.Fence >= maxFence:
			c.report(Fence, call.run(), "%s has a fence out of range", call)
		case twin != nil:
			c.report(Fence, call.run(), "%s has the fence of %s", call, twin)
		case top == nil || call.Fence > top.Fence:
			highest[call.Item] = call
		case !c.mayLinger(call) && call.Start.Sub(top.Start) > c.evidence.Slack:
			c.report(Fence, call.run(), "%s has a lower fence than the earlier %s", call, top)
		}
		seen[claim{call.Item, call.Fence}] = call
	}
}

// checkOverlaps sweeps the calls by start. Of two that overlap, the one with the
// lower fence needs the excuse.
func (c *checker) checkOverlaps() {
	open, endsLast := map[int][]*Call{}, map[int]*Call{} // by item, and by count
	for _, call := range c.calls {
		still := open[call.Item][:0]
		for _, earlier := range open[call.Item] {
			if !c.outlasts(earlier, call.Start) {
				continue
			}
			lower := earlier
			if call.Fence < earlier.Fence {
				lower = call
			}
			if c.mayLinger(lower) {
				still = append(still, earlier)
			} else {
				c.report(Overlap, call.run(), "%s began during %s", call, earlier)
			}
		}
		open[call.Item] = append(still, call)

		if c.mayLinger(call) {
			continue
		}
		var other *Call
		for count, earlier := range endsLast {
			if count != call.Count && c.outlasts(earlier, call.Start) && (other == nil || count < other.Count) {
				other = earlier
			}
		}
		if other != nil {
			c.report(Overlap, call.run(), "%s began during %s, under another shard count", call, other)
		}
		if last := endsLast[call.Count]; last == nil || call.End.IsZero() || (!last.End.IsZero() && call.End.After(last.End)) {
			endsLast[call.Count] = call
		}
	}
}

// outlasts reports whether call was certainly still open after t.
func (c *checker) outlasts(call *Call, t time.Time) bool {
	return call.End.IsZero() || call.End.Sub(t) > c.evidence.Slack
}

// mayLinger reports whether call may still be there once it has been replaced.
// Besides a frozen sidecar's, that is a held call which an operator gave up on.
func (c *checker) mayLinger(call *Call) bool {
	return call.Frozen || (c.Policy.Failover == job.FailoverHold && c.held[claim{call.Item, call.Fence}] &&
		c.ordered(call.run(), api.Resolve, api.Cancel))
}

func (c *checker) checkIdentities() {
	byID, byRun := map[string]*Call{}, map[Run]*Call{}
	for _, call := range c.calls {
		if first := byRun[call.run()]; first != nil && first.RunID != call.RunID {
			c.report(Identity, call.run(), "%s has runId %q, but %s had %q", call, call.RunID, first, first.RunID)
		}
		if first := byID[call.RunID]; first != nil && first.run() != call.run() {
			c.report(Identity, call.run(), "%s shares runId %q with %s", call, call.RunID, first)
		}
		byID[call.RunID], byRun[call.run()] = call, call
	}
}
