package coord

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// ErrCycle marks a job that is refused for what its THEN leads to.
var ErrCycle = errors.New("THEN makes a cycle")

// ErrKind marks a declaration whose TASKS differs from the stored job's.
var ErrKind = errors.New("TASKS cannot be changed")

// MembershipState says what part an instance has in a job.
//
//	            the job has format 1
//	Joining <------------------------> StandingBy
//	  |  ^
//	  v  | a new session
//	Joined ------> Dismissed ------> Removed
//
// The last two last until a restart, or until the registry loses its data.
type MembershipState int

// The membership states.
const (
	Joining    MembershipState = iota
	StandingBy                 // until the instances of the last release have drained
	Joined
	Dismissed // shut down by an operator; its open calls finish
	Removed   // the job was
)

// A Membership is one process's part in one job. It outlives sessions, and belongs to one goroutine.
type Membership struct {
	State   MembershipState
	Session *Session // nil while there is none
	View    *View    // nil without a session, and once Removed

	name     string
	log      *slog.Logger
	wake     func()
	declared string   // the digest of the declaration that has been weighed against the stored one
	ids      []string // that an operator may have shut down while it was out of touch
	memory   memory
	standby  standby
}

// NewMembership returns one that has no session yet. wake is called when it needs an Update, and must not block.
func NewMembership(name string, log *slog.Logger, wake func()) *Membership {
	return &Membership{name: name, log: log, wake: wake}
}

// Attach follows the process from one session to the next, which may be nil. It
// also starts afresh on the same session, if the registry has gone back in time.
func (m *Membership) Attach(session *Session) {
	if session == m.Session && (m.View == nil || !m.View.WentBack()) {
		return
	}
	if m.View != nil {
		m.detach()
	}
	if m.State < Dismissed || (session != nil && session.origin != m.memory.origin) {
		m.State = Joining
	}
	m.Session = session
	if session != nil && m.State != Removed {
		m.View = newView(&session.shared, m.name, session.router.watch(m.name, m.wake))
	}
}

func (m *Membership) detach() {
	m.memory.detach(m.Session, m.View)
	m.Session.router.unwatch(m.name)
	m.View = nil
}

// Update joins the job if need be, and brings the View, which must exist, up to
// date. Runs may be decided from it only if there is no error. self is asked for only to join.
func (m *Membership) Update(ctx context.Context, decl *job.Declaration, self func() job.Member) (err error) {
	if m.State < Joined {
		now, _ := m.Session.Clock.Now()
		err = m.join(ctx, decl, self(), now)
	}
	if err == nil {
		err = m.View.Refresh(ctx)
	}
	switch {
	case errors.Is(err, ErrNoJob):
		m.log.Warn("job was removed; it stays stopped on this instance until a restart")
		m.detach() // it may be the whole namespace that is being deleted
		m.State = Removed
		return nil
	case err != nil || m.State != Joined:
		return err
	}
	if err := m.memory.recover(ctx, m.Session, m.View, m.log); err != nil {
		return err
	}
	return m.checkDismissal(ctx)
}

// join makes the session a member. If the job does not exist, it is created, and
// its first fire is the first after now.
func (m *Membership) join(ctx context.Context, decl *job.Declaration, self job.Member, now job.Time) (err error) {
	v := m.View
	if m.declared == "" && m.State == Joining {
		if err := m.checkThen(ctx, decl); err != nil {
			return err
		}
	}
	if !slices.Contains(m.ids, v.id) {
		m.ids = append(m.ids, v.id)
	}
	join := registry.CreateEphemeral(v.tree.path(instancesNode, v.id), encode(self))
	for {
		if err := v.readRoot(ctx); err != nil || v.root.damage != nil {
			return cmp.Or(err, v.root.damage)
		}
		switch root := v.root.value; {
		case (root == nil || root.Removing) && m.memory.origin != "" && m.memory.origin == m.Session.origin:
			return ErrNoJob // it was removed while this instance was away
		case root == nil:
			err = v.commits.commit(ctx, append(v.tree.create(m.memory.rebuild(decl, now)), join)...)
			v.root.forget()
		case root.Removing:
			if err = deleteTree(ctx, v); err == nil {
				continue
			}
		case decl.Tasks != (root.Salt != ""):
			return fmt.Errorf("%w: the job is stored with TASKS=%t; give this one another name, or delete the stored one with shardcar remove --force and restart", ErrKind, !decl.Tasks)
		case v.Upgrading():
			m.State = StandingBy
			if upgraded, err := m.standby.upgrade(ctx, v, decl, self, m.log); err != nil || !upgraded {
				return err
			}
			continue
		default:
			err = v.commits.commit(ctx, registry.Check(string(v.tree), v.root.version), join)
		}
		if refusal, ok := errors.AsType[*registry.OpError](err); ok && refusal.Path == join.Path {
			if !errors.Is(refusal, registry.ErrNodeExists) {
				return damaged(v.tree.path(instancesNode), refusal.Err)
			}
			err = nil // an earlier attempt made the node, and its reply was lost
		}
		if err == nil {
			v.forget(everything)
			v.Members.self.NeedsAll = false
			m.State, m.memory.origin = Joined, cmp.Or(m.memory.origin, m.Session.origin)
		}
		if !isRefusal(err) {
			return err
		}
	}
}

func (m *Membership) checkThen(ctx context.Context, decl *job.Declaration) error {
	cycle, err := m.Session.Namespace().Cycle(ctx, m.name, decl.Then)
	if cycle != nil {
		return fmt.Errorf("%w: %s", ErrCycle, strings.Join(cycle, " -> "))
	}
	return err
}

