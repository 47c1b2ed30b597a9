package coord

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/shardcar/shardcar/internal/export"
	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

const (
	// exportAttempts is how often a part of an export is read, if it keeps changing meanwhile.
	exportAttempts = 8
	// keysPerScan is large because a scan of a table that is spread is costly, however short.
	keysPerScan = 20_000
	// valuesAtOnce bounds the memory of an export.
	valuesAtOnce = 64
)

// Exported says what an export or a restore held.
type Exported struct {
	Jobs, Tasks int
	Foreign     []string // the nodes beside the jobs that were left out, since shardcar did not make them
}

// Export writes the namespace. With move, it first stops every job there for good.
//
// Sidecars may go on working meanwhile. Where the registry has no snapshots, the parts
// that must agree are read again until they did not change while they were read. The
// index and the tally change all the time, so Restore makes them anew from the tasks.
func (s *Store) Export(ctx context.Context, out io.Writer, move bool) (result Exported, err error) {
	switch own, err := s.readNamespace(ctx); {
	case errors.Is(err, registry.ErrNoNode):
		return result, errors.New("there is no such namespace")
	case err != nil:
		return result, err
	case strings.HasPrefix(string(own.Data), restoring):
		return result, errRestoring
	}
	if move {
		if err := s.markMoved(ctx); err != nil {
			return result, err
		}
	}
	e := exporter{shared: shared{opts: s.opts, conn: s.conn, ns: s.ns, commits: s.commits}, out: export.NewWriter(out, export.Header{Namespace: s.opts.Namespace, At: s.opts.Wall().UTC(), Moved: move})}
	if snapshots, ok := s.conn.(registry.Snapshotter); ok {
		err = snapshots.Snapshot(ctx, func(r registry.Reader) error {
			e.conn, e.still = snapshot{s.conn, r}, true
			return e.namespace(ctx)
		})
	} else {
		err = e.namespace(ctx)
	}
	if err == nil && move {
		err = s.requireNoInstance(ctx)
	}
	if err == nil {
		err = e.out.Finish()
	}
	return e.result, err
}

// markMoved pauses every job in a way that stops all its runs.
func (s *Store) markMoved(ctx context.Context) error {
	if err := s.requireNoInstance(ctx); err != nil {
		return err
	}
	views, _, err := s.jobs(ctx)
	for _, v := range views {
		if err == nil {
			err = v.Refresh(ctx)
		}
		if err == nil && (v.Control() == nil || v.Plan() == nil) { // it could not be told from a job that has stayed
			err = fmt.Errorf("job %s cannot be paused: %w", v.name, v.Damage())
		}
		if err == nil && !v.Control().Moved() {
			tx := v.Begin()
			tx.SetControl(v.Control().Move(job.At(s.opts.Wall())))
			err = tx.Commit(ctx)
		}
	}
	if err != nil {
		return fmt.Errorf("pause the jobs: %w", err)
	}
	if shared, ok := s.conn.(registry.Shared); ok {
		if err := shared.NoteMove(ctx, s.opts.Namespace); err != nil {
			return fmt.Errorf("the jobs are paused, but the move is not done: %w", err)
		}
	}
	return s.requireNoInstance(ctx) // one that starts from now on finds every job stopped
}

// jobs gives views of the namespace's jobs, with only their own nodes read.
func (s *shared) jobs(ctx context.Context) (views []*View, foreign []string, err error) {
	names, err := Namespace{s}.Jobs(ctx)
	slices.Sort(names)
	for _, name := range names {
		v := newView(s, name, nil)
		switch err := v.readRoot(ctx); {
		case err != nil || errors.Is(v.root.damage, ErrNewerFormat):
			return nil, nil, cmp.Or(err, v.root.damage)
		case v.root.damage != nil:
			if _, err := s.conn.Get(ctx, v.tree.path(planNode), false); !errors.Is(err, registry.ErrNoNode) {
				return nil, nil, cmp.Or(err, v.root.damage) // it is shardcar's after all
			}
			foreign = append(foreign, name) // it may hold somebody's secrets
		case v.root.value != nil && !v.root.value.Removing:
			views = append(views, v)
		}
	}
	return views, foreign, err
}

// A snapshot is a session whose reads are another reader's.
type snapshot struct {
	registry.Session
	reader registry.Reader
}

