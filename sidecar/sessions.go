package sidecar

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/registry"
)

// sessions keeps a process in the registry, with one session after another.
type sessions struct {
	current atomic.Pointer[coord.Session] // nil while there is none
	last    atomic.Pointer[coord.Session] // nil until the first
	opened  atomic.Int64
	failure atomic.Pointer[error] // why the last attempt gave no session
}

// keep works until ctx ends. It calls changed whenever current has, and runs work beside each session.
func (s *sessions) keep(ctx context.Context, sv *services, changed func(), work func(context.Context, *coord.Session)) error {
	opts := coord.Options{
		Registry: sv.registry, Namespace: sv.cfg.Namespace, Instance: sv.cfg.Instance, MaxSkew: sv.cfg.MaxClockSkew,
		Wall: sv.wall, Pruner: sv.pruner, Archive: sv.archive, Log: sv.log, SmallRegistry: len(sv.cfg.ZooKeeper.Servers) > 0,
	}
	for ctx.Err() == nil {
		session, err := coord.Open(ctx, opts)
		s.failure.Store(&err)
		switch {
		case err == nil:
			sv.log.Info("registry session opened", "id", session.ID(), "timeout", session.Timeout())
			s.opened.Add(1)
			s.last.Store(session)
			s.current.Store(session)
			changed()
			var working sync.WaitGroup
			working.Go(func() { work(ctx, session) })
			reconcileUntilEnd(ctx, session, sv)
			s.current.Store(nil)
			changed()
			session.Close()
			working.Wait()
		case errors.Is(err, registry.ErrNoAuth) && s.opened.Load() == 0:
			return err // a wrong setting, which waiting will not cure
		case ctx.Err() == nil:
			sv.log.Error("cannot open a registry session; trying again", "error", err)
			sleep(ctx, retryWait)
		}
	}
	return nil
}

func reconcileUntilEnd(ctx context.Context, session *coord.Session, sv *services) {
	reconcile := time.Tick(sv.cfg.ReconcileInterval) // nil if that is zero
	for {
		select {
		case <-reconcile:
			session.Reconcile()
		case <-session.Done():
			sv.log.Warn("registry session ended; nothing new starts until there is another")
			return
		case <-ctx.Done():
			return
		}
	}
}

// lease is the present session's term, or nil if there is none.
func (s *sessions) lease() context.Context {
	if session := s.current.Load(); session != nil {
		return session.Lease.Term()
	}
	return nil
}

// unwritable says why the registry refuses this process's writes, or is nil.
func (s *sessions) unwritable() error {
	if session := s.current.Load(); session != nil {
		return session.Unwritable()
	}
	if err := s.failure.Load(); err != nil && errors.Is(*err, registry.ErrUnwritable) {
		return *err
	}
	return nil
}

// whyNone gives ": " and the reason for which the last attempt to open a session was refused, or else nothing.
func (s *sessions) whyNone() string {
	if err := s.failure.Load(); err != nil && *err != nil {
		return ": " + (*err).Error()
	}
	return ""
}
