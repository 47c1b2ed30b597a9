package postgres

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/shardcar/shardcar/internal/registry"
)

// maxPath keeps a path within what an index entry can hold.
const maxPath = 2000

var (
	errBadPath         = errors.New("not a valid path for this op")
	errEphemeralParent = errors.New("an ephemeral node cannot have children")
)

// The numbers below are shared with shardcar.write.

// Row locks, from the weakest to the strongest.
const (
	forKeyShare int16 = iota + 1
	forShare
	forNoKeyUpdate
	forUpdate
)

// The bits of an action.
const (
	actUpdate int16 = 1 << iota
	actDelete
	actInsertRow
	actInsertNode
	actEphemeral
	actUndo // the insert is made all the same, since only that holds off another of the same path
)

const (
	absent int32 = -2 // as a version

	anythingBelow int32 = -1 // in place of a count of descendants
	persistent    int32 = -2 // likewise, and the node must be able to have them
)

// A plan is a transaction reduced to what it needs of each path's stored state, and what it makes of that path.
type plan struct {
	entries []*entry
	byPath  map[string]*entry
	needs   []need            // in the order of the ops
	refusal *registry.OpError // of an op that fails whatever is stored, if all the needs are met
	events  []string
	hasSet  bool
}

// An entry is one path of a plan.
type entry struct {
	path, parent, name string
	row                bool
	lock               int16
	expected           int32 // the stored version, registry.AnyVersion or absent
	below              int32 // how many stored descendants it may have, anythingBelow or persistent
	found              state // filled in if the server refuses

	// After the ops so far.
	exists  bool
	action  int16
	version int32 // of a node that the plan inserts, or else what is added to the stored version
	data    []byte
}

// A state is how the server found a path.
type state struct {
	version   int32
	ephemeral bool
	below     int32
}

// A need is something that an op assumes about an entry's stored state. It is named by the error that the op gets otherwise.
type need struct {
	op    int
	entry *entry
	err   error
}

func (n need) met() bool {
	switch e := n.entry; {
	case errors.Is(n.err, registry.ErrNoNode):
		return e.found.version != absent
	case errors.Is(n.err, registry.ErrNodeExists):
		return e.found.version == absent
	case errors.Is(n.err, registry.ErrBadVersion):
		return e.found.version == e.expected
	case errors.Is(n.err, registry.ErrNotEmpty):
		return e.found.below <= e.below
	default:
		return !e.found.ephemeral
	}
}

// newPlan reduces ops. It keeps none of their memory.
func newPlan(ops []registry.Op) *plan {
	p := &plan{byPath: make(map[string]*entry, len(ops)), needs: make([]need, 0, 2*len(ops))}
	for i := range ops {
		if err := p.add(i, &ops[i]); err != nil {
			p.refusal = &registry.OpError{Index: i, Path: ops[i].Path, Err: err}
			break
		}
	}
	slices.SortFunc(p.entries, func(a, b *entry) int {
		return cmp.Or(strings.Compare(a.parent, b.parent), strings.Compare(a.name, b.name))
	})
	slices.Sort(p.events)
	p.events = slices.Compact(p.events)
	return p
}

// firstRefusal is the first op that fails on the states found. It is nil if they have changed again since the server looked.
func (p *plan) firstRefusal(ops []registry.Op) *registry.OpError {
	for _, n := range p.needs {
		if !n.met() {
			return &registry.OpError{Index: n.op, Path: ops[n.op].Path, Err: n.err}
		}
	}
	return p.refusal
}

func (p *plan) add(i int, op *registry.Op) error {
	creates := op.Kind == registry.OpCreate || op.Kind == registry.OpCreateEphemeral
	switch valid := validPath(op.Path); {
	case op.Table != nil && !op.Table.Allows(op.Key()):
		return registry.ErrBadKey
	case creates && valid && op.Path != "/":
		return p.create(i, op)
	case creates || op.Path == "/" && op.Kind == registry.OpDelete:
		return errBadPath
	case !valid:
		return registry.ErrNoNode
	case op.Kind == registry.OpCheckEmpty:
		e := p.entry(i, op.Path, false, false) // a table has no node of its own
		e.below = 0
		p.needs = append(p.needs, need{i, e, registry.ErrNotEmpty})
		return nil
	}
	e := p.entry(i, op.Path, op.Table != nil, true)
	if !e.exists {
		return registry.ErrNoNode
	}
	if err := p.matchVersion(i, e, op.Version); err != nil {
		return err
	}
	switch op.Kind {
	case registry.OpCheck:
		e.lock = max(e.lock, forShare)
	case registry.OpSet:
		e.lock = max(e.lock, forNoKeyUpdate)
		e.action = cmp.Or(e.action, actUpdate)
		e.data = bytes.Clone(op.Data)
		e.version++
		p.hasSet = true
		p.changed(e, nodeEvent+e.path)
	case registry.OpDelete:
		return p.delete(i, e)
	default:
		return fmt.Errorf("unknown kind of op %d", op.Kind)
	}
	return nil
}

