package main

import (
	"strings"
	"testing"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

func taskAudit(next string, keys ...string) api.Audit {
	page := api.Audit{Totals: map[string]int{"succeeded": 5, "failed": len(keys)}, Next: next, Tasks: &api.TaskAudit{}}
	for _, key := range keys {
		page.Tasks.Gaps = append(page.Tasks.Gaps, api.Run{Key: key, ScheduledAt: at("2020-01-01T00:00:00Z"), Outcome: job.Failed, Attempt: 25, Reason: "declined"})
	}
	return page
}

func withTasks(counts api.TaskCounts) api.JobStatus {
	return api.JobStatus{JobSummary: api.JobSummary{Tasks: &counts}}
}

func TestTheAuditOfATaskJobListsGapsOfAnyAgeByKey(t *testing.T) {
	first := taskAudit("more", "order-7")
	first.Totals["failed"]++
	s, environ := scripted(t, taskAudit(""), withTasks(api.TaskCounts{Open: 3}), first, taskAudit("", "a\x1b[2J"))
	same(t, shardcar(t, environ, "audit", "expire").expect(1).out, `The history of expire has 7 runs: 5 succeeded, 2 failed.

KEY       SCHEDULED             STATE   ATTEMPT  REASON
order-7   2020-01-01T00:00:00Z  failed  25       declined
a\x1b[2J  2020-01-01T00:00:00Z  failed  25       declined

Still to end, and not counted: 3 tasks.

To run the gaps again:
  shardcar rerun expire --from 2020-01-01T00:00:00Z --to 2020-01-01T00:00:00Z
`)
	same(t, s.questions()[2][1].(api.AuditQuery).From.IsZero(), true)
}

func TestTheAuditOfATaskJobSaysNoGapsOnlyIfThereAreNone(t *testing.T) {
	lost, elsewhere := taskAudit(""), taskAudit("")
	lost.Lost, elsewhere.Tasks.Elsewhere = 2, 1
	for name, c := range map[string]struct {
		counts api.TaskCounts
		page   api.Audit
		status int
		text   string
	}{
		"timers that wait": {api.TaskCounts{Open: 9}, taskAudit(""), 0, "No gaps"},
		"a held task":      {api.TaskCounts{Held: 1}, taskAudit(""), 1, "1 held task"},
		"a late task":      {api.TaskCounts{OldestDue: night()}, taskAudit(""), 1, "has not started"},
		"pruned gaps":      {api.TaskCounts{}, lost, 1, "dropped 2 runs"},
		"an older gap":     {api.TaskCounts{}, elsewhere, 0, "1 gap outside this period"},
	} {
		_, environ := scripted(t, c.page, withTasks(c.counts), c.page)
		out := shardcar(t, environ, "audit", "expire", "--from", "1h").expect(c.status).out
		if !strings.Contains(out, c.text) || strings.Contains(out, "No gaps") != (c.text == "No gaps") {
			t.Errorf("with %s:\n%s", name, out)
		}
	}
}

func TestARerunThatLeavesOutEveryGapOfATaskJobDoesNotExit0(t *testing.T) {
	nothing, tasks := api.Receipt{Message: "nothing to rerun"}, withTasks(api.TaskCounts{})
	gap, forgotten := taskAudit("", "order-7"), api.Errorf(api.NotFound, "no such task")
	_, environ := scripted(t, nothing, tasks, tasks, gap, forgotten, tasks, gap)
	shardcar(t, environ, "rerun", "expire", "--wait").expect(1, "Done: 1 gap left.")

	_, environ = scripted(t, nothing, tasks, tasks, taskAudit(""), tasks, taskAudit(""))
	shardcar(t, environ, "rerun", "expire", "--wait").expect(0, "Done: 0 gaps left.")

	_, environ = scripted(t, nothing, api.JobStatus{})
	same(t, shardcar(t, environ, "rerun", "billing", "--wait").expect(0).out, "nothing to rerun\n")
}
