package operate

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
	"github.com/shardcar/shardcar/internal/source"
)

// withTask stores, as the instance, what decide makes of a task.
func (f *fixture) withTask(key string, decide func(*job.Situation, *job.Task) job.Move) {
	pod := Operator{Session: func() *coord.Session { return f.leader }}
	f.must(pod.ChangeRun(f.t.Context(), "j", func(view *coord.View, s *job.Situation) error {
		read, err := view.Tasks().Read(f.t.Context(), view.Tasks().Row(key, ""))
		f.must(err)
		tx := view.Begin()
		if m := decide(s, read[0].Value); m.Changed {
			tx.PutTask(read[0], &m)
		}
		return tx.Commit(f.t.Context())
	}))
}

func (f *fixture) answerTask(kind job.AnswerKind) *job.Call {
	return f.answer("k", job.Answer{Kind: kind})
}

// answer makes the next call that a task owes, if there is one.
func (f *fixture) answer(key string, answer job.Answer) (call *job.Call) {
	f.withTask(key, func(s *job.Situation, t *job.Task) job.Move {
		m := s.For(t).Next(0, &t.Record, 1, source.Task{})
		if !m.Ready {
			return job.Move{}
		}
		m.Claim("pod", "")
		call = new(m.Call())
		return m.Answer(0, &m.Record, answer)
	})
	return call
}

func (f *fixture) rerunTask(fire time.Time) {
	_, err := (&TaskOperator{Operator: f.Operator}).ActOnTask(f.t.Context(), "j", api.TaskRef{Key: "k"}, api.Rerun, api.Action{At: fire})
	f.must(err)
}

// failedCronTask has a task whose second fire failed, and so many fires in all.
func failedCronTask(t *testing.T, fires int) *fixture {
	f := newFixture(t, "SHARDCAR_JOB_TASKS=true")
	_, err := (&TaskOperator{Operator: f.Operator}).PutTask(t.Context(), "j", job.TaskRequest{Key: "k", Cron: "* * * * *"})
	f.must(err)
	for n := 1; n <= fires; n++ {
		if time.Sleep(time.Minute); n == 2 {
			f.answerTask(job.Rejected)
		} else {
			f.answerTask(job.Done)
		}
	}
	return f
}

func TestTheRerunOfATaskJobLeavesOutARunThatSucceedsWhileItLooks(t *testing.T) {
	t.Parallel()
	for _, fires := range []int{2, 3} {
		for at, reached := int64(1), true; reached; at++ {
			synctest.Test(t, func(t *testing.T) {
				f := failedCronTask(t, fires)
				f.rerunTask(minute(2))
				var requests atomic.Int64
				f.inject(func(_ []registry.Op, call func() error) error {
					if requests.Add(1) == at {
						f.answerTask(job.Done)
					}
					return call()
				})
				_, err := f.act(api.Rerun, api.Action{})
				f.must(err)
				if reached = requests.Load() >= at; reached && f.answerTask(job.Done) != nil {
					t.Errorf("of %d fires, one that succeeded at request %d was sent again", fires, at)
				}
			})
		}
	}
}

func TestARerunOfACronTaskKeepsItsWindowAfterAnotherWasCancelled(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := failedCronTask(t, 2)
		f.rerunTask(minute(2))
		f.withTask("k", func(s *job.Situation, t *job.Task) job.Move { return s.For(t).Cancel(0, &t.Record) })
		f.withTask("k", func(s *job.Situation, t *job.Task) job.Move { return s.For(t).ChildrenCancelled(0, &t.Record) })
		f.rerunTask(minute(2))
		if call := f.answerTask(job.Done); call.Previous != job.At(minute(1)) || call.ScheduledAt != job.At(minute(2)) {
			t.Errorf("the window is from %s to %s", call.Previous, call.ScheduledAt)
		}
	})
}

