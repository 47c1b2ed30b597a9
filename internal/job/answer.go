package job

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/shardcar/shardcar/internal/clip"
)

// Bounds on the setbacks that a run remembers.
const (
	maxSetbacks    = 5
	maxSetbackText = 256
)

// Answer decides what an answer to the record's latest call means. The caller
// has checked that the record Awaits it.
func (s *Situation) Answer(item int, rec *Record, a Answer) Move {
	m := s.Begin(item, rec)
	run := m.Record.Run
	if (a.Kind == Accepted || a.Kind == TimedOut || a.Kind == Broken) && run.State != Calling {
		return m // somebody has already drawn that conclusion, or a better one
	}
	if why := m.refusesStep(&a); why != "" {
		a = Answer{Kind: Rejected, Status: a.Status, Text: why, TraceID: a.TraceID}
	}
	m.Changed, run.Recalled = true, false
	run.Cancelled, run.TraceID = s.cancels(item, run), cmp.Or(a.TraceID, run.TraceID)
	if a.Checkpoint != nil {
		run.Advanced = run.Advanced || !bytes.Equal(a.Checkpoint, run.Checkpoint)
		run.Checkpoint = a.Checkpoint
	}
	if a.Kind == NotSent {
		run.Attempt--
	}

	switch {
	case a.Kind == Accepted:
		run.State = Reporting
	case a.Kind == Heartbeat:
		// A call that was given up for lost, but not yet replaced, turns out to be alive.
		if run.State != Calling && run.Heartbeat > 0 {
			run.State = Reporting
		}
	case run.Cancelled && a.Kind == Done:
		m.finish(Entry{Outcome: Cancelled, Reason: ReasonCancelled + ", but the app finished it", Status: a.Status, Result: a.Text})
	case run.Cancelled:
		if a.Kind == Broken && run.Failover == FailoverHold {
			m.setback(a) // such a call is not hung up when its holder is cut off, so it may still be open
		}
		m.finishCancelled()
	case a.Kind == Done && a.Declined:
		m.decline(a)
	case a.Kind == Done:
		m.succeed(a)
	case a.Kind == Continue:
		m.step(a)
	case a.Kind == NotSent && run.Source == FromCron && run.unsent() && run.earliest() > m.Now && !s.Plan.Epochs[0].Lockstep:
		m.withdraw() // it was claimed early, so whoever has the shard at the fire decides afresh
	case a.Kind == TimedOut || a.Kind == Broken:
		m.lose(a)
	case a.Kind == NotSent || run.Stopped: // neither uses an attempt
		m.release(Answer{})
	default:
		m.fail(a)
	}
	return m
}

// A Whereabouts is what a sidecar that takes a report knows of the instance whose app has the run.
type Whereabouts struct {
	Stopped bool // its app was told to stop while nothing could be stored
	Leaving bool // it is draining, or is disabled and another has the shard
	Dealt   bool // the shard has been dealt to another
}

// moveInterval is how often a run may be stopped only because its shard has moved.
const moveInterval = time.Minute

// Report is Answer for what the app posts to a callback URL. The result says
// whether the app should stop now. A run follows its shard only once this call
// has stored a checkpoint of its own, so moves can never keep it from ending.
func (s *Situation) Report(item int, rec *Record, a Answer, w Whereabouts) (m Move, stop bool) {
	m = s.Begin(item, rec)
	m.Record.Run.Stopped = rec.Run.Stopped || (w.Stopped && a.Kind == Retry)
	m = s.Answer(item, &m.Record, a)
	if a.Kind == Heartbeat {
		run := m.Record.Run
		if w.Dealt && run.Advanced && !run.Stopped && s.Now.Sub(run.Moved) >= moveInterval {
			run.Stopped, run.Moved = true, s.Now
		}
		run.Stopped = run.Cancelled || run.Stopped || w.Leaving
		stop = run.Stopped
	}
	return m, stop
}

// Amend replaces a success that was no more than a 202 by the failure that the app has since reported.
func (s *Situation) Amend(rec *Record, e Entry, a Answer) Move {
	m := s.Begin(e.Item, rec)
	e.Outcome, e.Amends, e.Result, e.Secret = Failed, true, "", ""
	e.Reason = "the app reported this after its 202, which counts as a success and is not retried unless HEARTBEAT_TIMEOUT is set: " + a.Text
	m.noteOutcome(e.Fire, e)
	if rec.Run == nil && rec.Fence == e.Fence {
		m.Record.Last = Failed // a gate that has yet to close goes by this
	}
	m.log(e)
	m.ended = &m.Entries[0]
	return m
}

