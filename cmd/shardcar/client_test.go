package main

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/testbed"
)

func TestEachCommandAsksForWhatWasTyped(t *testing.T) {
	for line, want := range map[string][]any{
		"trigger 订单 --id x --shards 0-2 --shards 7":                {"订单", api.Trigger, api.Action{ID: "x", Shards: job.SetOf(0, 1, 2, 7)}},
		"backfill j --id x --from 1h --again --definition current": {"j", api.Backfill, api.Action{ID: "x", From: at("2027-01-15T02:00:00Z"), Again: true, Definition: "current"}},
		"rerun j --id x --at 2027-01-15T02:00:00.123Z --shards 3":  {"j", api.Rerun, api.Action{ID: "x", At: at("2027-01-15T02:00:00.123Z"), Shards: job.SetOf(3)}},
		"cancel j --at 2027-01-15T02:00Z":                          {"j", api.Cancel, api.Action{At: at("2027-01-15T02:00:00Z")}},
		"pause j --shards 1":                                       {"j", api.Pause, api.Action{Shards: job.SetOf(1)}},
		"resume j":                                                 {"j", api.Resume, api.Action{}},
		"resolve j --as RETRY":                                     {"j", api.Resolve, api.Action{Outcome: "retry"}},
		"resolve j --outcome succeeded":                            {"j", api.Resolve, api.Action{Outcome: "succeeded"}},
		"edit j shard_parameters=0=a timeout=":                     {"j", map[string]string{"shard_parameters": "0=a", "timeout": ""}},
		"remove j":                                                 {"j", false},
		"remove j --force":                                         {"j", true},
		"disable j a@b%?":                                          {"j", "a@b%?", api.Disable},
		"enable j pod":                                             {"j", "pod", api.Enable},
		"shutdown j pod":                                           {"j", "pod", api.Shutdown},
	} {
		s, environ := scripted(t, api.Receipt{Message: "Done so."})
		same(t, shardcar(t, environ, strings.Fields(line)...).expect(0).out, "Done so.\n")
		same(t, s.questions(), [][]any{want})
		same(t, shardcar(t, environ, strings.Fields(line+" --json")...).expect(0).out, "{\n  \"message\": \"Done so.\",\n  \"runs\": 0\n}\n")
	}
}

func TestAWrongCommandLineExitsWith2AndAsksNothing(t *testing.T) {
	s, environ := scripted(t, api.Receipt{})
	for line, want := range map[string]string{
		"stauts":                         "status",
		"trigger":                        "JOB is missing",
		"trigger|":                       "JOB is empty",
		"cancel|j|3":                     `unexpected argument "3"`,
		"cancel|j|--shards|":             "names no shard",
		"cancel|j|--shards|7-3":          "range of shards",
		"cancel|j|--at|":                 "must be a time",
		"rerun|j|--from|01/02/2027":      "could be",
		"cancel|j|--shards|,":            "names no shard",
		"rerun|j|--again":                "unknown flag",
		"rerun|j|--definition|old":       "current",
		"next|@every 1 30s":              "space inside a number",
		"task|add|j|--cron|@every 1 30s": "space inside a number",
		"backfill|j":                     "needs --from",
		"resolve|j|--as|fine":            "retry",
		"disable|j":                      "INSTANCE is missing",
		"edit|j|cron=0|3":                "needs quotes",
		"edit|j|shards=1|shards=2":       "twice",
		"runs|j|--limit|0":               "at least 1",
		"audit|j|--wait":                 "needs --rerun",
		"status|--addr|http://u:p@h":     "no password",
	} {
		shardcar(t, environ, strings.Split(line, "|")...).expect(2, want)
	}
	same(t, len(s.questions()), 0)
}

