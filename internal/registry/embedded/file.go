package embedded

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"

	"github.com/shardcar/shardcar/internal/registry"
)

// Format 1 has two buckets. "meta" holds "format" as decimal text, and its
// sequence is the registry's serial. "nodes" maps each persistent node's path
// to its Version (4 bytes), its Created (8 bytes), both big-endian, and its data.
//
// Format 2 adds "rows", which maps each row's path to its Version and its data.
// A file gets that format with its first row, so until then older releases can open it.
const (
	fileName    = "registry.db"
	format      = "1"
	rowsFormat  = "2"
	rowsBucket  = "rows"
	versionSize = 4
	metaBucket  = "meta"
	formatKey   = "format"
	nodesBucket = "nodes"
	headerSize  = versionSize + 8
	maxPath     = bbolt.MaxKeySize
)

const (
	// serialGap is skipped at each start. Sessions and ephemeral nodes use up
	// serials without writing, but nowhere near this many between two writes.
	serialGap = 1 << 32
	// lockWait lets a process that has just been killed lose its lock.
	lockWait = 500 * time.Millisecond
)

// A file holds the persistent nodes and the rows.
type file struct{ db *bbolt.DB }

// openFile locks the file in dir and passes each node to load, parents first and
// without its data; load says whether the node has a place in the tree. The
// serial returned is above any that an earlier process used.
func openFile(dir string, load func(path string, n registry.Node) bool) (*file, int64, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, 0, fmt.Errorf("create the embedded registry's folder (SHARDCAR_DATA_DIR): %w", err)
	}
	name := filepath.Join(dir, fileName)
	db, err := openIntact(name)
	if errors.Is(err, bbolterrors.ErrTimeout) {
		return nil, 0, fmt.Errorf("%s is in use by another process: stop that one, or give this one its own "+
			"SHARDCAR_DATA_DIR; to share jobs between sidecars, set SHARDCAR_ZK_SERVERS or SHARDCAR_POSTGRES_DSN", dir)
	}
	if err != nil {
		return nil, 0, fmt.Errorf("open %s: %w", name, err)
	}
	var serial int64
	err = db.Update(func(tx *bbolt.Tx) error {
		if err := ensureFormat(tx); err != nil {
			return err
		}
		meta := tx.Bucket([]byte(metaBucket))
		serial = int64(meta.Sequence()) + serialGap
		if err := meta.SetSequence(uint64(serial)); err != nil {
			return err
		}
		return tx.Bucket([]byte(nodesBucket)).ForEach(func(path, value []byte) error {
			if len(value) < headerSize || !load(string(path), decodeHeader(value)) {
				return damaged(fmt.Sprintf("the node %.200q is cut short or has no parent", path))
			}
			return nil
		})
	})
	if err == nil {
		// A new file, or a new folder, is durable only once its name is.
		err = errors.Join(syncFolder(dir), syncFolder(filepath.Dir(dir)))
	}
	if err != nil {
		return nil, 0, errors.Join(fmt.Errorf("open %s: %w", name, err), db.Close())
	}
	return &file{db}, serial, nil
}

// ensureFormat lays out an empty file, and refuses one that it cannot read.
func ensureFormat(tx *bbolt.Tx) error {
	if first, _ := tx.Cursor().First(); first == nil {
		if _, err := tx.CreateBucket([]byte(nodesBucket)); err != nil {
			return err
		}
		meta, err := tx.CreateBucket([]byte(metaBucket))
		if err != nil {
			return err
		}
		return meta.Put([]byte(formatKey), []byte(format))
	}
	var found []byte
	if meta := tx.Bucket([]byte(metaBucket)); meta != nil {
		found = meta.Get([]byte(formatKey))
	}
	if found != nil && string(found) != format && string(found) != rowsFormat {
		return fmt.Errorf("it has format %q, and this shardcar reads up to format %s: run the newer release that wrote it", found, rowsFormat)
	}
	if found == nil || tx.Bucket([]byte(nodesBucket)) == nil {
		return damaged("it does not hold a shardcar registry")
	}
	if (string(found) == rowsFormat) != (tx.Bucket([]byte(rowsBucket)) != nil) {
		return damaged("its format and its rows do not agree")
	}
	return nil
}

