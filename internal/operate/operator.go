// Package operate answers an operator's questions and carries out an operator's
// orders. It works on the registry alone, so any sidecar can
// speak for any job in its namespace.
package operate

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// conflictWait spaces out the attempts of a change that keeps losing races.
const conflictWait = 2 * time.Millisecond

// An Operator is the part of api.Backend that concerns the whole cluster.
type Operator struct {
	Registry    string // what messages call it
	OnZooKeeper bool   // which limits MAX_TASKS
	Namespace   string
	Name        string                // this instance's
	Session     func() *coord.Session // nil while there is none
	// Recorded is told of the history that an order has written.
	Recorded func(name string, entries []job.Entry)
	// Archive says why a job's outcomes wait for the history database, if this instance knows. It may be nil.
	Archive func(name string) error
	// HasInbox reports whether the SQL functions may have left rows. It may be nil.
	HasInbox func() bool

	order *order // set in the copy that carries out one order
}

// Self implements api.Backend.
func (o *Operator) Self() string { return o.Name }

func (o *Operator) session() (*coord.Session, error) {
	if s := o.Session(); s != nil && s.Connected() {
		return s, nil
	}
	return nil, api.Errorf(api.Unavailable, "this sidecar has no connection to %s", cmp.Or(o.Registry, "the registry"))
}

// withView runs f on an unread view of a job, and puts its error in the API's terms.
func (o *Operator) withView(name string, f func(*coord.Session, *coord.View) error) error {
	return o.withSession(name, func(session *coord.Session) error { return f(session, session.Inspect(name)) })
}

// withSession checks a job's name, runs f, and puts its error in the API's terms.
func (o *Operator) withSession(name string, f func(*coord.Session) error) error {
	if err := job.ValidName(name); err != nil {
		return api.Errorf(api.Invalid, "job name %q: %v", name, err)
	}
	session, err := o.session()
	if err == nil {
		err = f(session)
	}
	if errors.Is(err, coord.ErrNoJob) {
		return api.Errorf(api.NotFound, "there is no job %q in namespace %q", name, o.Namespace)
	}
	return translate(err)
}

// Change runs f on a fresh and undamaged view of a job, and again for as long as
// it returns coord.ErrConflict.
func (o *Operator) Change(ctx context.Context, name string, f func(*coord.View, *job.Situation) error) error {
	return o.change(ctx, name, (*coord.Session).Inspect, f)
}

// ChangeRun is Change on a view without the config and the members.
func (o *Operator) ChangeRun(ctx context.Context, name string, f func(*coord.View, *job.Situation) error) error {
	return o.change(ctx, name, func(s *coord.Session, name string) *coord.View { return s.Inspect(name).RunsOnly() }, f)
}

func (o *Operator) change(ctx context.Context, name string, open func(*coord.Session, string) *coord.View, f func(*coord.View, *job.Situation) error) error {
	return o.withSession(name, func(session *coord.Session) error {
		view := open(session, name)
		for conflicts := 0; ; conflicts++ {
			err := view.Require(ctx)
			if err == nil {
				now, _ := session.Clock.Now()
				err = o.order.step(ctx, view, view.Situation(now), f)
			}
			if !errors.Is(err, coord.ErrConflict) {
				return err
			}
			if err := sleep(ctx, time.Duration(conflicts)*conflictWait); err != nil {
				return err
			}
		}
	})
}

// translate puts a failure of the registry in the API's terms.
func translate(err error) error {
	switch {
	case errors.Is(err, registry.ErrUnwritable):
		return api.Errorf(api.Unavailable, "%v", err)
	case errors.Is(err, coord.ErrDamaged), errors.Is(err, coord.ErrFull), errors.Is(err, registry.ErrNoAuth):
		return api.Errorf(api.Conflict, "%v", err)
	case errors.Is(err, registry.ErrDisconnected), errors.Is(err, registry.ErrSessionEnded):
		return api.Errorf(api.Unavailable, "this sidecar has no connection to the registry")
	case errors.Is(err, coord.ErrConflict):
		return api.Errorf(api.Unavailable, "the job keeps changing")
	case errors.Is(err, context.DeadlineExceeded):
		return api.Errorf(api.Unavailable, "the registry did not answer in time")
	case errors.Is(err, context.Canceled):
		return api.Errorf(api.Unavailable, "the request was cut off, or the sidecar is stopping")
	}
	return err
}

// registryRefused reports whether a transaction was turned down, and so is known to have written nothing.
func registryRefused(err error) bool {
	return errors.Is(err, registry.ErrUnwritable) || errors.Is(err, registry.ErrNoAuth) || errors.Is(err, coord.ErrDamaged)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
