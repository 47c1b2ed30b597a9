package operate

import (
	"context"
	"errors"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/health"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/source"
)

func stateOf(t *job.Task, now job.Time) api.TaskState {
	switch run := t.Run; {
	case run == nil && !t.HasEnded():
		return api.TaskScheduled
	case run == nil && t.End == nil: // its schedule ran out while every fire was skipped
		return api.TaskState(job.Skipped)
	case run == nil:
		return api.TaskState(t.End.Outcome)
	case run.State == job.Held:
		return api.TaskHeld
	case run.State == job.Waiting && run.Attempt == 0 && run.Step == 0, run.State == job.Calling && run.Started > now && run.Fire > now:
		return api.TaskScheduled
	case run.State == job.Waiting:
		return api.TaskWaiting
	}
	return api.TaskRunning
}

// describeTask gives a task as the API shows it. s is its job's situation, not its own.
func describeTask(s *job.Situation, t *job.Task) api.Task {
	spec := &t.Spec
	d := api.Task{
		Job: s.Name, Key: t.Key, State: stateOf(t, s.Now), Input: spec.Input, Priority: spec.Priority, Cron: spec.Cron, TimeZone: spec.TimeZone,
		CreatedAt: spec.Asked.UTC(), Fence: t.Fence, Cancelling: t.Cancelling != "",
	}
	if t.Parent != nil {
		d.Parent = &t.Parent.Parent
	}
	if next := t.Next; next != nil {
		fire := next.FirstFire()
		d.Replacement = &api.Replacement{Input: next.Input, RunID: next.RunIDAt(fire), ScheduledAt: fire.UTC(), Cron: next.Cron}
	}
	fire := t.Fire
	if end := t.End; end != nil && (t.Run == nil || t.Run.Fire != end.Fire) {
		d.LastOutcome, d.EndedAt, d.Result, d.ResultCut, d.Resolved = end.Outcome, t.Ended.UTC(), t.Result, t.ResultCut, end.Resolved
		d.TraceID, d.UnreadSignals = end.TraceID, end.UnreadSignals
		if end.Outcome != job.Succeeded {
			d.Error = end.Reason
		}
		fire = end.Fire
		if t.HasEnded() {
			d.Instance, d.StartedAt, d.Attempt, d.Step, d.Spawned = end.Instance, end.Started.UTC(), end.Attempt, end.Step, end.Children
			d.Checkpoint, d.Setbacks = end.Checkpoint, api.Setbacks(end.Setbacks)
		}
	}
	switch run := t.Run; {
	case run != nil:
		fire = run.Fire
		d.Attempt, d.Step, d.NotBefore, d.Checkpoint, d.Setbacks = run.Attempt, run.Step, run.NotBefore.UTC(), run.Checkpoint, api.Setbacks(run.Setbacks)
		d.Workflow, d.Cancelling, d.Error = workflowOf(run), d.Cancelling || run.Cancelled, run.LastSetback().Error
		d.Waiting = waitOf(s, t)
		if d.State != api.TaskScheduled {
			d.Instance, d.StartedAt = job.NameOf(run.Holder), run.Started.UTC()
		}
	case len(t.Reruns) > 0:
		fire = t.Reruns[0].Fire
	case !t.HasEnded():
		fire = t.NextFire()
	}
	d.RunID, d.ScheduledAt = spec.RunIDAt(fire), fire.UTC()
	return d
}

// waitOf says what a task's open run waits for, other than its own time.
func waitOf(s *job.Situation, t *job.Task) string {
	switch run := t.Run; {
	case run.State == job.Reporting:
		return "the app's report"
	case run.State == job.Calling || (run.Attempt == 0 && run.Step == 0 && t.Place.At > s.Now && t.Cancelling == ""):
		return ""
	}
	switch m := s.For(t).Next(0, &t.Record, s.Now, source.Task{}); {
	case m.Wait != "":
		return m.Wait
	case len(m.Entries) > 0:
		return "its turn to be recorded as " + string(m.Entries[0].Outcome)
	case t.Run.NotBefore > s.Now && t.Run.Attempt > 0:
		return "a retry, at " + t.Run.NotBefore.String()
	case t.Run.NotBefore > s.Now:
		return "its next step, at " + t.Run.NotBefore.String()
	case s.Control.Paused(job.GateItem):
		return "a resume"
	}
	return "a CONCURRENCY slot on a ready instance"
}

func workflowOf(run *job.Run) api.Workflow {
	f := &run.Flow
	return api.Workflow{Await: f.Await, AwaitSince: f.Since.UTC(), AwaitUntil: f.Until.UTC(), Spawned: f.Spawned, Signals: run.SignalNames()}
}

// countTasks adds to the facts of a task job, and gives its counts.
func countTasks(ctx context.Context, view *coord.View, facts *health.Facts) (*api.TaskCounts, error) {
	tally, err := view.Tally(ctx)
	if errors.Is(err, coord.ErrDamaged) {
		facts.Damage, err = err, nil
	}
	if err != nil || facts.Damage != nil {
		return nil, err
	}
	retention := facts.Plan.Policy.TaskRetention
	counts := &api.TaskCounts{
		Open: int(tally.Open), Waiting: int(tally.Waiting), Held: int(tally.Held), Ended: int(tally.Ended + tally.Kept), Limit: int(view.Capacity().Tasks),
		Retention: job.Duration(min(retention.D(), max(0, facts.Now.Sub(max(job.Time(tally.Evicted), facts.Now.Add(-retention.D())))))),
	}
	facts.Tasks = &health.TaskFacts{Tally: tally.Tally, Paces: map[string]job.Pace{}}
	if tally.Open+tally.Waiting+tally.Awaited == 0 {
		return counts, nil
	}
	census, err := view.Tasks().Census(ctx, facts.Now)
	if err != nil {
		return nil, err
	}
	var all job.Pace
	for partition, pace := range census.Partitions {
		owner := job.NameOf(facts.Plan.Owner(partition))
		joined := facts.Tasks.Paces[owner]
		joined.Join(pace)
		all.Join(pace)
		facts.Tasks.Paces[owner] = joined
	}
	counts.Backlog, counts.OldestDue, facts.Tasks.Damage = census.Backlog, all.Oldest.UTC(), census.Damage
	return counts, nil
}
