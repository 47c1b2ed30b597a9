package coord

import (
	"context"
	"slices"

	"github.com/shardcar/shardcar/internal/registry"
)

// A Pin is the versions of a record and of all that a decision about it followed
// from. Checking them costs a few hundred bytes, however large the record is.
type Pin struct {
	commits *committer
	checks  []registry.Op // the record's is the first
}

// Pin is for a record that the view has just written once.
func (c *Current) Pin() Pin {
	v := c.View
	var record registry.Op
	if c.Task != nil {
		record = v.tables.tasks.Check(c.Task.Row, c.Task.version+1)
	} else {
		record = registry.Check(v.tree.record(c.Address.Item), v.Records.node(c.Address.Item).version)
	}
	tx := v.Begin()
	tx.guard()
	return Pin{v.commits, slices.Concat([]registry.Op{record}, tx.checks)}
}

// Holds reports whether nothing has changed, and the session that made the pin is
// still a member. It is a transaction, so unlike a read it cannot be stale.
func (p Pin) Holds(ctx context.Context) bool { return p.commits.commit(ctx, p.checks...) == nil }

// Pins reports whether s is the version of its row that was pinned.
func (p Pin) Pins(s *StoredTask) bool { return p.checks[0].Version == s.version }

// Judges reports whether no other session can find c's Reporting run silent, for
// as long as the plan stays as it is: this one owns the run, and holds it or has
// outlived its holder.
func (c *Current) Judges(ctx context.Context) (bool, error) {
	v, item, holder := c.View, c.Address.Item, c.Record.Run.Holder
	if c.Task != nil {
		item = Partition(c.Task.Row)
	}
	if owns := v.Plan().Owner(item) == v.id; !owns || holder == v.id {
		return owns, nil
	}
	alive, err := v.Members.Alive(ctx, holder)
	return !alive && err == nil, err
}

// PlanVersion grows by one with each plan, so a larger step shows that the view has missed one.
func (v *View) PlanVersion() int { return int(v.plan.version) }
