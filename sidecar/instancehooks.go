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

// instanceHookTimeout bounds a call of an instance's hook, since shards and a drain wait for it.
const instanceHookTimeout = 30 * time.Second

// instanceHooks calls INSTANCE_BEFORE_PATH and INSTANCE_AFTER_PATH around this
// instance's shards of each fire. They are not runs: nothing is stored or repeated.
type instanceHooks struct {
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

func (h *instanceHooks) hasHooks() bool {
	t := &h.declared().Target
	return t.InstanceBeforeURL != "" || t.InstanceAfterURL != ""
}

func (h *instanceHooks) find(fire job.Time) *localFire {
	if i := slices.IndexFunc(h.fires, func(f *localFire) bool { return f.call.ScheduledAt == fire }); i >= 0 {
		return h.fires[i]
	}
	return nil
}

// claimed notes a shard's claim, and has its call wait for the first hook.
func (h *instanceHooks) claimed(rd *round, c *call) {
	if c.Hook != "" || !h.hasHooks() {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	c.Before = h.before
	if h.find(c.ScheduledAt) == nil {
		h.fires = append(h.fires, &localFire{call: c.Call.Call, items: job.SetOf(append(rd.unsettled(c.run.Fire, -1), c.Item)...)})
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
func (h *instanceHooks) before(ctx context.Context, c *job.Call) {
	h.mu.Lock()
	f := h.find(c.ScheduledAt)
	if f == nil {
		h.mu.Unlock()
		return
	}
	f.sent = f.sent.Union(job.SetOf(c.Item))
	if f.before == nil {
		f.before = h.start(f, job.InstanceBeforeHook, f.items)
	}
	done := f.before
	h.mu.Unlock()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// after calls the hook of each fire that this instance has finished with.
// It ends idle rounds too, so the count of failures is exposed before the first fire.
func (h *instanceHooks) after(rd *round) {
	if h.hasHooks() {
		h.log.counts.HasInstanceHooks()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fires = slices.DeleteFunc(h.fires, func(f *localFire) bool {
		done := len(rd.unsettled(f.call.ScheduledAt, 1)) == 0
		if done && f.before != nil {
			h.start(f, job.InstanceAfterHook, f.sent)
		}
		return done
	})
}

// busy reports whether a hook is being called.
func (h *instanceHooks) busy() bool { return h.running.Load() > 0 }

// start needs mu held.
func (h *instanceHooks) start(f *localFire, hook job.Hook, items job.Set) chan struct{} {
	target, done, earlier := &h.declared().Target, make(chan struct{}), h.last
	if target.HookURL(hook) == "" {
		close(done)
		return done
	}
	c := f.call
	call := job.Call{
		Job: c.Job, Instance: c.Instance, Item: job.GateItem, Items: items, Count: c.Count, Hook: hook, Parameter: c.Parameter, Input: c.Input,
		Source: c.Source, ScheduledAt: c.ScheduledAt, Previous: c.Previous, Attempt: 1, Fence: c.Fence, Timeout: min(cmp.Or(c.Timeout, instanceHookTimeout), instanceHookTimeout),
		RunID: job.RunID(h.log.cfg.Namespace, c.Job, c.ScheduledAt, c.Item, c.Count, hook+job.Hook(strconv.FormatInt(c.Fence, 10))),
	}
	h.last = done
	h.running.Add(1)
	h.calls.Go(func() {
		defer h.wake()
		defer h.running.Add(-1)
		defer close(done)
		ctx, cancel := context.WithTimeout(context.Background(), instanceHookTimeout)
		defer cancel()
		go func() {
			select {
			case <-h.log.cutOff.reached:
				cancel()
			case <-ctx.Done():
			}
		}()
		if earlier != nil {
			<-earlier
		}
		if answer := h.log.client.Send(ctx, target, call); answer.Kind != job.Done {
			h.log.counts.InstanceHookFailed()
			h.log.log.Warn("a hook of this instance failed; its shards go on", "hook", string(hook), "fire", call.ScheduledAt.String(), "error", answer.Text)
		}
	})
	return done
}
