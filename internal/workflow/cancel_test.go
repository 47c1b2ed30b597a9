package workflow

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/source"
)

// store stores a move, and does what the record then owes.
func (f fixture) store(at job.Address, decide func(*coord.Current) job.Move) {
	f.t.Helper()
	c := f.get(at)
	m, tx := decide(c), c.View.Begin()
	tx.Put(c, &m)
	f.must(f.commit(f.t.Context(), tx))
	f.must(f.FollowUp(f.t.Context(), at))
}

// spawnOne has the run that a record owes spawn a child.
func (f fixture) spawnOne(parent job.Address) (child job.Address) {
	f.t.Helper()
	runID := f.call(parent, job.Answer{Kind: job.Continue, Spawn: []job.Spawn{{Job: "charge", TaskRequest: job.TaskRequest{Key: "child"}}}})
	f.must(f.FollowUp(f.t.Context(), parent))
	return job.Address{Job: "charge", Row: f.views["charge"].Tasks().Row("child", runID)}
}

func (f fixture) rerunTask(at job.Address) {
	f.t.Helper()
	f.store(at, func(c *coord.Current) job.Move {
		m, err := c.Rerun(c.Task.Value, job.Origin{Fire: c.Task.Value.End.Fire})
		f.must(err)
		return m
	})
}

// forgetfulTask is a child of the shard's run. It has an open child of its own, and has since failed a rerun that spawned none.
func (f fixture) forgetfulTask(shard job.Address) (task, child job.Address) {
	f.t.Helper()
	time.Sleep(time.Hour) // the test's clock starts at midnight
	task = f.spawnOne(shard)
	child = f.spawnOne(task)
	f.call(task, job.Answer{Kind: job.Rejected})
	f.rerunTask(task)
	f.call(task, job.Answer{Kind: job.Rejected})
	return task, child
}

func (f fixture) wantCancelled(at job.Address) {
	f.t.Helper()
	if task := f.get(at).Task.Value; !task.HasEnded() || task.End.Outcome != job.Cancelled {
		f.t.Errorf("the descendant was not cancelled: %s", job.Marshal(task.Record))
	}
}

func cancelRun(c *coord.Current) job.Move  { return c.Cancel(c.Address.Item, c.Record) }
func cancelTask(c *coord.Current) job.Move { return c.CancelTask(c.Task.Value) }

func TestCancellingAShardsRerunReachesTheChildrenOfAnEarlierExecution(t *testing.T) {
	for _, from := range []job.Source{job.FromRerun, job.FromBackfill} {
		synctest.Test(t, func(t *testing.T) {
			f, shard := newFixture(t), job.Address{Job: "billing"}
			time.Sleep(time.Hour)
			child := f.spawnOne(shard)
			f.call(shard, job.Answer{Kind: job.Rejected})
			c := f.get(shard)
			tx := c.View.Begin()
			tx.SetControl(c.Control.Ask("again", []job.Trigger{{Source: from, Fire: c.Record.Fire, Windows: job.KeptWindows}}, 10, c.Now))
			f.must(f.commit(t.Context(), tx))
			f.call(shard, job.Answer{Kind: job.Continue})

			f.store(shard, cancelRun)
			f.wantCancelled(child)
			c = f.get(shard)
			if owed, _ := source.Owed(c.Situation, 0, c.Record); owed == job.Never {
				t.Errorf("the shard does not go on after the cancel: %s", job.Marshal(c.Record))
			}
		})
	}
}

func TestACancelReachesChildrenThatATasksLastExecutionDidNotSpawn(t *testing.T) {
	for name, cancel := range map[string]func(f fixture, shard, task job.Address){
		"of the ended task": func(f fixture, _, task job.Address) { f.store(task, cancelTask) },
		"of its parent":     func(f fixture, shard, _ job.Address) { f.store(shard, cancelRun) },
		"of its next rerun": func(f fixture, _, task job.Address) {
			f.rerunTask(task)
			f.store(task, cancelTask)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, shard := newFixture(t), job.Address{Job: "billing"}
				task, child := f.forgetfulTask(shard)
				cancel(f, shard, task)
				f.wantCancelled(child)
			})
		})
	}
}

func TestAChildsFamilyGoesWithItThoughItsLastExecutionSpawnedNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, shard := newFixture(t), job.Address{Job: "billing"}
		task, child := f.forgetfulTask(shard)
		billing := f.views["billing"]
		f.must(f.remove(t.Context(), billing, billing.Family(f.get(task).Task.Value.ParentID()), f.get(shard).Record.Fire, nil))
		if !f.get(child).Task.Value.Parent.Released {
			t.Error("the open child still belongs to a task that is gone")
		}
	})
}