func TestAFlagThatIsGivenEmptyIsRefused(t *testing.T) {
	s, environ := scripted(t, api.Errorf(api.Conflict, "it was asked"))
	for _, line := range []string{
		"trigger j --id", "rerun j --id", "backfill j --from 1h --id", "audit j --rerun --id", "signal j --id", "task rerun j k --id",
		"task add j k --replace --id", "task add j k --cron @daily --zone", "signal j --name", "runs j --key", "pause j --addr", "next @daily --zone",
	} {
		args := strings.Fields(line)
		shardcar(t, environ, append(args, "")...).expect(2, args[len(args)-1]+" is empty")
	}
	shardcar(t, environ, "trigger", "j", "--id", " ").expect(2, "--id is empty")
	same(t, len(s.questions()), 0)

	shardcar(t, environ, "pause", "j", "--reason", "").expect(1, "it was asked")
	shardcar(t, environ, "task", "list", "j", "--prefix", "").expect(1, "it was asked")
	shardcar(t, environ, "runs", "j", "--key", " ").expect(1, "it was asked")
}

func TestAFailureNamesItsRemedy(t *testing.T) {
	_, environ := scripted(t, api.Errorf(api.NotFound, "no such job"), api.Errorf(api.Invalid, "bad value"))
	shardcar(t, environ, "status", "j").expect(1, "shardcar: no such job")
	shardcar(t, environ, "edit", "j", "shards=0").expect(2, "bad value")
	shardcar(t, environ[:1], "status").expect(1, "Set SHARDCAR_TOKEN")
	shardcar(t, environ[:1], "health").expect(0, "ok")
	shardcar(t, environ, "health", "--addr", testbed.FreeAddr(t)).expect(1, "Is it running?")
}

func TestATimeWithoutAnOffsetIsInTheJobsZone(t *testing.T) {
	first, last := at("2026-12-19T16:00:00Z"), at("2026-12-20T15:59:59.999Z")
	for line, want := range map[string]api.Action{
		"backfill j --id x --from 2026/12/20 --to 2026-12-20":       {ID: "x", From: first, To: last},
		"resolve j --from 2026-12-20 --to 2026-12-20T15:59:59.999Z": {From: first, To: last},
		"cancel j --at 2026-12-20T00:00":                            {At: first},
		"cancel j --at 2020-01-01 --at 2026-12-19T16:00:00Z":        {At: first},
		"rerun j --id x --from yesterday --to 1h":                   {ID: "x", From: at("2027-01-13T16:00:00Z"), To: at("2027-01-15T02:00:00Z")},
	} {
		s, environ := scripted(t, api.JobStatus{JobSummary: api.JobSummary{TimeZone: "Asia/Shanghai"}}, api.Receipt{})
		shardcar(t, environ, strings.Fields(line)...).expect(0)
		same(t, s.questions()[1][2], want)
	}
	s, environ := scripted(t, api.JobStatus{JobSummary: api.JobSummary{Health: api.Damaged}})
	shardcar(t, environ, "backfill", "j", "--from", "2026-12-20").expect(1, "not done", "with an offset")
	same(t, len(s.questions()), 1)
}

func TestRunsFollowsCursorsUpToTheLimit(t *testing.T) {
	page := api.RunList{Runs: make([]api.Run, 2), Next: "more", Warning: "the database is down"}
	s, environ := scripted(t, page, api.RunList{Next: "still more"}, api.RunList{Runs: make([]api.Run, 1), Next: "rest"})
	r := shardcar(t, environ, "runs", "j", "--limit", "3", "--outcome", "Failed", "--from", "1h", "--hooks", "--json").expect(0, "warning: the database")
	var list api.RunList
	same(t, json.Unmarshal([]byte(r.out), &list), nil)
	same(t, []any{len(list.Runs), list.Next}, []any{3, "rest"})
	same(t, s.questions()[2], []any{"j", api.RunQuery{
		Page: api.Page{Limit: 1, Cursor: "still more"}, Outcome: job.Failed, From: at("2027-01-15T02:00:00Z"), Hooks: true,
	}})
}

