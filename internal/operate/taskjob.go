package operate

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/history/query"
	"github.com/shardcar/shardcar/internal/job"
)

// errTaskJob tells Act to carry out the order with actOnTasks instead.
var errTaskJob = errors.New("the job is a task job")

// actOnTasks carries out an order for all of a task job.
func (o *Operator) actOnTasks(ctx context.Context, name string, verb api.Verb, a api.Action) (api.Receipt, error) {
	period := periodOf(&a)
	switch {
	case len(a.Shards) > 0 || a.Definition != "":
		return api.Receipt{}, api.Errorf(api.Invalid, "%s is a task job, so %s takes no shards and no definition", name, verb)
	case verb == api.Pause || verb == api.Resume:
		receipt, err := o.pause(ctx, name, verb, nil)
		receipt.Message = "resumed " + name + ": the tasks that are due go now"
		if verb == api.Pause {
			receipt.Message = "paused " + name + ": open calls finish, no other starts until a resume, and the fires of cron tasks are skipped meanwhile"
		}
		return receipt, err
	case verb == api.Cancel && a.At.IsZero():
		return o.cancelTasks(ctx, name, job.At(a.SeenAt))
	case verb == api.Cancel:
		return api.Receipt{}, api.Errorf(api.Invalid, "%s is a task job, which has no fires; cancel one task by its key", name)
	case verb == api.Rerun:
		return o.rerunTasks(ctx, name, period, a)
	case verb == api.Resolve:
		return o.resolveTasks(ctx, name, period, a)
	}
	return api.Receipt{}, api.Errorf(api.Invalid, "%s is a task job, so there is nothing to %s; add a task with shardcar task add, or POST /v1/jobs/%[1]s/tasks", name, verb)
}

// A taskDecision gives the move of one task, which has no change if the task is not concerned.
type taskDecision func(*coord.View, *coord.Tx, *job.Situation, *job.Task) (job.Move, error)

// moveRows stores what decide makes of some tasks, and counts those that it changes.
func (o *Operator) moveRows(ctx context.Context, name string, rows []string, decide taskDecision) (moved int, err error) {
	err = o.ChangeRun(ctx, name, func(view *coord.View, s *job.Situation) error {
		for len(rows) > 0 {
			read, err := view.Tasks().Read(ctx, rows[:min(len(rows), 4*recordsAtOnce)]...)
			if err != nil {
				return err
			}
			tx, n, changed := view.Begin(), 0, 0
			for ; n < len(read) && !tx.Full(); n++ {
				if t := read[n].Value; t != nil && !t.Expired(&s.Plan.Policy, s.Now) {
					m, err := decide(view, tx, s, t)
					if err != nil {
						return err
					}
					if m.Changed {
						tx.PutTask(read[n], &m)
						changed++
					}
				}
			}
			if !o.order.dry {
				if err := tx.Commit(ctx); err != nil {
					return err
				}
				o.Recorded(name, tx.Entries())
			}
			rows, moved = rows[n:], moved+changed
		}
		return nil
	})
	return moved, err
}

// moveSections is moveRows for the tasks in some sections of the index.
func (o *Operator) moveSections(ctx context.Context, name string, decide taskDecision, sections ...job.Section) (moved int, err error) {
	for _, section := range sections {
		for cursor, more := "", true; more && err == nil; more = cursor != "" {
			var rows []string
			err = o.withView(name, func(_ *coord.Session, view *coord.View) (err error) {
				rows, cursor, err = view.Tasks().In(ctx, section, cursor, maxSearched)
				return err
			})
			if err == nil && len(rows) > 0 {
				var n int
				n, err = o.moveRows(ctx, name, rows, decide)
				moved += n
			}
		}
	}
	return moved, err
}

// cancelTasks stores an order that owners apply to each task as they come to it.
// It goes to the tasks that no owner would come to: held ones, and waiting parents.
func (o *Operator) cancelTasks(ctx context.Context, name string, seenAt job.Time) (api.Receipt, error) {
	var until job.Time
	var rows []string
	err := o.Change(ctx, name, func(view *coord.View, s *job.Situation) error {
		until = min(s.Now, cmp.Or(seenAt, job.Never))
		tx := view.Begin()
		tx.SetControl(s.Control.Cancel(nil, 0, until))
		return tx.Commit(ctx)
	})
	if err != nil {
		return api.Receipt{}, err
	}
	covered := func(t *job.Task) bool {
		return t != nil && t.Run != nil && max(t.Spec.Asked, t.Run.Repeat) < until && t.Run.Fire <= until && t.Run.Outcome == ""
	}
	err = o.ChangeRun(ctx, name, func(view *coord.View, _ *job.Situation) error {
		tally, err := view.Tally(ctx)
		if err != nil || tally.Waiting+tally.Held == 0 {
			return err
		}
		return view.Tasks().Each(ctx, func(tasks []*coord.StoredTask) error {
			for _, s := range tasks {
				if covered(s.Value) && (s.Value.Run.State == job.Held || s.Value.Run.Flow.Pending()) {
					rows = append(rows, s.Row)
				}
			}
			return nil
		})
	})
	if err == nil {
		_, err = o.moveRows(ctx, name, rows, func(_ *coord.View, _ *coord.Tx, s *job.Situation, t *job.Task) (m job.Move, _ error) {
			if covered(t) {
				m = s.For(t).Cancel(0, &t.Record)
			}
			return m, nil
		})
	}
	if err != nil {
		return api.Receipt{}, api.Errorf(api.Unavailable, "the cancel is stored, but may not have reached every task that waits: %v", err)
	}
	return api.Receipt{Message: "cancelled the tasks of " + name + " that were due or under way at " + until.String() +
		"; each is recorded when its instance comes to it, a 202 run goes on until its next heartbeat, and timers for a later time stay"}, nil
}

