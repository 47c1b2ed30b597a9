package embedded

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/shardcar/shardcar/internal/registry"
)

var (
	errBadPath         = errors.New("not a valid path for this op")
	errEphemeralParent = errors.New("an ephemeral node cannot have children")
)

// A draft is the tree as it will be once some transactions are published. It
// only reads the published nodes.
type draft struct {
	published map[string]*node
	entries   map[string]entry // those that differ from the published ones
	changes   []change         // in the order they were made
	rows      rowDraft
	saved     bool // the file now holds all of it, and nothing else
}

func (r *Registry) newDraft() *draft {
	return &draft{published: r.nodes, entries: map[string]entry{}, rows: rowDraft{registry: r}}
}

// An entry is a path as the draft sees it.
type entry struct {
	state
	exists   bool
	children int
}

// A change is the effect of one op on its node.
type change struct {
	path          string
	before, after entry
}

// add drafts all of a transaction or none of it.
func (d *draft) add(s *session, serial int64, ops []registry.Op) error {
	start, rowStart := len(d.changes), len(d.rows.undo)
	for i, op := range ops {
		var err error
		if op.Table != nil {
			err = d.addRow(op)
		} else {
			err = d.addNode(s, serial, op)
		}
		if err == nil {
			continue
		}
		for _, c := range slices.Backward(d.changes[start:]) {
			d.replace(c.path, c.after, c.before)
		}
		d.changes = d.changes[:start]
		d.rows.revert(rowStart)
		if errors.Is(err, registry.ErrUnwritable) {
			return err
		}
		return &registry.OpError{Index: i, Path: op.Path, Err: err}
	}
	return nil
}

func (d *draft) addNode(s *session, serial int64, op registry.Op) error {
	before := d.entry(op.Path)
	after, err := d.outcome(s, serial, op, before)
	if err == nil && op.Kind != registry.OpCheck {
		d.replace(op.Path, before, after)
		d.changes = append(d.changes, change{op.Path, before, after})
	}
	return err
}

func (d *draft) addRow(op registry.Op) error {
	if op.Kind == registry.OpCreate {
		switch parent := d.entry(parentOfRow(op.Path)); {
		case len(op.Path) > maxPath:
			return errBadPath
		case !parent.exists:
			return registry.ErrNoNode
		case parent.owner != nil:
			return errEphemeralParent
		}
	}
	return d.rows.add(op)
}

// outcome is what op makes of its node, or why it is refused.
func (d *draft) outcome(s *session, serial int64, op registry.Op, e entry) (entry, error) {
	if op.Kind == registry.OpCreate || op.Kind == registry.OpCreateEphemeral {
		created := entry{exists: true, state: state{Node: registry.Node{Data: op.Data, Created: serial}}}
		if op.Kind == registry.OpCreateEphemeral {
			created.owner = s
		}
		return created, d.checkCreate(op.Path, e)
	}
	switch {
	case !e.exists:
		return e, registry.ErrNoNode
	case op.Version != registry.AnyVersion && op.Version != e.Version:
		return e, registry.ErrBadVersion
	}
	switch op.Kind {
	case registry.OpCheck:
		return e, nil
	case registry.OpSet:
		e.Data = op.Data
		e.Version++
		return e, nil
	case registry.OpDelete:
		if op.Path == "/" {
			return e, errBadPath
		}
		if e.children > 0 {
			return e, registry.ErrNotEmpty
		}
		return entry{}, d.rows.noneUnder(op.Path)
	default:
		return e, fmt.Errorf("unknown kind of op %d", op.Kind)
	}
}

// checkCreate says why a node cannot be created, if it cannot.
func (d *draft) checkCreate(name string, e entry) error {
	switch parent := d.entry(path.Dir(name)); {
	case !path.IsAbs(name) || path.Clean(name) != name || len(name) > maxPath:
		return errBadPath
	case !parent.exists:
		return registry.ErrNoNode
	case e.exists:
		return registry.ErrNodeExists
	case parent.owner != nil:
		return errEphemeralParent
	}
	return nil
}

func (d *draft) entry(name string) entry {
	if e, ok := d.entries[name]; ok {
		return e
	}
	if n := d.published[name]; n != nil {
		return entry{state: n.state, exists: true, children: len(n.children)}
	}
	return entry{}
}

// replace swaps one entry for another and keeps its parent's count in step.
func (d *draft) replace(name string, from, to entry) {
	d.entries[name] = to
	if from.exists == to.exists {
		return
	}
	parent := d.entry(path.Dir(name))
	if to.exists {
		parent.children++
	} else {
		parent.children--
	}
	d.entries[path.Dir(name)] = parent
}

func (e entry) persistent() bool { return e.exists && e.owner == nil }