func TestStatusSaysWhatIsWrongAndWhatToType(t *testing.T) {
	fire := at("2027-01-15T02:00:00Z")
	status := api.JobStatus{
		JobSummary: api.JobSummary{
			Name: "billing", Cron: "0 2 * * *", TimeZone: "UTC", ShardCount: 2, NextFire: fire.Add(24 * time.Hour), Leader: "pod-a",
			Health: api.Held, Causes: []api.Cause{{Code: "held", Message: "Shard 1 is held."}}, Waiting: []string{"Shard 1 is held.", "A change waits."},
		},
		Instances: []api.Instance{
			{Name: "pod-a", State: "ready", Shards: job.Every(2), Declaration: &api.Declaration{ShardCount: 2, Cron: "0 2 * * *", InForce: true}},
			{Name: "pod-b", State: "set aside", Reason: "its calls fail", Declaration: &api.Declaration{ShardCount: 4, Digest: "0123456789abcdef"}},
		},
		States: map[api.ShardState]int{api.ShardIdle: 1, api.ShardHeld: 1},
		Shards: []api.Shard{{Parameter: "订单", Owner: "pod-a", State: api.ShardIdle, LastFire: fire, LastOutcome: job.Succeeded}},
	}
	first := status
	first.Next = "1"
	status.Shards = []api.Shard{{Item: 1, Parameter: "us", Owner: "pod-a", State: api.ShardHeld, LastFire: fire, LastOutcome: job.Succeeded, Run: &api.OpenRun{
		ScheduledAt: fire, Attempt: 3, Setbacks: []api.Setback{{Error: "card declined"}},
	}}}
	_, environ := scripted(t, first, status)
	same(t, shardcar(t, environ, "status", "billing").expect(0).out, `Job        billing
Health     held
Schedule   0 2 * * * (UTC)
Next fire  2027-01-16T02:00:00Z (in 23h)
Leader     pod-a
Shards     2: 1 held, 1 idle
Cause      Shard 1 is held. [held]
Note       A change waits.

INSTANCE  STATE      SHARDS  DECLARES                           REASON
pod-a     ready      0-1     2 shards, 0 2 * * * (in force)
pod-b     set aside  -       4 shards (01234567, not in force)  its calls fail

SHARD  PARAMETER  OWNER  STATE  LAST FIRE             LAST OUTCOME  NOW
0      订单       pod-a  idle   2027-01-15T02:00:00Z  succeeded
1      us         pod-a  held                         succeeded     fire 2027-01-15T02:00:00Z, attempt 3, last error: card declined

Find out whether the held runs did their work. If they did:
  shardcar resolve billing --shards 1 --as succeeded --seen-at 2027-01-15T03:00:00Z

If they did not:
  shardcar resolve billing --shards 1 --as retry --seen-at 2027-01-15T03:00:00Z

To go on without them:
  shardcar resolve billing --shards 1 --seen-at 2027-01-15T03:00:00Z
`)
}

func TestStatusLeadsToAFailureBehindAnOpenRun(t *testing.T) {
	fire := at("2027-01-15T02:00:00Z")
	shard := api.Shard{State: api.ShardIdle, LastFire: fire, LastOutcome: job.Failed}
	behind := shard
	behind.State, behind.Run = api.ShardRunning, &api.OpenRun{ScheduledAt: fire}
	j := api.JobSummary{Name: "j"}
	_, environ := scripted(t, api.JobStatus{JobSummary: j, Shards: []api.Shard{shard}}, api.JobStatus{JobSummary: j, Shards: []api.Shard{behind}})
	shardcar(t, environ, "status", "j").expect(0, "shardcar audit j --from 2027-01-15T02:00:00Z\n")
	shardcar(t, environ, "status", "j").expect(0, "shardcar runs j\n")
}

func TestStatusClaimsNothingOfAJobThatItCannotRead(t *testing.T) {
	j := api.JobSummary{Name: "j", Health: api.Damaged, Waiting: []string{"refusing node /shop/j/config"}}
	_, environ := scripted(t, api.JobList{Jobs: []api.JobSummary{j}}, api.JobStatus{JobSummary: j})
	for _, args := range [][]string{{"status"}, {"status", "j"}} {
		if out := shardcar(t, environ, args...).expect(0, "/shop/j/config").out; strings.Contains(out, "triggered") || strings.Contains(out, "0") {
			t.Errorf("zero values were shown as facts:\n%s", out)
		}
	}
}

