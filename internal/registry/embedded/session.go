package embedded

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/shardcar/shardcar/internal/registry"
)

// sessionTimeout is nominal: a session cannot lose touch with its own process.
const sessionTimeout = 15 * time.Second

type session struct {
	registry *Registry
	id       int64
	notify   func(registry.Event)

	watches    map[registry.Event]struct{} // guarded by registry.mu
	ephemerals map[string]struct{}         // guarded like registry.nodes
	ended      bool                        // likewise
}

func (s *session) ID() int64              { return s.id }
func (s *session) Timeout() time.Duration { return sessionTimeout }

func (s *session) Get(ctx context.Context, path string, watch bool) (registry.Node, error) {
	r := s.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := s.usable(ctx); err != nil {
		return registry.Node{}, err
	}
	if watch {
		s.watches[registry.Event{Kind: registry.NodeChanged, Path: path}] = struct{}{}
	}
	n := r.nodes[path]
	if n == nil {
		return registry.Node{}, registry.ErrNoNode
	}
	if n.inFile {
		return r.file.read(path)
	}
	return n.Node, nil
}

func (s *session) Children(ctx context.Context, path string, watch bool) ([]string, error) {
	r := s.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := s.usable(ctx); err != nil {
		return nil, err
	}
	n := r.nodes[path]
	if n == nil {
		return nil, registry.ErrNoNode
	}
	if watch {
		s.watches[registry.Event{Kind: registry.ChildrenChanged, Path: path}] = struct{}{}
	}
	// Sorted, so that a seeded simulation repeats; backwards, so that a caller
	// who counts on an order finds out here rather than on ZooKeeper.
	names := slices.Sorted(maps.Keys(n.children))
	slices.Reverse(names)
	return names, nil
}

func (s *session) Commit(ctx context.Context, ops ...registry.Op) (time.Time, error) {
	if err := ctx.Err(); err != nil {
		return time.Time{}, err
	}
	if err := cmp.Or(registry.CheckSize(ops, 0), registry.CheckKeys(ops)); err != nil {
		return time.Time{}, err
	}
	if err := s.registry.commit(s, ops); err != nil {
		return time.Time{}, err
	}
	if slices.ContainsFunc(ops, func(op registry.Op) bool { return op.Kind == registry.OpSet }) {
		return time.UnixMilli(time.Now().UnixMilli()), nil // as coarse as ZooKeeper's
	}
	return time.Time{}, nil
}

func (s *session) Close() {
	r := s.registry
	defer r.exclusively()()
	if s.ended {
		return
	}
	s.ended = true
	r.forget(s)
	for _, path := range slices.Sorted(maps.Keys(s.ephemerals)) {
		r.remove(path)
	}
}

func (s *session) usable(ctx context.Context) error {
	if s.ended {
		return registry.ErrSessionEnded
	}
	return ctx.Err()
}
