package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/testbed"
)

// carried gives a field of a call's payload as it was sent.
func carried(c call, field string) string {
	var payload map[string]json.RawMessage
	_ = json.Unmarshal([]byte(c.Body), &payload) // the app has read it already
	return string(payload[field])
}

func forKey(key string) filter {
	return func(c call) bool { return carried(c, "key") == string(job.Marshal(key)) }
}

func submit(p *pod, requests ...job.TaskRequest) []api.Task {
	p.T.Helper()
	tasks, err := p.API.AddTasks(p.T.Context(), "billing", requests)
	check(p.T, err)
	return tasks
}

func awaitGaps(p *pod, n int) (gaps []api.Run) {
	p.T.Helper()
	testbed.Eventually(p.T, fmt.Sprint("the audit has ", n, " gaps"), func() bool {
		audit, err := p.API.Audit(p.T.Context(), "billing", api.AuditQuery{Page: api.Page{Limit: api.MaxPage}})
		check(p.T, err)
		gaps = audit.Tasks.Gaps
		return len(gaps) == n
	})
	return gaps
}

func TestEveryCallOfATriggersFireCarriesItsInputAfterARestartToo(t *testing.T) {
	onBoth(t, func(t *testing.T, c *cluster) {
		const input = `{"id":9007199254740993,"note":"<b>\u0000💳"}`
		c.App.Answer(refuse(ofShard(1)))
		a := c.Start("a", "JOB_SHARDS=2", "JOB_BEFORE_PATH=/before", "JOB_AFTER_PATH=/after")
		a.Exits(1, "trigger", "billing", "--input", input, "--wait")
		a.Restart()
		c.App.Answer(succeed)
		a.Do("rerun", "billing", "--wait")
		inputs := func(calls []call) []string { return each(calls, func(c call) string { return carried(c, "input") }) }
		same(t, "the inputs of two shards, one rerun and four hooks", inputs(c.App.Calls()), slices.Repeat([]string{input}, 7))
		a.Do("trigger", "billing", "--wait")
		if got := inputs(c.App.Calls()[7:]); slices.Contains(got, input) {
			t.Errorf("the next fire has the inputs %q", got)
		}
	})
}

func TestFailedTasksAreListedAlertedAuditedAndRerunByKey(t *testing.T) {
	onBoth(t, func(t *testing.T, c *cluster) {
		alerts, past := startInbox(t, http.StatusOK), job.At(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC))
		c.App.Answer(refuse(func(c call) bool { return forKey("Order ")(c) || forKey("💳\x00")(c) }))
		a := c.Start("a", "JOB_TASKS=true", "ALERT_URL="+alerts.url)
		submit(a, job.TaskRequest{Key: "timer", After: job.Duration(1000 * time.Hour)})
		_, err := a.API.CancelTask(t.Context(), "billing", api.TaskRef{Key: "timer"})
		check(t, err)
		submit(a, job.TaskRequest{Key: "order", At: past}, job.TaskRequest{Key: "Order ", At: past}, job.TaskRequest{Key: "💳\x00", At: past})

		same(t, "the run that ended first", a.AwaitRuns("billing", 4)[3].Key, "timer")
		runs := decoded[api.RunList](a, "runs", "billing", "--key", "Order ").Runs
		same(t, "one key's runs", each(runs, func(r api.Run) string { return r.RunID + string(r.Outcome) }), []string{c.App.Calls(forKey("Order "))[0].RunID + "failed"})
		mentions(t, a.Exits(1, "audit", "billing"), "4 runs: 2 failed, 1 cancelled, 1 succeeded", "Order", "refused")
		awaitHealth(a, "billing", api.Gaps)
		mentions(t, alerts.await(t, "2 runs failed"), `"Order "`, `"💳\u0000"`)

		a.Exits(1, "rerun", "billing", "--wait")
		c.App.Answer(func(c call) (int, string) {
			time.Sleep(200 * time.Millisecond) // so that a command which did not wait would be found out
			return succeed(c)
		})
		mentions(t, a.Do("audit", "billing", "--rerun", "--wait"), "Done")
		mentions(t, a.Do("audit", "billing"), "No gaps", "3 succeeded")
		awaitHealth(a, "billing", api.Healthy)
		same(t, "the calls of the task that succeeded", len(c.App.Calls(forKey("order"))), 1)
	})
}

