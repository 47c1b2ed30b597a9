package sqlcopy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/history/historytest"
	"github.com/shardcar/shardcar/internal/history/query"
	"github.com/shardcar/shardcar/internal/job"
)

// A pickyArchive refuses the rows of some jobs.
type pickyArchive struct {
	historytest.Archive
	refuses sync.Map // by job
}

func (a *pickyArchive) Store(ctx context.Context, namespace, name string, entries []job.Entry) error {
	if _, refused := a.refuses.Load(name); refused {
		return errors.New("the rows of " + name + " are refused")
	}
	return a.Archive.Store(ctx, namespace, name, entries)
}

// A fixture is a running Copier, and jobs that all have the same history.
type fixture struct {
	store    *historytest.Store
	archive  pickyArchive
	backlogs []*Backlog
	log      bytes.Buffer
	fires    int
}

func newFixture(t *testing.T, jobs int) *fixture {
	f := &fixture{store: historytest.NewStore(t)}
	c := New(slog.New(slog.NewTextHandler(&f.log, nil)))
	for i := range jobs {
		reader := query.Reader{Store: history.Store{Session: f.store, Dir: historytest.Dir}, Job: fmt.Sprint("job-", i), Archive: &f.archive}
		f.backlogs = append(f.backlogs, c.Backlog(reader, func() {}))
	}
	var running sync.WaitGroup
	running.Go(func() { c.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return f
}

// fire gives each job an outcome, and lets some time pass.
func (f *fixture) fire(then time.Duration) {
	f.fires++
	f.store.Write(historytest.Ran(f.fires, 0, 1, job.Succeeded))
	for _, l := range f.backlogs {
		l.Update(f.store.Batches(), &history.Bookmark{})
	}
	time.Sleep(then)
	synctest.Wait()
}

func (f *fixture) stuck() (jobs []int) {
	for i, l := range f.backlogs {
		if l.Stuck() != nil {
			jobs = append(jobs, i)
		}
	}
	return jobs
}

func TestOnlyTheJobsWhoseRowsAreRefusedAreStuckAndTheyStaySo(t *testing.T) {
	for _, refused := range [][]int{{0}, {0, 1}} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, 4)
			for _, i := range refused {
				f.archive.refuses.Store(fmt.Sprint("job-", i), true)
			}
			f.fire(time.Minute)
			for range 100 {
				if f.fire(300 * time.Millisecond); !slices.Equal(f.stuck(), refused) {
					t.Fatalf("after %d fires, the jobs %v are stuck; want %v", f.fires, f.stuck(), refused)
				}
			}
			f.archive.refuses.Clear()
			f.fire(time.Minute)
			historytest.Equal(t, "stuck at the end", f.stuck(), nil)
			for _, line := range []string{"is not taking outcomes", "is taking outcomes again"} {
				historytest.Equal(t, "lines that say "+line, strings.Count(f.log.String(), line), len(refused))
			}
		})
	}
}

func TestEveryJobIsStuckSoonAfterTheDatabaseGoesDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 100)
		f.archive.Down.Store(true)
		f.fire(2 * time.Second)
		historytest.Equal(t, "jobs that are stuck", len(f.stuck()), 100)
		f.archive.Down.Store(false)
		f.fire(time.Minute)
		historytest.Equal(t, "stuck once it is back", f.stuck(), nil)
	})
}
