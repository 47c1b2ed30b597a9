package coord

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// txBudget leaves room, below the registry's limit, for one more move of any size.
const txBudget = registry.MaxCommit / 2

// How large control may grow. Requests for runs leave room for the orders that
// stop runs, and those for some shards leave room for those of the whole job.
const (
	maxControlToAsk = 256 << 10
	maxControlToAdd = 512 << 10
)

// A Tx is a transaction on one job, conditional on the versions in its view.
type Tx struct {
	v       *View
	checks  []registry.Op
	ops     []registry.Op
	done    []func()
	moves   []movedRecord
	entries []job.Entry
	size    int
	guarded bool
	err     error

	// These concern rows.
	checked  bool          // that the job is still the one that the view read
	staged   []registry.Op // written beforehand, each on its own
	tally    job.Tally
	news     news
	families bool
}

type movedRecord struct {
	item   int
	record *job.Record
}

// Begin starts a transaction.
func (v *View) Begin() *Tx { return &Tx{v: v} }

// Job is the name of the transaction's job.
func (t *Tx) Job() string { return t.v.name }

// Size is about the bytes that the transaction takes so far.
func (t *Tx) Size() int { return t.size }

// Full reports whether the transaction should take no more moves.
func (t *Tx) Full() bool { return t.size > txBudget }

// Empty reports whether there is nothing to commit.
func (t *Tx) Empty() bool {
	return len(t.ops)+len(t.entries) == 0 && t.tally == job.Tally{} && t.err == nil
}

// Err says why the transaction would be refused before it is sent, if it would.
func (t *Tx) Err() error { return t.err }

// Entries is the history that the transaction writes.
func (t *Tx) Entries() []job.Entry { return t.entries }

// Settle adds a move that needs no authority but the record's version: one that
// follows from an answer, or from an operator's order. A record and its history
// are always written together.
func (t *Tx) Settle(m *job.Move) {
	record := m.Record
	t.add(registry.Set(t.v.tree.record(m.Item), encode(&record), t.v.Records.node(m.Item).version), nil)
	t.moves = append(t.moves, movedRecord{m.Item, &record})
	t.addMove(m, job.Address{Job: t.v.name, Item: m.Item})
}

// StartsFamily reports whether the transaction gives some run its first rows.
func (t *Tx) StartsFamily() bool { return t.families }

// addMove adds what goes with a move's record.
func (t *Tx) addMove(m *job.Move, at job.Address) {
	t.addRunRows(m, at)
	t.Record(m.Entries)
}

// Record adds history. By itself it is only for runs whose task is gone.
func (t *Tx) Record(entries []job.Entry) {
	t.entries = append(t.entries, entries...)
	for i := range entries {
		t.size += entrySize(&entries[i])
	}
}

// Own adds a move that only the shard's owner, or the leader, may make, such as a
// claim or a skip. It holds only if the session is still a member, and neither
// the plan nor the operators' orders have changed.
func (t *Tx) Own(m *job.Move) {
	t.guard()
	t.Settle(m)
}

func (t *Tx) guard() {
	if v := t.v; !t.guarded {
		t.guarded = true
		t.checks = append(t.checks,
			registry.Check(v.tree.path(instancesNode, v.id), registry.AnyVersion),
			registry.Check(v.tree.path(planNode), v.plan.version),
			registry.Check(v.tree.path(controlNode), v.control.version))
	}
}

// SetControl replaces what operators have asked for.
func (t *Tx) SetControl(control *job.Control) { t.SetControlOf(t.v, control) }

// SetControlOf is SetControl for the job of another view.
func (t *Tx) SetControlOf(v *View, control *job.Control) {
	data, old := encode(control), v.Control()
	last := job.Exclusion{}
	if n := len(control.Exclusions); n > len(old.Exclusions) {
		last = control.Exclusions[n-1]
	}
	asks := control.LastTrigger > old.LastTrigger && !last.Lost
	if (asks && (len(data) > maxControlToAsk || len(control.Triggers) > job.MaxTriggers)) || (len(last.Shards) > 0 && len(data) > maxControlToAdd) {
		t.err = ErrFull
	}
	t.err = errors.Join(t.err, control.Prepare())
	// The plan says which definition a request falls to.
	t.checks = append(t.checks, registry.Check(v.tree.path(planNode), v.plan.version))
	t.add(registry.Set(v.tree.path(controlNode), data, v.control.version), func() { v.control.wrote(control) })
}

