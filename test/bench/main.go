// Command bench measures built sidecars on a real registry, beside the floor:
// the least that any program could do for the same runs. It needs Linux.
//
// It reports, and fails only if a run is missed or something does not start.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/shardcar/shardcar/internal/testbed"
	"github.com/shardcar/shardcar/test/rig"
)

// A bench is what all measurements share.
type bench struct {
	t        testbed.T // of the present section
	store    store
	app      *rig.App
	arrivals arrivals
	rounds   int
	fires    int
	tasks    int
	waiting  int
	soak     time.Duration
	profile  string
	against  []string // the paths of other builds of shardcar
	river    string   // the path of the built program
}

type section struct {
	name string
	run  func(*bench)
	on   []string // the registries that it suits
	long bool     // it runs only if it is named
}

func sections() (list []section) {
	onZooKeeper, shared, all := []string{"zookeeper"}, []string{"zookeeper", "postgres"}, []string{"zookeeper", "postgres", "embedded"}
	for _, w := range workloads() {
		list = append(list, section{w.name, func(b *bench) { b.lateness(w) }, shared, false})
	}
	return append(list, []section{
		{"start", (*bench).startup, shared, false},
		{"idle", (*bench).idle, shared, false},
		{"status", (*bench).listJobs, all, false},
		{"churn", (*bench).churn, onZooKeeper, false},
		{"embedded-10000-shards", func(b *bench) { b.embedded(1, 10_000) }, all, false},
		{"embedded-2000-jobs", func(b *bench) { b.embedded(2000, 1) }, all, false},
		{"tasks", (*bench).burstOfTasks, all, false},
		{"timers", (*bench).spreadTimers, all, false},
		{"task-now", (*bench).taskDueNow, all, false},
		{"10000-children", func(b *bench) { b.fanOut(10_000) }, all, false},
		{"chain", (*bench).chain, all, false},
		{"50000-parents", (*bench).waitingParents, all, false},
		{"100000-children", func(b *bench) { b.fanOut(100_000) }, all, true},
		{"100000-waiting", func(b *bench) { b.waitingTasks(100_000, false) }, all, true},
		{"1000000-waiting", func(b *bench) { b.waitingTasks(1_000_000, b.store.postgres == nil) }, all, true},
		{"fleet-10", func(b *bench) { b.deployAndLoss(10) }, shared, false},
		{"fleet-30", func(b *bench) { b.deployAndLoss(30) }, shared, true},
		{"fleet-100", func(b *bench) { b.deployAndLoss(100) }, shared, true},
		{"idle-4", func(b *bench) { b.idleFleet(4, fleetJobs) }, shared, true},
		{"idle-12", func(b *bench) { b.idleFleet(12, fleetJobs) }, shared, true},
		{"idle-36", func(b *bench) { b.idleFleet(36, fleetJobs) }, shared, true},
		{"idle-50", func(b *bench) { b.idleFleet(50, 500) }, shared, true},
		{"join", (*bench).joinCost, onZooKeeper, true},
		{"heartbeats", func(b *bench) { b.heartbeats(false) }, shared, true},
		{"task-heartbeats", func(b *bench) { b.heartbeats(true) }, shared, true},
		{"soak", (*bench).soakTest, shared, true},
		{"table-churn", (*bench).tableChurn, []string{"postgres"}, true},
	}...)
}

// choose picks the sections that -only names, or the usual ones for a registry.
func choose(only, registry string) (chosen []section, err error) {
	suitable := slices.DeleteFunc(sections(), func(s section) bool { return !slices.Contains(s.on, registry) })
	if only == "" {
		return slices.DeleteFunc(suitable, func(s section) bool { return s.long }), nil
	}
	for name := range strings.SplitSeq(only, ",") {
		i := slices.IndexFunc(suitable, func(s section) bool { return s.name == strings.TrimSpace(name) })
		if i < 0 {
			return nil, fmt.Errorf("-only: with -registry %s, %q is none of: %s", registry, name, names(suitable))
		}
		chosen = append(chosen, suitable[i])
	}
	return chosen, nil
}

func names(list []section) string {
	var names []string
	for _, s := range list {
		names = append(names, s.name)
	}
	return strings.Join(names, ", ")
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) > 0 && args[0] == "floor" {
		return floor(ctx, args[1:])
	}
	if len(args) == 2 && args[0] == "profiled" {
		return profiled(ctx, args[1])
	}
	var b bench
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	only := flags.String("only", "", "what to measure, of "+names(sections()))
	registry := flags.String("registry", "zookeeper", "zookeeper, postgres or embedded")
	flags.IntVar(&b.tasks, "tasks", 20_000, "timers that are due at one instant")
	flags.IntVar(&b.waiting, "waiting", 0, "timers for later days that a task job holds before it is measured")
	flags.IntVar(&b.rounds, "rounds", 3, "times that shardcar and the floor take turns")
	flags.IntVar(&b.fires, "fires", 10, "fires measured in each turn")
	flags.DurationVar(&b.soak, "soak", 15*time.Minute, "length of soak and table-churn")
	flags.StringVar(&b.profile, "profile", "", "write one sidecar's CPU profile to this file, and its heap profile beside it")
	flags.Func("against", "another build of shardcar, which takes turns too in the workloads of shards and jobs; may be repeated", func(path string) error {
		b.against = append(b.against, path)
		return nil
	})
	_ = flags.Parse(args) // exits on an error
	chosen, err := choose(*only, *registry)
	if err != nil {
		return err
	}

	return testbed.Run(ctx, os.Stderr, func(t testbed.T) {
		var err error
		b.store, err = startStore(t, *registry)
		testbed.Check(t, err)
		for _, s := range chosen {
			if ctx.Err() == nil {
				err = errors.Join(err, b.runSection(ctx, s))
			}
		}
		testbed.Check(t, err)
	})
}

// runSection has a T of its own, so that its failure stops no other section.
func (b *bench) runSection(ctx context.Context, s section) error {
	if err := testbed.Run(ctx, os.Stderr, func(t testbed.T) {
		b.t, b.arrivals.fires = t, map[int64][]time.Duration{}
		b.app = rig.StartTimingApp(t, b.arrivals.note)
		s.run(b)
	}); err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

func (b *bench) sleep(d time.Duration) {
	if !testbed.Sleep(b.t.Context(), d) {
		b.t.Fatalf("interrupted")
	}
}

func median[T ~int64 | ~float64](values []T) T {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func ms(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
