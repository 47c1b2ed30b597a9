package job

// A Pace says how some tasks are getting on. A time is zero if there is none.
type Pace struct {
	Oldest    Time // since when one has been waiting to start
	LastClaim Time // of those that are running
	Owed      Time // from when the DEADLINE of one that is due or running counts
}

// Pace is that of the one task.
func (t *Task) Pace(now Time) Pace {
	switch run := t.Run; {
	case run != nil && (run.State == Calling || run.State == Reporting):
		return Pace{LastClaim: Time(t.Fence), Owed: t.owedSince(run)}
	case t.Place.At > now || (!t.Place.Section.IsDue() && t.Place.Section != FollowUps):
		return Pace{}
	case run != nil:
		return Pace{Oldest: max(t.Place.At, t.Spec.Asked, run.LastSetback().At), Owed: t.owedSince(run)}
	case t.HasEnded():
		return Pace{Oldest: max(t.Place.At, t.Ended)}
	}
	since := max(t.Place.At, t.Spec.Asked, t.Ended)
	return Pace{Oldest: since, Owed: since}
}

// Join adds other tasks to p.
func (p *Pace) Join(q Pace) {
	earlier := func(a, b Time) Time {
		if a == 0 || b == 0 {
			return max(a, b)
		}
		return min(a, b)
	}
	*p = Pace{earlier(p.Oldest, q.Oldest), max(p.LastClaim, q.LastClaim), earlier(p.Owed, q.Owed)}
}

// owedSince is the time of the task's run, or when it was asked for if that is later.
func (t *Task) owedSince(run *Run) Time { return max(run.Fire, run.Repeat, t.Spec.Asked) }

// OwedSince is from when a run's DEADLINE counts: its time, or when it was asked for if that is later.
func (s *Situation) OwedSince(run *Run) Time {
	if s.task != nil {
		return s.task.owedSince(run)
	}
	if t := s.Control.Trigger(run.Trigger); t != nil && run.Source.Replays() {
		return max(run.Fire, t.Asked)
	}
	return run.Fire
}

// noteDeadline marks a task that is past its DEADLINE, so that it is counted while nobody has it in hand.
func (m *Move) noteDeadline() {
	run, deadline := m.Record.Run, m.Plan.Policy.Deadline.D()
	if m.task == nil || deadline == 0 || run.Late || run.State != Waiting {
		return
	}
	if m.deadline = m.OwedSince(run).Add(deadline); m.deadline <= m.Now {
		run.Late, m.Changed, m.deadline = true, true, Never
	}
}

// EndsLate reports whether the move records a success that came after its DEADLINE.
func (m *Move) EndsLate() bool { return m.late }
