package coord

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// followed is the sections that a partition's owner works off.
var followed = [...]job.Section{job.FollowUps, "1", "2", "3", "4", "5", job.EndedWell, job.EndedBadly}

// A lane is read in pages that grow while it is being worked off, so that a lane
// with nothing due costs one key of memory.
const (
	pageGrowth = 8
	maxPage    = 512
	minKept    = 64
)

// An Entry is a row of the index.
type Entry struct {
	job.Place
	Row string
}

const lanePrefixLength = 2

func lanePrefix(partition int, section job.Section) string {
	return digits[partition:partition+1] + string(section)
}

func (e Entry) key() string {
	return lanePrefix(Partition(e.Row), e.Section) + formatTime(e.At) + e.Row
}

func isEntry(key string) bool {
	return len(key) > lanePrefixLength+timeLength && IsRow(key[lanePrefixLength+timeLength:])
}

func parseEntry(key string) Entry {
	const row = lanePrefixLength + timeLength
	return Entry{job.Place{Section: job.Section(key[1:lanePrefixLength]), At: parseTime(key[lanePrefixLength:row])}, key[row:]}
}

// An Index is the head of the index of the partitions that an instance owns. Its
// entries are hints: the task's own row says where it stands.
type Index struct {
	v          *View
	partitions [job.Partitions]*partition // nil if not owned

	later, changed feed
	rescanAll      time.Time // when laterNews is acted on; zero if there is none
	rescanAfter    time.Time // keeps rescans to a part of the time
}

type partition struct {
	number int
	feed   feed
	missed bool // news, so its lanes must be scanned again
	lanes  [len(followed)]lane
}

// A lane is one section of one partition. Every row up to bound is in keys, or has been taken.
type lane struct {
	prefix   string
	keys     []string
	bound    string
	complete bool // there is no bound
	page     int
}

func (l *lane) reset() { *l = lane{prefix: l.prefix, bound: l.prefix, page: max(1, l.page/pageGrowth)} }

func (l *lane) starved() bool { return len(l.keys) == 0 && !l.complete }

func (l *lane) insert(key string) {
	i, found := slices.BinarySearch(l.keys, key)
	if found || (!l.complete && key > l.bound) {
		return
	}
	l.keys = slices.Insert(l.keys, i, key)
	if limit := max(minKept, l.page); len(l.keys) > 2*limit {
		l.keys = slices.Clone(l.keys[:limit])
		l.bound, l.complete = l.keys[limit-1], false
	}
}

func (l *lane) fill(ctx context.Context, v *View) error {
	for l.starved() {
		keys, err := v.conn.Scan(ctx, &v.tables.index, registry.Range{After: l.bound, Before: registry.Prefix(l.prefix).Before}, l.page)
		if err != nil {
			return fmt.Errorf("scan %s: %w", v.tables.index.Path, err)
		}
		if l.complete = len(keys) < l.page; !l.complete {
			l.bound, l.page = keys[len(keys)-1], min(l.page*pageGrowth, maxPage)
		}
		l.keys = slices.DeleteFunc(keys, func(key string) bool { return !isEntry(key) })
	}
	return nil
}

// Own follows a partition from its start, or stops following it.
func (x *Index) Own(number int, owned bool) {
	x.partitions[number] = nil
	if owned {
		p := &partition{number: number}
		for i, section := range followed {
			p.lanes[i].prefix = lanePrefix(number, section)
			p.lanes[i].reset()
		}
		x.partitions[number] = p
	}
}

// forget marks a node of news as needing a read.
func (x *Index) forget(node string) {
	switch number, err := strconv.Atoi(node); {
	case node == everything:
		x.later.fresh, x.changed.fresh = false, false
		for _, p := range x.partitions {
			if p != nil {
				p.feed.fresh = false
			}
		}
	case node == laterNews:
		x.later.fresh = false
	case node == changedNews:
		x.changed.fresh = false
	case err == nil && number >= 0 && number < job.Partitions && x.partitions[number] != nil:
		x.partitions[number].feed.fresh = false
	}
}

// Changes is what a Refresh has heard.
type Changes struct {
	Any  bool     // some task has been added or changed
	Rows []string // of tasks that others have changed
	All  bool     // and any other may have been
	// Again is how soon another Refresh is needed, if no event comes. It is zero if none is.
	Again time.Duration
}

