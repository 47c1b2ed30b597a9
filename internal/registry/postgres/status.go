package postgres

import (
	"context"
	"sync"
	"time"

	"github.com/shardcar/shardcar/internal/registry"
)

// A status reports a session's events, and ends the session once it has been out of touch for its timeout.
type status struct {
	registry *Registry
	notify   func(registry.Event)
	cancel   context.CancelFunc

	mu      sync.Mutex
	silent  bool           // before the start, and after the end
	down    map[*link]bool // those whose last call failed
	renewed time.Time      // when the last commit that succeeded was sent
	expiry  *time.Timer
}

func (s *status) start(sent time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.silent, s.renewed = false, sent
	s.expiry = time.AfterFunc(s.registry.timeout-time.Since(sent), s.end)
}

// confirm takes note that the server has extended the session.
func (s *status) confirm(sent time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.silent && sent.After(s.renewed) {
		s.renewed = sent
		s.expiry.Reset(s.registry.timeout - time.Since(sent))
	}
}

func (s *status) confirmed() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.renewed
}

func (s *status) isDown(l *link) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.down[l]
}

// setDown reports Disconnected as the first link fails, and Reconnected as the last works again.
func (s *status) setDown(l *link, down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.silent || s.down[l] == down:
	case down:
		s.down[l] = true
		if len(s.down) == 1 {
			s.notify(registry.Event{Kind: registry.Disconnected})
		}
	default:
		delete(s.down, l)
		if len(s.down) == 0 {
			s.registry.reached()
			s.notify(registry.Event{Kind: registry.Reconnected})
		}
	}
}

func (s *status) report(event registry.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.silent {
		s.notify(event)
	}
}

// end ends the session, and says so.
func (s *status) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancel()
	if !s.silent {
		s.silent = true
		s.notify(registry.Event{Kind: registry.Ended})
	}
}

// close ends the session without an event.
func (s *status) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancel()
	s.silent = true
	if s.expiry != nil {
		s.expiry.Stop()
	}
}
