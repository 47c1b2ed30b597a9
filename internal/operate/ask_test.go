package operate

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// failShard has the app reject a shard's run of the first fire.
func (f *fixture) failShard(item int) {
	f.setRun(item, job.Run{Origin: job.Origin{Fire: job.At(minute(1))}, State: job.Calling, Holder: f.leader.ID()})
	pod := Operator{Session: func() *coord.Session { return f.leader }}
	f.must(pod.Change(f.t.Context(), "j", func(view *coord.View, s *job.Situation) error {
		f.must(view.Records.Load(f.t.Context(), item))
		tx := view.Begin()
		tx.Settle(new(s.Answer(item, view.Records.Get(item), job.Answer{Kind: job.Rejected})))
		return tx.Commit(f.t.Context())
	}))
}

func TestAnOrderThatLeavesOutAHeldRunIsIncomplete(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		verb   api.Verb
		action api.Action
		want   bool
	}{
		"the newest fire":   {api.Rerun, api.Action{}, true},
		"the held fire":     {api.Rerun, api.Action{At: minute(1)}, true},
		"a period":          {api.Rerun, api.Action{From: minute(0)}, true},
		"a backfill":        {api.Backfill, api.Action{From: minute(0)}, true},
		"another shard":     {api.Rerun, api.Action{From: minute(0), Shards: job.SetOf(1)}, false},
		"an earlier period": {api.Backfill, api.Action{From: minute(-2), To: minute(-1)}, false},
		"a fire of its own": {api.Trigger, api.Action{}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, everyMinute, "SHARDCAR_JOB_SHARDS=2", "SHARDCAR_JOB_ON_FAILURE=hold")
			time.Sleep(time.Minute + time.Second)
			f.failShard(0)
			c.action.ID = "x"
			for try := range 2 {
				got, err := f.act(c.verb, c.action)
				if f.must(err); got.Incomplete != c.want || c.want && !strings.Contains(got.Message, "held on shard 0") {
					t.Errorf("%s, try %d: got %+v", name, try, got)
				}
			}
		})
	}
}

func TestARerunOfAFailureThatIsBeingRerunIsIncomplete(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, everyMinute)
		time.Sleep(time.Minute + time.Second)
		f.failShard(0)
		for _, id := range []string{"first", "first", "second"} {
			got, err := f.act(api.Rerun, api.Action{ID: id})
			if f.must(err); got.Incomplete != (id == "second") || (got.Runs == 0) != (id == "second") {
				t.Errorf("the %s rerun got %+v", id, got)
			}
		}
	})
}

func TestAHeldHookMakesTheRerunOfWhatItStopsIncomplete(t *testing.T) {
	t.Parallel()
	for _, hook := range []job.Hook{job.BeforeHook, job.AfterHook} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, everyMinute, "SHARDCAR_JOB_BEFORE_PATH=/before", "SHARDCAR_JOB_AFTER_PATH=/after")
			time.Sleep(time.Minute + time.Second)
			run := heldRunOf(minute(1))
			run.Hook = hook
			f.setRun(job.GateItem, run)
			for _, shards := range []job.Set{nil, job.SetOf(0)} {
				got, err := f.act(api.Rerun, api.Action{From: minute(0), Shards: shards})
				if f.must(err); got.Incomplete != (shards == nil || hook == job.BeforeHook) {
					t.Errorf("with the %s hook held, a rerun of shards %q got %+v", hook, shards, got)
				}
			}
		})
	}
}
