package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/health"
	"github.com/shardcar/shardcar/internal/history/query"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

const (
	// diagnosisInterval spaces out diagnoses, which look at every shard.
	diagnosisInterval = 2 * time.Second
	// diagnosisSlack is how long one that is owed may wait for a turn that comes anyway.
	diagnosisSlack = time.Second
	// alertAfter is how long a cause must last before ALERT_URL is told.
	alertAfter = 4 * time.Second
)

// A monitor says in the log, the metrics and the alerts what holds one job up.
// Each instance speaks for its own shards, and the leader for the rest.
type monitor struct {
	*jobLog
	gaps atomic.Pointer[query.Gaps]    // from the pruner, while this instance leads
	kept atomic.Pointer[api.KeptCalls] // from the inbox worker

	problem   string // the last error that was logged
	diagnosed job.Time
	causes    map[string]*cause // by code
	codes     []string          // of the causes; replaced, never changed
	overdue   overdue
	backlog   backlog
}

type cause struct {
	since           job.Time
	logged, alerted bool
}

// overdue is what a leader knows of a job that no instance can run.
type overdue struct {
	since   job.Time // zero until nobody could
	relief  job.Time // since when somebody can again
	shards  int
	alerted bool
}

func newMonitor(sv *services, name string) *monitor {
	mon := &monitor{jobLog: newJobLog(sv, name), causes: map[string]*cause{}}
	mon.gaps.Store(&query.Gaps{})
	return mon
}

// observe reports what has changed, and says when to look again if nothing happens.
func (mon *monitor) observe(ctx context.Context, o *observation) job.Time {
	mon.logProblem(cmp.Or(o.damage(), o.err))
	m := o.membership
	if m.View == nil {
		return job.Never
	}
	now, skewed := m.Session.Clock.Now()
	mon.skewed(skewed, m.Session.Clock)
	if m.State == coord.Joined && m.View.Plan() != nil {
		mon.planned(m.View.Plan(), m.Session.ID(), now)
	}
	if late := o.runner.endedLate; late > 0 && mon.causes[health.Late] == nil { // they were late too briefly to be a cause
		why := fmt.Sprintf("%d of its runs succeeded only after the DEADLINE", late)
		mon.log.Warn("job needs attention", "cause", health.Late, "why", why)
		mon.alerts.Cause(mon.name, health.Late, why)
	}
	o.runner.endedLate = 0
	// A diagnosis comes early if the clock has gone back, or the job has lost its last instance or got one again.
	wasUnserved := mon.overdue.since != 0 && mon.overdue.relief == 0
	if next := mon.diagnosed.Add(diagnosisInterval); next > now && mon.diagnosed <= now && o.unserved() == wasUnserved {
		return next.Add(diagnosisSlack)
	}

	facts := &health.Facts{
		Situation: m.View.Situation(now), Name: mon.name, Roster: m.View.Members.Roster(), Record: m.View.Records.Get,
		WholeJob: o.leads || m.State == coord.StandingBy, Upgrading: m.State == coord.StandingBy,
		Damage: o.damage(), Unwritable: m.Session.Unwritable(), Archive: mon.pruner.Stuck(mon.name), Kept: mon.kept.Load(),
	}
	if facts.Damage == nil && (facts.Plan == nil || facts.Control == nil) {
		return job.Never
	}
	if o.leads {
		facts.Gaps = *mon.gaps.Load()
	}
	for _, sh := range o.runner.shards.list {
		if sh.owned {
			facts.Items = append(facts.Items, sh.item)
		}
	}
	recount := job.Never
	if facts.Plan != nil && facts.Plan.Policy.Tasks && m.State == coord.Joined {
		facts.Tasks, recount = mon.backlog.measure(ctx, o, now)
	}
	causes, again := health.Diagnose(facts)
	mon.diagnosed = now
	return min(again, recount, mon.report(causes, facts, m.Session.ID()), mon.watchOverdue(ctx, o, facts))
}

