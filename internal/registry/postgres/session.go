package postgres

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/shardcar/shardcar/internal/registry"
)

const (
	// closeWait is how long Close tries to tell the server.
	closeWait = 3 * time.Second
	// migrateWait is the time allowed for making the schema, while others do the same.
	migrateWait = 30 * time.Second
)

// A session uses four links: one for commits, the watcher's for nodes, one for rows,
// and one for counts, which can take long. The last two are made only when needed.
type session struct {
	registry *Registry
	id       int64
	status   *status
	proof    proof

	writes, counts *link
	watcher        *watcher
	rows           *rowReader
	nodes          *queue // where reads of nodes wait: the watcher's
	expiryDue      chan struct{}

	ctx     context.Context // ends with the session
	opened  bool            // the server may have a row for it
	workers sync.WaitGroup
	closing sync.Once
}

func newSession(r *Registry, notify func(registry.Event)) *session {
	s := &session{registry: r, id: 1 + rand.Int64N(math.MaxInt64), writes: newLink(r), counts: newLink(r), expiryDue: make(chan struct{}, 1)}
	s.status = &status{registry: r, notify: notify, silent: true, down: map[*link]bool{}}
	s.ctx, s.status.cancel = context.WithCancel(context.Background())
	s.watcher, s.rows = newWatcher(s), newRowReader(s)
	s.nodes = &s.watcher.queue
	return s
}

func (s *session) open(ctx context.Context) error {
	if err := s.writes.use(ctx, migrateWait, s.registry.migrate); err != nil {
		return err
	}
	sent := time.Now()
	err := s.writes.use(ctx, 0, func(ctx context.Context, conn *pgx.Conn) error {
		s.opened = true
		_, err := conn.Exec(ctx, "CALL shardcar.open_session($1, $2)", s.id, s.registry.timeout)
		return err
	})
	if err == nil {
		err = s.endSessions(ctx, 0) // there may have been nobody to do it
	}
	if err == nil {
		err = s.watcher.poll(ctx, nil)
	}
	if err != nil {
		return err
	}
	s.status.start(sent)
	s.workers.Go(s.watcher.run)
	s.workers.Go(s.rows.run)
	s.workers.Go(s.keepAlive)
	s.workers.Go(s.trim)
	return nil
}

// ID implements registry.Session.
func (s *session) ID() int64 { return s.id }

// Timeout implements registry.Session.
func (s *session) Timeout() time.Duration { return s.registry.timeout }

// Close implements registry.Session.
func (s *session) Close() {
	s.closing.Do(func() {
		s.status.close()
		s.workers.Wait()
		if s.opened {
			ctx, cancel := context.WithTimeout(context.Background(), closeWait)
			defer cancel()
			err := s.endSessions(ctx, s.id)
			for tries := 1; err != nil && (tries < 2 || code(err) == lockTimeout) && ctx.Err() == nil; tries++ {
				err = s.endSessions(ctx, s.id)
			}
		}
		for _, l := range []*link{s.writes, s.counts, s.watcher.link, s.rows.link} {
			l.close()
		}
	})
}

// endSessions ends those that have expired, and the one with this id.
func (s *session) endSessions(ctx context.Context, id int64) error {
	return s.writes.use(ctx, 0, func(ctx context.Context, conn *pgx.Conn) error {
		var events []string
		if err := conn.QueryRow(ctx, "CALL shardcar.end_sessions($1, $2)", id, s.registry.lockWait()).Scan(&events); err != nil || events == nil {
			return err
		}
		if id == 0 {
			s.watcher.committed(events, events, true)
		} else {
			_ = s.watcher.announce(ctx, conn, events) // the others poll anyway
		}
		return nil
	})
}

// keepAlive makes an empty commit whenever the session's user has not committed for a while. It also ends the sessions that have expired.
func (s *session) keepAlive() {
	for s.ctx.Err() == nil {
		wait := s.registry.timeout/4 - time.Since(s.status.confirmed())
		if wait <= 0 || s.status.isDown(s.writes) {
			if _, err := s.commit(s.ctx, &plan{}); err != nil {
				pause(s.ctx, s.registry.redialWait())
			}
			continue
		}
		select {
		case <-time.After(min(wait, pollInterval)):
		case <-s.expiryDue:
			_ = s.outcome(s.writes, s.endSessions(s.ctx, 0)) // the next poll asks again
		case <-s.ctx.Done():
		}
	}
}

// trim keeps the log of changes short, and names whatever has long kept vacuum from working.
func (s *session) trim() {
	type holder struct {
		name *string
		xid  *int64
	}
	var last holder
	var since time.Time
	for pause(s.ctx, s.registry.trimInterval); s.ctx.Err() == nil; pause(s.ctx, s.registry.trimInterval) {
		var now holder
		err := s.writes.use(s.ctx, 0, func(ctx context.Context, conn *pgx.Conn) error {
			return conn.QueryRow(ctx, "CALL shardcar.trim()").Scan(&now.name, &now.xid)
		})
		if s.outcome(s.writes, err) != nil {
			continue
		}
		switch {
		case now.xid == nil || last.xid == nil || *now.xid != *last.xid:
			last, since = now, time.Now()
		case time.Since(since) >= s.registry.heldTooLong:
			since = time.Now()
			s.registry.log.Warn("an old transaction keeps PostgreSQL from vacuuming, so the registry grows and slows until it ends", "holder", *now.name)
		}
	}
}

// usable is what a call returns if it must not be made.
func (s *session) usable(ctx context.Context) error {
	if s.ctx.Err() != nil {
		return registry.ErrSessionEnded
	}
	return ctx.Err()
}

// outcome turns the result of a call into the registry's terms, and draws the consequences for the session.
func (s *session) outcome(l *link, err error) error {
	switch code(err) {
	case commitsLost:
		if s.ctx.Err() == nil {
			s.registry.log.Error("POSTGRESQL HAS LOST COMMITS, as when a lagging standby is promoted or a backup is restored: "+
				"ending the session, to read everything again", "error", err)
		}
		s.status.end()
	case sessionExpired, noSuchSchema, noSuchTable, noSuchFunction:
		s.status.end()
	}
	// Only these two links can count as down, since only they are tried again until they work.
	retried := l == s.writes || l == s.watcher.link
	switch {
	case s.ctx.Err() != nil:
		return registry.ErrSessionEnded
	case err == nil || l == s.writes && rolledBack(err):
		s.status.setDown(l, false)
		return err
	case retried:
		s.registry.failed(s.registry.explain(err))
		s.status.setDown(l, true)
	}
	return fmt.Errorf("%w: %s", registry.ErrDisconnected, err.Error())
}

// A proof is the newest commit that a session has made, and the newest that it has seen.
type proof struct {
	mu    sync.Mutex
	xids  [2]int64
	times [2]time.Time
}

// The places in a proof.
const (
	made = iota
	seen
)

// note takes an entry of the log of changes, if there is one.
func (p *proof) note(place int, xid *int64, at *time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if xid != nil && at.After(p.times[place]) {
		p.xids[place], p.times[place] = *xid, *at
	}
}

// arguments puts those of shardcar.verify before the rest.
func (s *session) arguments(rest ...any) []any {
	s.proof.mu.Lock()
	defer s.proof.mu.Unlock()
	xids, times := s.proof.xids, s.proof.times
	return append([]any{s.id, xids[:], times[:]}, rest...)
}
