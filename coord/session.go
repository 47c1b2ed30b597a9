package coord

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/history/prune"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// Options configure a Session.
type Options struct {
	Registry  registry.Registry
	Namespace string
	Instance  string
	MaxSkew   time.Duration    // zero: trust the wall clock
	Wall      func() time.Time // the wall clock
	Pruner    *prune.Pruner    // looks after the history of the jobs that the session leads
	Archive   history.Archive  // may be nil
	Log       *slog.Logger
	// SmallRegistry is set for one that holds everything in memory, and so fewer tasks.
	SmallRegistry bool
}

// A Session is one instance's presence in the registry, shared by all its jobs.
// It is safe for concurrent use.
type Session struct {
	Lease *Lease
	Clock *Clock

	shared
	// origin tells one making of the namespace from another, and so a registry that
	// lost its data from one where a job was removed. It is empty if shardcar did not make it.
	origin       string
	disconnected atomic.Bool
	lostTouch    atomic.Int64 // when it last was, as a job.Time

	ctx     context.Context // ends with the session
	end     context.CancelFunc
	workers sync.WaitGroup
}

// shared is what a session's views use of it.
type shared struct {
	opts    Options
	conn    registry.Session
	id      string // the member id: name and session
	ns      namespace
	commits *committer
	router  *router
	leads   atomic.Int64 // how many jobs
}

// Open waits for a session. The caller must Close it.
func Open(ctx context.Context, opts Options) (*Session, error) {
	s := &Session{shared: shared{opts: opts, ns: namespace("/" + opts.Namespace)}, Clock: &Clock{wall: opts.Wall, maxSkew: opts.MaxSkew}}
	s.ctx, s.end = context.WithCancel(context.WithoutCancel(ctx))
	s.router = &router{ns: s.ns, pruner: opts.Pruner, inbox: make(chan struct{}, 1), hints: map[string]*hints{}}
	s.router.kept.reconcile = make(chan struct{}, 1)
	s.Lease = &Lease{session: s.ctx, endSession: s.end, clock: s.Clock, wake: s.router.wakeAll, log: opts.Log, renewNow: make(chan struct{}, 1)}
	var err error
	if s.conn, err = opts.Registry.Connect(ctx, s.notify); err != nil {
		s.end()
		return nil, err
	}
	s.id = fmt.Sprintf("%s%s%016x", opts.Instance, job.IDSeparator, uint64(s.conn.ID())) //nolint:gosec // only a name
	s.commits = &committer{session: s.ctx, conn: s.conn, wake: make(chan struct{}, 1)}
	if err := s.announce(ctx); err != nil {
		s.Close()
		return nil, fmt.Errorf("register in namespace %q: %w", opts.Namespace, err)
	}
	s.workers.Go(s.Lease.keep)
	s.workers.Go(s.commits.run)
	s.workers.Go(func() { s.router.kept.run(s.ctx) })
	return s, nil
}

// announce creates the session's node. Being a write, it also brings the
// session's reads up to date with everything that happened before.
func (s *Session) announce(ctx context.Context) error {
	node := s.ns.session(s.id)
	ops := []registry.Op{registry.CreateEphemeral(node, nil), registry.Set(node, []byte(s.id), 0)}
	sent := time.Now()
	at, err := s.conn.Commit(ctx, ops...)
	if errors.Is(err, registry.ErrNoNode) {
		origin := fmt.Appendf(nil, "made by %s at %s", s.id, job.At(s.opts.Wall()))
		if _, err = s.conn.Commit(ctx, registry.Create(string(s.ns), origin)); err == nil || errors.Is(err, registry.ErrNodeExists) {
			sent = time.Now()
			at, err = s.conn.Commit(ctx, ops...)
		}
	}
	if err != nil {
		return err
	}
	s.Lease.start(s.conn.Timeout(), sent, at, func(ctx context.Context) (time.Time, error) {
		return s.commits.direct(ctx, registry.Set(node, []byte(s.id), registry.AnyVersion))
	})
	got, err := s.conn.Get(ctx, string(s.ns), false)
	s.origin = string(got.Data)
	if strings.HasPrefix(s.origin, restoring) {
		return errRestoring
	}
	return err
}

// Close ends the session, which hands its shards and its leadership over.
func (s *Session) Close() {
	s.end()
	s.conn.Close()
	s.workers.Wait()
}

// ID is the session's id as a member of a job and as the holder of a call.
func (s *Session) ID() string { return s.id }

// Timeout is the negotiated session timeout.
func (s *Session) Timeout() time.Duration { return s.conn.Timeout() }

// Done is closed when the session has ended.
func (s *Session) Done() <-chan struct{} { return s.ctx.Done() }

// Connected reports whether the registry is in reach, as far as is known.
func (s *Session) Connected() bool { return !s.disconnected.Load() && s.ctx.Err() == nil }

// Unwritable says why the registry has just been refusing writes, or is nil.
func (s *Session) Unwritable() error { return s.commits.unwritable() }

// Reconcile makes every watching view read the nodes that it acts on again, whatever
// the watches said, and every kept view all that it has. It does not wait for that.
func (s *Session) Reconcile() {
	s.router.hintAll(routine)
	signal(s.router.kept.reconcile)
}

// Inspect returns a view of a job that is read once and not kept up to date.
func (s *Session) Inspect(name string) *View { return newView(&s.shared, name, nil) }

// notify runs on the connection's goroutine, and so only takes notes.
func (s *Session) notify(event registry.Event) {
	switch event.Kind {
	case registry.NodeChanged, registry.ChildrenChanged:
		s.router.route(event.Path)
	case registry.Reconnected:
		s.router.kept.jobs.Clear() // watches may have been lost
		s.disconnected.Store(false)
		s.Lease.reconnected()
		s.router.hintAll(everything)
	case registry.Disconnected, registry.Ended:
		if !s.disconnected.Swap(true) {
			s.lostTouch.Store(int64(job.At(s.opts.Wall())))
		}
		if event.Kind == registry.Ended {
			s.end()
		}
	}
}
