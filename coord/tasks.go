package coord

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// Tasks reads the tasks of a view's job. It caches nothing.
type Tasks struct{ v *View }

// Tasks is for a view that has been refreshed, and whose job has Policy.Tasks.
func (v *View) Tasks() Tasks { return Tasks{v} }

// A StoredTask is a task's row as it was read or written. Its Value is nil if there is no such task.
type StoredTask struct {
	Row    string
	Damage error // why the row cannot be used
	row[job.Task]
}

// Size is the bytes that the task takes.
func (s *StoredTask) Size() int { return s.size }

// Same reports whether s and t are one version of a row.
func (s *StoredTask) Same(t *StoredTask) bool {
	return (s.Value == nil) == (t.Value == nil) && s.version == t.version && s.size == t.size
}

// Row names the row of a key. parent is a run's id, or empty. The start of the key
// comes first, so that keys can be found by a prefix. The job's salt keeps anyone
// from choosing keys that all fall to one partition.
func (t Tasks) Row(key, parent string) string {
	return escapeKey(key) + "-" + hashOf(t.v.root.value.Salt, parent, key)
}

// IsRow reports whether text could name a task's row.
func IsRow(text string) bool {
	const inKey = digits + "wxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-"
	dash := len(text) - hashLength - 1
	return dash >= 0 && dash <= maxKeyPrefix && text[dash] == '-' && strings.Trim(text[:dash], inKey) == "" && strings.Trim(text[dash+1:], digits) == ""
}

// Partition is the shard that a row belongs to.
func Partition(row string) int { return strings.IndexByte(digits, row[len(row)-hashLength]) }

// Read fetches rows. Damage is not an error here.
func (t Tasks) Read(ctx context.Context, rows ...string) ([]*StoredTask, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	table := &t.v.tables.tasks
	nodes, err := registry.Rows(ctx, t.v.conn, table, rows)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", table.Path, err)
	}
	tasks := make([]*StoredTask, len(rows))
	for i, name := range rows {
		s := &StoredTask{Row: name}
		s.row, s.Damage = decodeRow[job.Task](table, name, nodes[i])
		tasks[i] = s
	}
	return tasks, nil
}

// Rows lists the rows after the one given. With a prefix, they include all tasks
// whose keys begin with it, and a few others.
func (t Tasks) Rows(ctx context.Context, prefix, after string, limit int) ([]string, error) {
	r := registry.Prefix(escapeKey(prefix))
	r.After = max(r.After, after)
	return t.v.conn.Scan(ctx, &t.v.tables.tasks, r, limit)
}

// Each reads every task, a few at a time.
func (t Tasks) Each(ctx context.Context, f func([]*StoredTask) error) error {
	const page, atOnce = 20_000, 256
	for after := ""; ; {
		rows, err := t.Rows(ctx, "", after, page)
		if err != nil || len(rows) == 0 {
			return err
		}
		for chunk := range slices.Chunk(rows, atOnce) {
			tasks, err := t.Read(ctx, chunk...)
			if err == nil {
				err = f(tasks)
			}
			if err != nil {
				return err
			}
		}
		after = rows[len(rows)-1]
	}
}

// In lists the rows in a section of the index, one partition after another. It
// starts at the cursor, and gives the cursor that goes on, which is empty at the end.
func (t Tasks) In(ctx context.Context, section job.Section, cursor string, limit int) (rows []string, next string, err error) {
	for partition := range job.Partitions {
		r := registry.Prefix(lanePrefix(partition, section))
		if r.After = max(r.After, cursor); r.After >= r.Before {
			continue
		}
		room := limit - len(rows)
		keys, err := t.v.conn.Scan(ctx, &t.v.tables.index, r, room)
		if err != nil {
			return nil, "", err
		}
		for _, key := range keys {
			if isEntry(key) { // or else somebody made the row by hand
				rows = append(rows, parseEntry(key).Row)
			}
			next = key
		}
		if len(keys) == room {
			return rows, next, nil
		}
	}
	return rows, "", nil
}

