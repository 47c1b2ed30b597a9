package check

import (
	"maps"
	"slices"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// A taking is where a signal ended up: in a step, or in an outcome's list of unread ones.
type taking struct {
	flow   *flow
	round  *round
	call   *Call // nil if it was listed as unread
	signal job.Signal
	place  int // among the round's signals
}

func (t *taking) String() string {
	if t.call == nil {
		return "unread in " + t.round.entries[len(t.round.entries)-1].String()
	}
	return "taken by " + t.call.String()
}

// takings lists a round's signals in order.
func (fl *flow) takings(r *round) (takings []*taking) {
	add := func(call *Call, s job.Signal) { takings = append(takings, &taking{fl, r, call, s, len(takings)}) }
	for _, call := range r.steps() {
		for _, s := range call.Signals {
			add(call, s)
		}
	}
	if e := r.outcome(); e != nil {
		for _, name := range e.UnreadSignals {
			add(nil, job.Signal{Name: name})
		}
	}
	return takings
}

// checkSignals checks that each signal is taken once or listed as unread, by the run that it was sent to.
func (f *forest) checkSignals(checkers []*checker) {
	sent := map[string][]*TaskOrder{} // by name
	jobOf := map[string]*checker{}
	for _, c := range checkers {
		for i := range c.TaskOrders {
			if o := &c.TaskOrders[i]; o.Verb == api.Signal {
				sent[o.Signal.Name] = append(sent[o.Signal.Name], o)
				jobOf[o.Signal.Name] = c
			}
		}
	}
	taken := map[string]*taking{}
	for _, fl := range f.flows {
		for _, r := range fl.rounds {
			takings := fl.takings(r)
			for _, t := range takings {
				switch name := t.signal.Name; {
				case sent[name] == nil || jobOf[name].Name != fl.Name || !sent[name][0].isFor(t):
					fl.report(Signal, fl.run, "the signal %s is %s, but was not sent so", name, t)
				case taken[name] != nil && (fl.task == nil || !fl.task.mayBeForgotten(sent[name])):
					fl.report(Signal, fl.run, "the signal %s is %s, and also %s", name, taken[name], t)
				default:
					fl.checkSignalOrder(takings[:t.place], t, sent)
				}
				taken[t.signal.Name] = t
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(sent)) {
		if o := acknowledged(sent[name]); o != nil && taken[name] == nil {
			f.checkUntaken(jobOf[name], o)
		}
	}
}

// acknowledged is the first of a request and its repeats that succeeded, or nil.
func acknowledged(requests []*TaskOrder) (first *TaskOrder) {
	for _, o := range requests {
		if !o.Unsure && (first == nil || o.Done.Before(first.Done)) {
			first = o
		}
	}
	return first
}

func (o *TaskOrder) isFor(t *taking) bool {
	if t.call != nil && text(t.signal.Input) != text(o.Signal.Input) {
		return false
	}
	if t.flow.task == nil {
		return o.Signal.Shards.Selects(t.flow.run.Item)
	}
	return o.Ref == t.flow.task.ref
}

// checkSignalOrder checks that t did not fall behind a later signal, or miss a wait that began after it had come.
func (fl *flow) checkSignalOrder(earlier []*taking, t *taking, sent map[string][]*TaskOrder) {
	o := acknowledged(sent[t.signal.Name])
	if o == nil {
		return
	}
	for _, other := range earlier {
		if requests := sent[other.signal.Name]; len(requests) > 0 && !slices.ContainsFunc(requests, func(r *TaskOrder) bool { return !r.Asked.After(o.Done) }) {
			fl.report(Signal, fl.run, "the signal %s is %s, behind the later %s", t.signal.Name, t, other.signal.Name)
		}
	}
	steps := t.round.steps()
	for i := 1; i < len(steps) && steps[i] != t.call; i++ {
		if steps[i].Signals != nil && len(steps[i].Signals) == 0 && o.Done.Before(steps[i-1].End) && len(fl.rounds) == 1 && steps[0].Start.Before(o.Asked) {
			fl.report(Signal, fl.run, "%s was told that the time ran out, after %s", steps[i], o)
		}
	}
}

// checkUntaken reports a signal that is nowhere, unless a run may still hold it or was lost with it.
func (f *forest) checkUntaken(c *checker, o *TaskOrder) {
	if !c.evidence.due(job.At(o.Asked)) {
		return
	}
	t := f.byID[taskID{c.Name, o.Ref}]
	for _, fl := range f.flows {
		if fl.Name != c.Name || fl.task != t || t == nil && !o.Signal.Shards.Selects(fl.run.Item) {
			continue
		}
		if slices.ContainsFunc(fl.rounds, (*round).lostAStep) {
			return
		}
		if fl.outcome() != nil {
			continue
		}
		if n := len(fl.calls); n > 0 && fl.calls[n-1].Reply.Await == job.AwaitSignal {
			fl.report(Lost, fl.run, "it still waits for a signal, after %s", o)
		}
		return
	}
	if t == nil {
		c.report(Signal, Run{}, "%s was neither taken nor listed as unread", o)
	} else if !t.mayHaveUnseenRun() {
		t.report(Signal, Run{}, "%s was neither taken nor listed as unread", o)
	}
}

// lostAStep reports whether the round ended with a call that took signals, and never reached an app.
func (r *round) lostAStep() bool {
	e := r.outcome()
	if e == nil || len(r.calls) == 0 {
		return false
	}
	last := r.calls[len(r.calls)-1]
	return last.Reply.Await == job.AwaitSignal && e.Step > last.Step && e.Attempt > 0
}

// mayHaveUnseenRun reports whether the key can have an open run that no call or answer has named.
func (t *task) mayHaveUnseenRun() bool {
	return len(t.flows) == 0 || slices.ContainsFunc(t.requests, func(o *TaskOrder) bool {
		r := &o.Request
		return r.Cron != "" || o.Unsure && max(r.At, job.At(o.Done).Add(r.After.D())) > t.evidence.Until
	})
}
