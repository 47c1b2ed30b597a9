package source

import (
	"slices"

	"github.com/shardcar/shardcar/internal/job"
)

// gate is the source of the gate's record. It takes one fire at a time from the
// schedule, and leads it through the before hook, the shards, the after hook and THEN.
type gate struct{}

// Open implements job.Opener. When it is called, the hook of the present phase has ended.
func (gate) Open(m *job.Move, since job.Time) bool {
	switch g := m.Record.Gate; {
	case g == nil:
		return schedule{start: openGate}.Open(m, since)
	case g.Phase == job.PhaseBefore:
		endBeforeHook(m)
	case m.Outcomes == nil || m.Gate.Seq != g.Seq || m.Plan.Epoch(g.Epoch) == nil:
		return false // the shards have not all ended, or the plan in hand is out of date
	case g.Phase == job.PhaseShards && m.Plan.Policy.After && g.Declined == "":
		g.Phase = job.PhaseAfter
		m.Open(g.Origin, g.Count, job.AfterHook, m.Now)
	default:
		return closeGate(m)
	}
	m.Changed = true
	return true
}

func openGate(m *job.Move, e *job.Epoch, origin job.Origin, t *job.Trigger, due job.Time) {
	rec := &m.Record
	rec.Followed++
	g := &job.Gate{Origin: origin, Seq: rec.Followed, Count: e.Shape.Shards, Asked: due, Phase: job.PhaseShards, Lost: rec.Lost}
	if t != nil {
		g.Shards, g.Cause, g.AfterHookOnly = t.Shards, t.Cause, t.AfterHookOnly
	}
	rec.Gate, m.Due, m.Changed = g, due, true
	if m.Plan.Policy.Before && !g.AfterHookOnly {
		g.Phase = job.PhaseBefore
		m.Open(origin, g.Count, job.BeforeHook, due)
	}
}

func endBeforeHook(m *job.Move) {
	g := m.Record.Gate
	g.Phase = job.PhaseShards
	switch m.Record.Last {
	case job.Cancelled:
		g.Barred = job.Cancelled
		m.Skip(unsent(m, g, job.Cancelled, job.ReasonCancelled), g.Shards, job.Calendar{})
	case job.Failed, job.Unknown:
		g.Barred = job.Skipped
		m.Skip(unsent(m, g, job.Skipped, "the before hook ended "+string(m.Record.Last)), g.Shards, job.Calendar{})
	}
	if g.Declined != "" {
		skipped := unsent(m, g, job.Skipped, g.Declined)
		g.Barred, skipped.Declined = job.Skipped, true
		m.Skip(skipped, g.Shards, job.Calendar{})
	}
}

// closeGate ends the open fire, and owes it to the jobs of THEN if all of it succeeded.
func closeGate(m *job.Move) bool {
	rec, g := &m.Record, m.Record.Gate
	hookFailed := g.Phase == job.PhaseAfter && rec.Last != job.Succeeded && (rec.Last != job.Skipped || g.Declined != "")
	shardFailed := slices.ContainsFunc(m.Outcomes, func(o job.Outcome) bool { return o != job.Succeeded })
	if len(m.Plan.Policy.Then) > 0 && !hookFailed && !shardFailed && !handOver(m) {
		m.Wait = "the jobs of THEN to take earlier fires"
		return false
	}
	if g.Barred == job.Skipped && g.Phase == job.PhaseAfter && g.Fire >= rec.Ran {
		rec.Newest, rec.Resolved = job.Failed, false // the after hook's success must not hide the before hook's failure
	}
	rec.Gate, rec.Ended, m.Changed = nil, m.Now, true
	return true
}

// follower is the source of a shard in lockstep, which takes the gate's fire.
type follower struct{}

// Open implements job.Opener.
func (follower) Open(m *job.Move, _ job.Time) bool {
	g, rec := m.Gate, &m.Record
	if g == nil || g.Phase != job.PhaseShards || !g.Involves(m.Item) || rec.Followed >= g.Seq {
		return false
	}
	e, t := m.Plan.Epoch(g.Epoch), m.Control.Trigger(g.Trigger)
	if e == nil || (t == nil && g.Trigger != 0) {
		return false // the plan, the control or the gate in hand is out of date
	}
	rec.Followed, rec.Ran = g.Seq, max(rec.Ran, g.Lost)
	switch {
	case (t == nil || t.Source == job.FromUpstream) && m.Control.PausedAt(m.Item, g.Asked):
		rec.Last = job.Skipped
		m.Skip(unsent(m, g, job.Skipped, reasonPaused), nil, job.Calendar{})
	case m.Control.Cancels(m.Item, &g.Origin, g.Count):
		rec.Last = job.Cancelled
		m.Skip(unsent(m, g, job.Cancelled, job.ReasonCancelled), nil, job.Calendar{})
	case t != nil:
		m.Open(triggered(t, e, m.Item, g.Fire, rec), g.Count, "", g.Asked)
	default:
		m.Open(job.Origin{Fire: g.Fire, Previous: rec.Take(g.Fire, e.From), Source: g.Source, Epoch: e.N}, g.Count, "", g.Asked)
	}
	return true
}

func unsent(m *job.Move, g *job.Gate, outcome job.Outcome, reason string) job.Entry {
	return job.Entry{
		Fire: g.Fire, Count: g.Count, Parameters: m.ParametersDigest(&g.Origin), HasInput: g.HasInput,
		Source: g.Source, Trigger: g.Trigger, Outcome: outcome, Reason: reason,
	}
}
