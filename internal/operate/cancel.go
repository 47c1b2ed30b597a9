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

// cancel first stores the order, which covers runs that have not started. It then
// marks each open run, so that no answer still on its way can undo the cancel.
func (o *Operator) cancel(ctx context.Context, name string, a api.Action) (api.Receipt, error) {
	fire := job.At(a.At)
	var asked job.Time
	var lastTrigger int64
	var caveat string
	err := o.Change(ctx, name, func(view *coord.View, s *job.Situation) error {
		if fire > s.Now {
			return api.Errorf(api.Invalid, "the fire at %s has not come yet; to keep it from running, pause the job", fire)
		}
		if err := checkShards(a.Shards, s.Plan.RecordsNeeded()); err != nil {
			return err
		}
		asked, lastTrigger = s.Now, s.Control.LastTrigger
		if s.Control.Spans(fire) {
			caveat = "; a backfill or rerun of several fires may yet send this one, and only a cancel without a time stops that"
		}
		tx := view.Begin()
		tx.SetControl(s.Control.Cancel(a.Shards, fire, s.Now))
		return tx.Commit(ctx)
	})
	if err != nil {
		return api.Receipt{}, err
	}
	stopping := map[int]bool{} // by item, the runs whose call is open
	runs, err := o.moveRuns(ctx, name, a, func(s *job.Situation, item int, rec *job.Record) (job.Move, bool) {
		run, m := rec.Run, s.Cancel(item, rec)
		covered := run.Outcome == "" && run.Fire <= max(asked, s.Control.LastManual) && run.Trigger <= lastTrigger
		delete(stopping, item)
		if covered && m.Record.Run != nil {
			stopping[item] = true
		}
		return m, covered
	})
	if err == nil {
		err = o.Change(ctx, name, func(view *coord.View, s *job.Situation) error {
			return o.clearCancelled(ctx, name, view, s, len(a.Shards) == 0 && fire == 0, asked)
		})
	}
	if err != nil {
		return api.Receipt{}, api.Errorf(api.Unavailable, "the cancel is stored, but may not have reached every open run: %v", err)
	}
	if runs > 0 {
		caveat += "; a run that was sent keeps its window, so audit lists it until it is rerun or resolved"
	}
	message := fmt.Sprintf("cancelled what %s had open or owed", subject(name, a.Shards))
	if len(stopping) > 0 {
		message = fmt.Sprintf("cancelling what %s has open or owed: the app may still be working on %s; it is hung up on, or told at a 202 run's next heartbeat",
			subject(name, a.Shards), plural(len(stopping), "run"))
	}
	return api.Receipt{Runs: runs, Stopping: len(stopping), Message: message + caveat}, nil
}

// clearCancelled frees the room that cancelled work takes. It also writes
// control, which makes the holders of open calls read their records again.
func (o *Operator) clearCancelled(ctx context.Context, name string, view *coord.View, s *job.Situation, everything bool, asked job.Time) error {
	control := s.Control
	if !view.Members.Roster().Any(job.Ready) { // so no owner would do this
		if err := cmp.Or(view.Records.LoadAll(ctx), view.Damage()); err != nil {
			return err
		}
		err := o.inBatches(ctx, name, view, func(item int, rec *job.Record) job.Move { return source.SkipCancelled(s, item, rec) })
		if err != nil {
			return err
		}
		control = cmp.Or(source.Sweep(s, func(_ source.Goal, passed func(int, *job.Record) bool) bool {
			for item := job.GateItem; item < s.Plan.RecordsNeeded(); item++ {
				if !passed(item, cmp.Or(view.Records.Get(item), &job.Record{})) {
					return false
				}
			}
			return true
		}), control)
	}
	if err := view.RequireRecords(ctx, job.GateItem); err != nil {
		return err
	}
	tx := view.Begin()
	tx.SetControl(new(*control))
	if gate := view.Records.Get(job.GateItem); everything && len(gate.Handovers) > 0 {
		m := s.Begin(job.GateItem, gate)
		m.Record.Handovers = slices.DeleteFunc(slices.Clone(gate.Handovers), func(h job.Handover) bool { return h.Since <= asked })
		tx.Settle(&m)
	}
	return tx.Commit(ctx)
}
