// Package workflow does what a run's children and signals need beyond the run's
// own record: it creates children, gives their ends to their parent, passes a
// cancel down, reads what a step has waited for, and removes what nobody needs.
//
// It keeps no state. Every write is versioned and every piece of work can be begun
// again from the start, so it does no harm if two instances do the same.
package workflow

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/job"
)

const (
	conflictWait    = 2 * time.Millisecond
	maxConflictWait = 100 * time.Millisecond
)

// A Worker does one piece of work at a time.
type Worker struct {
	Session *coord.Session
	// Recorded is told of the history that has been written.
	Recorded func(name string, entries []job.Entry)

	views map[string]*coord.View
}

// FollowUp does all that a record owes now, except for a delivery.
func (w *Worker) FollowUp(ctx context.Context, at job.Address) error {
	for done := false; !done; {
		err := w.retry(ctx, func() error {
			c, err := w.current(ctx, at)
			if err != nil || c.Record == nil {
				done = true
				return err
			}
			switch kind, due := c.Record.FollowUp(); {
			case due > c.Now:
				done = true
				return nil
			case kind == job.Spawning:
				return w.spawn(ctx, c)
			case kind == job.Park:
				return w.park(ctx, c)
			}
			return w.cancel(ctx, c)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *Worker) park(ctx context.Context, c *coord.Current) error {
	family := c.View.Family(c.RunID(c.Address.Item, c.Record.Run))
	head, err := family.Head(ctx)
	if err != nil {
		return err
	}
	tx := c.View.Begin()
	var m job.Move
	if head.Value == nil || head.Value.Execution != c.Record.Run.Flow.Execution {
		m = c.SpawnRefused(c.Address.Item, c.Record, "what was stored about its children is gone")
	} else {
		m = c.Park(c.Address.Item, c.Record, head.Value)
		tx.SetHead(family, head, head.Value)
	}
	tx.Put(c, &m)
	return w.commit(ctx, tx)
}

// retry runs f again for as long as it returns coord.ErrConflict.
func (w *Worker) retry(ctx context.Context, f func() error) error {
	for conflicts := 1; ; conflicts++ {
		if err := f(); !errors.Is(err, coord.ErrConflict) {
			return err
		}
		if err := sleep(ctx, rand.N(min(time.Duration(conflicts)*conflictWait, maxConflictWait))); err != nil {
			return err
		}
	}
}

// open gives an undamaged view of a job.
func (w *Worker) open(ctx context.Context, name string) (*coord.View, error) {
	if w.views == nil {
		w.views = map[string]*coord.View{}
	}
	view := w.views[name]
	if view == nil {
		view = w.Session.Inspect(name).RunsOnly()
		w.views[name] = view
	}
	return view, view.Require(ctx)
}

func (w *Worker) current(ctx context.Context, at job.Address) (*coord.Current, error) {
	view, err := w.open(ctx, at.Job)
	if err != nil {
		return nil, err
	}
	return view.Current(ctx, at, w.now())
}

func (w *Worker) now() job.Time {
	now, _ := w.Session.Clock.Now()
	return now
}

func (w *Worker) commit(ctx context.Context, txs ...*coord.Tx) error {
	if err := coord.Commit(ctx, txs...); err != nil {
		for _, view := range w.views {
			view.Forget()
		}
		return err
	}
	for _, tx := range txs {
		w.Recorded(tx.Job(), tx.Entries())
	}
	return nil
}

// A joint is one transaction over several jobs.
type joint []*coord.Tx

// on is the part that concerns a job.
func (j *joint) on(view *coord.View) *coord.Tx {
	for _, tx := range *j {
		if tx.Job() == view.Name() {
			return tx
		}
	}
	*j = append(*j, view.Begin())
	return (*j)[len(*j)-1]
}

// full leaves room for one more child of any size, and for its parent.
func (j *joint) full() bool {
	const budget = 300 << 10
	size := 0
	for _, tx := range *j {
		size += tx.Size()
	}
	return size > budget
}

// A child is a linked task as it was read. Its view and its Value are nil if its job is gone.
type child struct {
	at   job.Address
	view *coord.View
	*coord.StoredTask
}

// read fetches children, in the order given.
func (w *Worker) read(ctx context.Context, addresses []job.Address) ([]child, error) {
	children, byJob := make([]child, len(addresses)), map[string][]int{}
	for i, at := range addresses {
		byJob[at.Job] = append(byJob[at.Job], i)
		children[i] = child{at: at, StoredTask: &coord.StoredTask{Row: at.Row}}
	}
	for _, name := range slices.Sorted(maps.Keys(byJob)) {
		view, err := w.open(ctx, name)
		if errors.Is(err, coord.ErrNoJob) {
			continue
		} else if err != nil {
			return nil, err
		}
		var rows []string
		for _, i := range byJob[name] {
			rows = append(rows, addresses[i].Row)
		}
		tasks, err := view.Tasks().Read(ctx, rows...)
		if err != nil {
			return nil, err
		}
		for n, i := range byJob[name] {
			children[i].view, children[i].StoredTask = view, tasks[n]
			if tasks[n].Damage != nil {
				return nil, tasks[n].Damage
			}
		}
	}
	return children, nil
}

func addressesOf(links []*coord.Link) []job.Address {
	addresses := make([]job.Address, len(links))
	for i, l := range links {
		addresses[i] = l.Child
	}
	return addresses
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
