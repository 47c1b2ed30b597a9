package coord

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// Members is a view's copy of a job's instances. A view that watches has only those in its job.Focus.
type Members struct {
	reader *reader
	ns     namespace
	tree   tree
	name   string // the job's

	self      job.Follower
	focus     job.Focus
	instances dir[member]
	servers   dir[bool] // true: disabled
	roster    job.Roster
	listings  int             // counts the changes of roster
	alive     map[string]bool // holders that are not among the instances
}

// A member is the value of an instance's node.
type member struct {
	job.Member
	overwritten bool // by an operator, with nothing or with TRIGGER
	triggered   bool
}

func decodeMember(data []byte) (*member, error) {
	if triggered := isWord(data, triggerWord); triggered || isWord(data, "") {
		return &member{overwritten: true, triggered: triggered}, nil
	}
	m, err := decode[member](data)
	if err != nil {
		return nil, fmt.Errorf("it was edited by hand; write %s or nothing to it, or restart that instance", triggerWord)
	}
	return m, nil
}

func decodeServer(data []byte) (*bool, error) {
	disabled := isWord(data, disabledWord)
	if !disabled && !isWord(data, enabledWord) && !isWord(data, "") {
		return nil, fmt.Errorf("it must hold %s or %s", disabledWord, enabledWord)
	}
	return &disabled, nil
}

// Roster lists the registered instances.
func (m *Members) Roster() job.Roster { return m.roster }

// CallsFail says whether this instance's calls are failing. The next Refresh then
// reads enough of the roster to tell whether another member's are not.
func (m *Members) CallsFail(failing bool) { m.self.Failing = failing }

// IsReady reads whether a member is there and calls itself ready.
func (m *Members) IsReady(ctx context.Context, id string) (bool, error) {
	var n node[member]
	err := n.readOptional(ctx, m.reader, m.tree.path(instancesNode, id), false, decodeMember)
	return n.value != nil && n.value.State == job.Ready, err
}

// Disabled lists the names that an operator has disabled.
func (m *Members) Disabled() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.servers.nodes)), func(name string) bool { return !m.disabled(name) })
}

// IsDisabled reads whether an operator has disabled a name.
func (m *Members) IsDisabled(ctx context.Context, name string) (bool, error) {
	var n node[bool]
	err := n.readOptional(ctx, m.reader, m.tree.path(serversNode, name), false, decodeServer)
	return n.value != nil && *n.value, err
}

// Alive reports whether the session of a call's holder exists, and wakes the
// view if that changes. Ask only after reading the record that names the holder:
// reads never go backwards, so a session that is missing then is gone for good.
//
// A holder that is no longer a member may well be alive, finishing its calls.
func (m *Members) Alive(ctx context.Context, holder string) (bool, error) {
	if m.instances.nodes[holder] != nil {
		return true, nil
	}
	if alive, known := m.alive[holder]; known {
		return alive, nil
	}
	// The session's node is the last resort, since every renewal of its lease wakes those who watch it.
	alive, err := m.followHolder(ctx, holder)
	if alive {
		return true, nil
	}
	if err == nil {
		alive, err = m.exists(ctx, m.ns.session(holder))
	}
	if alive && m.reader.watches {
		_, err = m.reader.conn.Get(ctx, m.ns.session(holder), true)
		if errors.Is(err, registry.ErrNoNode) {
			alive, err = false, nil
		}
	}
	if err != nil {
		return false, fmt.Errorf("look for the session of %s: %w", holder, err)
	}
	if m.alive == nil {
		m.alive = map[string]bool{}
	}
	m.alive[holder] = alive
	return alive, nil
}

// followHolder adds a member that is out of focus to the instances, until they are next listed.
func (m *Members) followHolder(ctx context.Context, id string) (found bool, err error) {
	path, n := m.tree.path(instancesNode, id), &node[member]{}
	if m.focus.All || m.instances.nodes == nil {
		return false, nil
	}
	if found, err = m.exists(ctx, path); found {
		err = n.readOptional(ctx, m.reader, path, true, decodeMember)
	}
	if n.value != nil {
		m.instances.nodes[id] = n
	}
	return n.value != nil, err
}

