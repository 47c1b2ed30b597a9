package registrytest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/shardcar/shardcar/internal/registry"
)

func tablePromises() []promise {
	return []promise{
		{"RowsKeepDataAndCountVersions", inEachTable(rowsKeepDataAndCountVersions)},
		{"RefusedRowNamesItsOpAndChangesNothing", inEachTable(refusedRowNamesItsOpAndChangesNothing)},
		{"TableLastsAsLongAsItsParent", inEachTable(tableLastsAsLongAsItsParent)},
		{"RowsAgreeWithASortedMap", inEachTable(rowsAgreeWithASortedMap)},
		{"ConcurrentWritersOfRowsAllSucceed", inEachTable(concurrentWritersOfRowsAllSucceed)},
		{"ManyRowsAreReadTogether", inEachTable(manyRowsAreReadTogether)},
		{"LargestTransactionOfRowsFits", largestTransactionOfRowsFits},
		{"TablesDoNotMix", tablesDoNotMix},
		{"ReadsOfRowsEndWithTheSession", readsOfRowsEndWithTheSession},
	}
}

// inEachTable runs a test on each kind of table, under a node of its own. Keys need four characters or more.
func inEachTable(test func(*testing.T, registry.Registry, *registry.Table)) func(*testing.T, registry.Registry) {
	return func(t *testing.T, r registry.Registry) {
		for _, table := range []*registry.Table{
			{Path: "/Plain/t"}, {Path: "/Levels/t", Levels: []int{1, 2}}, {Path: "/Spread/t", Spread: true},
		} {
			t.Run(parentOf(table)[1:], func(t *testing.T) {
				Connect(t, r).Must(registry.Create(parentOf(table), nil))
				test(t, r, table)
			})
		}
	}
}

func parentOf(table *registry.Table) string { return strings.TrimSuffix(table.Path, "/t") }

// WantRow checks a row's data and version.
func (c *Client) WantRow(table *registry.Table, key, data string, version int32) {
	c.t.Helper()
	n, err := c.Row(c.t.Context(), table, key)
	if err != nil || string(n.Data) != data || n.Version != version || n.Created != 0 {
		c.t.Fatalf("%s is %.40q at version %d, created %d (%v), want %.40q at version %d", key, n.Data, n.Version, n.Created, err, data, version)
	}
}

// WantNoRow checks that a row is missing.
func (c *Client) WantNoRow(table *registry.Table, key string) {
	c.t.Helper()
	if _, err := c.Row(c.t.Context(), table, key); !errors.Is(err, registry.ErrNoNode) {
		c.t.Fatalf("row %q: got %v, want none", key, err)
	}
}

// WantKeys checks the keys of a range, and their count.
func (c *Client) WantKeys(table *registry.Table, r registry.Range, want ...string) {
	c.t.Helper()
	got, err := c.Scan(c.t.Context(), table, r, math.MaxInt)
	if err != nil || !slices.Equal(got, want) {
		c.t.Fatalf("%q has %d keys %q (%v), want %d: %q", r, len(got), got[:min(len(got), 9)], err, len(want), want[:min(len(want), 9)])
	}
	if count, err := c.Count(c.t.Context(), table, r); err != nil || count != len(want) {
		c.t.Fatalf("%q counts %d keys (%v), want %d", r, count, err, len(want))
	}
}

// WantRefused checks that ops are refused because of the one at index.
func (c *Client) WantRefused(want error, index int, ops ...registry.Op) {
	c.t.Helper()
	_, err := c.Commit(c.t.Context(), ops...)
	refusal, ok := errors.AsType[*registry.OpError](err)
	if !ok || !errors.Is(err, want) || refusal.Index != index || refusal.Path != ops[index].Path {
		c.t.Fatalf("got %#v (%v), want op %d, of %s, to fail with %v", err, err, index, ops[index].Path, want)
	}
}

// deleteTree deletes a node and whatever shows under it.
func (c *Client) deleteTree(path string) {
	c.t.Helper()
	names, err := c.Children(c.t.Context(), path, false)
	for _, name := range names {
		c.deleteTree(path + "/" + name)
	}
	if err == nil {
		_, err = c.Commit(c.t.Context(), registry.Delete(path, registry.AnyVersion))
	}
	if err != nil && !errors.Is(err, registry.ErrNoNode) {
		c.t.Fatalf("delete %s: %v", path, err)
	}
}

