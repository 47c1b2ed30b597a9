package registry

import (
	"context"
	"strings"
)

// MaxKey bounds the bytes of a row's key.
const MaxKey = 200

// A Table holds rows in the order of their keys. It is for what grows with use:
// a table may have millions of rows, and is read in pages.
//
// A row is like a persistent node that has no children and cannot be watched. Its
// key is made of ASCII letters, digits and the characters - _ . and does not end
// with a dot. Keys compare as bytes. The same transaction can change nodes and rows.
//
// A table needs no making. It is there as long as the parent of its Path is, and
// its rows must be deleted before that node. Whether it shows among that node's
// children differs between registries. A transaction that makes that node and also
// rows must leave room, below MaxCommit, for one more op for each of their buckets.
type Table struct {
	Path string

	// The rest is for a registry that cannot read a listing in pages, and so keeps
	// rows in buckets. The table's user must see to it that a bucket's keys, each
	// with four bytes more, stay below a megabyte. With neither field set, there is one bucket.

	// Levels gives the lengths of the leading parts of a key that name its bucket,
	// from the outermost in. Every key is longer than their sum, and has no dot in them.
	Levels []int
	// Spread divides the rows among 256 buckets by a hash of the key. A Scan or a Count
	// may then cost as much as listing the whole table.
	Spread bool
}

// Create adds a row.
func (t *Table) Create(key string, data []byte) Op { return t.op(Create(key, data)) }

// Set replaces the data of a row that has the given version.
func (t *Table) Set(key string, data []byte, version int32) Op { return t.op(Set(key, data, version)) }

// Delete removes a row that has the given version.
func (t *Table) Delete(key string, version int32) Op { return t.op(Delete(key, version)) }

// Check fails the transaction unless the row has the given version.
func (t *Table) Check(key string, version int32) Op { return t.op(Check(key, version)) }

func (t *Table) op(op Op) Op {
	op.Path, op.Table = t.Path+"/"+op.Path, t
	return op
}

// Key is the key of the row that op concerns. Its Table must be set.
func (op *Op) Key() string { return op.Path[len(op.Table.Path)+1:] }

// Allows reports whether a row of t can have key.
func (t *Table) Allows(key string) bool {
	leading := 0
	for _, length := range t.Levels {
		leading += length
	}
	if len(key) <= leading || len(key) > MaxKey || key[len(key)-1] == '.' || strings.Contains(key[:leading], ".") {
		return false
	}
	return !strings.ContainsFunc(key, func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '-' && c != '_' && c != '.'
	})
}

// CheckKeys returns an *OpError with ErrBadKey for the first op whose table does not allow its key.
func CheckKeys(ops []Op) error {
	for i := range ops {
		if op := &ops[i]; op.Table != nil && !op.Table.Allows(op.Key()) {
			return &OpError{Index: i, Path: op.Path, Err: ErrBadKey}
		}
	}
	return nil
}

// A Range is the keys that are greater than After and less than Before. An empty Before is no limit.
type Range struct{ After, Before string }

// Prefix is the range of the keys that begin with prefix and are longer than it.
func Prefix(prefix string) Range { return Range{prefix, prefix + "~"} }

// Has reports whether key is in r.
func (r Range) Has(key string) bool { return key > r.After && (r.Before == "" || key < r.Before) }

// Tables is the part of a Session that reads rows.
type Tables interface {
	// Row reads a row, or returns ErrNoNode. Its Created is zero.
	Row(ctx context.Context, t *Table, key string) (Node, error)
	// Scan returns the least keys of a range in order: limit of them, or fewer if
	// there are no more. It need not see one moment, but it misses no row that
	// exists from its start to its end.
	Scan(ctx context.Context, t *Table, r Range, limit int) ([]string, error)
	// Count is the number of keys that Scan would give with no limit.
	Count(ctx context.Context, t *Table, r Range) (int, error)
}
