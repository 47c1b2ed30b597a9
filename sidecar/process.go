package sidecar

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardcar/shardcar/internal/access"
	"github.com/shardcar/shardcar/internal/alert"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/config"
	"github.com/shardcar/shardcar/internal/history/prune"
	"github.com/shardcar/shardcar/internal/history/query"
	"github.com/shardcar/shardcar/internal/metrics"
	"github.com/shardcar/shardcar/internal/operate"
)

// maxReasons bounds what /readyz lists.
const maxReasons = 20

// A process is one sidecar, less its listeners. It is the API's backend.
type process struct {
	*services
	*operate.Operator
	*reporter
	tasks    taskBackend
	sessions sessions
	jobs     jobs
	tokens   atomic.Pointer[[]access.Token]
	inbox    inboxWorker
}

func newProcess(cfg *config.Config, env environment, log *slog.Logger) *process {
	sv := &services{environment: env, cfg: cfg, log: log, started: time.Now(), draining: newStage(), cutOff: newStage(), drained: newStage()}
	p := &process{services: sv}
	p.jobs.services, p.jobs.sessions, p.jobs.workers = sv, &p.sessions, newPool(maxWorkers)
	sv.counters = newPool(maxCounts)
	p.tokens.Store(&cfg.Tokens)
	sv.metrics = metrics.New(env.version, p.gauges)
	sv.alerts = alert.New(alert.Options{Receivers: receivers(cfg), Namespace: cfg.Namespace, Instance: cfg.Instance, Log: log})
	sv.pruner = prune.New(prune.Options{
		Namespace: cfg.Namespace, Jobs: len(cfg.Jobs), Archive: env.archive, Alert: sv.alerts.Runs, Log: log,
		Overflow: func(name string, lost int) {
			sv.metrics.Job(name).Overflow(lost)
			sv.alerts.Overflow(name, lost)
		},
		Gaps: func(name string, gaps query.Gaps) {
			if l := p.jobs.find(name); l != nil {
				l.monitor.gaps.Store(&gaps)
				l.wake()
			}
		},
	})
	p.Operator = &operate.Operator{
		Namespace: cfg.Namespace, Registry: cfg.RegistryName(), OnZooKeeper: len(cfg.ZooKeeper.Servers) > 0,
		Name: cfg.Instance, Session: p.sessions.current.Load, Recorded: sv.recorded, Archive: sv.pruner.Stuck,
	}
	p.inbox.services, p.inbox.operator, p.inbox.jobs, p.HasInbox = sv, p.Operator, &p.jobs, p.inbox.hasInbox
	p.reporter = &reporter{operator: p.Operator, jobs: &p.jobs, heartbeats: map[heartbeatKey]*heartbeat{}, stoppedUpTo: map[string]int64{}}
	p.tasks = taskBackend{&operate.TaskOperator{Operator: p.Operator}, p.reporter}
	return p
}

func receivers(cfg *config.Config) alert.Receivers {
	return alert.Receivers{URL: cfg.AlertURL, Format: cfg.AlertFormat, DingTalkSecret: cfg.DingTalkSecret, Keyword: cfg.AlertKeyword, Mail: alert.Mail(cfg.Mail)}
}

// A taskBackend is the API's backend for tasks and workflows.
type taskBackend struct {
	*operate.TaskOperator
	*reporter
}

var _ api.TaskBackend = taskBackend{}

// run works until ctx ends, and then stops in stages: the drain, the loops, and
// last the session, whose end tells the others that every call is hung up.
func (p *process) run(ctx context.Context, reload <-chan *config.Config, hurry <-chan struct{}) error {
	working, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	connected, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	ctx, fail := context.WithCancel(ctx)
	defer fail()
	var support sync.WaitGroup
	var failure error
	p.jobs.declare(working, p.cfg.Jobs)
	p.jobs.running.Go(func() { p.pruner.Run(working) })
	support.Go(func() { p.alerts.Run(connected) })
	support.Go(func() {
		failure = p.sessions.keep(connected, p.services, p.jobs.wakeAll, p.inbox.run)
		fail()
	})

	for ctx.Err() == nil && !p.draining.isReached() {
		select {
		case cfg := <-reload:
			p.rotate(cfg)
			p.jobs.declare(working, cfg.Jobs) // a deploy, if the jobs file has changed
			p.log.Info("reloaded the jobs and the secrets", "jobs", len(cfg.Jobs))
		case <-ctx.Done():
		case <-p.draining.reached:
		}
	}
	support.Go(func() { p.rotateUntil(connected, reload) }) // an instance that has drained still serves the API
	p.jobs.drain(hurry)
	<-ctx.Done()
	stopWork()
	p.jobs.wait()
	disconnect()
	support.Wait()
	p.log.Info("shardcar stopped")
	return failure
}

func (p *process) currentTokens() []access.Token { return *p.tokens.Load() }

// Drain implements api.Backend.
func (p *process) Drain() { p.draining.reach() }

// Draining implements api.Backend.
func (p *process) Draining() bool { return p.draining.isReached() }

// Drained implements api.Backend.
func (p *process) Drained() <-chan struct{} { return p.drained.reached }

// Ready implements api.Backend. A job that is disabled, shut down or damaged
// counts against it only if no other job can take shards.
func (p *process) Ready() api.Readiness {
	switch session, unwritable := p.sessions.current.Load(), p.sessions.unwritable(); {
	case p.Draining():
		return api.Readiness{Reasons: []string{"draining"}}
	case unwritable != nil:
		return api.Readiness{Reasons: []string{unwritable.Error()}}
	case session == nil || !session.Connected() || session.Lease.Term() == nil:
		return api.Readiness{Reasons: []string{"no connection to " + p.cfg.RegistryName() + p.sessions.whyNone()}}
	}
	var reasons []string
	someReady, someUnready := false, false
	for _, l := range p.jobs.all() {
		status := l.status.Load()
		someReady = someReady || status.readiness == ready
		someUnready = someUnready || status.readiness == unready
		if status.why != "" && len(reasons) < maxReasons && !slices.Contains(reasons, status.why) {
			reasons = append(reasons, status.why)
		}
	}
	return api.Readiness{Ready: someReady && !someUnready, Reasons: reasons}
}

func (p *process) gauges() metrics.Snapshot {
	snapshot := metrics.Snapshot{Ready: p.Ready().Ready, Sessions: int(p.sessions.opened.Load()), Unwritable: p.sessions.unwritable() != nil}
	if session := p.sessions.current.Load(); session != nil {
		snapshot.Connected, snapshot.ClockSkew = session.Connected(), session.Clock.Skew()
	}
	snapshot.InboxKept = int(p.inbox.kept.Load())
	if p.droppedLines != nil {
		snapshot.DroppedLogLines = int(p.droppedLines())
	}
	for _, l := range p.jobs.all() {
		if !l.declared.Load().withdrawn {
			snapshot.Jobs = append(snapshot.Jobs, l.status.Load().gauges)
		}
	}
	return snapshot
}
