package coord

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardcar/shardcar/internal/registry"
)

const (
	// resendWait spaces out attempts while the registry is out of reach.
	resendWait = 50 * time.Millisecond
	// unwritableFor is how long a refusal to write counts. A job with work to do tries again sooner.
	unwritableFor = 3 * time.Second
)

// errInDoubt marks a refusal that followed a lost reply: the transaction may be
// conflicting with itself.
var errInDoubt = errors.New("an earlier reply was lost")

// A commit is one caller's transaction. It must hold a write that cannot
// succeed twice, which makes it safe to send again.
type commit struct {
	ctx  context.Context
	ops  []registry.Op
	done chan error
}

// A committer gathers what all jobs write while one transaction is under way, to send it as the next.
type committer struct {
	session context.Context
	conn    registry.Session
	wake    chan struct{}
	serial  atomic.Uint64 // names history nodes and the rows of tallies
	tallies tallyWrites

	mu        sync.Mutex
	waiting   []*commit
	refusal   error // the last registry.ErrUnwritable
	refusedAt time.Time
}

// commit applies ops, and does not give up while the session and ctx last.
func (q *committer) commit(ctx context.Context, ops ...registry.Op) error {
	c := &commit{ctx, ops, make(chan error, 1)}
	q.mu.Lock()
	q.waiting = append(q.waiting, c)
	q.mu.Unlock()
	signal(q.wake)
	select {
	case err := <-c.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-q.session.Done():
		return registry.ErrSessionEnded
	}
}

// commitUntilCertain is commit for ops that do no harm if they are repeated. It never
// returns errInDoubt, so a refusal concerns these ops and not those of another job.
func (q *committer) commitUntilCertain(ctx context.Context, ops ...registry.Op) error {
	for {
		if err := q.commit(ctx, ops...); !errors.Is(err, errInDoubt) {
			return err
		}
	}
}

// direct makes one attempt, without waiting for a turn.
func (q *committer) direct(ctx context.Context, ops ...registry.Op) (time.Time, error) {
	at, err := q.conn.Commit(ctx, ops...)
	if errors.Is(err, registry.ErrUnwritable) {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.refusal, q.refusedAt = err, time.Now()
	}
	return at, err
}

// unwritable goes by time, since a small write may succeed while the one that matters does not.
func (q *committer) unwritable() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if time.Since(q.refusedAt) > unwritableFor {
		return nil
	}
	return q.refusal
}

// take removes as many commits as fit one transaction.
func (q *committer) take() []*commit {
	q.mu.Lock()
	defer q.mu.Unlock()
	n, size := 0, 0
	for ; n < len(q.waiting); n++ {
		size += registry.Size(q.waiting[n].ops...)
		if n > 0 && size > registry.MaxCommit {
			break
		}
	}
	batch := slices.Clone(q.waiting[:n])
	q.waiting = slices.Delete(q.waiting, 0, n)
	return batch
}

func (q *committer) run() {
	for {
		select {
		case <-q.session.Done():
			return
		case <-q.wake:
		}
		for batch := q.take(); len(batch) > 0; batch = q.take() {
			q.send(batch)
		}
	}
}

// send commits a batch, and answers each of its callers.
func (q *committer) send(batch []*commit) {
	inDoubt := false
	for {
		batch = slices.DeleteFunc(batch, func(c *commit) bool { return c.ctx.Err() != nil })
		if len(batch) == 0 {
			return
		}
		parts := make([][]registry.Op, len(batch))
		for i, c := range batch {
			parts[i] = c.ops
		}
		_, err := q.direct(q.session, slices.Concat(parts...)...)
		switch refusal, _ := errors.AsType[*registry.OpError](err); {
		case errors.Is(err, registry.ErrDisconnected):
			inDoubt = true
			select {
			case <-time.After(resendWait):
				continue
			case <-q.session.Done():
				return
			}
		case q.session.Err() != nil && err != nil:
			return
		case inDoubt && (refusal != nil || errors.Is(err, registry.ErrUnwritable)):
			err = errors.Join(errInDoubt, err)
		case refusal != nil:
			q.sendOthers(batch, refusal)
			return
		}
		for _, c := range batch {
			c.done <- err
		}
		return
	}
}

// sendOthers fails the one commit that was refused. The rest go in two halves,
// so that many conflicts in one batch do not cost its square.
func (q *committer) sendOthers(batch []*commit, refusal *registry.OpError) {
	i, index := 0, refusal.Index
	for ; i < len(batch)-1 && index >= len(batch[i].ops); i++ {
		index -= len(batch[i].ops)
	}
	batch[i].done <- &registry.OpError{Index: index, Path: refusal.Path, Err: refusal.Err}
	rest := slices.Delete(batch, i, i+1)
	half := max(i, len(rest)/2)
	q.send(rest[:half:half])
	q.send(rest[half:])
}

// isRefusal reports whether a transaction failed on the state of a node.
func isRefusal(err error) bool {
	return errors.Is(err, registry.ErrBadVersion) || errors.Is(err, registry.ErrNoNode) ||
		errors.Is(err, registry.ErrNodeExists) || errors.Is(err, registry.ErrNotEmpty) || errors.Is(err, errInDoubt)
}
