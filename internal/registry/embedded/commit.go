package embedded

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/shardcar/shardcar/internal/registry"
)

// A transaction is a Commit on its way through the queue.
type transaction struct {
	session *session
	ops     []registry.Op
	err     error
	done    chan struct{}
}

// commit queues a transaction and waits until it is settled. Whoever gets the
// turn settles the whole queue, so commits that arrive during one sync of the
// file share the next.
func (r *Registry) commit(s *session, ops []registry.Op) error {
	t := &transaction{session: s, ops: ops, done: make(chan struct{})}
	r.mu.Lock()
	r.queue = append(r.queue, t)
	r.mu.Unlock()

	select {
	case <-t.done:
	case r.turn <- struct{}{}:
		r.settleQueue()
		<-r.turn
	}
	return t.err
}

func (r *Registry) settleQueue() {
	r.mu.Lock()
	batch := r.queue
	r.queue = nil
	r.mu.Unlock()

	if !r.settle(batch) && len(batch) > 1 {
		// A transaction that needs no room must not fail because another one does.
		for _, t := range batch {
			r.settle([]*transaction{t})
		}
	}
	for _, t := range batch {
		close(t.done)
	}
}

// settle applies transactions with one write, gives each its result, and
// reports whether the write succeeded.
func (r *Registry) settle(batch []*transaction) bool {
	d := r.newDraft()
	for _, t := range batch {
		if t.session.ended {
			t.err = registry.ErrSessionEnded
			continue
		}
		r.serial++
		t.err = d.add(t.session, r.serial, t.ops)
	}
	if err := r.save(d); err != nil {
		// A refusal is replaced too, since its cause may be a transaction that was not saved.
		for _, t := range batch {
			if !t.session.ended {
				t.err = err
			}
		}
		return false
	}
	r.publish(d)
	return true
}

// save makes the draft's changes to persistent nodes and to rows durable.
func (r *Registry) save(d *draft) error {
	d.rows.release() // a write may have to wait for the file's readers
	var paths []string
	for _, c := range d.changes {
		if c.before.persistent() || c.after.persistent() {
			paths = append(paths, c.path)
		}
	}
	if r.file == nil || len(paths)+len(d.rows.undo) == 0 {
		return nil
	}
	// In order, since bbolt takes quadratic time over keys that are not.
	paths = append(paths, r.unsure...)
	slices.Sort(paths)
	paths = slices.Compact(paths)

	masked := r.masks
	before, after := d.rows.difference(masked)
	r.mask(before)

	err := r.keepInMemory(paths)
	if err == nil {
		err = r.file.write(r.serial, after, paths, func(path string) (registry.Node, bool) {
			e := d.entry(path)
			return e.Node, e.persistent()
		})
	}
	if err == nil {
		r.unsure, d.saved = nil, true
		return nil
	}
	if r.file.serial() == r.serial {
		r.unsure = paths // only the last sync failed, and the next write undoes this one
	} else {
		r.mask(masked)
	}
	if len(r.unsure)+len(r.masks) > 0 {
		return fmt.Errorf("%w: %w", registry.ErrDisconnected, err)
	}
	return fmt.Errorf("%w: %w", registry.ErrUnwritable, err)
}

func (r *Registry) mask(rows []row) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.masks = rows
}

// keepInMemory brings published values into memory before the file's copies are
// overwritten, for readers to see until the new ones are published.
func (r *Registry) keepInMemory(paths []string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, path := range paths {
		if n := r.nodes[path]; n != nil && n.inFile {
			stored, err := r.file.read(path)
			if err != nil {
				return err
			}
			n.Data, n.inFile = stored.Data, false
		}
	}
	return nil
}

// publish shows a saved draft to readers, all at once.
func (r *Registry) publish(d *draft) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if d.saved {
		r.masks = nil
	}
	if r.rows != nil {
		d.rows.applyTo(r.rows)
	}
	for _, c := range d.changes {
		if !c.after.exists {
			r.remove(c.path)
			continue
		}
		n := r.put(c.path, c.after.state)
		n.inFile = r.file != nil && c.after.persistent()
		if n.inFile {
			n.Data = nil
		} else {
			n.Data = bytes.Clone(n.Data)
		}
	}
}
