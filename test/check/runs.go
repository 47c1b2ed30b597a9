package check

import (
	"slices"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// checkRuns matches the calls of each run to its outcomes, and checks the one against the other.
func (c *checker) checkRuns() {
	for _, run := range c.sortedRuns() {
		r := c.runs[run]
		rest := r.calls
		for _, e := range r.entries {
			n := e.accountsFor(rest)
			c.checkEntry(run, r, rest[:n], e)
			rest = rest[n:]
		}
		if len(rest) > 0 {
			c.checkUnended(run, r, rest)
		}
		used := map[*Order]bool{}
		for _, req := range r.requests {
			c.checkAsked(r, req, used)
			c.checkPause(req)
			c.join(req)
		}
		c.checkNotEarly(run, r.calls)
		c.checkClosings(run, r)
	}
}

// checkEntry checks one outcome and the calls that led to it.
func (c *checker) checkEntry(run Run, r *record, calls []*Call, e *Entry) {
	req := r.request(e.Trigger)
	switch {
	case req == nil:
		req = &request{run: run, trigger: e.Trigger, source: e.Source}
		r.requests = append(r.requests, req)
		c.checkCancel(req, calls, e)
	case !req.last.Held || !c.ordered(run, api.Resolve):
		c.report(Doubled, run, "it has two outcomes: %s; and %s", req.last, e)
	case len(calls) > 0 && !c.retryOrdered(run):
		c.report(Resent, run, "%s came after its outcome: %s", calls[0], req.last)
	}
	var before *Call
	if len(req.calls) > 0 && req.last.Held {
		before = req.calls[len(req.calls)-1]
	}
	req.calls, req.last = append(req.calls, calls...), e

	c.checkSteps(before, calls)
	c.checkResends(calls)
	c.checkOutcome(req, calls, e)
	for _, call := range calls {
		if call.Source != job.FromFailover && verbOf(call.Source) != verbOf(e.Source) {
			c.report(Unexpected, run, "%s does not belong to the outcome that follows it: %s", call, e)
		}
		if !e.Stored.IsZero() && call.Start.Sub(e.Stored) > c.evidence.Slack && !c.mayLinger(call) {
			c.report(Resent, run, "%s came after its outcome was stored: %s", call, e)
		}
	}
}

// checkUnended checks the calls that come after a run's last outcome, if it has any.
func (c *checker) checkUnended(run Run, r *record, calls []*Call) {
	first := calls[0]
	scheduled := first.Source == job.FromCron || first.Source == job.FromMisfire
	switch {
	case scheduled && c.scheduledCount(run.Fire) != run.Count:
		c.report(Unexpected, run, "%s came, but the schedule has no such run", first)
	case c.mayBeOpen(run):
	case len(r.entries) == 0:
		if !scheduled || run.Hook != "" { // or else checkOwed reports it
			c.report(Lost, run, "%s came, but no outcome followed", first)
		}
	case r.entries[len(r.entries)-1].Outcome == job.Skipped:
		c.report(Untrue, run, "it is recorded as skipped, but the app saw %s", first)
	default:
		c.report(Resent, run, "%s came after its outcome: %s", first, r.entries[len(r.entries)-1])
	}
	if len(r.entries) == 0 {
		c.checkSteps(nil, calls)
		c.checkResends(calls)
	}
}

// checkOutcome checks that calls, or an order, bear e out.
func (c *checker) checkOutcome(req *request, calls []*Call, e *Entry) {
	but := c.contradiction(req.run, calls, e)
	switch {
	case e.Resolved:
	case e.Outcome == job.Cancelled && !c.mayBeCancelled(req):
		but = "no operator cancelled it"
	case e.Outcome == job.Skipped && req.run.Hook == "" && len(calls) > 0:
		but = "the app saw " + calls[0].String()
	case e.Outcome == job.Skipped && !c.maySkip(req):
		but = "neither MISFIRE nor a pause allows that"
	}
	if but != "" {
		c.report(Untrue, req.run, "history says %s, but %s", e, but)
	}
}

// contradiction says what speaks against a success, a failure or a verdict, if anything does.
func (c *checker) contradiction(run Run, calls []*Call, e *Entry) string {
	var answer job.AnswerKind
	if n := len(calls); n > 0 && calls[n-1].Fence == e.Fence {
		answer = calls[n-1].Answer
	}
	switch policy := &c.Policy; {
	case e.Resolved:
		if !c.ordered(run, api.Resolve) {
			return "no operator resolved it"
		}
	case e.Outcome == job.Succeeded && answer != job.Done:
		return "no app said so of that call"
	case e.Outcome == job.Failed && answer != job.Rejected && (policy.MaxAttempts == 0 || e.Attempt < policy.MaxAttempts):
		return "it had attempts left"
	case e.Outcome == job.Unknown && policy.Failover == job.FailoverHold:
		return "FAILOVER is hold"
	case e.Outcome == job.Unknown && policy.Failover != job.FailoverGiveUp && e.Attempt < job.MaxCrashes:
		return "FAILOVER should have sent it again"
	}
	return ""
}

// checkClosings checks that only an operator closed the run, and only while it was a gap.
func (c *checker) checkClosings(run Run, r *record) {
	for _, closing := range r.closings {
		gap := r.gap != nil
		for _, e := range r.entries {
			didNothing := e.Outcome == job.Succeeded && e.Previous == run.Fire // its window was empty
			if e.Recorded < closing.Recorded && !e.isRange() && !didNothing && (r.gap == nil || r.gap.Recorded < e.Recorded) {
				gap = e.Outcome != job.Succeeded && (gap || e.Outcome != job.Skipped)
			}
		}
		if !c.ordered(run, api.Resolve) {
			c.report(Untrue, run, "history says %s, but no operator resolved it", closing)
		} else if !gap {
			c.report(Untrue, run, "history says %s, but the run was no gap", closing)
		}
	}
}

func (c *checker) maySkip(req *request) bool {
	switch {
	case req.run.Hook != "": // no instance had the hook
		return true
	case req.trigger == 0 && (c.Policy.Misfire != job.MisfireAll || c.Policy.CatchupWindow > 0):
		return true
	}
	// Hooks sort before shards, so this one's request is known by now.
	before := c.runs[Run{req.run.Fire, job.GateItem, req.run.Count, job.BeforeHook}].request(req.trigger)
	return before != nil && before.blocks() || c.mayBePaused(req)
}

// blocks reports whether req, a hook, stops what follows it: the shards, or THEN.
func (req *request) blocks() bool {
	return req.last.Outcome != job.Succeeded && req.last.Outcome != job.Skipped
}

func (c *checker) checkNotEarly(run Run, calls []*Call) {
	manual := run.Fire%job.Time(time.Second.Milliseconds()) != 0
	if len(calls) > 0 && !manual && job.At(calls[0].Start).Add(c.evidence.Skew) < run.Fire {
		c.report(Unexpected, run, "%s came before its time", calls[0])
	}
}

// checkOwed finds what the schedule or an order asked for and history lacks.
func (c *checker) checkOwed() {
	for _, revision := range c.Revisions {
		after, until := max(revision.After, revision.StartAt-1, c.evidence.Since), min(revision.Until, c.evidence.Until)
		for fire := c.next(revision.Cron, revision.TimeZone, after); fire <= until && fire != job.Never; fire = c.next(revision.Cron, revision.TimeZone, fire) {
			for item := range revision.Shards {
				if run := (Run{Fire: fire, Item: item, Count: revision.Shards}); c.runs[run].request(0) == nil {
					c.report(Lost, run, "the schedule has it, but it has no outcome")
				}
			}
		}
	}

	byTrigger := map[int64]int{}
	for _, ex := range c.executions {
		byTrigger[ex.trigger] += len(ex.shards)
		if len(ex.shards) == 0 && ex.before == nil { // a receipt counts an after hook that is sent alone
			byTrigger[ex.trigger]++
		}
	}
	for i := range c.Orders {
		o := &c.Orders[i]
		if o.Unsure || o.Receipt.Progress == nil || !c.evidence.due(job.At(o.Asked)) {
			continue
		}
		got := 0
		for trigger := o.Receipt.Progress.First; trigger <= o.Receipt.Progress.Last; trigger++ {
			got += byTrigger[trigger]
			// Cancelling an after hook that was to be sent alone records nothing: its failure stands.
			if byTrigger[trigger] == 0 && c.Policy.After && o.Verb != api.Trigger &&
				slices.ContainsFunc(c.orders[api.Cancel], func(cancel *Order) bool { return c.latest(cancel) >= c.earliest(o) }) {
				got++
			}
		}
		if got < o.Receipt.Runs {
			c.report(Lost, Run{Fire: job.At(o.Receipt.ScheduledAt)}, "%s was promised %d runs, but only %d have an outcome", o, o.Receipt.Runs, got)
		}
	}
}
