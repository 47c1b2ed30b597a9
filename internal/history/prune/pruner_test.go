package prune

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/shardcar/shardcar/internal/history"
	. "github.com/shardcar/shardcar/internal/history/historytest" //nolint:revive // its names are in nearly every line
	"github.com/shardcar/shardcar/internal/history/query"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
	"github.com/shardcar/shardcar/internal/registry/zookeeper"
	"github.com/shardcar/shardcar/internal/testbed"
)

// A leader is a running Pruner with a session of its own, whose events it is given.
type leader struct {
	*Pruner
	session *Store
	stop    func()

	mu     sync.Mutex
	alerts []job.Entry
	lost   int
	gaps   []query.Gaps
}

func startLeader(s *Store, jobs int, archive history.Archive) *leader {
	l := &leader{}
	l.Pruner = New(Options{
		Namespace: "shop", Jobs: jobs, Archive: archive,
		Alert: func(_ context.Context, _ string, entries []job.Entry) {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.alerts = append(l.alerts, entries...)
		},
		Gaps: func(_ string, gaps query.Gaps) {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.gaps = append(l.gaps, gaps)
		},
		Overflow: func(_ string, lost int) {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.lost += lost
		},
	})
	l.session = s.Another(func(e registry.Event) { l.Changed(strings.TrimPrefix(e.Path, "/")) })
	ctx, cancel := context.WithCancel(s.T.Context())
	var running sync.WaitGroup
	running.Go(func() { l.Run(ctx) })
	l.stop = func() { cancel(); running.Wait() }
	s.T.Cleanup(l.stop)
	l.Lead("billing", l.session, Dir, 1)
	return l
}

// told returns the alerts and the count of lost entries since it was last called.
func (l *leader) told() (alerts []job.Entry, lost int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	alerts, lost, l.alerts, l.lost = l.alerts, l.lost, nil, 0
	return alerts, lost
}

func (l *leader) alerted() int {
	alerts, _ := l.told()
	return len(alerts)
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func reader(s *Store, archive history.Archive) query.Reader {
	return query.Reader{Store: history.Store{Session: s, Dir: Dir}, Namespace: "shop", Job: "billing", Archive: archive}
}

func rows(t *testing.T, s *Store, archive history.Archive, q query.Filter) []*query.Run {
	t.Helper()
	q.Limit = 1_000_000
	page, err := reader(s, archive).Runs(t.Context(), q)
	Must(t, err)
	return page.Rows
}

func settle() {
	time.Sleep(time.Minute)
	synctest.Wait()
}

// fireAll records a success each second.
func fireAll(s *Store, from, to int) {
	for fire := from; fire <= to; fire++ {
		s.Write(Ran(fire, 0, 1, job.Succeeded))
		time.Sleep(time.Second)
	}
}

func TestEachFailureIsAlertedOnceAcrossLeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewStore(t)
		first := startLeader(s, 1, nil)
		failure, notice, resolved := Ran(5, 0, 1, job.Failed), Ran(6, 0, 1, ""), Ran(6, 0, 1, job.Unknown)
		notice.Held, resolved.Resolved = true, true
		s.Write(failure, notice, resolved, Ran(7, 0, 1, job.Succeeded), Asked(Ran(1, 0, 1, job.Succeeded), job.FromRerun, 1, 8))
		time.Sleep(2 * time.Second)
		alerts, _ := first.told()
		Equal(t, "alerts", alerts, []job.Entry{failure, notice})

		first.Resign("billing")
		s.Write(Ran(2, 0, 1, job.Unknown)) // committed late: older by its name
		second, rival := startLeader(s, 1, nil), startLeader(s, 1, nil)
		settle()
		Equal(t, "alerts after a change of leader", second.alerted()+rival.alerted(), 1)
		s.Write(Ran(9, 0, 1, job.Failed))
		settle()
		Equal(t, "alerts of two who think they lead", second.alerted()+rival.alerted(), 1)
		Equal(t, "alerts of one who resigned", first.alerted(), 0)
	})
}

func TestALostReplyNeitherDropsNorDoublesAnAlert(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewStore(t)
		l := startLeader(s, 1, nil)
		l.session.AfterCommit = func() error { return registry.ErrDisconnected }
		s.Write(Ran(1, 0, 1, job.Failed))
		settle()
		Equal(t, "alerts", l.alerted(), 1)
	})
}

func TestHistoryLevelsOffAndThenCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const fires = 2000
		s := NewStore(t)
		l := startLeader(s, 500, nil)
		for fire := 1; fire < fires; fire += 100 {
			if fireAll(s, fire, fire+99); len(s.Batches()) > 210 {
				t.Fatalf("%d after %d fires", len(s.Batches()), fire)
			}
		}
		settle()
		if got := l.session.Requests.Swap(0); got > fires*6/10 {
			t.Errorf("%d requests for %d fires", got, fires)
		}
		l.Lead("billing", l.session, Dir, 1)
		time.Sleep(24 * time.Hour)
		Equal(t, "requests while idle", l.session.Requests.Load(), 0)
	})
}

func TestManyBusyJobsArePaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const jobs, seconds = 500, 100
		s := NewStore(t)
		l := startLeader(s, jobs, nil)
		for i := range jobs {
			s.Apply(registry.Create(fmt.Sprint("/", i), nil))
			l.Lead(fmt.Sprint(i), l.session, fmt.Sprint("/", i), 1)
		}
		for fire := range seconds {
			for i := range jobs {
				s.Apply(history.Pack(fmt.Sprint("/", i), []job.Entry{Ran(fire, 0, 1, job.Succeeded)}, "t")...)
			}
			time.Sleep(time.Second)
		}
		s.Write(Ran(1, 0, 1, job.Failed))
		time.Sleep(30 * time.Second)
		Equal(t, "alerts within half a minute", l.alerted(), 1)
		if perRun := float64(l.session.Requests.Load()) / (jobs * seconds); perRun > 0.08 {
			t.Errorf("%.3f requests a run", perRun)
		}
	})
}

func TestTheArchiveGetsEverythingAndANewLeaderDoesNotStartOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, archive := NewStore(t), &Archive{}
		first := startLeader(s, 100, archive)
		fireAll(s, 1, 1500)
		archive.Down.Store(true)
		fireAll(s, 1501, 3000)
		first.stop()
		second := startLeader(s, 100, archive)
		fireAll(s, 3001, 3100)
		archive.Down.Store(false)
		fireAll(s, 3101, 3200)
		settle()
		Equal(t, "archived", len(archive.Within(0, job.Never)), 3200)
		Equal(t, "rows", len(rows(t, s, archive, query.Filter{From: Sec(1400), To: Sec(2399)})), 1000)
		if _, lost := second.told(); lost > 0 || len(s.Batches()) > 1010 {
			t.Errorf("%d lost, %d left", lost, len(s.Batches()))
		}

		second.stop()
		before := archive.Stored
		third := startLeader(s, 100, archive)
		settle()
		if third.stop(); archive.Stored-before > 180 {
			t.Errorf("a new leader copied %d entries again", archive.Stored-before)
		}
		s.Write(Ran(0, 0, 1, job.Failed)) // committed late, from behind the bookmark
		startLeader(s, 100, archive)
		settle()
		Equal(t, "archived with the late one", len(archive.Within(0, job.Never)), 3201)
	})
}

func TestAHungDatabaseDelaysNothingAndItsLossesAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, archive := NewStore(t), &Archive{}
		l := startLeader(s, job.MaxJobs, archive)
		s.Write(Ran(1, 0, 1, job.Failed))
		settle()
		archive.Hung.Store(true)
		s.Write(Asked(Ran(1, 0, 1, job.Succeeded), job.FromRerun, 1, 2))
		for fire := 3; fire <= 500; fire++ {
			failure := Ran(fire, 0, 1, job.Failed)
			failure.Reason = strings.Repeat("x", job.MaxText)
			s.Write(failure)
			time.Sleep(time.Second)
		}
		time.Sleep(2 * time.Second)
		if alerts, lost := l.told(); len(alerts) != 499 || len(s.Batches()) > 160 {
			t.Errorf("%d alerts, %d left", len(alerts), len(s.Batches()))
		} else {
			archive.Hung.Store(false)
			settle()
			Equal(t, "archived and lost", len(archive.Within(0, job.Never))+lost, 500)
		}
		// The archive has the failure and will never have its rerun.
		Equal(t, "rows of the first fire", rows(t, s, archive, query.Filter{To: Sec(1)}), nil)
	})
}

