package operate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/history/query"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/source"
)

// Runs implements api.Backend. It works on a damaged job too.
func (o *Operator) Runs(ctx context.Context, name string, q api.RunQuery) (list api.RunList, err error) {
	err = o.withView(name, func(_ *coord.Session, view *coord.View) error {
		if err := view.Refresh(ctx); err != nil {
			return err
		}
		read := view.History().Runs
		if ofTasks(view) {
			read = view.History().TaskRuns
		} else if q.Key != "" {
			return api.Errorf(api.Invalid, "key selects the runs of a task, and %s is not a task job", name)
		}
		page, err := read(ctx, query.Filter{
			From: job.At(q.From), To: job.At(q.To), Shards: q.Shards, Key: q.Key, Outcome: q.Outcome, Hooks: q.Hooks, Limit: q.Limit, Cursor: q.Cursor,
		})
		list = api.RunList{Runs: []api.Run{}, Next: page.Next, Warning: page.Warning}
		for _, run := range page.Rows {
			row := o.runRow(name, run, run.Standing)
			for _, e := range run.Earlier {
				row.Earlier = append(row.Earlier, o.runRow(name, run, e))
			}
			list.Runs = append(list.Runs, row)
		}
		return fromQuery(err)
	})
	return list, err
}

// ofTasks reports whether a job is a task job. It needs only one of the plan and the config to be intact.
func ofTasks(view *coord.View) bool {
	return view.Plan() != nil && view.Plan().Policy.Tasks || view.Config() != nil && view.Config().Definition.Tasks
}

func (o *Operator) runRow(name string, run *query.Run, e *job.Entry) api.Run {
	row := api.Run{
		RunID:       job.RunID(o.Namespace, name, run.Fire, run.Item, run.Count, run.Hook),
		ScheduledAt: run.Fire.UTC(),
		Item:        run.Item,
		Count:       run.Count,
		Hook:        run.Hook,
		Outcome:     e.Outcome,
		Reason:      e.Reason,
		Source:      e.Source,
		Resolved:    e.Resolved,
		Instance:    e.Instance,
		StartedAt:   e.Started.UTC(),
		EndedAt:     e.Recorded.UTC(),
		Attempt:     e.Attempt,
		Step:        e.Step,
		Fence:       e.Fence,
		Status:      e.Status,
		Result:      e.Result,
		Checkpoint:  e.Checkpoint,
		Setbacks:    api.Setbacks(e.Setbacks),
		TraceID:     e.TraceID,

		Children:      e.Children,
		UnreadSignals: e.UnreadSignals,
	}
	if history.IsTask(e) {
		row.RunID, row.Key, row.Parent, row.Until = e.RunID, e.Key, e.Parent, e.Until.UTC()
	}
	return row
}

// Audit implements api.Backend.
func (o *Operator) Audit(ctx context.Context, name string, q api.AuditQuery) (audit api.Audit, err error) {
	err = o.Change(ctx, name, func(view *coord.View, s *job.Situation) error {
		filter := query.Filter{From: job.At(q.From), To: job.At(q.To), Shards: q.Shards, Limit: q.Limit, Cursor: q.Cursor}
		if ofTasks(view) {
			audit, err = o.auditTasks(ctx, name, view, filter)
			return err
		}
		expected, err := expect(ctx, view, s.Now, skim(ctx, view, nil))
		if err != nil {
			return err
		}
		found, err := view.History().Audit(ctx, filter, expected)
		audit = api.Audit{Fires: []api.AuditFire{}, Totals: map[string]int{}, Lost: found.Lost, Next: found.Next, Warning: found.Warning, Partial: found.Partial}
		for _, a := range found.Rows {
			audit.Fires = append(audit.Fires, api.AuditFire{
				ScheduledAt: a.Fire.UTC(), Count: a.Count, Shards: a.Shards, Hooks: a.Hooks, Reasons: a.Reasons,
				Paused: pausedIn(view, s, &a), Timing: api.Timing(a.Timing),
			})
			for state, shards := range a.Shards {
				audit.Totals[state] += shards.Len()
			}
			for _, state := range a.Hooks {
				audit.Totals[state]++
			}
		}
		return fromQuery(err)
	})
	return audit, err
}

