package sidecar

import (
	"context"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/dispatch"
	"github.com/shardcar/shardcar/internal/job"
)

// A task is one that this instance has in hand: it is about to be due, is due, or is running.
type task struct {
	*coord.StoredTask
	tracked
	stale  bool     // its row must be read again
	readAt job.Time // when that was last done
	ready  bool     // its run waits to be claimed

	doubtedAt time.Time // when news of it may first have been missed, since it was last read or checked

	refused   bool      // the last transaction that wrote it failed
	conflicts int       // in a row, because others had changed it
	restUntil time.Time // it is kept out of the rounds' transactions
}

func (t *task) record() *job.Record {
	if t.Value == nil {
		return &job.Record{}
	}
	return &t.Value.Record
}

// conflicted rests a task that others keep changing. A round is one transaction, so
// each conflict over this task would also undo the claims and answers of all the rest.
func (t *task) conflicted() {
	const rest = 100 * time.Millisecond
	t.conflicts++
	if t.conflicts > 1 {
		t.restUntil = time.Now().Add(rest)
	}
}

// idle reports whether the task only waits for its time or for a slot.
func (t *task) idle() bool {
	return t.call == nil && t.Value != nil && t.Value.Place.Section.IsDue() && !t.Value.HasEnded() && !t.elsewhere(t.record()) && !t.suspect()
}

// suspect reports whether the task may be what crashes its app. Such tasks run one
// at a time, so that those which only ran beside it are not lost along with it.
func (t *task) suspect() bool {
	const crashes = 2
	return t.Value != nil && t.Value.Run != nil && t.Value.Run.Crashes >= crashes
}

// tasks is the tasks that this instance has in hand. The rest wait in the index.
type tasks struct {
	list  []*task // in the order taken
	byRow map[string]*task
	calls map[*dispatch.Call]*task

	index  *coord.Index // that since is of
	plan   *job.Plan
	since  [job.Partitions]job.Time // when each came to be owned; zero if it is not
	failed map[int]string           // rows, by the item that the suspicion knows them as

	lastClaim job.Time
	perRound  int // how many tasks a round may write; zero if as many as fit
}

// resize makes rounds smaller after a conflict, and larger again after a success. Among
// hundreds of running tasks, some heartbeat would otherwise undo nearly every round.
func (ts *tasks) resize(written int, conflict bool) {
	const least = 4
	if conflict && written > least {
		ts.perRound = max(least, written/2)
	} else if !conflict && written >= ts.perRound {
		ts.perRound *= 2
	}
}

func (ts *tasks) any(match func(*tracked) bool) bool {
	return slices.ContainsFunc(ts.list, func(t *task) bool { return match(&t.tracked) })
}

func (ts *tasks) owns(t *task) bool { return ts.since[coord.Partition(t.Row)] != 0 }

// follow makes the index follow the partitions that are owned.
func (ts *tasks) follow(index *coord.Index, s *shards) {
	// Between two plans, another instance may have had a partition, and an owner writes no news.
	afresh := index != ts.index || s.plan != ts.plan
	for partition, before := range ts.since {
		since := job.Time(0)
		if sh := s.byItem[partition]; sh != nil && sh.owned {
			since = sh.since
		}
		if since != before || afresh {
			index.Own(partition, since != 0)
			ts.since[partition] = since
			ts.forget(func(t *task) bool { return coord.Partition(t.Row) == partition })
		}
	}
	ts.index, ts.plan = index, s.plan
}

// forget has some tasks read and decided afresh.
func (ts *tasks) forget(match func(*task) bool) {
	for _, t := range ts.list {
		if match(t) {
			t.stale = true
		}
	}
}

