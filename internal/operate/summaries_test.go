package operate

import (
	"fmt"
	"log/slog"
	"reflect"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/config"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// addJobs registers enough jobs beside "j" for a list to use kept views.
func (f *fixture) addJobs() {
	for i := range fewJobs {
		cfg, err := config.Load([]string{fmt.Sprint("SHARDCAR_JOB_NAME=other-", i)})
		f.must(err)
		member := coord.NewMembership(cfg.Jobs[0].Name, slog.New(slog.DiscardHandler), func() {})
		member.Attach(f.leader)
		f.must(member.Update(f.t.Context(), &cfg.Jobs[0], cfg.Jobs[0].Member))
	}
}

// wantListed checks that the list says of "j" just what reading it afresh does.
func (f *fixture) wantListed(want api.Health) {
	f.t.Helper()
	list, err := f.Jobs(f.t.Context(), api.Page{Limit: 100})
	f.must(err)
	status, err := f.Job(f.t.Context(), "j", api.ShardQuery{Page: api.Page{Limit: 1}})
	f.must(err)
	if got := list.Jobs[0]; got.Health != want || !reflect.DeepEqual(got, status.JobSummary) {
		f.t.Fatalf("the list has %+v, want %s and %+v", got, want, status.JobSummary)
	}
}

func TestALongListOfJobsShowsEveryChangeAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "SHARDCAR_JOB_CRON=0 * * * *", "SHARDCAR_JOB_ON_FAILURE=hold")
		f.addJobs()
		other := &Operator{Namespace: "shop", Name: "pod", Session: func() *coord.Session { return f.leader }, Recorded: f.Recorded}
		must := func(_ api.Receipt, err error) { t.Helper(); f.must(err) }
		f.wantListed(api.Healthy)

		must(other.Act(t.Context(), "j", api.Pause, api.Action{}))
		f.wantListed(api.Paused)
		must(f.act(api.Resume, api.Action{}))
		f.wantListed(api.Healthy)

		must(other.Instance(t.Context(), "j", "pod", api.Disable))
		f.wantListed(api.Unserved)
		must(other.Instance(t.Context(), "j", "pod", api.Enable))
		f.wantListed(api.Healthy)

		time.Sleep(time.Minute)
		f.setRun(0, job.Run{State: job.Held, Outcome: job.Failed, Origin: job.Origin{Fire: job.At(time.Now())}})
		f.wantListed(api.Held)
		must(other.Act(t.Context(), "j", api.Resolve, api.Action{Outcome: "succeeded"}))
		f.wantListed(api.Healthy)

		// Only the history shows this failure, as when the shard has succeeded since.
		f.must(other.Change(t.Context(), "j", func(view *coord.View, s *job.Situation) error {
			f.must(view.Records.Load(t.Context(), 0))
			tx := view.Begin()
			tx.Settle(&job.Move{Record: *view.Records.Get(0), Entries: []job.Entry{{Fire: s.Now - 1000, Count: 1, Outcome: job.Failed, Recorded: s.Now}}})
			return tx.Commit(t.Context())
		}))
		f.wantListed(api.Gaps)

		time.Sleep(55 * time.Minute)
		f.wantListed(api.Gaps)
		time.Sleep(5 * time.Minute) // past a fire that nobody runs, with no change in the registry
		f.wantListed(api.Gaps)
		must(other.Instance(t.Context(), "j", "pod", api.Shutdown))
		f.wantListed(api.Unserved)

		must(other.Remove(t.Context(), "j", true))
		if list, err := f.Jobs(t.Context(), api.Page{Limit: 100}); err != nil || len(list.Jobs) != fewJobs {
			t.Errorf("after the removal %d jobs are listed (%v)", len(list.Jobs), err)
		}
	})
}

func TestALongListOfJobsReadsOnlyWhatChangedAndNeedsTheRegistry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.addJobs()
		f.wantListed(api.Healthy)
		_, err := f.act(api.Pause, api.Action{})
		f.must(err)

		f.inject(func([]registry.Op, func() error) error { return registry.ErrDisconnected })
		if _, err := f.Jobs(t.Context(), api.Page{Limit: 100}); err == nil {
			t.Error("the jobs were listed although a change could not be read")
		}
		f.heal()
		f.wantListed(api.Paused)

		_, err = f.act(api.Resume, api.Action{})
		f.must(err)
		var reads atomic.Int32
		f.inject(func(_ []registry.Op, call func() error) error {
			reads.Add(1)
			return call()
		})
		for range 3 {
			_, err := f.Jobs(t.Context(), api.Page{Limit: 100})
			f.must(err)
		}
		if n := reads.Load(); n != 1 {
			t.Errorf("three lists read %d nodes of the job, and one had changed", n)
		}

		f.must(f.store.Close())
		if list, err := f.Jobs(t.Context(), api.Page{Limit: 100}); err == nil {
			t.Errorf("with no registry, %d jobs are listed", len(list.Jobs))
		}
	})
}
