package workflow

import (
	"context"
	"errors"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/job"
)

// holderPoll is how often a cancel looks whether a claim has been given back.
const holderPoll = 25 * time.Millisecond

// cancel calls off every descendant of the run that the record names. A child is
// cancelled before its own children are listed, so that list is complete.
func (w *Worker) cancel(ctx context.Context, c *coord.Current) error {
	runID := c.Record.Cancelling
	claimed, err := w.cancelBelow(ctx, c.View, runID)
	for _, at := range claimed {
		if err == nil {
			err = w.awaitHolder(ctx, at)
		}
	}
	if err != nil {
		return err
	}
	return w.retry(ctx, func() error {
		c, err := w.current(ctx, c.Address)
		if err != nil || c.Record == nil || c.Record.Cancelling != runID {
			return err
		}
		m, tx := c.ChildrenCancelled(c.Address.Item, c.Record), c.View.Begin()
		tx.Put(c, &m)
		return w.commit(ctx, tx)
	})
}

// cancelBelow returns the descendants that are claimed, and whose calls may yet start.
func (w *Worker) cancelBelow(ctx context.Context, view *coord.View, runID string) (claimed []job.Address, err error) {
	for cursor := ""; ; {
		links, err := view.Family(runID).Links(ctx, cursor, childrenAtOnce)
		if err != nil || len(links) == 0 {
			return claimed, err
		}
		children, err := w.cancelEach(ctx, addressesOf(links))
		if err != nil {
			return nil, err
		}
		for _, c := range children {
			if c.Value == nil {
				continue
			}
			if run := c.Value.Run; run != nil && run.State == job.Calling {
				claimed = append(claimed, c.at)
			}
			if c.Value.MayHaveChildren() {
				below, err := w.cancelBelow(ctx, c.view, c.Value.Spec.RunID)
				claimed = append(claimed, below...)
				if err != nil {
					return nil, err
				}
			}
		}
		cursor = links[len(links)-1].Cursor
	}
}

// cancelEach returns the children as they are once they have been cancelled.
func (w *Worker) cancelEach(ctx context.Context, addresses []job.Address) (done []child, err error) {
	err = w.retry(ctx, func() error {
		children, err := w.read(ctx, addresses[len(done):])
		for err == nil && len(children) > 0 {
			var txs joint
			n := 0
			for ; n < len(children) && !txs.full(); n++ {
				if c := &children[n]; c.Value != nil && !c.Value.HasEnded() {
					if m := c.view.Situation(w.now()).CancelTask(c.Value); m.Changed {
						c.StoredTask = txs.on(c.view).PutTask(c.StoredTask, &m)
					}
				}
			}
			if err = w.commit(ctx, txs...); err == nil {
				done, children = append(done, children[:n]...), children[n:]
			}
		}
		return err
	})
	return done, err
}

// awaitHolder returns once a cancelled task's holder has hung up, or is gone.
func (w *Worker) awaitHolder(ctx context.Context, at job.Address) error {
	for {
		c, err := w.current(ctx, at)
		if errors.Is(err, coord.ErrNoJob) {
			return nil
		}
		if err != nil || c.Record == nil || c.Record.Run == nil || c.Record.Run.State != job.Calling || !c.Record.Run.Cancelled {
			return err
		}
		if alive, err := w.Session.Inspect(at.Job).Members.Alive(ctx, c.Record.Run.Holder); err != nil || !alive {
			return err
		}
		if err := sleep(ctx, holderPoll); err != nil {
			return err
		}
	}
}