// add takes an entry of the index in hand.
func (ts *tasks) add(e coord.Entry) (isNew bool) {
	if t := ts.byRow[e.Row]; t != nil {
		t.stale = t.stale || t.Value == nil || t.Value.Place != e.Place
		return false
	}
	if ts.byRow == nil {
		ts.byRow, ts.calls = map[string]*task{}, map[*dispatch.Call]*task{}
	}
	t := &task{StoredTask: &coord.StoredTask{Row: e.Row}, stale: true}
	ts.list, ts.byRow[e.Row] = append(ts.list, t), t
	return true
}

// load reads the rows that are stale.
func (ts *tasks) load(ctx context.Context, view *coord.View, now job.Time) error {
	var rows []string
	for _, t := range ts.list {
		if t.stale {
			rows = append(rows, t.Row)
		}
	}
	read, err := view.Tasks().Read(ctx, rows...)
	if err != nil {
		return err
	}
	for _, stored := range read {
		t := ts.byRow[stored.Row]
		if !t.Same(stored) {
			t.changed()
			if t.refused {
				t.conflicted()
			}
		}
		t.refused, t.doubtedAt = false, time.Time{}
		t.StoredTask, t.stale, t.readAt, t.ready, t.wakeAt = stored, false, now, false, 0
	}
	return nil
}

// prune gives back to the index the tasks that are not due by the time given.
func (ts *tasks) prune(until job.Time, busy func(row string) bool) (some bool) {
	before := len(ts.list)
	ts.list = slices.DeleteFunc(ts.list, func(t *task) bool {
		switch {
		case t.call != nil || t.reporting || t.stale || busy(t.Row):
			return false
		case !ts.owns(t):
		case t.Damage != nil:
			return false
		case t.Value != nil:
			place := t.Value.Place
			if (place.Section.IsDue() || place.Section == job.FollowUps) && (place.At <= until || t.elsewhere(t.record())) {
				return false
			}
			ts.index.Return(coord.Entry{Place: place, Row: t.Row})
		}
		delete(ts.byRow, t.Row)
		return true
	})
	return len(ts.list) < before
}

// answered takes a call that the dispatcher has given back.
func (ts *tasks) answered(c *dispatch.Call, suspicion *job.Suspicion, now job.Time) {
	t := ts.calls[c]
	delete(ts.calls, c)
	if t == nil || t.call == nil || &t.call.Call != c {
		return
	}
	t.call.answered, t.wakeAt = true, 0
	if c.HungUp {
		return
	}
	named := c.Call
	named.Item = int(crc32.ChecksumIEEE([]byte(t.Row)) >> 1)
	suspicion.Answered(&named, t.call.run, &c.Answer, now)
	if suspicion.Follows(named.Item) {
		if ts.failed == nil {
			ts.failed = map[int]string{}
		}
		maps.DeleteFunc(ts.failed, func(item int, _ string) bool { return !suspicion.Follows(item) })
		ts.failed[named.Item] = t.Row
	}
}

// suspicionPoll is how often a suspected instance looks at what has become of the tasks that failed on it.
const suspicionPoll = 250 * time.Millisecond

// watched reads the records that the suspicion follows.
func (ts *tasks) watched(ctx context.Context, view *coord.View, items []int) (func(item int) *job.Record, error) {
	rows := make([]string, len(items))
	for i, item := range items {
		rows[i] = ts.failed[item]
	}
	read, err := view.Tasks().Read(ctx, rows...)
	return func(item int) *job.Record {
		if i := slices.Index(items, item); i >= 0 && read[i].Value != nil {
			return &read[i].Value.Record
		}
		return nil
	}, err
}

// pace says how the work on the owned partitions is getting on, and how much of it is in hand.
func (ts *tasks) pace(now job.Time) (pace job.Pace, inHand int) {
	pace.LastClaim = ts.lastClaim
	for _, t := range ts.list {
		if t.Value != nil && ts.owns(t) && t.Value.Place.At <= now {
			pace.Join(t.Value.Pace(now))
			if t.Value.Place.Section.IsDue() && !t.Value.HasEnded() {
				inHand++
			}
		}
	}
	return pace, inHand
}
