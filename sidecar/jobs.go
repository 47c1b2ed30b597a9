package sidecar

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/alitto/pond/v2"

	"github.com/shardcar/shardcar/internal/job"
)

// settleTimeout is how long the outcomes of calls that a drain cut off may take to store.
const settleTimeout = 2 * time.Second

// jobs runs a loop for each job that a process declares, and a probe for each of their apps.
type jobs struct {
	*services
	sessions *sessions
	loops    atomic.Pointer[[]*loop] // replaced, never changed
	apps     map[appKey]*app
	workers  pond.Pool // take the loops' turns
	running  sync.WaitGroup
}

func (j *jobs) all() []*loop {
	if loops := j.loops.Load(); loops != nil {
		return *loops
	}
	return nil
}

// find returns the named job's loop, or nil.
func (j *jobs) find(name string) *loop {
	loops := j.all()
	if i := slices.IndexFunc(loops, func(l *loop) bool { return l.name == name }); i >= 0 {
		return loops[i]
	}
	return nil
}

func (j *jobs) wakeAll() {
	for _, l := range j.all() {
		l.wake()
	}
}

// declare makes decls the process's jobs, until ctx ends. A job that is no longer
// among them drains and leaves. Only one goroutine may call it.
func (j *jobs) declare(ctx context.Context, decls []job.Declaration) {
	before, apps := map[string]*loop{}, map[appKey]*app{}
	for _, l := range j.all() {
		before[l.name] = l
	}
	var loops []*loop
	var start []func()
	for i := range decls {
		decl, key := &decls[i], keyOf(&decls[i].Target)
		if apps[key] == nil {
			apps[key] = j.apps[key]
		}
		if apps[key] == nil {
			a := newApp(j.services, decl, j.wakeAll)
			probing, stop := context.WithCancel(ctx)
			apps[key], a.stop, start = a, stop, append(start, func() { j.running.Go(func() { a.watch(probing) }) })
		}
		l := before[decl.Name]
		delete(before, decl.Name)
		if l == nil {
			l = newLoop(j.services, j.sessions, decl.Name)
			start = append(start, func() { l.turns.start(ctx, j.workers, l.step) })
		}
		l.declare(&declared{Declaration: decl, member: decl.Member(), app: apps[key]})
		loops = append(loops, l)
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		withdrawn := *before[name].declared.Load()
		withdrawn.withdrawn = true
		before[name].declare(&withdrawn)
		loops = append(loops, before[name])
	}
	for key, a := range j.apps {
		if apps[key] == nil {
			a.stop()
		}
	}
	j.apps = apps
	j.loops.Store(&loops)
	j.jobCount.Store(int64(len(decls)))
	for _, run := range start {
		run()
	}
}

// wait returns once nothing runs any more. The context that declare was given must have ended.
func (j *jobs) wait() {
	for _, l := range j.all() {
		l.close()
	}
	j.running.Wait()
}

// drain leaves every plan and waits for open calls, up to the drain timeout.
func (j *jobs) drain(hurry <-chan struct{}) {
	defer j.drained.reach()
	j.draining.reach()
	j.log.Info("draining: handing shards over and waiting for open calls", "timeout", j.cfg.DrainTimeout)
	if !j.awaitDrained(j.cfg.DrainTimeout, hurry) {
		j.log.Warn("drain cut short: hanging up open calls, whose runs follow FAILOVER; 202 runs carry on")
		j.cutOff.reach()
		for _, l := range j.all() {
			l.runner.dispatcher.Close()
		}
		j.awaitDrained(settleTimeout, nil)
	}
	j.log.Info("drained")
}

func (j *jobs) awaitDrained(timeout time.Duration, hurry <-chan struct{}) bool {
	j.wakeAll()
	deadline := time.After(timeout)
	for _, l := range j.all() {
		select {
		case <-l.idle.reached:
		case <-deadline:
			return false
		case <-hurry:
			return false
		}
	}
	return true
}
