package sidecar

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/admin"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/config"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry/embedded"
	"github.com/shardcar/shardcar/webhook"
)

const (
	tryPoll = 20 * time.Millisecond
	// tryHorizon is how far off a task may be that a try still waits for, once its own run has ended.
	tryHorizon = time.Minute
)

// TryOptions choose the one run that Try sends.
type TryOptions struct {
	Config  *config.Config // from LoadForTry
	Version string
	Job     *job.Declaration // one of Config's
	Shard   int
	At      time.Time // zero: now
	Key     string    // empty: a new one
	Input   json.RawMessage
	// Duplicates sends each call twice, and at the end the run's first call with an older fence.
	Duplicates bool
	Observer   Observer
}

// A TryResult is how the run ended, with its hooks and the tasks that it made.
type TryResult struct {
	RunID   string
	Outcome job.Outcome // empty if it has not ended. A hook's, if that failed.
	Error   string
	Result  json.RawMessage
	Tasks   []api.Task // other than the run itself
}

// Try runs a sidecar on a registry in memory, with no schedule, for as long as one run and its children take.
func Try(ctx context.Context, opts TryOptions) (result TryResult, err error) {
	cfg := *opts.Config
	cfg.Jobs, cfg.MaxClockSkew = jobsToTry(cfg.Jobs, opts.Job.Name), 0
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	calls := &recorder{observer: opts.Observer, jobs: cfg.Jobs, duplicates: opts.Duplicates, lasts: ctx, abort: abort}
	env := environment{wall: time.Now, version: opts.Version, registry: embedded.InMemory()}
	env.client = webhook.New(webhook.Options{SigningKeys: cfg.SigningKeys, Version: opts.Version, Intercept: calls.intercept})
	defer env.client.Close()
	if err := env.client.Probe(ctx, &opts.Job.Target); err != nil {
		return result, AppDownError{opts.Job.Name, err.Error()}
	}

	listener, err := listen(ctx, "SHARDCAR_LISTEN", cmp.Or(cfg.Listen, "127.0.0.1:0"))
	if err != nil {
		return result, err
	}
	defer listener.Close()
	env.callbackURL = cmp.Or(cfg.CallbackURL, localURL(listener))
	p := newProcess(&cfg, env, slog.New(slog.DiscardHandler))
	routes := admin.Options{Backend: reportRecorder{p, calls}, Tasks: p.tasks, Tokens: p.currentTokens}
	handlers := map[net.Listener]http.Handler{listener: admin.Handler(routes)}
	if cfg.PodListen != "" {
		podListener, err := listen(ctx, "SHARDCAR_POD_LISTEN", cfg.PodListen)
		if err != nil {
			return result, err
		}
		handlers[podListener] = admin.PodHandler(routes)
	}

	var running sync.WaitGroup
	defer running.Wait()
	working, stop := context.WithCancel(ctx)
	defer stop()
	for l, h := range handlers {
		running.Go(func() { _ = admin.Serve(working, l, h) }) // a failure shows as a report that does not come
	}
	running.Go(func() { _ = p.run(working, nil, ctx.Done()) }) // a registry in memory refuses nobody
	opts.Observer.Listening(localURL(listener))

	t := trial{TryOptions: opts, process: p}
	if result, err = t.follow(ctx); err == nil && opts.Duplicates {
		calls.replayStale(ctx, result.RunID)
	}
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
		abort(err) // which hangs up
	}
	return result, err
}

// An AppDownError ends a try, where a sidecar would wait for the app.
type AppDownError struct{ Job, Why string }

func (e AppDownError) Error() string {
	return fmt.Sprintf("the app of job %s is down: %s", e.Job, e.Why)
}

// jobsToTry keeps the named job and those that can have its children. It takes
// away what would start other runs, or wait for an operator or another instance.
func jobsToTry(all []job.Declaration, name string) []job.Declaration {
	jobs := slices.DeleteFunc(slices.Clone(all), func(d job.Declaration) bool { return d.Name != name && !d.Tasks })
	for i := range jobs {
		d := &jobs[i]
		d.Cron, d.StartAt, d.Then, d.Disabled, d.Strategy, d.OnFailure = "", 0, nil, false, job.Sticky, job.OnFailureNext
		if d.Failover == job.FailoverHold {
			d.Failover = job.FailoverGiveUp
		}
	}
	return jobs
}

// A trial asks a process for the run of a try, and follows it.
type trial struct {
	TryOptions
	process *process
	trigger int64
}

func (t *trial) follow(ctx context.Context) (result TryResult, err error) {
	t.Key = cmp.Or(t.Key, uuid.NewString())
	for _, step := range []func(context.Context, *TryResult) (bool, error){t.registered, t.ask, t.ended, t.tasksEnded} {
		for ; ; sleep(ctx, tryPoll) {
			if done, err := step(ctx, &result); err != nil || ctx.Err() != nil {
				return result, cmp.Or(err, ctx.Err())
			} else if done {
				break
			}
		}
	}
	return result, nil
}

