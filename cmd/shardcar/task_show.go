package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// quoteKey puts quotes around a key that could not be read off the screen without them.
func quoteKey(key string) string {
	if quoted := strconv.Quote(key); quoted[1:len(quoted)-1] != key || strings.Contains(key, " ") {
		return quoted
	}
	return key
}

// moment writes a time with its distance from now.
func (c *cli) moment(t time.Time) string {
	switch d := t.Sub(c.now()); {
	case t.IsZero():
		return ""
	case d > 100*365*24*time.Hour:
		return stamp(t)
	case d > 0:
		return c.upcoming(t)
	default:
		return fmt.Sprintf("%s (%s ago)", stamp(t), roughly(-d))
	}
}

// describeState says in a few words where a task stands.
func (c *cli) describeState(task *api.Task) string {
	text := string(task.State)
	switch {
	case task.State == api.TaskScheduled && task.ScheduledAt.After(c.now()):
		text += " for " + c.moment(task.ScheduledAt)
	case task.State == api.TaskScheduled:
		text += ", and due"
	}
	if task.Replacement != nil {
		text += "; the new run follows the one that is under way"
	}
	return text
}

// describeWait says what a run waits for, and since when. reason is the sidecar's own wording.
func (c *cli) describeWait(reason string, w *api.Workflow, notBefore time.Time) string {
	awaited := map[job.Await]string{job.AwaitChildren: "its children", job.AwaitSignal: "a signal"}[w.Await]
	switch {
	case awaited != "" && (reason == "" || strings.HasPrefix(reason, awaited+",")):
		return awaited + prefixed(", since ", c.moment(w.AwaitSince)) + prefixed(", at most until ", c.moment(w.AwaitUntil))
	case notBefore.After(c.now()) && strings.HasSuffix(reason, stamp(notBefore)):
		return strings.TrimSuffix(reason, stamp(notBefore)) + c.moment(notBefore)
	}
	return reason
}

func lastError(setbacks []api.Setback) string {
	if len(setbacks) == 0 {
		return ""
	}
	return "last error: " + clip(setbacks[len(setbacks)-1].Error, wideCell)
}

func (c *cli) showTask(name string, n *node) {
	task := &n.Task
	t := table{{"Task", quoteKey(task.Key) + " of job " + name}, {"State", join(", ", string(task.State), textIf(task.Cancelling, "cancelling"),
		textIf(task.Resolved, "resolved by an operator"))}}
	t.addIfSet("Waits for", c.describeWait(task.Waiting, &task.Workflow, task.NotBefore))
	t.add("Run", task.RunID)
	if p := task.Parent; p != nil {
		t.add("Parent", join(" ", "run", p.RunID, textIf(p.Key != "", "of task "+quoteKey(p.Key)), "in job", p.Job))
	}
	t.addIfSet("Schedule", textIf(task.Cron != "", describeSchedule(task.Cron, task.TimeZone)))
	t.addIfSet("Scheduled", c.moment(task.ScheduledAt))
	t.addIfSet("Priority", textIf(task.Priority != job.DefaultPriority, strconv.Itoa(task.Priority)))
	t.addIfSet("Input", clipJSON(task.Input))
	if !task.StartedAt.IsZero() {
		t.add("Started", c.moment(task.StartedAt))
		t.addIfSet("Step", textIf(task.Step > 0, strconv.Itoa(task.Step)))
		t.addIfSet("Attempt", textIf(task.Attempt > 0, join(", on ", strconv.Itoa(task.Attempt), task.Instance)))
	}
	t.addIfSet("Checkpoint", clipJSON(task.Checkpoint))
	for _, s := range task.Setbacks {
		if len(task.Setbacks) == 1 && s.Error == task.Error {
			break // it is shown below
		}
		t.add("Failed call", fmt.Sprintf("%s on %s: %s", stamp(s.At), s.Instance, clip(s.Error, wideCell)))
	}
	t.addIfSet("Signals to take", listNames(task.Signals))
	if r := task.Replacement; r != nil {
		t.add("Followed by", join(", ", "a replacement", r.Cron, c.moment(r.ScheduledAt), clipJSON(r.Input)))
	}
	t.addIfSet("Last outcome", textIf(!task.State.Ended(), string(task.LastOutcome)))
	t.addIfSet("Ended", c.moment(task.EndedAt))
	t.addIfSet("Result", join(" ", clipJSON(task.Result), textIf(task.ResultCut, "(the reply was over 16 KiB, and was cut)")))
	t.addIfSet("Error", clip(task.Error, 2*wideCell))
	t.addIfSet("Unread signals", listNames(task.UnreadSignals))
	t.addIfSet("Trace", task.TraceID)
	t.addIfSet("Children", tally(n.States))
	c.table(t)
	c.showFamily(&n.family)
	c.suggestForTask(name, task)
}

