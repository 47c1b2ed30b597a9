package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/job"
)

// TaskRuns returns a page of a task job's ended runs, the last to end first. Their
// fires would give no useful order: many are equal, and some are years away.
// A run's newest entry stands, and a range of skipped fires is one row.
func (r Reader) TaskRuns(ctx context.Context, q Filter) (Page[*Run], error) {
	find := history.TaskSearch{
		Namespace: r.Namespace, Job: r.Job, Fires: between(q.From, q.To), Key: q.Key, Outcome: q.Outcome,
		Before: history.Place{Ended: history.EndOfTime}, Limit: max(q.Limit, 1) + 1,
	}
	if q.Cursor != "" {
		ended, id, ok := parseTaskCursor(q.Cursor)
		find.Before = history.Place{Ended: ended, RunID: id}
		if !ok {
			return Page[*Run]{}, badCursor(q.Cursor)
		}
	}
	if !q.Shards.Selects(0) {
		return Page[*Run]{}, nil
	}
	return withListing(ctx, r, func(l listing) (page Page[*Run], err error) {
		s := &taskScan{TaskSearch: find, listing: l, reader: r}
		if s.index, err = r.TaskIndex(ctx, l.batches); err != nil {
			return page, err
		}
		if err := s.searchRegistry(ctx); err != nil {
			return page, err
		}
		s.searchArchive(ctx)
		if len(s.found) == s.Limit {
			s.found = s.found[:s.Limit-1]
			last := s.found[len(s.found)-1]
			page.Next = taskCursor(last.Recorded, last.RunID)
		}
		for _, e := range s.found {
			page.Rows = append(page.Rows, &Run{Fire: e.Fire, Key: Key{Count: 1}, Standing: e})
		}
		err = s.addEarlier(ctx, page.Rows)
		page.Warning = describe(s.damage, s.archiveErr)
		if page.Next == "" && r.Archive == nil && l.mark.Pruned.Overlaps(find.Fires) {
			page.Warning = joinNotes(page.Warning, describePruned(&l.mark))
		}
		return page, err
	})
}

func describePruned(mark *history.Bookmark) string {
	return fmt.Sprintf("runs that ended up to %s have been pruned from the registry, apart from gaps", mark.Ended)
}

func taskCursor(at job.Time, runID string) string { return fmt.Sprint(int64(at), "_", runID) }

func parseTaskCursor(text string) (_ job.Time, runID string, ok bool) {
	number, runID, _ := strings.Cut(text, "_")
	at, err := strconv.ParseInt(number, 10, 64)
	id, errID := uuid.Parse(runID)
	return job.Time(at), runID, err == nil && errID == nil && id.String() == runID
}

// A taskScan gathers the newest entries that a search selects, and holds few others at a time.
type taskScan struct {
	history.TaskSearch
	listing
	reader     Reader
	index      *TaskIndex
	found      []*job.Entry // newest first, once trimmed
	archiveErr error
}

// offer takes a copy of e, if it stands and may belong to the page.
func (s *taskScan) offer(e *job.Entry) {
	if s.Selects(e) && !s.index.replaced(e) {
		s.found = append(s.found, new(*e))
	}
}

// trim drops what cannot belong to the page, and the archive's copies of entries that the registry has.
func (s *taskScan) trim() {
	slices.SortStableFunc(s.found, func(a, b *job.Entry) int { return history.PlaceOf(b).Compare(history.PlaceOf(a)) })
	s.found = slices.CompactFunc(s.found, func(a, b *job.Entry) bool { return history.PlaceOf(a) == history.PlaceOf(b) })
	s.found = slices.Delete(s.found, min(s.Limit, len(s.found)), len(s.found))
}

// needs reports whether an entry that ended at this time could still belong to the page.
func (s *taskScan) needs(ended job.Time) bool {
	return len(s.found) < s.Limit || ended >= s.found[s.Limit-1].Recorded
}

