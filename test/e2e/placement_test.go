package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/testbed"
	"github.com/shardcar/shardcar/test/rig"
)

func toPath(path string) filter { return func(c call) bool { return c.Request.URL.Path == path } }

func TestTheAppDealsTheShardsByLabelAndABadAnswerStopsNoRun(t *testing.T) {
	c := newCluster(t, "JOB_SHARDS=4", "JOB_STRATEGY=app", "JOB_ASSIGN_PATH=/assign")
	var broken atomic.Bool
	c.App.Answer(func(call call) (int, string) {
		if !toPath("/assign")(call) {
			return succeed(call)
		}
		if broken.Load() {
			return call.Await(nil)
		}
		var question struct{ Instances []struct{ ID, Label string } }
		check(t, json.Unmarshal([]byte(call.Body), &question))
		shards := map[string][]int{}
		for _, instance := range question.Instances {
			shards[instance.ID] = map[string][]int{"big": {0, 1, 2}, "small": {3}}[instance.Label]
		}
		return http.StatusOK, string(job.Marshal(map[string]any{"assignments": shards}))
	})
	a, _ := c.Start("a", "LABEL=small"), c.Start("b", "LABEL=big")
	a.AwaitShares("a:1 b:3")
	mentions(t, a.Do("status", "billing"), "b (big)")

	broken.Store(true)
	c.Start("c")
	awaitHealth(a, "billing", api.Failing)
	a.Do("trigger", "billing", "--wait")
	broken.Store(false)
	a.AwaitShares("a:1 b:3 c:0")
	awaitHealth(a, "billing", api.Healthy)
}

func TestEachInstanceCallsItsHooksAroundItsShardsAndTheirFailureStopsNone(t *testing.T) {
	c := newCluster(t, "JOB_SHARDS=6", "JOB_CONCURRENCY=2", "JOB_INSTANCE_BEFORE_PATH=/open", "JOB_INSTANCE_AFTER_PATH=/close", quickRetries)
	c.App.Answer(func(call call) (int, string) {
		if call.Hook == "instance-before" || (call.Item == 0 && call.Attempt == 1) {
			return http.StatusInternalServerError, "no"
		}
		return succeed(call)
	})
	a, _ := c.Start("a"), c.Start("b")
	a.AwaitShares("a:3 b:3")
	a.AwaitMetrics(`instance_hook_failures_total{job_name="billing"} 0`)
	a.Do("trigger", "billing", "--wait")
	c.App.Await(2, toPath("/close"))
	for _, name := range []string{"a", "b"} {
		calls := c.App.Calls(on(name))
		shards, last := slices.Compact(items(calls[1:len(calls)-1])), calls[len(calls)-1]
		same(t, "the first and the last call", []string{calls[0].Hook, last.Hook}, []string{"instance-before", "instance-after"})
		for _, hook := range []call{calls[0], last} {
			mentions(t, hook.Body, `"shardingItems":`+string(job.Marshal(shards)))
		}
	}
	a.AwaitMetrics(`instance_hook_failures_total{job_name="billing"} 1`)
	same(t, "health", a.Status("billing").Health, api.Healthy)
}

func TestARunThatTheAppSkipsIsNoGapAndGivesItsWindowToTheNext(t *testing.T) {
	for name, skips := range map[string]filter{"shard": ofShard(1), "before hook": ofHook("before")} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, "JOBS_FILE="+writeFile(t, "jobs:\n- {name: billing, shards: 2, before_path: /before, after_path: /after, then: [report]}\n- {name: report}\n"), "JOB_NAME=")
			var holiday atomic.Bool
			c.App.Answer(func(call call) (int, string) {
				if holiday.Load() && skips(call) {
					call.ReplyHeader.Set("Shardcar-Skip", "bank holiday")
				}
				return succeed(call)
			})
			a := c.Start("a")
			trigger := func() time.Time { return decoded[api.Receipt](a, "trigger", "billing", "--wait").ScheduledAt }
			first := trigger()
			holiday.Store(true)
			skipped := trigger()
			holiday.Store(false)
			last := trigger()

			same(t, "the next window", c.App.Calls(ofJob("billing"), ofShard(1), at(last))[0].Previous, first)
			c.App.Await(1, ofJob("report"), at(last))
			same(t, "THEN for the skipped fire", len(c.App.Calls(ofJob("report"), at(skipped))), 0)
			mentions(t, a.Do("runs", "billing", "--outcome", "skipped"), "bank holiday")
			mentions(t, a.Do("audit", "billing"), "No gaps", "skipped on purpose")
			mentions(t, a.Do("rerun", "billing", "--from", stamp(first)), "nothing to rerun")
			same(t, "health", a.Status("billing").Health, api.Healthy)
			a.Do("rerun", "billing", "--at", stamp(skipped), "--shards", "1", "--wait")
			same(t, "the window of the rerun", c.App.Calls(ofJob("billing"), ofShard(1), from("rerun"))[0].Previous, skipped)
		})
	}
}

func TestDisablingAnInstanceStopsIts202Runs(t *testing.T) {
	c := newCluster(t, "JOB_HEARTBEAT_TIMEOUT=1m")
	c.App.Answer(func(call) (int, string) { return http.StatusAccepted, "" })
	a, _ := c.Start("a"), c.Start("b")
	a.AwaitStatus("billing", "both take shards", func(s api.JobStatus) bool { return s.InstanceCount == 2 })
	a.Do("trigger", "billing")
	first := c.App.Await(1)[0]
	a.Do("disable", "billing", first.Instance())
	a.AwaitStatus("billing", "the shard has moved", func(s api.JobStatus) bool { return s.Shards[0].Owner != first.Instance() && s.Shards[0].Owner != "" })
	first.WantAnswer(t, "heartbeat", "", http.StatusOK, `"stop":true`)
	first.WantAnswer(t, "fail", "", http.StatusOK, "")
	same(t, "it has moved", c.App.Await(2)[1].Instance() != first.Instance(), true)
}

func TestTasksShareTheClustersLimitsAndA429HoldsThemAllBack(t *testing.T) {
	const tasks, limit = 40, 2
	c := newCluster(t, "JOB_TASKS=true", fmt.Sprint("JOB_CLUSTER_CONCURRENCY=", limit), "JOB_RATE=50/s")
	var open, calls atomic.Int64
	var refusedAt atomic.Pointer[time.Time]
	c.App.Answer(func(call call) (int, string) {
		defer open.Add(-1)
		if n := open.Add(1); n > limit {
			t.Errorf("%d calls are open", n)
		}
		if calls.Add(1) == 10 {
			refusedAt.Store(new(time.Now()))
			call.ReplyHeader.Set("Retry-After", "5")
			return http.StatusTooManyRequests, "slow down"
		}
		time.Sleep(60 * time.Millisecond)
		return succeed(call)
	})
	a, _, _ := c.Start("a"), c.Start("b"), c.Start("c")
	status, body, err := rig.Try(t.Context(), http.MethodPost, a.URL("/v1/jobs/billing/tasks"), `{"tasks": [`+strings.Repeat("{},", tasks-1)+"{}]}")
	same(t, body, []any{status, err}, []any{http.StatusCreated, nil})
	testbed.Eventually(t, "every task has succeeded", func() bool { return a.Status("billing").Tasks.Ended == tasks })
	for _, call := range c.App.Calls() {
		if since := call.Arrived.Sub(*refusedAt.Load()); since > 3*time.Second && since < 5*time.Second { // the others need a moment to hear of it
			t.Errorf("%s sent a call %s after the 429", call.Instance(), since)
		}
	}
	same(t, "calls", calls.Load(), int64(tasks+1))
}
