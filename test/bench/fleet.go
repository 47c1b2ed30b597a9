package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shardcar/shardcar/internal/config"
	"github.com/shardcar/shardcar/internal/heap"
	"github.com/shardcar/shardcar/internal/testbed"
	"github.com/shardcar/shardcar/sidecar"
	"github.com/shardcar/shardcar/test/rig"
)

// The cluster that lateness is measured on.
const (
	sidecars    = 3
	concurrency = 32
)

// patience bounds the wait for a sidecar to get ready.
const patience = 2 * time.Minute

// A fleet is the sidecars of one measurement.
type fleet struct {
	*rig.Cluster
	profile string
	client  *http.Client
	pods    []*rig.Pod
	named   int
}

// newFleet declares jobs of so many shards each, with any further settings in YAML.
func (b *bench) newFleet(jobs, shards int, cron string, settings ...string) *fleet {
	var file strings.Builder
	for i := range jobs {
		fmt.Fprintf(&file, "  - {name: job-%d, cron: %q, shards: %d, concurrency: %d, %s}\n", i, cron, shards, concurrency, strings.Join(settings, ", "))
	}
	return b.fleetOf(file.String())
}

// fleetOf declares the jobs of a list in YAML.
func (b *bench) fleetOf(jobs string) *fleet {
	path := filepath.Join(b.t.TempDir(), "jobs.yaml")
	testbed.Check(b.t, os.WriteFile(path, []byte("jobs:\n"+jobs), 0o600))
	f := &fleet{Cluster: b.store.newCluster(b.t), profile: b.profile, client: newClient()}
	f.Set("JOBS_FILE="+path, "APP_URL="+b.app.URL)
	return f
}

// embed moves a fleet that has not started to the embedded registry.
func (f *fleet) embed() {
	f.Embed()
	f.Set("POSTGRES_DSN=")
}

// grow starts n more sidecars, and waits until all are ready. It asks more often
// than Pod.AwaitReady does, because this wait is measured.
func (f *fleet) grow(n int) {
	for range n {
		f.named++
		p := f.NewPod("pod-" + strconv.Itoa(f.named))
		if f.profile != "" && f.named == 1 {
			p.Path, p.Args = os.Args[0], []string{"profiled", f.profile}
		}
		p.Relaunch()
		f.pods = append(f.pods, p)
	}
	ctx, cancel := context.WithTimeout(f.T.Context(), patience)
	defer cancel()
	for _, p := range f.pods[len(f.pods)-n:] {
		for status, body := p.Get("/readyz"); status != http.StatusOK; status, body = p.Get("/readyz") {
			if !p.Running() || !testbed.Sleep(ctx, 5*time.Millisecond) {
				f.T.Fatalf("%s did not get ready: %s\n%s", p.Name, body, p.Output())
			}
		}
	}
}

// shrink drains the newest n sidecars.
func (f *fleet) shrink(n int) {
	leaving := f.pods[len(f.pods)-n:]
	f.pods = f.pods[:len(f.pods)-n]
	for _, p := range leaving {
		p.Signal(syscall.SIGTERM)
	}
	for _, p := range leaving {
		<-p.Done()
	}
}

func (f *fleet) close() {
	f.client.CloseIdleConnections()
	f.shrink(len(f.pods))
}

// resident is the largest resident size of any sidecar, in MiB.
func (f *fleet) resident() (most float64) {
	for _, p := range f.pods {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid()))
		most = max(most, figure(string(status), "VmRSS:")/1024)
	}
	return most
}

func (f *fleet) cpu() (total time.Duration) {
	for _, p := range f.pods {
		total += cpuTime(p.Pid())
	}
	return total
}

// figure is the number that follows name at the start of a line.
func figure(text, name string) float64 {
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == name {
			value, _ := strconv.ParseFloat(fields[1], 64)
			return value
		}
	}
	return 0
}

// cpuTime is how long a process has run, by the clock that clock_getcpuclockid would name.
func cpuTime(pid int) time.Duration {
	const sched = 2
	var t unix.Timespec
	_ = unix.ClockGettime(int32(^pid<<3|sched), &t) //nolint:gosec // a pid fits; an ended process counts as zero
	return time.Duration(t.Nano())
}

// profiled is a sidecar that writes a CPU profile and a heap profile, which the built one cannot.
func profiled(ctx context.Context, path string) error {
	runtime.MemProfileRate = 16 << 10 // a job takes less than the usual sample
	cfg, err := config.Load(os.Environ())
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := pprof.StartCPUProfile(file); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	heapFile, err := os.Create(path + ".heap")
	if err != nil {
		return err
	}
	defer heapFile.Close()
	go heap.Tune(ctx)
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { // before the drain frees anything
		runtime.GC()
		_ = pprof.WriteHeapProfile(heapFile)
		stop()
	})
	return sidecar.Run(running, sidecar.Options{Config: cfg, Log: slog.Default()})
}
