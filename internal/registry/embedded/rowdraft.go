package embedded

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/google/btree"

	"github.com/shardcar/shardcar/internal/registry"
)

// A rowDraft is the part of a draft that concerns rows.
type rowDraft struct {
	registry *Registry
	reader   rowReader // nil until it is needed
	touched  map[string]*rowChange
	undo     []row          // the state before each change, in the order they were made
	growth   map[string]int // rows gained, by the node that their table is under
}

type rowChange struct{ published, drafted row }

// parentOfRow is the node that a row's table is under.
func parentOfRow(path string) string {
	table := path[:strings.LastIndexByte(path, '/')]
	return cmp.Or(table[:max(0, strings.LastIndexByte(table, '/'))], "/")
}

// add drafts one op, or says why it is refused.
func (d *rowDraft) add(op registry.Op) error {
	c := d.touched[op.Path]
	if c == nil {
		var published row
		err := d.read(func(rows rowReader) (err error) {
			published, err = rows.get(op.Path)
			return err
		})
		if err != nil {
			return err
		}
		if d.touched == nil {
			d.touched, d.growth = map[string]*rowChange{}, map[string]int{}
		}
		c = &rowChange{published, published}
		d.touched[op.Path] = c
	}
	after, err := rowOutcome(op, c.drafted)
	if err == nil && op.Kind != registry.OpCheck {
		d.undo = append(d.undo, c.drafted)
		d.replace(c, after)
	}
	return err
}

// rowOutcome is what op makes of its row, or why it is refused.
func rowOutcome(op registry.Op, r row) (row, error) {
	switch {
	case op.Kind == registry.OpCreate && r.exists:
		return r, registry.ErrNodeExists
	case op.Kind == registry.OpCreate:
		return row{path: r.path, data: op.Data, exists: true}, nil
	case !r.exists:
		return r, registry.ErrNoNode
	case op.Version != registry.AnyVersion && op.Version != r.version:
		return r, registry.ErrBadVersion
	case op.Kind == registry.OpSet:
		return row{path: r.path, data: op.Data, version: r.version + 1, exists: true}, nil
	case op.Kind == registry.OpDelete:
		return row{path: r.path}, nil
	case op.Kind == registry.OpCheck:
		return r, nil
	}
	return r, fmt.Errorf("unknown kind of op %d", op.Kind)
}

func (d *rowDraft) replace(c *rowChange, to row) {
	switch {
	case to.exists && !c.drafted.exists:
		d.growth[parentOfRow(to.path)]++
	case !to.exists && c.drafted.exists:
		d.growth[parentOfRow(to.path)]--
	}
	c.drafted = to
}

// revert keeps the given number of changes, and takes back the later ones.
func (d *rowDraft) revert(kept int) {
	for _, before := range slices.Backward(d.undo[kept:]) {
		d.replace(d.touched[before.path], before)
	}
	d.undo = d.undo[:kept]
}

// noneUnder returns ErrNotEmpty if a table under a childless node has a row.
func (d *rowDraft) noneUnder(name string) error {
	count := d.growth[name]
	err := d.read(func(rows rowReader) error {
		return rows.each(name+"/", pastAllUnder(name), func(path []byte) bool {
			// Deeper rows are those of a child that this draft has deleted, and them with it.
			if bytes.Count(path[len(name)+1:], []byte("/")) == 1 {
				count++
			}
			return count <= 0
		})
	})
	if err == nil && count > 0 {
		return registry.ErrNotEmpty
	}
	return err
}

func (d *rowDraft) read(use func(rowReader) error) (err error) {
	if d.reader == nil {
		d.reader, err = d.registry.readRows()
	}
	if err == nil {
		err = use(d.reader)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", registry.ErrUnwritable, err)
	}
	return nil
}

func (d *rowDraft) release() {
	if d.reader != nil {
		d.reader.release()
		d.reader = nil
	}
}

// difference gives, in order, the published and the drafted state of each row that
// a write must store: those that were changed, and those that are masked.
func (d *rowDraft) difference(masks []row) (before, after []row) {
	changes := make([]*rowChange, 0, len(d.undo)+len(masks))
	for _, r := range d.undo {
		changes = append(changes, d.touched[r.path])
	}
	for _, r := range masks {
		changes = append(changes, cmp.Or(d.touched[r.path], &rowChange{r, r}))
	}
	slices.SortFunc(changes, func(a, b *rowChange) int { return comparePath(a.drafted, b.drafted.path) })
	changes = slices.Compact(changes)
	before, after = make([]row, len(changes)), make([]row, len(changes))
	for i, c := range changes {
		before[i], after[i] = c.published, c.drafted
	}
	return before, after
}

func (d *rowDraft) applyTo(tree *btree.BTreeG[row]) {
	for _, before := range d.undo {
		if r := d.touched[before.path].drafted; r.exists {
			r.data = bytes.Clone(r.data)
			tree.ReplaceOrInsert(r)
		} else {
			tree.Delete(r)
		}
	}
}
