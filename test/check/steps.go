package check

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/shardcar/shardcar/internal/job"
)

// checkSteps checks the step, attempt and checkpoint of calls that follow each
// other in one request. before is the call ahead of them, or nil.
func (c *checker) checkSteps(before *Call, calls []*Call) {
	for _, call := range calls {
		switch {
		case call.Attempt < 1:
			c.report(Step, call.run(), "%s has no attempt", call)
		case before == nil:
			if call.Step != 0 || text(call.Checkpoint) != text(nil) {
				c.report(Step, call.run(), "%s is the first, yet has a step or the checkpoint %s", call, text(call.Checkpoint))
			}
		case call.Step < before.Step:
			c.report(Step, call.run(), "%s repeats a stored step, after %s", call, before)
		case call.Step > before.Step+1 || (call.Step > before.Step && before.Answer != job.Continue):
			c.report(Step, call.run(), "%s leaves out a step, after %s", call, before)
		case call.Step == before.Step && call.Attempt <= before.Attempt:
			c.report(Step, call.run(), "%s does not count on from %s", call, before)
		default:
			if want := before.leaves(call.Step > before.Step); !slices.Contains(want, text(call.Checkpoint)) {
				c.report(Step, call.run(), "%s has the checkpoint %s, but %s left one of %s", call, text(call.Checkpoint), before, want)
			}
		}
		before = call
	}
}

// leaves lists the checkpoints that may be the stored one after c.
func (c *Call) leaves(stepStored bool) (texts []string) {
	all := append([]json.RawMessage{c.Checkpoint}, c.Checkpoints...)
	from := min(c.Confirmed, len(all)-1)
	if stepStored {
		from = len(all) - 1
	} else if c.Answer == job.Continue && from < len(all)-1 {
		all = all[:len(all)-1] // a step and its checkpoint are stored together
	}
	for _, checkpoint := range all[from:] {
		texts = append(texts, text(checkpoint))
	}
	return texts
}

// text writes a checkpoint, an input or a result without spaces, so that equal ones compare as equal.
func text(value json.RawMessage) string {
	if len(value) == 0 {
		return "null"
	}
	var compact bytes.Buffer
	if json.Compact(&compact, value) != nil {
		return string(value)
	}
	return compact.String()
}

// checkResends checks each call that repeats a step against the policy.
func (c *checker) checkResends(calls []*Call) {
	failures := 0
	for i := 1; i < len(calls); i++ {
		before, call := calls[i-1], calls[i]
		if call.Step != before.Step {
			failures = 0
			continue
		}
		// A sidecar that never learnt the answer says so in the source.
		failedOver := call.Source == job.FromFailover
		if before.Answer == job.Retry && !before.Accepted && !failedOver {
			failures++ // after a 202 it may have been a hand-over
		}
		var but string
		switch policy := &c.Policy; {
		case !failedOver && before.Answer != job.Retry && (before.Answer != job.Rejected || !before.Accepted):
			but = "that was no failure, and this is no failover"
		case !failedOver && policy.MaxAttempts > 0 && failures >= policy.MaxAttempts:
			but = "the attempts were used up"
		case !failedOver:
		case policy.Failover == job.FailoverGiveUp:
			but = "FAILOVER is false"
		case policy.Failover == job.FailoverHold && !c.released(before, call):
			but = "FAILOVER is hold, and no operator said retry"
		case before.Accepted && !before.Frozen && before.Answer == 0 && before.Confirmed > 0 && call.Start.Sub(before.End) < policy.HeartbeatTimeout.D()-c.evidence.Slack:
			but = "its heartbeats had not stopped for HEARTBEAT_TIMEOUT"
		}
		if but != "" {
			c.report(Resent, call.run(), "%s repeats %s, but %s", call, before, but)
		}
	}
}

// released reports whether FAILOVER=hold allows call to repeat before. Once a step
// has failed over, its plain retries have that source too.
func (c *checker) released(before, call *Call) bool {
	return c.retryOrdered(call.run()) && (before.Answer == job.Retry || c.held[claim{before.Item, before.Fence}])
}