func clipJSON(value []byte) string {
	return textIf(string(value) != "null", clip(string(value), wideCell))
}

func listNames(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = strconv.Quote(name)
	}
	return clip(strings.Join(quoted, ", "), wideCell)
}

// taskDetail is what a row of a table says about a task beside its state.
func (c *cli) taskDetail(task *api.Task) string {
	if task.State.Ended() {
		return join("; ", textIf(task.Cancelling, "cancelling"), clip(task.Error, wideCell), clip(clipJSON(task.Result), narrowCell))
	}
	wait := c.describeWait(task.Waiting, &task.Workflow, task.NotBefore)
	return join("; ", textIf(task.Cancelling, "cancelling"), textIf(wait != "", "waits for "+wait),
		textIf(task.Cron != "", describeSchedule(task.Cron, task.TimeZone)), cmp.Or(lastError(task.Setbacks), clip(task.Error, wideCell)))
}

func (c *cli) showTasks(list api.TaskList) {
	if len(list.Tasks) == 0 {
		c.say("There is no such task.")
		return
	}
	t := table{{"KEY", "PARENT", "STATE", "SCHEDULED", "ATTEMPT", "DETAIL"}}
	for i := range list.Tasks {
		task := &list.Tasks[i]
		t.add(quoteKey(task.Key), refOf(task).Parent, string(task.State), stamp(task.ScheduledAt),
			textIf(task.Attempt > 0, strconv.Itoa(task.Attempt)), c.taskDetail(task))
	}
	c.table(t)
	if list.Next != "" {
		c.say("\nThere may be more: raise --limit, or narrow them with --state, --prefix and --parent.")
	}
}

func (c *cli) showCancelled(task *api.Task) {
	key := quoteKey(task.Key)
	switch {
	case task.State.Ended() && task.State != api.TaskState(job.Cancelled):
		c.say("Task %s had ended already: %s.", key, string(task.State))
	case task.Begun != nil && !*task.Begun:
		c.say("Cancelled task %s. No call was sent, and none will be.", key)
	default:
		c.say("Cancelled task %s. A call had been sent, so the app may have done some of the work, or may still be doing it.", key)
	}
	if task.Cancelling {
		c.say("The cancel is stored, and has yet to reach its open call or its descendants.")
	}
}

// taskArgs gives the words of a task command for one task.
func taskArgs(verb, name string, task *api.Task, flags ...string) []string {
	if task.Parent != nil {
		flags = append(flags, "--parent", task.Parent.RunID)
	}
	if strings.HasPrefix(task.Key, "-") {
		return slices.Concat([]string{"task", verb}, flags, []string{"--", name, task.Key})
	}
	return append([]string{"task", verb, name, task.Key}, flags...)
}

func (c *cli) suggestForTask(name string, task *api.Task) {
	switch {
	case task.State == api.TaskHeld:
		c.suggest("Find out whether it did its work. If it did", taskArgs("resolve", name, task, "--as", "succeeded")...)
		c.suggest("If it did not", taskArgs("resolve", name, task, "--as", "retry")...)
	case isFailure(job.Outcome(task.State)) && !task.Resolved:
		c.suggest("To run it again", taskArgs("rerun", name, task)...)
	}
}

// describeTasks gives the rows of a task job's status.
func (c *cli) describeTasks(t *table, s *api.JobStatus) {
	n := s.Tasks
	t.add("Tasks", fmt.Sprintf("%d open, of at most %d; %d ended and kept", n.Open, n.Limit, n.Ended))
	t.add("Backlog", join("; ", fmt.Sprint(n.Backlog, " due or running"), textIf(!n.OldestDue.IsZero(), "the oldest to start was due at "+c.moment(n.OldestDue))))
	t.addIfSet("Waiting", textIf(n.Waiting > 0, count(n.Waiting, "task")+", for children or a signal"))
	t.addIfSet("Held", textIf(n.Held > 0, count(n.Held, "task")))
	t.add("Results kept", "for "+roughly(n.Retention.D()))
}

func (c *cli) suggestForTaskJob(s *api.JobStatus) {
	if s.Tasks.Held > 0 {
		c.suggest("To see the held tasks", "task", "list", s.Name, "--state", string(api.TaskHeld))
	}
	if s.Health == api.Failing {
		c.suggest("To see the tasks that wait for a retry", "task", "list", s.Name, "--state", string(api.TaskWaiting))
	}
	if s.Health == api.Failing || s.Health == api.Gaps {
		c.suggest("To see what did not succeed, and why", "audit", s.Name)
	}
}
