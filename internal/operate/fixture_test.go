package operate

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/config"
	"github.com/shardcar/shardcar/internal/history/prune"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
	"github.com/shardcar/shardcar/internal/registry/embedded"
)

// A fixture is an Operator on the embedded registry, and one job, "j", with one
// instance, "pod". That instance leads when it is told to, and runs nothing.
// It needs a synctest bubble, whose clock starts at 2000-01-01T00:00:00Z.
type fixture struct {
	*Operator
	t      *testing.T
	store  *embedded.Registry
	leader *coord.Session
	member *coord.Membership
	view   *coord.View
	// fault, if set, stands between the Operator and each of its calls to the registry.
	fault atomic.Pointer[fault]
}

// A fault may make the call, and says what its caller is told. A read has no ops.
type fault func(ops []registry.Op, call func() error) error

func newFixture(t *testing.T, settings ...string) *fixture {
	f := &fixture{t: t, store: embedded.InMemory()}
	cfg, err := config.Load(append([]string{"SHARDCAR_JOB_NAME=j"}, settings...))
	f.must(err)
	open := func(name string, r registry.Registry) *coord.Session {
		session, err := coord.Open(t.Context(), coord.Options{
			Registry: r, Namespace: "shop", Instance: name, Wall: time.Now, Pruner: prune.New(prune.Options{}), Log: slog.New(slog.DiscardHandler),
		})
		f.must(err)
		t.Cleanup(session.Close)
		return session
	}
	session := open("operator", faultyRegistry{f})
	f.Operator = &Operator{Namespace: "shop", Name: "operator", Session: func() *coord.Session { return session }, Recorded: func(string, []job.Entry) {}}

	f.leader = open("pod", f.store)
	f.member = coord.NewMembership("j", slog.New(slog.DiscardHandler), func() {})
	f.member.Attach(f.leader)
	f.view = f.member.View
	self := cfg.Jobs[0].Member()
	self.State = job.Ready
	f.must(f.member.Update(t.Context(), &cfg.Jobs[0], func() job.Member { return self }))
	f.lead()
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// lead has the instance bring the plan up to date.
func (f *fixture) lead() {
	f.leader.Reconcile()
	f.must(f.view.Refresh(f.t.Context()))
	f.must(new(coord.Leader).Lead(f.t.Context(), f.view, nil, job.At(time.Now())))
}

// setRun gives a shard an open run of the fire, as a sidecar would have stored it just now.
func (f *fixture) setRun(item int, run job.Run) {
	pod := Operator{Session: func() *coord.Session { return f.leader }}
	f.must(pod.Change(f.t.Context(), "j", func(view *coord.View, s *job.Situation) error {
		f.must(view.Records.Load(f.t.Context(), item))
		run.Epoch, run.Count, run.Source, run.Attempt = 1, s.Plan.Count(), job.FromCron, 1
		tx := view.Begin()
		tx.Settle(&job.Move{Item: item, Record: job.Record{Cursor: job.Cursor{Fire: run.Fire}, Fence: view.Records.Get(item).Fence + 1, Recorded: s.Now, Run: &run}})
		return tx.Commit(f.t.Context())
	}))
}

// act gives an order as long as the API would.
func (f *fixture) act(verb api.Verb, a api.Action) (api.Receipt, error) {
	ctx, cancel := context.WithTimeout(f.t.Context(), 10*time.Second)
	defer cancel()
	return f.Act(ctx, "j", verb, a)
}

func (f *fixture) inject(with fault) { f.fault.Store(&with) }

func (f *fixture) heal() { f.fault.Store(nil) }

// failure checks an order's error, and returns it.
func (f *fixture) failure(err error, effect api.Effect, text string) api.Error {
	f.t.Helper()
	failure, ok := errors.AsType[*api.Error](err)
	if !ok || api.EffectOf(err) != effect || !strings.Contains(failure.Message, text) {
		f.t.Fatalf("got %#v, want the effect %s and %q", err, effect, text)
	}
	return *failure
}

type faultyRegistry struct{ f *fixture }

func (r faultyRegistry) Connect(ctx context.Context, notify func(registry.Event)) (registry.Session, error) {
	session, err := r.f.store.Connect(ctx, notify)
	return faultySession{session, r.f}, err
}

type faultySession struct {
	registry.Session
	f *fixture
}

func (s faultySession) through(path string, ops []registry.Op, call func() error) error {
	if fault := s.f.fault.Load(); fault != nil && strings.HasPrefix(path, "/shop/j") {
		return (*fault)(ops, call)
	}
	return call()
}

func (s faultySession) Get(ctx context.Context, path string, watch bool) (node registry.Node, err error) {
	err = s.through(path, nil, func() (err error) {
		node, err = s.Session.Get(ctx, path, watch)
		return err
	})
	return node, err
}

func (s faultySession) Row(ctx context.Context, t *registry.Table, key string) (node registry.Node, err error) {
	err = s.through(t.Path, nil, func() (err error) {
		node, err = s.Session.Row(ctx, t, key)
		return err
	})
	return node, err
}

func (s faultySession) Commit(ctx context.Context, ops ...registry.Op) (at time.Time, err error) {
	err = s.through(ops[0].Path, ops, func() (err error) {
		at, err = s.Session.Commit(ctx, ops...)
		return err
	})
	return at, err
}
