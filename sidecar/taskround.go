package sidecar

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/dispatch"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/source"
)

const (
	// readAhead is how long before its time a task is read.
	readAhead = 200 * time.Millisecond
	// maxInHand bounds the bytes of the tasks in hand, beyond those that fill the slots.
	maxInHand = 16 << 20
	// maxIdle bounds the tasks that are read to wait for a slot, since answers wait while they are read.
	maxIdle      = 1024
	tasksAtOnce  = 128
	maxFollowUps = 1024 // tasks in hand that owe one
	// rowPoll is how often the row of a run that is under way elsewhere is read.
	rowPoll = time.Second
	// A large row of a 202 run is read less often. After missed news, which is common
	// while many tasks end, it is left for as long to the next heartbeat, which checks it.
	largeRow     = 2 << 10
	largeRowWait = 15 * time.Second
	// longestTaskWait bounds the harm of a clock that steps.
	longestTaskWait = 5 * time.Second
)

// A taskRound is a round of a task job. It takes from the index what is due and
// has room, and decides about each task as a round does about a shard.
type taskRound struct {
	*round
	*tasks
	written map[*task]*coord.StoredTask
}

func (rd *taskRound) play(ctx context.Context) error {
	r, view := rd.r, rd.m.View
	rd.follow(view.Index, &r.shards)
	for _, sh := range r.shards.list {
		sh.seen = view.Records.Get(sh.item)
	}
	rd.wakeBy(rd.Now.Add(longestTaskWait))
	if err := rd.refresh(ctx); err != nil {
		return err
	}
	load, adopted := dispatch.Load{OtherJobs: int(r.jobCount.Load()) - 1}, 0
	var ready []*task
	var err, damage error
	for _, t := range rd.list {
		err, damage = cmp.Or(err, rd.decide(ctx, t)), cmp.Or(damage, t.Damage)
		if t.usesSlot() {
			load.Outstanding++
		} else if rd.owns(t) && t.adopted(t.record()) {
			adopted++
		}
		if t.ready {
			ready = append(ready, t)
		}
	}
	rd.startFollowUps(ctx)
	if !rd.Control.Paused(job.GateItem) {
		load.Ready = len(ready)
	}
	room, errRoom := rd.room(ctx, load, adopted)
	if rd.mayOwn && load.Ready > 0 {
		rd.claim(ready, load.Outstanding, room)
	}
	forgotten, errForget := r.retention.forget(ctx, rd)
	errCommit := rd.commitTasks(ctx)
	r.retention.settle(rd.index, forgotten, errCommit)
	if rd.prune(rd.Now.Add(readAhead), r.followUps.busy) {
		r.wake() // there may be room for others
	}
	return errors.Join(err, errRoom, errForget, errCommit, damage)
}

// refresh hears the news, takes tasks from the index, and reads their rows.
func (rd *taskRound) refresh(ctx context.Context) error {
	changes, err := rd.index.Refresh(ctx)
	rd.r.retention.changed = rd.r.retention.changed || changes.Any
	if changes.Again > 0 {
		rd.wakeBy(rd.Now.Add(changes.Again) + 1)
	}
	for _, row := range changes.Rows {
		if t := rd.byRow[row]; t != nil {
			t.stale = true
		}
	}
	rd.forget(func(t *task) bool { return rd.needsRead(t, changes.All) })
	for taken := 1; taken > 0 && err == nil; {
		if err = rd.load(ctx, rd.m.View, rd.Now); err == nil {
			taken, err = rd.take(ctx)
		}
	}
	return err
}

// needsRead reports whether a task's row is to be read again. missedNews says that any row may have changed.
func (rd *taskRound) needsRead(t *task, missedNews bool) bool {
	poll, rec := rowPoll, t.record()
	if !t.elsewhere(rec) && t.Damage == nil {
		return missedNews
	} else if rec.Run != nil && rec.Run.Heartbeat > 0 {
		if t.Size() >= largeRow && rec.Run.State == job.Reporting {
			poll = largeRowWait
		}
		poll = min(poll, rec.Run.Heartbeat.D()/4)
	}
	rd.wakeBy(max(t.readAt, rd.Now).Add(poll))
	checked, covered := time.Time{}, false
	if t.Damage == nil {
		checked, covered = rd.r.pulses.covers(t.StoredTask)
	}
	if covered && checked.After(t.doubtedAt) {
		t.doubtedAt = time.Time{}
	}
	if missedNews && t.doubtedAt.IsZero() {
		t.doubtedAt = time.Now()
	}
	doubted := !t.doubtedAt.IsZero()
	if covered {
		return doubted && (t.Size() < largeRow || time.Since(t.doubtedAt) >= largeRowWait)
	}
	return doubted || rd.Now.Sub(t.readAt).Abs() >= poll
}

