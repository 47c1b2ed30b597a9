// Package registry is the narrow, ZooKeeper-shaped store that the protocol is
// written against. Packages zookeeper, postgres and embedded implement it, and
// registrytest checks that they all keep the same contract.
package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A Registry opens sessions.
type Registry interface {
	// Connect keeps trying until it has a session or ctx ends. It gives up early
	// only on an error that waiting cannot cure. The session reports its events
	// to notify, which must neither block nor call the session.
	Connect(ctx context.Context, notify func(Event)) (Session, error)
}

// A Session is one lifetime of ephemeral nodes. It never turns into another
// session: once it has ended, every call returns ErrSessionEnded.
//
// Reads may be stale, but never go backwards within a session and always see
// its own finished writes. A watch is told of a change before any read of the
// session shows that change or a later one. Methods are safe for concurrent
// use, and concurrent calls are pipelined.
type Session interface {
	Tables

	// ID is unique among all sessions of the registry, past ones included.
	ID() int64
	// Timeout is the negotiated session timeout.
	Timeout() time.Duration
	// Get reads a node. With watch, the node's next change, deletion or (after
	// ErrNoNode) creation is reported once as NodeChanged, however often it was
	// asked for. Callers must not modify the data.
	Get(ctx context.Context, path string, watch bool) (Node, error)
	// Children lists a node's children in no order. The list may be far larger
	// than a node. With watch, the next change to the list, or the node's
	// deletion, is reported once as ChildrenChanged.
	Children(ctx context.Context, path string, watch bool) ([]string, error)
	// Commit applies all ops or none. A refusal is an *OpError. After
	// ErrDisconnected, ErrSessionEnded or the end of ctx, the transaction may
	// have been applied or may yet be. After ErrUnwritable it has changed
	// nothing, the session still works, and the same ops may succeed later.
	// The time is the registry's own clock at the commit if ops hold a Set, and
	// zero otherwise.
	Commit(ctx context.Context, ops ...Op) (time.Time, error)
	// Close ends the session and removes its ephemeral nodes. It waits a few
	// seconds at most for a registry that cannot be reached. No event is
	// reported once it has returned.
	Close()
}

// Shared is a Session on a registry to which apps add tasks directly.
type Shared interface {
	// CheckEmpty gives an op that fails with ErrNotEmpty if the table has a row that was committed before the transaction began.
	CheckEmpty(t *Table) Op
	// NoteMove is called after export --move has paused the jobs. Once it has
	// returned, apps can no longer add, replace or cancel the tasks of those jobs.
	NoteMove(ctx context.Context, namespace string) error
}

// A Node is a value with its version.
type Node struct {
	Data    []byte
	Version int32 // 0 when created, then one more with each Set
	Created int64 // orders siblings as they appeared, and any nodes whose commits did not overlap
}

// An Event is a hint to read again. Watches can be lost around a reconnect.
type Event struct {
	Kind EventKind
	Path string // for NodeChanged and ChildrenChanged
}

// EventKind says what happened.
type EventKind int

// The kinds of event.
const (
	NodeChanged EventKind = iota + 1
	ChildrenChanged
	Disconnected // the session may live on
	Reconnected  // the same session
	Ended        // expired, or out of touch for longer than its timeout; always the last event
)

// MaxCommit bounds the summed Size of a transaction's ops, below the megabyte
// at which ZooKeeper drops the connection.
const MaxCommit = 1000 * 1000

// AnyVersion matches every version of a node that exists.
const AnyVersion int32 = -1

// Errors that callers branch on.
var (
	ErrNoNode       = errors.New("node does not exist")
	ErrNodeExists   = errors.New("node already exists")
	ErrBadVersion   = errors.New("node has changed")
	ErrNotEmpty     = errors.New("node has children")
	ErrBadKey       = errors.New("not a valid key for this table")
	ErrNoAuth       = errors.New("not allowed")
	ErrTooLarge     = errors.New("too large for the registry")
	ErrUnwritable   = errors.New("the registry cannot be written") // wrapped with the cause, and never in an OpError
	ErrDisconnected = errors.New("no connection to the registry")
	ErrSessionEnded = errors.New("registry session has ended")
)

// An OpError names the first op that made a transaction fail.
type OpError struct {
	Index int
	Path  string
	Err   error
}

func (e *OpError) Error() string { return fmt.Sprintf("%s: %v", e.Path, e.Err) }
func (e *OpError) Unwrap() error { return e.Err }

// An Op is one step of a transaction.
type Op struct {
	Kind    OpKind
	Path    string
	Data    []byte
	Version int32
	Table   *Table // set if the op concerns a row, whose key then ends Path
}

// OpKind says what an Op does.
type OpKind int

// The kinds of op.
const (
	OpCreate OpKind = iota + 1
	OpCreateEphemeral
	OpSet
	OpDelete
	OpCheck
	OpCheckEmpty // only for a session that is Shared
)

// Create makes a persistent node under an existing parent.
func Create(path string, data []byte) Op { return Op{Kind: OpCreate, Path: path, Data: data} }

// CreateEphemeral makes a node that goes when the session ends.
func CreateEphemeral(path string, data []byte) Op {
	return Op{Kind: OpCreateEphemeral, Path: path, Data: data}
}

// Set replaces the data of a node that has the given version.
func Set(path string, data []byte, version int32) Op {
	return Op{Kind: OpSet, Path: path, Data: data, Version: version}
}

// Delete removes a childless node that has the given version.
func Delete(path string, version int32) Op { return Op{Kind: OpDelete, Path: path, Version: version} }

// Check fails the transaction unless the node has the given version.
func Check(path string, version int32) Op { return Op{Kind: OpCheck, Path: path, Version: version} }

// Size is an upper bound on the bytes that ops take in a request or its reply.
func Size(ops ...Op) int {
	const overhead = 256 // header, ACL or stat, and a chroot prefix
	size := 0
	for _, op := range ops {
		size += len(op.Path) + len(op.Data) + overhead
	}
	return size
}

// CheckSize returns ErrTooLarge, naming the largest node, if ops pass MaxCommit
// when each of them takes extra bytes more.
func CheckSize(ops []Op, extra int) error {
	size := Size(ops...) + len(ops)*extra
	if size <= MaxCommit {
		return nil
	}
	largest := slices.MaxFunc(ops, func(a, b Op) int { return cmp.Compare(Size(a), Size(b)) })
	return fmt.Errorf("%w: a transaction of %d bytes, and the limit is %d; its largest node is %s, with %d bytes",
		ErrTooLarge, size, MaxCommit, largest.Path, len(largest.Data))
}
