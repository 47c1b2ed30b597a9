package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// A listing is a job's history as far as names and the bookmark tell.
type listing struct {
	batches []history.Batch
	mark    history.Bookmark
	damage  []error
}

// withListing calls answer, and calls it again with a new listing if pruning gets in its way.
func withListing[T any](ctx context.Context, r Reader, answer func(listing) (T, error)) (result T, err error) {
	const tries = 10
	for range tries {
		var l listing
		var others []string
		if l.batches, others, err = r.List(ctx, false); err == nil {
			// Read after the batches, the bookmark accounts for all that they lack.
			l.mark, err = r.Bookmark(ctx)
		}
		if err != nil && !errors.Is(err, registry.ErrNoNode) {
			return result, err
		}
		if l.mark.Damage != nil {
			l.damage = append(l.damage, l.mark.Damage)
		}
		for _, name := range others {
			l.damage = append(l.damage, fmt.Errorf("node %s/%s cannot be read: it is not named as history is", r.Dir, name))
		}
		if result, err = answer(l); !errors.Is(err, history.ErrPruned) {
			return result, err
		}
	}
	return result, refuse(Unavailable, "%v; try again", err)
}

// A scan walks a job's fires in order, merging batches, the archive and the
// schedule. It reads nothing until that could matter to the next fire.
type scan struct {
	search
	listing
	reader    Reader
	read      func(context.Context, []history.Batch) ([]history.Content, error)
	schedules schedules
	left      history.Period // the part of within that is still to come

	wanted    []history.Batch // unread and may hold wanted entries, in the order met
	extra     []history.Batch // unread, and of use only to complete a fire
	readAhead int
	sources   []source

	unreadable []history.Batch
	horizon    job.Time       // the registry has all there is of later fires
	unloaded   history.Period // of the archive
	archiveErr error
}

// A source gives a scan some fires: those of an entry, a revision, a waiting trigger or a backfill.
type source struct {
	series
	entry     *job.Entry
	archived  bool // the entry came from the archive
	scheduled int  // the shard count of the revision
	asked     int  // the shard count of the trigger

	bounds history.Period
	next   job.Time // zero: the scan has passed them all
	stops  bool     // the scan stops at these fires
}

func (r Reader) scan(l listing, q search) *scan {
	s := &scan{search: q, listing: l, reader: r, read: r.Read, schedules: schedules{}, left: q.within, unloaded: q.within, readAhead: 1}
	s.horizon = max(l.mark.Pruned.To, l.mark.Foreign.To, beginning(l.batches))
	for _, b := range l.batches {
		switch {
		case !b.Fires.Overlaps(q.within):
		case q.mayWant(&b):
			s.wanted = append(s.wanted, b)
		default:
			s.extra = append(s.extra, b)
		}
	}
	slices.SortFunc(s.wanted, func(a, b history.Batch) int { return cmp.Compare(q.edge(a.Fires), q.edge(b.Fires)) * int(q.step()) })
	for _, src := range q.expected {
		src.bounds, src.stops = q.within, true
		s.add(src)
	}
	return s
}

// beginning is a time before these batches began. The archive may know of a life
// that the job had until then, before it was removed or ZooKeeper lost its data.
func beginning(batches []history.Batch) job.Time {
	first := history.EndOfTime
	for i := range batches {
		if b := &batches[i]; b.Is(history.Repeats) {
			first = min(first, b.Written.From) // a backfill's fires say nothing of when
		} else {
			first = min(first, b.Fires.From-1)
		}
	}
	return first
}

// each calls use with fire after fire, for as long as it returns true.
func (s *scan) each(ctx context.Context, use func(*fire) bool) error {
	for s.left.From <= s.left.To {
		if err := ctx.Err(); err != nil {
			return err
		}
		at := s.nearest()
		switch due := s.dueBatches(at); {
		case len(due) > 0:
			if err := s.addBatches(ctx, due); err != nil {
				return err
			}
		case s.consultArchive(ctx, at):
		case at == 0 || !use(s.take(at)):
			return nil
		}
	}
	return nil
}

// nearest is the next fire to stop at, going by what has been read.
func (s *scan) nearest() (at job.Time) {
	for i := range s.sources {
		if src := &s.sources[i]; src.stops && s.sooner(src.next, at) {
			at = src.next
		}
	}
	return at
}

// dueBatches takes some wanted batches that could come no later than at or, once
// there are none, the extra ones that cover it.
func (s *scan) dueBatches(at job.Time) (due []history.Batch) {
	const mostAhead = 64
	for len(s.wanted) > 0 && len(due) < s.readAhead && !s.sooner(at, s.edge(s.wanted[0].Fires)) {
		due, s.wanted = append(due, s.wanted[0]), s.wanted[1:]
	}
	if len(due) > 0 {
		s.readAhead = min(2*s.readAhead, mostAhead)
		return due
	}
	s.extra = slices.DeleteFunc(s.extra, func(b history.Batch) bool {
		if b.Fires.Has(at) {
			due = append(due, b)
		}
		return b.Fires.Has(at) || !b.Fires.Overlaps(s.left)
	})
	return due
}

