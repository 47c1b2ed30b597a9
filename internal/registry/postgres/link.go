package postgres

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

// maxSlowdown bounds how far a link's patience grows while calls run out of time.
const maxSlowdown = 8

// A link is one connection, made when it is first needed and again after it has failed.
// It serves its callers one at a time, in order.
type link struct {
	registry *Registry
	config   *pgx.ConnConfig
	prepare  func(context.Context, *pgx.Conn) error // for a new connection; may be nil
	turn     chan struct{}                          // holds a value while the link is in use

	pooled atomic.Bool // the last connection led to a pooler

	conn     *pgx.Conn
	dialled  time.Time
	slowdown int // doubles with each timeout, so that a slow call gets through in the end
}

func newLink(r *Registry) *link {
	return &link{registry: r, config: r.config.Copy(), turn: make(chan struct{}, 1), slowdown: 1}
}

// use runs call on the connection, and gives it the registry's patience and extra.
func (l *link) use(ctx context.Context, extra time.Duration, call func(context.Context, *pgx.Conn) error) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if l.conn == nil || l.conn.IsClosed() {
		if err := l.dial(ctx); err != nil {
			return err
		}
	}
	limited, cancel := context.WithTimeout(ctx, l.registry.patience()*time.Duration(l.slowdown)+extra)
	defer cancel()
	err := call(limited, l.conn)
	switch {
	case err == nil:
		l.slowdown = 1
	case errors.Is(limited.Err(), context.DeadlineExceeded):
		l.slowdown = min(2*l.slowdown, maxSlowdown)
		fallthrough
	case !rolledBack(err) || code(err) == readOnly: // a new connection may lead to the new primary
		l.drop()
	}
	return err
}

// read is use for a call that may be repeated. It tries once more if the connection turns out to have died while idle.
func (l *link) read(ctx context.Context, extra time.Duration, call func(context.Context, *pgx.Conn) error) error {
	reused, start := false, time.Now()
	err := l.use(ctx, extra, func(ctx context.Context, conn *pgx.Conn) error {
		reused = l.dialled.Before(start)
		return call(ctx, conn)
	})
	if err != nil && reused && !rolledBack(err) && time.Since(start) < l.registry.patience() {
		return l.use(ctx, extra, call)
	}
	return err
}

func (l *link) dial(ctx context.Context) (err error) {
	pause(ctx, l.registry.redialWait()-time.Since(l.dialled))
	l.dialled = time.Now()
	if l.config.ConnectTimeout == 0 {
		l.config.ConnectTimeout = l.registry.patience() // for each host
	}
	if l.conn, err = pgx.ConnectConfig(ctx, l.registry.renew(l.config)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, l.registry.patience())
	defer cancel()
	// A pooler shows itself by giving a process id of its own invention.
	var pid uint32
	if err = l.conn.QueryRow(ctx, "SELECT pg_catalog.pg_backend_pid()").Scan(&pid); err == nil {
		l.pooled.Store(pid != l.conn.PgConn().PID())
		if l.prepare != nil {
			err = l.prepare(ctx, l.conn)
		}
	}
	if err != nil {
		l.drop()
	}
	return err
}

// queryRow runs a frequent statement, which the server keeps prepared unless a pooler is in between. It needs the turn.
func (l *link) queryRow(ctx context.Context, statement string, arguments ...any) pgx.Row {
	if !l.pooled.Load() {
		arguments = append([]any{pgx.QueryExecModeCacheStatement}, arguments...)
	}
	return l.conn.QueryRow(ctx, statement, arguments...)
}

// drop needs the turn.
func (l *link) drop() {
	if l.conn == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_ = l.conn.Close(ctx)
	_ = l.conn.PgConn().Conn().Close() // or the driver could go on draining a silent one, beside its replacement
	l.conn = nil
}

// close waits for the call that is under way, whose context must have ended.
func (l *link) close() {
	l.turn <- struct{}{}
	l.drop()
	<-l.turn
}
