package check

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// The verbs of POST /tasks and PUT /tasks/{key}.
const (
	Add api.Verb = "add"
	Put api.Verb = "put"
)

// A TaskOrder is a request about one task, or a signal to one shard, that was not
// refused. The checker tells requests and spawns apart by their input, and signals
// by their name, so only a repeat may have the same as another.
type TaskOrder struct {
	Verb    api.Verb    // Add, Put, Cancel, Rerun, Resolve or Signal
	Ref     api.TaskRef // zero for a signal to a shard
	Request job.TaskRequest
	Action  api.Action
	Signal  api.SignalRequest

	Answer      api.Task
	Asked, Done time.Time
	Unsure      bool // as for an Order
	// Complete is when a cancel was seen to have reached every descendant, if it was.
	Complete time.Time
}

// A task is the evidence about one key, which its checker treats as a shard.
type task struct {
	*checker
	ref      api.TaskRef
	requests []*TaskOrder // as asked
	flows    []*flow      // by fence
}

type taskID struct {
	job string
	ref api.TaskRef
}

// A flow is all that is known of one runId, of a task or of a shard.
type flow struct {
	*checker
	task     *task // nil for a shard's
	id       string
	run      Run
	input    string // empty if no call or answer has shown it
	calls    []*Call
	entries  []*Entry // outcomes only
	rounds   []*round
	parent   *flow
	children []*task
}

// A round is a run from its first step to an outcome. Each rerun makes another.
type round struct {
	calls   []*Call  // by fence
	entries []*Entry // more than one only if the run was held in between
}

// A forest is the runs of a namespace, linked to their parents and children.
type forest struct {
	tasks []*task
	byID  map[taskID]*task
	flows []*flow
	byRun map[string]*flow
}

// checkTasks checks the task jobs, and the workflows of all jobs.
func (ev *Evidence) checkTasks(checkers []*checker) []*task {
	f := &forest{byID: map[taskID]*task{}, byRun: map[string]*flow{}}
	for _, c := range checkers {
		if c.Policy.Tasks {
			f.addTasks(c)
		} else {
			f.addShards(c)
		}
	}
	f.link()
	ofMessageID := map[string]*Call{}
	for _, t := range f.tasks {
		t.checkFences()
		t.checkOverlaps()
		for _, fl := range t.flows {
			fl.checkIdentity()
			fl.checkTaskMessageIDs(ofMessageID)
			fl.checkRounds()
			fl.checkPause()
		}
		t.checkInputs()
		t.checkAcknowledged()
	}
	for _, fl := range f.flows {
		f.checkWaits(fl)
		f.checkEnded(fl)
		fl.checkCancelledTree()
	}
	f.checkSpawns()
	f.checkSignals(checkers)
	for _, c := range checkers {
		if c.Census != nil {
			f.checkCensus(c)
		}
	}
	return f.tasks
}

func (f *forest) addShards(c *checker) {
	for _, run := range c.sortedRuns() {
		if r := c.runs[run]; len(r.calls) > 0 {
			fl := &flow{checker: c, id: r.calls[0].RunID, run: run, calls: r.calls, entries: r.entries}
			f.flows, f.byRun[fl.id] = append(f.flows, fl), fl
		}
	}
}

func (f *forest) addTasks(c *checker) {
	for _, call := range c.calls {
		t := f.task(c, call.ref())
		fl := f.flow(t, call.RunID, call.ScheduledAt)
		t.calls, fl.calls = append(t.calls, call), append(fl.calls, call)
		fl.input = cmp.Or(fl.input, text(call.Input))
	}
	for i := range c.History {
		e := &c.History[i]
		t := f.task(c, e.ref())
		t.entries = append(t.entries, e)
		switch {
		case e.Outcome == "":
			t.held[claim{0, e.Fence}] = true
		case !e.isRange():
			fl := f.flow(t, e.RunID, e.Fire)
			fl.entries = append(fl.entries, e)
		}
	}
	for i := range c.TaskOrders {
		o := &c.TaskOrders[i]
		t := f.task(c, o.Ref)
		t.requests = append(t.requests, o)
		t.orders[o.Verb] = append(t.orders[o.Verb], o.plain())
		if id, at := o.made(); id != "" {
			fl := f.flow(t, id, at)
			fl.input = cmp.Or(fl.input, text(o.Request.Input))
		}
	}
}

func (f *forest) task(c *checker, ref api.TaskRef) *task {
	t := f.byID[taskID{c.Name, ref}]
	if t == nil {
		t = &task{checker: c.evidence.newChecker(c.Job), ref: ref}
		t.key, t.schedules = ref.Key, c.schedules
		for verb, orders := range c.orders { // those for the whole job
			t.orders[verb] = slices.Clip(orders)
		}
		f.tasks, f.byID[taskID{c.Name, ref}] = append(f.tasks, t), t
	}
	return t
}

func (f *forest) flow(t *task, id string, fire job.Time) *flow {
	if i := slices.IndexFunc(t.flows, func(fl *flow) bool { return fl.id == id }); i >= 0 {
		return t.flows[i]
	}
	fl := &flow{checker: t.checker, task: t, id: id, run: Run{Fire: fire, Count: 1}}
	if f.byRun[id] != nil || id == "" {
		t.report(Identity, fl.run, "its runId %q is empty, or is also that of another key or a shard", id)
	}
	t.flows, f.flows = append(t.flows, fl), append(f.flows, fl)
	f.byRun[id] = fl
	return fl
}

