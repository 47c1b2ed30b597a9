package check

import (
	"testing"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// rerun sends shard 1 of a fire again, under two shards, with a window from previous.
func (s *fixture) rerun(seconds float64, previous job.Time) (*Call, *jobEntry, *Order) {
	o := s.order(api.Rerun, 25, api.Action{At: at(seconds), Shards: job.SetOf(1)})
	o.Receipt = receipt(1, seconds)
	call, e := s.asked("main", seconds, 1, 26, job.FromRerun, 1)
	call.Previous = previous
	return call, e, o
}

// addShard gives main three shards from the second fire on, and returns the new shard's call.
func (s *fixture) addShard() *Call {
	s.main.Revisions = append(s.main.Revisions, s.main.Revisions[0])
	s.main.Revisions[0].Until, s.main.Revisions[1].After, s.main.Revisions[1].Shards = fire(15), fire(15), 3
	added, _ := s.succeed("main", 20, 2, 20)
	added.Previous = fire(10)
	for item := range 3 {
		call, e := s.run(20, item)
		call.Count, e.Count = 3, 3
	}
	return added
}

func TestARunKeepsItsDefinition(t *testing.T) {
	testCases(t, Definition, []testCase{
		{name: "a rerun has today's count", says: "does not keep the shard count", setup: func(s *fixture) func() {
			s.addShard().Previous = fire(20)
			call, e, _ := s.rerun(10, fire(10))
			return func() { call.Count, e.Count, call.RunID = 3, 3, "new" }
		}},
		{name: "a rerun has today's parameter", says: "has the parameter", setup: func(s *fixture) func() {
			call, _, _ := s.rerun(10, fire(10))
			return func() { call.Parameter = "new" }
		}},
		{name: "today's shard parameter must be asked for", says: "has the shard parameter", setup: func(s *fixture) func() {
			call, _, o := s.rerun(10, fire(10))
			call.ShardParameter, o.Action.Definition = "globex", "current"
			return func() { o.Action.Definition = "" }
		}},
	})
}

func TestARerunUnderAnOlderCountTakesItsTurn(t *testing.T) {
	testCases(t, Overlap, []testCase{{name: "it starts during a call of the new count", says: "another shard count", setup: func(s *fixture) func() {
		call, _ := s.reshard()
		s.rerun(10, fire(10))
		return func() { call.End = at(27) }
	}}})
}

func TestMessageID(t *testing.T) {
	// ids gives two calls these ids, and then the second one the other id.
	ids := func(second, changed string, send func(*fixture, *Call, *jobEntry) *Call) func(*fixture) func() {
		return func(s *fixture) func() {
			call, e := s.last()
			next := send(s, call, e)
			call.MessageID, next.MessageID = "first", second
			return func() { next.MessageID = changed }
		}
	}
	testCases(t, Identity, []testCase{
		{name: "a retry has a new one", says: "does not keep the webhook-id", setup: ids("first", "new", func(s *fixture, call *Call, e *jobEntry) *Call {
			return s.follow(call, e, job.Retry)
		})},
		{name: "the next step has the same", says: "shares its webhook-id", setup: ids("new", "first", func(s *fixture, call *Call, e *jobEntry) *Call {
			return s.follow(call, e, job.Continue)
		})},
		{name: "a rerun has the same", says: "shares its webhook-id", setup: ids("new", "first", func(s *fixture, _ *Call, _ *jobEntry) *Call {
			call, _, _ := s.rerun(20, fire(20))
			return call
		})},
	})
}

func TestMessageIDOfATask(t *testing.T) {
	// ids gives two calls these ids, and then the second one the other id.
	ids := func(second, changed string, send func(*fixture, *Call, *jobEntry) *Call) func(*fixture) func() {
		return func(s *fixture) func() {
			call, e := s.timer()
			next := send(s, call, e)
			call.MessageID, next.MessageID = "first", second
			return func() { next.MessageID = changed }
		}
	}
	again := func(s *fixture, first *Call) *Call {
		call, e := s.taskRun("k", "first", 15)
		call.ScheduledAt, e.Fire, call.Source = first.ScheduledAt, first.ScheduledAt, job.FromRerun
		return call
	}
	testCases(t, Identity, []testCase{
		{name: "a retry has a new one", says: "does not keep the webhook-id", setup: ids("first", "new", func(s *fixture, call *Call, e *jobEntry) *Call {
			return s.follow(call, e, job.Retry)
		})},
		{name: "the retry of a held run has a new one", says: "does not keep the webhook-id", setup: ids("first", "new", func(s *fixture, call *Call, e *jobEntry) *Call {
			call.Answer, e.Outcome, e.Held = job.Rejected, job.Failed, true
			s.taskOrder(api.Resolve, 14, call).Action.Outcome = job.RetryVerdict
			return again(s, call)
		})},
		{name: "the next step has the same", says: "shares its webhook-id", setup: ids("new", "first", func(s *fixture, call *Call, e *jobEntry) *Call {
			return s.follow(call, e, job.Continue)
		})},
		{name: "a rerun has the same", says: "shares its webhook-id", setup: ids("new", "first", func(s *fixture, call *Call, _ *jobEntry) *Call {
			s.taskOrder(api.Rerun, 14, call)
			return again(s, call)
		})},
		{name: "another key has the same", says: "shares its webhook-id", setup: ids("new", "first", func(s *fixture, _ *Call, _ *jobEntry) *Call {
			call, _ := s.taskRun("other", "second", 15)
			s.taskOrder(Add, 14, call)
			return call
		})},
	})
}
