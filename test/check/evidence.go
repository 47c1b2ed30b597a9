// Package check judges whether a cluster kept its promises. It reads only what
// the apps saw, what history says and what the driver asked for, so the same
// code judges a simulation and real processes.
//
// Times of type time.Time are true: they come from one clock that no fault touches.
package check

import (
	"encoding/json"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// Evidence is all that happened in one namespace. Its slices may be in any order,
// except for a job's revisions.
type Evidence struct {
	Jobs  []Job
	Calls []Call

	// Every fire and every order in (Since, Until] must be settled, with its hooks
	// and THEN. The rest is only checked for what it did, not for what is left to
	// do. Since is zero unless the registry lost its data.
	Since, Until job.Time

	// Skew is how far a working sidecar's clock may be from true time.
	Skew time.Duration
	// Slack is how late an app may notice that a call has begun or was hung up.
	Slack time.Duration
}

// A Job is what the driver expects of one job, and what history says of it.
type Job struct {
	Name      string
	Policy    job.Policy     // the same throughout
	Revisions []job.Revision // oldest first
	// Shapes, if given, are all that were ever declared. One of them must fit every call of a fire.
	Shapes  []job.Shape
	Orders  []Order
	History []Entry // each entry once

	Shutdowns []Shutdown

	// TaskOrders are the requests about single tasks, and the signals to shards.
	TaskOrders []TaskOrder
	// Retention is how long an ended task certainly keeps its key.
	Retention time.Duration
	Census    *Census // may be nil
}

// An Entry is a line of history.
type Entry struct {
	job.Entry
	Stored time.Time // a time by which it was stored; zero if none is known
}

// An Order is an operator's request, with its reply.
type Order struct {
	Verb        api.Verb
	Action      api.Action
	Receipt     api.Receipt
	Asked, Done time.Time
	// Unsure means that it ended in an error, and so may take effect or not, at any later time.
	Unsure bool
}

// A Call is a call that reached an app. Of job.Call, only what is in the payload is read.
type Call struct {
	job.Call
	MessageID string // its webhook-id; empty if it was not signed

	// End is when the app answered, or the call was hung up or broke; zero while
	// it is open. After a 202 it is when the app sent the last report that a
	// sidecar confirmed, if there was one.
	Start, End time.Time
	// Answer is what the app answered or finally reported, whether or not that
	// arrived: Done, Continue, Retry or Rejected. It is zero if the app said none of them.
	Answer job.AnswerKind
	// Accepted means that the sidecar got a 202 for "still running". A frozen one
	// may yet have hung up without reading it.
	Accepted bool
	// Checkpoints are those that the app gave, in order, in its answer or its
	// reports. The one at Confirmed-1 is the last that a sidecar said was stored.
	Checkpoints []json.RawMessage
	Confirmed   int
	// Frozen means that its sidecar stood still at some time between the claim and End.
	Frozen bool

	// Reply is the rest of what the app answered: a task's Result, and the Spawn,
	// Await, Wait and Deadline of a step.
	Reply job.Answer
}

// Kind names the promise that a Violation breaks.
type Kind string

// The kinds.
const (
	Lost       Kind = "lost"       // something owed has no outcome
	Doubled    Kind = "doubled"    // a second outcome that nobody asked for
	Unexpected Kind = "unexpected" // a run that no schedule, order or upstream job explains
	Untrue     Kind = "untrue"     // an outcome that what happened does not bear out
	Resent     Kind = "resent"     // a call after the outcome, or against the policy
	Overlap    Kind = "overlap"    // two current calls of a shard, or under two shard counts
	Fence      Kind = "fence"      // a fence that did not grow
	Identity   Kind = "identity"   // a runId or a webhook-id that changed or is shared
	Definition Kind = "definition" // one fire under two definitions
	Window     Kind = "window"     // windows that overlap, leave a hole or change
	Step       Kind = "step"       // a wrong step, attempt or checkpoint
	Hook       Kind = "hook"       // a hook out of turn, or told wrong outcomes
	Then       Kind = "then"       // a downstream fire lost or doubled
	Disobeyed  Kind = "disobeyed"  // a run that went on despite a cancel, a pause or a shutdown
	Replaced   Kind = "replaced"   // a task's input that ran though a later one was acknowledged
	Wait       Kind = "wait"       // a wait that ended too soon, or with the wrong results
	Signal     Kind = "signal"     // a signal lost, taken twice or out of order
	Limit      Kind = "limit"      // more calls than CLUSTER_CONCURRENCY or RATE allows
	Leak       Kind = "leak"       // something that is kept or counted after its time
)

// A Violation is a broken promise.
type Violation struct {
	Kind Kind
	Job  string
	Run  Run
	Text string
	Key  string // of a task
}

// A Run names a run within its job.
type Run struct {
	Fire  job.Time
	Item  int // job.GateItem for a hook
	Count int
	Hook  job.Hook
}

// Check returns the violations in ev, in a stable order.
func (ev *Evidence) Check() []Violation {
	checkers := ev.checkers()
	for _, c := range checkers {
		c.checkLimits()
		c.checkShutdowns()
		if c.Policy.Tasks {
			continue // each of its keys has a checker of its own
		}
		c.checkCalls()
		c.checkRuns()
		c.checkOwed()
		c.checkExecutions()
		c.checkKeptDefinitions()
		c.checkMessageIDs()
		c.checkWindows()
	}
	for _, c := range checkers {
		c.checkThen(checkers)
	}
	for _, t := range ev.checkTasks(checkers) {
		checkers = append(checkers, t.checker)
	}
	var found []Violation
	for _, c := range checkers {
		found = append(found, c.found...)
	}
	return found
}

// due reports whether what was owed or asked for at t must be settled.
func (ev *Evidence) due(t job.Time) bool { return ev.Since < t && t <= ev.Until }
