package testbed

import (
	"io"
	"slices"
	"sync"
	"testing"
)

func TestRunEndsEveryWaitAtTheFirstFailureAndCleansUp(t *testing.T) {
	var steps []string
	err := Run(t.Context(), io.Discard, func(t T) {
		t.Cleanup(func() { steps = append(steps, "first cleanup") })
		t.Cleanup(func() {
			steps = append(steps, "second cleanup")
			t.Fatalf("a later failure")
		})
		var other sync.WaitGroup
		defer other.Wait()
		other.Go(func() { t.Fatalf("the first failure") })
		Eventually(t, "never", func() bool { return false })
		steps = append(steps, "went on")
	})
	if err == nil || err.Error() != "the first failure" || !slices.Equal(steps, []string{"second cleanup", "first cleanup"}) {
		t.Errorf("got the error %v after %q", err, steps)
	}
	if err := Run(t.Context(), io.Discard, func(T) {}); err != nil {
		t.Errorf("a run with no failure gave %v", err)
	}
}

func TestRunReturnsAFailureThatComesWhileItCleansUp(t *testing.T) {
	for name, cleanup := range map[string]func(T){
		"Errorf":                   func(t T) { t.Errorf("late") },
		"Fatalf":                   func(t T) { t.Fatalf("late") },
		"a cleanup of the cleanup": func(t T) { t.Cleanup(func() { t.Errorf("late") }) },
	} {
		var failed bool
		err := Run(t.Context(), io.Discard, func(t T) {
			t.Cleanup(func() { failed = t.Failed() })
			t.Cleanup(func() {
				<-t.Context().Done()
				cleanup(t)
			})
		})
		if err == nil || err.Error() != "late" || !failed {
			t.Errorf("%s: got the error %v, and Failed gave %t in the next cleanup", name, err, failed)
		}
	}
}
