package coord

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardcar/shardcar/internal/history/prune"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
	"github.com/shardcar/shardcar/internal/registry/embedded"
)

// An instance is a member of the job "j" that takes part when it is told to, and runs nothing.
type instance struct {
	*Membership
	t      *testing.T
	leader Leader
	decl   *job.Declaration
	state  job.MemberState
}

func declaration(shards int, parameter string) *job.Declaration {
	return &job.Declaration{Name: "j", Overwrite: job.OverwriteAuto, Definition: job.Definition{
		Shape:  job.Shape{Shards: shards, Parameter: parameter},
		Policy: job.Policy{Strategy: job.Sticky, Misfire: job.MisfireLatest, Failover: job.FailoverResend, OnFailure: job.OnFailureNext},
	}}
}

func now() job.Time { return job.At(time.Now()) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startInstance(t *testing.T, store *embedded.Registry, name string, decl *job.Declaration) *instance {
	i := &instance{t: t, decl: decl, state: job.Ready, Membership: NewMembership("j", slog.New(slog.DiscardHandler), func() {})}
	i.connect(store, name)
	return i
}

// connect gives the instance a new session.
func (i *instance) connect(store *embedded.Registry, name string) {
	session, err := Open(i.t.Context(), Options{
		Registry: store, Namespace: "shop", Instance: name, Wall: time.Now, Pruner: prune.New(prune.Options{}), Log: slog.New(slog.DiscardHandler),
	})
	must(i.t, err)
	i.t.Cleanup(session.Close)
	i.Attach(session)
	i.turn()
}

// turn takes part until the instance has nothing more to write.
func (i *instance) turn() {
	i.t.Helper()
	for range 4 {
		synctest.Wait()
		i.Attach(i.Session)
		self := i.decl.Member()
		self.State = i.state
		err := i.Update(i.t.Context(), i.decl, func() job.Member { return self })
		if err == nil && i.State == Joined {
			err = errors.Join(i.Publish(i.t.Context(), i.decl, self, now()), i.leader.Lead(i.t.Context(), i.View, nil, now()))
		}
		if !errors.Is(err, ErrConflict) {
			must(i.t, err)
		}
	}
}

// change commits what f adds to a transaction on a fresh view.
func (i *instance) change(f func(*View, *Tx)) {
	i.t.Helper()
	v := i.Session.Inspect("j")
	must(i.t, errors.Join(v.Refresh(i.t.Context()), v.Records.LoadAll(i.t.Context())))
	tx := v.Begin()
	f(v, tx)
	must(i.t, tx.Commit(i.t.Context()))
}

// An unreadable is a session that cannot read the value of any node.
type unreadable struct{ registry.Session }

func (unreadable) Get(context.Context, string, bool) (registry.Node, error) {
	return registry.Node{}, registry.ErrDisconnected
}