func TestAResolveClosesTheGapOfATaskThatIsForgotten(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := failedCronTask(t, 2)
		f.withTask("k", func(s *job.Situation, t *job.Task) job.Move { return s.CancelTask(t) })
		time.Sleep(2 * job.DefaultTaskRetention)
		if receipt, err := f.act(api.Resolve, api.Action{}); err != nil || receipt.Runs != 1 {
			t.Fatalf("got %+v, %v", receipt, err)
		}
		_, err := f.act(api.Resolve, api.Action{})
		f.failure(err, api.NotDone, "nothing to resolve")
	})
}

// heldAndFailedTasks has a task whose run failed, and another that is held.
func heldAndFailedTasks(t *testing.T) *fixture {
	f := newFixture(t, "SHARDCAR_JOB_TASKS=true")
	fail := func(key string) {
		_, err := (&TaskOperator{Operator: f.Operator}).PutTask(t.Context(), "j", job.TaskRequest{Key: key})
		f.must(err)
		time.Sleep(time.Second)
		f.answer(key, job.Answer{Kind: job.Rejected})
	}
	fail("failed")
	_, err := f.Edit(t.Context(), "j", map[string]string{"on_failure": "hold"})
	f.must(err)
	f.lead()
	fail("held")
	time.Sleep(time.Second)
	return f
}

func TestAVerdictForHeldTasksReachesNoFailedTaskAfterALostReply(t *testing.T) {
	t.Parallel()
	for name, resolve := range map[string]func(*fixture){
		"the sender repeats the order as advised": func(f *fixture) {
			f.inject(diesAfterStoring())
			_, err := f.act(api.Resolve, api.Action{Outcome: "succeeded"})
			seenAt := f.failure(err, api.Unknown, "").RepeatWith.SeenAt
			f.heal()
			_, err = f.act(api.Resolve, api.Action{Outcome: "succeeded", SeenAt: seenAt})
			f.failure(err, api.NotDone, "no task is held any more")
		},
		"the sidecar repeats the write": func(f *fixture) {
			f.inject(func(ops []registry.Op, call func() error) error {
				if len(ops) > 0 {
					f.heal()
					f.must(call())
					return registry.ErrDisconnected
				}
				return call()
			})
			_, err := f.act(api.Resolve, api.Action{Outcome: "succeeded"})
			f.failure(err, api.Unknown, "has no held task")
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := heldAndFailedTasks(t)
				resolve(f)
				for key, want := range map[string]job.Outcome{"held": job.Succeeded, "failed": job.Failed} {
					task, err := (&TaskOperator{Operator: f.Operator}).Task(t.Context(), "j", api.TaskRef{Key: key}, 0)
					if err != nil || task.State != api.TaskState(want) {
						t.Errorf("task %q is %s (%v), want %s", key, task.State, err, want)
					}
				}
			})
		})
	}
}

func TestAResolveOfAPeriodTakesBothHeldAndFailedTasks(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := heldAndFailedTasks(t)
		receipt, err := f.act(api.Resolve, api.Action{From: time.Unix(0, 0), SeenAt: time.Now()})
		if err != nil || receipt.Runs != 2 {
			t.Errorf("got %+v, %v", receipt, err)
		}
	})
}

func TestARerunOfACronTaskAsksAboutChildrenThatItsLastExecutionDidNotSpawn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := failedCronTask(t, 1)
		time.Sleep(time.Minute)
		f.withTask("k", func(s *job.Situation, t *job.Task) job.Move {
			m := s.For(t).Next(0, &t.Record, 1, source.Task{})
			m.Claim("pod", "")
			m.Record.Run.Flow.Spawned = 1 // and its family is no longer stored
			return m.Answer(0, &m.Record, job.Answer{Kind: job.Rejected})
		})
		rerun := func(children string) error {
			_, err := (&TaskOperator{Operator: f.Operator}).ActOnTask(t.Context(), "j", api.TaskRef{Key: "k"}, api.Rerun, api.Action{Children: children})
			return err
		}
		f.must(rerun("again"))
		f.answerTask(job.Rejected)
		f.failure(rerun(""), api.NotDone, "children are no longer kept")
	})
}
