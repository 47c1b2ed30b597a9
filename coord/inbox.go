package coord

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// The inbox is a table beside the jobs, to which PostgreSQL's functions add_task, put_task and
// cancel_task append in the app's own transaction. A row is deleted in the transaction that applies
// it. Its key has four parts, which those functions make in the same way:
//
//	a hash of the job's name, fresh or kept, a hash of the task's key, a rising number
//
// Rows commit in any order, so readers scan what remains and remember no place.
const (
	inboxNode = "@inbox"
	freshRows = "n"
	keptRows  = "k" // could not be applied

	jobHashLength, keyHashLength, serialLength = 16, 32, 16
	inboxKeyLength                             = jobHashLength + 1 + keyHashLength + serialLength

	// MaxRowsOfKey is how many of one key's fresh rows are read at a time.
	MaxRowsOfKey = 64
)

// What an InboxRow can ask for.
const (
	InboxAdd    = "add"
	InboxPut    = "put"
	InboxCancel = "cancel"
)

func (n namespace) inbox() *registry.Table {
	return &registry.Table{Path: string(n) + "/" + inboxNode, Levels: []int{jobHashLength, 1, 2}}
}

func hexHash(text string, length int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:length/2])
}

// restoredInboxKey gives a row a number below any that the functions give, so that it comes before what the app adds later.
func restoredInboxKey(key string, n int) string {
	return fmt.Sprintf("%s%016x", key[:inboxKeyLength-serialLength], n)
}

func isRestoredInboxKey(key string) bool {
	return len(key) == inboxKeyLength && strings.HasPrefix(key[inboxKeyLength-serialLength:], "00000000")
}

// An InboxRow is one call of a function.
type InboxRow struct {
	Action  string          `json:"action"`
	Job     string          `json:"job"`
	Key     string          `json:"key"`
	Task    json.RawMessage `json:"task"`              // as the body of a PUT
	Problem string          `json:"problem,omitempty"` // why it was kept

	row     string
	version int32
}

// Kept reports whether the row has been found before to be one that cannot be applied.
func (r *InboxRow) Kept() bool { return r.row[jobHashLength:][:1] == keptRows }

// Group is that of the row's key.
func (r *InboxRow) Group() string { return r.row[jobHashLength+1:][:keyHashLength] }

// An Inbox is one job's rows. The job need not exist. A group is the rows of one task's key.
type Inbox struct {
	Job    string
	conn   registry.Session
	table  *registry.Table
	prefix string
}

// Inbox is that of the named job.
func (n Namespace) Inbox(name string) Inbox {
	return Inbox{name, n.conn, n.ns.inbox(), hexHash(name, jobHashLength)}
}

// Inboxes lists those that have rows.
func (n Namespace) Inboxes(ctx context.Context) (inboxes []Inbox, err error) {
	in := n.Inbox("")
	for after := ""; ; {
		keys, err := n.conn.Scan(ctx, in.table, registry.Range{After: after}, 1)
		if err != nil || len(keys) == 0 {
			return inboxes, err
		}
		first := &InboxRow{row: keys[0]}
		if err := in.read(ctx, first); errors.Is(err, ErrConflict) {
			continue
		} else if err != nil {
			return nil, err
		}
		in.Job, in.prefix = first.Job, keys[0][:min(len(keys[0]), jobHashLength)]
		inboxes, after = append(inboxes, in), registry.Prefix(in.prefix).Before
	}
}

// WatchInbox returns a channel that gets a value once rows have been added, or may have been.
func (s *Session) WatchInbox(ctx context.Context) (<-chan struct{}, error) {
	// The functions report a change of this path, though no node need be there.
	if _, err := s.conn.Get(ctx, s.ns.inbox().Path, true); err != nil && !errors.Is(err, registry.ErrNoNode) {
		return nil, err
	}
	return s.router.inbox, nil
}

// IsFirst reports whether no other session of the namespace has a lower id. It picks one instance for work that any may do.
func (s *Session) IsFirst(ctx context.Context) (bool, error) {
	names, err := s.Namespace().sessions(ctx)
	return len(names) > 0 && string(s.ns)+"/"+slices.Min(names) == s.ns.session(s.id), err
}

// IsEmpty reports whether the job has no row at all.
func (in Inbox) IsEmpty(ctx context.Context) (bool, error) {
	keys, err := in.conn.Scan(ctx, in.table, registry.Prefix(in.prefix), 1)
	return len(keys) == 0, err
}