// exists comes before a watch, since one on a node that will never exist again would never be released.
func (m *Members) exists(ctx context.Context, path string) (bool, error) {
	_, err := m.reader.conn.Get(ctx, path, false)
	if errors.Is(err, registry.ErrNoNode) {
		return false, nil
	}
	return err == nil, err
}

// forget takes a hint about the instances.
func (m *Members) forget(child string) {
	if !m.focus.All && child != m.self.ID && m.instances.nodes[child] != nil {
		m.instances.fresh = false // the list is not watched, and this node may have gone
	}
	m.instances.forget(child)
}

func (m *Members) disabled(name string) bool {
	n := m.servers.nodes[name]
	return n != nil && n.value != nil && *n.value
}

func (m *Members) stale() bool { return m.instances.stale() || m.servers.stale() }

func (m *Members) damage() error { return cmp.Or(m.instances.firstDamage(), m.servers.firstDamage()) }

// read has spawn start the reads that need not wait for the plan. follow must come after them.
func (m *Members) read(ctx context.Context, spawn func(fresh bool, read func() error)) {
	needsPlan := m.reader.watches && !m.instances.fresh // which says whom to list
	spawn(needsPlan || !m.instances.stale(), func() error { return m.readInstances(ctx) })
	spawn(!m.servers.stale(), func() error { return m.servers.read(ctx, m.reader, m.tree.path(serversNode), decodeServer) })
}

// nextFocus is the focus that the plan and the roster call for. plan may be nil.
func (m *Members) nextFocus(plan *job.Plan) job.Focus {
	if !m.reader.watches {
		return m.focus
	}
	return m.focus.Next(&m.self, m.roster, plan)
}

// follow reads the instances until the roster has all that the plan calls for. Each
// new focus is listed afresh, so a leader that is missing from the roster has gone.
func (m *Members) follow(ctx context.Context, plan *job.Plan) error {
	for listed := false; ; listed = true {
		if next := m.nextFocus(plan); next != m.focus && (listed || next.Leader != m.focus.Leader || !m.instances.stale()) {
			m.focus, m.instances.fresh = next, false
		} else if listed {
			return nil
		}
		err := m.readInstances(ctx)
		m.list(plan)
		if err != nil {
			return err
		}
	}
}

func (m *Members) readInstances(ctx context.Context) error {
	path := m.tree.path(instancesNode)
	if !m.instances.fresh && !m.focus.All {
		if err := m.instances.list(ctx, m.reader, path, false, m.inFocus); err != nil {
			return err
		}
	}
	return m.instances.read(ctx, m.reader, path, decodeMember)
}

func (m *Members) inFocus(ids []string) []string {
	if m.focus.Heir {
		m.self.Heir = job.Favourite(m.name, ids)
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !m.focus.Includes(&m.self, id) })
}

// list makes the roster from the nodes. plan may be nil.
func (m *Members) list(plan *job.Plan) {
	var members []job.Member
	for id, n := range m.instances.nodes {
		// One whose node is overwritten stays as it was, so that this moves no shard.
		next := job.Member{State: job.Ready}
		if n.value != nil && !n.value.overwritten {
			next = n.value.Member
		} else if before := m.roster.Find(id); before != nil {
			next = *before
		} else if plan == nil || !slices.Contains(plan.Members, id) {
			continue // there may be no process behind it
		}
		next.ID = id
		if next.State == job.Ready && m.disabled(job.NameOf(id)) {
			next.State = job.Disabled
		}
		members = append(members, next)
	}
	slices.SortFunc(members, func(a, b job.Member) int {
		return cmp.Or(cmp.Compare(m.instances.nodes[a.ID].created, m.instances.nodes[b.ID].created), cmp.Compare(a.ID, b.ID))
	})
	m.roster.Members = members
	m.listings++
}