func (s *taskScan) searchRegistry(ctx context.Context) error {
	wanted := slices.DeleteFunc(slices.Clone(s.batches), func(b history.Batch) bool {
		return b.Written.From > s.Before.Ended || !b.Fires.Overlaps(s.Fires) || b.Class == history.Ordinary && s.Outcome.IsFailure()
	})
	// One key seldom fills a page, so all must be read, and first what pruning takes next.
	if s.Key == "" {
		slices.Reverse(wanted)
	}
	return s.reader.Each(ctx, wanted, func(b *history.Batch, c *history.Content) bool {
		if !s.needs(b.Written.To) {
			return s.Key != ""
		}
		if c.Damage != nil {
			s.damage, s.mark.Ended = append(s.damage, c.Damage), max(s.mark.Ended, b.Written.To)
		}
		before := len(s.found)
		for i := range c.Entries {
			s.offer(&c.Entries[i])
		}
		if len(s.found) > before && len(s.found) >= s.Limit {
			s.trim()
		}
		return true
	})
}

// searchArchive adds what the registry may lack: the entries that were pruned, and
// those from before its history began.
func (s *taskScan) searchArchive(ctx context.Context) {
	horizon := history.EndOfTime
	for i := range s.batches {
		horizon = min(horizon, s.batches[i].Written.From-1)
	}
	horizon = max(horizon, s.mark.Ended)
	if s.mark.Foreign.To != 0 {
		horizon = history.EndOfTime
	}
	ctx, cancel := context.WithTimeout(ctx, archivePatience)
	defer cancel()
	find := s.TaskSearch
	if horizon < find.Before.Ended {
		find.Before = history.Place{Ended: horizon + 1}
	}
	for s.trim(); s.reader.Archive != nil && s.needs(find.Before.Ended); s.trim() {
		entries, err := s.reader.Archive.Tasks(ctx, find)
		if err != nil {
			s.archiveErr = unreadArchive(err)
			return
		}
		for i := range entries {
			if e := &entries[i]; e.Outcome == job.Succeeded || !doubted(&s.mark, e.Fire, e) {
				s.offer(e)
			}
		}
		if len(entries) < find.Limit {
			s.trim()
			return
		}
		find.Before = history.PlaceOf(&entries[len(entries)-1])
	}
}

// addEarlier gives each run the entries that its standing one replaced.
func (s *taskScan) addEarlier(ctx context.Context, rows []*Run) error {
	repeated := map[TaskID]*Run{}
	var firstNotKept []job.Entry // their first outcome is in no kept batch
	for _, run := range rows {
		if e := run.Standing; history.MayRepeat(e) {
			repeated[IDOf(e)] = run
			if kept := s.index.runs[IDOf(e)]; len(kept) == 0 || !kept[0].first {
				firstNotKept = append(firstNotKept, job.Entry{Fire: e.Fire, RunID: e.RunID, Recorded: e.Recorded})
			}
		}
	}
	if len(repeated) == 0 {
		return nil
	}
	add := func(entries []job.Entry) {
		for i := range entries {
			e := &entries[i]
			if run := repeated[IDOf(e)]; run != nil && e.Outcome != "" && e.Recorded < run.Standing.Recorded {
				if at, known := slices.BinarySearchFunc(run.Earlier, e, func(a, b *job.Entry) int { return cmp.Compare(a.Recorded, b.Recorded) }); !known {
					run.Earlier = slices.Insert(run.Earlier, at, new(*e))
				}
			}
		}
	}
	holders := slices.DeleteFunc(slices.Clone(s.batches), func(b history.Batch) bool {
		if b.Class == history.Kept {
			return !slices.ContainsFunc(s.index.batches[b.Name], func(e summary) bool { return repeated[e.TaskID] != nil })
		}
		return !slices.ContainsFunc(firstNotKept, func(e job.Entry) bool { return b.Written.From < e.Recorded && b.Fires.Overlaps(history.FiresOf(&e)) })
	})
	err := s.reader.Each(ctx, holders, func(_ *history.Batch, c *history.Content) bool {
		add(c.Entries)
		return true
	})
	if err == nil && len(firstNotKept) > 0 && s.reader.Archive != nil && s.archiveErr == nil {
		ctx, cancel := context.WithTimeout(ctx, archivePatience)
		defer cancel()
		entries, err := s.reader.Archive.EntriesOf(ctx, s.Namespace, s.Job, firstNotKept)
		add(entries)
		if err != nil {
			s.archiveErr = unreadArchive(err)
		}
	}
	return err
}
