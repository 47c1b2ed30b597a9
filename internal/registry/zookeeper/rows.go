package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/shardcar/shardcar/internal/registry"
)

// maxRaces bounds how often one Commit starts again because another client made
// or removed a bucket first. Each time, it knows more than before.
const maxRaces = 100

var errRace = errors.New("other clients keep making or removing the buckets of its rows")

func (s *session) Row(ctx context.Context, t *registry.Table, key string) (registry.Node, error) {
	if !t.Allows(key) {
		return registry.Node{}, registry.ErrNoNode
	}
	node, err := s.Get(ctx, rowPath(t, key), false)
	node.Created = 0
	return node, err
}

// A rowCommit is a transaction that has rows.
type rowCommit struct {
	*session
	asked []registry.Op // as the caller gave them
	ops   []registry.Op // the same, with the paths of the rows' nodes
}

// A newBucket is one that must be made before an op can create its row.
type newBucket struct {
	path string
	op   int
}

// commitRows commits ops together with the buckets that their new rows lack.
func (s *session) commitRows(ctx context.Context, asked []registry.Op) (time.Time, error) {
	if err := registry.CheckKeys(asked); err != nil {
		return time.Time{}, err
	}
	c := rowCommit{s, asked, slices.Clone(asked)}
	for i := range c.ops {
		if op := &c.ops[i]; op.Table != nil {
			op.Path = rowPath(op.Table, op.Key())
		}
	}
	for range maxRaces {
		at, err := c.try(ctx)
		if err == nil {
			s.buckets.rememberThoseOf(c.ops)
			s.sweeper.suspectThoseOf(c.ops)
		}
		if !errors.Is(err, errRace) {
			return at, err
		}
	}
	return time.Time{}, fmt.Errorf("%w: %w", registry.ErrUnwritable, errRace)
}

func (c rowCommit) try(ctx context.Context) (time.Time, error) {
	missing, err := c.missingBuckets(ctx)
	if err != nil {
		return time.Time{}, err
	}
	ops := c.with(missing)
	if len(missing) > 0 && registry.CheckSize(ops, c.registry.extraSize()) != nil {
		if missing, err = c.makeAhead(ctx, missing); err != nil {
			return time.Time{}, err
		}
		ops = c.with(missing)
		if err := registry.CheckSize(ops, c.registry.extraSize()); err != nil && c.makesParentOf(missing) {
			return time.Time{}, fmt.Errorf("with the buckets of its rows: %w", err)
		}
		if len(missing) > 0 && !c.makesParentOf(missing) {
			missing = missing[:1] // whose parent is not there, so the transaction gets no further
			ops = c.with(missing)
		}
	}
	at, err := c.commitNodes(ctx, ops)
	if refusal, ok := errors.AsType[*registry.OpError](err); ok {
		return at, c.explain(refusal, missing)
	}
	return at, err
}

// missingBuckets asks about all the buckets that are not known to exist, in one
// round trip. It lists parents before their children.
func (c rowCommit) missingBuckets(ctx context.Context) ([]newBucket, error) {
	unknown := c.buckets.unknownOf(c.ops)
	exists := make([]bool, len(unknown))
	err := pipeline(ctx, len(unknown), func(ctx context.Context, i int) error {
		stat, err := c.stat(ctx, unknown[i].path)
		if errors.Is(err, registry.ErrNoAuth) {
			exists[i] = true // the transaction will say which op is not allowed
			return nil
		}
		exists[i] = stat != nil
		return err
	})
	var missing []newBucket
	for i, b := range unknown {
		if !exists[i] {
			missing = append(missing, b)
		}
	}
	return missing, err
}

// with puts the making of each bucket just before the op that needs it, since an
// earlier op may make the table's parent.
func (c rowCommit) with(missing []newBucket) []registry.Op {
	if len(missing) == 0 {
		return c.ops
	}
	ops := make([]registry.Op, 0, len(c.ops)+len(missing))
	for i, op := range c.ops {
		for ; len(missing) > 0 && missing[0].op == i; missing = missing[1:] {
			ops = append(ops, registry.Create(missing[0].path, nil))
		}
		ops = append(ops, op)
	}
	return ops
}

// makeAhead makes buckets in transactions of their own. It returns those that it
// cannot make, because their table's parent is not there.
func (c rowCommit) makeAhead(ctx context.Context, missing []newBucket) (left []newBucket, err error) {
	orphans := map[string]bool{} // by table
	table := func(b newBucket) string { return c.ops[b.op].Table.Path }
	for rest := missing; len(rest) > 0; {
		var ops []registry.Op
		var made []newBucket
		next := 0
		for size := 0; next < len(rest) && size < registry.MaxCommit/2; next++ {
			if b := rest[next]; !orphans[table(b)] {
				ops, made = append(ops, registry.Create(b.path, nil)), append(made, b)
				size += registry.Size(ops[len(ops)-1]) + c.registry.extraSize()
			}
		}
		if len(ops) == 0 {
			break
		}
		_, err := c.commitNodes(ctx, ops)
		refusal, refused := errors.AsType[*registry.OpError](err)
		switch {
		case refused && errors.Is(err, registry.ErrNoNode) && refusal.Path == table(made[refusal.Index]):
			orphans[refusal.Path] = true
		case refused:
			return nil, c.explainBucket(made[refusal.Index], refusal.Err)
		case err != nil:
			return nil, err
		default:
			rest = rest[next:]
		}
	}
	return slices.DeleteFunc(missing, func(b newBucket) bool { return !orphans[table(b)] }), nil
}

// makesParentOf reports whether the transaction makes the parent of the first bucket, if there is one.
func (c rowCommit) makesParentOf(missing []newBucket) bool {
	if len(missing) == 0 {
		return false
	}
	parent := path.Dir(missing[0].path)
	return slices.ContainsFunc(c.ops[:missing[0].op], func(op registry.Op) bool {
		return op.Kind == registry.OpCreate && op.Path == parent
	})
}

// explain turns the refusal of c.with(missing) into that of the caller's op, or into errRace.
func (c rowCommit) explain(refusal *registry.OpError, missing []newBucket) error {
	i := refusal.Index
	for n, b := range missing {
		if b.op+n == refusal.Index {
			return c.explainBucket(b, refusal.Err)
		}
		if b.op+n < refusal.Index {
			i--
		}
	}
	if createsRow(&c.ops[i]) && errors.Is(refusal.Err, registry.ErrNoNode) {
		c.buckets.forgetThoseOf(c.ops)
		return errRace
	}
	return &registry.OpError{Index: i, Path: c.asked[i].Path, Err: refusal.Err}
}

func (c rowCommit) explainBucket(b newBucket, err error) error {
	switch {
	case errors.Is(err, registry.ErrNodeExists):
		return errRace
	case errors.Is(err, registry.ErrNoNode) && b.path != c.ops[b.op].Table.Path:
		c.buckets.forgetThoseOf(c.ops)
		return errRace
	}
	return &registry.OpError{Index: b.op, Path: c.asked[b.op].Path, Err: err}
}
