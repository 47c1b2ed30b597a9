package coord

import (
	"context"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardcar/shardcar/internal/history/query"
	"github.com/shardcar/shardcar/internal/registry"
)

const (
	// keptFor is how long a view is kept. That frees its memory once nobody asks.
	keptFor = 10 * time.Minute
	// rereadAtOnce is how many kept views are reconciled at a time. It is small, so that runs are not delayed.
	rereadAtOnce = 8
)

// keptViews are the views that a session keeps for those who list the jobs.
type keptViews struct {
	jobs      sync.Map      // of *keptView, by name
	reconcile chan struct{} // asks for all to be read again
}

type keptView struct {
	hints hints
	turn  chan struct{} // full while somebody has the fields below
	view  *View
	gaps  *query.Gaps
}

// A Kept is a view that outlives one request. Every node that it has read is
// watched, and is read again only after it has changed, or for Session.Reconcile.
type Kept struct {
	*View
	kept *keptView
}

// WithKept lends f the session's kept view of a job, to one caller at a time. f must
// refresh it and must not write. The view then has every change that any earlier read
// of the session could have seen, since a registry reports a change before it shows it.
func (s *Session) WithKept(ctx context.Context, name string, f func(Kept) error) error {
	k := s.router.kept.of(s.ctx, name)
	return k.use(ctx, func() error {
		if k.view == nil {
			k.view, k.gaps = s.Inspect(name), nil
			k.view.reader.conn = watchingAll{s.conn}
		}
		for node := range k.hints.take() {
			k.view.forget(node)
			if node == "" || strings.HasPrefix(node, historyNode) {
				k.gaps = nil
			}
		}
		return f(Kept{k.view, k})
	})
}

// use calls f once nobody else has the view.
func (k *keptView) use(ctx context.Context, f func() error) error {
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	err := f()
	if err != nil || (k.view != nil && k.view.Damage() != nil) {
		k.view = nil // a read that failed may have set no watch
	}
	return err
}

// reread reads all that the view has again, whatever the watches said.
func (k *keptView) reread(ctx context.Context) error {
	if k.view == nil {
		return nil
	}
	items := k.view.Records.loaded()
	k.view.forget(everything)
	if err := k.view.Require(ctx); err != nil {
		return err
	}
	if err := k.view.Records.Load(ctx, items...); err != nil || k.gaps == nil {
		return err
	}
	k.gaps = nil
	_, err := Kept{k.view, k}.Gaps(ctx)
	return err
}

// Gaps sums up the job's gaps.
func (k Kept) Gaps(ctx context.Context) (query.Gaps, error) {
	if k.kept.gaps == nil {
		reader := k.History()
		reader.Session = k.reader.conn
		gaps, err := reader.Gaps(ctx)
		if err != nil {
			return gaps, err
		}
		k.kept.gaps = &gaps
	}
	return *k.kept.gaps, nil
}

func (ks *keptViews) of(session context.Context, name string) *keptView {
	value, found := ks.jobs.Load(name)
	if !found {
		if value, found = ks.jobs.LoadOrStore(name, &keptView{hints: hints{wake: func() {}}, turn: make(chan struct{}, 1)}); !found {
			life, end := context.WithTimeout(session, keptFor)
			context.AfterFunc(life, func() {
				ks.jobs.CompareAndDelete(name, value)
				end()
			})
		}
	}
	k, _ := value.(*keptView)
	return k
}

// run rereads the views whenever it is asked to, until the session ends. Doing so
// in the background spares the next list of jobs from waiting for every read.
func (ks *keptViews) run(session context.Context) {
	for {
		select {
		case <-session.Done():
			return
		case <-ks.reconcile:
		}
		var group errgroup.Group
		group.SetLimit(rereadAtOnce)
		for _, value := range ks.jobs.Range {
			k, _ := value.(*keptView)
			group.Go(func() error { return k.use(session, func() error { return k.reread(session) }) })
		}
		_ = group.Wait() // a view that could not be read has been dropped
	}
}

// changed takes a hint about a node, given relative to the job's.
func (ks *keptViews) changed(name, node string) {
	value, _ := ks.jobs.Load(name)
	if k, ok := value.(*keptView); ok {
		k.hints.add(node)
	}
}

// watchingAll sets a watch with every read of a node.
type watchingAll struct{ registry.Session }

func (w watchingAll) Get(ctx context.Context, path string, _ bool) (registry.Node, error) {
	return w.Session.Get(ctx, path, true)
}

func (w watchingAll) Children(ctx context.Context, path string, _ bool) ([]string, error) {
	return w.Session.Children(ctx, path, true)
}
