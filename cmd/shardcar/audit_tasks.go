package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// taskFindings is every page of a task job's audit, with the tasks that have not ended.
type taskFindings struct {
	api.Audit
	Counts api.TaskCounts `json:"counts"`
	Rerun  *result        `json:"rerun,omitempty"`
}

// auditTasks audits a task job. A task may be dated at any time, so the period has only the ends that were given.
func (a *auditor) auditTasks(ctx context.Context, client *api.Client, name string, query api.AuditQuery) error {
	found, err := findTasks(ctx, client, name, query)
	if err != nil {
		return err
	}
	a.warn(found.Warning)
	if !a.json {
		a.showTaskFindings(name, query, found)
	}
	if gaps := found.Tasks.Gaps; a.rerun && len(gaps) > 0 {
		action := api.Action{From: gaps[0].ScheduledAt, To: gaps[len(gaps)-1].ScheduledAt, Definition: a.definition, Children: a.children}
		found.Rerun, err = a.ask(ctx, client, name, api.Rerun, action, a.how)
	}
	verdict := found
	if err == nil && found.Rerun != nil && a.how.wait {
		verdict, err = findTasks(ctx, client, name, query)
	}
	if err := cmp.Or(a.show(found, func() {}), err); err != nil || verdict.closed(query) {
		return err
	}
	return errReported
}

func findTasks(ctx context.Context, client *api.Client, name string, query api.AuditQuery) (*taskFindings, error) {
	// A task that ends between the two questions is then seen twice, and never missed.
	status, err := jobOverview(ctx, client, name)
	if err != nil {
		return nil, err
	}
	found := &taskFindings{Counts: *cmp.Or(status.Tasks, &api.TaskCounts{})}
	return found, pages(func(cursor string) (string, error) {
		query.Page = api.Page{Limit: auditPage, Cursor: cursor}
		page, err := client.Audit(ctx, name, query)
		tasks := cmp.Or(page.Tasks, &api.TaskAudit{})
		if cursor == "" {
			found.Audit = page
			found.Tasks, found.Next = tasks, ""
		} else {
			found.Tasks.Gaps = append(found.Tasks.Gaps, tasks.Gaps...)
		}
		return page.Next, err
	})
}

// awaitTaskGaps follows the rerun of a task job, and fails unless the period is then left with no gap.
func (c *cli) awaitTaskGaps(ctx context.Context, client *api.Client, name string, period api.AuditQuery) error {
	found, err := findTasks(ctx, client, name, period)
	if err == nil {
		err = c.awaitReruns(ctx, client, name, found.Tasks.Gaps)
	}
	if err == nil {
		found, err = findTasks(ctx, client, name, period)
	}
	if err != nil {
		return fmt.Errorf("lost track of the runs, which may go on: %w", err)
	}
	left := len(found.Tasks.Gaps) + found.Lost
	if !c.json {
		c.say("Done: %s left.", count(left, "gap"))
	}
	if left == 0 {
		return nil
	}
	if !c.json {
		c.suggest("To see why", append([]string{"audit"}, selection(name, api.Action{From: period.From, To: period.To})...)...)
	}
	return errReported
}

// awaitReruns returns once no task of these gaps is running one of them again, or has one waiting.
func (c *cli) awaitReruns(ctx context.Context, client *api.Client, name string, gaps []api.Run) error {
	isGap := map[string]bool{}
	for i := range gaps {
		isGap[gaps[i].RunID] = true
	}
	for i := range gaps {
		var other string // a cron task's run, which a rerun may be waiting behind
		for pause, answered := 10*time.Millisecond, c.now(); ; pause = min(2*pause, time.Second) {
			task, err := client.Task(ctx, name, api.TaskRef{Key: gaps[i].Key, Parent: gaps[i].Parent}, 0)
			if codeOf(err) == api.NotFound || err == nil && (task.State.Ended() || task.State == api.TaskHeld) {
				break
			}
			if err == nil && !isGap[task.RunID] {
				if other = cmp.Or(other, task.RunID); task.Cron == "" || task.State == api.TaskScheduled || task.RunID != other {
					break
				}
			}
			if err == nil {
				answered = c.now()
			} else if !transient(err) || c.now().Sub(answered) > outageTimeout {
				return err
			}
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(pause):
			}
		}
	}
	return nil
}

// late reports whether a task that may belong to the period is due and has not started.
func (f *taskFindings) late(query api.AuditQuery) bool {
	return !f.Counts.OldestDue.IsZero() && (query.To.IsZero() || !f.Counts.OldestDue.After(query.To))
}

func (f *taskFindings) closed(query api.AuditQuery) bool {
	return len(f.Tasks.Gaps)+f.Lost+f.Counts.Held == 0 && !f.late(query)
}

func (a *auditor) showTaskFindings(name string, query api.AuditQuery, found *taskFindings) {
	c, gaps, runs := a.cli, found.Tasks.Gaps, total(found.Totals)
	var period string
	if !query.From.IsZero() {
		period = " from " + stamp(query.From)
	}
	if !query.To.IsZero() {
		period += " up to " + stamp(query.To)
	}
	if period != "" {
		period = " of tasks scheduled" + period
	}
	c.say("The history of %s has %s%s%s.", name, count(runs, "run"), period, prefixed(": ", tally(found.Totals)))
	if found.closed(query) && found.Tasks.Elsewhere == 0 {
		c.say("No gaps among the runs that have ended.")
	}
	if len(gaps) > 0 {
		c.showTaskGaps(gaps)
	}
	c.showLost(name, found.Lost)
	if n := found.Tasks.Elsewhere; n > 0 {
		c.suggest("To see "+count(n, "gap")+" outside this period", "audit", name)
	}
	if n := found.Counts.Open + found.Counts.Waiting; n > 0 {
		c.say("\nStill to end, and not counted: %s.", count(n, "task"))
	}
	if found.late(query) {
		c.suggest("To see why a task that was due at "+stamp(found.Counts.OldestDue)+" has not started", "status", name)
	}
	if n := found.Counts.Held; n > 0 {
		c.suggest("To see "+count(n, "held task"), "task", "list", name, "--state", string(api.TaskHeld))
	}
	if len(gaps) > 0 && !a.rerun {
		c.suggest("To run the gaps again", append([]string{"rerun"}, selection(name, api.Action{From: gaps[0].ScheduledAt, To: gaps[len(gaps)-1].ScheduledAt})...)...)
	}
}

func (c *cli) showTaskGaps(gaps []api.Run) {
	hidden := max(len(gaps)-maxGapRows, 0)
	c.say("")
	if hidden > 0 {
		c.say("Left out: %s. --json has them all.", count(hidden, "earlier gap"))
	}
	t := table{{"KEY", "PARENT", "SCHEDULED", "UNTIL", "STATE", "ATTEMPT", "REASON"}}
	for _, run := range gaps[hidden:] {
		var attempt string
		if run.Outcome != job.Skipped {
			attempt = strconv.Itoa(run.Attempt)
		}
		t.add(run.Key, run.Parent, stamp(run.ScheduledAt), stamp(run.Until), string(run.Outcome), attempt, clip(run.Reason, wideCell))
	}
	c.table(t)
}
