package sidecar

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/source"
)

// listenerTimeout bounds a call of an instance's hook, since shards and a drain wait for it.
const listenerTimeout = 30 * time.Second

// listeners calls INSTANCE_BEFORE_PATH and INSTANCE_AFTER_PATH around this
// instance's shards of each fire. They are not runs: nothing is stored or repeated.
type listeners struct {
	log      *jobLog
	declared func() *declared
	wake     func()

	mu      sync.Mutex
	fires   []*localFire
	last    chan struct{} // closed when the newest hook has ended, so that they keep their order
	running atomic.Int64
	calls   sync.WaitGroup
}

// A localFire is a fire that this instance has claimed a shard of.
type localFire struct {
	call   job.Call // of its first shard
	items  job.Set  // that it is expected to run here
	sent   job.Set
	before chan struct{} // closed when that hook has ended; nil until a shard's call is about to start
}

func (l *listeners) hasHooks() bool {
	t := &l.declared().Target
	return t.InstanceBeforeURL != "" || t.InstanceAfterURL != ""
}

func (l *listeners) find(fire job.Time) *localFire {
	if i := slices.IndexFunc(l.fires, func(f *localFire) bool { return f.call.ScheduledAt == fire }); i >= 0 {
		return l.fires[i]
	}
	return nil
}

// claimed notes a shard's claim, and has its call wait for the first hook.
func (l *listeners) claimed(rd *round, c *call) {
	if c.Hook != "" || !l.hasHooks() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	c.Before = l.before
	if l.find(c.ScheduledAt) == nil {
		l.fires = append(l.fires, &localFire{call: c.Call.Call, items: job.SetOf(append(rd.unsettled(c.run.Fire, -1), c.Item)...)})
	}
}

// unsettled lists up to limit shards whose runs of a fire this instance still has to do. A negative limit is none.
func (rd *round) unsettled(fire job.Time, limit int) (items []int) {
	records := &rd.m.View.Records
	gate := cmp.Or(records.Get(job.GateItem), &job.Record{})
	for _, sh := range rd.r.shards.list {
		rec := records.Get(sh.item)
		open := rec != nil && rec.Run != nil && rec.Run.Fire == fire
		switch {
		case sh.item == job.GateItem || rec == nil || (open && rec.Run.State == job.Held):
		case open && ((sh.call != nil && rec.Run.State == job.Calling) || reportsHere(rd.m, rec)),
			sh.owned && source.Unsettled(rd.Situation, fire, sh.item, rec, gate) && (open || !rd.Control.Paused(sh.item)):
			items = append(items, sh.item)
			if len(items) == limit {
				return items
			}
		}
	}
	return items
}

// before returns once a call may start, or ctx has ended. It runs on the dispatcher's goroutines.
func (l *listeners) before(ctx context.Context, c *job.Call) {
	l.mu.Lock()
	f := l.find(c.ScheduledAt)
	if f == nil {
		l.mu.Unlock()
		return
	}
	f.sent = f.sent.Union(job.SetOf(c.Item))
	if f.before == nil {
		f.before = l.start(f, job.InstanceBeforeHook, f.items)
	}
	done := f.before
	l.mu.Unlock()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// after calls the hook of each fire that this instance has finished with.
// It ends idle rounds too, so the count of failures is exposed before the first fire.
func (l *listeners) after(rd *round) {
	if l.hasHooks() {
		l.log.counts.HasInstanceHooks()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fires = slices.DeleteFunc(l.fires, func(f *localFire) bool {
		done := len(rd.unsettled(f.call.ScheduledAt, 1)) == 0
		if done && f.before != nil {
			l.start(f, job.InstanceAfterHook, f.sent)
		}
		return done
	})
}

// busy reports whether a hook is being called.
func (l *listeners) busy() bool { return l.running.Load() > 0 }

// start needs mu held.
func (l *listeners) start(f *localFire, hook job.Hook, items job.Set) chan struct{} {
	target, done, earlier := &l.declared().Target, make(chan struct{}), l.last
	if target.HookURL(hook) == "" {
		close(done)
		return done
	}
	c := f.call
	call := job.Call{
		Job: c.Job, Instance: c.Instance, Item: job.GateItem, Items: items, Count: c.Count, Hook: hook, Parameter: c.Parameter, Input: c.Input,
		Source: c.Source, ScheduledAt: c.ScheduledAt, Previous: c.Previous, Attempt: 1, Fence: c.Fence, Timeout: min(cmp.Or(c.Timeout, listenerTimeout), listenerTimeout),
		RunID: job.RunID(l.log.cfg.Namespace, c.Job, c.ScheduledAt, c.Item, c.Count, hook+job.Hook(strconv.FormatInt(c.Fence, 10))),
	}
	l.last = done
	l.running.Add(1)
	l.calls.Go(func() {
		defer l.wake()
		defer l.running.Add(-1)
		defer close(done)
		ctx, cancel := context.WithTimeout(context.Background(), listenerTimeout)
		defer cancel()
		go func() {
			select {
			case <-l.log.cutOff.reached:
				cancel()
			case <-ctx.Done():
			}
		}()
		if earlier != nil {
			<-earlier
		}
		if answer := l.log.client.Send(ctx, target, call); answer.Kind != job.Done {
			l.log.counts.InstanceHookFailed()
			l.log.log.Warn("a hook of this instance failed; its shards go on", "hook", string(hook), "fire", call.ScheduledAt.String(), "error", answer.Text)
		}
	})
	return done
}
