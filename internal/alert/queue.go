package alert

import (
	"context"
	"slices"
	"sync"
	"time"
)

// A message goes once no alert has come for quietFor, or the oldest has waited
// gatherFor. That is also below the 20 a minute that DingTalk and WeCom allow.
const (
	quietFor  = 5 * time.Second
	gatherFor = 30 * time.Second
)

// A queue holds the alerts that one receiver has yet to get.
type queue struct {
	setting string // names the receiver in the log
	deliver func(context.Context, *Receivers, *message) *failure
	pause   time.Duration // after each message
	wake    chan struct{}

	mu      sync.Mutex
	pending digest
}

func newQueue(setting string, deliver func(context.Context, *Receivers, *message) *failure) *queue {
	return &queue{setting: setting, deliver: deliver, wake: make(chan struct{}, 1), pending: digest{}}
}

func (q *queue) add(all []*alert) {
	if len(all) == 0 {
		return
	}
	copies := make([]*alert, len(all)) // a digest changes the alerts that it holds
	for i, n := range all {
		c := *n
		c.Hooks, c.Keys = slices.Clone(n.Hooks), slices.Clone(n.Keys)
		copies[i] = &c
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending.add(copies)
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func (q *queue) take() digest {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken := q.pending
	q.pending = digest{}
	return taken
}

// gather waits for an alert, and then for those that follow it.
func (q *queue) gather(ctx context.Context) {
	var quiet, enough <-chan time.Time
	for {
		select {
		case <-q.wake:
			quiet = time.After(quietFor)
			if enough == nil {
				enough = time.After(gatherFor)
			}
		case <-quiet:
			return
		case <-enough:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (q *queue) rest(ctx context.Context) {
	select {
	case <-time.After(q.pause):
	case <-ctx.Done():
	}
}