// orphan decides about a call whose holder has gone.
func (s *Situation) orphan(item int, rec *Record) Move {
	if rec.Run.Heartbeat > 0 {
		// The holder may have died between the 202 and recording it. Heartbeats will tell.
		return s.Answer(item, rec, Answer{Kind: Accepted})
	}
	return s.Answer(item, rec, Answer{Kind: Broken, Text: fmt.Sprintf("instance %s went away during the call", NameOf(rec.Run.Holder))})
}

// silence decides about a run whose heartbeats have stopped.
func (s *Situation) silence(item int, rec *Record) Move {
	m := s.Begin(item, rec)
	m.Record.Run.State = Calling
	return s.Answer(item, &m.Record, Answer{Kind: Broken, Text: fmt.Sprintf("no heartbeat for %s", rec.Run.Heartbeat.D())})
}

func (m *Move) succeed(a Answer) {
	e := Entry{Outcome: Succeeded, Status: a.Status, Result: a.Text}
	if a.Status == 202 {
		e.Secret = m.Record.Run.Secret // the app may think that it still has to report
	}
	m.result = a
	m.finish(e)
}

// decline records a run that the app skips on purpose. Its window goes to the next run.
func (m *Move) decline(a Answer) {
	run, reason := m.Record.Run, "skipped by the app: "+a.Text
	if run.Hook != AfterHook {
		m.Record.giveBack(run)
	}
	if g := m.Record.Gate; g != nil {
		g.Declined = reason
	}
	m.finish(Entry{Outcome: Skipped, Declined: true, Status: a.Status, Reason: reason})
}

// release leaves the run for whoever owns the shard after the answer's wait.
func (m *Move) release(a Answer) {
	run := m.Record.Run
	run.State, run.Secret, run.NotBefore = Waiting, "", 0
	if a.Wait > 0 {
		run.NotBefore = m.Now.Add(a.Wait)
	}
}

// fail uses up an attempt.
func (m *Move) fail(a Answer) {
	run := m.Record.Run
	m.setback(a)
	run.Failures++
	if limit := m.Plan.Policy.MaxAttempts; a.Kind == Rejected || (limit > 0 && run.Failures >= limit) {
		m.giveUp(Entry{Outcome: Failed, Reason: a.Text, Status: a.Status})
	} else {
		m.release(a)
	}
}

// lose applies the FAILOVER that the call was claimed under.
func (m *Move) lose(a Answer) {
	run := m.Record.Run
	if run.Failover == FailoverResend && a.Kind == TimedOut {
		run.Resent = true
		m.fail(a)
		return
	}
	m.setback(a)
	run.Crashes++
	switch {
	case run.Failover == FailoverGiveUp:
		m.finish(Entry{Outcome: Unknown, Reason: a.Text})
	case run.Failover == FailoverHold:
		run.State = Held
		m.logRun(Entry{Held: true, Reason: a.Text})
	case run.Crashes >= MaxCrashes:
		m.giveUp(Entry{Outcome: Unknown, Reason: fmt.Sprintf("%d calls ended without an answer; the last: %s", run.Crashes, a.Text)})
	default:
		// Until the next claim, a late answer is better than a second call.
		secret := run.Secret
		m.release(a)
		run.Secret, run.Resent = secret, true
	}
}

// giveUp records a run that is out of attempts, and applies ON_FAILURE.
func (m *Move) giveUp(e Entry) {
	if m.Plan.Policy.OnFailure != OnFailureHold {
		m.finish(e)
		return
	}
	e.Held = true
	m.logRun(e)
	run := m.Record.Run
	m.noteOutcome(run.Fire, e)
	run.State, run.Outcome, run.Secret, m.Record.Last = Held, e.Outcome, "", e.Outcome
}

func (m *Move) setback(a Answer) {
	run := m.Record.Run
	kept := run.Setbacks[max(0, len(run.Setbacks)+1-maxSetbacks):]
	run.Setbacks = slices.Concat(kept, []Setback{{m.Now, NameOf(run.Holder), run.Step, run.Attempt, a.Status, clip.Middle(a.Text, maxSetbackText)}})
}
