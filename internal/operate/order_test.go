package operate

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

const everyMinute = "SHARDCAR_JOB_CRON=* * * * *"

// minute is the job's nth fire under everyMinute.
func minute(n int) time.Time { return time.Date(2000, 1, 1, 0, n, 0, 0, time.UTC) }

func heldRunOf(fire time.Time) job.Run {
	return job.Run{Origin: job.Origin{Fire: job.At(fire)}, State: job.Held, Outcome: job.Failed}
}

// diesAfterStoring is a registry that applies one write, and is never heard from again.
func diesAfterStoring() fault {
	var dead atomic.Bool
	return func(ops []registry.Op, call func() error) error {
		if dead.Load() {
			return registry.ErrDisconnected
		}
		err := call()
		if dead.Store(len(ops) > 0); dead.Load() {
			return registry.ErrDisconnected
		}
		return err
	}
}

func TestEveryOrderSaysWhetherItMayHaveBeenDone(t *testing.T) {
	t.Parallel()
	orders := map[string]func(context.Context, *fixture) (api.Receipt, error){
		"edit": func(ctx context.Context, f *fixture) (api.Receipt, error) {
			return f.Edit(ctx, "j", map[string]string{"shards": "2"})
		},
		"remove": func(ctx context.Context, f *fixture) (api.Receipt, error) { return f.Remove(ctx, "j", true) },
		"disable": func(ctx context.Context, f *fixture) (api.Receipt, error) {
			return f.Instance(ctx, "j", "pod", api.Disable)
		},
		"shutdown": func(ctx context.Context, f *fixture) (api.Receipt, error) {
			return f.Instance(ctx, "j", "pod", api.Shutdown)
		},
		"backfill": func(_ context.Context, f *fixture) (api.Receipt, error) {
			return f.act(api.Backfill, api.Action{From: minute(-5), To: minute(-4), Again: true})
		},
	}
	for _, verb := range []api.Verb{api.Trigger, api.Pause, api.Cancel, api.Resolve} {
		orders[string(verb)] = func(_ context.Context, f *fixture) (api.Receipt, error) { return f.act(verb, api.Action{}) }
	}
	for name, order := range orders {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, everyMinute)
				time.Sleep(90 * time.Second)
				f.setRun(0, heldRunOf(minute(1)))
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				defer cancel()

				f.inject(func([]registry.Op, func() error) error { return registry.ErrDisconnected })
				_, err := order(ctx, f)
				f.failure(err, api.NotDone, "no connection")

				f.inject(diesAfterStoring())
				if _, err = order(ctx, f); f.failure(err, api.Unknown, "").Advice == "" {
					t.Error("the answer does not say how to repeat the order")
				}
			})
		})
	}
}

func TestATriggerInDoubtIsTakenOnceWhenRepeatedAsAdvised(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.inject(diesAfterStoring())
		_, err := f.act(api.Trigger, api.Action{})
		failure := f.failure(err, api.Unknown, "")
		f.heal()
		receipt, err := f.act(api.Trigger, api.Action{ID: failure.RepeatWith.ID})
		if f.must(err); receipt.Progress.Last != 1 || !strings.Contains(failure.Advice, failure.RepeatWith.ID) {
			t.Errorf("after %+v, the repeat made trigger %d", failure, receipt.Progress.Last)
		}
	})
}

func TestAnOrderThatTheRegistryRefusedIsNotDone(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.inject(func(ops []registry.Op, call func() error) error {
			if len(ops) > 0 {
				return fmt.Errorf("%w: the disk is full", registry.ErrUnwritable)
			}
			return call()
		})
		_, err := f.act(api.Trigger, api.Action{})
		f.failure(err, api.NotDone, "the disk is full")
	})
}

