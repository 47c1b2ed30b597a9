package registrytest

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/shardcar/shardcar/internal/registry"
)

func watchPromises() []promise {
	return []promise{
		{"WatchReportsItsOwnKindOfChangeOnce", watchReportsItsOwnKindOfChangeOnce},
		{"PlainReadsWatchNothing", plainReadsWatchNothing},
		{"WatchersNeverMissTheLastChange", watchersNeverMissTheLastChange},
		{"AChangeIsReportedBeforeAnyReadShowsIt", aChangeIsReportedBeforeAnyReadShowsIt},
	}
}

func changed(path string) registry.Event {
	return registry.Event{Kind: registry.NodeChanged, Path: path}
}

func listed(path string) registry.Event {
	return registry.Event{Kind: registry.ChildrenChanged, Path: path}
}

// wantEvents checks, in any order, the events owed for all changes so far.
// Events come in the order of their changes, so a marker shows where they end.
func (c *Client) wantEvents(want ...registry.Event) {
	c.t.Helper()
	c.Watch(changed("/marker"))
	c.Must(registry.Create("/marker", nil), registry.Delete("/marker", 0))
	got := c.Await(changed("/marker"))
	order := func(a, b registry.Event) int { return cmp.Or(strings.Compare(a.Path, b.Path), int(a.Kind-b.Kind)) }
	slices.SortFunc(got, order)
	if !slices.Equal(got, slices.SortedFunc(slices.Values(want), order)) {
		c.t.Errorf("got events %+v, want %+v", got, want)
	}
}

func watchReportsItsOwnKindOfChangeOnce(t *testing.T, r registry.Registry) {
	type events = []registry.Event
	type ops = []registry.Op
	node, list := changed("/a"), listed("/a")
	create, remove := registry.Create("/a", nil), registry.Delete("/a", registry.AnyVersion)
	set := registry.Set("/a", nil, registry.AnyVersion)
	add, drop := registry.Create("/a/b", nil), registry.Delete("/a/b", 0)

	watcher, writer := Connect(t, r), Connect(t, r)
	for _, step := range []struct {
		watch   events
		commits ops
		want    events
	}{
		{events{list}, ops{create, add, drop, remove}, nil}, // a missing node has no list to watch
		{events{node, node}, ops{create, set}, events{node}},
		{events{node, node, list}, ops{set, set}, events{node}},
		{events{node, list}, ops{add, drop}, events{list}},
		{nil, ops{add, set}, events{node}},
		{events{list}, ops{registry.Set("/a/b", nil, 0), registry.Check("/a", registry.AnyVersion)}, nil},
		{nil, ops{registry.Delete("/a/b", 1)}, events{list}},
		{events{node}, ops{remove, create}, events{node}},
		{events{list}, ops{remove, create}, events{list}},
		{events{node, list}, ops{remove, create}, events{node, list}},
	} {
		for _, event := range step.watch {
			watcher.Watch(event)
		}
		for _, op := range step.commits {
			writer.Must(op)
		}
		watcher.wantEvents(step.want...)
	}
	writer.wantEvents()
}

func aChangeIsReportedBeforeAnyReadShowsIt(t *testing.T, r registry.Registry) {
	watcher, writer := Connect(t, r), Connect(t, r)
	writer.Must(registry.Create("/a", nil), registry.Create("/b", nil))
	for round := range 20 {
		watcher.Watch(changed("/a"))
		writer.Must(registry.Set("/a", nil, registry.AnyVersion), registry.Create("/b/"+strconv.Itoa(round), nil))
		for seen := 0; seen <= round; {
			children, err := watcher.Children(t.Context(), "/b", false)
			if err != nil {
				t.Fatal(err)
			}
			seen = len(children)
		}
		if got := watcher.Events(); !slices.Contains(got, changed("/a")) {
			t.Fatalf("a read has shown change %d, and the events are %+v", round, got)
		}
	}
}

func plainReadsWatchNothing(t *testing.T, r registry.Registry) {
	c := Connect(t, r)
	if _, err := c.Get(t.Context(), "/a", false); !errors.Is(err, registry.ErrNoNode) {
		t.Fatalf("a missing node: %v", err)
	}
	c.Must(registry.Create("/a", nil))
	c.Want("/a", "", 0)
	c.WantChildren("/a")
	c.Must(registry.Set("/a", nil, 0), registry.Create("/a/b", nil))
	c.wantEvents()
}

// A watcher that reads again after each event must end up with the last value,
// however its reads interleave with the node coming and going.
func watchersNeverMissTheLastChange(t *testing.T, r registry.Registry) {
	watcher, writer := Connect(t, r), Connect(t, r)
	for round := range 40 {
		path := "/" + strconv.Itoa(round)
		var group sync.WaitGroup
		group.Go(func() {
			for _, op := range []registry.Op{registry.Create(path, nil), registry.Delete(path, 0), registry.Create(path, []byte("last"))} {
				if _, err := writer.Commit(t.Context(), op); err != nil {
					t.Errorf("commit: %v", err)
				}
			}
		})
		group.Go(func() { _, _ = watcher.Get(t.Context(), path, true) }) // shares the watch
		for {
			if n, _ := watcher.Get(t.Context(), path, true); string(n.Data) == "last" {
				break
			}
			watcher.Await(changed(path))
		}
		group.Wait()
	}
}
