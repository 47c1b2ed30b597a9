package coord

import (
	"cmp"
	"context"
	"slices"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// Bounds on the past parameters that a job keeps. The oldest go first.
const (
	maxKeptParameters     = 2_000
	maxKeptParameterBytes = 64 << 20
)

// Parameters is a view's copy of the job's past parameters, which reruns of old
// fires need. Each set is a node that is named by its digest and never changes.
type Parameters struct {
	reader *reader
	tree   tree

	asked   map[string]*job.Shape // those that the triggers of control ask for
	control *job.Control
	damage  error
}

// A parameterIndex is the value of their parent, so that they are never listed.
type parameterIndex struct {
	Kept []keptParameters `json:"kept,omitempty"` // oldest first
}

type keptParameters struct {
	Digest string `json:"digest"`
	Bytes  int    `json:"bytes"`
}

// Kept returns a function that reports whether a trigger may ask for the parameters with a digest.
func (p *Parameters) Kept(ctx context.Context, plan *job.Plan) (func(digest string) bool, error) {
	index, err := p.readIndex(ctx)
	return func(digest string) bool {
		return digest == job.NoParameters || inPlan(plan, digest) != nil ||
			(index.value != nil && slices.ContainsFunc(index.value.Kept, func(k keptParameters) bool { return k.Digest == digest }))
	}, err
}

// Of gives the parameters with a digest, or nil if they are not kept.
func (p *Parameters) Of(ctx context.Context, plan *job.Plan, digest string) (*job.Shape, error) {
	n := node[job.Shape]{value: inPlan(plan, digest)}
	if digest == job.NoParameters {
		return &job.Shape{}, nil
	}
	if n.value != nil || digest == "" {
		return n.value, nil
	}
	err := n.readOptional(ctx, p.reader, p.tree.path(parametersNode, digest), false, decode)
	return n.value, cmp.Or(err, n.damage)
}

func inPlan(plan *job.Plan, digest string) *job.Shape {
	if i := slices.IndexFunc(plan.Epochs, func(e job.Epoch) bool { return e.Parameters() == digest }); i >= 0 {
		return &plan.Epochs[i].Shape
	}
	return nil
}

func (p *Parameters) readIndex(ctx context.Context) (index node[parameterIndex], err error) {
	err = index.readOptional(ctx, p.reader, p.tree.path(parametersNode), false, decode)
	return index, cmp.Or(err, index.damage)
}

// load reads those that the waiting triggers ask for.
func (p *Parameters) load(ctx context.Context, plan *job.Plan, control *job.Control) error {
	if plan == nil || control == nil || (control == p.control && p.damage == nil) {
		return nil
	}
	asked := map[string]*job.Shape{}
	var damage error
	for i := range control.Triggers {
		t := &control.Triggers[i]
		if t.Parameters == "" || t.Parameters == job.NoParameters || asked[t.Parameters] != nil || control.Lost(&job.Origin{Trigger: t.Seq}) {
			continue
		}
		n := node[job.Shape]{value: cmp.Or(p.asked[t.Parameters], inPlan(plan, t.Parameters))}
		if n.value == nil {
			if err := n.read(ctx, p.reader, p.tree.path(parametersNode, t.Parameters), true, decode); err != nil {
				return err
			}
		}
		asked[t.Parameters], damage = n.value, cmp.Or(damage, n.damage)
	}
	p.asked, p.control, p.damage = asked, control, damage
	return nil
}

// keep returns the writes that store the parameters of an epoch which is being retired.
func (p *Parameters) keep(ctx context.Context, e *job.Epoch) ([]registry.Op, error) {
	index, err := p.readIndex(ctx)
	if err != nil {
		return nil, err
	}
	var ops []registry.Op
	data := encode(job.Shape{Parameter: e.Shape.Parameter, ShardParameters: e.Shape.ShardParameters})
	newest, kept := keptParameters{e.Parameters(), len(data)}, cmp.Or(index.value, &parameterIndex{}).Kept
	if !slices.Contains(kept, newest) {
		ops = append(ops, registry.Create(p.tree.path(parametersNode, newest.Digest), data))
	}
	kept = append(slices.DeleteFunc(kept, func(k keptParameters) bool { return k == newest }), newest)
	count, bytes := len(kept), 0
	for _, k := range kept {
		bytes += k.Bytes
	}
	kept = slices.DeleteFunc(kept, func(k keptParameters) bool {
		if k == newest || p.asked[k.Digest] != nil || len(ops) > deletesPerCommit || (count <= maxKeptParameters && bytes <= maxKeptParameterBytes) {
			return false
		}
		count, bytes, ops = count-1, bytes-k.Bytes, append(ops, registry.Delete(p.tree.path(parametersNode, k.Digest), registry.AnyVersion))
		return true
	})
	write := registry.Set(p.tree.path(parametersNode), encode(parameterIndex{kept}), index.version)
	if index.value == nil {
		write = registry.Create(write.Path, write.Data)
	}
	return slices.Insert(ops, 0, write), nil
}