func (s snapshot) Get(ctx context.Context, path string, _ bool) (registry.Node, error) {
	return s.reader.Get(ctx, path, false)
}

func (s snapshot) Children(ctx context.Context, path string, _ bool) ([]string, error) {
	return s.reader.Children(ctx, path, false)
}

func (s snapshot) Row(ctx context.Context, t *registry.Table, key string) (registry.Node, error) {
	return s.reader.Row(ctx, t, key)
}

func (s snapshot) Scan(ctx context.Context, t *registry.Table, r registry.Range, limit int) ([]string, error) {
	return s.reader.Scan(ctx, t, r, limit)
}

type exporter struct {
	shared
	out    *export.Writer
	still  bool // nothing changes
	result Exported
}

func (e *exporter) namespace(ctx context.Context) error {
	views, foreign, err := e.jobs(ctx)
	if err != nil {
		return err
	}
	// A parent, its children and its family are written together, and the family shows every such write.
	err = e.steadily("the namespace's workflows", func(sum io.Writer) error { return e.stampFamilies(ctx, views, sum) }, func() error {
		e.result = Exported{Jobs: len(views), Foreign: foreign}
		if _, err := e.table(ctx, e.ns.inbox()); err != nil { // first, since its rows turn into tasks
			return err
		}
		for _, v := range views {
			if err := e.job(ctx, v); err != nil {
				return fmt.Errorf("job %s: %w", v.name, err)
			}
		}
		return nil
	})
	for _, v := range views {
		if dir := v.tree.path(historyNode); err == nil {
			err = e.steadily("the history of job "+v.name, e.stampNodes(ctx, dir), func() error { return e.history(ctx, dir) })
		}
	}
	return err
}

// steadily calls write until stamp gives the same before and after.
func (e *exporter) steadily(what string, stamp func(io.Writer) error, write func() error) error {
	if e.still {
		return write()
	}
	for range exportAttempts {
		mark, before, after := e.out.Mark(), sha256.New(), sha256.New()
		err := stamp(before)
		if err == nil {
			err = write()
		}
		if err == nil {
			err = stamp(after)
		}
		if err != nil || slices.Equal(before.Sum(nil), after.Sum(nil)) {
			return err
		}
		if err := e.out.Void(mark); err != nil {
			return err
		}
	}
	return fmt.Errorf("%s changed during each of %d attempts to read it, and this registry has no snapshots; export at a quieter time, or pause the jobs first", what, exportAttempts)
}

func (e *exporter) stampNodes(ctx context.Context, paths ...string) func(io.Writer) error {
	return func(sum io.Writer) error {
		for _, path := range paths {
			got, err := e.conn.Get(ctx, path, false)
			fmt.Fprintln(sum, got.Created, got.Version)
			if err != nil && !errors.Is(err, registry.ErrNoNode) {
				return err
			}
		}
		return nil
	}
}

