package zookeeper

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/shardcar/shardcar/internal/registry"
)

func (s *session) Scan(ctx context.Context, t *registry.Table, r registry.Range, limit int) ([]string, error) {
	w := &walk{session: s, table: t, wanted: r, limit: max(0, limit)}
	if err := w.run(ctx); err != nil {
		return nil, err
	}
	w.keepLeast()
	return w.keys, nil
}

func (s *session) Count(ctx context.Context, t *registry.Table, r registry.Range) (int, error) {
	w := &walk{session: s, table: t, wanted: r, limit: math.MaxInt, counting: true}
	if err := w.run(ctx); err != nil {
		return 0, err
	}
	return w.count, nil
}

// A walk visits the buckets that can hold keys of a range.
type walk struct {
	session  *session
	table    *registry.Table
	wanted   registry.Range
	limit    int
	counting bool

	mu    sync.Mutex
	keys  []string // unless counting
	count int
}

// A bucket is a node that has rows, or other buckets, for children.
type bucket struct {
	path   string
	prefix string // of all the keys under it
	depth  int    // 0 for the table's own node
}

func (w *walk) run(ctx context.Context) error {
	if w.table.Spread {
		return w.spread(ctx)
	}
	// Every key of the range begins with what its ends share.
	start := bucket{path: w.table.Path}
	for _, length := range w.table.Levels {
		end := len(start.prefix) + length
		if len(w.wanted.After) < end || !strings.HasPrefix(w.wanted.Before, w.wanted.After[:end]) {
			break
		}
		start = start.child(w.wanted.After[len(start.prefix):end])
	}
	if !(&registry.Table{Levels: []int{len(start.prefix)}}).Allows(start.prefix + "0") {
		return nil // no key begins so, and it may not be a path
	}
	return w.inOrder(ctx, []bucket{start})
}

func (b bucket) child(name string) bucket {
	return bucket{b.path + "/" + name, b.prefix + name, b.depth + 1}
}

// inOrder visits sorted buckets of one depth until it has enough keys. It reads
// more of them at a time the longer that takes.
func (w *walk) inOrder(ctx context.Context, buckets []bucket) error {
	width := 1
	if w.counting {
		width = maxPipelined
	}
	for ; len(buckets) > 0 && len(w.keys) < w.limit; width = min(2*width, maxPipelined) {
		now := buckets[:min(width, len(buckets), w.limit-len(w.keys))]
		buckets = buckets[len(now):]
		if now[0].depth == len(w.table.Levels) {
			if err := pipeline(ctx, len(now), func(ctx context.Context, i int) error { return w.takeRows(ctx, now[i]) }); err != nil {
				return err
			}
			continue
		}
		inner := make([][]bucket, len(now))
		err := pipeline(ctx, len(now), func(ctx context.Context, i int) (err error) {
			inner[i], err = w.bucketsIn(ctx, now[i])
			return err
		})
		if err == nil {
			err = w.inOrder(ctx, slices.Concat(inner...))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) spread(ctx context.Context) error {
	names, err := w.list(ctx, bucket{path: w.table.Path})
	if err != nil {
		return err
	}
	return pipeline(ctx, len(names), func(ctx context.Context, i int) error {
		return w.takeRows(ctx, bucket{path: w.table.Path + "/" + names[i], depth: 1})
	})
}

// bucketsIn lists, in order, the children of b that overlap the range.
func (w *walk) bucketsIn(ctx context.Context, b bucket) (inner []bucket, err error) {
	names, err := w.list(ctx, b)
	slices.Sort(names)
	for _, name := range names {
		keys := registry.Prefix(b.prefix + name)
		if keys.Before > w.wanted.After && (w.wanted.Before == "" || keys.After < w.wanted.Before) {
			inner = append(inner, b.child(name))
		}
	}
	return inner, err
}

// takeRows takes the wanted rows of an innermost bucket.
func (w *walk) takeRows(ctx context.Context, b bucket) error {
	all := registry.Prefix(b.prefix)
	if w.counting && w.wanted.After <= all.After && (w.wanted.Before == "" || w.wanted.Before >= all.Before) {
		stat, err := w.session.stat(ctx, b.path)
		if stat != nil {
			w.take(nil, int(stat.NumChildren))
		}
		return err
	}
	names, err := w.list(ctx, b)
	keys := names[:0]
	for _, name := range names {
		if key := b.prefix + name; w.wanted.Has(key) {
			keys = append(keys, key)
		}
	}
	w.take(keys, len(keys))
	return err
}

func (w *walk) take(keys []string, count int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.count += count
	if w.counting {
		return
	}
	w.keys = append(w.keys, keys...)
	if len(w.keys)/2 > w.limit {
		w.keepLeast()
	}
}

func (w *walk) keepLeast() {
	slices.Sort(w.keys)
	w.keys = w.keys[:min(len(w.keys), w.limit)]
}

// list gives the children of a bucket, which has none if it is missing.
func (w *walk) list(ctx context.Context, b bucket) ([]string, error) {
	names, err := w.session.Children(ctx, b.path, false)
	if errors.Is(err, registry.ErrNoNode) {
		return nil, nil
	}
	if err == nil && len(names) == 0 && !w.table.Spread {
		w.session.sweeper.suspect(b.path, b.depth)
	}
	return names, err
}