func rowsKeepDataAndCountVersions(t *testing.T, r registry.Registry, table *registry.Table) {
	c := Connect(t, r)
	c.WantKeys(table, registry.Range{})
	c.WantNoRow(table, "abcd")
	data, longest := []byte("one\x00\xff"), strings.Repeat("z", registry.MaxKey)
	if at := c.Must(table.Create("abcd", data), table.Create("ABC..d", nil), table.Create(longest, nil)); !at.IsZero() {
		t.Errorf("creates told the time %v", at)
	}
	clear(data) // the caller's again
	c.WantRow(table, "abcd", "one\x00\xff", 0)
	c.WantKeys(table, registry.Range{}, "ABC..d", "abcd", longest)
	for _, key := range []string{"", "a", "abc", "abc.", "abc/d"} {
		c.WantNoRow(table, key)
	}
	for _, prefix := range []string{"abcd", "b", "../", "a/b", "\x00"} {
		c.WantKeys(table, registry.Prefix(prefix))
	}

	if c.Must(table.Set("abcd", []byte("two"), 0)).IsZero() {
		t.Error("a Set did not tell the time")
	}
	c.Must(table.Set("abcd", []byte("three"), registry.AnyVersion), table.Check("abcd", 2))
	c.WantRow(table, "abcd", "three", 2)
	c.Must(table.Delete("abcd", 2), table.Create("abcd", nil), table.Delete(longest, registry.AnyVersion))
	c.WantRow(table, "abcd", "", 0)
	c.WantNoRow(table, longest)
}

func refusedRowNamesItsOpAndChangesNothing(t *testing.T, r registry.Registry, table *registry.Table) {
	c := Connect(t, r)
	c.Must(table.Create("abcd", []byte("old")))
	node, orphan := parentOf(table), *table
	orphan.Path = "/missing/t"
	for _, refused := range []struct {
		op   registry.Op
		want error
	}{
		{table.Create("abcd", nil), registry.ErrNodeExists},
		{table.Create("new1", nil), registry.ErrNodeExists},
		{table.Set("abcd", nil, 0), registry.ErrBadVersion},
		{table.Delete("abcd", 0), registry.ErrBadVersion},
		{table.Check("abcd", 0), registry.ErrBadVersion},
		{table.Set("none", nil, registry.AnyVersion), registry.ErrNoNode},
		{table.Delete("abce", registry.AnyVersion), registry.ErrNoNode},
		{table.Check("none", registry.AnyVersion), registry.ErrNoNode},
		{orphan.Create("abcd", nil), registry.ErrNoNode},
		{table.Create("abc/d", nil), registry.ErrBadKey},
		{table.Create("abcd.", nil), registry.ErrBadKey},
		{table.Create("", nil), registry.ErrBadKey},
		{table.Create(strings.Repeat("z", registry.MaxKey+1), nil), registry.ErrBadKey},
		{registry.Check(node, 0), registry.ErrBadVersion},
	} {
		c.WantRefused(refused.want, 3, table.Create("new1", nil), registry.Set(node, nil, 0), table.Set("abcd", nil, 0),
			refused.op, table.Create("other", nil))
	}
	c.Want(node, "", 0)
	c.WantRow(table, "abcd", "old", 0)
	c.WantKeys(table, registry.Range{}, "abcd")
}

func tableLastsAsLongAsItsParent(t *testing.T, r registry.Registry, table *registry.Table) {
	a, b, parent := Connect(t, r), Connect(t, r), parentOf(table)
	a.Must(table.Create("abcd", nil))
	b.WantRefused(registry.ErrNotEmpty, 0, registry.Delete(parent, 0))
	b.Must(table.Delete("abcd", 0))
	b.deleteTree(parent)
	a.WantRefused(registry.ErrNoNode, 0, table.Create("abcd", nil))
	a.WantKeys(table, registry.Range{})

	b.Must(registry.Create(parent, nil), table.Create("abce", nil))
	a.Must(table.Delete("abce", 0))
	a.deleteTree(parent)
	b.Must(registry.Create(parent, nil), table.Create("abce", nil))
	b.WantKeys(table, registry.Range{}, "abce")
}