// PutTask adds a move in a task's situation, and returns the row as it will be.
// old is the row that it was decided from.
func (t *Tx) PutTask(old *StoredTask, m *job.Move) *StoredTask {
	next := t.putTask(old, m)
	t.news.note(old.Row, old.Value, next.Value, m.Now)
	return next
}

// OwnTask is PutTask for the owner of the task's partition. It is guarded as Own
// is, and so no other instance needs the news.
func (t *Tx) OwnTask(old *StoredTask, m *job.Move) *StoredTask {
	t.guard()
	return t.putTask(old, m)
}

func (t *Tx) putTask(old *StoredTask, m *job.Move) *StoredTask {
	task := m.Apply()
	data := encode(task)
	next := &StoredTask{Row: old.Row, row: row[job.Task]{task, old.version + 1, len(data)}}
	if old.Value == nil {
		next.version = 0
	}
	t.addRow(old.put(&t.v.tables.tasks, old.Row, data))
	t.changeTask(old, next)
	t.addMove(m, job.Address{Job: t.v.name, Row: old.Row})
	return next
}

// ForgetTask deletes a task that has ended.
func (t *Tx) ForgetTask(old *StoredTask) {
	t.addRow(t.v.tables.tasks.Delete(old.Row, old.version))
	t.changeTask(old, &StoredTask{Row: old.Row})
}

// CheckTask makes the transaction fail if a task that exists has changed.
func (t *Tx) CheckTask(s *StoredTask) { t.addRow(t.v.tables.tasks.Check(s.Row, s.version)) }

// changeTask keeps the index and the tally in step with a task's row.
func (t *Tx) changeTask(old, next *StoredTask) {
	var from, to job.Place
	if old.Value != nil {
		from = old.Value.Place
		t.tally.Add(old.Value.Tally(old.size), -1)
	}
	if next.Value != nil {
		to = next.Value.Place
		t.tally.Add(next.Value.Tally(next.size), 1)
	}
	if from != to && from != (job.Place{}) {
		t.add(t.v.tables.index.Delete(Entry{from, old.Row}.key(), registry.AnyVersion), nil)
	}
	if from != to && to != (job.Place{}) {
		t.add(t.v.tables.index.Create(Entry{to, old.Row}.key(), nil), nil)
	}
}

// Unchanged makes the transaction fail if the plan or the operators' orders have changed.
func (t *Tx) Unchanged() {
	v := t.v
	t.checks = append(t.checks, registry.Check(v.tree.path(planNode), v.plan.version), registry.Check(v.tree.path(controlNode), v.control.version))
}

// A Current is the record of a shard or a task, with the situation to decide about it in.
type Current struct {
	*job.Situation
	View    *View
	Address job.Address
	Record  *job.Record // nil if there is no such shard or task
	Task    *StoredTask // nil for a shard
}

// Current reads a record of the view's job.
func (v *View) Current(ctx context.Context, at job.Address, now job.Time) (*Current, error) {
	c := &Current{View: v, Address: at}
	if at.Row == "" {
		if at.Item >= v.Plan().Records {
			return c, nil
		}
		v.Records.Forget(at.Item)
		if err := v.Records.Load(ctx, at.Item); err != nil {
			return nil, err
		}
		c.Situation, c.Record = v.Situation(now), v.Records.Get(at.Item)
		return c, v.Damage()
	}
	tasks, err := v.Tasks().Read(ctx, at.Row)
	if err != nil {
		return nil, err
	}
	c.Task = tasks[0]
	if c.Task.Value != nil {
		c.Situation, c.Record = v.Situation(now).For(c.Task.Value), &c.Task.Value.Record
	}
	return c, c.Task.Damage
}

// Put adds a move of c's record, which needs no authority but the record's version.
func (t *Tx) Put(c *Current, m *job.Move) {
	if c.Task != nil {
		t.PutTask(c.Task, m)
	} else {
		t.Settle(m)
	}
}
