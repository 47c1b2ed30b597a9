package admin

import (
	"context"
	"time"

	"github.com/shardcar/shardcar/internal/api"
)

// Page sizes where the client names none.
const (
	historyPage = 100   // runs and fires
	statusPage  = 1_000 // jobs and shards
)

// jobs holds the endpoints under /v1/jobs.
type jobs struct{ backend api.Backend }

func (j jobs) list(ctx context.Context, r *request) (any, error) {
	page := r.page(statusPage)
	if err := r.check(); err != nil {
		return nil, err
	}
	list, err := j.backend.Jobs(ctx, page)
	list.Jobs = neverNull(list.Jobs)
	for i := range list.Jobs {
		list.Jobs[i].Causes = neverNull(list.Jobs[i].Causes)
	}
	return list, err
}

func (j jobs) status(ctx context.Context, r *request) (any, error) {
	query := api.ShardQuery{Page: r.page(statusPage), Busy: r.flag("busy")}
	if err := r.check(); err != nil {
		return nil, err
	}
	seenAt := time.Now().UTC().Truncate(time.Millisecond)
	status, err := j.backend.Job(ctx, r.job, query)
	status.Causes, status.Instances, status.Shards = neverNull(status.Causes), neverNull(status.Instances), neverNull(status.Shards)
	status.Settings, status.States = neverNullMap(status.Settings), neverNullMap(status.States)
	return struct {
		api.JobStatus
		SeenAt time.Time `json:"seenAt"` // for a cancel or resolve that follows from this answer
	}{status, seenAt}, err
}

func (j jobs) runs(ctx context.Context, r *request) (any, error) {
	query := api.RunQuery{Page: r.page(historyPage), Outcome: r.outcome(), Shards: r.shards(), Hooks: r.flag("hooks")}
	query.Key = r.verbatim("key")
	r.queryTime("from", &query.From)
	r.queryTime("to", &query.To)
	if err := j.settleTimes(ctx, r); err != nil {
		return nil, err
	}
	list, err := j.pageOfRuns(ctx, r.job, query)
	list.Runs = neverNull(list.Runs)
	return list, err
}

func (j jobs) audit(ctx context.Context, r *request) (any, error) {
	query := api.AuditQuery{Page: r.page(historyPage), Shards: r.shards()}
	r.queryTime("from", &query.From)
	r.queryTime("to", &query.To)
	if err := j.settleTimes(ctx, r); err != nil {
		return nil, err
	}
	audit, err := j.backend.Audit(ctx, r.job, query)
	audit.Fires, audit.Totals = neverNull(audit.Fires), neverNullMap(audit.Totals)
	for i := range audit.Fires {
		audit.Fires[i].Shards = neverNullMap(audit.Fires[i].Shards)
	}
	return audit, err
}

func (j jobs) fire(ctx context.Context, r *request) (any, error) {
	query := api.FireQuery{Shards: r.shards()}
	r.queryTime("scheduledAt", &query.At)
	if len(r.times) == 0 {
		r.refuse("scheduledAt must name the fire")
	}
	if err := j.settleTimes(ctx, r); err != nil {
		return nil, err
	}
	return j.backend.Fire(ctx, r.job, query)
}

func (j jobs) progress(ctx context.Context, r *request) (any, error) {
	query := api.ProgressQuery{First: r.sequence("first"), Last: r.sequence("last")}
	if query.First == 0 || query.Last < query.First {
		r.refuse("first and last must both be given, as in a receipt's progress")
	}
	if err := r.check(); err != nil {
		return nil, err
	}
	progress, err := j.backend.Progress(ctx, r.job, query)
	progress.Outcomes = neverNullMap(progress.Outcomes)
	return progress, err
}

func (j jobs) events(ctx context.Context, r *request) (any, error) {
	page := r.page(historyPage)
	if err := r.check(); err != nil {
		return nil, err
	}
	list, err := j.backend.Events(ctx, r.job, page)
	list.Events = neverNull(list.Events)
	return list, err
}

func (j jobs) dump(ctx context.Context, r *request) (any, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	return nil, j.backend.Dump(ctx, r.job, r.out)
}

func (j jobs) edit(ctx context.Context, r *request) (any, error) {
	settings, dryRun := r.settings(), r.flag("dryRun")
	if err := r.check(); err != nil {
		return nil, err
	}
	if dryRun {
		return j.backend.PreviewEdit(ctx, r.job, settings)
	}
	return j.backend.Edit(ctx, r.job, settings)
}

func (j jobs) remove(ctx context.Context, r *request) (any, error) {
	var body struct{ Force bool }
	r.decode(&body)
	force := r.flag("force") || body.Force
	if err := r.check(); err != nil {
		return nil, err
	}
	return j.backend.Remove(ctx, r.job, force)
}

func (j jobs) act(verb api.Verb) endpoint {
	return func(ctx context.Context, r *request) (any, error) {
		var action api.Action
		r.action(&action)
		if err := j.settleTimes(ctx, r); err != nil {
			return nil, err
		}
		return j.backend.Act(ctx, r.job, verb, action)
	}
}

func (j jobs) instance(verb api.Verb) endpoint {
	return func(ctx context.Context, r *request) (any, error) {
		if err := r.bare(); err != nil {
			return nil, err
		}
		return j.backend.Instance(ctx, r.job, r.instance, verb)
	}
}

func neverNull[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func neverNullMap[K comparable, V any](m map[K]V) map[K]V {
	if m == nil {
		return map[K]V{}
	}
	return m
}
