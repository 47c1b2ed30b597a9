package dispatch

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardcar/shardcar/internal/job"
)

// A script plays the loop and the app of a job that has heartbeats.
type script struct {
	*Dispatcher
	policy  job.Policy
	answers chan job.Answer
	inUse   int // runs that the loop takes to use a slot
}

// play begins once a first call has shown that calls are quick.
func play(t *testing.T, slots int, scenario func(*testing.T, *script)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &script{policy: job.Policy{Concurrency: slots, HeartbeatTimeout: 1}, answers: make(chan job.Answer)}
		s.Dispatcher = New(func(context.Context, *job.Call) job.Answer { return <-s.answers }, func() {}, new(Stagger))
		defer close(s.answers)
		defer s.Close()
		s.claim(1)
		s.answer(job.Done, 1)
		s.inUse -= len(s.Collect())
		scenario(t, s)
	})
}

// claim starts as many of the ready runs as there is room for.
func (s *script) claim(ready int) (within time.Duration) {
	room, within := s.Room(&s.policy, Load{Ready: ready, Outstanding: s.inUse})
	var calls []*Call
	for range min(room, ready) {
		calls = append(calls, &Call{Lease: context.Background})
	}
	s.inUse += len(calls)
	s.Start(calls)
	synctest.Wait()
	return within
}

func (s *script) answer(kind job.AnswerKind, calls int) {
	for range calls {
		s.answers <- job.Answer{Kind: kind}
		synctest.Wait()
	}
}

// slowDown leaves one claim waiting for a slot, in a job that no longer claims ahead.
func (s *script) slowDown() (within time.Duration) {
	s.claim(100)
	s.claim(100)
	time.Sleep(10 * briefCall)
	s.answer(job.Done, 1)
	time.Sleep(maxLinger)
	s.inUse -= len(s.Collect())
	return s.claim(100)
}

func TestA202KeepsItsSlotFromClaimsMadeWhileCallsWereQuick(t *testing.T) {
	play(t, 2, func(t *testing.T, s *script) {
		s.slowDown()
		if s.answer(job.Accepted, 1); len(s.open) != 1 {
			t.Errorf("%d calls are open beside a 202 run, with 2 slots", len(s.open))
		}
	})
}

func TestA202KeepsItsSlotBeforeItIsCollected(t *testing.T) {
	const slots = 50
	play(t, slots, func(t *testing.T, s *script) {
		s.claim(1000)
		s.answer(job.Accepted, 1)
		s.answer(job.Done, slots-1)
		if s.claim(1000); len(s.open) >= slots {
			t.Errorf("%d calls are open beside a 202 run, with %d slots", len(s.open), slots)
		}
	})
}

func TestAClaimIsGivenBackThoughCallsAreNoLongerQuick(t *testing.T) {
	play(t, 2, func(t *testing.T, s *script) {
		time.Sleep(s.slowDown())
		if ended := s.Collect(); len(ended) != 1 || ended[0].Answer.Kind != job.NotSent {
			t.Errorf("%d claims were given back, and %d still wait", len(ended), len(s.queue))
		}
	})
}
