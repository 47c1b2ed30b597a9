// Package prune does the leader's work on history: it raises alerts, reports gaps,
// hands new batches to package sqlcopy, and keeps the registry's share within bounds.
package prune

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/history/query"
	"github.com/shardcar/shardcar/internal/history/sqlcopy"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// Options configure a Pruner. Each function may be nil, and must not block.
type Options struct {
	Namespace string
	Jobs      int             // on this sidecar, which share its budget
	Archive   history.Archive // may be nil
	// Alert is given new entries that are failed, unknown or held.
	Alert func(ctx context.Context, job string, entries []job.Entry)
	// Overflow is told how many entries were dropped before the archive had them.
	Overflow func(job string, lost int)
	// Gaps is told a job's gaps soon after Lead, and then whenever they change.
	Gaps func(job string, gaps query.Gaps)
	Log  *slog.Logger
}

const (
	// delay gathers changes, so that a job is tidied once for many. It is no
	// whole second, so that the work falls between fires.
	delay = 1300 * time.Millisecond
	// leastSleep groups jobs, since waking for each costs more than tidying it.
	leastSleep = 700 * time.Millisecond
)

// A Pruner looks after the history of the jobs that this instance leads. It does
// nothing until told of a change.
type Pruner struct {
	options Options
	queue   *history.Queue[*ledJob]
	copier  *sqlcopy.Copier
	cache   query.Cache

	mu   sync.Mutex
	jobs map[string]*ledJob
}

// A ledJob is one job, for as long as this instance leads it in one session.
type ledJob struct {
	query.Reader
	log      *slog.Logger
	backlog  *sqlcopy.Backlog // nil without an archive
	shards   atomic.Int64
	resigned atomic.Bool

	// The rest belongs to Run.
	batches []history.Batch   // while it is being tidied
	mark    *history.Bookmark // nil: to be read
	used    load
	seen    map[string]bool // the alarming batches that have been dealt with
	alerted int64           // ahead of the bookmark's if a reply was lost
	gaps    *query.Gaps     // as last reported
}

// New returns a Pruner that leads no job.
func New(options Options) *Pruner {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	return &Pruner{options: options, queue: history.NewQueue[*ledJob](), copier: sqlcopy.New(options.Log), jobs: map[string]*ledJob{}}
}

// Cache is for every query.Reader of the process. A nil Pruner has none.
func (p *Pruner) Cache() *query.Cache {
	if p == nil {
		return nil
	}
	return &p.cache
}

// Lead puts a job's history in the Pruner's care. It may be repeated, and does not block.
func (p *Pruner) Lead(name string, session registry.Session, dir string, shards int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	j := p.jobs[name]
	if j == nil || j.Session.ID() != session.ID() || j.Dir != dir {
		p.resign(name)
		j = &ledJob{log: p.options.Log.With("job", name), Reader: query.Reader{
			Store: history.Store{Session: session, Dir: dir}, Namespace: p.options.Namespace, Job: name, Archive: p.options.Archive, Cache: &p.cache,
		}}
		if j.Archive != nil {
			j.backlog = p.copier.Backlog(j.Reader, func() { p.queue.Push(j, delay) })
		}
		p.jobs[name] = j
		p.queue.Push(j, delay)
	}
	j.shards.Store(int64(shards))
}

// Resign undoes Lead. It does not block.
func (p *Pruner) Resign(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.resign(name)
}

func (p *Pruner) resign(name string) {
	if j := p.jobs[name]; j != nil {
		j.resigned.Store(true)
		if j.backlog != nil {
			j.backlog.Close()
		}
		delete(p.jobs, name)
	}
}

// Changed says that a job's history may have changed. The Pruner sets the watch
// whose event should end up here. It does not block.
func (p *Pruner) Changed(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if j := p.jobs[name]; j != nil {
		p.queue.Push(j, delay)
	}
}

// Stuck returns the database's error if this instance leads the job, and the job's
// outcomes wait for a database that is not taking them. It answers from memory.
func (p *Pruner) Stuck(name string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if j := p.jobs[name]; j != nil && j.backlog != nil {
		return j.backlog.Stuck()
	}
	return nil
}

// Run does the work until ctx ends.
func (p *Pruner) Run(ctx context.Context) {
	var copier sync.WaitGroup
	defer copier.Wait()
	copier.Go(func() { p.copier.Run(ctx) })
	var next time.Time
	for j, ok := p.queue.Pop(ctx); ok; j, ok = p.queue.Pop(ctx) {
		if j.resigned.Load() {
			continue
		}
		next = time.Now().Add(max(0, time.Until(next)) + pace(p.options.Jobs, p.led()))
		if err := p.tidy(ctx, j); err != nil && ctx.Err() == nil {
			p.failed(j, err)
		}
		if ahead := time.Until(next); ahead >= leastSleep {
			history.Sleep(ctx, ahead)
		}
	}
}

// pace is the time from one job to the next, for an instance that leads some of its jobs.
// The instances together tidy about 25 jobs a second, which bounds the load on the registry.
// But alerts wait for this, so each tidies at least 5, and gets round its own in half a minute.
func pace(jobs, led int) time.Duration {
	led = max(led, 1)
	together := min(40*time.Millisecond*time.Duration(max(jobs, led)), 30*time.Second)
	return min(together/time.Duration(led), 200*time.Millisecond)
}

func (p *Pruner) led() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.jobs)
}

// failed tries again if that may help, and otherwise waits for the next change.
func (p *Pruner) failed(j *ledJob, err error) {
	j.mark = nil
	overtaken := errors.Is(err, registry.ErrBadVersion) || errors.Is(err, history.ErrPruned) || errors.Is(err, registry.ErrNoNode) && isRefusal(err)
	level := slog.LevelDebug
	switch {
	case overtaken || errors.Is(err, registry.ErrDisconnected) || errors.Is(err, context.DeadlineExceeded):
		p.queue.Push(j, delay)
	case !errors.Is(err, registry.ErrSessionEnded) && !errors.Is(err, registry.ErrNoNode):
		level = slog.LevelError
	}
	j.log.Log(context.Background(), level, "history was not tidied", "error", err)
}

// isRefusal reports whether a commit certainly changed nothing.
func isRefusal(err error) bool {
	return errors.As(err, new(*registry.OpError))
}

// budget is how much history j may have, given what the other jobs that are led here use.
func (p *Pruner) budget(j *ledJob) load {
	share := shareOf(p.options.Jobs)
	if !j.used.exceeds(share) {
		return share
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	used := make([]load, 0, len(p.jobs))
	for _, other := range p.jobs {
		used = append(used, other.used)
	}
	return widen(share, used)
}