func (s *scan) addBatches(ctx context.Context, batches []history.Batch) error {
	contents, err := s.read(ctx, batches)
	if err != nil {
		return err
	}
	for i, c := range contents {
		s.addEntries(c.Entries, source{bounds: s.left}, "node "+s.reader.Dir+"/"+batches[i].Name)
		if c.Damage != nil {
			s.damage, s.unreadable = append(s.damage, c.Damage), append(s.unreadable, batches[i])
			s.horizon = max(s.horizon, batches[i].Fires.To)
		}
	}
	return nil
}

func (s *scan) addEntries(entries []job.Entry, src source, where string) {
	for i := range entries {
		src.entry = &entries[i]
		if src.entry.Outcome == "" {
			continue
		}
		var err error
		if src.series, err = s.schedules.ofEntry(src.entry); err != nil {
			s.damage = append(s.damage, fmt.Errorf("in %s, %w", where, err))
			continue
		}
		src.stops = s.wants(src.entry)
		s.add(src)
	}
}

func (s *scan) add(src source) {
	s.advance(&src, s.edge(src.bounds))
	if src.next != 0 {
		s.sources = append(s.sources, src)
	}
}

// advance moves src to its first fire at or beyond t.
func (s *scan) advance(src *source, t job.Time) {
	if s.backward {
		src.next = src.atOrBefore(t)
	} else {
		src.next = src.atOrAfter(t)
	}
	if !src.bounds.Has(src.next) {
		src.next = 0
	}
}

// take collects all that is known of the fire at, and moves past it.
func (s *scan) take(at job.Time) *fire {
	f := &fire{at: at}
	for i := range s.sources {
		src := &s.sources[i]
		if s.sooner(src.next, at) {
			s.advance(src, at)
		}
		if src.next != at {
			continue
		}
		s.advance(src, at+s.step())
		switch {
		case src.asked > 0:
			f.asked = append(f.asked, src.asked)
		case src.entry == nil:
			f.scheduled = max(f.scheduled, src.scheduled)
		case s.trusts(at, src):
			f.entries = append(f.entries, src.entry)
			if !src.archived {
				f.stored = append(f.stored, src.entry)
			}
		}
	}
	s.sources = slices.DeleteFunc(s.sources, func(src source) bool { return src.next == 0 })
	s.left = s.beyond(s.left, at)
	slices.SortStableFunc(f.entries, func(a, b *job.Entry) int { return cmp.Compare(a.Recorded, b.Recorded) })
	return f
}

// trusts reports whether no entry that is out of sight could overrule src's at this fire.
func (s *scan) trusts(at job.Time, src *source) bool {
	e := src.entry
	switch {
	case e.Outcome == job.Succeeded:
		return true // believing in a success runs nothing twice
	case history.IsUnsent(e) && e.Trigger != 0 && e.Source != job.FromManual && (s.lostAsked(at) || s.mark.Pruned.Has(at) && !s.hasArchive()):
		return false // a backfill that was called off says nothing of a success before it
	case src.archived && doubted(&s.mark, at, e):
		return false
	}
	return !slices.ContainsFunc(s.unreadable, func(b history.Batch) bool {
		return b.Fires.Has(at) && e.Recorded < b.Written.To && (b.Is(history.Repeats) || e.Held)
	})
}

// doubted reports whether an entry of the archive may have been replaced by one that the archive never got.
func doubted(mark *history.Bookmark, at job.Time, e *job.Entry) bool {
	return slices.ContainsFunc(mark.Doubts, func(d history.Mark) bool { return d.Has(at) && e.Recorded < d.Written })
}

// hides reports whether the entries behind a mark are nowhere to be read now.
func (s *scan) hides(m history.Mark) bool { return !m.Archived || !s.hasArchive() }

// lostAsked reports whether the fire may have had entries, outside the schedule, that cannot be read now.
func (s *scan) lostAsked(at job.Time) bool {
	return slices.ContainsFunc(s.mark.Asked, func(m history.Mark) bool { return m.Has(at) && s.hides(m) }) ||
		slices.ContainsFunc(s.unreadable, func(b history.Batch) bool { return b.Fires.Has(at) })
}

// warning says what the scan could not see.
func (s *scan) warning() string { return describe(s.damage, s.archiveErr) }

func joinNotes(notes ...string) string {
	return strings.Join(slices.DeleteFunc(notes, func(n string) bool { return n == "" }), "; ")
}

func describe(damage []error, archiveErr error) string {
	const named = 3
	var parts []string
	for _, err := range damage[:min(named, len(damage))] {
		parts = append(parts, err.Error())
	}
	if more := len(damage) - named; more > 0 {
		parts = append(parts, fmt.Sprintf("nor can %d more", more))
	}
	if archiveErr != nil {
		parts = append(parts, archiveErr.Error())
	}
	return strings.Join(parts, "; ")
}
