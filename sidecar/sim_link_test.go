package sidecar

import (
	"context"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardcar/shardcar/internal/registry"
)

// The simulated ensemble's timing.
const (
	sessionTimeout = 4 * time.Second
	tick           = sessionTimeout / 8
	maxLatency     = 3 * time.Millisecond // one way
)

// A link is one process's way to the ensemble, with all that can go wrong on it.
// It implements registry.Registry.
type link struct {
	ensemble *ensemble
	replica  *replica
	random   *random

	down        outage
	loseReplies atomic.Int32 // of the next commits
	loseWatches atomic.Int32 // of the next events
	losePlans   atomic.Bool  // every event of a plan
	delay       atomic.Int64 // added to the latency
	loseGoodbye atomic.Bool  // so that a closed session lasts until it expires
	countTime   atomic.Int64 // of each count, beyond the latency

	mu      sync.Mutex
	current *linkSession
}

// cut breaks the link until restore is called. The process notices after a while.
func (l *link) cut(notice time.Duration) (restore func()) {
	end := l.down.begin()
	noticed := time.AfterFunc(notice, func() { l.send(registry.Disconnected) })
	return func() {
		noticed.Stop()
		if end() {
			l.send(registry.Reconnected)
		}
	}
}

func (l *link) send(kind registry.EventKind) {
	l.mu.Lock()
	s := l.current
	l.mu.Unlock()
	if s != nil && kind == registry.Reconnected && s.expired.Load() {
		kind = registry.Ended
	}
	if s != nil {
		s.send(registry.Event{Kind: kind})
	}
}

func (l *link) Connect(ctx context.Context, notify func(registry.Event)) (registry.Session, error) {
	if !l.down.await(ctx) {
		return nil, ctx.Err()
	}
	s := &linkSession{link: l, id: l.ensemble.newSession(), notify: notify}
	s.ctx, s.end = context.WithCancel(context.Background())
	s.reader = l.replica.connect(func(event registry.Event) {
		s.watches.Delete(event)
		if !l.down.active() && !takeOne(&l.loseWatches) && (!l.losePlans.Load() || path.Base(event.Path) != "plan") {
			s.send(event)
		}
	})
	s.expiry = time.AfterFunc(sessionTimeout, s.expire)
	s.giveUp = time.AfterFunc(sessionTimeout, func() { s.send(registry.Event{Kind: registry.Ended}) })
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current = s
	return s, nil
}

type linkSession struct {
	link   *link
	id     int64
	reader registry.Session

	watches sync.Map // by registry.Event

	expiry  *time.Timer // the ensemble's
	expired atomic.Bool
	giveUp  *time.Timer // the client's
	ctx     context.Context
	end     context.CancelFunc

	mu     sync.Mutex
	notify func(registry.Event)
}

func (s *linkSession) ID() int64              { return s.id }
func (s *linkSession) Timeout() time.Duration { return sessionTimeout }

func (s *linkSession) send(event registry.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	if event.Kind == registry.Ended {
		s.end()
	}
	s.notify(event)
}

func (s *linkSession) noteWatch(watch bool, kind registry.EventKind, path string) {
	if watch {
		s.watches.Store(registry.Event{Kind: kind, Path: path}, true)
	}
}

func (s *linkSession) expire() {
	if !s.expired.Swap(true) {
		_, _ = s.link.ensemble.write(nil, change{session: s.id})
	}
}

func (s *linkSession) Close() {
	s.mu.Lock()
	alive := s.ctx.Err() == nil
	s.end()
	s.mu.Unlock()
	s.giveUp.Stop()
	s.reader.Close()
	if alive && !s.link.down.active() && !s.link.loseGoodbye.Load() {
		s.expire()
	}
}

func (s *linkSession) Get(ctx context.Context, path string, watch bool) (node registry.Node, err error) {
	err = s.request(ctx, func() (err error) {
		s.noteWatch(watch, registry.NodeChanged, path)
		node, err = s.reader.Get(ctx, path, watch)
		s.link.ensemble.noteBytes(path, node.Data)
		return err
	})
	return node, err
}

func (s *linkSession) Children(ctx context.Context, path string, watch bool) (names []string, err error) {
	err = s.request(ctx, func() (err error) {
		s.noteWatch(watch, registry.ChildrenChanged, path)
		names, err = s.reader.Children(ctx, path, watch)
		return err
	})
	return names, err
}

func (s *linkSession) Row(ctx context.Context, t *registry.Table, key string) (node registry.Node, err error) {
	err = s.request(ctx, func() (err error) {
		node, err = s.reader.Row(ctx, t, key)
		s.link.ensemble.noteBytes(t.Path+key, node.Data)
		return err
	})
	return node, err
}

func (s *linkSession) Scan(ctx context.Context, t *registry.Table, r registry.Range, limit int) (keys []string, err error) {
	err = s.request(ctx, func() (err error) {
		keys, err = s.reader.Scan(ctx, t, r, limit)
		return err
	})
	return keys, err
}

func (s *linkSession) Count(ctx context.Context, t *registry.Table, r registry.Range) (count int, err error) {
	if slow := s.link.countTime.Load(); slow > 0 {
		pause(ctx, time.Duration(slow))
	}
	err = s.request(ctx, func() (err error) {
		count, err = s.reader.Count(ctx, t, r)
		return err
	})
	return count, err
}

func (s *linkSession) Commit(ctx context.Context, ops ...registry.Op) (at time.Time, err error) {
	l := s.link
	err = s.request(ctx, func() (err error) {
		for _, op := range ops {
			l.ensemble.noteBytes(op.Path, op.Data)
		}
		at, err = l.ensemble.write(l.replica, change{s.id, ops})
		if takeOne(&l.loseReplies) {
			time.AfterFunc(l.random.within(maxLatency, 100*time.Millisecond), l.cut(0))
		}
		return err
	})
	return at, err
}

// request carries serve to the ensemble and its result back, if the link lets it.
func (s *linkSession) request(ctx context.Context, serve func() error) error {
	l := s.link
	if l.down.active() {
		patience, cancel := context.WithTimeout(s.ctx, time.Second)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		l.down.await(patience)
	}
	cuts := l.down.count()
	travel := func() error {
		time.Sleep(l.random.within(maxLatency/30, maxLatency) + time.Duration(l.delay.Load()))
		switch {
		case s.ctx.Err() != nil:
			return registry.ErrSessionEnded
		case ctx.Err() != nil:
			return ctx.Err()
		case l.down.active() || l.down.count() != cuts:
			return registry.ErrDisconnected
		case s.expired.Load():
			s.send(registry.Event{Kind: registry.Ended})
			return registry.ErrSessionEnded
		}
		return nil
	}
	if err := travel(); err != nil {
		return err
	}
	// The leader may hear of a request a quarter of the timeout late, and expires sessions on a tick.
	s.expiry.Reset(l.random.within(sessionTimeout*3/4, sessionTimeout+tick))
	l.ensemble.requests.Add(1)
	result := serve()
	if err := travel(); err != nil {
		return err
	}
	s.giveUp.Reset(sessionTimeout)
	return result
}

func takeOne(n *atomic.Int32) bool { return n.Load() > 0 && n.Add(-1) >= 0 }
