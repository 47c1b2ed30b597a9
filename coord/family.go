package coord

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

const (
	// maxPiece bounds the bytes of a row of children to spawn, apart from its last child.
	maxPiece = 128 << 10
	// maxInline is how much of those may go in the step's own transaction.
	maxInline = 100 << 10
)

// A Family is the rows of one run of a view's job. Their keys begin with a hash of
// the run's id, and one more character that names their bucket.
//
//	a to p   a link to a child
//	0 to 9   the results of some children, under the count of those that ended before
//	x        the job.Family, pieces of a job.SpawnList, and the inputs of large signals
type Family struct {
	v     *View
	id    string
	RunID string
}

// Family is that of a run, which need not have one.
func (v *View) Family(runID string) Family { return Family{v, hashOf(runID), runID} }

func (f Family) table() *registry.Table { return &f.v.tables.families }

func (f Family) headKey() string { return f.id + "xh" }

func (f Family) pieceKey(list string, first int) string {
	return f.id + "xp" + list + "-" + strconv.Itoa(first)
}

func (f Family) signalKey(name string) string { return f.id + "xs" + name }

func (f Family) resultsKey(before int) string {
	return f.id + strconv.Itoa(before/10_000%10) + strconv.Itoa(before)
}

func (f Family) linkKey(child job.Address) string {
	hash := hashOf(child.Job, child.Row)
	return f.id + string(rune('a'+hash[0]%16)) + hash[1:]
}

// A Head is a job.Family as it was read. Its Value is nil before the first child.
type Head struct {
	row[job.Family]
	bytes int64 // as it was read
}

// Head reads the counts.
func (f Family) Head(ctx context.Context) (Head, error) {
	r, err := readRow[job.Family](ctx, f.v.conn, f.table(), f.headKey())
	if r.Value == nil {
		return Head{}, err
	}
	return Head{r, r.Value.Bytes}, err
}

// SetHead replaces the counts of a family of the transaction's job.
func (t *Tx) SetHead(f Family, old Head, value *job.Family) {
	t.addRow(old.put(f.table(), f.headKey(), encode(value)))
	t.tally.ChildBytes += value.Bytes - old.bytes
}

// CheckHead makes the transaction fail if a head that exists has changed.
func (t *Tx) CheckHead(f Family, old Head) { t.addRow(f.table().Check(f.headKey(), old.version)) }

type piece struct {
	Spawn []job.Spawn `json:"spawn"`
}

// Piece reads the part of a list that is being worked off. It begins with the child at list.Piece.
func (f Family) Piece(ctx context.Context, list *job.SpawnList) ([]job.Spawn, error) {
	p, err := requireRow[piece](ctx, f.v.conn, f.table(), f.pieceKey(list.ID, list.Piece))
	if err != nil {
		return nil, err
	}
	return p.Spawn, nil
}

// DropPiece deletes what Piece reads.
func (t *Tx) DropPiece(f Family, list *job.SpawnList) {
	t.addRow(f.table().Delete(f.pieceKey(list.ID, list.Piece), registry.AnyVersion))
}

// A Link leads from a run to one of its children.
type Link struct {
	Child  job.Address
	Cursor string
}

// Link adds a child.
func (t *Tx) Link(f Family, child job.Address) {
	t.addRow(f.table().Create(f.linkKey(child), encode(child)))
	t.tally.Children++
}

// Unlink drops a child.
func (t *Tx) Unlink(f Family, child job.Address) {
	t.addRow(f.table().Delete(f.linkKey(child), registry.AnyVersion))
	t.tally.Children--
}

// Links lists the children after the one with the cursor. It gives fewer than limit only at the end.
func (f Family) Links(ctx context.Context, cursor string, limit int) ([]*Link, error) {
	keys, err := f.v.conn.Scan(ctx, f.table(), registry.Range{After: f.id + max("a", cursor), Before: f.id + "q"}, limit)
	if err != nil {
		return nil, err
	}
	nodes, err := registry.Rows(ctx, f.v.conn, f.table(), keys)
	if err != nil {
		return nil, err
	}
	links := make([]*Link, len(keys))
	for i, key := range keys {
		child, err := decodeRow[job.Address](f.table(), key, nodes[i])
		if child.Value == nil {
			return nil, cmp.Or(err, ErrConflict) // it has just been deleted
		}
		links[i] = &Link{*child.Value, key[len(f.id):]}
	}
	return links, nil
}