// take takes from the index what there is room for. Each priority has room of its
// own, so a more urgent task is in hand before the next slot is free.
func (rd *taskRound) take(ctx context.Context) (taken int, err error) {
	var idle, due [job.LastPriority + 1]int
	var newest [job.LastPriority + 1]job.Time
	bytes, busy, following, suspects := 0, 0, 0, 0
	for _, t := range rd.list {
		bytes += t.Size()
		switch {
		case t.idle():
			p := t.Value.Spec.Priority
			idle[p], newest[p] = idle[p]+1, max(newest[p], t.Value.Place.At)
			if t.Value.Place.At <= rd.Now {
				due[p]++
			}
		case t.usesSlot():
			busy++
		case t.suspect():
			suspects++
		case t.Value != nil && (t.Value.Place.Section == job.FollowUps || t.Value.HasEnded()):
			following++
		}
	}
	from := func(section job.Section, n int, until job.Time) (got int) {
		for err == nil && got < n && taken < tasksAtOnce {
			e, ok, errTake := rd.index.Take(ctx, section, until)
			err = errTake
			if !ok {
				break
			}
			if rd.add(e) {
				got, taken = got+1, taken+1
			}
		}
		return got
	}
	if following < maxFollowUps && (bytes < 2*maxInHand || following == 0) {
		from(job.FollowUps, maxFollowUps-following, rd.Now)
		rd.wakeBy(max(rd.index.Head(job.FollowUps), rd.Now+1))
	}
	want, until := min(max(rd.r.dispatcher.Limit(), rd.Plan.Policy.Concurrency), maxIdle), rd.Now.Add(readAhead)
	if bytes > maxInHand || following >= 2*maxFollowUps {
		want = min(want, max(1, rd.Plan.Policy.Concurrency-busy))
	}
	if suspects >= maxFollowUps || (suspects > 0 && bytes > 2*maxInHand) {
		want = 0
	}
	for p := job.FirstPriority; p <= job.LastPriority && want > 0; p++ {
		section, room := job.SectionOf(p), want-idle[p]
		if room > 0 {
			got := from(section, room, rd.Now)
			due[p], room = due[p]+got, room-got-from(section, room-got, until)
		} else if -room < tasksAtOnce && bytes < 2*maxInHand {
			from(section, 1, newest[p]-1) // one that is older than those in hand
		}
		if head := rd.index.Head(section); room > 0 && head != job.Never {
			rd.wakeBy(max(head.Add(-readAhead), rd.Now+1))
		}
		want -= due[p] // those that are only about to be due leave the slots to the rest
	}
	// Running tasks stand first in their section. They are taken whatever the room, since their holder may be gone.
	for p := job.FirstPriority; p <= job.LastPriority && suspects < maxFollowUps && bytes < 2*maxInHand; p++ {
		if idle[p]+due[p] == 0 {
			from(job.SectionOf(p), 1, rd.Now)
		}
	}
	if rd.anyStale() {
		taken++
	}
	return taken, err
}

func (rd *taskRound) anyStale() bool {
	return slices.ContainsFunc(rd.list, func(t *task) bool { return t.stale })
}

// decide carries out the next decision about one task.
func (rd *taskRound) decide(ctx context.Context, t *task) error {
	r, rec := rd.r, t.record()
	t.reporting = reportsHere(rd.m, rec)
	switch {
	case t.Damage != nil, t.ready, t.Value == nil && t.call == nil:
		return nil // an answer keeps until the row is repaired
	case t.wakeAt > rd.Now && !t.elsewhere(rec):
		rd.wakeBy(t.wakeAt)
		return nil
	case rd.full():
		r.wake()
		return nil
	}
	local, err := rd.local(ctx, &t.tracked, rec, rd.owns(t), rd.since[coord.Partition(t.Row)])
	if err != nil {
		return err
	}
	m, effect := rd.For(cmp.Or(t.Value, &job.Task{})).Decide(0, rec, &local, source.Task{})
	if rest := time.Until(t.restUntil); rest > 0 && (effect == job.Settle || effect == job.Own || effect == job.Claim) {
		m.Wake, effect = rd.Now.Add(rest)+1, job.Rest
	}
	t.wakeAt = m.Wake
	switch effect {
	case job.Rest:
		rd.wakeBy(m.Wake)
	case job.Settle, job.Own:
		rd.put(t, &m)
		rd.stored(&t.tracked, &m)
	case job.Claim:
		t.ready = true
	case job.HangUp:
		r.dispatcher.HangUp(&t.call.Call)
	case job.Recall:
		r.dispatcher.RecallOne(&t.call.Call)
		t.wakeAt = 0
		r.wake()
	case job.Release:
		t.call, t.wakeAt = nil, 0
		return rd.decide(ctx, t)
	}
	return nil
}