// link sorts what was gathered, and joins children to their parents.
func (f *forest) link() {
	for _, fl := range f.flows {
		slices.SortStableFunc(fl.calls, func(a, b *Call) int { return cmp.Compare(a.Fence, b.Fence) })
		if fl.task != nil {
			fl.sortEntries()
		}
		fl.divide()
	}
	slices.SortStableFunc(f.flows, func(a, b *flow) int { return cmp.Compare(a.id, b.id) })
	f.tasks = slices.SortedFunc(maps.Values(f.byID), func(a, b *task) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ref.Parent, b.ref.Parent), cmp.Compare(a.key, b.key))
	})
	for _, t := range f.tasks {
		slices.SortStableFunc(t.requests, func(a, b *TaskOrder) int { return a.Asked.Compare(b.Asked) })
		slices.SortFunc(t.flows, func(a, b *flow) int {
			return cmp.Or(cmp.Compare(a.firstFence(), b.firstFence()), cmp.Compare(a.id, b.id))
		})
		if parent := f.byRun[t.ref.Parent]; parent != nil && t.ref.Parent != "" {
			parent.children = append(parent.children, t)
			for _, fl := range t.flows {
				fl.parent = parent
			}
		}
	}
}

// sortEntries puts a task's outcomes in order. One that has no fence accounts for no more calls than the one before it.
func (fl *flow) sortEntries() {
	slices.SortStableFunc(fl.entries, func(a, b *Entry) int { return cmp.Compare(a.Recorded, b.Recorded) })
	for i, e := range fl.entries {
		if i > 0 && e.Fence == 0 {
			fl.entries[i] = new(*e)
			fl.entries[i].Fence = fl.entries[i-1].Fence
		}
	}
}

// divide deals the calls and outcomes to rounds.
func (fl *flow) divide() {
	rest := fl.calls
	for _, e := range fl.entries {
		n := e.accountsFor(rest)
		fl.addToRounds(rest[:n], e)
		rest = rest[n:]
	}
	if len(rest) > 0 {
		fl.addToRounds(rest, nil)
	}
}

// addToRounds adds some calls, and their outcome if they have one, to the last round or to a new one.
func (fl *flow) addToRounds(calls []*Call, e *Entry) {
	if len(fl.rounds) == 0 || !fl.continues(fl.rounds[len(fl.rounds)-1], calls, e) {
		fl.rounds = append(fl.rounds, &round{})
	}
	r := fl.rounds[len(fl.rounds)-1]
	r.calls = append(r.calls, calls...)
	if e != nil {
		r.entries = append(r.entries, e)
	}
}

// continues reports whether the calls and the outcome that come next belong to r:
// an operator has let a held run go on, or has given it another outcome.
func (fl *flow) continues(r *round, calls []*Call, e *Entry) bool {
	switch last := r.outcome(); {
	case len(calls) == 0 && e.Resolved:
		return true
	case !last.Held || !fl.ordered(fl.run, api.Resolve):
		return false
	default:
		return len(calls) == 0 || calls[0].Step > 0 || (calls[0].Attempt > last.Attempt && last.Step == 0 && calls[0].Source != job.FromRerun) ||
			text(calls[0].Checkpoint) != text(nil)
	}
}

// outcome is the one that stands, or nil while the round has calls that none accounts for.
func (r *round) outcome() *Entry {
	if n := len(r.entries); n > 0 && (len(r.calls) == 0 || r.calls[len(r.calls)-1].Fence <= r.entries[n-1].Fence) {
		return r.entries[n-1]
	}
	return nil
}

// outcome is that of the run's last round, or nil if it has not ended.
func (fl *flow) outcome() *Entry {
	if len(fl.rounds) == 0 {
		return nil
	}
	return fl.rounds[len(fl.rounds)-1].outcome()
}

func (fl *flow) firstFence() int64 {
	if len(fl.calls) == 0 {
		return 0
	}
	return fl.calls[0].Fence
}

// made gives the run that the answer to an Add or a Put promised for its input, unless it has a cron.
func (o *TaskOrder) made() (runID string, at job.Time) {
	switch a, input := &o.Answer, text(o.Request.Input); {
	case o.Unsure || (o.Verb != Add && o.Verb != Put) || o.Request.Cron != "":
	case a.Replacement != nil && text(a.Replacement.Input) == input:
		return a.Replacement.RunID, job.At(a.Replacement.ScheduledAt)
	case text(a.Input) == input:
		return a.RunID, job.At(a.ScheduledAt)
	}
	return "", 0
}

// plain is the order as the checks that tasks share with shards read it.
func (o *TaskOrder) plain() *Order {
	return &Order{Verb: o.Verb, Action: o.Action, Asked: o.Asked, Done: o.Done, Unsure: o.Unsure}
}

func (c *Call) ref() api.TaskRef {
	if c.Parent == nil {
		return api.TaskRef{Key: c.Key}
	}
	return api.TaskRef{Key: c.Key, Parent: c.Parent.RunID}
}

func (e *Entry) ref() api.TaskRef { return api.TaskRef{Key: e.Key, Parent: e.Parent} }