type results struct {
	Results []job.ChildResult `json:"results"`
}

// AddResults stores the ends of some children, after those that head has counted.
func (t *Tx) AddResults(ctx context.Context, f Family, head *job.Family, ended []job.ChildResult) (err error) {
	key := f.resultsKey(head.Ended.Total())
	var old row[results]
	if head.Repeated { // an earlier execution may have left a row here
		old, err = readRow[results](ctx, f.v.conn, f.table(), key)
	}
	t.addRow(old.put(f.table(), key, encode(results{ended})))
	return err
}

// Results reads what AddResults stored when so many children had ended before.
func (f Family) Results(ctx context.Context, before int) ([]job.ChildResult, error) {
	r, err := requireRow[results](ctx, f.v.conn, f.table(), f.resultsKey(before))
	if err != nil {
		return nil, err
	}
	return r.Results, nil
}

// SignalInput reads the input of a signal that has a Row.
func (f Family) SignalInput(ctx context.Context, s *job.StoredSignal) (json.RawMessage, error) {
	signal, err := requireRow[job.Signal](ctx, f.v.conn, f.table(), f.signalKey(s.Row))
	if err != nil {
		return nil, err
	}
	return signal.Input, nil
}

// Delete deletes all rows but the head, for as long as that stays as it is.
func (f Family) Delete(ctx context.Context, head Head) error {
	check := f.table().Check(f.headKey(), head.version)
	err := deleteRows(ctx, f.v, f.table(), registry.Range{After: f.id, Before: f.headKey()}, check)
	if err == nil {
		err = deleteRows(ctx, f.v, f.table(), registry.Range{After: f.headKey(), Before: registry.Prefix(f.id).Before}, check)
	}
	if isRefusal(err) {
		return ErrConflict
	}
	return err
}

// DropHead ends what Delete began.
func (t *Tx) DropHead(f Family, old Head) { t.addRow(f.table().Delete(f.headKey(), old.version)) }

// addRunRows adds the rows that a move gives its open run.
func (t *Tx) addRunRows(m *job.Move, at job.Address) {
	if len(m.Spawn) == 0 && m.Large == nil && len(m.Taken) == 0 {
		return
	}
	run := m.Record.Run
	f := t.v.Family(m.RunID(m.Item, run))
	var rows []registry.Op
	if m.FirstRows {
		rows = append(rows, t.v.expiryOp(&Expiry{Parent: at, RunID: f.RunID, Fire: run.Fire, Since: m.Now}, m.Now))
		t.families = true
	}
	for first, i, size := 0, 0, 0; i < len(m.Spawn); i++ {
		size += len(m.Spawn[i].Input) + 6*len(m.Spawn[i].Key) + len(m.Spawn[i].Job) + 100
		if size > maxPiece || i == len(m.Spawn)-1 {
			rows = append(rows, f.table().Create(f.pieceKey(run.Flow.Spawn.ID, first), encode(piece{m.Spawn[first : i+1]})))
			first, size = i+1, 0
		}
	}
	if m.Large != nil {
		rows = append(rows, f.table().Create(f.signalKey(m.Large.Row), encode(m.Large.Signal)))
	}
	if len(m.Spawn) > 0 && registry.Size(rows...) > maxInline {
		t.staged, rows = append(t.staged, rows...), nil // they mean nothing until the record names them
	}
	for _, s := range m.Taken {
		if s.Row != "" {
			rows = append(rows, f.table().Delete(f.signalKey(s.Row), registry.AnyVersion))
		}
	}
	t.checkJob()
	for _, op := range rows {
		t.addRow(op)
	}
}
