package coord

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
	"github.com/shardcar/shardcar/internal/registry/embedded"
)

func TestAMoveOfAnOwnerFailsOnceItsGroundsHaveChanged(t *testing.T) {
	for name, meanwhile := range map[string]func(*View, *Tx){
		"control":    func(v *View, tx *Tx) { tx.SetControl(v.Control().Pause(nil, 2, now())) },
		"membership": func(v *View, tx *Tx) { tx.Dismiss(v.Members.Roster().Members) },
		"record":     func(_ *View, tx *Tx) { tx.Settle(&job.Move{Item: 0}) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				a := startInstance(t, embedded.InMemory(), "a", declaration(2, ""))
				must(t, a.View.Records.Load(t.Context(), 0))
				tx := a.View.Begin()
				tx.Own(&job.Move{Item: 0, Record: job.Record{Fence: 7}})
				a.change(meanwhile)
				if err := tx.Commit(t.Context()); !errors.Is(err, ErrConflict) {
					t.Errorf("got %v, want a conflict", err)
				}
			})
		})
	}
}

func TestALeaderThatDrainsHandsOverItsShardsAndThenTheLead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := embedded.InMemory()
		a, b := startInstance(t, store, "a", declaration(4, "")), startInstance(t, store, "b", declaration(4, ""))
		a.state = job.Draining
		a.turn()
		b.turn()
		if owned := b.View.Plan().Owned(b.Session.ID()); a.leader.Leads() || !b.leader.Leads() || owned.Len() != 4 || len(b.View.Plan().Crashes) > 0 {
			t.Errorf("a leads: %v; b leads: %v; the plan: %s", a.leader.Leads(), b.leader.Leads(), job.Marshal(b.View.Plan()))
		}
	})
}

func TestRetiredParametersAreKeptForTriggersThatAskForThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := startInstance(t, embedded.InMemory(), "a", declaration(2, "first"))
		first := a.decl.ParametersDigest()
		for _, parameter := range []string{"second", "first", "third"} {
			a.decl = declaration(2, parameter)
			a.turn()
		}
		kept, err := a.View.Parameters.Kept(t.Context(), a.View.Plan())
		if must(t, err); len(a.View.Plan().Epochs) != 1 || !kept(first) || kept("0123456789abcdef") {
			t.Fatalf("the first parameters are kept: %v; the plan: %s", kept(first), job.Marshal(a.View.Plan()))
		}
		a.change(func(v *View, tx *Tx) {
			tx.SetControl(v.Control().Ask("x", []job.Trigger{{Source: job.FromRerun, Fire: 1000, Count: 2, Parameters: first}}, 2, now()))
		})
		a.turn()
		if got := a.View.Situation(now()).Parameters[first]; got == nil || got.Parameter != "first" {
			t.Errorf("the trigger gets %+v", got)
		}
	})
}

func TestMissingParametersStayDamageAfterAReadThatFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := startInstance(t, embedded.InMemory(), "a", declaration(1, ""))
		a.change(func(v *View, tx *Tx) {
			tx.SetControl(v.Control().Ask("x", []job.Trigger{{Source: job.FromRerun, Fire: 1000, Count: 1, Parameters: "0123456789abcdef"}}, 1, now()))
		})
		v := a.Session.Inspect("j")
		for i, step := range []struct {
			conn registry.Session
			want error
		}{{v.conn, ErrDamaged}, {unreadable{v.conn}, registry.ErrDisconnected}, {v.conn, ErrDamaged}} {
			v.reader.conn = step.conn
			if err := v.Require(t.Context()); !errors.Is(err, step.want) {
				t.Errorf("read %d gave %v, want %v", i, err, step.want)
			}
		}
	})
}

func TestARerunUnderAnotherCountGetsAnEpochOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := startInstance(t, embedded.InMemory(), "a", declaration(2, ""))
		a.change(func(v *View, tx *Tx) {
			tx.SetControl(v.Control().Ask("x", []job.Trigger{{Source: job.FromRerun, Fire: 1000, Count: 5, Shards: job.SetOf(4)}}, 1, now()))
		})
		a.turn()
		plan := a.View.Plan()
		if got := fmt.Sprint(plan.Count(), plan.Newest().Shape.Shards, plan.Records, len(plan.Revisions()), len(a.View.Control().Triggers)); got != "5 2 5 1 1" {
			t.Errorf("the count now and later, the records, the revisions and the triggers are %s", got)
		}
	})
}

func TestOnlyARegistryThatHasLostSomethingIsRepaired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := embedded.InMemory()
		a := startInstance(t, store, "a", declaration(2, ""))
		before := a.View.Control()
		a.change(func(v *View, tx *Tx) { tx.SetControl(v.Control().Pause(nil, 2, now())) })
		a.turn()
		a.Session.Close()
		if a.connect(store, "a"); len(a.View.Control().Exclusions) != 1 {
			t.Fatalf("a new session was taken for a restore: %s", job.Marshal(a.View.Control()))
		}
		a.change(func(_ *View, tx *Tx) { tx.SetControl(before) })
		if a.turn(); !a.View.Control().Paused(0) {
			t.Error("an older control lifted the pause")
		}
		if a.connect(embedded.InMemory(), "b"); !a.View.Control().Paused(0) {
			t.Error("an empty registry lifted the pause")
		}
	})
}

func TestARefusalInASharedTransactionFailsOnlyItsOwnCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := startInstance(t, embedded.InMemory(), "a", declaration(1, ""))
		var batch []*commit
		for _, path := range []string{"/shop/x", "/shop/j", "/shop/y"} {
			batch = append(batch, &commit{t.Context(), []registry.Op{registry.Create(path, nil)}, make(chan error, 1)})
		}
		a.Session.commits.send(slices.Clone(batch))
		if x, j, y := <-batch[0].done, <-batch[1].done, <-batch[2].done; x != nil || !errors.Is(j, registry.ErrNodeExists) || y != nil {
			t.Errorf("the commits got %v, %v and %v", x, j, y)
		}
	})
}
