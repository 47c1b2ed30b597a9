package sidecar

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/metrics"
)

const whyJoining = "registering jobs"

// readiness is how one job counts toward /readyz.
type readiness int

const (
	unready readiness = iota // it takes no shards yet, or something must be repaired
	ready                    // it takes shards, or would if it were needed
	excused                  // it takes none, and that is not expected to pass by itself
)

// loopStatus is what other goroutines may know of a loop.
type loopStatus struct {
	readiness readiness
	why       string // it takes no shards; empty if it does
	gauges    metrics.JobGauges
}

// An observation is a loop after one of its turns.
type observation struct {
	*declared
	membership *coord.Membership
	leads      bool
	runner     *runner
	err        error
}

// damage names the node that stops the job, as far as this instance knows.
func (o *observation) damage() error {
	if v := o.membership.View; v != nil && v.Damage() != nil {
		return v.Damage()
	}
	if errors.Is(o.err, coord.ErrDamaged) {
		return o.err
	}
	return nil
}

// unserved reports whether this instance leads a job that nobody can run.
func (o *observation) unserved() bool { return o.leads && len(o.membership.View.Plan().Members) == 0 }

func (o *observation) status(mon *monitor) *loopStatus {
	s := &loopStatus{gauges: metrics.JobGauges{Name: o.Name, AppUp: o.app.down() == ""}}
	s.readiness, s.why = o.readiness()
	if o.membership.View == nil {
		return s
	}
	g := &s.gauges
	now, _ := o.membership.Session.Clock.Now()
	g.Leader, g.Damaged, g.Overdue, g.Causes = o.leads, o.damage() != nil, mon.overdue.shards, mon.codes
	if plan := o.membership.View.Plan(); plan != nil && plan.Policy.Tasks {
		g.Tasks, g.Backlog = true, mon.backlog.tasks
		if mon.backlog.oldest != 0 {
			g.OldestDue = max(0, now.Sub(mon.backlog.oldest))
		}
		if o.leads {
			g.Held = int(o.runner.retention.tally.Held)
		}
		for _, t := range o.runner.tasks.list {
			if t.usesSlot() {
				g.Open++
			}
		}
	}
	for _, sh := range o.runner.shards.list {
		if sh.owned && sh.item != job.GateItem {
			g.Owned++
		}
		switch {
		case !sh.owned || sh.seen == nil || sh.seen.Run == nil || sh.seen.Run.Started > now: // the last was claimed early
		case sh.seen.Run.State == job.Held:
			g.Held++
		default:
			g.Open++
		}
	}
	return s
}

// readiness says whether the job takes shards here, and if not, why.
func (o *observation) readiness() (readiness, string) {
	m, damage := o.membership, o.damage()
	ofJob := func(why any) string { return fmt.Sprintf("job %s: %v", o.Name, why) }
	switch {
	case o.withdrawn:
		return excused, ""
	case m.State >= coord.Dismissed:
		return excused, ofJob("shut down or removed by an operator")
	case errors.Is(damage, coord.ErrNewerFormat):
		return unready, ofJob(damage)
	case damage != nil:
		return excused, ofJob(damage)
	case refused(o.err):
		return excused, ofJob(o.err)
	case m.State == coord.Joining || m.View == nil || m.View.Plan() == nil:
		return unready, whyJoining
	}
	roster, plan := m.View.Members.Roster(), m.View.Plan()
	me := roster.Find(m.Session.ID())
	switch _, skewed := m.Session.Clock.Now(); {
	case roster.Any(job.Damaged):
		return excused, ofJob("instance " + job.NameOf(roster.Members[slices.IndexFunc(roster.Members, func(m job.Member) bool { return m.State == job.Damaged })].ID) + " " + string(job.Damaged))
	case o.Disabled || (me != nil && me.State == job.Disabled):
		return excused, ofJob("this instance is disabled")
	case skewed:
		return unready, fmt.Sprintf("the clock is %s away from the registry's, past SHARDCAR_MAX_CLOCK_SKEW", m.Session.Clock.Skew().Abs().Round(time.Second))
	case o.app.down() != "":
		return unready, "the app is down: " + o.app.down()
	case m.State == coord.StandingBy:
		return ready, ofJob("standing by until the instances of the last release have drained")
	case slices.Contains(plan.Members, m.Session.ID()):
		return ready, ""
	case me != nil && me.State == job.Ready:
		if _, why := roster.Standing(me, plan); why != "" {
			return ready, ofJob(why) // others do its work, and its app may serve other traffic well
		}
		if !plan.Awaits(o.Name, me.ID) {
			return ready, ""
		}
	}
	return unready, "waiting for a leader to assign shards"
}