// SetConfig replaces the wanted definition.
func (t *Tx) SetConfig(config *job.Config) {
	t.add(registry.Set(t.v.tree.path(configNode), encode(config), t.v.config.version), func() { t.v.config.wrote(config) })
}

// Disable keeps shards from the instances of a name, or lets them have shards
// again. The node exists only while it is wanted, so pod names never pile up.
func (t *Tx) Disable(name string, disabled bool) {
	path, n := t.v.tree.path(serversNode, name), t.v.Members.servers.nodes[name]
	t.checks = append(t.checks, registry.Check(string(t.v.tree), t.v.root.version))
	switch {
	case disabled && n == nil:
		t.add(registry.Create(path, []byte(disabledWord)), nil)
	case disabled:
		t.add(registry.Set(path, []byte(disabledWord), n.version), nil)
	case n != nil:
		t.add(registry.Delete(path, n.version), nil)
	}
}

// Dismiss deletes members' nodes, which stops the job in their processes.
func (t *Tx) Dismiss(members []job.Member) {
	control := t.v.Control()
	for _, m := range members {
		control = control.Dismiss(m.ID)
		t.add(registry.Delete(t.v.tree.path(instancesNode, m.ID), registry.AnyVersion), nil)
	}
	t.SetControl(control)
}

func (t *Tx) add(op registry.Op, done func()) {
	t.ops = append(t.ops, op)
	t.size += registry.Size(op)
	if done != nil {
		t.done = append(t.done, done)
	}
}

func (t *Tx) addRow(op registry.Op) {
	t.checkJob()
	t.add(op, nil)
}

// checkJob keeps rows from being written to a job that is being removed, or has
// been registered again with another salt.
func (t *Tx) checkJob() {
	switch v := t.v; {
	case v.root.value == nil:
		t.err = cmp.Or(v.root.damage, ErrConflict) // the next Refresh says that the job is gone
	case !t.checked:
		t.checked = true
		t.checks = append(t.checks, registry.Check(string(v.tree), v.root.version))
		if salt := v.root.value.Salt; salt != "" {
			t.checks = append(t.checks, registry.Check(v.tree.path(newsNode, salt), registry.AnyVersion))
		}
	}
}

// Commit applies the transaction and updates the view. After any error, the
// transaction may have been applied all the same; the next Refresh and Load tell.
func (t *Tx) Commit(ctx context.Context) error { return Commit(ctx, t) }

// Commit is Tx.Commit for transactions on several jobs of one session, which are applied as one.
func Commit(ctx context.Context, txs ...*Tx) error {
	var all []registry.Op
	parts := make([][]registry.Op, len(txs))
	for i, t := range txs {
		t.addEvent(ctx)
		if err := t.stage(ctx); err != nil {
			return err
		}
		parts[i] = t.finalOps()
		all = append(all, parts[i]...)
	}
	if len(all) == 0 {
		return nil
	}
	if err := txs[0].v.commits.commit(ctx, all...); err != nil {
		if errors.Is(err, errInDoubt) { // the refusal may concern any of the commits that were sent together
			for i := 1; i < len(txs); i++ {
				_ = txs[i].failed(ctx, parts[i], err) // which gives the same for each
			}
			return txs[0].failed(ctx, parts[0], err)
		}
		i := 0
		for refusal, _ := errors.AsType[*registry.OpError](err); refusal != nil && refusal.Index >= len(parts[i]); i++ {
			refusal.Index -= len(parts[i])
		}
		return txs[i].failed(ctx, parts[i], err)
	}
	for _, t := range txs {
		t.applied()
	}
	return nil
}

