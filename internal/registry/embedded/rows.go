package embedded

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/google/btree"
	"go.etcd.io/bbolt"

	"github.com/shardcar/shardcar/internal/registry"
)

// A row is the state of a path in a table. All tables share one order, by path.
type row struct {
	path    string
	data    []byte
	version int32
	exists  bool
}

func comparePath(r row, path string) int { return strings.Compare(r.path, path) }

// A rowReader reads the published rows until it is released.
type rowReader interface {
	get(path string) (row, error)
	// each visits the paths from first to before end, in order, until visit returns false.
	// The bytes are valid only during the visit.
	each(first, end string, visit func(path []byte) bool) error
	release()
}

// readRows needs the turn or mu. A reader of the file needs neither afterwards.
func (r *Registry) readRows() (rowReader, error) {
	if r.file == nil {
		return memoryRows{r.rows}, nil
	}
	tx, err := r.file.db.Begin(false)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", r.file.db.Path(), err)
	}
	return &fileRows{tx: tx, bucket: tx.Bucket([]byte(rowsBucket)), masks: r.masks}, nil
}

type memoryRows struct{ tree *btree.BTreeG[row] }

func (m memoryRows) get(path string) (row, error) {
	found, _ := m.tree.Get(row{path: path})
	found.path = path
	return found, nil
}

func (m memoryRows) each(first, end string, visit func([]byte) bool) error {
	var path []byte
	m.tree.AscendRange(row{path: first}, row{path: end}, func(r row) bool {
		path = append(path[:0], r.path...)
		return visit(path)
	})
	return nil
}

func (memoryRows) release() {}

// fileRows are the file's rows at one moment, except where a mask says otherwise.
type fileRows struct {
	tx     *bbolt.Tx
	bucket *bbolt.Bucket // nil until the file has had a row
	masks  []row
}

func (f *fileRows) get(path string) (row, error) {
	if i, ok := slices.BinarySearchFunc(f.masks, path, comparePath); ok {
		return f.masks[i], nil
	}
	found := row{path: path}
	if f.bucket == nil {
		return found, nil
	}
	err := f.guarded(func() error {
		if value := f.bucket.Get([]byte(path)); value != nil {
			found.version = int32(binary.BigEndian.Uint32(value))
			found.data, found.exists = bytes.Clone(value[versionSize:]), true
		}
		return nil
	})
	return found, err
}

func (f *fileRows) each(first, end string, visit func([]byte) bool) error {
	if f.bucket == nil {
		return nil // and so no mask is of a row that exists
	}
	start, _ := slices.BinarySearchFunc(f.masks, first, comparePath)
	masks := f.masks[start:]
	return f.guarded(func() error {
		cursor := f.bucket.Cursor()
		stored, _ := cursor.Seek([]byte(first))
		for stored != nil || len(masks) > 0 {
			path, exists := stored, true
			if len(masks) > 0 && (stored == nil || masks[0].path <= string(stored)) {
				path, exists, masks = []byte(masks[0].path), masks[0].exists, masks[1:]
			}
			if string(path) >= end || exists && !visit(path) {
				break
			}
			if bytes.Equal(path, stored) {
				stored, _ = cursor.Next()
			}
		}
		return nil
	})
}

func (f *fileRows) guarded(read func() error) error {
	if err := guarded(read); err != nil {
		return fmt.Errorf("read %s: %w", f.tx.DB().Path(), err)
	}
	return nil
}

func (f *fileRows) release() { _ = f.tx.Rollback() }

func (s *session) Row(ctx context.Context, t *registry.Table, key string) (registry.Node, error) {
	var found row
	err := s.withRows(ctx, func(rows rowReader) (err error) {
		found, err = rows.get(t.Path + "/" + key)
		return err
	})
	if err == nil && !found.exists {
		err = registry.ErrNoNode
	}
	return registry.Node{Data: found.data, Version: found.version}, err
}

// Rows implements registry.BatchReader.
func (s *session) Rows(ctx context.Context, t *registry.Table, keys []string) ([]*registry.Node, error) {
	nodes := make([]*registry.Node, len(keys))
	return nodes, s.withRows(ctx, func(rows rowReader) error {
		for i, key := range keys {
			found, err := rows.get(t.Path + "/" + key)
			if err != nil {
				return err
			}
			if found.exists {
				nodes[i] = &registry.Node{Data: found.data, Version: found.version}
			}
		}
		return nil
	})
}

func (s *session) Scan(ctx context.Context, t *registry.Table, r registry.Range, limit int) (keys []string, err error) {
	err = s.eachRow(ctx, t, r, func(path []byte) bool {
		if len(keys) < limit {
			keys = append(keys, string(path[len(t.Path)+1:]))
		}
		return len(keys) < limit
	})
	return keys, err
}

func (s *session) Count(ctx context.Context, t *registry.Table, r registry.Range) (count int, err error) {
	err = s.eachRow(ctx, t, r, func([]byte) bool {
		count++
		return true
	})
	return count, err
}

func (s *session) eachRow(ctx context.Context, t *registry.Table, r registry.Range, visit func(path []byte) bool) error {
	first, end := t.Path+"/"+r.After+"\x00", t.Path+"/"+r.Before
	if r.Before == "" {
		end = pastAllUnder(t.Path)
	}
	return s.withRows(ctx, func(rows rowReader) error { return rows.each(first, end, visit) })
}

// pastAllUnder is the least string that is greater than every path under name.
func pastAllUnder(name string) string { return name + string('/'+1) }

func (s *session) withRows(ctx context.Context, read func(rowReader) error) error {
	r := s.registry
	r.mu.Lock()
	var rows rowReader
	err := s.usable(ctx)
	if err == nil {
		rows, err = r.readRows()
	}
	if r.file == nil {
		defer r.mu.Unlock()
	} else {
		r.mu.Unlock() // so that a long count holds nobody up
	}
	if err != nil {
		return err
	}
	defer rows.release()
	return read(rows)
}