func syncFolder(name string) error {
	folder, err := os.Open(name)
	if errors.Is(err, os.ErrPermission) {
		return nil // a folder that we may not list is not one that we just made
	}
	if err != nil {
		return err
	}
	// Some file systems cannot sync a folder, which is no reason to refuse them.
	_ = folder.Sync()
	return folder.Close()
}

func (f *file) read(path string) (n registry.Node, err error) {
	err = f.db.View(func(tx *bbolt.Tx) error {
		value := tx.Bucket([]byte(nodesBucket)).Get([]byte(path))
		if len(value) < headerSize {
			return fmt.Errorf("node %q is damaged in %s", path, f.db.Path())
		}
		n = decodeHeader(value)
		n.Data = bytes.Clone(value[headerSize:])
		return nil
	})
	return n, err
}

// write stores the serial, the rows and, for each path, the node that lookup gives, or
// its absence. It returns once all of that is durable.
func (f *file) write(serial int64, rows []row, paths []string, lookup func(path string) (registry.Node, bool)) error {
	err := f.update(func(tx *bbolt.Tx) error {
		if err := writeRows(tx, rows); err != nil {
			return err
		}
		nodes := tx.Bucket([]byte(nodesBucket))
		for _, path := range paths {
			var err error
			if n, ok := lookup(path); ok {
				err = nodes.Put([]byte(path), encode(n))
			} else {
				err = nodes.Delete([]byte(path))
			}
			if err != nil {
				return err
			}
		}
		return tx.Bucket([]byte(metaBucket)).SetSequence(uint64(serial))
	})
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("the disk that holds %s is full", f.db.Path())
	}
	if err != nil {
		return fmt.Errorf("the disk does not take a write to %s: %w", f.db.Path(), err)
	}
	return nil
}

func (f *file) update(change func(*bbolt.Tx) error) error {
	return guarded(func() error { return f.db.Update(change) })
}

func writeRows(tx *bbolt.Tx, rows []row) (err error) {
	if len(rows) == 0 {
		return nil
	}
	bucket := tx.Bucket([]byte(rowsBucket))
	if bucket == nil {
		if bucket, err = tx.CreateBucket([]byte(rowsBucket)); err != nil {
			return err
		}
		if err := tx.Bucket([]byte(metaBucket)).Put([]byte(formatKey), []byte(rowsFormat)); err != nil {
			return err
		}
	}
	for _, r := range rows {
		if r.exists {
			value := binary.BigEndian.AppendUint32(make([]byte, 0, versionSize+len(r.data)), uint32(r.version))
			err = bucket.Put([]byte(r.path), append(value, r.data...))
		} else {
			err = bucket.Delete([]byte(r.path))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// serial is the serial of the last write that reached the file, or 0 if the file cannot be read.
func (f *file) serial() (serial int64) {
	_ = f.db.View(func(tx *bbolt.Tx) error {
		serial = int64(tx.Bucket([]byte(metaBucket)).Sequence())
		return nil
	})
	return serial
}

func (f *file) close() error { return f.db.Close() }

func encode(n registry.Node) []byte {
	value := make([]byte, 0, headerSize+len(n.Data))
	value = binary.BigEndian.AppendUint32(value, uint32(n.Version))
	value = binary.BigEndian.AppendUint64(value, uint64(n.Created))
	return append(value, n.Data...)
}

func decodeHeader(value []byte) registry.Node {
	return registry.Node{
		Version: int32(binary.BigEndian.Uint32(value)),
		Created: int64(binary.BigEndian.Uint64(value[versionSize:])),
	}
}
