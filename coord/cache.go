package coord

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/shardcar/shardcar/internal/registry"
)

// maxReads bounds the reads that one job has in flight.
const maxReads = 64

// A reader fills the cached nodes of one view.
type reader struct {
	conn    registry.Session
	watches bool
	// wentBack is set once a node has been read at a lower version than before.
	// Reads never go backwards, so the registry has been restored from a backup.
	wentBack atomic.Bool
}

// A node is a cached value.
type node[T any] struct {
	value *T // the last that could be decoded
	stamp
	fresh   bool // nothing is known to have changed it
	watched bool
	damage  error
}

// A stamp tells one value of a node from another.
type stamp struct {
	created int64
	version int32
}

// after reports whether s is a later value of the same node than got.
func (s stamp) after(got *registry.Node) bool {
	return s.created == got.Created && s.version > got.Version
}

// A dir is a cached list of nodes.
type dir[T any] struct {
	nodes  map[string]*node[T]
	fresh  bool  // nothing is known to have changed the list
	damage error // of the list

	// These sum up the nodes.
	unread     bool  // some node is not fresh
	nodeDamage error // of the damaged node with the first name
}

func (n *node[T]) forget() { n.fresh, n.watched = false, false }

// wrote takes note of the view's own versioned write.
func (n *node[T]) wrote(value *T) {
	n.value = value
	n.version++
}

func (n *node[T]) read(ctx context.Context, r *reader, path string, watch bool, parse func([]byte) (*T, error)) error {
	got, err := r.conn.Get(ctx, path, watch && r.watches)
	switch {
	case errors.Is(err, registry.ErrNoNode):
		n.damage = damaged(path, fmt.Errorf("%w; restore it, or remove the job with force", registry.ErrNoNode))
	case err != nil:
		return fmt.Errorf("read %s: %w", path, err)
	case n.value != nil && n.damage == nil && n.stamp == stamp{got.Created, got.Version}:
	default:
		if n.value != nil && n.after(&got) {
			r.wentBack.Store(true)
		}
		n.stamp, n.damage = stamp{got.Created, got.Version}, nil
		if value, err := parse(got.Data); err != nil {
			n.damage = damaged(path, err)
		} else {
			n.value = value
		}
	}
	n.fresh, n.watched = true, n.watched || watch
	return nil
}

// readOptional is read for a node that need not exist. Its value is then nil.
func (n *node[T]) readOptional(ctx context.Context, r *reader, path string, watch bool, parse func([]byte) (*T, error)) error {
	err := n.read(ctx, r, path, watch, parse)
	if errors.Is(n.damage, registry.ErrNoNode) {
		n.value, n.damage = nil, nil
	}
	return err
}

// forget takes a child's name, an empty one for the list, or everything.
func (d *dir[T]) forget(child string) {
	d.fresh = d.fresh && child != "" && child != everything
	if n := d.nodes[child]; n != nil {
		n.forget()
		d.unread = true
	} else if child == everything {
		d.forgetNodes()
	}
}

func (d *dir[T]) forgetNodes() {
	for _, n := range d.nodes {
		n.forget()
		d.unread = true
	}
}

func (d *dir[T]) stale() bool { return !d.fresh || d.unread }

func (d *dir[T]) firstDamage() error { return cmp.Or(d.damage, d.nodeDamage) }

// sumUp must follow every read, so that stale and firstDamage need not look at each node.
func (d *dir[T]) sumUp() {
	first := ""
	d.unread, d.nodeDamage = false, nil
	for name, n := range d.nodes {
		d.unread = d.unread || !n.fresh
		if n.damage != nil && (first == "" || name < first) {
			first, d.nodeDamage = name, n.damage
		}
	}
}

func (d *dir[T]) read(ctx context.Context, r *reader, path string, parse func([]byte) (*T, error)) error {
	if !d.fresh {
		if err := d.list(ctx, r, path, true, func(children []string) []string { return children }); err != nil {
			return err
		}
	}
	stale := slices.DeleteFunc(slices.Sorted(maps.Keys(d.nodes)), func(child string) bool { return d.nodes[child].fresh })
	err := readEach(stale, func(child string) error {
		return d.nodes[child].read(ctx, r, path+"/"+child, true, parse)
	})
	maps.DeleteFunc(d.nodes, func(_ string, n *node[T]) bool { return errors.Is(n.damage, registry.ErrNoNode) })
	d.sumUp()
	return err
}

// list keeps a node for each of the children that choose returns.
func (d *dir[T]) list(ctx context.Context, r *reader, path string, watch bool, choose func([]string) []string) error {
	children, err := r.conn.Children(ctx, path, watch && r.watches)
	d.damage = nil
	if errors.Is(err, registry.ErrNoNode) {
		d.damage = damaged(path, err)
	} else if err != nil {
		return fmt.Errorf("list %s: %w", path, err)
	}
	children = choose(children)
	nodes := make(map[string]*node[T], len(children))
	for _, child := range children {
		if nodes[child] = d.nodes[child]; nodes[child] == nil {
			nodes[child] = &node[T]{}
		}
	}
	d.nodes, d.fresh = nodes, true
	d.sumUp()
	return nil
}

// readEach pipelines reads.
func readEach[T any](keys []T, read func(T) error) error {
	if len(keys) == 1 {
		return read(keys[0])
	}
	var group errgroup.Group
	lanes := min(len(keys), maxReads)
	for lane := range lanes {
		group.Go(func() error {
			for i := lane; i < len(keys); i += lanes {
				if err := read(keys[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