// checkDismissal finds out whether an operator has shut the job down here, by
// deleting this session's instance node or that of an earlier session.
func (m *Membership) checkDismissal(ctx context.Context) error {
	v := m.View
	switch {
	case v.Members.instances.damage != nil || v.Control() == nil:
		return nil
	case v.Members.instances.nodes[v.id] == nil:
		if err := m.Session.Lease.renew(ctx); err != nil { // the session may have expired instead
			return err
		}
	case len(m.ids) > 1 && slices.ContainsFunc(m.ids, func(id string) bool { return slices.Contains(v.Control().Dismissed, id) }):
		if err := m.leave(ctx); err != nil {
			return err
		}
	default:
		m.ids = m.ids[len(m.ids)-1:]
		return nil
	}
	m.log.Warn("job was shut down on this instance by an operator; open calls finish, and it stays stopped until a restart")
	m.State = Dismissed
	return nil
}

// Withdraw leaves a job that the process no longer declares. The next Attach joins it afresh.
func (m *Membership) Withdraw(ctx context.Context) error {
	if m.View != nil {
		if err := m.leave(ctx); err != nil {
			return err
		}
		m.detach()
	}
	*m = Membership{name: m.name, log: m.log, wake: m.wake}
	return nil
}

func (m *Membership) leave(ctx context.Context) error {
	v := m.View
	err := v.commits.commitUntilCertain(ctx, registry.Delete(v.tree.path(instancesNode, v.id), registry.AnyVersion))
	if isRefusal(err) || errors.Is(err, registry.ErrSessionEnded) {
		return nil // the node has gone already, or goes with the session
	}
	return err
}

// Publish brings this session's instance node up to date, and stores the
// instance's declaration as the job's config if it is its turn to.
func (m *Membership) Publish(ctx context.Context, decl *job.Declaration, self job.Member, now job.Time) error {
	if err := m.writeSelf(ctx, self, now); err != nil || m.View.Damage() != nil {
		return err
	}
	v, starting := m.View, m.declared != self.Declared
	self.ID = v.id
	if decl.Tasks != v.Config().Definition.Tasks { // a reload has changed it
		return fmt.Errorf("%w: the job is stored with TASKS=%t, and that stays in force", ErrKind, !decl.Tasks)
	}
	// Part of the roster can only rule it out. Later on, the leader asks the member whose turn it is.
	adopts := (starting || v.Members.focus.All) && decl.Adopts(v.Config(), v.Members.roster, &self, starting)
	if adopts {
		// The list must be newer than the config, or the config's author could be missing from it.
		v.forget(instancesNode)
		v.Members.self.NeedsAll = true
		if err := v.readNodes(ctx); err != nil {
			return err
		}
		adopts = decl.Adopts(v.Config(), v.Members.roster, &self, starting)
	}
	if adopts {
		if err := m.checkThen(ctx, decl); err != nil { // a reload may have changed it since the join
			return err
		}
		config, replaced := v.Config().Adopt(decl, now)
		tx := v.Begin()
		tx.guard()
		tx.SetConfig(config)
		err := v.Attach(ctx, v.deployEvent(config, replaced), now)
		if err == nil {
			err = tx.Commit(ctx)
		}
		v.event = nil
		if err != nil {
			return err
		}
		m.log.Info("this instance's declaration replaces the stored definition")
		for _, setting := range replaced {
			m.log.Warn("the deploy replaces an operator's edit", "setting", setting)
		}
	}
	v.Members.self.NeedsAll = false
	m.declared = self.Declared
	if starting && v.Config().Definition.Digest() != self.Declared {
		m.log.Warn("the stored definition differs from this instance's declaration, and stays in force; see shardcar status, and OVERWRITE")
	}
	return nil
}

// writeSelf also triggers the instance's shards if an operator wrote TRIGGER to its node.
func (m *Membership) writeSelf(ctx context.Context, self job.Member, now job.Time) error {
	v := m.View
	n := v.Members.instances.nodes[v.id]
	if n == nil || n.damage != nil || *n.value == (member{Member: self}) {
		return nil
	}
	tx := v.Begin()
	if n.value.triggered && v.Damage() != nil {
		m.log.Error("cannot trigger through the instance node", "error", v.Damage())
	} else if n.value.triggered && !v.Plan().Policy.Tasks {
		if shards := v.Plan().Owned(v.id); len(shards) > 0 {
			tx.SetControl(v.Control().Ask(fmt.Sprintf("%s/%d", v.id, n.version), []job.Trigger{{Source: job.FromManual, Shards: shards}}, shards.Len(), now))
			tx.done = append(tx.done, func() { m.log.Info("triggered through the instance node", "shards", shards.String()) })
		}
		if tx.err != nil {
			m.log.Error("cannot trigger through the instance node", "error", tx.err)
			tx = v.Begin()
		}
	}
	if self.State == job.Draining && v.Damage() == nil {
		// A spare leaves at once, so it must know of any plan that has given it a part. See Leader.publish.
		tx.checks = append(tx.checks, registry.Check(v.tree.path(planNode), v.plan.version))
	}
	next := &member{Member: self}
	tx.add(registry.Set(v.tree.path(instancesNode, v.id), encode(next.Member), n.version), func() {
		n.wrote(next)
		v.Members.list(v.Plan())
	})
	return tx.Commit(ctx)
}
