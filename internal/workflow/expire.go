package workflow

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/source"
)

// How long a shard's children are left alone, each time that its outcome is found to be still in the history.
const (
	minShardWait = time.Minute
	maxShardWait = 24 * time.Hour
)

// Expire removes the children of a job's runs whose outcomes are gone, and says
// when to call it again. While the job has more children than the registry should
// hold, those of runs that succeeded go early.
func (w *Worker) Expire(ctx context.Context, name string) (next job.Time, err error) {
	err = w.retry(ctx, func() error {
		// Most jobs have none, which takes one read to find out.
		if first, err := w.Session.Inspect(name).Expiries(ctx, nil, 1); err != nil || len(first) == 0 {
			next = job.Never
			return err
		}
		next, err = w.expire(ctx, name)
		return err
	})
	return next, err
}

func (w *Worker) expire(ctx context.Context, name string) (job.Time, error) {
	view, err := w.open(ctx, name)
	if err != nil {
		return 0, err
	}
	next, crowded := job.Never, false
	var last *coord.Expiry
	for limit := 1; ; limit = childrenAtOnce {
		page, err := view.Expiries(ctx, last, limit)
		if err != nil || len(page) == 0 {
			return next, err
		}
		tx, stale := view.Begin(), true
		for _, last = range page {
			if stale {
				tally, err := view.Tally(ctx)
				if err != nil {
					return 0, err
				}
				crowded, stale = view.ChildCapacity().Crowded(tally.Tally), false
			}
			if last.Due > w.now() && !crowded {
				return min(next, last.Due), w.commit(ctx, tx)
			}
			until, err := w.review(ctx, view, last, crowded)
			switch {
			case err != nil:
				return 0, err
			case until == 0:
				tx.DropExpiry(last)
				stale = crowded
			case last.Due > w.now():
				next = min(next, last.Due)
			default:
				tx.Postpone(last, until)
				next = min(next, until)
			}
		}
		if err := w.commit(ctx, tx); err != nil {
			return 0, err
		}
	}
}

// review removes a run's family, or says until when it stays.
func (w *Worker) review(ctx context.Context, view *coord.View, e *coord.Expiry, crowded bool) (until job.Time, err error) {
	family := view.Family(e.RunID)
	head, err := family.Head(ctx)
	if err != nil {
		return 0, err
	}
	if head.Value != nil && head.Value.Removing {
		return 0, w.remove(ctx, view, family, e.Fire, nil)
	}
	view.Forget() // a rerun may have been asked for
	parent, err := w.current(ctx, e.Parent)
	switch {
	case err != nil:
	case parent.Task != nil:
		until = taskKeeps(parent.Task.Value, e, view.Plan().Policy.TaskRetention.D(), w.now(), crowded)
	case parent.Record != nil:
		until, err = shardKeeps(ctx, parent, e, crowded)
	}
	if err != nil || until != 0 {
		return until, err
	}
	return 0, w.remove(ctx, view, family, e.Fire, func(tx *coord.Tx) {
		if parent.Task == nil {
			tx.SetControl(new(*view.Control())) // a rerun that is being asked for then looks again
		} else if parent.Task.Value != nil {
			tx.CheckTask(parent.Task)
		}
	})
}

// taskKeeps says until when a task needs the family of one of its runs, or is zero. It may set e.Ended.
func taskKeeps(t *job.Task, e *coord.Expiry, retention time.Duration, now job.Time, crowded bool) job.Time {
	// A cancel needs the family to the end, even if a PUT has come since.
	if t == nil || (t.Spec.RunIDAt(e.Fire) != e.RunID && t.Cancelling != e.RunID) {
		return 0
	}
	isLast := t.End != nil && t.End.RunID == e.RunID
	rerunWaits := slices.ContainsFunc(t.Reruns, func(o job.Origin) bool { return o.Fire == e.Fire })
	switch {
	case t.Cancelling == e.RunID, t.Run != nil && t.Run.Fire == e.Fire, rerunWaits:
		e.Ended = 0
		return now.Add(max(retention, now.Sub(e.Since)/4))
	case t.Parent != nil && !t.Parent.Released: // it goes with its own parent's
		return now.Add(max(retention, now.Sub(e.Since)/4))
	case crowded && (!isLast || t.End.Outcome == job.Succeeded):
		return 0
	case isLast:
		e.Ended = t.Ended
	default:
		e.Ended = cmp.Or(e.Ended, now)
	}
	if until := e.Ended.Add(retention); until > now {
		return until
	}
	return 0
}

