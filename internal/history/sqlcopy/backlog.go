package sqlcopy

import (
	"cmp"
	"hash/fnv"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/history/query"
)

// A Backlog is the batches of one job that the archive does not have yet. Its lock
// is never held across I/O, so a database that hangs delays no pruning.
type Backlog struct {
	copier  *Copier
	reader  query.Reader
	log     *slog.Logger
	relist  func()
	closed  atomic.Bool
	ofTasks atomic.Bool
	failure atomic.Pointer[error] // nil while the archive takes this job's outcomes

	// These belong to the Copier.
	nextCheck    time.Time
	checkEvery   time.Duration
	checkedTasks bool // an empty history does not tell which kind of job it is

	mu       sync.Mutex
	archived map[uint64]bool // by id; nil until the first listing
	waiting  []history.Batch // oldest first
	foreign  history.Period
}

// Backlog starts copying a job's history. It calls relist, which must not block, when it needs an Update.
func (c *Copier) Backlog(reader query.Reader, relist func()) *Backlog {
	return &Backlog{copier: c, reader: reader, relist: relist, log: c.log.With("job", reader.Job)}
}

// Close stops the copying.
func (l *Backlog) Close() { l.closed.Store(true) }

// Update takes a listing.
func (l *Backlog) Update(batches []history.Batch, mark *history.Bookmark) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ofTasks.Store(history.OfTasks(batches))
	// Where the bookmark cannot be trusted, all is copied again, which does no harm.
	first := l.archived == nil
	inherited := first && sum(batches, mark) == mark.Sum
	archived := make(map[uint64]bool, len(batches))
	l.waiting, l.foreign = nil, l.foreign.Join(mark.Foreign)
	for i := range batches {
		b := &batches[i]
		if id := id(b); l.archived[id] || b.Is(history.Archived) || inherited && b.Written.To <= mark.Archived {
			archived[id] = true
		} else {
			l.waiting = append(l.waiting, *b)
		}
	}
	l.archived = archived
	if first || len(l.waiting) > 0 {
		l.copier.queue.Push(l, 0)
	}
}

// IsArchived reports whether the archive has a batch.
func (l *Backlog) IsArchived(b *history.Batch) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return b.Is(history.Archived) || l.archived[id(b)]
}

// Stuck returns why outcomes are waiting for the archive, or nil if it is taking them or none waits.
func (l *Backlog) Stuck() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := cmp.Or(l.failure.Load(), l.copier.outage.Load()); err != nil && len(l.waiting) > 0 {
		return *err
	}
	return nil
}

// Note brings the bookmark's Archived, Sum and Foreign up to date. Archived stays a whole
// minute or more behind, clear of batches that are still on their way, and so seldom moves.
func (l *Backlog) Note(batches []history.Batch, mark *history.Bookmark) {
	const minute = 60_000
	mark.Archived = 0
	for i := range batches {
		mark.Archived = max(0, batches[i].Written.To/minute*minute-minute)
		if !l.IsArchived(&batches[i]) {
			break
		}
	}
	mark.Sum = sum(batches, mark)
	l.mu.Lock()
	defer l.mu.Unlock()
	mark.Foreign = mark.Foreign.Join(l.foreign)
}

// next returns the oldest waiting batches, as many as make one transaction.
func (l *Backlog) next() []history.Batch {
	const mostNodes, mostBytes = 256, 256 << 10
	l.mu.Lock()
	defer l.mu.Unlock()
	n := 0
	for bytes := int64(0); n < min(len(l.waiting), mostNodes) && bytes <= mostBytes; n++ {
		bytes += l.waiting[n].Bytes
	}
	return slices.Clone(l.waiting[:n])
}

// done notes that batches are archived, and reports whether others still wait.
func (l *Backlog) done(batches []history.Batch) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range batches {
		l.archived[id(&batches[i])] = true
	}
	l.waiting = slices.DeleteFunc(l.waiting, func(b history.Batch) bool { return l.archived[id(&b)] })
	return len(l.waiting) > 0
}

// id stands in for a batch's name, since a great many must be remembered.
func id(b *history.Batch) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(b.Name)) // never fails
	return hash.Sum64()
}

func sum(batches []history.Batch, mark *history.Bookmark) (sum uint64) {
	for i := range batches {
		if batches[i].Written.To <= mark.Archived {
			sum += id(&batches[i])
		}
	}
	return sum
}
