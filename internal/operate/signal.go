package operate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

func refuseSignal(subject string, err error) error {
	if errors.Is(err, job.ErrSignalsFull) {
		return api.Errorf(api.Full, "%s: %v", subject, err)
	}
	return api.Errorf(api.Conflict, "%s: %v", subject, err)
}

// SignalTask implements api.TaskBackend.
func (o *TaskOperator) SignalTask(ctx context.Context, name string, ref api.TaskRef, r api.SignalRequest) (api.Receipt, error) {
	r.ID = cmp.Or(r.ID, rand.Text())
	subject := fmt.Sprintf("task %q of %s", ref.Key, name)
	ord := &order{event: o.taskEvent(ctx, job.Order{Action: string(api.Signal), ID: r.ID, Signal: r.Name}, ref), repeatWith: api.Repeat{ID: r.ID}}
	_, err := o.changeTask(ctx, name, ref, thenNothing, ord, nil, func(o *Operator, view *coord.View, s *job.Situation) (*coord.StoredTask, error) {
		stored, err := requireTask(ctx, view, s, ref)
		if err != nil {
			return nil, err
		}
		m, refusal := s.For(stored.Value).Signal(0, &stored.Value.Record, job.Signal{Name: r.Name, Input: r.Input}, r.ID)
		if stored, err = o.put(ctx, view.Begin(), stored, &m); err == nil && refusal != nil {
			err = refuseSignal(subject, refusal)
		}
		return stored, err
	})
	if err != nil {
		return api.Receipt{}, err
	}
	return api.Receipt{Message: subject + " has the signal", Runs: 1}, nil
}

// SignalShards implements api.TaskBackend.
func (o *TaskOperator) SignalShards(ctx context.Context, name string, r api.SignalRequest) (api.Receipt, error) {
	r.ID = cmp.Or(r.ID, rand.Text())
	event := o.newEvent(ctx, job.Order{Action: string(api.Signal), ID: r.ID, Shards: r.Shards.String(), Signal: r.Name})
	return o.carryOut(&order{event: event, inParts: true, repeatWith: api.Repeat{ID: r.ID}}, func(o *Operator) (receipt api.Receipt, err error) {
		err = o.ChangeRun(ctx, name, func(view *coord.View, s *job.Situation) (err error) {
			receipt.Runs, err = signalShards(ctx, view, s, &r)
			return err
		})
		receipt.Message = plural(receipt.Runs, "run") + " of " + name + " got the signal"
		return receipt, err
	})
}

// signalShards counts the runs that have the signal. It may need several transactions,
// and a repeat goes on only with the runs that were open at the first.
func signalShards(ctx context.Context, view *coord.View, s *job.Situation, r *api.SignalRequest) (runs int, err error) {
	switch {
	case s.Plan.Policy.Tasks:
		return 0, api.Errorf(api.Invalid, "%s is a task job, so a signal goes to one task, by its key", s.Name)
	case view.Upgrading():
		return 0, refuseSignal("job "+s.Name+" is still run by the last release", job.ErrNoRun)
	}
	if err := cmp.Or(checkShards(r.Shards, s.Plan.RecordsNeeded()), view.Sync(ctx)); err != nil {
		return 0, err
	}
	items := slices.Collect(r.Shards.Within(s.Plan.Records).All())
	if len(r.Shards) == 0 {
		items = append(items, job.GateItem)
	}
	view.Records.ForgetAll()
	if err := view.RequireRecords(ctx, items...); err != nil {
		return 0, err
	}
	first := s.Now
	for _, item := range items {
		if at := view.Records.Get(item).SignalledAt(r.ID); at != 0 {
			first, runs = min(first, at), runs+1
		}
	}
	var moves []job.Move
	for _, item := range items {
		rec := view.Records.Get(item)
		m, err := s.Signal(item, rec, job.Signal{Name: r.Name, Input: r.Input}, r.ID)
		switch {
		case errors.Is(err, job.ErrSignalsFull):
			return runs, refuseSignal(subject(s.Name, job.SetOf(item)), err)
		case m.Changed && rec.Run.Started != 0 && rec.Run.Started <= first, m.Changed && runs == 0 && rec.Run.Fire <= s.Now:
			moves = append(moves, m)
		}
	}
	if runs+len(moves) == 0 {
		return 0, refuseSignal(subject(s.Name, r.Shards), job.ErrNoRun)
	}
	for len(moves) > 0 {
		tx, n := view.Begin(), 0
		for ; n < len(moves) && !tx.Full(); n++ {
			tx.Settle(&moves[n])
		}
		if err := tx.Commit(ctx); err != nil {
			return runs, err
		}
		runs, moves = runs+n, moves[n:]
	}
	return runs, nil
}
