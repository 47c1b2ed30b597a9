// Package testbed runs real things on loopback for tests and benchmarks: ZooKeeper,
// PostgreSQL, MariaDB, proxies that break on demand, and child processes.
//
// Each Start function takes a T, which is a test or a program inside Run. It fails
// the T on an error, and cleans up when the T ends.
package testbed

import (
	"context"
	"fmt"
	"time"
)

const (
	// patience bounds a test's waits, generously, since only a failure uses it up.
	patience     = 90 * time.Second
	pollInterval = 20 * time.Millisecond
	loopback     = "127.0.0.1"
)

// Sleep waits for d, and reports whether ctx has still not ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Until polls done until it is true or ctx ends.
func Until(ctx context.Context, what string, done func() bool) error {
	for !done() {
		if !Sleep(ctx, pollInterval) {
			return fmt.Errorf("waiting until %s: %w", what, context.Cause(ctx))
		}
	}
	return nil
}

// Eventually polls done, and fails the test if it stays false.
func Eventually(t T, what string, done func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	Check(t, Until(ctx, what, done))
}

// Check fails the test if err is an error.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
