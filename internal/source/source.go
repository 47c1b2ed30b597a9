// Package source says what runs a job owes. Each source is a [job.Opener]: it
// keeps its place in a record's cursor, and opens the next run or skips some.
// What becomes of a run once it is open is up to package job, and when its call
// may start is up to package dispatch. Like job, this package does no I/O.
//
// A job's shards take their runs from the schedule and its triggers. In lockstep
// the gate does so, and the shards follow the gate.
package source

import "github.com/shardcar/shardcar/internal/job"

// For is the source of item's runs under a plan.
func For(plan *job.Plan, item int) job.Opener {
	switch {
	case item == job.GateItem:
		return gate{}
	case plan.Epochs[0].Lockstep:
		return follower{}
	}
	return schedule{start: openRun}
}

// Owed says, for a reader that runs nothing itself, when item next has a run to start,
// which may be long ago or Never, and what else it waits for.
func Owed(s *job.Situation, item int, rec *job.Record) (job.Time, string) {
	reader, idle := *s, *rec
	reader.Hooks, idle.Ended = job.Hooks{Before: true, After: true}, 0
	m := reader.Next(item, &idle, 0, For(s.Plan, item))
	if m.Due != 0 {
		return m.Due, ""
	}
	return m.Wake, m.Wait
}

// Unstarted is the oldest scheduled fire later than after that item's record has
// yet to take and that no order excludes, or Never.
func Unstarted(s *job.Situation, item int, after job.Time) job.Time {
	for i := range s.Plan.Epochs {
		e := &s.Plan.Epochs[i]
		for fire := e.NextFire(after); e.Picks(item) && fire != job.Never; fire = e.NextFire(after) {
			x := s.Control.Excluded(item, fire)
			if x == nil {
				return fire
			}
			after = x.End()
		}
	}
	return job.Never
}

// WaitingSince is when the oldest trigger that item's record has yet to take was
// asked for, or Never. It leaves out backfills and reruns, which may rightly take long.
func WaitingSince(s *job.Situation, item int, rec *job.Record) job.Time {
	for _, t := range s.Control.TriggersFrom(rec.Trigger + 1) {
		if !t.Source.Replays() && !passedTrigger(s, &t, item, rec) {
			return t.Asked
		}
	}
	return job.Never
}
