package coord

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// The lengths of the parts of keys. They keep every listing on ZooKeeper under a
// megabyte for up to job.TaskLimitOnZooKeeper tasks, all due at one instant.
const (
	timeLength   = 10 // digits in base 32
	hashLength   = 16
	maxKeyPrefix = 32
)

// allRows is the limit of a scan that must give its whole range.
const allRows = 1 << 20

const digits = "0123456789abcdefghijklmnopqrstuv"

// tables are those of one job.
type tables struct{ tasks, index, tally, families, expiry, events registry.Table }

func newTables(t tree) *tables {
	return &tables{
		tasks:    registry.Table{Path: t.path("tasks"), Spread: true},
		index:    registry.Table{Path: t.path("index"), Levels: []int{1, 1, 5, 2}}, // partition, section, 9 hours, 33 seconds
		events:   registry.Table{Path: t.path("events")},
		tally:    registry.Table{Path: t.path("tally")},
		families: registry.Table{Path: t.path("families"), Levels: []int{2, hashLength - 2, 1}},
		expiry:   registry.Table{Path: t.path("expiry"), Levels: []int{5, 2, 1}},
	}
}

func (t *tables) all() []*registry.Table {
	return []*registry.Table{&t.index, &t.tasks, &t.families, &t.expiry, &t.tally, &t.events}
}

func hashOf(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\n")))
	return base32Hex.EncodeToString(sum[:hashLength*5/8])
}

var base32Hex = base32.NewEncoding(digits).WithPadding(base32.NoPadding)

func formatTime(t job.Time) string {
	text := strconv.FormatInt(int64(min(max(t, 0), 1<<(5*timeLength)-1)), 32)
	return strings.Repeat("0", timeLength-len(text)) + text
}

func parseTime(text string) job.Time {
	t, _ := strconv.ParseInt(text, 32, 64) // zero, and so due at once, if somebody else made the row
	return job.Time(t)
}

// escapeKey gives the start of a task's key in the characters that a row's key may have.
func escapeKey(key string) string {
	var out []byte
	for i := 0; i < len(key) && len(out) < maxKeyPrefix; i++ {
		if c := key[i]; c == '-' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' {
			out = append(out, c)
		} else {
			out = fmt.Appendf(out, "_%02x", c)
		}
	}
	return string(out[:min(len(out), maxKeyPrefix)])
}

// A row is a value as it was read. Value is nil if there is none.
type row[T any] struct {
	Value   *T
	version int32
	size    int
}

func readRow[T any](ctx context.Context, conn registry.Session, t *registry.Table, key string) (r row[T], err error) {
	got, err := conn.Row(ctx, t, key)
	switch {
	case errors.Is(err, registry.ErrNoNode):
		return r, nil
	case err != nil:
		return r, fmt.Errorf("read %s/%s: %w", t.Path, key, err)
	}
	return decodeRow[T](t, key, &got)
}

// decodeRow takes nil for a row that is missing.
func decodeRow[T any](t *registry.Table, key string, got *registry.Node) (r row[T], err error) {
	if got == nil {
		return r, nil
	}
	value, err := decode[T](got.Data)
	if err != nil {
		return r, damaged(t.Path+"/"+key, err)
	}
	return row[T]{value, got.Version, len(got.Data)}, nil
}

// requireRow is readRow for one that a record names.
func requireRow[T any](ctx context.Context, conn registry.Session, t *registry.Table, key string) (*T, error) {
	r, err := readRow[T](ctx, conn, t, key)
	if err == nil && r.Value == nil {
		err = fmt.Errorf("%w: %s/%s is gone", ErrConflict, t.Path, key)
	}
	return r.Value, err
}

// put is the op that replaces r, or creates it.
func (r row[T]) put(t *registry.Table, key string, data []byte) registry.Op {
	if r.Value == nil {
		return t.Create(key, data)
	}
	return t.Set(key, data, r.version)
}

// deleteRows deletes a range of a table, in transactions that each begin with checks.
func deleteRows(ctx context.Context, v *View, t *registry.Table, r registry.Range, checks ...registry.Op) error {
	const page = 20 * deletesPerCommit // a scan of a table that is spread is costly, however short
	for {
		keys, err := v.conn.Scan(ctx, t, r, page)
		if err != nil || len(keys) == 0 {
			return err
		}
		for len(keys) > 0 {
			ops, n := checks[:len(checks):len(checks)], min(len(keys), deletesPerCommit)
			for _, key := range keys[:n] {
				ops = append(ops, t.Delete(key, registry.AnyVersion))
			}
			if err := v.commits.commit(ctx, ops...); err != nil {
				return err
			}
			keys = keys[n:]
		}
	}
}
