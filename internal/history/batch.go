package history

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// An Interval includes both its ends.
type Interval[T ~int64] struct {
	From T `json:"from"`
	To   T `json:"to"`
}

// A Period is an interval of time, mostly of fires.
type Period = Interval[job.Time]

// Point is the interval that has only v.
func Point[T ~int64](v T) Interval[T] { return Interval[T]{v, v} }

// Has reports whether v is in i.
func (i Interval[T]) Has(v T) bool { return i.From <= v && v <= i.To }

// Overlaps reports whether i and j have a value in common.
func (i Interval[T]) Overlaps(j Interval[T]) bool { return i.From <= j.To && j.From <= i.To }

// Join is the least interval that has both. The zero interval counts as empty.
func (i Interval[T]) Join(j Interval[T]) Interval[T] {
	if i.To == 0 || j.To == 0 {
		return cmp.Or(i, j)
	}
	return Interval[T]{min(i.From, j.From), max(i.To, j.To)}
}

// A Class begins a batch's name.
type Class string

// The classes. Ordinary batches are pruned before the others.
const (
	Ordinary Class = "o"
	Kept     Class = "k" // needs an operator, or came from one
)

// Traits say more about a batch. Their values are stored.
type Traits int64

// A batch has the first three traits, and Tasks, if any of its entries does. Pruning gives the others.
const (
	Repeats      Traits = 1 << iota // the run may have an earlier entry
	Alarming                        // somebody should be told
	Unsuccessful                    // no alarm, but the run holds a window or was asked for, and did not succeed
	Rewritten                       // its entries came from other batches
	Archived                        // and the archive had them all by then
	Retained                        // it holds incomplete fires, and outlasts all other batches
	Tasks                           // the run is a task's
)

// OfTasks reports whether a listing is that of a task job.
func OfTasks(batches []Batch) bool {
	return slices.ContainsFunc(batches, func(b Batch) bool { return b.Is(Tasks) })
}

// A Batch is what a node's name says about the entries inside.
type Batch struct {
	Name     string
	Class    Class
	Written  Period // by Entry.Recorded
	Fires    Period
	Triggers Interval[int64] // zero if no entry has one
	Traits   Traits
	Entries  int64
	Bytes    int64
}

// Is reports whether b has any of the traits.
func (b *Batch) Is(traits Traits) bool { return b.Traits&traits != 0 }

// Precedes reports whether b may hold an entry that one in later replaced.
func (b *Batch) Precedes(later *Batch) bool {
	return (b.Is(Repeats) || later.Is(Repeats)) && b.Fires.Overlaps(later.Fires) &&
		b.Written.From < later.Written.To && b.Name != later.Name
}

// numbers is the layout of a name between its class and its tag. Names are
// listed by the thousand, so they are in base 36, and intervals give their length.
func (b *Batch) numbers() [9]int64 {
	return [...]int64{
		int64(b.Written.From), int64(b.Written.To - b.Written.From),
		int64(b.Fires.From), int64(b.Fires.To - b.Fires.From),
		b.Triggers.From, b.Triggers.To - b.Triggers.From,
		int64(b.Traits), b.Entries, b.Bytes,
	}
}

func (b *Batch) nameWith(tag string) string {
	name := append(make([]byte, 0, 64), b.Class...)
	for _, n := range b.numbers() {
		name = strconv.AppendInt(append(name, '_'), n, 36)
	}
	return string(name) + "_" + tag
}

// ParseName reads a node's name, and reports whether it is that of a batch.
func ParseName(name string) (Batch, bool) {
	class, rest, _ := strings.Cut(name, "_")
	var n [9]int64
	for i := range n {
		field, after, found := strings.Cut(rest, "_")
		value, err := strconv.ParseInt(field, 36, 64)
		if !found || err != nil {
			return Batch{}, false
		}
		n[i], rest = value, after
	}
	return Batch{
		Name:     name,
		Class:    Class(class),
		Written:  Period{job.Time(n[0]), job.Time(n[0] + n[1])},
		Fires:    Period{job.Time(n[2]), job.Time(n[2] + n[3])},
		Triggers: Interval[int64]{n[4], n[4] + n[5]},
		Traits:   Traits(n[6]),
		Entries:  n[7],
		Bytes:    n[8],
	}, Class(class) == Ordinary || Class(class) == Kept
}

