package coord

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/shardcar/shardcar/internal/history/query"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry/embedded"
)

func TestReconcileHealsAKeptViewBeforeAnybodyAsks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := startInstance(t, embedded.InMemory(), "a", declaration(1, ""))
		var kept Kept
		var gaps query.Gaps
		list := func(k Kept) (err error) {
			kept = k
			gaps, err = k.Gaps(t.Context())
			return errors.Join(err, k.Refresh(t.Context()), k.Records.LoadAll(t.Context()))
		}
		must(t, a.Session.WithKept(t.Context(), "j", list))

		a.change(func(v *View, tx *Tx) {
			tx.SetControl(v.Control().Pause(nil, 1, now()))
			tx.Settle(&job.Move{Record: job.Record{Fence: 7}, Entries: []job.Entry{{Fire: now(), Count: 1, Outcome: job.Failed, Recorded: now()}}})
		})
		synctest.Wait()
		kept.kept.hints.take() // as if the watches had been lost
		a.Session.Reconcile()
		synctest.Wait()

		kept.reader.conn = unreadable{kept.reader.conn} // the list must not have to read anything
		must(t, a.Session.WithKept(t.Context(), "j", list))
		if paused, fence := kept.Control().Paused(0), kept.Records.Get(0).Fence; !paused || fence != 7 || gaps.Runs != 1 {
			t.Errorf("paused: %t; the fence is %d, and there are %d gaps", paused, fence, gaps.Runs)
		}
	})
}
