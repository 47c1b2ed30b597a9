package source

import (
	"cmp"

	"github.com/shardcar/shardcar/internal/job"
)

// owedTrigger is the first trigger of e that item has not finished with, or nil.
func owedTrigger(s *job.Situation, e *job.Epoch, item int, rec *job.Record) *job.Trigger {
	triggers := s.Control.TriggersFrom(max(rec.Trigger, e.AfterTrigger+1))
	for i := 0; i < len(triggers) && e.Has(&triggers[i]) && e.Admits(&triggers[i]); i++ {
		if owedFire(&triggers[i], item, rec) != job.Never {
			return &triggers[i]
		}
	}
	return nil
}

// owedFire is the fire of t that item has yet to take, or Never.
func owedFire(t *job.Trigger, item int, rec *job.Record) job.Time {
	switch {
	case t.Seq < rec.Trigger || (item != job.GateItem && (t.AfterHookOnly || !t.Shards.Selects(item))):
		return job.Never
	case t.Seq == rec.Trigger:
		return t.Calendar().Next(rec.TriggerFire, t.Until)
	}
	return t.Fire
}

// precedes orders a trigger and a scheduled fire that are both due. A long
// backfill takes turns with the schedule, so that neither starves.
func precedes(t *job.Trigger, fire job.Time, rec *job.Record) bool {
	return t.Asked < fire && (!t.Source.Replays() || !rec.Replayed)
}

// takeTrigger starts the next fire of t, or calls off the rest of it.
func (s schedule) takeTrigger(m *job.Move, e *job.Epoch, t *job.Trigger) {
	rec := &m.Record
	fire, count := owedFire(t, m.Item, rec), e.Shape.Shards
	rec.Trigger, rec.TriggerFire = t.Seq, max(fire, t.Until)
	unsent := job.Entry{Fire: fire, Until: t.Until, Count: count, Parameters: cmp.Or(t.Parameters, e.Parameters()), HasInput: t.Input, Source: t.Source, Trigger: t.Seq}
	switch origin := (&job.Origin{Trigger: t.Seq}); {
	case m.Control.Lost(origin):
		unsent.Outcome, unsent.Reason = job.Unknown, job.ReasonLost
		unsent.Previous = t.Origin(e, m.Item, fire, &rec.Covered).Previous
		if rec.Ran == fire {
			takeLost(rec, fire, rec.TriggerFire, 0)
		}
	case m.Control.Cancels(m.Item, origin, count):
		unsent.Outcome, unsent.Reason = job.Cancelled, job.ReasonCancelled
	case t.Source == job.FromUpstream && m.Control.PausedAt(m.Item, t.Asked):
		unsent.Outcome, unsent.Reason = job.Skipped, reasonPaused
	default:
		rec.TriggerFire, rec.Replayed = fire, t.Source.Replays()
		s.start(m, e, triggered(t, e, m.Item, fire, rec), t, t.Asked)
		return
	}
	m.Changed = true
	if !t.AfterHookOnly {
		m.Skip(unsent, t.Shards, t.Calendar())
	}
}

// triggered is the origin of item's run of a trigger's fire.
func triggered(t *job.Trigger, e *job.Epoch, item int, fire job.Time, rec *job.Record) job.Origin {
	if rec.Ran == 0 {
		rec.Ran = e.From
	}
	return t.Origin(e, item, fire, &rec.Covered)
}

// SkipCancelled records the cancelled triggers that are next in line for a
// record. An owner does that as it goes; this is for a job that has none.
func SkipCancelled(s *job.Situation, item int, rec *job.Record) job.Move {
	m := s.Begin(item, rec)
	for e := &s.Plan.Epochs[0]; e.Picks(item); {
		t := owedTrigger(s, e, item, &m.Record)
		if t == nil || !s.Control.Cancels(item, &job.Origin{Trigger: t.Seq}, e.Shape.Shards) {
			break
		}
		schedule{}.takeTrigger(&m, e, t)
	}
	return m
}