// Sort puts batches in the order of a listing: oldest first.
func Sort(batches []Batch) {
	slices.SortFunc(batches, func(a, b Batch) int {
		if a.Written.To != b.Written.To {
			return cmp.Compare(a.Written.To, b.Written.To)
		}
		return strings.Compare(a.Name, b.Name)
	})
}

// Chunks splits batches, in order, into groups of at most so many nodes and bytes. A larger batch goes alone.
func Chunks(batches []Batch, nodes int, bytes int64) (all [][]Batch) {
	for len(batches) > 0 {
		n, size := 1, batches[0].Bytes
		for ; n < min(len(batches), nodes) && size+batches[n].Bytes <= bytes; n++ {
			size += batches[n].Bytes
		}
		all, batches = append(all, batches[:n]), batches[n:]
	}
	return all
}

// A Store is one job's history in the registry.
type Store struct {
	Session registry.Session
	Dir     string
}

// List returns the batches, oldest first, and the names of any other children.
func (s Store) List(ctx context.Context, watch bool) (batches []Batch, others []string, err error) {
	names, err := s.Session.Children(ctx, s.Dir, watch)
	if err != nil {
		return nil, nil, fmt.Errorf("list %s: %w", s.Dir, err)
	}
	batches = make([]Batch, 0, len(names))
	for _, name := range names {
		if b, ok := ParseName(name); ok {
			batches = append(batches, b)
		} else {
			others = append(others, name)
		}
	}
	Sort(batches)
	slices.Sort(others)
	return batches, others, nil
}

// A Content is what reading a batch gave.
type Content struct {
	Entries []job.Entry
	Created int64
	Damage  error // names the node
}

// ErrPruned means that a batch was deleted or rewritten after it was listed.
var ErrPruned = errors.New("the history was pruned while it was being read")

// readsInFlight is how many batches are fetched at once.
const readsInFlight = 16

// Read fetches batches a few at a time. A node that is damaged is no error here.
func (s Store) Read(ctx context.Context, batches []Batch) ([]Content, error) {
	contents := make([]Content, len(batches))
	return contents, s.fetch(ctx, batches, func(i int, path string, node registry.Node, err error) {
		c := &contents[i]
		c.Created = node.Created
		if err == nil {
			err = json.Unmarshal(node.Data, &c.Entries)
		}
		if err = cmp.Or(err, Check(c.Entries)); err != nil {
			c.Entries, c.Damage = nil, fmt.Errorf("node %s cannot be read: %w", path, err)
		}
	})
}

// Each is Read for more than should be in memory at once. It calls use with one
// batch after another, for as long as that returns true.
func (s Store) Each(ctx context.Context, batches []Batch, use func(*Batch, *Content) bool) error {
	const mostBytes = 512 << 10
	for _, chunk := range Chunks(batches, 4*readsInFlight, mostBytes) {
		contents, err := s.Read(ctx, chunk)
		if err != nil {
			return err
		}
		for i := range contents {
			if !use(&chunk[i], &contents[i]) {
				return nil
			}
		}
	}
	return nil
}

// fetch calls got, from several goroutines, with each batch's node or with why it may not be read.
func (s Store) fetch(ctx context.Context, batches []Batch, got func(i int, path string, node registry.Node, err error)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readsInFlight)
	for i := range batches {
		path := s.Dir + "/" + batches[i].Name
		group.Go(func() error {
			node, err := s.Session.Get(ctx, path, false)
			switch {
			case errors.Is(err, registry.ErrNoNode):
				return ErrPruned
			case err != nil && !errors.Is(err, registry.ErrNoAuth):
				return fmt.Errorf("read %s: %w", path, err)
			}
			got(i, path, node, err)
			return nil
		})
	}
	return group.Wait()
}
