package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/shardcar/shardcar/internal/job"
)

// given is what a call was told of children and signals, less the secret address of further results.
func (c *Call) given() string {
	told := struct {
		Children *job.Children `json:"children,omitempty"`
		Signals  []job.Signal  `json:"signals,omitzero"`
	}{Signals: c.Signals}
	if c.Children != nil {
		told.Children = new(*c.Children)
		told.Children.Next = ""
	}
	return string(job.Marshal(told))
}

// checkWaits checks what each step of a run is given, against what the step before it asked for.
// Whoever gathers the evidence puts the results of every page into the call.
func (f *forest) checkWaits(fl *flow) {
	for _, r := range fl.rounds {
		given := map[childName]bool{}
		for i, call := range r.calls {
			before := &Call{}
			if i > 0 {
				before = r.calls[i-1]
			}
			switch await := before.Reply.Await; {
			case i > 0 && call.Step == before.Step:
				if call.given() != before.given() {
					fl.report(Wait, fl.run, "%s is not given the same as %s", call, before)
				}
			case (call.Children != nil) != (await == job.AwaitChildren) || (call.Signals != nil) != (await == job.AwaitSignal):
				fl.report(Wait, fl.run, "%s is not given what the step before it waited for, which is %q", call, await)
			case await == job.AwaitChildren:
				if but := f.faultInResults(fl, r, call, given); but != "" {
					fl.report(Wait, fl.run, "%s ends the wait of %s, but %s", call, before, but)
				} else if call.Children.Pending > 0 && !fl.timedOut(before, call) {
					fl.report(Wait, fl.run, "%s has children pending, but no time had run out since %s", call, before)
				}
			case await == job.AwaitSignal && len(call.Signals) == 0 && !fl.timedOut(before, call):
				fl.report(Wait, fl.run, "%s has no signal, but no time had run out since %s", call, before)
			}
		}
	}
}

// timedOut reports whether the wait that one call asked for can have run out by the next.
func (fl *flow) timedOut(before, call *Call) bool {
	const rounding = time.Millisecond
	return before.Reply.Deadline && call.Start.Sub(before.End) >= before.Reply.Wait-2*fl.evidence.Skew-fl.evidence.Slack-rounding
}

// faultInResults says what is wrong with the children that call is told of. It
// adds them to given, which has those that the round's earlier steps were told of.
func (f *forest) faultInResults(fl *flow, r *round, call *Call, given map[childName]bool) string {
	var counted job.Children
	for _, result := range call.Children.Results {
		name := childName{result.Job, result.Key}
		child := f.child(fl, result.Job, result.Key)
		switch {
		case child == nil || !child.bearsOut(&result, call):
			return fmt.Sprintf("the child %s/%s had not ended so", result.Job, result.Key)
		case given[name] && len(child.rounds) == 1:
			return fmt.Sprintf("the end of %s/%s was given before", result.Job, result.Key)
		case result.Outcome == job.Succeeded:
			counted.Succeeded++
		case result.Outcome == job.Skipped:
			counted.Skipped++
		default:
			counted.Failed++
		}
		given[name] = true
	}
	for _, s := range r.spawns() {
		if s.by.Step < call.Step && !given[childName{s.Job, s.Key}] {
			counted.Pending++
		}
	}
	// A rerun also waits for the children that an earlier round left open.
	if c := call.Children; c.Succeeded != counted.Succeeded || c.Failed != counted.Failed || c.Skipped != counted.Skipped ||
		c.Pending < counted.Pending || c.Pending > counted.Pending && r == fl.rounds[0] {
		return fmt.Sprintf("%d results are of successes, %d of failures and %d of skips, and %d children have given none",
			counted.Succeeded, counted.Failed, counted.Skipped, counted.Pending)
	}
	return ""
}

// bearsOut reports whether the child had ended as result says by the time of its parent's call.
func (fl *flow) bearsOut(result *job.ChildResult, told *Call) bool {
	return slices.ContainsFunc(fl.entries, func(e *Entry) bool {
		if e.Outcome != result.Outcome || e.Recorded > job.At(told.Start).Add(fl.evidence.Skew+fl.evidence.Slack) {
			return false
		}
		return e.Outcome != job.Succeeded || e.Resolved || slices.ContainsFunc(fl.calls, func(call *Call) bool {
			return call.Fence == e.Fence && (call.Reply.Result == nil || text(call.Reply.Result) == text(result.Result))
		})
	})
}