func TestManyShardsThatAreAlikeShareARow(t *testing.T) {
	var status api.JobStatus
	for item := range job.MaxShards {
		status.Shards = append(status.Shards, api.Shard{Item: item, Owner: "pod-a", State: api.ShardIdle})
	}
	status.Shards[7].State = api.ShardDue
	_, environ := scripted(t, status)
	shardcar(t, environ, "status", "j").expect(0, "\n0-6,8-9999  pod-a  idle\n7           pod-a  due\n")
	shardcar(t, environ, "status", "j", "--shards", "6-7").expect(0, "\n6      pod-a  idle\n7      pod-a  due\n")
}

func TestNoTextFromOutsideCanDriveATerminal(t *testing.T) {
	const text = "x\x1b[2J\u009b\r\u202e\x7f\nforged"
	run := &api.OpenRun{Setbacks: []api.Setback{{Error: text}}}
	summary := api.JobSummary{Name: text, Description: text, Waiting: []string{text}}
	for line, reply := range map[string]any{
		"status":    api.JobList{Jobs: []api.JobSummary{summary}},
		"status j":  api.JobStatus{JobSummary: summary, Hook: run, Shards: []api.Shard{{Parameter: text, Run: run}}},
		"edit j":    api.JobStatus{Settings: map[string]string{"parameter": text}},
		"runs j":    api.RunList{Runs: []api.Run{{Reason: text, Result: text}}, Warning: text},
		"audit j":   api.Audit{Fires: []api.AuditFire{{Shards: map[string]job.Set{"failed": job.Every(1)}, Reasons: map[string]string{"failed": text}}}},
		"trigger j": api.Receipt{Message: text},
		"dump j":    strings.ReplaceAll(text, "\n", " "),
		"pause j":   api.Errorf(api.Conflict, "%s", strings.ReplaceAll(text, "\n", " ")),
	} {
		for _, flag := range []string{"", " --json"} {
			_, environ := scripted(t, reply, api.JobStatus{}) // an audit asks what is held
			r := shardcar(t, environ, strings.Fields(line+flag)...)
			if all := r.out + r.errOut; !strings.Contains(all, "forged") || strings.Contains(all, "\nforged") || strings.ContainsAny(all, "\x1b\u009b\r\u202e\x7f") {
				t.Errorf("%s%s printed %q", line, flag, all)
			}
			if flag != "" && r.out != "" && !json.Valid([]byte(r.out)) {
				t.Errorf("%s%s printed no JSON: %s", line, flag, r.out)
			}
		}
	}
}

func TestTheShellCompletesJobsInstancesAndKeys(t *testing.T) {
	_, environ := scripted(t, api.JobList{Jobs: []api.JobSummary{{Name: "billing"}, {Name: "export"}}},
		api.JobStatus{Instances: []api.Instance{{Name: "pod-a"}, {Name: "pod-a"}}, Settings: map[string]string{"cron": "", "shards": ""}})
	same(t, shardcar(t, environ, "__complete", "runs", "b").out, "billing\n:4\n")
	same(t, shardcar(t, environ, "__complete", "disable", "billing", "").out, "pod-a\n:4\n")
	same(t, shardcar(t, environ, "__complete", "edit", "billing", "c").out, "cron=\n:6\n")
}

func TestALongCellKeepsBothEnds(t *testing.T) {
	same(t, clip("Traceback "+strings.Repeat("订单", 50)+" KeyError!", 20), "Traceback ... KeyError!")
	same(t, clip("订单", 4), "订单")
}

func TestADumpThatBreaksOffIsAFailure(t *testing.T) {
	for _, nodes := range []int{1, 10_000} {
		_, environ := scripted(t, strings.Repeat("/shop/j {}\n", nodes)+"<breaks off>")
		shardcar(t, environ, "dump", "j").expect(1, "EOF")
	}
}
