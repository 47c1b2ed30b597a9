package coord

import (
	"context"
	"slices"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
	"github.com/shardcar/shardcar/internal/source"
)

// recordsPerCommit is how many records are created in one transaction.
const recordsPerCommit = 1000

// maxNewcomers bounds the members' nodes that a new plan checks, so that it fits a transaction.
const maxNewcomers = 32

// leaderState is how far an instance has got with the leader's work.
//
//	following --> planning --> sweeping
//	    ^            ^  |         |  |
//	    |            +--|---------+  |   the members, the config or control change
//	    +---------------+------------+   another member leads
type leaderState int

const (
	following leaderState = iota
	planning              // the plan is not known to suit the members, the config and control
	sweeping              // it does, and what all shards have passed is cleared away
)

// A Leader does the leader's work for one job whenever its session leads. A
// leader that has been replaced does no harm, since every write is guarded.
type Leader struct {
	view    *View
	state   leaderState
	counted bool // among the jobs that the session leads
	planned planInputs
	answer  *job.Assignment
	cursors map[source.Goal]*int // for Records.allPassed
}

// planInputs is what a plan was found to suit.
type planInputs struct {
	config   *job.Config
	control  *job.Control
	plan     *job.Plan
	listings int
	answer   *job.Assignment
}

// Leads reports whether the last Lead found that this session leads.
func (l *Leader) Leads() bool { return l.state != following }

// Resign stops leading.
func (l *Leader) Resign() {
	if l.Leads() {
		l.view.opts.Pruner.Resign(l.view.name)
		l.count(false)
	}
	*l = Leader{}
}

// count keeps the session's number of jobs that it leads.
func (l *Leader) count(leads bool) {
	if leads && !l.counted {
		l.view.leads.Add(1)
	} else if !leads && l.counted {
		l.view.leads.Add(-1)
	}
	l.counted = leads
}

// mayLead reports whether the plan names this session, or the job has no leader.
// Of several members that find so, the plan's version lets one take over.
func mayLead(v *View) bool {
	if m := &v.Members; !m.roster.HasLeader(v.Plan()) {
		return m.focus.All && m.roster.Find(v.id) != nil
	}
	return v.Plan().Leader == v.id
}

// Lead takes every step that the leader can take now. The view is undamaged.
// answer is the app's latest assignment, or nil.
func (l *Leader) Lead(ctx context.Context, v *View, answer *job.Assignment, now job.Time) (err error) {
	if v != l.view {
		l.Resign()
	}
	l.view, l.answer = v, answer
	for err == nil {
		inputs := planInputs{v.Config(), v.Control(), v.Plan(), v.Members.listings, answer}
		switch {
		case inputs == l.planned && l.state == sweeping:
			return l.sweep(ctx, now)
		case inputs == l.planned:
			return nil
		case !mayLead(v):
			l.Resign()
			l.view, l.planned = v, inputs
		default:
			l.state = planning
			l.count(true)
			v.opts.Pruner.Lead(v.name, v.conn, v.tree.path(historyNode), v.Plan().Count())
			err = l.replan(ctx, now)
			if l.state == sweeping {
				l.planned = inputs
			}
		}
	}
	return err
}

func (l *Leader) wanted(now job.Time) *job.Wanted {
	v := l.view
	return &job.Wanted{
		Name: v.name, Self: v.id, Load: job.Load{Jobs: v.router.jobs(), Leads: int(v.leads.Load())},
		Definition: &v.Config().Definition, Declared: v.Config().Declared, Control: v.Control(), Roster: v.Members.roster, Assignment: l.answer, Now: now,
	}
}

// replan takes one step toward the right plan.
func (l *Leader) replan(ctx context.Context, now job.Time) error {
	plan, wanted := l.view.Plan(), l.wanted(now)
	switch next := plan.Replan(wanted); {
	case plan.Frozen && (next == nil || next.Frozen):
		// The plan is frozen, so no claim can follow these reads.
		records, err := l.view.Records.reload(ctx)
		if err != nil {
			return err
		}
		return l.publish(ctx, plan.CutOver(wanted, append(records, l.view.Records.Get(job.GateItem))))
	case next != nil:
		return l.publish(ctx, next)
	case plan.Records < plan.RecordsNeeded():
		return l.publish(ctx, new(*plan))
	}
	l.state = sweeping
	return nil
}