// stage writes what must be there before the transaction.
func (t *Tx) stage(ctx context.Context) error {
	v := t.v
	switch {
	case t.err != nil:
		return t.err
	case v.WentBack() && !t.Empty():
		return ErrConflict // it was decided from what a backup holds
	}
	for _, op := range t.staged {
		err := v.commits.commitUntilCertain(ctx, registry.Check(string(v.tree), v.root.version), op)
		if isRefusal(err) && !errors.Is(err, registry.ErrNodeExists) { // its key follows from its value
			v.root.forget()
			return ErrConflict
		} else if !isRefusal(err) && err != nil {
			return err
		}
	}
	return nil
}

func (t *Tx) finalOps() []registry.Op {
	if t.Empty() {
		return nil
	}
	v := t.v
	ops := slices.Concat(t.checks, t.ops, t.news.ops(v.tree))
	if len(t.entries) == 0 && t.tally == (job.Tally{}) {
		return ops
	}
	tag := v.newTag()
	if t.tally != (job.Tally{}) {
		ops = append(ops, v.tables.tally.Create(tallyKey(tag, &t.tally), nil))
	}
	return append(ops, history.Pack(v.tree.path(historyNode), t.entries, tag)...)
}

// newTag gives a name that no other session has, and that this one has not given before.
func (v *View) newTag() string {
	return v.id[strings.LastIndex(v.id, "@")+1:] + "." + strconv.FormatUint(v.commits.serial.Add(1), 36)
}

func (t *Tx) applied() {
	v := t.v
	for _, m := range t.moves {
		v.Records.node(m.item).wrote(m.record)
	}
	for _, done := range t.done {
		done()
	}
	if t.tally != (job.Tally{}) && v.commits.tallies.wrote(v.name) {
		v.foldSoon()
	}
}

// failed forgets what the failure of ops casts doubt on.
func (t *Tx) failed(ctx context.Context, ops []registry.Op, err error) error {
	v := t.v
	var refusal *registry.OpError
	certain := errors.As(err, &refusal) && !errors.Is(err, errInDoubt)
	doubted := ops
	if certain && refusal.Index < len(t.checks) {
		doubted = t.checks
	}
	for _, op := range doubted {
		if node, ours := strings.CutPrefix(op.Path, string(v.tree)+"/"); ours {
			v.forget(node)
		}
	}
	v.root.forget()
	switch {
	case !isRefusal(err):
		return err
	case certain && errors.Is(err, registry.ErrNoNode) && strings.HasPrefix(refusal.Path, v.tree.path(historyNode, "")):
		// Deleting the history is a way to make room, and no run depends on it.
		if v.commits.commit(ctx, registry.Check(string(v.tree), v.root.version), registry.Create(v.tree.path(historyNode), nil)) == nil {
			v.opts.Log.Warn("the job's history was deleted by hand; beginning a new one", "job", v.name)
			v.opts.Pruner.Changed(v.name)
		}
	case certain && errors.Is(err, registry.ErrNodeExists) && strings.HasPrefix(refusal.Path, v.tree.path(serversNode, "")):
		v.forget(serversNode + "/" + everything) // another disable came first, or this one's own reply was lost
		return errRefused
	case certain && (ops[refusal.Index].Table == &v.tables.index || (ops[refusal.Index].Table == nil && ops[refusal.Index].Kind == registry.OpCreate && refusal.Path != v.tree.path(permitsNode))):
		return damaged(refusal.Path, refusal.Err) // every version matched, so reading again would not help
	case certain:
		return errRefused
	}
	return ErrConflict
}

// errRefused is an ErrConflict that followed no lost reply.
var errRefused = fmt.Errorf("%w", ErrConflict)

// CertainlyFailed reports whether a transaction that ended with a conflict is known to have changed nothing.
func CertainlyFailed(err error) bool { return errors.Is(err, errRefused) }

// entrySize bounds an entry's size as JSON, where a byte of text can take six.
func entrySize(e *job.Entry) int {
	text := len(e.Reason) + len(e.Result) + len(e.Instance) + len(e.Cron) + len(e.Key)
	for _, name := range e.UnreadSignals {
		text += 1 + len(name)
	}
	for i := range e.Setbacks {
		text += 32 + len(e.Setbacks[i].Error) + len(e.Setbacks[i].Instance)
	}
	return 600 + 6*text + len(e.Checkpoint) + 12*len(e.Items)
}
