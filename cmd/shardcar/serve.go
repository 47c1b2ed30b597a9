package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/shardcar/shardcar/internal/archive"
	"github.com/shardcar/shardcar/internal/config"
	"github.com/shardcar/shardcar/internal/dsn"
	"github.com/shardcar/shardcar/internal/heap"
	"github.com/shardcar/shardcar/internal/logging"
	"github.com/shardcar/shardcar/sidecar"
	"github.com/shardcar/shardcar/webhook"
)

// serve runs the sidecar until ctx ends and it has drained.
func (c *cli) serve(ctx context.Context) error {
	// Go ends a process that writes to a closed stderr, unless it takes SIGPIPE.
	// Ignoring the signal would do too, but script jobs would inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)

	loader := &config.Loader{Rules: rules(), Environ: c.environ}
	cfg, err := loader.Load()
	if err != nil {
		stderr := logging.New(c.errOut, slog.LevelError, "")
		defer stderr.Close()
		printError(stderr, err)
		return usageError{errReported}
	}
	stderr := logging.New(c.errOut, cfg.LogLevel, cfg.LogFormat)
	defer stderr.Close()
	log := stderr.Logger()
	slog.SetDefault(log) // for libraries that use package log, which would wait for stderr
	logWarnings(log, cfg)
	if os.Getenv("GOGC") == "" {
		go heap.Tune(ctx)
	}

	reloads, stopped := make(chan *config.Config, 1), make(chan struct{})
	defer close(stopped)
	// The exit does not wait for this goroutine, since reading a file can hang.
	go reloader{loader, reloads, log}.run(hangups, stopped)

	options := sidecar.Options{Config: cfg, Log: log, Version: versionName(), Hurry: c.hurry, Reload: reloads, DroppedLogLines: stderr.Dropped}
	if err := sidecar.Run(ctx, options); err != nil {
		log.Error("shardcar failed", "error", err)
		return errReported
	}
	return nil
}

func rules() config.Rules {
	postgresDSN := func(text string) error {
		_, err := dsn.Postgres(text)
		return err
	}
	return config.Rules{HistoryDSN: archive.Validate, PostgresDSN: postgresDSN, ContextFits: webhook.ContextFits}
}

func logWarnings(log *slog.Logger, cfg *config.Config) {
	for _, warning := range cfg.Warnings {
		log.Warn("check this setting", "problem", warning)
	}
}
