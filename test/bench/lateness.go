package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardcar/shardcar/internal/testbed"
)

// warmUp is how many fires of a turn go unmeasured.
const warmUp = 4

type workload struct {
	name         string
	jobs, shards int
	period       time.Duration
	judged       string                              // which call of a fire
	pick         func([]time.Duration) time.Duration // its lateness
	ratio, mib   float64                             // targets
	settings     string                              // of each job, in YAML
}

func workloads() []workload {
	last := slices.Max[[]time.Duration]
	return []workload{
		{"9-shards", 1, 9, time.Second, "median", median[time.Duration], 1.3, 30, ""},
		{"1000-shards", 1, 1000, time.Second, "last", last, 1, 50, ""},
		{"1000-shards-no-failover", 1, 1000, time.Second, "last", last, 1.5, 50, "failover: false"},
		{"1000-shards-hold", 1, 1000, time.Second, "last", last, 1.5, 50, "failover: hold"},
		{"1000-shards-heartbeats", 1, 1000, time.Second, "last", last, 1.5, 50, "heartbeat_timeout: 30s"},
		{"500-jobs", 500, 1, time.Second, "last", last, 1.2, 48, ""},
		{"10000-shards", 1, 10_000, 3 * time.Second, "last", last, 1.2, 64, ""},
	}
}

func (w *workload) runs() int    { return w.jobs * w.shards }
func (w *workload) cron() string { return "@every " + w.period.String() }

// A sample gathers one side's turns.
type sample struct {
	late                   []time.Duration // by fire
	own, registry, app     time.Duration   // processor time
	transactions, requests float64
	resident               float64
}

func (b *bench) lateness(w workload) {
	binaries := append([]string{""}, b.against...) // the first is the one that is being measured
	var sides []sample
	var floors sample
	for round := range b.rounds + 1 {
		if round <= 1 { // the first only warms ZooKeeper's compiler up
			sides, floors = make([]sample, len(binaries)), sample{}
		}
		for i, binary := range binaries {
			f := b.newFleet(w.jobs, w.shards, w.cron(), w.settings)
			f.Binary = cmp.Or(binary, f.Binary)
			b.shardcarTurn(w, f, sidecars, &sides[i])
		}
		b.floorTurn(w, &floors)
	}
	fmt.Printf("%s, %s call of %d fires (targets %.1f times the floor and %.0f MiB)\n", w.name, w.judged, len(floors.late), w.ratio, w.mib)
	for i, s := range sides {
		var ratios []float64 // of each round
		for turn := 0; turn < len(s.late); turn += b.fires {
			ratios = append(ratios, float64(median(s.late[turn:][:b.fires]))/float64(median(floors.late[turn:][:b.fires])))
		}
		fmt.Printf("  %s: %s, ratio %.2f (%.2f to %.2f), %.0f MiB\n    %s\n", cmp.Or(binaries[i], "shardcar"),
			ms(median(s.late)), median(ratios), slices.Min(ratios), slices.Max(ratios), s.resident, s.costs(w))
	}
	fmt.Printf("  the floor: %s\n    %s\n", ms(median(floors.late)), floors.costs(w))
}

func (s *sample) costs(w workload) string {
	fires, runs := time.Duration(len(s.late)), float64(len(s.late)*w.runs())
	return fmt.Sprintf("a fire takes %s of processor time, %s in the registry and %s in the app; a run takes %.3f transactions and %.3f requests",
		ms(s.own/fires), ms(s.registry/fires), ms(s.app/fires), s.transactions/runs, s.requests/runs)
}

// shardcarTurn starts n sidecars of a new fleet, measures them, and stops them.
func (b *bench) shardcarTurn(w workload, f *fleet, n int, s *sample) {
	defer f.close()
	f.grow(n)
	b.measure(w, f.cpu, s)
	s.resident = max(s.resident, f.resident())
}

func (b *bench) floorTurn(w workload, s *sample) {
	process := testbed.StartProcess(b.t, testbed.Command{Path: os.Args[0], Args: []string{
		"floor", b.store.address(), fmt.Sprint("floor", time.Now().Unix()), b.app.URL, strconv.Itoa(w.runs()), strconv.Itoa(int(w.period.Seconds())),
	}})
	defer process.Kill()
	testbed.Eventually(b.t, "the floor is ready", func() bool { return strings.Contains(process.Output(), "ready") })
	b.measure(w, func() time.Duration { return cpuTime(process.Pid()) }, s)
}

// measure adds the next fires to s. It reads its meters just before a fire, when all is quiet.
func (b *bench) measure(w workload, cpu func() time.Duration, s *sample) {
	first := nextFire(w.period).Add(warmUp * w.period)
	end := first.Add(time.Duration(b.fires) * w.period)
	for i, at := range []time.Time{first, end} {
		b.sleep(time.Until(at) - 100*time.Millisecond)
		spent := b.store.cost(b.t)
		sign := 2*i - 1
		s.own += time.Duration(sign) * cpu()
		s.app += time.Duration(sign) * cpuTime(os.Getpid())
		s.registry += time.Duration(sign) * spent.registry
		s.transactions += float64(sign) * spent.transactions
		s.requests += float64(sign) * spent.requests
	}
	b.sleep(w.period) // for late calls
	for fire := first; fire.Before(end); fire = fire.Add(w.period) {
		calls := b.arrivals.take(fire)
		if len(calls) != w.runs() {
			b.t.Fatalf("the fire at %s had %d calls, not %d", fire.Format(time.TimeOnly), len(calls), w.runs())
		}
		s.late = append(s.late, w.pick(calls))
	}
}

// embedded measures one sidecar that has all the work, on the embedded registry.
func (b *bench) embedded(jobs, shards int) {
	w := workload{jobs: jobs, shards: shards, period: 2 * time.Second, pick: slices.Max[[]time.Duration]}
	var s sample
	f := b.newFleet(jobs, shards, w.cron())
	f.embed()
	b.shardcarTurn(w, f, 1, &s)
	fmt.Printf("embedded, %d jobs of %d shards: last call %s, processor time a fire %s, %.0f MiB\n",
		w.jobs, w.shards, ms(median(s.late)), ms(s.own/time.Duration(len(s.late))), s.resident)
}
