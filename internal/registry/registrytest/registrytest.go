// Package registrytest holds every registry to one contract, so that what the
// simulation proves in memory also holds on a file, on ZooKeeper and on PostgreSQL.
package registrytest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/shardcar/shardcar/internal/registry"
)

// patience bounds each wait. Only a failing test uses it up.
const patience = time.Minute

// Run tests the contract. Each test calls open for an empty registry of its own.
func Run(t *testing.T, open func(*testing.T) registry.Registry) {
	for _, promise := range slices.Concat(nodePromises(), sessionPromises(), watchPromises(), tablePromises()) {
		t.Run(promise.name, func(t *testing.T) {
			t.Parallel()
			promise.test(t, open(t))
		})
	}
}

type promise struct {
	name string
	test func(*testing.T, registry.Registry)
}

// A Client is a session that records its events, with shorthands that fail the
// test on an error.
type Client struct {
	registry.Session
	t testing.TB

	mu      sync.Mutex
	events  []registry.Event
	arrived chan struct{}
}

// Connect opens a session that is closed with the test.
func Connect(t testing.TB, r registry.Registry) *Client {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel() // which also shows that a session outlives this context
	c := &Client{t: t, arrived: make(chan struct{}, 1)}
	var err error
	if c.Session, err = r.Connect(ctx, c.record); err != nil {
		t.Fatalf("connect: %v", err)
	}
	t.Cleanup(c.Close)
	return c
}

func (c *Client) record(event registry.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.events = append(c.events, event)
	select {
	case c.arrived <- struct{}{}:
	default:
	}
}

// Events takes the events recorded so far.
func (c *Client) Events() []registry.Event {
	c.mu.Lock()
	defer c.mu.Unlock()
	events := c.events
	c.events = nil
	return events
}

// Await takes events up to and including want, and returns those before it.
func (c *Client) Await(want registry.Event) []registry.Event {
	c.t.Helper()
	deadline := time.After(patience)
	for {
		c.mu.Lock()
		if i := slices.Index(c.events, want); i >= 0 {
			defer c.mu.Unlock()
			before := c.events[:i:i]
			c.events = c.events[i+1:]
			return before
		}
		c.mu.Unlock()
		select {
		case <-c.arrived:
		case <-deadline:
			c.t.Fatalf("no event %+v, only %+v", want, c.Events())
		}
	}
}

// Must commits ops.
func (c *Client) Must(ops ...registry.Op) time.Time {
	c.t.Helper()
	at, err := c.Commit(c.t.Context(), ops...)
	if err != nil {
		c.t.Fatalf("commit: %v", err)
	}
	return at
}

// Want checks a node's data and version, and returns the node.
func (c *Client) Want(path, data string, version int32) registry.Node {
	c.t.Helper()
	n, err := c.Get(c.t.Context(), path, false)
	if err != nil || string(n.Data) != data || n.Version != version {
		c.t.Fatalf("%s is %.40q at version %d (%v), want %.40q at version %d", path, n.Data, n.Version, err, data, version)
	}
	return n
}

// WantChildren checks a node's children, in any order.
func (c *Client) WantChildren(path string, want ...string) {
	c.t.Helper()
	got, err := c.Children(c.t.Context(), path, false)
	slices.Sort(got)
	if err != nil || !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		c.t.Fatalf("%s has %d children %.20q (%v), want %d", path, len(got), got[:min(len(got), 9)], err, len(want))
	}
}

// WantCallsFail checks that each kind of call fails with want.
func (c *Client) WantCallsFail(ctx context.Context, path string, want error) {
	c.t.Helper()
	_, get := c.Get(ctx, path, true)
	_, children := c.Children(ctx, path, true)
	_, commit := c.Commit(ctx, registry.Set(path, nil, registry.AnyVersion))
	for call, err := range map[string]error{"Get": get, "Children": children, "Commit": commit} {
		if !errors.Is(err, want) {
			c.t.Errorf("%s: got %v, want %v", call, err, want)
		}
	}
}

// Watch asks for an event, whether or not the node exists.
func (c *Client) Watch(event registry.Event) {
	c.t.Helper()
	var err error
	if event.Kind == registry.NodeChanged {
		_, err = c.Get(c.t.Context(), event.Path, true)
	} else {
		_, err = c.Children(c.t.Context(), event.Path, true)
	}
	if err != nil && !errors.Is(err, registry.ErrNoNode) {
		c.t.Fatalf("watch %+v: %v", event, err)
	}
}
