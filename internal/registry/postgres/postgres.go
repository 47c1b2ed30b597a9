// Package postgres is the registry in a PostgreSQL database, version 13 or later.
// Everything is in the schema shardcar, which the first session makes.
//
// # Commits
//
// A commit is one call of a procedure. The client reduces the ops to one entry for
// each path (plan.go). The server locks the entries' rows in the order of the
// primary key, compares them with what is expected, and writes them with one
// statement for each kind of change. Commits that share no path run side by side, so
// Node.Created orders nodes as readers saw them appear only among siblings, and
// among commits that did not overlap.
//
// # Sessions
//
// A session is a row with an expiry on the server's clock. Every call tests it, and
// every commit extends it. Whichever session first sees that another has expired
// deletes that one's ephemeral nodes. A session is tied to no connection, and no
// state is kept in one, so a pooler in transaction mode does no harm.
//
// # Watches
//
// Each commit adds its events to a log, which every session polls with one statement,
// however much it watches. A notification only makes the next poll come sooner. It
// is sent after the commit, so that the server-wide lock of NOTIFY is never held
// while the disk is synced. Behind a pooler nobody listens, and polling is all there is.
//
// # Lost commits
//
// A session remembers the newest entry of the log that it wrote, and the newest that
// it saw, and every call first looks for both. If one is gone, a lagging standby was
// promoted or a backup restored, and the session ends before it can mistake one
// version of a node for another. Session ids are random, and the numbers that order
// creations jump ahead whenever the server starts, so neither is given out twice.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/shardcar/shardcar/internal/registry"
)

// reminderInterval is how often a lasting failure is logged.
const reminderInterval = 30 * time.Second

// Options say where the database is.
type Options struct {
	Config *pgx.ConnConfig
	// SessionTimeout is how long a silent session lasts. Default 15s.
	SessionTimeout time.Duration
	// Log is told why the database cannot be reached. By default nothing is logged.
	Log *slog.Logger
}

// A Registry opens sessions on one database. Each uses at most four connections.
type Registry struct {
	config  *pgx.ConnConfig
	timeout time.Duration
	log     *slog.Logger
	login   atomic.Pointer[Login]

	// Tests replace these.
	trimInterval time.Duration
	heldTooLong  time.Duration

	mu       sync.Mutex
	loggedAt time.Time
	away     bool // a failure has been logged, and no success since
}

// New returns a Registry. It does not touch the network.
func New(options Options) *Registry {
	config := options.Config.Copy()
	// This mode prepares nothing by name, which a pooler would lose, and still sends values in binary. See link.queryRow.
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "shardcar")
	config.RuntimeParams["client_encoding"] = "UTF8"
	return &Registry{
		config: config, timeout: cmp.Or(options.SessionTimeout, 15*time.Second), log: cmp.Or(options.Log, slog.New(slog.DiscardHandler)),
		trimInterval: 30 * time.Second, heldTooLong: 5 * time.Minute,
	}
}

// A Login gives the settings of a new connection, of which only the user, the
// password and the certificates are used. It must name the same servers and database.
type Login func() (*pgx.ConnConfig, error)

// SetLogin applies to the connections that are made from now on.
func (r *Registry) SetLogin(login Login) { r.login.Store(&login) }

// renew puts the present credentials into config.
func (r *Registry) renew(config *pgx.ConnConfig) *pgx.ConnConfig {
	if login := r.login.Load(); login != nil {
		if now, err := (*login)(); err != nil {
			r.log.Error("PostgreSQL's certificates cannot be read again, so the old ones stay in force", "error", err)
		} else {
			config.User, config.Password, config.TLSConfig, config.Fallbacks = now.User, now.Password, now.TLSConfig, now.Fallbacks
		}
	}
	return config
}

// Connect implements registry.Registry. If ctx ends first, the error also says
// what was wrong with the last attempt.
func (r *Registry) Connect(ctx context.Context, notify func(registry.Event)) (registry.Session, error) {
	reason := errors.New("no answer yet")
	for ctx.Err() == nil {
		s := newSession(r, notify)
		err := s.open(ctx)
		if err == nil {
			r.reached()
			return s, nil
		}
		s.Close()
		err = r.explain(err)
		if errors.Is(err, registry.ErrNoAuth) || errors.Is(err, registry.ErrUnwritable) || errors.Is(err, errVersion) {
			return nil, fmt.Errorf("connect to PostgreSQL: %w", err)
		}
		if ctx.Err() == nil {
			reason = err
			r.failed(err)
			pause(ctx, r.redialWait())
		}
	}
	return nil, fmt.Errorf("connect to PostgreSQL (%s): %w", reason.Error(), ctx.Err())
}

// patience is how long a server may take to answer before its connection counts as dead.
// It leaves a lease the time for another attempt.
func (r *Registry) patience() time.Duration {
	return min(max(r.timeout/3, time.Second), 10*time.Second)
}

func (r *Registry) redialWait() time.Duration { return min(r.timeout/16, 250*time.Millisecond) }

// lockWait is the server's lock_timeout. It is short, since the lease's renewals wait in line behind a commit.
func (r *Registry) lockWait() string {
	return fmt.Sprintf("%dms", min(max(r.timeout/16, 100*time.Millisecond), 900*time.Millisecond).Milliseconds())
}

// failed says now and then why the database does not answer. It spans sessions,
// so that replacing one does not repeat the message.
func (r *Registry) failed(reason error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.loggedAt) >= reminderInterval {
		r.loggedAt, r.away = time.Now(), true
		r.log.Warn("waiting for PostgreSQL", "reason", reason)
	}
}

func (r *Registry) reached() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.away {
		r.away = false
		r.log.Info("reached PostgreSQL")
	}
}

func pause(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
