package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardcar/shardcar/internal/config"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/testbed"
	"github.com/shardcar/shardcar/test/check"
	"github.com/shardcar/shardcar/test/rig"
	"github.com/shardcar/shardcar/test/workload"
)

// A scenario is what one cluster is put through.
type scenario struct {
	name string
	// jobs gives the settings of each job, such as SHARDS=3, in a release. Only
	// their shape may differ from one release to the next.
	jobs func(c *cluster, release int) [][]string
	// behavior says how an app treats a call, until the cluster starts to settle.
	behavior func(*cluster, *check.Call) behavior
	play     func(*cluster)
}

// A cluster is three pods in a namespace of their own. Its first failure ends ctx, and so every wait.
type cluster struct {
	*rig.Cluster // whose App answers the scripts
	*suite
	scenario
	ctx     context.Context
	running sync.WaitGroup

	pods     []*pod
	secret   string // signs the calls
	recorder recorder
	tasks    workload.Workload // it has no jobs unless the scenario gives it some
	copier   historyCopier
	// ensemble is held by a fault of ZooKeeper, and by a fault that needs ZooKeeper to work.
	ensemble sync.Mutex

	// Before the scenario has begun, and once playing has ended, every call succeeds at once.
	begun       atomic.Bool
	playing     context.Context
	stopPlaying context.CancelFunc

	mu       sync.Mutex
	newest   int                    // the release
	declared []job.Declaration      // in it
	shapes   map[string][]job.Shape // in any
}

// runScenario starts a cluster, plays the scenario, lets all that is owed settle, and checks the promises.
func (s *suite) runScenario(ctx context.Context, sc scenario) (evidence *check.Evidence, err error) {
	c := &cluster{suite: s, scenario: sc, shapes: map[string][]job.Shape{}}
	c.recorder.runs, c.recorder.orders = map[string]map[string]bool{}, map[string][]check.Order{}
	var broken error
	if err := testbed.Run(ctx, io.Discard, func(t testbed.T) {
		c.open(t)
		c.awaitAllPods()
		c.begun.Store(true)
		sc.play(c)
		evidence, broken = c.check()
	}); err != nil {
		return nil, fmt.Errorf("%w\n%s", errors.Join(broken, err), strings.Join(c.faultsBetween(time.Time{}, time.Now()), "\n"))
	}
	return evidence, broken
}

func (c *cluster) open(t testbed.T) {
	t.Cleanup(func() {
		c.running.Wait()
		c.copier.close()
	})
	c.ctx, c.secret = t.Context(), "whsec_"+base64.StdEncoding.EncodeToString([]byte(rand.Text()))
	c.playing, c.stopPlaying = context.WithCancel(c.ctx)
	c.Cluster = rig.NewCluster(t, strings.Join(c.servers(""), ","),
		"ZK_SESSION_TIMEOUT="+sessionTimeout.String(), "DRAIN_TIMEOUT=2s", "SIGNING_SECRET="+c.secret, "LOG_FORMAT=text")
	if c.database != nil {
		c.OnPostgres(c.database.primary)
	}
	c.App.Answer(func(call rig.Call) (int, string) { return c.handle(c.ctx, call, nil) })
	c.Set(c.declare(0)...)
	c.prepareTasks()
	c.running.Go(func() { c.recorder.watchStalls(c.ctx) })
	c.running.Go(c.keepHistory)
	for _, name := range []string{"a", "b", "c"} {
		c.addPod(name)
	}
}

// declare makes a release the one that the cluster must end up running, and returns its settings.
func (c *cluster) declare(release int) (settings []string) {
	for i, own := range c.jobs(c, release) {
		for _, setting := range own {
			settings = append(settings, "JOB_"+strconv.Itoa(i)+"_"+setting)
		}
	}
	cfg, err := config.Load(rig.Environ(slices.Concat(c.Settings, settings)...))
	c.must(err)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.newest, c.declared = release, cfg.Jobs
	for i := range cfg.Jobs {
		d := &cfg.Jobs[i]
		c.shapes[d.Name] = append(c.shapes[d.Name], d.Shape)
	}
	return settings
}

func (c *cluster) declarations() []job.Declaration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.declared
}

// await fails the cluster if done stays false.
func (c *cluster) await(what string, done func() bool) {
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	c.must(testbed.Until(ctx, what, done))
}

// must ends the calling goroutine if err is an error, or the cluster has already failed.
func (c *cluster) must(err error) { testbed.Check(c.T, cmp.Or(err, c.ctx.Err())) }

// awaitAllPods waits until every job runs its newest declaration on every pod.
func (c *cluster) awaitAllPods() {
	c.await("every pod takes shards of every job", func() bool {
		return c.checkPlans() == nil || !testbed.Sleep(c.ctx, 100*time.Millisecond)
	})
}

// checkPlans says what keeps awaitAllPods waiting.
func (c *cluster) checkPlans() error {
	for _, d := range c.declarations() {
		view, err := c.inspect(d.Name)
		if err != nil {
			return err
		}
		plan := view.Plan()
		gone := func(id string) bool {
			m := view.Members.Roster().Find(id)
			return m == nil || view.Members.Roster().Twin(id) != "" || !slices.ContainsFunc(c.pods, func(p *pod) bool { return p.Name == job.NameOf(id) })
		}
		missing := func(p *pod) bool { return !p.in(plan) && !p.spare(d.Name, view) }
		if len(plan.Epochs) > 1 || !plan.Follows(&d.Definition) || slices.ContainsFunc(plan.Members, gone) || slices.ContainsFunc(c.pods, missing) {
			return fmt.Errorf("the plan of %s has not settled: %s", d.Name, job.Marshal(plan))
		}
	}
	return nil
}