// entry finds or adds the entry of a path. The first op that concerns a path decides whether it must be stored.
func (p *plan) entry(i int, at string, row, stored bool) *entry {
	e := p.byPath[at]
	if e != nil {
		return e
	}
	e = &entry{path: at, row: row, lock: forKeyShare, expected: registry.AnyVersion, below: anythingBelow, exists: stored}
	e.parent, e.name = split(at)
	p.entries, p.byPath[at] = append(p.entries, e), e
	if stored {
		p.needs = append(p.needs, need{i, e, registry.ErrNoNode})
	} else {
		e.expected = absent
		p.needs = append(p.needs, need{i, e, registry.ErrNodeExists})
	}
	return e
}

// matchVersion works out which stored version an op needs, given the earlier ops on its path.
func (p *plan) matchVersion(i int, e *entry, version int32) error {
	switch stored := version - e.version; {
	case version == registry.AnyVersion:
	case e.inserted() && stored == 0:
	case e.inserted() || stored < 0 || e.expected != registry.AnyVersion && e.expected != stored:
		return registry.ErrBadVersion
	case e.expected == registry.AnyVersion:
		e.expected = stored
		p.needs = append(p.needs, need{i, e, registry.ErrBadVersion})
	}
	return nil
}

func (p *plan) create(i int, op *registry.Op) error {
	above, _ := split(op.Path)
	if op.Table != nil {
		above, _ = split(op.Table.Path)
	}
	parent := p.entry(i, above, false, true)
	if !parent.exists {
		return registry.ErrNoNode
	}
	e := p.entry(i, op.Path, op.Table != nil, false)
	switch {
	case e.exists:
		return registry.ErrNodeExists
	case parent.action&actEphemeral != 0:
		return errEphemeralParent
	case !parent.inserted() && parent.below != persistent:
		parent.below = persistent
		p.needs = append(p.needs, need{i, parent, errEphemeralParent})
	}
	e.exists, e.version, e.data = true, 0, bytes.Clone(op.Data)
	e.action = e.action&actDelete | e.insertion()
	if op.Kind == registry.OpCreateEphemeral {
		e.action |= actEphemeral
	}
	p.changed(e, nodeEvent+e.path, childrenEvent+e.parent)
	return nil
}

func (p *plan) delete(i int, e *entry) error {
	var deleted int32 // of its stored descendants
	if !e.row {
		prefix := e.path + "/"
		for _, other := range p.entries {
			switch {
			case !strings.HasPrefix(other.path, prefix):
			case other.exists:
				return registry.ErrNotEmpty
			case other.action&actDelete != 0:
				deleted++
			}
		}
	}
	switch {
	case e.inserted():
		e.action = e.action&actDelete | e.insertion() | actUndo
	case e.row:
		e.action, e.lock = actDelete, forUpdate
	default:
		e.action, e.lock, e.below = actDelete, forUpdate, deleted
		p.needs = append(p.needs, need{i, e, registry.ErrNotEmpty})
	}
	e.exists, e.data = false, nil
	p.changed(e, nodeEvent+e.path, childrenEvent+e.path, childrenEvent+e.parent)
	return nil
}

// changed adds events, unless e is a row, which cannot be watched.
func (p *plan) changed(e *entry, events ...string) {
	if !e.row {
		p.events = append(p.events, events...)
	}
}

func (e *entry) inserted() bool { return e.action&e.insertion() != 0 }

func (e *entry) insertion() int16 {
	if e.row {
		return actInsertRow
	}
	return actInsertNode
}

func validPath(p string) bool {
	return path.IsAbs(p) && path.Clean(p) == p && len(p) <= maxPath && validText(p)
}

func validText(s string) bool { return utf8.ValidString(s) && !strings.ContainsRune(s, 0) }

// split gives the primary key of a path.
func split(p string) (parent, name string) {
	if p == "/" {
		return "", ""
	}
	i := strings.LastIndexByte(p, '/')
	return p[:max(i, 1)], p[i+1:]
}
