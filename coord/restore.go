package coord

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardcar/shardcar/internal/export"
	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// Restore loads an export into the namespace, which must have no job, or only what an
// interrupted restore left. It writes nothing until it has found that all of it fits.
//
// The namespace's node is marked meanwhile, which keeps sidecars out. Every transaction
// checks that node's version, so of two restores only the later goes on.
func (s *Store) Restore(ctx context.Context, file *export.File) (Exported, error) {
	trial := loader{shared: &s.shared, write: func(ops ...registry.Op) error {
		return cmp.Or(registry.CheckKeys(ops), registry.CheckSize(ops, 0))
	}}
	if err := file.Each(trial.add); err != nil {
		return Exported{}, err
	}
	version, err := s.markRestoring(ctx)
	if err != nil {
		return Exported{}, err
	}
	w := &batchWriter{ctx: ctx, conn: s.conn, mark: registry.Check(string(s.ns), version)}
	l := loader{shared: &s.shared, write: w.add, alerted: w.alerted}
	if err = s.clear(ctx, w); err == nil {
		err = file.Each(l.add)
	}
	if err == nil {
		err = w.flush()
	}
	if err == nil {
		_, err = s.conn.Commit(ctx, registry.Set(string(s.ns), fmt.Appendf(nil, "%s at %s", restored, job.At(s.opts.Wall())), version))
	}
	switch refusal, _ := errors.AsType[*registry.OpError](err); {
	case refusal != nil && refusal.Path == string(s.ns):
		return l.result, errors.New("another restore has taken over")
	case err != nil:
		return l.result, fmt.Errorf("%w; no sidecar uses the namespace until a restore has finished, so run this one again", err)
	}
	return l.result, nil
}

// markRestoring marks the namespace, and returns its node's version.
func (s *Store) markRestoring(ctx context.Context) (version int32, err error) {
	path, mark := string(s.ns), fmt.Appendf(nil, "%s since %s", restoring, job.At(s.opts.Wall()))
	own, err := s.readNamespace(ctx)
	if errors.Is(err, registry.ErrNoNode) {
		_, err = s.conn.Commit(ctx, registry.Create(path, mark))
		return 0, err
	}
	repeated := strings.HasPrefix(string(own.Data), restoring)
	if err == nil && !repeated {
		err = s.requireEmpty(ctx)
	}
	if err == nil {
		_, err = s.conn.Commit(ctx, registry.Set(path, mark, own.Version))
	}
	if err == nil && !repeated {
		// A sidecar makes its session's node and then looks for the mark, so one of the two sees the other.
		if err = s.requireEmpty(ctx); err != nil {
			_, undo := s.conn.Commit(ctx, registry.Set(path, own.Data, own.Version+1))
			err = errors.Join(err, undo)
		}
	}
	return own.Version + 1, err
}

func (s *Store) requireEmpty(ctx context.Context) error {
	if err := s.requireNoInstance(ctx); err != nil {
		return err
	}
	names, err := Namespace{&s.shared}.Jobs(ctx)
	slices.Sort(names)
	if len(names) > 0 {
		return fmt.Errorf("it is not empty: it has the job %s; use another namespace or registry, or remove each job with shardcar remove", names[0])
	}
	return err
}

// clear deletes what an earlier restore has left. What the app has put in the inbox stays.
func (s *Store) clear(ctx context.Context, w *batchWriter) error {
	deleteRows := func(table *registry.Table, which func(key string) bool) error {
		return eachPage(ctx, s.conn, table, func(keys []string) (err error) {
			for _, key := range keys {
				if err == nil && which(key) {
					err = w.add(table.Delete(key, registry.AnyVersion))
				}
			}
			return cmp.Or(err, w.flush())
		})
	}
	names, err := Namespace{&s.shared}.Jobs(ctx)
	for _, name := range names {
		v := newView(&s.shared, name, nil)
		for _, table := range v.tables.all() {
			if err := deleteRows(table, func(string) bool { return true }); err != nil {
				return err
			}
		}
		paths, err := walk(ctx, v, nil)
		for _, path := range slices.Backward(paths) {
			if err == nil {
				err = w.add(registry.Delete(path, registry.AnyVersion))
			}
		}
		if err = cmp.Or(err, w.flush()); err != nil {
			return err
		}
	}
	return cmp.Or(err, deleteRows(s.ns.inbox(), isRestoredInboxKey))
}

// A loader turns the records of an export into writes.
type loader struct {
	*shared
	write   func(...registry.Op) error
	alerted func(dir string) error // nil in a trial
	result  Exported

	inboxRows int
	// These are of the present job.
	tree   tree
	tables *tables
	policy job.Policy
	tally  job.Tally
}

