package sidecar

import (
	"fmt"
	"testing"
	"time"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/test/check"
)

func TestSlowCountsOfBacklogsDelayNoOtherJob(t *testing.T) {
	const taskJobs = maxWorkers + 8
	simulate(t, 1, func(w *cluster) {
		w.declare("1_NAME=main", "1_CRON=@every 1s")
		for i := 2; i < 2+taskJobs; i++ {
			w.declare(fmt.Sprint(i, "_NAME=tasks-", i), fmt.Sprint(i, "_TASKS=true"), fmt.Sprint(i, "_CONCURRENCY=1"))
		}
		w.behave(func(c *check.Call) behaviour {
			if c.Job == "main" {
				return behaviour{answer: job.Done}
			}
			return hangs
		})
		l := w.pods[0].start()
		w.sleepUntil(3 * time.Second)
		l.link.countTime.Store(int64(20 * time.Second))
		for i := 2; i < 2+taskJobs; i++ {
			if _, err := l.tasks.AddTasks(w.ctx, fmt.Sprint("tasks-", i), []job.TaskRequest{{Key: "a"}, {Key: "b"}, {Key: "c"}, {Key: "d"}}); err != nil {
				w.t.Fatal(err)
			}
		}
		before := len(w.seen("main"))
		time.Sleep(15 * time.Second)
		if calls := len(w.seen("main")) - before; calls < 14 {
			w.t.Errorf("a job that fires every second had %d calls in 15 s", calls)
		}
	})
}

func TestASlowCountOfABacklogDelaysNoTaskAndStillArrives(t *testing.T) {
	const tasks = 40
	simulate(t, 1, func(w *cluster) {
		w.declare("1_NAME=main", "1_TASKS=true", "1_CONCURRENCY=1")
		w.behave(always(behaviour{takes: time.Second, answer: job.Done}))
		l := w.pods[0].start()
		w.sleepUntil(3 * time.Second)
		l.link.countTime.Store(int64(10 * time.Second))
		// They are due only once the news of all has come, or the one count could begin with a few.
		requests := make([]job.TaskRequest, tasks)
		for i := range requests {
			requests[i] = job.TaskRequest{Key: fmt.Sprint("task", i), After: job.Duration(time.Second)}
		}
		if _, err := l.tasks.AddTasks(w.ctx, "main", requests); err != nil {
			w.t.Fatal(err)
		}
		time.Sleep(21 * time.Second)
		calls := len(w.seen("main"))
		if calls < 19 {
			w.t.Errorf("%d calls of one second began in 20 s", calls)
		}
		if backlog := l.gauges().Jobs[0].Backlog; backlog < tasks-calls || backlog > tasks {
			w.t.Errorf("the backlog is %d, after %d of %d tasks", backlog, calls, tasks)
		}
	})
}

func TestALoneInstanceStopsWithoutAWarning(t *testing.T) {
	for variant := range 16 {
		simulate(t, 1, func(w *cluster) {
			w.declare("1_NAME=main", "1_CRON=@every 1m")
			l := w.pods[0].start()
			time.Sleep(time.Duration(1+variant/2) * time.Second)
			if variant%2 == 1 { // as in a pod, whose sidecar is stopped after its app
				l.Drain()
				time.Sleep(2 * alertAfter)
				if w.logged("cause=no_instance") == 0 {
					w.t.Error("the log does not say that nobody runs the job")
				}
			}
			l.stop()
			if n := w.logged("level=WARN"); n > 0 {
				w.t.Errorf("there were %d warnings in variant %d", n, variant)
			}
		})
	}
}
