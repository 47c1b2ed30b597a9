// Package heap sets how much garbage the process lets pile up between collections,
// and how goroutines get their stacks.
package heap

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// spare is room for the garbage of a large fire, so that the collector seldom runs during calls.
	spare                  = 12 << 20
	minPercent, maxPercent = 50, 200
	step                   = 25
)

// percent is the GC percent that leaves about spare bytes beyond those in use.
func percent(inUse uint64) int {
	return int(min(maxPercent, max(minPercent, spare*100/max(inUse, 1)/step*step))) //nolint:gosec // it is at most maxPercent
}

// Tune keeps the GC percent high while the heap is small, and low once it is large,
// until ctx ends. No fixed percent suits both one job and thousands.
func Tune(ctx context.Context) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	for set, tick := 0, time.Tick(time.Second); ; {
		metrics.Read(samples)
		if p := percent(samples[0].Value.Uint64() + samples[1].Value.Uint64()); p != set {
			set = p
			debug.SetGCPercent(p)
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}
