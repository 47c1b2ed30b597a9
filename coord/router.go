package coord

import (
	"strings"
	"sync"

	"github.com/shardcar/shardcar/internal/history/prune"
)

// Beside the names of nodes, what a hint can be.
const (
	everything = "*"
	routine    = "?" // nothing is known to have changed
	sessions   = sessionPrefix
)

// A router hands the registry's events to the views that watch.
type router struct {
	ns     namespace
	pruner *prune.Pruner
	inbox  chan struct{}
	kept   keptViews

	mu    sync.RWMutex
	hints map[string]*hints // by job
}

// hints are the nodes of one job that may have changed, relative to the job's own.
type hints struct {
	wake func() // must not block

	mu    sync.Mutex
	nodes map[string]struct{}
}

func (r *router) watch(name string, wake func()) *hints {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hints[name] = &hints{wake: wake}
	return r.hints[name]
}

func (r *router) unwatch(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.hints, name)
}

// jobs is how many are watched.
func (r *router) jobs() int {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return len(r.hints)
}

func (r *router) route(path string) {
	name, node, _ := strings.Cut(strings.TrimPrefix(path, string(r.ns)+"/"), "/")
	r.kept.changed(name, node)
	switch {
	case strings.HasPrefix(name, sessionPrefix):
		r.hintAll(sessions)
	case name == inboxNode:
		signal(r.inbox)
	case node == historyNode:
		r.pruner.Changed(name)
	default:
		r.mu.RLock()
		defer r.mu.RUnlock()
		if h := r.hints[name]; h != nil {
			h.add(node)
		}
	}
}

func (r *router) hintAll(node string) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for name, h := range r.hints {
		h.add(node)
		if node == everything || node == routine {
			r.pruner.Changed(name)
		}
	}
}

func (r *router) wakeAll() {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, h := range r.hints {
		h.wake()
	}
}

func (h *hints) add(node string) {
	h.mu.Lock()
	if h.nodes == nil {
		h.nodes = map[string]struct{}{}
	}
	h.nodes[node] = struct{}{}
	h.mu.Unlock()
	h.wake()
}

// take empties the hints. A view that does not watch has none.
func (h *hints) take() (nodes map[string]struct{}) {
	if h != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		nodes, h.nodes = h.nodes, nil
	}
	return nodes
}