// rerunTasks sends again the runs of a period that failed or are unknown.
func (o *Operator) rerunTasks(ctx context.Context, name string, period query.Filter, a api.Action) (api.Receipt, error) {
	refused, taken := map[string]bool{}, map[string]bool{}
	rerun := func(fire job.Time, id string) taskDecision {
		return func(view *coord.View, tx *coord.Tx, s *job.Situation, t *job.Task) (m job.Move, err error) {
			switch end := t.End; {
			case fire != 0 && t.Spec.RunIDAt(fire) != id:
				refused[id] = true // the key has been replaced
				return m, nil
			case fire == 0 && (end == nil || !t.HasEnded() || !end.Outcome.IsFailure() || end.Resolved || !within(period, end.Fire)):
				return m, nil
			}
			runID := id
			if fire == 0 {
				runID = t.End.RunID
			}
			delete(refused, runID)
			if t.HasTaken("rerun:" + a.ID + runID) {
				taken[runID] = true
				return m, nil
			}
			if open, err := stillAGap(ctx, view, t, fire); err != nil || !open {
				delete(taken, runID)
				return m, err
			}
			m, err = rerunTask(ctx, view, tx, s, t.Remember("rerun:"+a.ID+runID), fire, a.Children != "")
			if errors.As(err, new(*api.Error)) {
				refused[runID] = true
				return job.Move{}, nil
			}
			taken[runID] = true
			return m, err
		}
	}
	_, err := o.moveSections(ctx, name, rerun(0, ""), job.EndedBadly, job.FailedChild)

	var gaps []job.Entry
	if err == nil {
		gaps, err = o.taskGaps(ctx, name, period, func(e *job.Entry) bool {
			if taken[e.RunID] || refused[e.RunID] {
				return false
			}
			refused[e.RunID] = true // unless its task is found
			return e.Until == 0
		})
	}
	if err == nil {
		err = o.moveGaps(ctx, name, gaps, func(gap *job.Entry) taskDecision { return rerun(gap.Fire, gap.RunID) })
	}
	message := "rerun of " + name + " asked for: " + plural(len(taken), "run")
	if len(taken) == 0 {
		message = "nothing to rerun: no task of " + name + " that failed matches"
	}
	var notes string
	if len(refused) > 0 {
		notes = "; it leaves out " + plural(len(refused), "run") + " whose task is held, under way, replaced or past TASK_RETENTION, or whose children are no longer kept, or that stand for several fires; " +
			"an audit lists them, and a resolve closes those that are not under way"
	}
	if a.DryRun {
		return previewTasks(name, len(taken), len(refused), notes), err
	}
	return api.Receipt{Message: message + notes, Runs: len(taken)}, err
}

// stillAGap reports whether the run of a fire, or else the last, has not been made
// good since it was listed. It asks after the task was read, whose version then keeps the answer true.
func stillAGap(ctx context.Context, view *coord.View, t *job.Task, fire job.Time) (bool, error) {
	if end := t.End; end != nil && (fire == 0 || fire == end.Fire) {
		return !end.ClosesGap(), nil
	}
	past, err := view.History().PastRun(ctx, &t.Spec, fire)
	return past != nil && past.Gap, fromQuery(err)
}

// resolveTasks is resolve for a task job.
func (o *Operator) resolveTasks(ctx context.Context, name string, period query.Filter, a api.Action) (api.Receipt, error) {
	verdict, err := verdictOf(&a)
	if err != nil {
		return api.Receipt{}, err
	}
	session, err := o.session()
	if err != nil {
		return api.Receipt{}, err
	}
	now, _ := session.Clock.Now()
	began := min(now, cmp.Or(job.At(a.SeenAt), job.Never)) // a task that is held or fails after that is another case
	// This is not the count of those that were stored, which misses a write whose reply was lost.
	foundHeld := false
	resolve := func(_ *coord.View, _ *coord.Tx, s *job.Situation, t *job.Task) (m job.Move, _ error) {
		held := t.Run != nil && t.Run.State == job.Held
		if t.Place.At <= began && (held && within(period, t.Run.Fire) || t.HasEnded() && t.End != nil && within(period, t.End.Fire)) {
			m, _ = s.ResolveTask(t, verdict) // one that has nothing to resolve is left out
			foundHeld = foundHeld || held
		}
		return m, nil
	}
	held, err := o.moveSections(ctx, name, resolve, job.HeldTasks)
	var failed, gaps int
	if err == nil && !foundHeld && !a.SeenAt.IsZero() && !namesFires(&a) {
		// The verdict was meant for a held task, and must not go to every failure.
		return api.Receipt{}, changedSince(name, "no task is held any more (to close failures, name their period)")
	}
	onlyHeld := verdict == job.RetryVerdict || foundHeld && !namesFires(&a)
	if err == nil && !onlyHeld {
		if failed, err = o.moveSections(ctx, name, resolve, job.EndedBadly, job.FailedChild); err == nil {
			gaps, err = o.closeTaskGaps(ctx, name, period, began, verdict)
		}
	}
	var done []string
	if held > 0 {
		done = append(done, "resolved "+plural(held, "held task"))
	}
	if failed+gaps > 0 {
		done = append(done, "closed "+plural(failed+gaps, "failed run"))
	}
	switch {
	case err != nil || len(done) > 0:
	case onlyHeld:
		err = api.Errorf(api.Conflict, "nothing to resolve: %s has no held task; to send a run that has ended again, use rerun", name)
	default:
		err = api.Errorf(api.Conflict, "nothing to resolve: %s has no held task and no failure that matches", name)
	}
	return api.Receipt{Runs: held + failed + gaps, Message: strings.Join(done, " and ") + " of " + name}, err
}