// Refresh reads the news, and the heads of the lanes. The Changes count even beside an error.
func (x *Index) Refresh(ctx context.Context) (c Changes, err error) {
	if !x.changed.fresh {
		if c.Rows, c.All, err = x.changed.read(ctx, x.v, changedNews); err != nil {
			return c, err
		}
		c.Any = c.All || len(c.Rows) > 0
	}
	// While a rescan is waiting, more news of this kind would add nothing.
	all := !x.rescanAll.IsZero() && time.Until(x.rescanAll) <= 0
	if !x.later.fresh && (x.rescanAll.IsZero() || all) {
		known := x.later.known
		_, missed, err := x.later.read(ctx, x.v, laterNews)
		if err != nil {
			return c, err
		}
		if missed && known && x.rescanAll.IsZero() {
			x.rescanAll = time.Now().Add(laterDelay)
		}
	}
	var stale []*partition
	for _, p := range x.partitions {
		if p != nil && !p.feed.fresh {
			stale = append(stale, p)
		}
	}
	if err := readEach(stale, func(p *partition) error { return p.hear(ctx, x.v) }); err != nil {
		return c, err
	}
	start := time.Now()
	rescanned := x.rescan(all, &c)
	c.Any = c.Any || rescanned || len(stale) > 0
	err = x.fill(ctx)
	if rescanned {
		x.rescanAfter = time.Now().Add(min(3*time.Since(start), time.Second))
	}
	return c, err
}

func (p *partition) hear(ctx context.Context, v *View) error {
	known := p.feed.known
	keys, missed, err := p.feed.read(ctx, v, strconv.Itoa(p.number))
	p.missed = p.missed || (missed && known)
	for _, key := range keys {
		if known && isEntry(key) {
			p.insert(key)
		}
	}
	return err
}

func (p *partition) insert(key string) {
	for i := range p.lanes {
		if l := &p.lanes[i]; l.prefix == key[:lanePrefixLength] {
			l.insert(key)
		}
	}
}

// rescan empties the lanes that may lack a row, if it is time to, and reports whether it did.
func (x *Index) rescan(all bool, c *Changes) (some bool) {
	if all {
		x.rescanAll = time.Time{}
	} else if !x.rescanAll.IsZero() {
		c.Again = max(time.Until(x.rescanAll), time.Millisecond)
	}
	rest := time.Until(x.rescanAfter)
	for _, p := range x.partitions {
		switch {
		case p == nil || (!all && !p.missed):
		case !all && rest > 0:
			c.Again = rest
		default:
			for i, section := range followed {
				if all || section.IsDue() || section == job.FollowUps {
					p.lanes[i].reset()
				}
			}
			p.missed, some = false, true
		}
	}
	return some
}

func (x *Index) fill(ctx context.Context) error {
	var starved []*lane
	for _, p := range x.partitions {
		for i := 0; p != nil && i < len(p.lanes); i++ {
			if p.lanes[i].starved() {
				starved = append(starved, &p.lanes[i])
			}
		}
	}
	return readEach(starved, func(l *lane) error { return l.fill(ctx, x.v) })
}

// Return puts back a task that was taken, at its present place.
func (x *Index) Return(e Entry) {
	if p := x.partitions[Partition(e.Row)]; p != nil && e.Section != "" {
		p.insert(e.key())
	}
}

// first is the lane of a section whose head is the oldest, or nil if all are empty.
func (x *Index) first(section job.Section) (first *lane) {
	i := slices.Index(followed[:], section)
	for _, p := range x.partitions {
		if p != nil && len(p.lanes[i].keys) > 0 && (first == nil || p.lanes[i].keys[0][lanePrefixLength:] < first.keys[0][lanePrefixLength:]) {
			first = &p.lanes[i]
		}
	}
	return first
}

// Head is the time of a section's oldest entry, or Never.
func (x *Index) Head(section job.Section) job.Time {
	if l := x.first(section); l != nil {
		return parseEntry(l.keys[0]).At
	}
	return job.Never
}

// Take removes a section's oldest entry, if its time is until or before. The entry counts even beside an error.
func (x *Index) Take(ctx context.Context, section job.Section, until job.Time) (e Entry, ok bool, err error) {
	l := x.first(section)
	if l == nil {
		return e, false, nil
	}
	if e = parseEntry(l.keys[0]); e.At > until {
		return e, false, nil
	}
	l.keys = l.keys[1:]
	return e, true, l.fill(ctx, x.v)
}

// Backlog returns a function that counts the tasks which are due and have not been
// taken. Counting can be slow, so that function may be called on another goroutine.
func (x *Index) Backlog(now job.Time) func(context.Context) (int, error) {
	var lanes []*laneCount
	for _, p := range x.partitions {
		for i, section := range followed {
			if p != nil && section.IsDue() && len(p.lanes[i].keys) > 0 && parseEntry(p.lanes[i].keys[0]).At <= now {
				lanes = append(lanes, &laneCount{due: registry.Range{After: p.lanes[i].keys[0], Before: p.lanes[i].prefix + formatTime(now+1)}})
			}
		}
	}
	return func(ctx context.Context) (int, error) {
		err := readEach(lanes, func(l *laneCount) (err error) {
			l.n, err = x.v.conn.Count(ctx, &x.v.tables.index, l.due)
			return err
		})
		total := 0
		for _, l := range lanes {
			total += 1 + l.n
		}
		return total, err
	}
}

type laneCount struct {
	due registry.Range
	n   int
}
