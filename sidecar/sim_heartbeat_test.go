package sidecar

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

func TestAnEmptyHeartbeatIsCheapAndStillCounts(t *testing.T) {
	const runs, lasting, timeout = 30, 40 * time.Second, 3 * time.Second
	for _, kind := range []string{"1_SHARDS=30", "1_TASKS=true"} {
		simulate(t, 1, func(w *cluster) {
			w.declare("1_NAME=main", kind, "1_CONCURRENCY=30", "1_HEARTBEAT_TIMEOUT=3s")
			w.behave(always(behaviour{async: true, quiet: true, padding: 16<<10 - 100, takes: lasting})) // and then silence
			w.startInTurn()
			if kind != "1_TASKS=true" {
				w.must(api.Trigger, api.Action{})
			} else {
				w.addNumberedTasks("long", runs)
			}
			w.sleepUntil(5 * time.Second)
			w.behave(always(behaviour{answer: job.Done}))
			before := w.ensemble.bytes.Load()
			time.Sleep(40 * appBeat)
			if each := (w.ensemble.bytes.Load() - before) / (40 * runs); each > 1000 {
				w.t.Errorf("with %s, a heartbeat costs %d bytes", kind, each)
			}
			w.sleepUntil(time.Minute)
			calls := w.seen("main")
			if len(calls) != 2*runs {
				w.t.Fatalf("with %s, there were %d calls", kind, len(calls))
			}
			for _, first := range calls[:runs] {
				for _, next := range calls[runs:] {
					if silent := next.Start.Sub(first.End); next.RunID == first.RunID && (silent < timeout || silent > 2*timeout || !slices.Equal(next.Checkpoint, first.Checkpoints[0])) {
						w.t.Errorf("with %s, a run was sent again after %s of silence, with %d bytes", kind, silent, len(next.Checkpoint))
					}
				}
			}
		})
	}
}

func (w *cluster) addNumberedTasks(prefix string, n int) {
	var tasks []job.TaskRequest
	for i := range n {
		tasks = append(tasks, job.TaskRequest{Key: fmt.Sprint(prefix, i)})
	}
	if _, err := w.instances()[0].tasks.AddTasks(w.ctx, "main", tasks); err != nil {
		w.t.Fatal(err)
	}
}

// Tasks that end together make owners miss news, after which any row may have changed.
func TestTasksThatEndDoNotHaveTheCheckpointsOfTheRestReadAgain(t *testing.T) {
	const runs, padding = 60, 16<<10 - 100
	simulate(t, 1, func(w *cluster) {
		w.declare("1_NAME=main", "1_TASKS=true", "1_CONCURRENCY=100", "1_HEARTBEAT_TIMEOUT=3s")
		w.behave(always(behaviour{async: true, quiet: true, padding: padding, takes: 20 * time.Second, answer: job.Done}))
		w.startInTurn()
		w.addNumberedTasks("long", runs)
		w.sleepUntil(5 * time.Second)
		w.behave(always(behaviour{async: true, takes: 500 * time.Millisecond, answer: job.Done}))
		before := w.ensemble.bytes.Load()
		w.addNumberedTasks("short", 12)
		time.Sleep(2 * appBeat)
		if bytes := w.ensemble.bytes.Load() - before; bytes > runs*padding/3 {
			w.t.Errorf("that took %d bytes", bytes)
		}
		if w.sleepUntil(30 * time.Second); len(w.seen("main")) != runs+12 {
			w.t.Errorf("there were %d calls", len(w.seen("main")))
		}
	})
}

func TestAnEmptyHeartbeatHearsOfACancel(t *testing.T) {
	simulate(t, 1, func(w *cluster) {
		w.declare("1_NAME=main", "1_CRON=@every 1m", "1_HEARTBEAT_TIMEOUT=3s")
		w.behave(always(behaviour{async: true, quiet: true, takes: time.Hour}))
		w.startInTurn()
		w.sleepUntil(65 * time.Second)
		w.caller(w.only(w.seen("main"))).link.loseWatches.Store(100)
		w.must(api.Cancel, api.Action{})
		time.Sleep(2 * appBeat)
		if call := w.only(w.seen("main")); call.Answer != job.Retry {
			w.t.Errorf("the app has not stopped: %s", &call)
		}
	})
}

