package postgres

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/shardcar/shardcar/internal/registry"
)

const (
	// maxBatch bounds the reads that share a statement.
	maxBatch = 256
	// countWait is the time allowed for counting millions of rows.
	countWait = time.Minute
	// pastAllKeys is greater than any key.
	pastAllKeys = "~"
)

// A read gets a node or a row, lists names, or both.
type read struct {
	get   string // a path, or empty
	list  string // a path, or empty
	keys  registry.Range
	limit int32  // -1: none
	watch string // the event to wait for, or empty

	leftOut bool // the reply was full, so the next statement must make this read again
	found   bool
	node    registry.Node
	names   []string
	done    chan error
}

// A queue gathers the reads that come while a statement is under way, for the next.
type queue struct {
	wake func()

	mu    sync.Mutex
	reads []*read
}

func (q *queue) do(ctx context.Context, s *session, r *read) error {
	if err := s.usable(ctx); err != nil {
		return err
	}
	if !validPath(cmp.Or(r.get, r.list)) {
		return registry.ErrNoNode
	}
	r.done = make(chan error, 1)
	q.mu.Lock()
	q.reads = append(q.reads, r)
	q.mu.Unlock()
	q.wake()
	select {
	case err := <-r.done:
		if err == nil && r.get != "" && !r.found {
			return registry.ErrNoNode
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-s.ctx.Done():
		return registry.ErrSessionEnded
	}
}

func (q *queue) take() batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := min(len(q.reads), maxBatch)
	taken := q.reads[:n:n]
	q.reads = q.reads[n:]
	if len(q.reads) == 0 {
		q.reads = nil
	}
	return taken
}

// A batch is the reads of one call of shardcar.read.
type batch []*read

// query runs a statement that takes the arguments of shardcar.read and then more, and returns its results and then more.
func (b batch) query(ctx context.Context, l *link, s *session, statement string, moreArguments, moreResults []any) error {
	var gets, lists []*read
	var parents, names, listParents, afters, befores []string
	var limits []int32
	for _, r := range b {
		if r.get != "" {
			parent, name := split(r.get)
			gets, parents, names = append(gets, r), append(parents, parent), append(names, name)
		}
		if r.list != "" {
			lists, listParents, limits = append(lists, r), append(listParents, r.list), append(limits, r.limit)
			afters, befores = append(afters, r.keys.After), append(befores, r.keys.Before)
		}
	}
	var cut *int
	var foundAt, versions, listedAt []int32
	var created []int64
	var datas [][]byte
	var listed []string
	err := l.queryRow(ctx, statement, append(s.arguments(parents, names, listParents, afters, befores, limits), moreArguments...)...).
		Scan(append([]any{&foundAt, &versions, &created, &datas, &cut, &listedAt, &listed}, moreResults...)...)
	if err != nil {
		return err
	}
	for i, at := range foundAt {
		r := gets[at-1]
		if cut != nil && int(at) >= *cut {
			r.leftOut = true
		} else {
			r.found, r.node = true, registry.Node{Data: datas[i], Version: versions[i], Created: created[i]}
		}
	}
	for i, at := range listedAt {
		if r := lists[at-1]; !r.leftOut {
			r.names = append(r.names, listed[i])
		}
	}
	return nil
}

// finish answers a batch's callers. The reads that were left out come first in the next.
func (q *queue) finish(b batch, err error) {
	var left []*read
	for _, r := range b {
		if r.leftOut {
			r.leftOut = false
			left = append(left, r)
		} else {
			r.done <- err
		}
	}
	if left != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.reads = append(left, q.reads...)
	}
}

// Get implements registry.Session.
func (s *session) Get(ctx context.Context, path string, watch bool) (registry.Node, error) {
	r := &read{get: path}
	if watch {
		r.watch = nodeEvent + path
	}
	if err := s.nodes.do(ctx, s, r); err != nil {
		return registry.Node{}, err
	}
	return r.node, nil
}

// Children implements registry.Session.
func (s *session) Children(ctx context.Context, path string, watch bool) ([]string, error) {
	r := &read{get: path, list: path, limit: -1}
	if watch {
		r.watch = childrenEvent + path
	}
	if err := s.nodes.do(ctx, s, r); err != nil {
		return nil, err
	}
	return r.names, nil
}

