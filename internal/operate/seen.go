package operate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/source"
)

// checkSeen refuses an action if what its sender saw has changed since.
func (o *Operator) checkSeen(ctx context.Context, name string, verb api.Verb, a *api.Action, view *coord.View, s *job.Situation) error {
	if _, repeated := s.Control.Request(string(verb) + ":" + a.ID); repeated || (a.Seen == "" && a.SeenAt.IsZero()) {
		return nil // a repeat gets the first answer, although that has changed the runs
	}
	if err := checkShards(a.Shards, s.Plan.Records); err != nil {
		return err
	}
	items := append([]int{job.GateItem}, slices.Collect(a.Shards.Within(s.Plan.Records).All())...)
	if err := view.RequireRecords(ctx, items...); err != nil {
		return err
	}
	runs := seenRuns{Situation: view.Situation(s.Now), action: a, items: items, record: view.Records.Get}
	if len(a.Shards) > 0 {
		runs.items = items[1:]
	}
	var change string
	if a.Seen != "" {
		outcomes, err := o.outcomes(ctx, name, a)
		if err != nil {
			return err
		}
		change = runs.otherState(outcomes)
	}
	if change == "" && !a.SeenAt.IsZero() {
		if verb == api.Cancel {
			change = runs.changeForCancel()
		} else if change = runs.changeInHolds(); change == "" && namesFires(a) {
			var err error
			if change, err = o.newGap(ctx, name, a); err != nil {
				return err
			}
		}
	}
	if change != "" {
		return changedSince(name, change)
	}
	return nil
}

func changedSince(subject, change string) error {
	return api.Errorf(api.Conflict, "%s has changed since you looked: %s; look again before you decide", subject, change)
}

// outcomes gives, by shard, how the runs that an action names have ended.
func (o *Operator) outcomes(ctx context.Context, name string, a *api.Action) (map[int]job.Outcome, error) {
	list, err := o.Runs(ctx, name, api.RunQuery{Page: api.Page{Limit: 2 * job.MaxShards}, From: a.At, To: a.At, Shards: a.Shards})
	if err == nil && list.Warning != "" && a.Seen == api.Pruned {
		return nil, api.Errorf(api.Unavailable, "cannot tell whether the run has been pruned: %s", list.Warning)
	}
	outcomes := map[int]job.Outcome{}
	for i := range list.Runs {
		run := &list.Runs[i]
		outcomes[run.Item] = cmp.Or(outcomes[run.Item], run.Outcome)
	}
	return outcomes, err
}

// newGap describes a run that a resolve would close, and that ended after its
// sender looked. It looks at the newest page of each outcome.
func (o *Operator) newGap(ctx context.Context, name string, a *api.Action) (string, error) {
	for _, outcome := range []job.Outcome{job.Failed, job.Unknown} {
		list, err := o.Runs(ctx, name, api.RunQuery{
			Page: api.Page{Limit: api.MaxPage}, Outcome: outcome, From: cmp.Or(a.At, a.From), To: cmp.Or(a.At, a.To), Shards: a.Shards,
		})
		if err != nil {
			return "", err
		}
		if i := slices.IndexFunc(list.Runs, func(run api.Run) bool { return !run.Resolved && run.EndedAt.After(a.SeenAt) }); i >= 0 {
			return fmt.Sprintf("a run of %s ended %s at %s", nameItem(list.Runs[i].Item), outcome, job.At(list.Runs[i].EndedAt)), nil
		}
	}
	return "", nil
}

// seenRuns compares the runs that an action selects with what its sender saw.
// Each method describes the first difference, or returns "".
type seenRuns struct {
	*job.Situation
	action *api.Action
	items  []int // the selected shards, and the hooks' item if all are selected
	record func(item int) *job.Record
}

func (r *seenRuns) selects(fire job.Time) bool { return within(periodOf(r.action), fire) }

// open reports whether item has the action's fire open, or owes it.
func (r *seenRuns) open(item int) bool {
	fire, rec := job.At(r.action.At), r.record(item)
	return (rec.Run != nil && rec.Run.Fire == fire) || (item != job.GateItem && source.Unsettled(r.Situation, fire, item, rec, r.record(job.GateItem)))
}

func (r *seenRuns) otherState(outcomes map[int]job.Outcome) string {
	for _, item := range r.items {
		state := cmp.Or(string(outcomes[item]), api.Pruned)
		if run := r.record(item).Run; run != nil && run.State == job.Held && r.selects(run.Fire) {
			state = string(api.ShardHeld)
		} else if r.open(item) {
			state = api.Open
		}
		if state != r.action.Seen {
			return "the run of " + nameItem(item) + " is now " + state + ", not " + r.action.Seen
		}
	}
	return ""
}

func (r *seenRuns) changeInHolds() string {
	held := false
	for _, item := range r.items {
		if rec := r.record(item); rec.Run != nil && rec.Run.State == job.Held && r.selects(rec.Run.Fire) {
			held = true
			if rec.Recorded > job.At(r.action.SeenAt) {
				return "a run of " + nameItem(item) + " was held at " + rec.Recorded.String()
			}
		}
	}
	if !held && !namesFires(r.action) {
		// The verdict was meant for a held run. Without one, resolve would give it to every gap.
		return "no run is held any more (to close gaps, name their period)"
	}
	return ""
}

// changeForCancel lets pass the fires that queue up behind a run which the sender
// saw. Otherwise a stuck run of a frequent job could never be cancelled.
func (r *seenRuns) changeForCancel() string {
	a, seenAt := r.action, job.At(r.action.SeenAt)
	for i := range r.Control.Triggers {
		t := &r.Control.Triggers[i]
		if t.Asked > seenAt && r.selects(t.Fire) && slices.ContainsFunc(r.items, t.Shards.Selects) {
			return "more runs were asked for at " + t.Asked.String()
		}
	}
	if !a.At.IsZero() {
		if !slices.ContainsFunc(r.items, r.open) {
			return "the runs of the fire at " + job.At(a.At).String() + " have ended"
		}
		return ""
	}
	for _, item := range r.items {
		rec := r.record(item)
		first, _ := source.Owed(r.Situation, item, rec)
		if rec.Run != nil {
			first = rec.Run.Fire
		}
		if seenAt < first && first <= r.Now {
			return nameItem(item) + " has gone on to the fire at " + first.String()
		}
	}
	return ""
}

func nameItem(item int) string {
	if item == job.GateItem {
		return "a hook"
	}
	return shardList(job.SetOf(item))
}
