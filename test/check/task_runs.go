package check

import (
	"slices"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// checkIdentity checks that all calls of a task's run say the same of it.
func (fl *flow) checkIdentity() {
	for _, r := range fl.rounds {
		for _, call := range r.calls {
			input := fl.input
			if fl.parent != nil { // whose rerun may spawn it with another
				input = text(r.calls[0].Input)
			}
			if text(call.Input) != input || call.ScheduledAt != fl.run.Fire || call.Item != 0 || call.Count != 1 {
				fl.report(Identity, fl.run, "%s is not shard 0 of 1, or does not keep its run's time and the input %.60s", call, input)
			}
		}
	}
}

// checkRounds checks that a task's run ends once for each time that it was asked for, and truly.
func (fl *flow) checkRounds() {
	for i, r := range fl.rounds {
		if i > 0 {
			fl.checkRepeat(i)
		}
		fl.checkSteps(nil, r.calls)
		rest := r.calls
		for k, e := range r.entries {
			n := e.accountsFor(rest)
			if k > 0 && n > 0 && !fl.retryOrdered(fl.run) {
				fl.report(Resent, fl.run, "%s came after its outcome: %s", rest[0], r.entries[k-1])
			}
			fl.checkResends(rest[:n])
			fl.checkTaskOutcome(rest[:n], e)
			rest = rest[n:]
		}
		fl.checkResends(rest)
	}
}

// checkRepeat checks that somebody asked for the run's round i.
func (fl *flow) checkRepeat(i int) {
	before, r := fl.rounds[i-1].outcome(), fl.rounds[i]
	own, inherited := len(fl.orders[api.Rerun]), 0
	if before.Held && fl.retryOrdered(fl.run) {
		own += len(fl.orders[api.Resolve])
	}
	if fl.parent != nil {
		inherited = len(fl.parent.rounds) - 1
	}
	switch {
	case i > own+inherited && len(r.calls) > 0:
		fl.report(Resent, fl.run, "%s came after its outcome: %s", r.calls[0], before)
	case i > own+inherited:
		fl.report(Doubled, fl.run, "it has two outcomes: %s; and %s", before, r.entries[0])
	case own == 0 && before.Outcome == job.Succeeded && !before.Resolved:
		fl.report(Resent, fl.run, "a rerun of its parent took it up, though history says %s", before)
	}
}

func (fl *flow) checkTaskOutcome(calls []*Call, e *Entry) {
	but := fl.contradiction(fl.run, calls, e)
	switch request := fl.request(); {
	case e.Resolved && e.Outcome == job.Cancelled && fl.mayBeCalledOff(e, true):
		but = "" // it was held
	case e.Resolved:
	case e.Outcome == job.Cancelled && !fl.mayBeCalledOff(e, len(calls) > 0):
		but = "nobody cancelled it, or replaced it before its call"
	case e.Outcome == job.Skipped && len(calls) > 0:
		but = "the app saw " + calls[0].String()
	case e.Outcome == job.Skipped && (fl.task.ref.Parent != "" || request != nil && request.Request.Cron == ""):
		but = "a task without a cron is never skipped"
	}
	if but != "" {
		fl.report(Untrue, fl.run, "history says %s, but %s", e, but)
	}
	for _, call := range calls {
		if !e.Stored.IsZero() && call.Start.Sub(e.Stored) > fl.evidence.Slack && !fl.mayLinger(call) {
			fl.report(Resent, fl.run, "%s came after its outcome was stored: %s", call, e)
		}
	}
}

// request is the first Add or Put with the run's input, or nil.
func (fl *flow) request() *TaskOrder {
	if requests := fl.task.withInput(fl.input); len(requests) > 0 {
		return requests[0]
	}
	return nil
}

// mayBeCalledOff reports whether an order can be behind the cancelled outcome e.
func (fl *flow) mayBeCalledOff(e *Entry, called bool) bool {
	request := fl.request()
	for _, o := range fl.task.requests {
		replaces := o.Verb == Put && !called && text(o.Request.Input) != fl.input
		late := !e.Stored.IsZero() && o.Asked.After(e.Stored)
		if (replaces || o.Verb == api.Cancel) && !late && (o.Unsure || request == nil || !o.Done.Before(request.Asked)) {
			return true
		}
	}
	if slices.ContainsFunc(fl.Orders, func(o Order) bool {
		return o.Verb == api.Cancel && (request == nil || fl.latest(&o) >= fl.earliest(request.plain()))
	}) {
		return true // the whole job's
	}
	for above := fl.parent; above != nil; above = above.parent {
		if above.ordered(above.run, api.Cancel) {
			return true
		}
	}
	return false
}

// checkPause finds a task whose first call was claimed during a pause. A fence tells when that was.
func (fl *flow) checkPause() {
	if len(fl.calls) == 0 || fl.calls[0].Attempt > 1 || fl.calls[0].Source == job.FromRerun {
		return
	}
	call := fl.calls[0]
	for _, pause := range fl.orders[api.Pause] {
		resumed := func(resume *Order) bool {
			return (resume.Unsure || !resume.Done.Before(pause.Asked)) && resume.Asked.Before(call.Start)
		}
		if int64(fl.latest(pause)) < call.Fence-fl.evidence.Slack.Milliseconds() && !slices.ContainsFunc(fl.orders[api.Resume], resumed) {
			fl.report(Disobeyed, fl.run, "%s was sent despite %s", call, pause)
			return
		}
	}
}

// checkEnded finds a task's run that has no outcome, and no reason to be open still.
func (f *forest) checkEnded(fl *flow) {
	if fl.task == nil || fl.outcome() != nil || f.mayStayOpen(fl) {
		return
	}
	if len(fl.calls) > 0 {
		fl.report(Lost, fl.run, "no outcome followed %s, and it has nothing to wait for", fl.calls[len(fl.calls)-1])
	} else {
		fl.report(Lost, fl.run, "%s was acknowledged, but has had no call and no outcome", fl.request())
	}
}

// mayStayOpen reports whether a run that has no outcome waits for something that has yet to come.
func (f *forest) mayStayOpen(fl *flow) bool {
	if fl.cancelledAbove() != nil || slices.ContainsFunc(fl.task.requests, func(o *TaskOrder) bool {
		return o.Verb == api.Cancel && !o.Unsure && o.Answer.RunID == fl.id && len(fl.orders[api.Rerun]) == 0 && fl.evidence.due(job.At(o.Asked))
	}) {
		return false
	}
	if fl.run.Fire > fl.evidence.Until {
		return true
	}
	if len(fl.calls) == 0 { // it may follow a run that a PUT found under way
		return slices.ContainsFunc(fl.task.flows, func(other *flow) bool { return len(other.calls) > 0 && other.outcome() == nil })
	}
	switch last := fl.calls[len(fl.calls)-1]; {
	case job.At(last.Start) > fl.evidence.Until:
		return true
	case last.Answer != job.Continue || last.Reply.Deadline:
		return false
	case last.Reply.Await == job.AwaitChildren:
		return f.hasOpenChild(fl)
	default:
		return last.Reply.Await == job.AwaitSignal // checkSignals knows whether one has come
	}
}

// hasOpenChild includes a child that is due after Until, and so has left no trace.
func (f *forest) hasOpenChild(fl *flow) bool {
	for _, s := range fl.rounds[len(fl.rounds)-1].spawns() {
		child := f.child(fl, s.Job, s.Key)
		if child == nil && fl.mayBeDueLater(s) || child != nil && child.outcome() == nil {
			return true
		}
	}
	return false
}
