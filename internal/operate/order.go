package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// An order follows one request that changes something, so that a failure can say
// whether anything was changed. Each call of Change is one step of it.
type order struct {
	// check may refuse the order. It sees the view on which the first step decides,
	// so that step's transaction fails if what check saw has changed.
	check func(*coord.View, *job.Situation) error
	// event, if set, is stored by the first transaction that changes anything.
	event *coord.PendingEvent
	// dry is set if the order must write nothing.
	dry bool
	// resumes is set for the one order that a job takes after it has moved to another registry.
	resumes bool
	// inParts is set if one step may make several transactions.
	inParts bool
	// single is set if the whole order is one transaction.
	single bool
	// How to repeat the order safely: with these fields, or as advice says, or else as it is.
	repeatWith api.Repeat
	advice     string

	stepped bool // a step has finished
	inDoubt bool // a step failed in a way that may have left a write behind
}

// carryOut runs an order, and gives its error an api.Effect.
func (o *Operator) carryOut(ord *order, run func(*Operator) (api.Receipt, error)) (api.Receipt, error) {
	own := *o
	own.order = ord
	receipt, err := run(&own)
	if err == nil {
		return receipt, nil
	}
	failure := api.Error{Code: api.Internal, Message: err.Error()}
	if known, ok := errors.AsType[*api.Error](err); ok {
		failure = *known
	}
	// A step may only have looked, so a refusal that follows it is still "not done",
	// unless the order has counted runs that it changed.
	refused := failure.Code != api.Unavailable && failure.Code != api.Internal
	failure.Effect = api.NotDone
	if !ord.dry && (ord.inDoubt || (ord.stepped && !refused) || receipt.Runs > 0) {
		failure.Effect, failure.RepeatWith = api.Unknown, ord.repeatWith
		failure.Advice = cmp.Or(ord.advice, "send the same request again, to any sidecar")
		if ord.repeatWith != (api.Repeat{}) {
			failure.Advice += fmt.Sprintf(", with %s in its body", job.Marshal(ord.repeatWith))
		}
	}
	return api.Receipt{}, &failure
}

// NotMoved refuses a change that would stay behind on the registry that a job has left.
func NotMoved(s *job.Situation, code api.Code) error {
	if !s.Control.Moved() {
		return nil
	}
	return api.Errorf(code, "job %s has been moved to another registry by shardcar export --move; give this sidecar the new registry's settings", s.Name)
}

// step runs f, and notes what it may have written. Outside an order, ord is nil.
func (ord *order) step(ctx context.Context, view *coord.View, s *job.Situation, f func(*coord.View, *job.Situation) error) error {
	if ord == nil {
		return f(view, s)
	}
	if err := NotMoved(s, api.Conflict); err != nil && !ord.resumes {
		return err
	}
	if ord.check != nil && !ord.stepped {
		if err := ord.check(view, s); err != nil {
			return err
		}
	}
	if err := view.Attach(ctx, ord.event, s.Now); err != nil {
		return err
	}
	err := f(view, s)
	switch {
	case err == nil:
		ord.stepped = true
	case coord.CertainlyFailed(err) && ord.single:
	case errors.As(err, new(*api.Error)), errors.Is(err, coord.ErrFull):
		// The step itself refused, before it wrote.
	case registryRefused(err):
		ord.inDoubt = ord.inDoubt || ord.inParts // earlier transactions may have been stored
	default:
		// This includes coord.ErrConflict: after a lost reply, a write conflicts with itself.
		ord.inDoubt = true
	}
	return err
}
