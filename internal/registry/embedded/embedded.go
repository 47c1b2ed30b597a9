// Package embedded is the registry of a single process: ZooKeeper's data model
// over a bbolt file, or over nothing at all.
//
// The shape of the tree lives in memory; the values of persistent nodes live in
// the file alone, and so do the keys and values of rows. A commit is drafted
// aside, written, and only then published, so readers never see what a crash
// could take back and never wait for a sync. The package starts no goroutines.
package embedded

import (
	"context"
	"errors"
	"path"
	"slices"
	"sync"

	"github.com/google/btree"

	"github.com/shardcar/shardcar/internal/registry"
)

var errClosed = errors.New("the embedded registry is closed")

// A Registry holds one tree of nodes and the sessions on it.
type Registry struct {
	// turn is held by the one goroutine that may change nodes, rows, serial, unsure or
	// the file. It takes mu as well to change nodes and rows, and reads them without.
	turn   chan struct{}
	file   *file    // nil in memory
	serial int64    // the last number given to a session or a transaction
	unsure []string // paths of a write that failed after it had reached the file

	mu    sync.Mutex
	nodes map[string]*node
	rows  *btree.BTreeG[row] // nil if there is a file
	// masks are the published states of the rows that the file holds, or may soon
	// hold, in a state that is not published. They are sorted, and never changed in place.
	masks    []row
	sessions []*session
	queue    []*transaction // waiting for a turn
	closed   bool
}

// A node is a published state and its place in the tree.
type node struct {
	state
	inFile   bool // the data is in the file, not in state
	children map[string]struct{}
}

// A state is what a transaction can change about a node.
type state struct {
	registry.Node
	owner *session // nil if persistent
}

// InMemory returns an empty registry that forgets everything with its process.
// It does no I/O, so it runs under testing/synctest.
func InMemory() *Registry {
	const degree = 16
	r := newRegistry()
	r.rows = btree.NewG(degree, func(a, b row) bool { return a.path < b.path })
	return r
}

func newRegistry() *Registry {
	return &Registry{turn: make(chan struct{}, 1), nodes: map[string]*node{"/": {}}}
}

// Open returns the registry kept in dir, creating both if need be. One process
// at a time can have it open.
func Open(dir string) (*Registry, error) {
	r := newRegistry()
	var err error
	r.file, r.serial, err = openFile(dir, func(name string, n registry.Node) bool {
		if r.nodes[path.Dir(name)] == nil {
			return false
		}
		r.put(name, state{Node: n}).inFile = true
		return true
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Connect implements registry.Registry.
func (r *Registry) Connect(ctx context.Context, notify func(registry.Event)) (registry.Session, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	defer r.exclusively()()
	if r.closed {
		return nil, errClosed
	}
	r.serial++
	s := &session{
		registry: r, id: r.serial, notify: notify,
		watches: map[registry.Event]struct{}{}, ephemerals: map[string]struct{}{},
	}
	r.sessions = append(r.sessions, s)
	return s, nil
}

// Close ends every session, reporting Ended to each, and releases the file.
func (r *Registry) Close() error {
	defer r.exclusively()()
	r.closed = true
	for _, s := range r.sessions {
		s.ended = true
		s.notify(registry.Event{Kind: registry.Ended})
	}
	r.sessions = nil
	if r.file == nil {
		return nil
	}
	return r.file.close()
}

// exclusively shuts out readers and writers until release is called.
func (r *Registry) exclusively() (release func()) {
	r.turn <- struct{}{}
	r.mu.Lock()
	return func() {
		r.mu.Unlock()
		<-r.turn
	}
}

// put creates or replaces a node whose parent exists, and reports it.
func (r *Registry) put(name string, st state) *node {
	n := r.nodes[name]
	r.report(registry.NodeChanged, name)
	if n == nil {
		n = &node{}
		r.nodes[name] = n
		parent := r.nodes[path.Dir(name)]
		if parent.children == nil {
			parent.children = map[string]struct{}{}
		}
		parent.children[path.Base(name)] = struct{}{}
		if st.owner != nil {
			st.owner.ephemerals[name] = struct{}{}
		}
		r.report(registry.ChildrenChanged, path.Dir(name))
	}
	n.state = st
	return n
}

// remove deletes a childless node, and reports it.
func (r *Registry) remove(name string) {
	if owner := r.nodes[name].owner; owner != nil {
		delete(owner.ephemerals, name)
	}
	delete(r.nodes, name)
	delete(r.nodes[path.Dir(name)].children, path.Base(name))
	r.report(registry.NodeChanged, name)
	r.report(registry.ChildrenChanged, name)
	r.report(registry.ChildrenChanged, path.Dir(name))
}

// report uses up the watches that wait for an event.
func (r *Registry) report(kind registry.EventKind, name string) {
	event := registry.Event{Kind: kind, Path: name}
	for _, s := range r.sessions {
		if _, ok := s.watches[event]; ok {
			delete(s.watches, event)
			s.notify(event)
		}
	}
}

// forget takes a session off the list of those that hear of changes.
func (r *Registry) forget(s *session) {
	r.sessions = slices.DeleteFunc(r.sessions, func(other *session) bool { return other == s })
}