func (l *loader) add(r export.Record) error {
	path := string(l.ns) + "/" + r.Path
	name, _, _ := strings.Cut(r.Path, "/")
	if inbox := l.ns.inbox(); path == inbox.Path && len(r.Key) == inboxKeyLength {
		l.inboxRows++
		return l.write(inbox.Create(restoredInboxKey(r.Key, l.inboxRows), r.Data))
	}
	if l.tree != l.ns.job(name) {
		if err := job.ValidName(name); err != nil {
			return fmt.Errorf("the job %q: its name %w", name, err)
		}
		l.tree, l.tables, l.policy, l.tally = l.ns.job(name), newTables(l.ns.job(name)), job.Policy{}, job.Tally{}
	}
	switch {
	case r.Alerted && l.alerted == nil:
		return nil
	case r.Alerted:
		return l.alerted(path)
	case r.Key != "":
		return l.addRow(path, r)
	case path == string(l.tree):
		if _, err := decodeRoot(r.Data); err != nil {
			return damaged(path, err)
		}
		l.result.Jobs++
	case path == l.tree.path(configNode):
		if config, err := decode[job.Config](r.Data); err == nil {
			l.policy = config.Definition.Policy
		}
	}
	return l.write(registry.Create(path, r.Data))
}

func (l *loader) addRow(path string, r export.Record) error {
	all := l.tables.all()
	i := slices.IndexFunc(all, func(t *registry.Table) bool { return t.Path == path })
	switch {
	case i < 0:
		return fmt.Errorf("it has the table %s, %w", r.Path, ErrNewerFormat)
	case all[i] == &l.tables.tasks && IsRow(r.Key):
		l.result.Tasks++
		task, err := decode[job.Task](r.Data)
		if err != nil {
			break // a damaged task stays as it is
		}
		l.tally.Add(task.Tally(len(r.Data)), 1)
		if task.Place != (job.Place{}) {
			return l.write(all[i].Create(r.Key, r.Data), l.tables.index.Create(Entry{task.Place, r.Key}.key(), nil))
		}
	case all[i] == &l.tables.tally: // which comes after the tasks
		stored, err := decode[job.Tally](r.Data)
		if err != nil {
			return damaged(path, err)
		}
		l.tally.Add(job.Tally{Children: stored.Children, Evicted: stored.Evicted, ChildrenGone: stored.ChildrenGone}, 1)
		if err := fits(l.tally, l.policy.Capacity(true)); err != nil && l.opts.SmallRegistry {
			return fmt.Errorf("job %s does not fit on ZooKeeper: it has %w; restore it to PostgreSQL instead", l.ns.relative(string(l.tree)), err)
		}
		r.Data = encode(l.tally)
	}
	return l.write(all[i].Create(r.Key, r.Data))
}

// fits says why a job is too large for a small registry. A running job may pass its limits by a tenth.
func fits(n job.Tally, c job.Capacity) error {
	c.Tasks = max(c.Tasks, job.MaxTasksOnZooKeeper) // a lower MAX_TASKS is not the registry's limit
	for _, l := range []struct {
		what       string
		has, limit int64
	}{
		{"tasks that have not ended", n.Open, c.Tasks},
		{"parents that wait", n.Waiting, c.Tasks},
		{"tasks that have ended", n.Ended, job.TaskLimitOnZooKeeper},
		{"children", max(n.Children, n.Kept), 2 * job.MaxTasksOnZooKeeper},
		{"bytes of tasks that have not ended", n.OpenBytes, c.Bytes},
		{"bytes of tasks that have ended", n.EndedBytes, c.Bytes},
	} {
		if l.has > l.limit+l.limit/10 {
			return fmt.Errorf("%d %s, and the limit there is %d", l.has, l.what, l.limit)
		}
	}
	return nil
}

// A batchWriter gathers writes into transactions that each begin with mark.
type batchWriter struct {
	ctx  context.Context
	conn registry.Session
	mark registry.Op

	ops      []registry.Op
	size     int
	lastNode string // that was created
}

func (w *batchWriter) add(ops ...registry.Op) error {
	size := registry.Size(ops...)
	if w.size+size > txBudget {
		if err := w.flush(); err != nil {
			return err
		}
	}
	w.ops, w.size = append(w.ops, ops...), w.size+size
	if ops[0].Table == nil {
		w.lastNode = ops[0].Path
	}
	return nil
}

func (w *batchWriter) flush() (err error) {
	if len(w.ops) > 0 {
		_, err = w.conn.Commit(w.ctx, append([]registry.Op{w.mark}, w.ops...)...)
	}
	w.ops, w.size = nil, 0
	return err
}

// alerted moves a history's bookmark past all that has been written.
func (w *batchWriter) alerted(dir string) error {
	if err := w.flush(); err != nil {
		return err
	}
	store := history.Store{Session: w.conn, Dir: dir}
	last, err := w.conn.Get(w.ctx, w.lastNode, false)
	mark, errMark := store.Bookmark(w.ctx)
	if err = cmp.Or(err, errMark); err == nil {
		mark.Alerted = last.Created
		_, err = store.Commit(w.ctx, mark, w.mark)
	}
	return err
}
