package coord

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/history/query"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// A View is one session's copy of one job's nodes. It belongs to one goroutine.
// The values that it returns must not be modified, and are replaced, not
// changed, by a later read: comparing pointers shows what is new.
type View struct {
	Members    Members
	Records    Records
	Parameters Parameters
	Inputs     Inputs
	Index      *Index // of a task job, in a view that watches; otherwise nil

	*shared
	name   string
	tree   tree
	tables *tables
	reader reader
	event  *PendingEvent // see Attach
	hints  *hints        // nil: the view sets no watches

	root    node[root]
	config  node[job.Config]
	control node[job.Control]
	plan    node[job.Plan]
	permits node[job.Permits]
}

func newView(s *shared, name string, h *hints) *View {
	v := &View{shared: s, name: name, tree: s.ns.job(name), hints: h, reader: reader{conn: s.conn, watches: h != nil}}
	v.tables = newTables(v.tree)
	v.Members = Members{reader: &v.reader, ns: s.ns, tree: v.tree, name: name, self: job.Follower{ID: s.id}, focus: job.Focus{All: h == nil}, roster: job.Roster{Timeout: s.conn.Timeout()}}
	v.Records = Records{reader: &v.reader, tree: v.tree, self: s.id, plan: &v.plan}
	v.Parameters = Parameters{reader: &v.reader, tree: v.tree}
	v.Inputs = Inputs{reader: &v.reader, tree: v.tree}
	return v
}

// RunsOnly leaves the config, the permits and the members out of a new view, for what concerns a single run.
func (v *View) RunsOnly() *View {
	v.config.fresh, v.permits.fresh, v.Members.instances.fresh, v.Members.servers.fresh = true, true, true, true
	return v
}

// Name is the job's.
func (v *View) Name() string { return v.name }

// Beside returns an unread view of another job's runs.
func (v *View) Beside(name string) *View { return newView(v.shared, name, nil).RunsOnly() }

// Removing reports whether the job's removal has begun.
func (v *View) Removing() bool { return v.root.value != nil && v.root.value.Removing }

// Forget makes the next Refresh read the job's node, the plan and control again.
func (v *View) Forget() {
	v.root.forget()
	v.plan.forget()
	v.control.forget()
}

// Capacity is how much the job may store.
func (v *View) Capacity() job.Capacity { return v.Plan().Policy.Capacity(v.opts.SmallRegistry) }

// Sync makes later reads see all that was written before it, whichever server answers them.
func (v *View) Sync(ctx context.Context) error {
	return v.commits.commit(ctx, registry.Check(v.ns.session(v.id), registry.AnyVersion))
}

// Config is the wanted definition. Like Plan and Control, it is nil only if the
// node has been damaged for as long as the view has existed.
func (v *View) Config() *job.Config { return v.config.value }

// Plan is what is in force.
func (v *View) Plan() *job.Plan { return v.plan.value }

// Control is what operators have asked for.
func (v *View) Control() *job.Control { return v.control.value }

// Upgrading reports whether the job still has format 1, and so is run by the last release.
func (v *View) Upgrading() bool { return v.root.value != nil && v.root.value.Format < format }

// WentBack reports whether the view has seen the registry go back in time. Nothing may be decided from it then.
func (v *View) WentBack() bool { return v.reader.wentBack.Load() }

// Situation is what decisions about the job's shards depend on.
func (v *View) Situation(now job.Time) *job.Situation {
	s := &job.Situation{Namespace: v.opts.Namespace, Name: v.name, Plan: v.Plan(), Control: v.Control(), Parameters: v.Parameters.asked, Inputs: v.Inputs.asked, Now: now, Timeout: v.conn.Timeout()}
	if gate := v.Records.Get(job.GateItem); gate != nil {
		s.Gate = gate.Gate
	}
	return s
}

// History reads the job's history.
func (v *View) History() query.Reader {
	return query.Reader{
		Store:     history.Store{Session: v.conn, Dir: v.tree.path(historyNode)},
		Namespace: v.opts.Namespace, Job: v.name, Archive: v.opts.Archive, Cache: v.opts.Pruner.Cache(),
	}
}

// Damage is an ErrDamaged that names a node which the view cannot use, or nil.
func (v *View) Damage() error {
	return cmp.Or(v.root.damage, v.config.damage, v.control.damage, v.plan.damage, v.Members.damage(), v.Records.damage(), v.Parameters.damage, v.Inputs.damage, v.permits.damage)
}