func TestABacklogIsTidiedOnRealZooKeeper(t *testing.T) {
	t.Parallel()
	const fires = 1500
	s, archive := NewStoreIn(t, zookeeper.New(zookeeper.Options{Servers: []string{testbed.StartZooKeeper(t).Addr}})), &Archive{}
	var ops []registry.Op
	for fire := 1; fire <= fires; fire++ {
		ops = append(ops, history.Pack(Dir, []job.Entry{Ran(fire, 0, 1, job.Succeeded)}, "t")...)
	}
	s.Apply(ops...)
	l := startLeader(s, 200, archive)
	testbed.Eventually(t, "all is archived", func() bool { return len(archive.Within(0, job.Never)) == fires })
	s.Write(Ran(fires+1, 0, 1, job.Failed))
	testbed.Eventually(t, "the watch brings the alert", func() bool {
		alerts, lost := l.told()
		Equal(t, "lost", lost, 0)
		return len(alerts) == 1
	})
	testbed.Eventually(t, "it is pruned", func() bool { return len(s.Batches()) <= 510 })
	Equal(t, "rows", len(rows(t, s, archive, query.Filter{})), fires+1)
}

// gapCounts gives each report of gaps so far as the number of them.
func (l *leader) gapCounts() (counts []int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, g := range l.gaps {
		counts = append(counts, g.Runs+g.Lost)
	}
	return counts
}

func TestTheLeaderHearsOfEachChangeInTheGapsOnRealZooKeeper(t *testing.T) {
	t.Parallel()
	s := NewStoreIn(t, zookeeper.New(zookeeper.Options{Servers: []string{testbed.StartZooKeeper(t).Addr}}))
	s.Mark(history.Bookmark{Lost: history.Marks{{Period: history.Point(Sec(0)), Runs: 5}}})
	l := startLeader(s, 1, nil)
	await := func(want ...int) {
		t.Helper()
		testbed.Eventually(t, fmt.Sprint("the reports are ", want), func() bool { return slices.Equal(l.gapCounts(), want) })
	}
	await(5)
	s.Write(Ran(1, 0, 1, job.Failed))
	await(5, 6)
	_, err := reader(s, nil).ResolveLost(t.Context(), 0, 0)
	Must(t, err)
	await(5, 6, 1)
}

func TestTheLeaderKnowsWhenOutcomesWaitForTheDatabase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, archive := NewStore(t), &Archive{}
		archive.Down.Store(true)
		l := startLeader(s, 1, archive)
		settle()
		Equal(t, "with nothing to copy", l.Stuck("billing"), nil)
		fireAll(s, 1, 3)
		settle()
		Equal(t, "with outcomes to copy", fmt.Sprint(l.Stuck("billing")), "connection refused")
		archive.Down.Store(false)
		settle()
		Equal(t, "once it is back", l.Stuck("billing"), nil)
		Equal(t, "reports of gaps", l.gapCounts(), []int{0})
	})
}

func TestWhatAPersonWroteIsLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewStore(t)
		s.Apply(registry.Set(Dir, []byte("oops"), 0), registry.Create(Dir+"/notes", nil))
		l := startLeader(s, job.MaxJobs, nil)
		s.Write(Ran(0, 0, 1, job.Failed))
		fireAll(s, 1, 200)
		node, err := s.Get(t.Context(), Dir, false)
		Must(t, err)
		_, err = s.Get(t.Context(), Dir+"/notes", false)
		if string(node.Data) != "oops" || err != nil || len(s.Batches()) > 60 || l.alerted() != 1 {
			t.Errorf("bookmark %q, notes %v, %d left", node.Data, err, len(s.Batches()))
		}
	})
}

func TestInstancesShareThePaceButNoAlertWaitsLongForIt(t *testing.T) {
	for _, c := range []struct {
		jobs, led int
		want      time.Duration
	}{
		{1, 1, 40 * time.Millisecond},
		{500, 500, 40 * time.Millisecond},
		{500, 250, 80 * time.Millisecond},
		{500, 1, 200 * time.Millisecond},
		{500, 0, 200 * time.Millisecond},
		{2000, 2000, 15 * time.Millisecond},
	} {
		if got := pace(c.jobs, c.led); got != c.want {
			t.Errorf("leading %d of %d jobs, the pace is %s, want %s", c.led, c.jobs, got, c.want)
		}
	}
}
