package main

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// audited makes a page of hourly fires from midnight plus hour. Each is a letter a shard.
func audited(hour int, next string, fires ...string) api.Audit {
	states := map[rune]string{'.': "succeeded", 'F': "failed", 'o': api.Open, 'p': api.Pruned, 'r': api.Resolved}
	page := api.Audit{Totals: map[string]int{}, Next: next}
	for i, letters := range fires {
		fire := api.AuditFire{
			ScheduledAt: at("2027-01-14T00:00:00Z").Add(time.Duration(hour+i) * time.Hour),
			Shards:      map[string]job.Set{}, Reasons: map[string]string{"failed": "card declined"},
		}
		for item, letter := range letters {
			fire.Shards[states[letter]] = fire.Shards[states[letter]].Union(job.SetOf(item))
			page.Totals[states[letter]]++
		}
		page.Fires = append(page.Fires, fire)
	}
	return page
}

// withHook gives the page's first fire an after hook that failed.
func withHook(page api.Audit) api.Audit {
	page.Fires[0].Hooks = map[job.Hook]string{job.AfterHook: "failed"}
	page.Totals["failed"]++
	return page
}

func taken(runs int) api.Receipt {
	return api.Receipt{Message: "Asked.", Runs: runs, ScheduledAt: night(), Progress: &api.ProgressQuery{First: 4, Last: 5}}
}

func ended(succeeded, failed int) api.Progress {
	return api.Progress{Done: true, Outcomes: map[job.Outcome]int{job.Succeeded: succeeded, job.Failed: failed}}
}

func TestAuditFoldsGapsAcrossPagesAndPrintsTheRemedy(t *testing.T) {
	s, environ := scripted(t, audited(10, "more", "...", ".FF"), audited(12, "", ".FF", "...", ".FF", "o.."), api.JobStatus{})
	same(t, shardcar(t, environ, "audit", "billing").expect(1).out, `billing had 6 fires from 2027-01-14T03:00:00Z to 2027-01-15T03:00:00Z.
Of 18 runs: 11 succeeded, 6 failed, 1 open.

FIRE                  UNTIL                 FIRES  STATE   SHARDS  REASON
2027-01-14T11:00:00Z  2027-01-14T12:00:00Z  2      failed  1-2     card declined
2027-01-14T14:00:00Z                               failed  1-2     card declined
2027-01-14T15:00:00Z                               open    0

To see what the open runs wait for:
  shardcar status billing --busy

To run just what ended without success:
  shardcar audit billing --from 2027-01-14T11:00:00Z --to 2027-01-14T14:00:00Z --rerun --wait
`)
	same(t, s.questions()[1][1].(api.AuditQuery).Cursor, "more")
}

func TestAuditExits0OnlyWhenNoGapIsLeft(t *testing.T) {
	var free api.JobStatus // no shard is held
	for name, c := range map[string]struct {
		flags   string
		answers []any
		status  int
	}{
		"no fire":                     {"", []any{audited(0, "")}, 0},
		"no gap":                      {"--rerun", []any{audited(0, "", "..")}, 0},
		"a closed gap":                {"--rerun", []any{audited(0, "", ".r")}, 0},
		"a pruned failure":            {"", []any{api.Audit{Lost: 1}}, 1},
		"a failed hook":               {"", []any{withHook(audited(0, "", "..")), free}, 1},
		"a hook that is rerun alone":  {"--rerun --wait", []any{withHook(audited(0, "", "..")), free, taken(1), ended(1, 0)}, 0},
		"a hook rerun with a shard":   {"--rerun --wait", []any{withHook(audited(0, "", ".F")), free, taken(1), ended(1, 0)}, 0},
		"a hook that fails again":     {"--rerun --wait", []any{withHook(audited(0, "", ".F")), free, taken(1), ended(1, 1)}, 1},
		"a rerun under fewer shards":  {"--rerun --wait --definition current", []any{audited(0, "", "FFF"), free, taken(2), ended(2, 0)}, 0},
		"a gap":                       {"", []any{audited(0, "", ".F"), free}, 1},
		"nothing that can be rerun":   {"--rerun --wait", []any{audited(0, "", ".p"), free}, 1},
		"a rerun not waited for":      {"--rerun", []any{audited(0, "", ".F"), free, taken(1)}, 1},
		"a rerun that succeeds":       {"--rerun --wait", []any{audited(0, "", ".F"), free, taken(1), ended(1, 0)}, 0},
		"a rerun that fails":          {"--rerun --wait", []any{audited(0, "", ".F"), free, taken(1), ended(0, 1)}, 1},
		"a rerun of only some":        {"--rerun --wait", []any{audited(0, "", "FF"), free, taken(1), ended(1, 0)}, 1},
		"a rerun beside an open run":  {"--rerun", []any{audited(0, "", "oF"), free, taken(1)}, 1},
		"an open run that then fails": {"--rerun --wait", []any{audited(0, "", "oF"), free, audited(0, "", "FF"), free, taken(2), ended(2, 0)}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			for _, flag := range []string{"", " --json"} {
				s, environ := scripted(t, c.answers...)
				r := shardcar(t, environ, strings.Fields("audit j "+c.flags+flag)...).expect(c.status)
				same(t, len(s.questions()), len(c.answers))
				same(t, json.Valid([]byte(r.out)), flag != "")
			}
		})
	}
}

