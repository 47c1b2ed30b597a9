package check

import (
	"testing"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

func TestEveryAcknowledgedTaskEnds(t *testing.T) {
	testCases(t, Lost, []testCase{
		{name: "never called", says: "was acknowledged", setup: func(s *fixture) func() {
			call, e := s.timer()
			return func() { s.forget(call, e) }
		}},
		{name: "called", says: "no outcome followed", setup: func(s *fixture) func() {
			_, e := s.timer()
			return func() { s.forget(e) }
		}},
		{name: "once its time has come", says: "was acknowledged", setup: func(s *fixture) func() {
			s.forget(s.timer())
			s.Until = fire(4)
			return func() { s.Until = fire(6) }
		}},
		{name: "unless the request failed", says: "was acknowledged", setup: func(s *fixture) func() {
			s.forget(s.timer())
			s.work().TaskOrders[0].Unsure = true
			return func() { s.work().TaskOrders[0].Unsure = false }
		}},
		{name: "a rerun", says: "nothing came of", setup: func(s *fixture) func() {
			call, _ := s.timer()
			return func() { s.taskOrder(api.Rerun, 10, call) }
		}},
		{name: "a rerun that waits behind a run whose answer is not stored yet", says: "nothing came of", setup: func(s *fixture) func() {
			first, _ := s.taskRun("k", "first", 10)
			second, _ := s.taskRun("k", "second", 20)
			again, e := s.taskRun("k", "first", 25)
			third, _ := s.taskRun("k", "third", 30)
			second.Input, third.Input = first.Input, first.Input
			again.Source, again.ScheduledAt, e.Source, e.Fire = job.FromRerun, first.ScheduledAt, job.FromRerun, first.ScheduledAt
			s.taskOrder(Add, 1, first).Request = job.TaskRequest{Input: first.Input, Cron: "@every 10s", TimeZone: "UTC"}
			rerun := s.taskOrder(api.Rerun, 23, second)
			rerun.Answer.Cron, rerun.Answer.LastOutcome, rerun.Answer.State = "@every 10s", job.Succeeded, api.TaskRunning
			return func() { s.forget(again, e) }
		}},
		{name: "a fire of a cron", says: "its fire at 02:00:20", setup: func(s *fixture) func() {
			first, _ := s.taskRun("k", "first", 10)
			second, e := s.taskRun("k", "second", 20)
			second.Input = first.Input
			s.taskOrder(Add, 1, first).Request = job.TaskRequest{Input: first.Input, Cron: "@every 10s", TimeZone: "UTC"}
			return func() { s.forget(second, e) }
		}},
	})
}

func TestNoTaskEndsTwice(t *testing.T) {
	testCases(t, Doubled, []testCase{
		{name: "two outcomes", says: "two outcomes", setup: func(s *fixture) func() {
			_, e := s.timer()
			return func() { s.entries = append(s.entries, e) }
		}, also: Untrue},
		{name: "a repeated request, while its key is kept", says: "second run for one request", setup: func(s *fixture) func() {
			first, _ := s.timer()
			second, e := s.taskRun("k", "second", 15)
			second.Input, second.ScheduledAt, e.Fire = first.Input, first.ScheduledAt, first.ScheduledAt
			s.taskOrder(Add, 14, second)
			s.work().Retention = 5 * time.Second
			return func() { s.work().Retention = time.Hour }
		}},
	})
	testCases(t, Resent, []testCase{
		{name: "without a rerun", says: "came after its outcome", setup: func(s *fixture) func() {
			first, _ := s.timer()
			again, e := s.taskRun("k", "first", 15)
			again.ScheduledAt, e.Fire, again.Source = first.ScheduledAt, first.ScheduledAt, job.FromRerun
			s.taskOrder(api.Rerun, 14, first)
			return func() { s.work().TaskOrders = s.work().TaskOrders[:1] }
		}},
		{name: "against FAILOVER", says: "FAILOVER is false", setup: func(s *fixture) func() {
			call, e := s.timer()
			s.follow(call, e, 0)
			return func() { s.work().Policy.Failover = job.FailoverGiveUp }
		}},
	})
}

func TestATaskRunsAsItWasAskedFor(t *testing.T) {
	testCases(t, Unexpected, []testCase{
		{name: "early", says: "before its time", setup: func(s *fixture) func() {
			call, _ := s.timer()
			return func() { call.Start = at(4.9) }
		}},
		{name: "for too soon", says: "time that was asked for", setup: func(s *fixture) func() {
			s.timer()
			request := &s.work().TaskOrders[0].Request
			request.At, request.After = 0, job.Duration(4*time.Second)
			return func() { request.After = job.Duration(5 * time.Second) }
		}},
		{name: "an input that the answer did not have", says: "no request stored", setup: func(s *fixture) func() {
			s.timer()
			return func() { s.work().TaskOrders[0].Answer.Input = quoted("older") }
		}},
	})
	testCases(t, Identity, []testCase{
		{name: "a retry with another input", says: "does not keep", setup: func(s *fixture) func() {
			call, e := s.timer()
			retry := s.follow(call, e, job.Retry)
			return func() { retry.Input = quoted("other") }
		}},
	})
}

func TestATasksOutcomeIsTrue(t *testing.T) {
	testCases(t, Untrue, []testCase{
		{name: "succeeded", says: "no app said so", setup: func(s *fixture) func() {
			call, _ := s.timer()
			return func() { call.Answer = 0 }
		}},
		{name: "skipped", says: "never skipped", setup: func(s *fixture) func() {
			call, e := s.timer()
			return func() { s.callOff(call, e, 5); e.Outcome = job.Skipped }
		}},
		{name: "cancelled by an earlier PUT", says: "nobody cancelled it", setup: func(s *fixture) func() {
			call, e := s.timer()
			s.callOff(call, e, 2)
			second, _ := s.taskRun("k", "second", 8)
			put := s.taskOrder(Put, 2, second)
			return func() { put.Asked, put.Done = at(0), at(0.1) }
		}},
	})
}

func TestTheLastAcknowledgedInputRuns(t *testing.T) {
	testCases(t, Replaced, []testCase{
		{name: "unless the answer says that a run is under way", says: "began after the put", setup: func(s *fixture) func() {
			first, _ := s.timer()
			second, _ := s.taskRun("k", "second", 8)
			put := s.taskOrder(Put, 4, second)
			plain := put.Answer
			put.Answer = api.Task{RunID: first.RunID, Input: first.Input, Replacement: &api.Replacement{Input: second.Input, RunID: second.RunID}}
			put.Answer.Replacement.ScheduledAt = second.ScheduledAt.UTC()
			return func() { put.Answer = plain }
		}},
	})
}

func TestACancelOfATaskKeepsItsWord(t *testing.T) {
	testCases(t, Disobeyed, []testCase{
		{name: "not begun", says: "was sent, despite", setup: func(s *fixture) func() {
			call, e := s.timer()
			e.Outcome, call.Frozen = job.Cancelled, true
			cancel := s.taskOrder(api.Cancel, 4.9, call)
			cancel.Answer.Begun = new(true)
			return func() { cancel.Answer.Begun = new(false) }
		}},
		{name: "begun", says: "despite the cancel", setup: func(s *fixture) func() {
			call, e := s.timer()
			e.Outcome = job.Cancelled
			s.taskOrder(api.Cancel, 5.1, call).Answer.Begun = new(true)
			return func() { e.Outcome = job.Succeeded }
		}},
		{name: "a pause", says: "despite the pause", setup: func(s *fixture) func() {
			s.timer()
			s.work().Orders = []Order{{Verb: api.Pause, Asked: at(2), Done: at(3)}, {Verb: api.Resume, Asked: at(4), Done: at(4.1)}}
			return func() { s.work().Orders = s.work().Orders[:1] }
		}},
	})
}

func TestEachKeyIsLikeAShard(t *testing.T) {
	two := func(s *fixture) (first, second *Call, e *jobEntry) {
		first, _ = s.timer()
		other, _ := s.taskRun("other", "beside it", 5)
		s.taskOrder(Add, 1, other)
		second, e = s.taskRun("k", "second", 8)
		s.taskOrder(Put, 6, second)
		return first, second, e
	}
	testCases(t, Overlap, []testCase{{name: "one call", says: "began during", setup: func(s *fixture) func() {
		first, _, _ := two(s)
		return func() { first.End = at(8.2) }
	}}})
	testCases(t, Fence, []testCase{{name: "a growing fence", says: "lower fence", setup: func(s *fixture) func() {
		_, second, e := two(s)
		return func() { second.Fence, e.Fence = 1, 1 }
	}}})
}

func TestACensusIsExact(t *testing.T) {
	census := func(s *fixture) *Census {
		s.timer()
		s.work().Census = &Census{Counts: api.TaskCounts{Ended: 1}, Rows: []string{"k"}, Tasks: []api.Task{{RunID: "first", State: "succeeded", EndedAt: at(5.5)}}}
		return s.work().Census
	}
	with := func(change func(*Census)) func(*fixture) func() {
		return func(s *fixture) func() {
			c := census(s)
			return func() { change(c) }
		}
	}
	testCases(t, Leak, []testCase{
		{name: "a count", says: "its counts are", setup: with(func(c *Census) { c.Counts.Open++ })},
		{name: "a task", says: "kept after its time", setup: with(func(c *Census) { c.Expired = at(6) })},
		{name: "a row", says: "no task, but 1 rows", setup: with(func(c *Census) { c.Tasks, c.Counts.Ended = nil, 0 })},
	})
	testCases(t, Untrue, []testCase{{name: "a state", says: "does not have the outcome", setup: with(func(c *Census) { c.Tasks[0].State = "failed" })}})
	testCases(t, Lost, []testCase{{name: "a cancel", says: "did not complete", setup: with(func(c *Census) { c.Tasks[0].Cancelling = true })}})
}
