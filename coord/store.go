package coord

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// What the value of a namespace's node begins with until its restore has finished, and afterwards.
const (
	restoring = "being restored"
	restored  = "restored"
)

// Restored reports whether a restore made the session's namespace.
func (s *Session) Restored() bool { return strings.HasPrefix(s.origin, restored) }

var errRestoring = errors.New("its restore has not finished; if that was interrupted, run shardcar restore again")

// A Store is a namespace as export and restore see it. It is no instance, and so keeps nobody from being alone.
type Store struct {
	shared
	stop context.CancelFunc
	done chan struct{}
}

// OpenStore waits for a session. It uses Registry, Namespace, SmallRegistry and Wall of opts. The caller must Close it.
func OpenStore(ctx context.Context, opts Options) (*Store, error) {
	conn, err := opts.Registry.Connect(ctx, func(registry.Event) {})
	if err != nil {
		return nil, err
	}
	s := &Store{shared: shared{opts: opts, conn: conn, ns: namespace("/" + opts.Namespace)}, done: make(chan struct{})}
	s.commits = &committer{conn: conn, wake: make(chan struct{}, 1)}
	s.commits.session, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(s.done)
		s.commits.run()
	}()
	return s, nil
}

// Close ends the session.
func (s *Store) Close() {
	s.stop()
	s.conn.Close()
	<-s.done
}

// readNamespace reads the namespace's own node, after a write that brings the session's reads up to date.
func (s *Store) readNamespace(ctx context.Context) (registry.Node, error) {
	if _, err := s.conn.Commit(ctx, registry.Check(string(s.ns), registry.AnyVersion)); err != nil {
		return registry.Node{}, err
	}
	return s.conn.Get(ctx, string(s.ns), false)
}

// requireNoInstance fails if some instance has a session in the namespace.
func (s *Store) requireNoInstance(ctx context.Context) error {
	if _, err := s.readNamespace(ctx); err != nil {
		return err
	}
	sessions, err := Namespace{&s.shared}.sessions(ctx)
	var names []string
	for _, name := range sessions {
		switch got, err := s.conn.Get(ctx, string(s.ns)+"/"+name, false); {
		case err == nil:
			names = append(names, job.NameOf(string(got.Data)))
		case !errors.Is(err, registry.ErrNoNode):
			return err
		}
	}
	slices.Sort(names)
	if len(names) > 0 {
		return fmt.Errorf("these instances are live in it: %s; stop them first, and if one was killed, wait for its session to time out", strings.Join(names, ", "))
	}
	return err
}

// relative is a path as an export has it.
func (n namespace) relative(path string) string { return path[len(n)+1:] }
