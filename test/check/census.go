package check

import (
	"strings"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// A Census is what the API said of a task job, after the last call and order, while no task was changing.
type Census struct {
	Counts  api.TaskCounts
	Tasks   []api.Task
	Expired time.Time // whatever had ended before then must be gone
	Rows    []string  // what the registry holds for the job's tasks, if the driver can see that
}

// checkCensus compares a job's counts with its tasks, and its tasks with their history.
func (f *forest) checkCensus(c *checker) {
	census := c.Census
	var counted api.TaskCounts
	listed := map[string]bool{}
	for i := range census.Tasks {
		t := &census.Tasks[i]
		switch {
		case t.State.Ended():
			counted.Ended++
		case t.Await != "":
			counted.Waiting++
		default:
			counted.Open++
		}
		if t.State == api.TaskHeld {
			counted.Held++
		}
		if listed[t.RunID] {
			c.report(Doubled, Run{}, "this task is listed twice: %s", job.Marshal(t))
		}
		listed[t.RunID] = true
		if t.Replacement != nil {
			listed[t.Replacement.RunID] = true
		}
		f.checkListed(c, t)
	}
	got := census.Counts
	if got.Open != counted.Open || got.Waiting != counted.Waiting || got.Held != counted.Held || got.Ended != counted.Ended || got.Backlog != 0 {
		c.report(Leak, Run{}, "its counts are %s, but it has %d open tasks, %d waiting parents, %d held, %d ended and none due",
			job.Marshal(got), counted.Open, counted.Waiting, counted.Held, counted.Ended)
	}
	for _, fl := range f.flows {
		if fl.task != nil && fl.Name == c.Name && fl.outcome() == nil && !listed[fl.id] {
			fl.report(Lost, fl.run, "its run %.8s has no outcome, and is not listed", fl.id)
		}
	}
	if len(census.Tasks) == 0 && len(census.Rows) > 0 {
		c.report(Leak, Run{}, "it has no task, but %d rows: %.1000s", len(census.Rows), strings.Join(census.Rows, " "))
	}
}

func (f *forest) checkListed(c *checker, t *api.Task) {
	var e *Entry
	if fl := f.byRun[t.RunID]; fl != nil {
		e = fl.outcome()
	}
	switch ended := t.State.Ended(); {
	case t.Cancelling:
		c.report(Lost, Run{}, "the cancel of this task did not complete: %s", job.Marshal(t))
	case ended && t.Cron == "" && (e == nil || e.Outcome != job.Outcome(t.State)):
		c.report(Untrue, Run{}, "history does not have the outcome of this task: %s", job.Marshal(t))
	case ended && t.EndedAt.Before(c.Census.Expired) && !f.byRun[t.RunID].isKeptByAncestor(c.Census.Expired):
		c.report(Leak, Run{}, "this task is kept after its time: %s", job.Marshal(t))
	case !ended && t.Parent != nil && f.byRun[t.Parent.RunID] != nil && e == nil && f.byRun[t.RunID] == nil && f.byRun[t.Parent.RunID].cancelledHereOrAbove():
		c.report(Disobeyed, Run{}, "this task is open, though an ancestor was cancelled: %s", job.Marshal(t))
	}
}

// isKeptByAncestor reports whether the run descends from one whose outcome is still kept: a
// shard's, which lasts as long as the history has it, or a task's that had not ended by a time.
func (fl *flow) isKeptByAncestor(expired time.Time) bool {
	if fl == nil || fl.parent == nil {
		return false
	}
	above := fl.parent
	end := above.outcome()
	return above.task == nil || end == nil || end.Recorded >= job.At(expired) || above.isKeptByAncestor(expired)
}
