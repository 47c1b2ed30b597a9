package job

import (
	"cmp"
	"time"
)

// An Opener is a source of runs.
type Opener interface {
	// Open takes the oldest work that a record with no open run owes: it opens a
	// run, or skips some. It reports whether it took any, and so whether to look
	// again. The shard has had an owner that could run it since the time given.
	Open(m *Move, since Time) bool
}

// Local is what one instance knows of a shard, beyond its record.
type Local struct {
	Owned bool // and the instance may act on that now
	Since Time // owned without a break
	Call  *LocalCall

	// The rest concerns a run that is Calling or Reporting, where there is no Call.
	Holder  Holder
	GoneFor time.Duration // how long the holder has been known to be gone
	Silent  time.Duration // how long the record has been unchanged
}

// A LocalCall is a call that this instance has claimed, and has not yet seen settled.
type LocalCall struct {
	Fence  int64
	Holder string
	Begun  bool    // it has had its slot. This need only be known of a run that is Recalled.
	Answer *Answer // nil while it is open
	Ended  Time
}

// Holder says whose the latest call of a run is.
type Holder int

// The holders.
const (
	HolderElsewhere Holder = iota // another session, which is alive
	HolderHere
	HolderGone
)

// An Effect is what an instance must do about a Move.
type Effect int

// The effects.
const (
	Rest    Effect = iota // do nothing until the move's Wake
	Settle                // store it, with no authority but the record's version
	Own                   // store it as the shard's owner
	Claim                 // wait for a slot, and then decide again and claim the run
	HangUp                // end the open call
	Recall                // give back the claim, unless its call has begun
	Release               // forget the call, whose answer is stored or not wanted, and decide again
)

// Decide says what an instance does next about a shard.
func (s *Situation) Decide(item int, rec *Record, l *Local, source Opener) (Move, Effect) {
	if l.Call != nil {
		return s.decideCall(item, rec, l.Call)
	}
	m := Move{Wake: Never}
	if l.Owned {
		m = s.Next(item, rec, l.Since, source)
		switch {
		case m.Ready:
			return m, Claim
		case m.Changed:
			return m, Own
		}
		m.Wake = min(m.Wake, m.deadline)
	}
	switch run := rec.Run; {
	case run == nil:
	case run.State == Calling && l.Owned && l.Holder != HolderElsewhere:
		// A claim of this very session, with no call behind it, is as good as lost.
		return s.orphan(item, rec), Own
	case run.State == Reporting && (l.Owned || l.Holder == HolderHere):
		left := s.Patience(run, l)
		if left <= 0 && l.Holder != HolderHere {
			return s.silence(item, rec), Own // a later owner may be hearing heartbeats that it does not write
		} else if left <= 0 {
			return s.silence(item, rec), Settle
		}
		m.Wake = min(m.Wake, s.Now.Add(left)+1)
	}
	return m, Rest
}

// Patience is how much longer a Reporting run may stay silent.
//
// Heartbeats also stop when the holder cannot store them, and the app must then
// hear that it should stop before the run is sent again. So silence is judged by
// the holder, and by the owner only once the holder has had time to tell the app.
func (s *Situation) Patience(run *Run, l *Local) time.Duration {
	left := run.Heartbeat.D() - l.Silent
	switch l.Holder {
	case HolderElsewhere:
		return left + 2*s.Timeout
	case HolderGone:
		return max(left, min(run.Heartbeat.D(), s.Timeout)/2-l.GoneFor)
	default:
		return left
	}
}

func (s *Situation) decideCall(item int, rec *Record, c *LocalCall) (Move, Effect) {
	awaited, effect := rec.Awaits(c.Fence, c.Holder), Rest
	switch {
	case c.Answer != nil:
		effect = Release
		if awaited {
			then := *s
			then.Now = c.Ended
			if m := then.Answer(item, rec, *c.Answer); m.Changed {
				return m, Settle
			}
		}
	case !awaited || s.cancels(item, rec.Run) || s.lost(rec):
		effect = HangUp
	case rec.Run.Recalled && c.Begun:
		m := s.Begin(item, rec)
		m.Record.Run.Recalled, m.Changed = false, true
		return m, Settle
	case rec.Run.Recalled, rec.Run.Attempt == 1 && s.pauses(item, rec.Run):
		effect = Recall
	}
	return Move{Wake: Never}, effect
}

// Next goes on with the record's open run, or takes what source says is owed.
func (s *Situation) Next(item int, rec *Record, since Time, source Opener) Move {
	m := s.Begin(item, rec)
	for {
		if m.Record.Run != nil {
			m.resume()
		}
		if m.Record.Cancelling != "" {
			m.Wait = "a cancel to reach the descendants of run " + m.Record.Cancelling
			return m
		}
		if m.Record.Run != nil || !source.Open(&m, since) {
			return m
		}
	}
}

// resume decides about an open run that no call of this instance is working on.
func (m *Move) resume() {
	m.noteDeadline()
	switch run := m.Record.Run; {
	case m.lost(&m.Record):
		m.finish(Entry{Outcome: Unknown, Reason: ReasonLost})
	case m.cancels(m.Item, run):
		m.cancel()
	case run.State == Held:
		m.Wait = "an operator to resolve it"
	case run.State != Waiting, m.Record.Cancelling != "":
	case !m.Hooks.has(run.Hook):
		m.finish(Entry{Outcome: Skipped, Reason: "no running instance has this hook"})
	case run.Attempt == 0 && m.pauses(m.Item, run) && len(run.Flow.Signals) > 0 && m.Control.Paused(m.Item):
		m.Wait = "a resume" // the run stays open, since it holds the signals
	case run.Attempt == 0 && m.pauses(m.Item, run) && len(run.Flow.Signals) == 0:
		m.withdraw()
		m.Record.Deferred = run.Fire
	case m.awaits():
	case m.notBefore() > m.Now:
		m.Wake = m.notBefore()
	case m.shape(&run.Origin) == nil, run.HasInput && m.Inputs[run.Fire] == nil, run.Hook == AfterHook && m.Outcomes == nil:
		// What has been read is out of date. The watch that reports this brings another decision.
	default:
		m.Ready, m.Due = true, cmp.Or(m.Due, run.NotBefore, run.Started, min(run.Fire, m.Now))
	}
}

// notBefore is the time from which the open run may be claimed.
func (m *Move) notBefore() Time {
	run := m.Record.Run
	if m.Due != 0 { // its source has just opened it, perhaps with a head start
		return 0
	}
	if run.Source == FromTask {
		return max(run.NotBefore, run.earliest().Add(-m.HeadStart))
	}
	return max(run.NotBefore, run.earliest())
}

// pauses reports whether a pause keeps item's run from its first call. In
// lockstep, a fire that has begun is finished. A paused task is simply not claimed.
func (s *Situation) pauses(item int, run *Run) bool {
	return s.task == nil && run.Trigger == 0 && run.Step == 0 && !s.Plan.Epochs[0].Lockstep && (s.Control.Paused(item) || s.Control.PausedAt(item, run.Fire))
}

// cancels reports whether an operator has called off item's open run.
func (s *Situation) cancels(item int, run *Run) bool {
	return run.Outcome == "" && (run.Cancelled || (!run.Revived && s.Control.Cancels(item, &run.Origin, run.Count)))
}
