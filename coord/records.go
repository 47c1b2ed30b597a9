package coord

import (
	"context"
	"maps"
	"slices"

	"github.com/shardcar/shardcar/internal/job"
)

// Records is a view's copy of the records that it has been asked to load.
type Records struct {
	reader *reader
	tree   tree
	self   string
	plan   *node[job.Plan]

	nodes  []node[job.Record] // by item + 1, the gate's first
	broken map[int]error
}

// Get is item's record as last read or written, or nil if it has not been read or is damaged.
func (r *Records) Get(item int) *job.Record {
	if item+1 >= len(r.nodes) || r.nodes[item+1].damage != nil {
		return nil
	}
	return r.nodes[item+1].value
}

// Forget makes the next Load read item's record again.
func (r *Records) Forget(item int) {
	if item >= job.GateItem && item+1 < len(r.nodes) {
		r.nodes[item+1].forget()
	}
}

// ForgetAll is Forget for every record.
func (r *Records) ForgetAll() {
	for i := range r.nodes {
		r.nodes[i].forget()
	}
}

// Load brings the records of items up to date. A record that only this session
// can be expected to write is read once and trusted, since a versioned write
// would show the mistake; any other is watched.
func (r *Records) Load(ctx context.Context, items ...int) error {
	var unread, unwatched []int
	for _, item := range items {
		if !r.node(item).fresh {
			unread = append(unread, item)
		}
	}
	if err := r.read(ctx, unread, r.needsWatch); err != nil {
		return err
	}
	for _, item := range items {
		if !r.node(item).watched && r.needsWatch(item) {
			unwatched = append(unwatched, item)
		}
	}
	return r.read(ctx, unwatched, r.needsWatch)
}

// LoadAll loads the gate's record, and then every shard's.
func (r *Records) LoadAll(ctx context.Context) error {
	if err := r.Load(ctx, job.GateItem); err != nil || r.plan.value.Records == 0 {
		return err
	}
	return r.Load(ctx, slices.Collect(job.Every(r.plan.value.Records).All())...)
}

// Watch loads records that others write, and wakes the view when they change.
func (r *Records) Watch(ctx context.Context, items ...int) error {
	unwatched := slices.DeleteFunc(slices.Clone(items), func(item int) bool { return item >= r.plan.value.Records || r.node(item).watched && r.node(item).fresh })
	return r.read(ctx, unwatched, func(int) bool { return true })
}

// loaded lists the items whose records are thought to be up to date.
func (r *Records) loaded() (items []int) {
	for i := range r.nodes {
		if r.nodes[i].fresh {
			items = append(items, i-1)
		}
	}
	return items
}

// reload reads every record afresh, and returns the shards' by item.
func (r *Records) reload(ctx context.Context) ([]*job.Record, error) {
	r.ForgetAll()
	if err := r.LoadAll(ctx); err != nil {
		return nil, err
	}
	all := make([]*job.Record, r.plan.value.Records)
	for item := range all {
		all[item] = r.Get(item)
	}
	return all, r.damage()
}

// forgetOpenRuns follows a change of control, which is how a holder learns of a
// cancel without a watch on every call.
func (r *Records) forgetOpenRuns() {
	for i := range r.nodes {
		if n := &r.nodes[i]; n.value != nil && (n.value.Run != nil || n.value.Failing() || n.value.Cancelling != "" || len(n.value.Handovers) > 0) {
			n.fresh = false
		}
	}
}

func (r *Records) damage() error {
	if len(r.broken) == 0 {
		return nil
	}
	return r.broken[slices.Min(slices.Collect(maps.Keys(r.broken)))]
}

func (r *Records) loadDamaged(ctx context.Context) error {
	if len(r.broken) == 0 {
		return nil
	}
	return r.Load(ctx, slices.Collect(maps.Keys(r.broken))...)
}

func (r *Records) needsWatch(item int) bool {
	switch n, plan := &r.nodes[item+1], r.plan.value; {
	case !r.reader.watches:
		return false
	case n.damage != nil, item == job.GateItem && plan != nil && plan.Epochs[0].Lockstep && plan.GateOwner != r.self:
		return true
	case n.value != nil && (n.value.Cancelling != "" || (n.value.Run != nil && n.value.Run.Flow.Pending())):
		return true
	case n.value == nil || n.value.Run == nil:
		return false
	case n.value.Run.State == job.Calling:
		return n.value.Run.Holder != r.self
	default:
		return n.value.Run.State != job.Waiting || n.value.Run.Secret != ""
	}
}

// node makes room for item's record. The pointer lasts until the next call.
func (r *Records) node(item int) *node[job.Record] {
	if missing := item + 2 - len(r.nodes); missing > 0 {
		r.nodes = append(r.nodes, make([]node[job.Record], missing)...)
	}
	return &r.nodes[item+1]
}

func (r *Records) read(ctx context.Context, items []int, watch func(item int) bool) error {
	if len(items) == 0 {
		return nil
	}
	r.node(slices.Max(items))
	err := readEach(items, func(item int) error {
		return r.nodes[item+1].read(ctx, r.reader, r.tree.record(item), watch(item), decode)
	})
	for _, item := range items {
		if damage := r.nodes[item+1].damage; damage == nil {
			delete(r.broken, item)
		} else if r.broken == nil {
			r.broken = map[int]error{item: damage}
		} else {
			r.broken[item] = damage
		}
	}
	return err
}

// allPassed reports whether a condition that never becomes false again holds of
// every record from *cursor on, and moves the cursor as far as it does. It then
// watches only the first record that is behind, so waiting costs a few reads a shard.
func (r *Records) allPassed(ctx context.Context, cursor *int, count int, passed func(int, *job.Record) bool) (bool, error) {
	known := func(item int) bool {
		if rec := r.Get(item); rec != nil {
			return passed(item, rec)
		}
		return passed(item, &job.Record{})
	}
	for stride := 1; ; stride = min(2*stride, maxReads) {
		for *cursor < count && known(*cursor) {
			*cursor++
		}
		first := *cursor
		if first >= count || first >= r.plan.value.Records {
			return first >= count, nil // the count may have shrunk since the cursor last moved
		}
		if n := r.node(first); n.fresh && (n.watched || !r.reader.watches) {
			return false, nil
		}
		items := []int{first}
		for item := first + 1; item < min(first+stride, count, r.plan.value.Records); item++ {
			if !known(item) {
				items = append(items, item)
			}
		}
		if err := r.read(ctx, items, func(item int) bool { return item == first }); err != nil {
			return false, err
		}
	}
}
