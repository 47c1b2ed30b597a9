package operate

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/history/query"
	"github.com/shardcar/shardcar/internal/job"
)

// resolve releases held runs and closes gaps. Given fires, it takes both kinds among
// them. Otherwise it takes the held runs, or every gap if no run is held.
func (o *Operator) resolve(ctx context.Context, name string, a api.Action) (api.Receipt, error) {
	verdict, err := verdictOf(&a)
	if err != nil {
		return api.Receipt{}, err
	}
	filter := periodOf(&a)
	held, err := o.moveRuns(ctx, name, a, func(s *job.Situation, item int, rec *job.Record) (job.Move, bool) {
		if rec.Run.State != job.Held || !within(filter, rec.Run.Fire) {
			return job.Move{}, false
		}
		return s.Resolve(item, rec, verdict), true
	})
	var gaps, lost int
	onlyHeld := verdict == job.RetryVerdict || a.Seen == string(api.ShardHeld) || held > 0 && !namesFires(&a)
	if err == nil && !onlyHeld {
		gaps, lost, err = o.closeGaps(ctx, name, filter, verdict)
	}

	var done []string
	if held > 0 {
		done = append(done, "resolved "+plural(held, "held run"))
	}
	if gaps > 0 {
		done = append(done, "closed "+plural(gaps, "gap"))
	}
	if lost > 0 {
		done = append(done, "closed "+plural(lost, "pruned gap"))
	}
	switch {
	case err != nil || len(done) > 0:
	case onlyHeld:
		err = api.Errorf(api.Conflict, "nothing to resolve: %s has no held run; to send a run that has ended again, use rerun", subject(name, a.Shards))
	default:
		err = api.Errorf(api.Conflict, "nothing to resolve: %s has no held run and no gap that matches", subject(name, a.Shards))
	}
	return api.Receipt{Runs: held + gaps + lost, Message: strings.Join(done, " and ") + " of " + name}, err
}

func verdictOf(a *api.Action) (string, error) {
	verdict := strings.ToLower(strings.TrimSpace(a.Outcome))
	switch job.Outcome(verdict) {
	case "", job.RetryVerdict, job.Succeeded, job.Failed, job.Skipped, job.Cancelled, job.Unknown:
		return verdict, nil
	}
	return "", api.Errorf(api.Invalid, "outcome %q must be succeeded, failed, skipped, cancelled, unknown or retry", a.Outcome)
}

// closeGaps gives a verdict to the gaps that the filter selects. It leaves out those that are being rerun.
func (o *Operator) closeGaps(ctx context.Context, name string, filter query.Filter, verdict string) (closed, lost int, err error) {
	err = o.Change(ctx, name, func(view *coord.View, s *job.Situation) error {
		expected, err := expect(ctx, view, s.Now, view.Records.LoadAll(ctx))
		if err != nil {
			return err
		}
		gaps, err := view.History().ListGaps(ctx, filter)
		if err != nil {
			return fromQuery(err)
		}
		gaps = slices.DeleteFunc(gaps, func(gap job.Entry) bool {
			return gap.Until == 0 && expected.Open(gap.Fire, gap.Item) || view.Records.Get(gap.Item) == nil
		})
		slices.SortStableFunc(gaps, func(a, b job.Entry) int { return a.Item - b.Item })
		for len(gaps) > 0 {
			tx := view.Begin()
			tx.SetControl(new(*view.Control())) // so that owners read their records again
			n := settleGaps(tx, view, s, gaps, verdict)
			if err := tx.Commit(ctx); err != nil {
				return err
			}
			for i := range gaps[:n] {
				closed += gaps[i].Runs(math.MaxInt)
			}
			gaps = gaps[n:]
		}
		if len(filter.Shards) == 0 { // what has been pruned names no shards
			lost, err = view.ResolveLost(ctx, filter.From, filter.To)
		}
		return err
	})
	return closed, lost, err
}

// settleGaps adds the first of some gaps, which are in order of item, to a
// transaction, and returns how many. A transaction writes each record only once.
func settleGaps(tx *coord.Tx, view *coord.View, s *job.Situation, gaps []job.Entry, verdict string) (n int) {
	const mostOfOneItem = 200
	for n < len(gaps) && !tx.Full() {
		item := gaps[n].Item
		move := s.CloseGap(item, view.Records.Get(item), gaps[n], verdict)
		for n++; n < len(gaps) && gaps[n].Item == item && len(move.Entries) < mostOfOneItem; n++ {
			next := s.CloseGap(item, &move.Record, gaps[n], verdict)
			move.Record, move.Entries = next.Record, append(move.Entries, next.Entries...)
		}
		tx.Settle(&move)
		if n < len(gaps) && gaps[n].Item == item {
			break
		}
	}
	return n
}
