package sidecar

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/shardcar/shardcar/internal/archive"
	"github.com/shardcar/shardcar/internal/config"
	"github.com/shardcar/shardcar/internal/dsn"
	"github.com/shardcar/shardcar/internal/registry/postgres"
	"github.com/shardcar/shardcar/internal/registry/zookeeper"
)

// rotate takes the process's secrets from settings that were read again. Open connections stay as they are.
func (p *process) rotate(cfg *config.Config) {
	p.tokens.Store(&cfg.Tokens)
	p.client.SetSigningKeys(cfg.SigningKeys)
	p.alerts.SetReceivers(receivers(cfg))
	needsRestart := func(setting, why string) {
		p.log.Warn("a changed setting needs a restart, and keeps its old value until then", "setting", setting, "why", why)
	}
	switch r := p.registry.(type) {
	case *zookeeper.Registry:
		r.SetTLS(cfg.ZooKeeper.TLS)
		if cfg.ZooKeeper.Digest != p.cfg.ZooKeeper.Digest {
			needsRestart("SHARDCAR_ZK_DIGEST", "the nodes are private to the old digest, until their ACLs are changed")
		}
	case *postgres.Registry:
		first, errFirst := dsn.Postgres(p.cfg.Postgres.DSN)
		now, errNow := dsn.Postgres(cfg.Postgres.DSN)
		if errFirst == nil && errNow == nil && dsn.SameDatabase(first, now) {
			r.SetLogin(loginBy(cfg.Postgres.DSN))
		} else if cfg.Postgres.DSN != p.cfg.Postgres.DSN {
			needsRestart("SHARDCAR_POSTGRES_DSN", "it changes more than the user, the password and the certificates")
		}
	}
	if db, ok := p.archive.(*archive.DB); ok {
		if err := db.SetDSN(cfg.HistoryDSN); err != nil {
			needsRestart("SHARDCAR_HISTORY_DSN", "it "+err.Error())
		}
	}
}

// loginBy parses a DSN for each connection, which reads the certificates that it names again.
func loginBy(text string) postgres.Login {
	return func() (*pgx.ConnConfig, error) { return dsn.Postgres(text) }
}

func (p *process) rotateUntil(ctx context.Context, reload <-chan *config.Config) {
	for {
		select {
		case cfg := <-reload:
			p.rotate(cfg)
			p.log.Info("reloaded the secrets, but not the jobs, since this instance drains")
		case <-ctx.Done():
			return
		}
	}
}