func concurrentWritersOfRowsAllSucceed(t *testing.T, r registry.Registry, table *registry.Table) {
	const writers, rounds = 6, 8
	c := Connect(t, r)
	c.Must(table.Create("zzzz", nil))
	var group sync.WaitGroup
	for writer := range writers {
		s := Connect(t, r)
		group.Go(func() {
			for round := range rounds {
				_, err := s.Commit(t.Context(), table.Create(fmt.Sprintf("%d00%d", round, writer), nil),
					table.Create(fmt.Sprintf("a0%d%d", round, writer), nil), table.Set("zzzz", nil, registry.AnyVersion))
				if err != nil {
					t.Errorf("writer %d: %v", writer, err)
				}
			}
		})
	}
	group.Wait()
	c.Must(table.Check("zzzz", writers*rounds))
	if count, err := c.Count(t.Context(), table, registry.Range{Before: "z"}); err != nil || count != 2*writers*rounds {
		t.Errorf("%d rows (%v)", count, err)
	}
}

func manyRowsAreReadTogether(t *testing.T, r registry.Registry, table *registry.Table) {
	c := Connect(t, r)
	keys, want := make([]string, 300), make([]*registry.Node, 300)
	var ops []registry.Op
	for i := range keys {
		keys[i] = fmt.Sprintf("%04d", i)
		switch i % 3 { // every third row is missing
		case 0:
			ops, want[i] = append(ops, table.Create(keys[i], nil)), &registry.Node{}
		case 1:
			want[i] = &registry.Node{Data: []byte(strings.Repeat("\x00\xff", i)), Version: 1}
			ops = append(ops, table.Create(keys[i], nil), table.Set(keys[i], want[i].Data, 0))
		}
	}
	c.Must(ops...)
	keys[299] = "not/a/key"
	for _, count := range []int{0, 1, 3, 300} {
		c.WantRows(table, keys[:count], want[:count])
	}
}

// WantRows checks what registry.Rows gives.
func (c *Client) WantRows(table *registry.Table, keys []string, want []*registry.Node) {
	c.t.Helper()
	got, err := registry.Rows(c.t.Context(), c.Session, table, keys)
	if err != nil || len(got) != len(want) {
		c.t.Fatalf("got %d rows of %d (%v)", len(got), len(want), err)
	}
	for i, row := range got {
		if (row == nil) != (want[i] == nil) || row != nil && (string(row.Data) != string(want[i].Data) || row.Version != want[i].Version) {
			c.t.Fatalf("%s is %.40v, want %.40v", keys[i], row, want[i])
		}
	}
}

func largestTransactionOfRowsFits(t *testing.T, r registry.Registry) {
	c, table := Connect(t, r), &registry.Table{Path: "/a/t", Levels: []int{4, 1, 1}}
	var keys []string
	c.Must(registry.Create("/checked", nil))
	ops := []registry.Op{registry.Check("/checked", 0)}
	for i := range 1000 {
		keys = append(keys, fmt.Sprintf("%04dabc", i))
		ops = append(ops, table.Create(keys[i], make([]byte, 730)))
	}
	ops[1].Data = make([]byte, 730+registry.MaxCommit-registry.Size(ops...))
	c.WantRefused(registry.ErrNoNode, 1, ops...)
	c.Must(registry.Create("/a", nil))
	c.Must(ops...)
	c.WantKeys(table, registry.Range{}, keys...)
	if _, err := c.Commit(t.Context(), append(ops, table.Create("onemore", nil))...); !errors.Is(err, registry.ErrTooLarge) {
		t.Errorf("past the limit: %v", err)
	}
}

func tablesDoNotMix(t *testing.T, r registry.Registry) {
	c := Connect(t, r)
	c.Must(registry.Create("/u", nil))
	tables := []*registry.Table{{Path: "/t"}, {Path: "/t0"}, {Path: "/t-"}, {Path: "/T"}, {Path: "/u/t"}, {Path: "/账单"}}
	for i, table := range tables {
		c.Must(table.Create("key", []byte(table.Path)), table.Create(fmt.Sprint(i), nil))
	}
	for i, table := range tables {
		c.WantKeys(table, registry.Range{}, fmt.Sprint(i), "key")
		c.WantRow(table, "key", table.Path, 0)
	}
}

func readsOfRowsEndWithTheSession(t *testing.T, r registry.Registry) {
	c, table := Connect(t, r), &registry.Table{Path: "/t"}
	wantAll := func(ctx context.Context, want error) {
		_, row := c.Row(ctx, table, "a")
		_, scan := c.Scan(ctx, table, registry.Range{}, 1)
		_, count := c.Count(ctx, table, registry.Range{})
		if !errors.Is(row, want) || !errors.Is(scan, want) || !errors.Is(count, want) {
			t.Errorf("got %v, %v and %v, want %v", row, scan, count, want)
		}
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	wantAll(cancelled, context.Canceled)
	c.Close()
	wantAll(t.Context(), registry.ErrSessionEnded)
}