// Named by At, a run would be sent again even if it had succeeded.
func TestAuditRerunsByPeriodSoThatNoSuccessIsRepeated(t *testing.T) {
	s, environ := scripted(t, audited(0, "", "p.", ".F", "o."), api.JobStatus{}, taken(1))
	shardcar(t, environ, "audit", "j", "--rerun", "--shards", "0-1", "--id", "x").expect(1, "Asked.")
	fire := at("2027-01-14T01:00:00Z")
	same(t, s.questions()[2], []any{"j", api.Rerun, api.Action{From: fire, To: fire, Shards: job.Every(2), ID: "x"}})
}

func TestAuditQueuesNoRerunBehindAHeldRun(t *testing.T) {
	s, environ := scripted(t, audited(0, "", ".F"), api.JobStatus{Shards: []api.Shard{{Item: 1, State: api.ShardHeld}}})
	shardcar(t, environ, "audit", "j", "--rerun").expect(1, "nothing was rerun", "shardcar resolve j --shards 1 --as retry")
	same(t, len(s.questions()), 2)
}

func TestWaitShowsProgressRidesOutErrorsAndExitsByTheOutcome(t *testing.T) {
	half := api.Progress{Outcomes: map[job.Outcome]int{job.Succeeded: 1}, Waiting: []string{"shard 1 has no owner"}}
	s, environ := scripted(t, taken(2), half, api.Errorf(api.Unavailable, "no ZooKeeper"), ended(2, 0))
	shardcar(t, environ, "trigger", "j", "--wait").expect(0, "1 of 2 runs ended: 1 succeeded; shard 1 has no owner", "no ZooKeeper", "Done: 2 succeeded.")
	same(t, s.questions()[1], []any{"j", api.ProgressQuery{First: 4, Last: 5}})

	held := ended(1, 1)
	held.Done = false
	_, environ = scripted(t, taken(2), held)
	shardcar(t, environ, "trigger", "j", "--wait").expect(1, "shardcar audit j --from 2027-01-15T03:00:00Z --to 2027-01-15T03:00:00Z")
	_, environ = scripted(t, taken(2), api.Errorf(api.NotFound, "the job was removed"))
	shardcar(t, environ, "trigger", "j", "--wait").expect(1, "the job was removed")
}

func TestWaitLetsAnAuditSpeakForRunsThatWerePrunedMeanwhile(t *testing.T) {
	running := func(n int) api.Progress { return api.Progress{Outcomes: map[job.Outcome]int{job.Succeeded: n}} }
	backfill := func(audit any) typed {
		_, environ := scripted(t, taken(600), running(454), running(398), ended(433, 0), audit)
		return shardcar(t, environ, "backfill", "j", "--from", "7d", "--wait")
	}
	backfill(api.Audit{Totals: map[string]int{"succeeded": 600}}).expect(0, "454 of 600", "have been pruned", "Done: 600 succeeded.")
	for _, doubtful := range []any{
		api.Audit{Totals: map[string]int{"succeeded": 433, api.Pruned: 167}},
		api.Audit{Totals: map[string]int{"succeeded": 600, "failed": 1}},
		api.Audit{Totals: map[string]int{"succeeded": 599}},
		api.Errorf(api.Unavailable, "no ZooKeeper"),
	} {
		backfill(doubtful).expect(1, "Done: 433 succeeded, 167 with no outcome")
	}
}

func TestWaitEndsOnALongOutageOrASignal(t *testing.T) {
	_, environ := scripted(t, taken(1), api.Errorf(api.Unavailable, "no ZooKeeper"))
	clock := night()
	racing := func() time.Time { clock = clock.Add(outageTimeout); return clock }
	invoke(t.Context(), t, cli{environ: environ, now: racing}, "trigger", "j", "--wait").expect(1, "lost track")

	_, environ = scripted(t, taken(1), api.Progress{})
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	interrupting := func() time.Time { interrupt(); return night() } // first read as the wait begins
	invoke(ctx, t, cli{environ: environ, now: interrupting}, "trigger", "j", "--wait").expect(1, "the runs go on")
}

func TestARequestInDoubtCanBeRepeatedSafely(t *testing.T) {
	s, environ := scripted(t, api.Errorf(api.Unavailable, "no answer from ZooKeeper"))
	first := shardcar(t, environ, "trigger", "j")
	shardcar(t, environ, "trigger", "j")
	id := func(i int) string { return s.questions()[i][2].(api.Action).ID }
	if first.expect(1, "--id "+id(0)); id(0) == id(1) {
		t.Errorf("two requests share the ID %q", id(0))
	}
}

func TestAWaitDoesNotExit0WhileAFailureThatWasLeftOutStands(t *testing.T) {
	some := taken(1)
	some.Incomplete = true
	for _, answers := range [][]any{{api.Receipt{Incomplete: true}, api.JobStatus{}}, {some, ended(1, 0)}} {
		for _, line := range []string{"rerun billing", "backfill billing --from 1h"} {
			_, environ := scripted(t, answers...)
			shardcar(t, environ, strings.Fields(line+" --wait")...).expect(1, "shardcar status billing --busy")
			_, environ = scripted(t, answers...)
			shardcar(t, environ, strings.Fields(line)...).expect(0)
		}
	}
}