// After a restart, a shard goes to another instance and comes back. That one is
// not told, and sees a record that no heartbeat changes any more. After a second
// restart, it owns the shard again just as its patience ends.
func TestAnOwnerThatMissedThePlanDoesNotTakeUnwrittenHeartbeatsForSilence(t *testing.T) {
	tried := 0
	for variant := range 9 {
		simulate(t, 1, func(w *cluster) {
			w.declare("1_NAME=main", "1_CRON=@every 1m", "1_HEARTBEAT_TIMEOUT=3s")
			w.behave(always(behaviour{async: true, quiet: true, takes: 30 * time.Second, answer: job.Done}))
			w.startInTurn()
			w.sleepUntil(71500 * time.Millisecond)
			holder := w.caller(w.only(w.seen("main")))
			holder.kill()
			holder.pod.start()
			w.sleepUntil(74 * time.Second)
			for _, l := range w.instances() {
				if len(l.shards()) > 0 && w.ensemble.plan("main").Leader != l.sessions.current.Load().ID() {
					l.link.losePlans.Store(true)
					tried++
				}
			}
			if w.sleepUntil(78400*time.Millisecond + time.Duration(variant)*100*time.Millisecond); variant > 0 {
				holder.pod.current().kill()
				holder.pod.start()
			}
			w.sleepUntil(100 * time.Second)
			if call := w.only(w.seen("main")); call.Answer != job.Done || !slices.Equal(w.outcomes(), []job.Outcome{job.Succeeded}) {
				w.t.Errorf("the call is %s, and the outcomes are %q", &call, w.outcomes())
			}
		})
	}
	if tried == 0 {
		t.Error("the other owner was always the leader")
	}
}

// An edit of the parameters makes two plans at once, so an owner misses the first.
func TestADeadRunIsFoundThoughItsOwnerKeepsMissingPlans(t *testing.T) {
	simulate(t, 1, func(w *cluster) {
		w.declare("1_NAME=main", "1_CRON=@every 1m", "1_HEARTBEAT_TIMEOUT=10s")
		w.behave(always(behaviour{async: true, quiet: true, takes: time.Hour}))
		w.startInTurn()
		w.sleepUntil(65 * time.Second)
		holder := w.caller(w.only(w.seen("main")))
		holder.kill()
		holder.pod.stopApp()
		for i := range 6 {
			time.Sleep(6 * time.Second)
			w.edit("parameter", fmt.Sprint(i))
		}
		if calls := len(w.seen("main")); calls != 2 {
			w.t.Errorf("there were %d calls, after 36 s of silence", calls)
		}
	})
}

func TestACutOffAppIsToldToStopOnceAnEditLetsOthersTakeItsRun(t *testing.T) {
	simulate(t, 1, func(w *cluster) {
		w.declare("1_NAME=main", "1_CRON=@every 1m", "1_HEARTBEAT_TIMEOUT=6s", "1_FAILOVER=hold")
		w.behave(always(behaviour{async: true, takes: time.Hour}))
		w.startInTurn()
		w.edit("failover", "true")
		w.sleepUntil(65 * time.Second)
		defer w.caller(w.only(w.seen("main"))).link.cut(0)()
		w.sleepUntil(70 * time.Second)
		if call := w.only(w.seen("main")); call.Answer != job.Retry {
			w.t.Errorf("the app has not stopped: %s", &call)
		}
		w.sleepUntil(90 * time.Second)
		if calls := w.seen("main"); len(calls) != 2 {
			w.t.Errorf("no other instance took the run: %v", calls)
		}
	})
}