// registered reports whether every job has been stored.
func (t *trial) registered(ctx context.Context, _ *TryResult) (bool, error) {
	for _, d := range t.process.cfg.Jobs {
		err := t.process.Change(ctx, d.Name, func(*coord.View, *job.Situation) error { return nil })
		if refusal, _ := errors.AsType[*api.Error](err); refusal != nil && (refusal.Code == api.NotFound || refusal.Code == api.Unavailable) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	return true, nil
}

func (t *trial) ask(ctx context.Context, result *TryResult) (bool, error) {
	if t.Job.Tasks {
		task, err := t.process.tasks.PutTask(ctx, t.Job.Name, job.TaskRequest{Key: t.Key, Input: t.Input, At: job.At(t.At), Priority: job.DefaultPriority})
		result.RunID = task.RunID
		return true, err
	}
	trigger := job.Trigger{Source: job.FromManual, Shards: job.SetOf(t.Shard), Input: t.Input != nil}
	if !t.At.IsZero() {
		calendar, _ := job.NewCalendar(t.Job.Cron, t.Job.TimeZone) // the settings were checked
		trigger.Source, trigger.Fire, trigger.Windows, trigger.Previous = job.FromBackfill, job.At(t.At), job.KeptWindows, calendar.Last(job.At(t.At)-1)
	}
	return true, t.process.Change(ctx, t.Job.Name, func(view *coord.View, s *job.Situation) error {
		tx, control := view.Begin(), s.Control.Ask("try", []job.Trigger{trigger}, 1, s.Now)
		fire := control.Triggers[0].Fire
		t.trigger, result.RunID = control.LastTrigger, job.RunID(s.Namespace, s.Name, fire, t.Shard, t.Job.Shards, "")
		tx.SetControl(control)
		if t.Input != nil {
			if err := tx.KeepInput(ctx, fire, t.Input); err != nil {
				return err
			}
		}
		return tx.Commit(ctx)
	})
}

// ended reports whether the run has, with its hooks.
func (t *trial) ended(ctx context.Context, result *TryResult) (bool, error) {
	if t.Job.Tasks {
		task, err := t.process.tasks.Task(ctx, t.Job.Name, api.TaskRef{Key: t.Key}, 0)
		if err != nil || !task.State.Ended() {
			return false, cmp.Or(err, t.checkApps(ctx))
		}
		result.Outcome, result.Error, result.Result = job.Outcome(task.State), task.Error, task.Result
		return true, nil
	}
	if progress, err := t.process.Progress(ctx, t.Job.Name, api.ProgressQuery{First: t.trigger, Last: t.trigger}); err != nil || !progress.Done {
		return false, cmp.Or(err, t.checkApps(ctx))
	}
	list, err := t.process.Runs(ctx, t.Job.Name, api.RunQuery{Page: api.Page{Limit: api.MaxPage}, To: cmp.Or(t.At, time.Now().Add(time.Second))})
	for i := range list.Runs {
		switch run := &list.Runs[i]; {
		case run.Hook != "" && run.Outcome.IsFailure():
			result.Outcome, result.Error = run.Outcome, "the "+string(run.Hook)+" hook: "+run.Reason
			return true, err
		case run.RunID == result.RunID:
			result.Outcome, result.Error = run.Outcome, run.Reason
			if run.Result != "" {
				result.Result = jsonOrText(run.Result)
			}
		}
	}
	return true, err
}

// tasksEnded reports whether no other task is under way or soon due.
func (t *trial) tasksEnded(ctx context.Context, result *TryResult) (done bool, err error) {
	result.Tasks = nil
	for _, d := range t.process.cfg.Jobs {
		for cursor, more := "", d.Tasks; more; more = cursor != "" {
			page, err := t.process.tasks.Tasks(ctx, d.Name, api.TaskQuery{Page: api.Page{Limit: api.MaxPage, Cursor: cursor}})
			if err != nil {
				return false, err
			}
			result.Tasks, cursor = append(result.Tasks, page.Tasks...), page.Next
		}
	}
	result.Tasks = slices.DeleteFunc(result.Tasks, func(task api.Task) bool { return task.RunID == result.RunID })
	if slices.ContainsFunc(result.Tasks, func(task api.Task) bool {
		return !task.State.Ended() && (task.State != api.TaskScheduled || task.Cron == "" && time.Until(task.ScheduledAt) < tryHorizon)
	}) {
		return false, t.checkApps(ctx)
	}
	return true, nil
}

// checkApps fails if an app that has work to do is down.
func (t *trial) checkApps(ctx context.Context) error {
	for _, l := range t.process.jobs.all() {
		why := l.declared.Load().app.down()
		if why == "" || why == notProbed {
			continue
		}
		status, err := t.process.Job(ctx, l.name, api.ShardQuery{Page: api.Page{Limit: 1}})
		if err == nil && (l.name == t.Job.Name || status.Tasks != nil && status.Tasks.Backlog > 0) {
			return AppDownError{l.name, why}
		}
	}
	return nil
}