func TestTheFailedFiresOfCronTasksThatShareAScheduleAreRerunWithTheirWindows(t *testing.T) {
	c := newCluster(t, "JOB_TASKS=true", missNothing)
	a, keys := c.Start("a"), []string{"a", "b", "c"}
	var requests []job.TaskRequest
	for _, key := range keys {
		requests = append(requests, job.TaskRequest{Key: key, Cron: "* * * * * ?"})
	}
	c.App.Answer(refuse(func(sent call) bool { // each key's second and third fire
		n := len(c.App.Calls(func(other call) bool { return carried(other, "key") == carried(sent, "key") }))
		return n == 2 || n == 3
	}))
	submit(a, requests...)
	awaitGaps(a, 6)
	for _, key := range keys {
		c.App.Await(5, forKey(key))
	}
	mentions(t, a.Do("rerun", "billing", "--wait"), "6 runs")
	for _, rerun := range c.App.Await(6, from("rerun")) {
		first := c.App.Calls(func(c call) bool { return c.RunID == rerun.RunID })[0]
		same(t, "a rerun's window", []string{stamp(rerun.Previous), stamp(rerun.Fire)}, []string{stamp(first.Previous), stamp(first.Fire)})
	}
	awaitGaps(a, 0)
}

func TestAResolveOfATaskJobLeavesWhatIsBeingRerunOrFailedSinceItsSenderLooked(t *testing.T) {
	c := newCluster(t, "JOB_TASKS=true", "JOB_CONCURRENCY=4")
	release := make(chan struct{})
	c.App.Answer(func(c call) (int, string) {
		if c.Source == "rerun" {
			c.Await(release)
		}
		return http.StatusBadRequest, "refused"
	})
	a := c.Start("a")
	submit(a, job.TaskRequest{Key: "rerun"}, job.TaskRequest{Key: "replaced"}, job.TaskRequest{Key: "plain"})
	awaitGaps(a, 3)
	_, err := a.API.ActOnTask(t.Context(), "billing", api.TaskRef{Key: "rerun"}, api.Rerun, api.Action{})
	check(t, err)
	_, err = a.API.PutTask(t.Context(), "billing", job.TaskRequest{Key: "replaced", After: job.Duration(time.Hour)})
	check(t, err)
	looked := time.Now()
	submit(a, job.TaskRequest{Key: "late", After: job.Duration(10 * time.Millisecond)})
	awaitGaps(a, 4)

	mentions(t, a.Do("resolve", "billing", "--as", "succeeded", "--from", "1h", "--seen-at", stamp(looked)), "closed 2 failed runs")
	left := each(awaitGaps(a, 2), func(r api.Run) string { return r.Key })
	same(t, "the gaps that are left", strings.Join(left, " "), "rerun late")
	close(release)
}

func TestTimersThatAreOnlyAboutToBeDueKeepNoOtherTaskFromAFreeSlot(t *testing.T) {
	c := newCluster(t, "JOB_TASKS=true", "JOB_CONCURRENCY=1", "JOB_FAILOVER=false")
	a := c.Start("a")
	const timers, apart = 300, 180 * time.Millisecond
	requests := make([]job.TaskRequest, timers)
	for i := range requests {
		requests[i] = job.TaskRequest{Priority: job.FirstPriority, After: job.Duration(time.Duration(i) * apart)}
	}
	submit(a, requests...)
	submit(a, job.TaskRequest{Key: "ordinary"})
	c.App.Await(1, forKey("ordinary"))
	if n := len(c.App.Calls()); n >= timers {
		t.Errorf("the task waited for all %d timers", n-1)
	}
}

func TestAPauseLosesNoSignalOfARunThatHasNotBeenSent(t *testing.T) {
	c := newCluster(t, "JOB_CRON=@every 2s", "JOB_SHARDS=2", "JOB_CONCURRENCY=1", "JOB_MISFIRE=skip")
	release := make(chan struct{})
	c.App.Answer(func(c call) (int, string) {
		if c.Await(release); c.Step == 0 {
			return http.StatusOK, `{"continue": true, "await": "signal", "after": "1ms"}`
		}
		return succeed(c)
	})
	a := c.Start("a")
	unsent := 1 - c.App.Await(1)[0].Item
	testbed.Eventually(t, "the other shard's run takes a signal", func() bool {
		_, err := a.API.SignalShards(t.Context(), "billing", api.SignalRequest{Name: "approve", Shards: job.SetOf(unsent)})
		return err == nil
	})
	a.Do("pause", "billing")
	close(release)
	a.AwaitRuns("billing", 1)
	same(t, "its calls during the pause", len(c.App.Calls(ofShard(unsent))), 0)
	a.Do("resume", "billing")
	mentions(t, carried(c.App.Await(2, ofShard(unsent))[1], "signals"), "approve")
}