// Group is that of a task's key.
func (in Inbox) Group(key string) string { return hexHash(key, keyHashLength) }

// Groups lists the groups of up to limit rows, fresh or kept, that come after the given group.
func (in Inbox) Groups(ctx context.Context, kept bool, after string, limit int) (groups []string, err error) {
	r := registry.Prefix(in.prefix + freshRows)
	if kept {
		r = registry.Prefix(in.prefix + keptRows)
	}
	if after != "" {
		r.After = registry.Prefix(r.After + after).Before
	}
	keys, err := in.conn.Scan(ctx, in.table, r, limit)
	for _, key := range keys {
		if len(key) == inboxKeyLength {
			groups = append(groups, (&InboxRow{row: key}).Group())
		}
	}
	return slices.Compact(groups), err
}

// Read gives the first rows of each group that has any, oldest first.
func (in Inbox) Read(ctx context.Context, groups []string) ([][]*InboxRow, error) {
	rows, places := make([][]*InboxRow, len(groups)), make([]int, len(groups))
	for i := range places {
		places[i] = i
	}
	err := readEach(places, func(i int) error {
		// A row only ever moves from fresh to kept, so in this order none is missed.
		fresh, err := in.conn.Scan(ctx, in.table, registry.Prefix(in.prefix+freshRows+groups[i]), MaxRowsOfKey)
		kept, errKept := in.conn.Scan(ctx, in.table, registry.Prefix(in.prefix+keptRows+groups[i]), allRows)
		keys := slices.DeleteFunc(append(kept, fresh...), func(key string) bool { return len(key) != inboxKeyLength })
		slices.SortFunc(keys, func(a, b string) int { return strings.Compare(a[jobHashLength+1:], b[jobHashLength+1:]) })
		for _, key := range keys {
			rows[i] = append(rows[i], &InboxRow{row: key})
		}
		return cmp.Or(err, errKept)
	})
	if err == nil {
		err = readEach(slices.Concat(rows...), func(r *InboxRow) error { return in.read(ctx, r) })
	}
	return slices.DeleteFunc(rows, func(group []*InboxRow) bool { return len(group) == 0 }), err
}

func (in Inbox) read(ctx context.Context, r *InboxRow) error {
	got, err := in.conn.Row(ctx, in.table, r.row)
	if errors.Is(err, registry.ErrNoNode) {
		return ErrConflict // another instance has dealt with it
	}
	r.version = got.Version
	_ = json.Unmarshal(got.Data, r) // one that cannot be read asks for nothing, and is kept
	return err
}

// Kept counts the rows that could not be applied, and gives one of them.
func (in Inbox) Kept(ctx context.Context) (count int, example *InboxRow, err error) {
	r := registry.Prefix(in.prefix + keptRows)
	for err = ErrConflict; errors.Is(err, ErrConflict); {
		var keys []string
		if keys, err = in.conn.Scan(ctx, in.table, r, 1); err != nil || len(keys) == 0 {
			return 0, nil, err
		}
		example = &InboxRow{row: keys[0]}
		err = in.read(ctx, example)
	}
	if err == nil {
		count, err = in.conn.Count(ctx, in.table, r)
	}
	return count, example, err
}

// TakeFromInbox deletes a row. The transaction fails if somebody else has dealt with it.
func (t *Tx) TakeFromInbox(r *InboxRow) { t.add(t.v.ns.inbox().Delete(r.row, r.version), nil) }

// KeepInInbox sets a row aside, with the reason why it cannot be applied.
func (t *Tx) KeepInInbox(r *InboxRow, problem string) {
	table, kept := t.v.ns.inbox(), *r
	kept.Problem = problem
	switch {
	case !r.Kept():
		t.TakeFromInbox(r)
		t.add(table.Create(r.row[:jobHashLength]+keptRows+r.row[jobHashLength+1:], job.Marshal(kept)), nil)
	case r.Problem != problem:
		t.add(table.Set(r.row, job.Marshal(kept), r.version), nil)
	}
}

// RequireEmptyInbox makes the transaction fail if any job's inbox has a row, which spares
// a read beforehand. It reports false if the registry has no such check.
func (t *Tx) RequireEmptyInbox() bool {
	shared, ok := t.v.conn.(registry.Shared)
	if ok {
		t.checks = append(t.checks, shared.CheckEmpty(t.v.ns.inbox()))
	}
	return ok
}