func (e *exporter) stampFamilies(ctx context.Context, views []*View, sum io.Writer) error {
	for _, v := range views {
		table := &v.tables.families
		err := eachPage(ctx, e.conn, table, func(keys []string) error {
			fmt.Fprintln(sum, keys)
			heads := slices.DeleteFunc(keys, func(key string) bool { return key != Family{id: key[:hashLength]}.headKey() })
			return eachValue(heads, func(key string) (registry.Node, error) { return e.conn.Row(ctx, table, key) }, func(_ string, got registry.Node) error {
				_, err := fmt.Fprintln(sum, got.Version)
				return err
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// job writes all of a job but its history.
func (e *exporter) job(ctx context.Context, v *View) error {
	// A record means something only beside the plan and the orders of its own time.
	stamp := e.stampNodes(ctx, string(v.tree), v.tree.path(configNode), v.tree.path(planNode), v.tree.path(controlNode))
	if err := e.steadily("its plan or its orders", stamp, func() error { return e.nodes(ctx, v) }); err != nil {
		return err
	}
	for _, table := range v.tables.all() {
		if table != &v.tables.index && table != &v.tables.tally {
			rows, err := e.table(ctx, table)
			if err != nil {
				return err
			}
			if table == &v.tables.tasks {
				e.result.Tasks += rows
			}
		}
	}
	tally, err := v.readTally(ctx)
	if err != nil || v.root.value.Salt == "" && tally.Tally == (job.Tally{}) {
		return err
	}
	return e.out.Add(export.Record{Path: e.ns.relative(v.tables.tally.Path), Key: totalRow, Data: encode(tally.Tally)})
}

func (e *exporter) nodes(ctx context.Context, v *View) error {
	paths, err := walk(ctx, v, append(v.tables.all(), &registry.Table{Path: v.tree.path(historyNode)}))
	if err != nil {
		return err
	}
	paths = slices.DeleteFunc(paths, func(path string) bool { return strings.HasPrefix(path, v.tree.path(instancesNode, "")) })
	return eachValue(paths, e.getter(ctx), func(path string, got registry.Node) error {
		if path == v.tree.path(controlNode) {
			if control, err := decode[job.Control](got.Data); err == nil && control.Moved() {
				got.Data = encode(control.BeforeMove())
			}
		}
		return e.out.Add(export.Record{Path: e.ns.relative(path), Data: got.Data})
	})
}

func (e *exporter) table(ctx context.Context, table *registry.Table) (rows int, err error) {
	err = eachPage(ctx, e.conn, table, func(keys []string) error {
		return eachValue(keys, func(key string) (registry.Node, error) { return e.conn.Row(ctx, table, key) }, func(key string, got registry.Node) error {
			rows++
			return e.out.Add(export.Record{Path: e.ns.relative(table.Path), Key: key, Data: got.Data})
		})
	})
	return rows, err
}

// history writes the batches that still need an alert last, behind a mark. The bookmark
// tells them apart by Node.Created, which means nothing on another registry.
func (e *exporter) history(ctx context.Context, dir string) error {
	mark, err := history.Store{Session: e.conn, Dir: dir}.Bookmark(ctx)
	if errors.Is(err, registry.ErrNoNode) {
		return nil
	}
	names, errList := e.conn.Children(ctx, dir, false)
	if err = cmp.Or(err, errList); err != nil {
		return err
	}
	paths, fresh := []string{dir}, []string(nil)
	for _, name := range slices.Sorted(slices.Values(names)) {
		paths = append(paths, dir+"/"+name)
	}
	add := func(path string, got registry.Node) error {
		return e.out.Add(export.Record{Path: e.ns.relative(path), Data: got.Data})
	}
	err = eachValue(paths, e.getter(ctx), func(path string, got registry.Node) error {
		if b, _ := history.ParseName(strings.TrimPrefix(path, dir+"/")); b.Is(history.Alarming) && got.Created > mark.Alerted {
			fresh = append(fresh, path)
			return nil
		}
		return add(path, got)
	})
	if err == nil {
		err = e.out.Add(export.Record{Path: e.ns.relative(dir), Alerted: true})
	}
	if err != nil {
		return err
	}
	return eachValue(fresh, e.getter(ctx), add)
}

func (e *exporter) getter(ctx context.Context) func(string) (registry.Node, error) {
	return func(path string) (registry.Node, error) { return e.conn.Get(ctx, path, false) }
}

// eachPage lists a table's keys.
func eachPage(ctx context.Context, conn registry.Session, table *registry.Table, do func(keys []string) error) error {
	for after := ""; ; {
		keys, err := conn.Scan(ctx, table, registry.Range{After: after}, keysPerScan)
		if err != nil || len(keys) == 0 {
			return err
		}
		after = keys[len(keys)-1]
		if err := do(keys); err != nil || len(keys) < keysPerScan {
			return err
		}
	}
}

// eachValue reads a few values at a time, and hands over in order those that still exist.
func eachValue(names []string, get func(string) (registry.Node, error), do func(string, registry.Node) error) error {
	type value struct {
		name string
		node registry.Node
		gone bool
	}
	for chunk := range slices.Chunk(names, valuesAtOnce) {
		values := make([]*value, len(chunk))
		for i, name := range chunk {
			values[i] = &value{name: name}
		}
		err := readEach(values, func(v *value) (err error) {
			v.node, err = get(v.name)
			if v.gone = errors.Is(err, registry.ErrNoNode); v.gone {
				return nil
			}
			return err
		})
		for _, v := range values {
			if err == nil && !v.gone {
				err = do(v.name, v.node)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
