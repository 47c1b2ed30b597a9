package operate

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/config"
	"github.com/shardcar/shardcar/internal/health"
	"github.com/shardcar/shardcar/internal/history/query"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// recordsAtOnce bounds what one request holds in memory while it reads a job.
const recordsAtOnce = 64

// Jobs implements api.Backend.
func (o *Operator) Jobs(ctx context.Context, page api.Page) (api.JobList, error) {
	session, err := o.session()
	if err != nil {
		return api.JobList{}, translate(err)
	}
	// This read also shows that the registry answers, and that the kept views have heard of every change so far.
	names, err := session.Namespace().Jobs(ctx)
	if err != nil {
		return api.JobList{}, translate(err)
	}
	list := api.JobList{Namespace: o.Namespace, Instance: o.Name, Total: len(names)}
	slices.Sort(names)
	names = slices.DeleteFunc(names, func(name string) bool { return name <= page.Cursor })
	if len(names) > page.Limit {
		names = names[:page.Limit]
		list.Next = names[page.Limit-1]
	}

	if list.Jobs, err = o.summaries(ctx, session, names); err == nil {
		list.Inbox, err = o.keptInInboxes(ctx, session)
	}
	return list, translate(err)
}

// Job implements api.Backend.
func (o *Operator) Job(ctx context.Context, name string, q api.ShardQuery) (status api.JobStatus, err error) {
	first, err := strconv.Atoi(cmp.Or(q.Cursor, "0"))
	if err != nil {
		return status, api.Errorf(api.Invalid, "cursor %q is not one that this list gave", q.Cursor)
	}
	// The page ends before the first shard whose details do not fit.
	end, room := math.MaxInt, api.MaxPageDetails
	keep := func(item int, run *job.Run) bool {
		if item >= first && item < end {
			if room <= 0 {
				end = item
			}
			room -= api.DetailSize(run.Checkpoint, api.Setbacks(run.Setbacks))
		}
		return item >= first && item < end
	}
	err = o.withView(name, func(session *coord.Session, view *coord.View) error {
		if status, err = o.status(ctx, session, view, view.History().Gaps, keep); status.ShardCount > 0 {
			status.Settings = config.Settings(view.Config().Definition)
		}
		return err
	})
	status.Shards = slices.DeleteFunc(status.Shards, func(sh api.Shard) bool {
		return sh.Item < first || (q.Busy && (sh.State == api.ShardIdle || sh.State == api.ShardPaused))
	})
	fitting, _ := slices.BinarySearchFunc(status.Shards, end, func(sh api.Shard, item int) int { return cmp.Compare(sh.Item, item) })
	if n := min(q.Limit, fitting); n < len(status.Shards) {
		status.Shards, status.Next = status.Shards[:n], strconv.Itoa(status.Shards[n].Item)
	}
	return status, err
}

// skim loads all of a job's records, a few at a time and in order. Unless keep
// says otherwise, it drops an open run's checkpoint and all but its last setback,
// which are nearly all of a record's size. So view must not write a record afterwards.
func skim(ctx context.Context, view *coord.View, keep func(item int, run *job.Run) bool) error {
	if err := view.Records.Load(ctx, job.GateItem); err != nil || view.Plan().Records == 0 {
		return err
	}
	for items := range slices.Chunk(slices.Collect(job.Every(view.Plan().Records).All()), recordsAtOnce) {
		if err := view.Records.Load(ctx, items...); err != nil {
			return err
		}
		for _, item := range items {
			if rec := view.Records.Get(item); rec != nil && rec.Run != nil && (keep == nil || !keep(item, rec.Run)) {
				run := rec.Run
				run.Checkpoint, run.Setbacks = nil, slices.Clone(run.Setbacks[max(0, len(run.Setbacks)-1):])
			}
		}
	}
	return nil
}

func (o *Operator) status(
	ctx context.Context, session *coord.Session, view *coord.View, gaps func(context.Context) (query.Gaps, error), keep func(int, *job.Run) bool,
) (api.JobStatus, error) {
	name, err := view.Name(), view.Refresh(ctx)
	if err == nil && view.Plan() != nil {
		err = skim(ctx, view, keep)
	}
	if errors.Is(err, registry.ErrNoAuth) { // it was made under another ZK_DIGEST
		return describe(view, &health.Facts{Situation: &job.Situation{}, Name: name, Damage: err}), nil
	}
	if err != nil {
		return api.JobStatus{}, err
	}
	now, _ := session.Clock.Now()
	facts := factsOf(name, view, now)
	if facts.Unwritable = session.Unwritable(); o.Archive != nil {
		facts.Archive = o.Archive(name)
	}
	if o.hasInbox() {
		if facts.Kept, err = KeptInInbox(ctx, session.Namespace().Inbox(name)); err != nil {
			return api.JobStatus{}, err
		}
	}
	var counts *api.TaskCounts
	if facts.Damage == nil {
		if facts.Gaps, err = gaps(ctx); err == nil && facts.Plan.Policy.Tasks {
			counts, err = countTasks(ctx, view, facts)
		}
	}
	status := describe(view, facts)
	status.Tasks = counts
	return status, err
}
