package dispatch

import (
	"sync"
	"time"
)

const (
	staggerWidth = 32
	staggerTime  = 10 * time.Millisecond
)

// A Stagger lets a process's jobs begin their calls a few at a time. Jobs often
// fire together, and quick calls that all began at once would each need a goroutine
// and a connection, which takes longer and costs more memory than waiting for used ones.
// The zero value is ready to use.
type Stagger struct {
	mu      sync.Mutex
	places  int // that are taken
	waiting []func()
}

// start runs work once it has one of staggerWidth places. It gives up its place
// when it ends, or after staggerTime, so that slow calls hold nothing up for long.
func (s *Stagger) start(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = append(s.waiting, work)
	if s.places < staggerWidth {
		s.places++
		go s.serve()
	}
}

// serve has one place. It runs what is waiting, until nothing is or the place has passed to another goroutine.
func (s *Stagger) serve() {
	for work := s.next(); work != nil; work = s.next() {
		slow := time.AfterFunc(staggerTime, s.serve)
		work()
		if !slow.Stop() {
			return
		}
	}
}

// next takes the oldest work. If there is none, it frees the caller's place.
func (s *Stagger) next() (work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) == 0 {
		s.places--
		return nil
	}
	work, s.waiting[0], s.waiting = s.waiting[0], nil, s.waiting[1:]
	return work
}
