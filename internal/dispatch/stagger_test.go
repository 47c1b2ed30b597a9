package dispatch

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// staggered runs so many calls of one length, and returns the most that were open at once and when the last began.
func staggered(s *Stagger, calls int, length time.Duration) (most int, last time.Duration) {
	var mu sync.Mutex
	var all sync.WaitGroup
	open, start := 0, time.Now()
	count := func(change int) {
		mu.Lock()
		defer mu.Unlock()
		if open += change; change > 0 {
			most, last = max(most, open), time.Since(start)
		}
	}
	for range calls {
		all.Add(1)
		s.start(func() {
			defer all.Done()
			count(1)
			time.Sleep(length)
			count(-1)
		})
	}
	all.Wait()
	synctest.Wait()
	return most, last
}

func TestQuickCallsTakeTurnsAndSlowOnesHoldNothingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Stagger
		for range 2 { // every place is free again afterwards
			if most, last := staggered(&s, 4*staggerWidth, time.Millisecond); most != staggerWidth || last != 3*time.Millisecond {
				t.Errorf("%d quick calls were open at once, and the last began after %s", most, last)
			}
			if most, last := staggered(&s, 4*staggerWidth, time.Hour); most != 4*staggerWidth || last != 3*staggerTime {
				t.Errorf("%d slow calls were open at once, and the last began after %s", most, last)
			}
		}
	})
}