// Row implements registry.Tables.
func (s *session) Row(ctx context.Context, t *registry.Table, key string) (registry.Node, error) {
	if !t.Allows(key) {
		return registry.Node{}, cmp.Or(s.usable(ctx), registry.ErrNoNode)
	}
	r := &read{get: t.Path + "/" + key}
	if err := s.rows.queue.do(ctx, s, r); err != nil {
		return registry.Node{}, err
	}
	return registry.Node{Data: r.node.Data, Version: r.node.Version}, nil
}

// Scan implements registry.Tables.
func (s *session) Scan(ctx context.Context, t *registry.Table, keys registry.Range, limit int) ([]string, error) {
	r := &read{list: t.Path, keys: storable(keys), limit: int32(min(max(limit, 0), 1<<30))}
	if err := s.rows.queue.do(ctx, s, r); err != nil {
		return nil, err
	}
	slices.Sort(r.names) // an aggregate promises no order
	return r.names, nil
}

// Count implements registry.Tables.
func (s *session) Count(ctx context.Context, t *registry.Table, keys registry.Range) (int, error) {
	if err := s.usable(ctx); err != nil || !validPath(t.Path) {
		return 0, err
	}
	keys = storable(keys)
	return await(ctx, s, func() (n int, err error) {
		count := func(limited context.Context, conn *pgx.Conn) error {
			if ctx.Err() != nil {
				return nil
			}
			return conn.QueryRow(limited, "SELECT shardcar.count($1, $2, $3, $4, $5, $6)", s.arguments(t.Path, keys.After, keys.Before)...).Scan(&n)
		}
		// It never borrows the link for commits, where it would hold up the lease.
		if err = s.counts.read(s.ctx, countWait, count); code(err) == tooManyConnections {
			s.registry.failed(s.registry.explain(err))
			err = s.rows.link.read(s.ctx, 0, count)
		}
		err = s.outcome(s.counts, err)
		return n, cmp.Or(err, ctx.Err())
	})
}

// storable gives the same range of keys with both bounds set, and in ASCII without NUL.
// A bound can come from a user, and one that the server refused would fail the whole batch.
func storable(r registry.Range) registry.Range {
	bound := func(s string) string {
		for i := range len(s) {
			if s[i] == 0 || s[i] > '~' {
				return s[:i] + string(rune(min(max(s[i], 1), '~')))
			}
		}
		return s
	}
	return registry.Range{After: bound(r.After), Before: bound(cmp.Or(r.Before, pastAllKeys))}
}

// readRows makes a short read on the link for rows. If the server has no room for that, the link for commits serves.
func (s *session) readRows(call func(context.Context, *link) error) error {
	on := func(l *link) error {
		return l.read(s.ctx, 0, func(ctx context.Context, _ *pgx.Conn) error { return call(ctx, l) })
	}
	err := on(s.rows.link)
	if code(err) == tooManyConnections && s.id != 0 {
		s.registry.failed(s.registry.explain(err))
		err = on(s.writes)
	}
	return s.outcome(s.rows.link, err)
}

// A rowReader serves Row and Scan.
type rowReader struct {
	session *session
	link    *link
	queue   queue
	woken   chan struct{}
}

func newRowReader(s *session) *rowReader {
	r := &rowReader{session: s, link: newLink(s.registry), woken: make(chan struct{}, 1)}
	r.queue.wake = func() { signal(r.woken) }
	return r
}

func (r *rowReader) run() {
	s := r.session
	for {
		select {
		case <-r.woken:
		case <-s.ctx.Done():
			return
		}
		for b := r.queue.take(); len(b) > 0; b = r.queue.take() {
			r.queue.finish(b, s.readRows(func(ctx context.Context, l *link) error {
				var xid *int64
				var at *time.Time
				err := b.query(ctx, l, s, "SELECT * FROM shardcar.read($1, $2, $3, $4, $5, $6, $7, $8, $9), shardcar.newest_change()", nil, []any{&xid, &at})
				if err == nil {
					s.proof.note(seen, xid, at)
				}
				return err
			}))
		}
	}
}
