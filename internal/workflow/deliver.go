package workflow

import (
	"context"
	"errors"
	"slices"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/job"
)

// maxDelivery bounds the bytes of the children whose ends share a transaction and a row.
const maxDelivery = 250 << 10

// Deliver gives the ends of some children of one run, all in the named job, to that run.
func (w *Worker) Deliver(ctx context.Context, name string, children []*coord.StoredTask) error {
	view, err := w.open(ctx, name)
	if err != nil {
		return err
	}
	return w.deliverAll(ctx, view, children, func(t *job.Task) bool {
		kind, _ := t.FollowUp()
		return kind == job.Deliver
	})
}

func (w *Worker) deliverAll(ctx context.Context, view *coord.View, children []*coord.StoredTask, owes func(*job.Task) bool) error {
	stale := false
	return w.retry(ctx, func() (err error) {
		if stale {
			rows := make([]string, len(children))
			for i, c := range children {
				rows[i] = c.Row
			}
			if err = view.Refresh(ctx); err != nil && !view.Removing() {
				return err
			}
			if children, err = view.Tasks().Read(ctx, rows...); err != nil {
				return err
			}
		}
		stale = true
		children = slices.DeleteFunc(slices.Clone(children), func(c *coord.StoredTask) bool { return c.Value == nil || !owes(c.Value) })
		for len(children) > 0 {
			n, size := 0, 0
			for ; n < len(children) && (n == 0 || size+children[n].Size() < maxDelivery); n++ {
				size += children[n].Size() + 600 // and its ops
			}
			if err := w.deliver(ctx, view, children[:n]); err != nil {
				return err
			}
			children = children[n:]
		}
		return nil
	})
}

// deliver is one transaction: it marks the children, stores their results, counts
// them, and wakes the parent if they are the last that it waits for.
func (w *Worker) deliver(ctx context.Context, view *coord.View, children []*coord.StoredTask) error {
	lineage, s := children[0].Value.Parent, view.Situation(w.now())
	var family coord.Family
	var head coord.Head
	parentView, err := w.open(ctx, lineage.Job)
	if err == nil {
		family = parentView.Family(lineage.RunID)
		head, err = family.Head(ctx)
	}
	if err != nil && !errors.Is(err, coord.ErrNoJob) {
		return err
	}

	var txs joint
	var results []job.ChildResult
	for _, c := range children {
		m := s.Delivered(c.Value)
		if head.Value == nil {
			m = s.Release(c.Value)
		} else if c.Value.Parent.Execution == head.Value.Execution && !head.Value.Removing {
			results = append(results, c.Value.ChildResult(view.Name()))
			head.Value.Bytes += int64(c.Size() + len(c.Value.Result))
		}
		txs.on(view).PutTask(c, &m)
	}
	if len(results) == 0 {
		return w.commit(ctx, txs...)
	}
	tx := txs.on(parentView)
	if err := tx.AddResults(ctx, family, head.Value, results); err != nil {
		return err
	}
	if head.Value.Count(results) {
		// The parent is read after the head, so it cannot park unseen in between.
		parent, err := parentView.Current(ctx, head.Value.Parent, s.Now)
		if err != nil {
			return err
		}
		if parent.Record != nil && parent.ParkedIn(parent.Address.Item, parent.Record, lineage.RunID, head.Value) {
			m := parent.Park(parent.Address.Item, parent.Record, head.Value)
			tx.Put(parent, &m)
		}
	}
	tx.SetHead(family, head, head.Value)
	return w.commit(ctx, txs...)
}