// full reports whether the round should write no more tasks.
func (rd *taskRound) full() bool {
	return rd.tx.Full() || (rd.perRound > 0 && len(rd.written) >= rd.perRound)
}

func (rd *taskRound) put(t *task, m *job.Move) {
	if rd.owns(t) && rd.mayOwn {
		rd.written[t] = rd.tx.OwnTask(t.StoredTask, m)
	} else {
		rd.written[t] = rd.tx.PutTask(t.StoredTask, m)
	}
}

// claim fills the room with the tasks that are due, by priority and then by age,
// and then with those that are about to be.
func (rd *taskRound) claim(ready []*task, outstanding, room int) {
	r := rd.r
	early := func(t *task) job.Time { return max(t.Value.Place.At, rd.Now) }
	slices.SortStableFunc(ready, func(a, b *task) int {
		return cmp.Or(cmp.Compare(early(a), early(b)), a.Value.Place.Compare(b.Value.Place))
	})
	limit := r.dispatcher.Limit()
	suspectRuns := slices.ContainsFunc(rd.list, func(t *task) bool { return t.suspect() && t.usesSlot() })
	for _, t := range ready {
		switch {
		case rd.Plan.Policy.Rate.Calls > 0 && len(rd.claims) >= room, outstanding >= limit && outstanding-r.dispatcher.Behind(t.Value.Spec.Priority) >= limit:
			return
		case rd.full():
			r.wake()
			return
		case t.suspect() && suspectRuns:
			continue
		}
		m := rd.For(t.Value).Next(0, t.record(), rd.since[coord.Partition(t.Row)], source.Task{})
		t.ready, t.wakeAt = false, 0
		if !m.Ready || !rd.owns(t) {
			r.wake()
			continue
		}
		rd.claimRun(&t.tracked, &m, job.Address{Row: t.Row})
		rd.put(t, &m)
		rd.calls[&t.call.Call], rd.lastClaim = t, rd.Now
		outstanding, suspectRuns = outstanding+1, suspectRuns || t.suspect()
	}
}

// startFollowUps starts those that the owned tasks owe. Children of one run are delivered together.
func (rd *taskRound) startFollowUps(ctx context.Context) {
	f := &rd.r.followUps
	var parents []string
	ended := map[string][]*coord.StoredTask{}
	for _, t := range rd.list {
		if t.Value == nil || t.call != nil && t.Value.Cancelling == "" || rd.written[t] != nil || !rd.owns(t) || !rd.mayOwn || f.busy(t.Row) {
			continue
		}
		switch kind, at := t.Value.FollowUp(); {
		case at > rd.Now:
			rd.wakeBy(at)
		case kind != job.Deliver:
			f.start(ctx, rd.m.Session, job.Address{Row: t.Row})
		default:
			id := t.Value.ParentID()
			ended[id] = append(ended[id], t.StoredTask)
			if len(ended[id]) == 1 {
				parents = append(parents, id)
			}
		}
	}
	for _, id := range parents {
		f.deliver(ctx, rd.m.Session, id, ended[id])
	}
}

func (rd *taskRound) commitTasks(ctx context.Context) error {
	if len(rd.written) > 0 && rd.mayOwn {
		rd.markProgress()
	}
	err := rd.commit(ctx)
	rd.resize(len(rd.written), errors.Is(err, coord.ErrConflict))
	for t, next := range rd.written {
		t.stale, t.refused = err != nil, err != nil
		if err == nil {
			t.StoredTask, t.conflicts = next, 0
			t.changed()
			t.reporting = reportsHere(rd.m, t.record())
		}
		rd.r.retention.changed = true
	}
	for _, c := range rd.claims {
		if err != nil {
			delete(rd.calls, &c.Call)
		}
	}
	return err
}

// markProgress writes the record of one owned partition. Its version is how this
// instance would notice that the registry has been restored from a backup.
func (rd *taskRound) markProgress() {
	for _, sh := range slices.Backward(rd.r.shards.list) {
		if sh.owned && sh.seen != nil {
			m := rd.Begin(sh.item, sh.seen)
			rd.tx.Own(&m)
			return
		}
	}
}
