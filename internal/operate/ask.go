package operate

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/health"
	"github.com/shardcar/shardcar/internal/history/query"
	"github.com/shardcar/shardcar/internal/job"
)

// ask adds the triggers of a request for runs, once however often it is sent.
func (o *Operator) ask(ctx context.Context, name string, verb api.Verb, a api.Action) (receipt api.Receipt, err error) {
	id := string(verb) + ":" + a.ID
	err = o.Change(ctx, name, func(view *coord.View, s *job.Situation) (err error) {
		var plan query.Plan
		if _, taken := s.Control.Request(id); !taken {
			if plan, err = planFor(ctx, view, s, verb, a); err != nil {
				return err
			}
			switch {
			case a.DryRun && plan.Runs == 0:
				receipt = preview(name, verb, &plan, leftOutNote(verb, &plan)+heldNote(view, a.Shards))
				return nil
			case plan.Runs == 0:
				receipt.Message = "nothing to " + string(verb) + ": no run matches" + leftOutNote(verb, &plan) + heldNote(view, a.Shards)
				receipt.Incomplete = incomplete(view, verb, &a, &plan)
				return nil
			}
			tx, control := view.Begin(), s.Control.Ask(id, plan.Triggers, plan.Runs, s.Now)
			tx.SetControl(control)
			if a.DryRun {
				receipt = preview(name, verb, &plan, notesOn(view, s, verb, &plan)+heldNote(view, a.Shards))
				return tx.Err()
			}
			if a.Input != nil {
				if err := tx.KeepInput(ctx, control.LastManual, a.Input); err != nil {
					return err
				}
			}
			o.order.event.Runs = plan.Runs
			if err := tx.Commit(ctx); err != nil {
				return err
			}
		} else if a.DryRun {
			receipt = preview(name, verb, &plan, ", since a request with this id was already taken")
			return nil
		} else if verb != api.Trigger {
			if err := skim(ctx, view, nil); err != nil { // a repeat must see the holds too
				return err
			}
		}
		notes := notesOn(view, s, verb, &plan)
		request, _ := view.Control().Request(id)
		receipt = api.Receipt{
			Message: fmt.Sprintf("%s of %s asked for: %s, from the fire at %s", verb, name, plural(request.Runs, "run"), request.Fire) + notes + heldNote(view, a.Shards),
			Runs:    request.Runs, ScheduledAt: request.Fire.UTC(), Progress: &api.ProgressQuery{First: request.First, Last: request.Last},
			Incomplete: incomplete(view, verb, &a, &plan),
		}
		return nil
	})
	return receipt, err
}

func notesOn(view *coord.View, s *job.Situation, verb api.Verb, plan *query.Plan) string {
	notes := leftOutNote(verb, plan)
	if plan.Empty > 0 {
		notes += "; " + plural(plan.Empty, "run") + " will have an empty window, since the time of a skipped fire goes to the shard's next run"
	}
	if then := strings.Join(s.Plan.Policy.Then, ", "); then != "" && verb != api.Trigger {
		notes += thenNote(then, plan)
	}
	if !view.Members.Roster().Any(job.Ready) {
		notes += "; for now, " + health.WhyUnserved(view.Members.Roster())
	}
	return notes
}

func leftOutNote(verb api.Verb, plan *query.Plan) (note string) {
	if verb == api.Backfill && plan.Done > 0 {
		note = "; it leaves out " + plural(plan.Done, "run") + ` that had succeeded or been resolved, which only "again": true sends`
	}
	if plan.Unsettled > 0 {
		note += "; it leaves out " + plural(plan.Unsettled, "run") + " without success that a hold or an earlier order keeps open"
	}
	return note
}

// incomplete gives api.Receipt.Incomplete. A held run is looked for in the records too,
// since a rerun of the newest fire, and a repeated request, do not plan its fire.
func incomplete(view *coord.View, verb api.Verb, a *api.Action, plan *query.Plan) bool {
	if verb == api.Trigger {
		return false
	}
	for item := job.GateItem; item < view.Plan().Records; item++ {
		if run := heldRun(view, item); run != nil && (a.Shards.Selects(item) || run.Hook == job.BeforeHook) && within(periodOf(a), run.Fire) {
			return true
		}
	}
	return plan.Unsettled > 0
}

func thenNote(then string, plan *query.Plan) string {
	if plan.Partial > 0 {
		return "; " + plural(plan.Partial, "fire") + " will not go on to " + then +
			", since the registry has no outcome for some of the other shards; any other fire that this completes will"
	}
	return "; each fire that this completes goes on to " + then + ", also if it has been there before"
}

