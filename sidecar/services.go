package sidecar

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/alitto/pond/v2"

	"github.com/shardcar/shardcar/internal/alert"
	"github.com/shardcar/shardcar/internal/config"
	"github.com/shardcar/shardcar/internal/dispatch"
	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/history/prune"
	"github.com/shardcar/shardcar/internal/metrics"
	"github.com/shardcar/shardcar/internal/registry"
	"github.com/shardcar/shardcar/webhook"
)

// retryWait is the pause after a failure that no event will announce the end of.
const retryWait = time.Second

// environment is the world outside a process. The simulation supplies its own.
type environment struct {
	registry     registry.Registry
	archive      history.Archive // may be nil
	client       *webhook.Client
	wall         func() time.Time
	callbackURL  string
	version      string
	droppedLines func() int64 // of the log; may be nil
}

// services is what all the jobs of a process share.
type services struct {
	environment
	cfg      *config.Config // as it was at the start
	log      *slog.Logger
	metrics  *metrics.Metrics
	alerts   *alert.Sender
	pruner   *prune.Pruner
	started  time.Time
	jobCount atomic.Int64
	pulses   pulses
	stagger  dispatch.Stagger
	counters pond.Pool // count the backlogs of task jobs

	// A drain goes through these stages, once.
	draining stage
	cutOff   stage // out of time: open calls are hung up
	drained  stage
}

// A stage is something that happens once, and can be waited for.
type stage struct {
	once    sync.Once
	reached chan struct{}
}

func newStage() stage { return stage{reached: make(chan struct{})} }

func (s *stage) reach() { s.once.Do(func() { close(s.reached) }) }

func (s *stage) isReached() bool {
	select {
	case <-s.reached:
		return true
	default:
		return false
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
