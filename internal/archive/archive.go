// Package archive keeps a permanent copy of history in PostgreSQL or MySQL.
//
// Columns are for people. Each row also holds its whole entry as JSON, and that
// is what is read back.
package archive

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/shardcar/shardcar/internal/dsn"
	"github.com/shardcar/shardcar/internal/history"
)

// A DB is a history database. It connects, and migrates the schema, when first used.
type DB struct {
	pool     *sql.DB
	dialect  *dialect
	login    *login
	log      *slog.Logger
	migrated atomic.Bool

	migrating singleflight.Group
	open      context.Context //nolint:containedctx // a migration lasts until Close, and belongs to no caller
	close     context.CancelFunc
}

var _ history.Archive = (*DB)(nil)

// Validate refuses a DSN that could not work on any server, without connecting.
func Validate(text string) error {
	db, err := Open(text, nil)
	if err != nil {
		return err
	}
	return db.Close()
}

// Open checks a postgres:// or mysql:// URL without connecting. No error from
// this package holds a password.
func Open(text string, log *slog.Logger) (*DB, error) {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	address, err := dsn.ParseURL(text)
	if err != nil {
		return nil, err
	}
	db := &DB{log: log}
	switch address.Scheme {
	case "postgres", "postgresql":
		db.dialect = &postgres
	case "mysql", "mariadb":
		db.dialect = &mySQL
	default:
		return nil, errors.New("must start with postgres:// or mysql://")
	}
	db.login = &login{dialect: db.dialect, log: log}
	if err := db.login.set(address); err != nil {
		return nil, err
	}
	db.open, db.close = context.WithCancel(context.Background())
	db.pool = sql.OpenDB(db.login)
	db.pool.SetMaxOpenConns(4) // there is a pool in every pod
	db.pool.SetConnMaxIdleTime(time.Minute)
	db.pool.SetConnMaxLifetime(5 * time.Minute) // so that a name which has moved is followed
	return db, nil
}

// Close ends all connections.
func (db *DB) Close() error {
	db.close()
	return db.pool.Close()
}

func secretsOf(address *url.URL) *strings.Replacer {
	password, _ := address.User.Password()
	var pairs []string
	for _, secret := range []string{password, address.Query().Get("password"), address.Query().Get("sslpassword")} {
		if secret != "" {
			pairs = append(pairs, secret, "***")
		}
	}
	return strings.NewReplacer(pairs...)
}

// use runs work against the present schema. After a failure it starts afresh, with
// new connections: the server may have become read-only, or been replaced.
func (db *DB) use(ctx context.Context, step string, work func() error) (err error) {
	if !db.migrated.Load() {
		err = db.migrate(ctx)
	}
	if err == nil {
		err = work()
	}
	db.migrated.Store(err == nil)
	if err == nil {
		return nil
	}
	const idle = 2 // the default
	db.pool.SetMaxIdleConns(0)
	db.pool.SetMaxIdleConns(idle)
	return fmt.Errorf("%s: %s", step, strings.Join(strings.Fields(db.login.hide(err.Error())), " "))
}

// column runs a query for one column.
func column[T any](ctx context.Context, db *DB, query string, args ...any) ([]T, error) {
	rows, err := db.pool.QueryContext(ctx, db.dialect.bind(query), args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	var values []T
	for rows.Next() {
		var value T
		if err := rows.Scan(&value); err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, rows.Err()
}