func planFor(ctx context.Context, view *coord.View, s *job.Situation, verb api.Verb, a api.Action) (query.Plan, error) {
	count := s.Plan.Newest().Shape.Shards
	if verb == api.Trigger {
		return query.Plan{Triggers: []job.Trigger{{Source: job.FromManual, Shards: a.Shards, Input: a.Input != nil}}, Runs: a.Shards.Within(count).Len()}, checkShards(a.Shards, count)
	}
	request, err := requestFor(s, verb, a)
	if err != nil {
		return query.Plan{}, err
	}
	expected, err := expect(ctx, view, s.Now, skim(ctx, view, nil))
	if err != nil {
		return query.Plan{}, err
	}
	// A failed run that holds its shard is left out. Its rerun would wait behind
	// the hold, and come on top of whatever the operator then resolves.
	unsettled := expected.Open
	expected.Open = func(fire job.Time, item int) bool {
		run := heldRun(view, item)
		return unsettled(fire, item) || (run != nil && run.Fire == fire)
	}
	plan, err := view.History().Plan(ctx, request, expected)
	if err == nil && a.Children == "" {
		err = checkChildren(ctx, view, s, plan.Triggers)
	}
	if len(plan.Triggers) > job.MaxTriggers {
		err = api.Errorf(api.Invalid, "these runs need %d separate triggers, and the limit is %d; %s a shorter range", len(plan.Triggers), job.MaxTriggers, verb)
	}
	return plan, fromQuery(err)
}

// checkChildren refuses triggers that would run a parent again whose children's outcomes are gone.
func checkChildren(ctx context.Context, view *coord.View, s *job.Situation, triggers []job.Trigger) error {
	tally, err := view.Tally(ctx)
	if err != nil {
		return err
	}
	for _, t := range triggers {
		if t.Fire > job.Time(tally.ChildrenGone) || (t.Windows != job.KeptWindows && len(t.Starts) == 0) {
			continue
		}
		count := cmp.Or(t.Count, s.Plan.Newest().Shape.Shards)
		for item := range t.Shards.Within(count).All() {
			head, err := view.Family(job.RunID(s.Namespace, s.Name, t.Fire, item, count, "")).Head(ctx)
			if err != nil {
				return err
			}
			if head.Value == nil || head.Value.Removing || t.Until > t.Fire {
				return api.Errorf(api.Conflict, "shard %d of the fire at %s may have spawned children: %v", item, t.Fire, job.ErrChildrenGone)
			}
		}
	}
	return nil
}

// requestFor checks a rerun or a backfill.
func requestFor(s *job.Situation, verb api.Verb, a api.Action) (query.Request, error) {
	r := query.Request{
		Source: job.FromRerun, At: job.At(a.At), From: job.At(a.From), To: job.At(a.To),
		Shards: a.Shards, Current: a.Definition != "", Again: a.Again,
	}
	count, scheduled := s.Plan.Newest().Shape.Shards, s.Plan.Newest().Shape.Cron != ""
	if !r.Current {
		for _, revision := range s.Plan.Revisions() {
			count, scheduled = max(count, revision.Shards), scheduled || revision.Cron != ""
		}
	}
	if verb == api.Backfill {
		r.Source = job.FromBackfill
	}
	var problem string
	switch {
	case verb == api.Rerun && a.From.IsZero() && !a.To.IsZero():
		problem = "a rerun with to also needs from"
	case verb == api.Rerun && a.From.IsZero():
	case verb == api.Rerun:
		r.From = max(r.From, 1) // zero would mean the newest fire
	case !scheduled:
		problem = "the job has no schedule, and so no fires to backfill; use trigger"
	case a.From.IsZero():
		problem = "backfill needs from: the time of the first fire to run"
	case r.From > s.Now:
		problem = fmt.Sprintf("from (%s) is in the future", r.From)
	case !a.To.IsZero() && r.From > r.To:
		problem = fmt.Sprintf("from (%s) is later than to (%s)", r.From, r.To)
	case r.From <= 0:
		problem = "from must be after 1970"
	}
	if problem != "" {
		return r, api.Errorf(api.Invalid, "%s", problem)
	}
	return r, checkShards(a.Shards, count)
}

func heldRun(view *coord.View, item int) *job.Run {
	if rec := view.Records.Get(item); rec != nil && rec.Run != nil && rec.Run.State == job.Held {
		return rec.Run
	}
	return nil
}

// heldNote points to the shards, of those whose records were read, that no request will move.
func heldNote(view *coord.View, shards job.Set) string {
	var held []int
	for item := range shards.Within(view.Plan().Records).All() {
		if heldRun(view, item) != nil {
			held = append(held, item)
		}
	}
	if len(held) == 0 {
		return ""
	}
	return "; a run is held on " + shardList(job.SetOf(held...)) + ", and only resolve with the outcome retry sends it again"
}