// pausedIn gives those of an account's open shards that a pause will skip.
func pausedIn(view *coord.View, s *job.Situation, a *query.Account) job.Set {
	var items []int
	for item := range a.Shards[query.Open].All() {
		if source.SkippedByPause(s, a.Fire, item, cmp.Or(view.Records.Get(item), &job.Record{})) {
			items = append(items, item)
		}
	}
	return job.SetOf(items...)
}

func (o *Operator) auditTasks(ctx context.Context, name string, view *coord.View, filter query.Filter) (api.Audit, error) {
	if len(filter.Shards) > 0 {
		return api.Audit{}, api.Errorf(api.Invalid, "%s is a task job, which has no shards to select", name)
	}
	found, err := view.History().AuditTasks(ctx, filter)
	if err != nil {
		return api.Audit{}, fromQuery(err)
	}
	tasks := &api.TaskAudit{Gaps: []api.Run{}, Elsewhere: found.Elsewhere}
	for _, run := range found.Rows {
		tasks.Gaps = append(tasks.Gaps, o.runRow(name, run, run.Standing))
	}
	return api.Audit{Totals: found.Totals, Lost: found.Lost, Next: found.Next, Warning: found.Warning, Tasks: tasks}, nil
}

// maxShardsPolled is the largest job whose records are read at every poll for progress.
const maxShardsPolled = 256

// Progress implements api.Backend.
func (o *Operator) Progress(ctx context.Context, name string, q api.ProgressQuery) (progress api.Progress, err error) {
	err = o.Change(ctx, name, func(view *coord.View, s *job.Situation) (err error) {
		// A trigger stays in control until every shard has settled it. One that is
		// not there yet may be on its way to a server that lags.
		progress.Done = q.Last <= s.Control.LastTrigger &&
			!slices.ContainsFunc(s.Control.Triggers, func(t job.Trigger) bool { return q.First <= t.Seq && t.Seq <= q.Last })
		if !progress.Done && s.Plan.Records <= maxShardsPolled {
			if err := view.Records.LoadAll(ctx); err != nil {
				return err
			}
			progress.Waiting = describe(view, factsOf(name, view, s.Now)).Waiting
		}
		ended := 0
		for _, r := range s.Control.Requests {
			if progress.Done && r.First == q.First && r.Last == q.Last {
				ended = r.Runs
			}
		}
		progress.Outcomes, err = view.History().Tally(ctx, q.First, q.Last, ended)
		return fromQuery(err)
	})
	return progress, err
}

// expect says which runs a job should have, and which of them are still open.
// loading is the result of loading all its records, or of skimming them.
func expect(ctx context.Context, view *coord.View, now job.Time, loading error) (query.Job, error) {
	if err := cmp.Or(loading, view.Damage()); err != nil {
		return query.Job{}, err
	}
	s, gate := view.Situation(now), view.Records.Get(job.GateItem)
	kept, err := view.Parameters.Kept(ctx, s.Plan)
	if err != nil {
		return query.Job{}, err
	}
	inputs, err := view.Inputs.Index(ctx)
	return query.Job{
		Revisions: s.Plan.Revisions(), Now: now, Pending: s.Control.Triggers,
		HasParameters: kept, HasInput: inputs.Has, DroppedInputs: inputs.Dropped,
		Open: func(fire job.Time, item int) bool {
			return source.Unsettled(s, fire, item, cmp.Or(view.Records.Get(item), &job.Record{}), gate)
		},
	}, err
}

// fromQuery puts a refusal by package query in the API's terms.
func fromQuery(err error) error {
	var refusal *query.Error
	if !errors.As(err, &refusal) {
		return err
	}
	codes := map[query.Kind]api.Code{query.Invalid: api.Invalid, query.TooLarge: api.TooLarge, query.Conflict: api.Conflict, query.Unavailable: api.Unavailable}
	return api.Errorf(codes[refusal.Kind], "%s", refusal.Message)
}
