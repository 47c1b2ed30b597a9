package check

import (
	"cmp"
	"slices"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// redefined reports whether an operator may have asked for this sending of a run
// under the current definition, which frees it from its old identity and window.
func (c *checker) redefined(run Run, source job.Source, sent job.Time) bool {
	if source != job.FromRerun && source != job.FromBackfill && source != job.FromFailover {
		return false
	}
	return slices.ContainsFunc(slices.Concat(c.orders[api.Rerun], c.orders[api.Backfill]), func(o *Order) bool {
		return o.Action.Definition == "current" && o.names(run) && c.earliest(o) <= sent
	})
}

// checkKeptDefinitions checks that a fire has the same shard count and parameters whenever it is sent.
func (c *checker) checkKeptDefinitions() {
	ofFire, ofRun := map[job.Time]*Call{}, map[Run]*Call{}
	for _, call := range c.calls {
		if call.ScheduledAt <= c.evidence.Since || c.redefined(call.run(), call.Source, job.At(call.Start)) {
			continue
		}
		first, same := cmp.Or(ofFire[call.ScheduledAt], call), cmp.Or(ofRun[call.run()], call)
		ofFire[call.ScheduledAt], ofRun[call.run()] = first, same
		switch {
		case call.Count != first.Count:
			c.report(Definition, call.run(), "%s does not keep the shard count of %s", call, first)
		case call.Parameter != first.Parameter:
			c.report(Definition, call.run(), "%s has the parameter %q, and does not keep %q of %s", call, call.Parameter, first.Parameter, first)
		case call.ShardParameter != same.ShardParameter:
			c.report(Definition, call.run(), "%s has the shard parameter %q, and does not keep %q of %s", call, call.ShardParameter, same.ShardParameter, same)
		}
	}
}

// checkMessageIDs checks that a webhook-id is the same on a retry, and differs for
// each step and each time that a run is asked for.
func (c *checker) checkMessageIDs() {
	ofID := map[string]*Call{}
	for _, run := range c.sortedRuns() {
		for _, req := range c.runs[run].requests {
			c.compareMessageIDs(run, req.calls, map[int]*Call{}, ofID)
		}
	}
}

// checkTaskMessageIDs is checkMessageIDs for a task's run. The retry of a held run keeps its ids.
func (fl *flow) checkTaskMessageIDs(ofID map[string]*Call) {
	ofStep := map[int]*Call{}
	for _, r := range fl.rounds {
		fl.compareMessageIDs(fl.run, r.calls, ofStep, ofID)
		if e := r.outcome(); e != nil && !e.Held {
			clear(ofStep)
		}
	}
}

// compareMessageIDs compares calls with the earlier ones of the same steps and of the same ids, and adds them to those.
func (c *checker) compareMessageIDs(run Run, calls []*Call, ofStep map[int]*Call, ofID map[string]*Call) {
	for _, call := range calls {
		switch first, other := ofStep[call.Step], ofID[call.MessageID]; {
		case call.MessageID == "":
		case first != nil && first.MessageID != call.MessageID:
			c.report(Identity, run, "%s does not keep the webhook-id of %s", call, first)
		case first == nil && other != nil:
			c.report(Identity, run, "%s shares its webhook-id with %s", call, other)
		default:
			ofStep[call.Step], ofID[call.MessageID] = call, call
		}
	}
}