// Refresh reads whatever may have changed, except for records. Damage is not an error here.
func (v *View) Refresh(ctx context.Context) error {
	for hint := range v.hints.take() {
		if hint == routine {
			v.reconcile(ctx)
		} else {
			v.forget(hint)
		}
	}
	if !v.root.fresh || !v.config.fresh || !v.control.fresh || !v.plan.fresh || v.Members.stale() || v.Members.nextFocus(v.Plan()) != v.Members.focus {
		if err := v.readNodes(ctx); err != nil {
			return err
		}
	}
	if v.root.damage == nil && (v.root.value == nil || v.root.value.Removing) {
		return ErrNoJob
	}
	if v.Index == nil && v.hints != nil && v.Plan() != nil && v.Plan().Policy.Tasks {
		v.Index = &Index{v: v}
	}
	if v.permits.damage != nil || (v.Plan() != nil && v.Plan().Policy.Limited()) {
		if err := v.readPermits(ctx); err != nil {
			return err
		}
	}
	if err := v.Parameters.load(ctx, v.Plan(), v.Control()); err != nil {
		return err
	}
	if err := v.Inputs.load(ctx, v.Control()); err != nil {
		return err
	}
	return v.Records.loadDamaged(ctx)
}

// Require is Refresh for a caller that cannot go on if a node is damaged.
func (v *View) Require(ctx context.Context) error { return cmp.Or(v.Refresh(ctx), v.Damage()) }

// RequireRecords loads records for a caller that cannot go on if a node is damaged.
func (v *View) RequireRecords(ctx context.Context, items ...int) error {
	return cmp.Or(v.Records.Load(ctx, items...), v.Damage())
}

func (v *View) readNodes(ctx context.Context) error {
	control, existed := v.control.value, v.root.value != nil
	var group errgroup.Group
	spawn := func(fresh bool, read func() error) {
		if !fresh {
			group.Go(read)
		}
	}
	spawn(v.root.fresh, func() error { return v.readRoot(ctx) })
	spawn(v.config.fresh, func() error { return v.config.read(ctx, &v.reader, v.tree.path(configNode), true, decode) })
	spawn(v.control.fresh, func() error { return v.control.read(ctx, &v.reader, v.tree.path(controlNode), true, decode) })
	spawn(v.plan.fresh, func() error { return v.plan.read(ctx, &v.reader, v.tree.path(planNode), true, decode) })
	v.Members.read(ctx, spawn)
	err := group.Wait()
	if err == nil {
		err = v.Members.follow(ctx, v.Plan())
	} else {
		v.Members.list(v.Plan())
	}
	if control != v.control.value {
		v.Records.forgetOpenRuns()
	}
	if err == nil && v.Damage() != nil {
		err = v.readRoot(ctx) // nodes go missing when a job is removed
		if err == nil && !existed && v.root.value != nil {
			v.forget(everything) // or they were read just before it was registered
			return v.readNodes(ctx)
		}
	}
	return err
}

func (v *View) readRoot(ctx context.Context) error {
	return v.root.readOptional(ctx, &v.reader, string(v.tree), true, decodeRoot)
}

// forget marks a node, given relative to the job's, as needing a read.
func (v *View) forget(node string) {
	switch parent, child, _ := strings.Cut(node, "/"); parent {
	case "":
		v.root.forget()
	case configNode:
		v.config.forget()
	case controlNode:
		v.control.forget()
	case planNode:
		v.plan.forget()
	case permitsNode:
		v.permits.forget()
	case instancesNode:
		v.Members.forget(child)
	case serversNode:
		v.Members.servers.forget(child)
	case shardingNode:
		if item, err := strconv.Atoi(child); err == nil {
			v.Records.Forget(item)
		} else {
			v.Records.Forget(job.GateItem)
		}
	case newsNode:
		if v.Index != nil {
			v.Index.forget(child)
		}
	case sessions:
		v.Members.alive = nil
	case everything:
		for _, node := range [...]string{"", configNode, controlNode, planNode, permitsNode, sessions, instancesNode + "/" + everything, serversNode + "/" + everything, newsNode + "/" + everything} {
			v.forget(node)
		}
		v.Records.ForgetAll()
	}
}

// reconcile is the periodic check on the watches. It leaves the job's node, the
// config and the list of members to the leader, who acts on them.
func (v *View) reconcile(ctx context.Context) {
	nodes := []string{controlNode, planNode, permitsNode, sessions, serversNode + "/" + everything, newsNode + "/" + everything}
	if v.Members.focus.All || v.Damage() != nil {
		nodes = append(nodes, "", configNode, instancesNode)
	}
	for _, node := range nodes {
		v.forget(node)
	}
	v.Members.instances.forgetNodes()
	v.recheck(ctx)
}

// recheck is Records.ForgetAll, except that large records are kept if their versions still hold.
func (v *View) recheck(ctx context.Context) {
	const large, atOnce = 1 << 10, 256
	var items []int
	for i := range v.Records.nodes {
		if n := &v.Records.nodes[i]; n.fresh && n.damage == nil && n.value != nil && n.value.Run != nil && len(n.value.Run.Checkpoint) >= large {
			items = append(items, i-1)
		} else {
			n.forget()
		}
	}
	for chunk := range slices.Chunk(items, atOnce) {
		pin := Pin{commits: v.commits}
		for _, item := range chunk {
			pin.checks = append(pin.checks, registry.Check(v.tree.record(item), v.Records.node(item).version))
		}
		if !pin.Holds(ctx) {
			for _, item := range chunk {
				v.Records.Forget(item)
			}
		}
	}
}