// shardKeeps is taskKeeps for a shard, whose outcome lasts as long as the history has it.
func shardKeeps(ctx context.Context, c *coord.Current, e *coord.Expiry, crowded bool) (job.Time, error) {
	view, item := c.View, c.Address.Item
	until := c.Now.Add(min(max(c.Now.Sub(e.Since)/2, minShardWait), maxShardWait))
	if err := view.RequireRecords(ctx, job.GateItem); err != nil {
		return 0, err
	}
	if run := c.Record.Run; (run != nil && run.Fire == e.Fire) || c.Record.Cancelling == e.RunID ||
		source.Unsettled(c.Situation, e.Fire, item, c.Record, view.Records.Get(job.GateItem)) {
		return until, nil
	}
	entries, err := view.History().Standing(ctx, e.Fire, item)
	if err != nil || slices.ContainsFunc(entries, func(e job.Entry) bool { return !crowded || e.Outcome != job.Succeeded }) {
		return until, err
	}
	return 0, nil
}

// remove deletes a family. guard adds what the decision to do so rests on.
func (w *Worker) remove(ctx context.Context, view *coord.View, family coord.Family, fire job.Time, guard func(*coord.Tx)) error {
	head, err := family.Head(ctx)
	if err == nil && (head.Value == nil || !head.Value.Removing) {
		tx := view.Begin()
		tx.SetHead(family, head, &job.Family{Removing: true})
		if guard != nil {
			guard(tx)
		}
		if head.Value != nil {
			tx.Count(job.Tally{ChildrenGone: int64(fire)})
		}
		if err = w.commit(ctx, tx); err == nil {
			head, err = family.Head(ctx)
		}
	}
	for more := true; more && err == nil; {
		if head.Value == nil || !head.Value.Removing {
			return coord.ErrConflict
		}
		more, err = w.removeChildren(ctx, view, family, head)
	}
	if err == nil {
		err = family.Delete(ctx, head)
	}
	if err != nil {
		return err
	}
	tx := view.Begin()
	tx.DropHead(family, head)
	return w.commit(ctx, tx)
}

// removeChildren deletes some children that have ended, and releases those that have not.
func (w *Worker) removeChildren(ctx context.Context, view *coord.View, family coord.Family, head coord.Head) (more bool, err error) {
	links, err := family.Links(ctx, "", childrenAtOnce)
	if err != nil || len(links) == 0 {
		return false, err
	}
	children, err := w.read(ctx, addressesOf(links))
	if err != nil {
		return false, err
	}
	var txs joint
	txs.on(view).CheckHead(family, head)
	for i := 0; i < len(children) && !txs.full(); i++ {
		switch c := children[i]; {
		case c.Value == nil:
		case !c.Value.HasEnded() || c.Value.Cancelling != "":
			m := c.view.Situation(w.now()).Release(c.Value)
			txs.on(c.view).PutTask(c.StoredTask, &m)
		default:
			if err := w.removeBelow(ctx, c); err != nil {
				return false, err
			}
			txs.on(c.view).ForgetTask(c.StoredTask)
		}
		txs.on(view).Unlink(family, children[i].at)
	}
	return true, w.commit(ctx, txs...)
}

// removeBelow deletes the family of a child that has ended, if it has one.
func (w *Worker) removeBelow(ctx context.Context, c child) error {
	if !c.Value.MayHaveChildren() {
		return nil
	}
	family := c.view.Family(c.Value.Spec.RunID)
	if head, err := family.Head(ctx); err != nil || head.Value == nil {
		return err
	}
	return w.remove(ctx, c.view, family, c.Value.Spec.At, func(tx *coord.Tx) { tx.CheckTask(c.StoredTask) })
}
