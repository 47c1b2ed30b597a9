package workflow

import (
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/history/prune"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
	"github.com/shardcar/shardcar/internal/registry/embedded"
	"github.com/shardcar/shardcar/internal/source"
)

// A fixture is a registry in memory, with the cron job "billing" and the task job "charge".
// The test makes the moves that their owners would.
type fixture struct {
	*Worker
	t *testing.T
}

func newFixture(t *testing.T) fixture {
	log := slog.New(slog.DiscardHandler)
	session, err := coord.Open(t.Context(), coord.Options{
		Registry: embedded.InMemory(), Namespace: "shop", Instance: "a", Wall: time.Now, Pruner: prune.New(prune.Options{}), Log: log,
	})
	f := fixture{&Worker{Session: session, Recorded: func(string, []job.Entry) {}}, t}
	f.must(err)
	t.Cleanup(session.Close)

	policy := job.Policy{Strategy: job.Sticky, Misfire: job.MisfireLatest, Failover: job.FailoverResend, OnFailure: job.OnFailureNext}
	billing := &job.Declaration{Name: "billing", Definition: job.Definition{Shape: job.Shape{Cron: "0 0 1 * * ?", Shards: 1}, Policy: policy}}
	policy.Tasks, policy.TaskRetention = true, job.Duration(time.Second)
	charge := &job.Declaration{Name: "charge", Definition: job.Definition{Shape: job.Shape{Shards: job.Partitions}, Policy: policy}}
	for _, d := range []*job.Declaration{billing, charge} {
		member, self := coord.NewMembership(d.Name, log, func() {}), d.Member()
		self.State = job.Ready
		var leader coord.Leader
		for range 4 { // enough to join, to lead, and to create the records
			synctest.Wait()
			member.Attach(session)
			err := member.Update(t.Context(), d, func() job.Member { return self })
			if err == nil && member.State == coord.Joined {
				err = leader.Lead(t.Context(), member.View, nil, f.now())
			}
			if !errors.Is(err, coord.ErrConflict) {
				f.must(err)
			}
		}
	}
	return f
}

func (f fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f fixture) get(at job.Address) *coord.Current {
	f.t.Helper()
	c, err := f.current(f.t.Context(), at)
	f.must(err)
	return c
}

// call claims the run that a record owes, stores the answer, and returns the run's id.
func (f fixture) call(at job.Address, a job.Answer) string {
	f.t.Helper()
	c := f.get(at)
	m := c.Next(at.Item, c.Record, 0, source.For(c.Plan, at.Item))
	if !m.Ready {
		f.t.Fatalf("no run of %s is ready; it waits for %q", at.Job, m.Wait)
	}
	m.Claim(f.Session.ID(), "secret")
	answered, tx := c.Answer(at.Item, &m.Record, a), c.View.Begin()
	tx.Put(c, &answered)
	f.must(f.commit(f.t.Context(), tx))
	return m.Call().RunID
}

// expireLater lets the job's next reminder fall due, and acts on it.
func (f fixture) expireLater(name string) {
	f.t.Helper()
	next, err := f.Expire(f.t.Context(), name)
	f.must(err)
	if next == job.Never {
		f.t.Fatal("there is no reminder of the children")
	}
	time.Sleep(next.Sub(f.now()))
	_, err = f.Expire(f.t.Context(), name)
	f.must(err)
}

func TestTheChildrenOfAShardsRunAreRemovedOnceItsOutcomeIsPruned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, ctx, shard := newFixture(t), t.Context(), job.Address{Job: "billing"}
		time.Sleep(time.Hour) // the test's clock starts at midnight
		runID := f.call(shard, job.Answer{Kind: job.Continue, Spawn: []job.Spawn{
			{Job: "charge", TaskRequest: job.TaskRequest{Key: "ended"}},
			{Job: "charge", TaskRequest: job.TaskRequest{Key: "open"}},
		}})
		f.must(f.FollowUp(ctx, shard))
		billing, charge := f.views["billing"], f.views["charge"]
		ended := job.Address{Job: "charge", Row: charge.Tasks().Row("ended", runID)}
		open := job.Address{Job: "charge", Row: charge.Tasks().Row("open", runID)}
		f.call(ended, job.Answer{Kind: job.Done})
		f.must(f.Deliver(ctx, "charge", []*coord.StoredTask{f.get(ended).Task}))

		wantKept := func(while string) {
			t.Helper()
			f.expireLater("billing")
			if f.get(ended).Record == nil || f.get(open).Task.Value.Parent.Released {
				t.Fatalf("the children were given up while %s", while)
			}
		}
		wantKept("the run was open")
		f.call(shard, job.Answer{Kind: job.Done})
		wantKept("the history had the run's outcome")

		history := billing.History()
		batches, _, err := history.List(ctx, false)
		f.must(err)
		for _, b := range batches {
			_, err := history.Session.Commit(ctx, registry.Delete(history.Dir+"/"+b.Name, registry.AnyVersion))
			f.must(err)
		}
		f.expireLater("billing")

		if f.get(ended).Record != nil {
			t.Error("the child that had ended is still stored")
		}
		if child := f.get(open).Task.Value; child == nil || child.Run == nil || !child.Parent.Released {
			t.Errorf("the open child must go on without its parent, and is %s", job.Marshal(child))
		}
		family := billing.Family(runID)
		head, errHead := family.Head(ctx)
		links, errLinks := family.Links(ctx, "", childrenAtOnce)
		reminders, errReminders := billing.Expiries(ctx, nil, 1)
		tally, errTally := billing.Tally(ctx)
		f.must(errors.Join(errHead, errLinks, errReminders, errTally))
		if _, err := family.Results(ctx, 0); err == nil || head.Value != nil || len(links)+len(reminders) > 0 {
			t.Errorf("left behind: results %v, head %v, %d links and %d reminders", err == nil, head.Value != nil, len(links), len(reminders))
		}
		// ChildrenGone is what makes a rerun ask before it runs all the children again.
		if want := (job.Tally{ChildrenGone: int64(f.get(shard).Record.Fire)}); tally.Tally != want {
			t.Errorf("the counts are %+v, want %+v", tally.Tally, want)
		}
	})
}