// publish writes the plan, and creates records that it lacks. Records are made
// here and nowhere else, so a missing one is damage and never a fresh start.
func (l *Leader) publish(ctx context.Context, plan *job.Plan, also ...registry.Op) error {
	v, have := l.view, plan.Records
	plan.Records = max(have, min(plan.RecordsNeeded(), have+recordsPerCommit))
	plan.Epochs = slices.Clone(plan.Epochs)
	data := encode(plan)
	if len(data) > txBudget { // keep the transaction within bounds
		plan.Records = min(plan.Records, have+recordsPerCommit/10)
		data = encode(plan)
	}
	tx := v.Begin()
	tx.err = plan.Prepare()
	tx.guard()
	tx.checks = append(tx.checks, registry.Check(v.tree.path(configNode), v.config.version))
	tx.checks = append(tx.checks, l.newcomersUnchanged(plan)...)
	l.count(plan.Leader == v.id) // at once, or the session's other jobs would all be handed over too
	tx.add(registry.Set(v.tree.path(planNode), data, v.plan.version), func() { v.plan.wrote(plan) })
	blank := encode(job.Record{})
	for item := have; item < plan.Records; item++ {
		tx.add(registry.Create(v.tree.record(item), blank), nil)
	}
	tx.ops = append(tx.ops, also...)
	return tx.Commit(ctx)
}

// newcomersUnchanged checks that the members to which plan gives their first part
// have not begun to drain. They would leave unaware, and be taken to have crashed.
func (l *Leader) newcomersUnchanged(plan *job.Plan) (checks []registry.Op) {
	v := l.view
	for _, id := range plan.Members {
		if n := v.Members.instances.nodes[id]; n != nil && len(checks) < maxNewcomers && !slices.Contains(v.Plan().Members, id) {
			checks = append(checks, registry.Check(v.tree.path(instancesNode, id), n.version))
		}
	}
	return checks
}

// sweep retires the oldest epoch, and drops triggers and exclusions, once every
// shard has passed them.
func (l *Leader) sweep(ctx context.Context, now job.Time) (err error) {
	v := l.view
	if len(v.Plan().Epochs) == 1 && len(v.Control().Triggers) == 0 && len(v.Control().Exclusions) == 0 {
		l.cursors = nil
		return nil
	}
	s, cursors := v.Situation(now), map[source.Goal]*int{}
	reached := func(goal source.Goal, passed func(int, *job.Record) bool) (done bool) {
		if cursors[goal] = l.cursors[goal]; cursors[goal] == nil {
			cursors[goal] = new(job.GateItem)
		}
		if err == nil {
			done, err = v.Records.allPassed(ctx, cursors[goal], s.Plan.RecordsNeeded(), passed)
		}
		return done
	}
	retire := len(s.Plan.Epochs) > 1 && reached(source.Goal{Epoch: s.Plan.Epochs[0].N}, func(item int, rec *job.Record) bool {
		return source.PassedEpoch(s, item, rec)
	})
	swept := s.Control.SweepForTasks()
	if !s.Plan.Policy.Tasks {
		swept = source.Sweep(s, reached)
	}
	l.cursors = cursors
	switch {
	case err != nil:
	case retire:
		err = l.retire(ctx, s)
	case swept != nil:
		tx := v.Begin()
		tx.guard()
		tx.SetControl(swept)
		err = tx.Commit(ctx)
	}
	return err
}

// retire realigns the shards' windows if the count changes, keeps the oldest
// epoch's parameters, and drops that epoch.
func (l *Leader) retire(ctx context.Context, s *job.Situation) (err error) {
	v := l.view
	if s.Plan.NeedsRealign() {
		records, err := v.Records.reload(ctx)
		if err != nil {
			return err
		}
		for moves := s.Realign(records, v.Records.Get(job.GateItem)); len(moves) > 0; {
			tx := v.Begin()
			for ; len(moves) > 0 && !tx.Full(); moves = moves[1:] {
				tx.Own(&moves[0])
			}
			if err := tx.Commit(ctx); err != nil {
				return err
			}
		}
	}
	var keep []registry.Op
	if old := &s.Plan.Epochs[0]; old.Parameters() != job.NoParameters && old.Parameters() != s.Plan.Newest().Parameters() {
		if keep, err = v.Parameters.keep(ctx, old); err != nil {
			return err
		}
	}
	return l.publish(ctx, s.Plan.Retire(l.wanted(s.Now)), keep...)
}