func TestAVerbRefusesWhatItWouldIgnore(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]struct {
		verb api.Verb
		api.Action
	}{
		"pause takes no from":          {api.Pause, api.Action{From: minute(1)}},
		"trigger takes no definition":  {api.Trigger, api.Action{Definition: "current"}},
		"rerun takes no again":         {api.Rerun, api.Action{Again: true}},
		"backfill takes no seen":       {api.Backfill, api.Action{Seen: "failed"}},
		"rerun takes no seenAt":        {api.Rerun, api.Action{SeenAt: minute(1)}},
		`must be "current"`:            {api.Rerun, api.Action{Definition: "old"}},
		"not both":                     {api.Resolve, api.Action{At: minute(1), From: minute(1)}},
		"scheduledAt must be after":    {api.Cancel, api.Action{At: time.Unix(0, 0)}},
		"to must be after":             {api.Resolve, api.Action{To: time.Unix(0, 0)}},
		"seenAt must be after":         {api.Cancel, api.Action{SeenAt: time.Unix(0, 0)}},
		"needs scheduledAt and shards": {api.Rerun, api.Action{Seen: "failed", At: minute(1)}},
	} {
		if _, err := new(Operator).Act(t.Context(), "j", c.verb, c.Action); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s %+v: got %v, want %q", c.verb, c.Action, err, want)
		}
	}
}

func TestAResolveSparesARunThatIsHeldWhileItDecides(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, everyMinute, "SHARDCAR_JOB_SHARDS=2")
		time.Sleep(90 * time.Second)
		f.setRun(0, heldRunOf(minute(1)))
		verdict := api.Action{Outcome: "succeeded", SeenAt: time.Now()}
		time.Sleep(time.Second)

		// The shard is held again between the resolve's reads and its write.
		f.inject(func(ops []registry.Op, call func() error) error {
			if len(ops) > 0 {
				f.heal()
				f.setRun(0, heldRunOf(minute(1)))
			}
			return call()
		})
		_, err := f.act(api.Resolve, verdict)
		f.failure(err, api.Unknown, "a run of shard 0 was held at")
		_, err = f.act(api.Resolve, verdict)
		f.failure(err, api.NotDone, "a run of shard 0 was held at")

		_, err = f.act(api.Resolve, api.Action{At: minute(1), Shards: job.SetOf(0, 1), Seen: "held"})
		f.failure(err, api.NotDone, "shard 1 is now open, not held")
		verdict.SeenAt = time.Now()
		receipt, err := f.act(api.Resolve, verdict)
		if f.must(err); receipt.Runs != 1 {
			t.Errorf("resolved %d runs", receipt.Runs)
		}
		_, err = f.act(api.Resolve, verdict)
		f.failure(err, api.NotDone, "no run is held any more")
	})
}

func TestACancelTakesOnlyWhatWasSeenAndWhatQueuesBehindIt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, everyMinute, "SHARDCAR_JOB_SHARDS=2")
		time.Sleep(90 * time.Second)
		seenAt := time.Now()
		time.Sleep(time.Minute)
		for item := range 2 {
			f.setRun(item, job.Run{Origin: job.Origin{Fire: job.At(minute(1 + item))}, State: job.Waiting, NotBefore: job.At(minute(9))})
		}
		_, err := f.act(api.Cancel, api.Action{SeenAt: seenAt})
		f.failure(err, api.NotDone, "shard 1 has gone on to the fire at 2000-01-01T00:02:00Z")
		receipt, err := f.act(api.Cancel, api.Action{SeenAt: seenAt, Shards: job.SetOf(0)})
		if f.must(err); receipt.Runs != 1 {
			t.Errorf("cancelled %d runs", receipt.Runs)
		}
	})
}

func TestARefusalAfterPartOfAnOrderWasDoneIsNotCalledNotDone(t *testing.T) {
	t.Parallel()
	_, err := new(Operator).carryOut(&order{}, func(*Operator) (api.Receipt, error) {
		return api.Receipt{Runs: 1}, api.Errorf(api.Conflict, "the history cannot be read")
	})
	if effect := api.EffectOf(err); effect != api.Unknown {
		t.Errorf("the effect is %s", effect)
	}
}

func TestANodeThatWasReadJustBeforeItsJobWasRegisteredIsNoDamage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		var reads atomic.Int64
		f.inject(func(ops []registry.Op, call func() error) error {
			if ops == nil && reads.Add(1) <= 3 { // of the first four, which race
				return registry.ErrNoNode
			}
			return call()
		})
		_, err := f.act(api.Pause, api.Action{})
		f.must(err)
	})
}