// report logs the causes that have begun or ended, and alerts on those that last.
func (mon *monitor) report(causes []api.Cause, f *health.Facts, self string) (again job.Time) {
	again, mon.codes = job.Never, nil
	for _, found := range causes {
		kind, c := health.KindOf(found.Code), mon.causes[found.Code]
		mon.codes = append(mon.codes, found.Code)
		if c == nil {
			c = &cause{since: f.Now}
			mon.causes[found.Code] = c
		}
		lasted := f.Now.Sub(c.since) >= alertAfter || found.Code == health.Late
		// At every start, no instance is ready for a moment.
		if !c.logged && (lasted || found.Code != health.NoInstance) {
			c.logged = true
			mon.log.Log(context.Background(), mon.levelOf(found.Code), "job needs attention", "cause", found.Code, "health", kind.Health, "why", found.Message)
		}
		// Every instance finds the same damage, and one alert is enough.
		if lasted && kind.Alerts && !c.alerted && (found.Code != health.Damaged || cmp.Or(f.Roster.Leader(f.Plan), self) == self) {
			c.alerted = true
			mon.alerts.Cause(mon.name, found.Code, found.Message)
		}
		if !lasted || found.Code == health.RegistryUnwritable || found.Code == health.HistoryWaiting { // no event says that those have ended
			again = f.Now.Add(diagnosisInterval)
		}
	}
	for code, c := range mon.causes {
		if !slices.Contains(mon.codes, code) {
			delete(mon.causes, code)
			if c.logged {
				mon.log.Info("this instance no longer sees a cause", "cause", code)
			}
		}
	}
	return again
}

// levelOf is the level at which a cause is logged. One that an operator has asked for is no warning.
func (mon *monitor) levelOf(code string) slog.Level {
	if code == health.Paused || code == health.UpgradeWaiting || (code == health.NoInstance && mon.draining.isReached()) {
		return slog.LevelInfo
	}
	return slog.LevelWarn
}

// watchOverdue raises the alarm, once, when runs are due and nobody can run them.
func (mon *monitor) watchOverdue(ctx context.Context, o *observation, f *health.Facts) job.Time {
	od, records := &mon.overdue, &o.membership.View.Records
	switch {
	case !o.leads || f.Damage != nil || mon.draining.isReached() || (!o.unserved() && od.since == 0):
		*od = overdue{}
		return job.Never
	case !o.unserved():
		// An app that passes its probe but refuses every call comes and goes, and is no relief.
		od.relief, od.shards = cmp.Or(od.relief, f.Now), 0
		if lasting := od.relief.Add(f.Timeout); lasting > f.Now {
			return lasting
		}
		*od = overdue{}
		return job.Never
	case od.since == 0 || od.relief != 0:
		od.since, od.relief = cmp.Or(od.since, f.Now), 0
		records.ForgetAll()
	}
	if records.LoadAll(ctx) != nil {
		return f.Now.Add(retryWait)
	}
	shards, oldest, again := health.Overdue(f, od.since)
	od.shards = shards
	if shards > 0 && !od.alerted {
		od.alerted = true
		why := health.WhyUnserved(f.Roster)
		mon.log.Error("runs are overdue", "since", oldest.String(), "why", why)
		mon.alerts.Overdue(mon.name, oldest, why)
	}
	return again
}

// logProblem logs an error once, however many turns it lasts.
func (mon *monitor) logProblem(err error) {
	switch {
	case errors.Is(err, coord.ErrConflict), errors.Is(err, registry.ErrDisconnected), errors.Is(err, registry.ErrSessionEnded):
	case err == nil && mon.problem != "":
		mon.log.Info("job is working again")
		mon.problem = ""
	case err != nil && err.Error() != mon.problem:
		mon.log.Error("job is held up", "error", err)
		mon.problem = err.Error()
	}
}
