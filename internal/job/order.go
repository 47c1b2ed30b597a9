package job

import "cmp"

// ReasonCancelled is the reason of every cancelled run.
const ReasonCancelled = "cancelled by an operator"

// RetryVerdict is the verdict that sends a held run again.
const RetryVerdict = "retry"

const reasonResolved = "resolved by an operator"

// Cancel calls off the open run.
func (s *Situation) Cancel(item int, rec *Record) Move {
	m := s.Begin(item, rec)
	if run := m.Record.Run; run != nil && run.Outcome == "" {
		m.cancel()
	}
	return m
}

// cancel ends the run, or marks it for whoever sees its call end.
func (m *Move) cancel() {
	switch run := m.Record.Run; {
	case run.State == Waiting || run.State == Held:
		m.finishCancelled()
	case !run.Cancelled:
		run.Cancelled, m.Changed = true, true
		m.cancelChildren()
	}
}

// finishCancelled gives the window of a run that was never sent to the next run.
func (m *Move) finishCancelled() {
	if run := m.Record.Run; run.unsent() && run.Hook == "" {
		m.Record.giveBack(run)
	}
	m.finish(Entry{Outcome: Cancelled, Reason: ReasonCancelled})
}

// Resolve lets a held shard go on. The verdict is an Outcome, RetryVerdict, or
// empty to leave the run failed or unknown.
func (s *Situation) Resolve(item int, rec *Record, verdict string) Move {
	m := s.Begin(item, rec)
	run := m.Record.Run
	switch verdict {
	case RetryVerdict:
		if run.Outcome != "" {
			run.Source, run.Revived = FromRerun, true
		}
		run.Failures, run.Crashes, run.Resent, run.Outcome = 0, 0, run.Outcome == "", ""
		m.release(Answer{})
		m.Changed = true
	case "":
		m.finish(Entry{Outcome: cmp.Or(run.Outcome, Unknown), Resolved: true, Reason: run.LastSetback().Error})
	default:
		m.finish(Entry{Outcome: Outcome(verdict), Resolved: true, Reason: reasonResolved})
	}
	return m
}

// CloseGap records that an operator has dealt with a run that is not held, or
// with a range of item's runs. The verdict is an Outcome, or empty to keep gap's.
func (s *Situation) CloseGap(item int, rec *Record, gap Entry, verdict string) Move {
	m := s.Begin(item, rec)
	gap.Resolved, gap.Held, gap.Amends = true, false, false
	if verdict != "" {
		gap.Outcome, gap.Reason = Outcome(verdict), reasonResolved
	}
	m.Record.Recorded = max(m.Record.Recorded, gap.Recorded) // the gate may have written it
	m.noteOutcome(max(gap.Fire, gap.Until), gap)
	m.log(gap)
	m.ended = &m.Entries[0]
	return m
}
