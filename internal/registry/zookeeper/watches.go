package zookeeper

import (
	"maps"
	"slices"
	"sync"

	"github.com/shardcar/shardcar/internal/registry"
)

// watches are the events that a session's user waits for, by their full paths.
//
// The library is never told of them. It would keep a channel for every read that
// asked for one, and it restores them after a reconnect in a race with other
// replies (on its lastZxid), which can lose a change. Instead the link sets the
// watch flag on each read of a path listed here; the server keeps one watch per
// path and kind however often it is asked; and the library's callback reports
// all events, asked for or not. The server forgets watches with the connection,
// so a reconnect reports them all, and reading again sets them again.
type watches struct {
	mu     sync.Mutex
	wanted map[registry.Event]*askers
}

// askers counts the reads that one watch rests on.
type askers int

// add must come before the read is sent.
func (w *watches) add(event registry.Event) *askers {
	w.mu.Lock()
	defer w.mu.Unlock()
	a := w.wanted[event]
	if a == nil {
		a = new(askers)
		w.wanted[event] = a
	}
	*a++
	return a
}

// withdraw undoes add for a read that failed, unless the watch has since fired.
func (w *watches) withdraw(event registry.Event, a *askers) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*a--
	if *a == 0 && w.wanted[event] == a {
		delete(w.wanted, event)
	}
}

func (w *watches) has(event registry.Event) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.wanted[event] != nil
}

// take uses up a watch, and reports whether there was one.
func (w *watches) take(event registry.Event) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	found := w.wanted[event] != nil
	delete(w.wanted, event)
	return found
}

func (w *watches) takeAll() []registry.Event {
	w.mu.Lock()
	defer w.mu.Unlock()
	events := slices.Collect(maps.Keys(w.wanted))
	clear(w.wanted)
	return events
}
