package prune

import (
	"context"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
	"github.com/shardcar/shardcar/internal/schedule"
)

// replace deletes batches, and in the same transaction writes again what they
// hold of the fires to retain. The bookmark gets a mark for all that is dropped.
func (p *Pruner) replace(ctx context.Context, j *ledJob, old []history.Batch, retain []history.Period) error {
	mark := *j.mark
	// The name of any other batch says all that matters.
	mustRead := func(b history.Batch) bool {
		return b.Is(history.Alarming|history.Unsuccessful) || len(overlapping(retain, b.Fires)) > 0
	}
	contents, err := j.Read(ctx, slices.DeleteFunc(slices.Clone(old), func(b history.Batch) bool { return !mustRead(b) }))
	if err != nil {
		return err
	}
	kept := retention{fires: retain, room: mostBytes}
	var unarchived int
	var damaged bool
	for _, b := range old {
		dropped := int(b.Entries)
		if mustRead(b) {
			if contents[0].Damage == nil {
				dropped = kept.add(contents[0].Entries, &mark)
			} else {
				damaged, mark.FailedTrigger = true, max(mark.FailedTrigger, b.Triggers.To)
			}
			contents = contents[1:]
		}
		if dropped > 0 {
			j.noteDropped(&mark, &b)
		}
		if !j.isArchived(&b) {
			unarchived += dropped
		}
	}
	if kept.room < -mostBytes {
		return p.replace(ctx, j, old, nil) // no transaction holds so many pieces of a range of gaps
	}
	if retain == nil || damaged {
		if err := j.noteLost(ctx, &mark, old, retain); err != nil {
			return err
		}
	}
	err = j.commit(ctx, mark, old, j.repack(old, kept.entries, history.Retained))
	p.overflowed(j, unarchived, err)
	return err
}

// overflowed reports the entries that a commit, which ended with err, dropped before the archive had them.
func (p *Pruner) overflowed(j *ledJob, unarchived int, err error) {
	if unarchived > 0 && !isRefusal(err) {
		j.log.Error("the backlog for the history database is full, so outcomes were dropped that it will never have", "entries", unarchived)
		if p.options.Overflow != nil {
			p.options.Overflow(j.Job, unarchived)
		}
	}
}

// A retention gathers what one transaction keeps of the batches that it deletes.
type retention struct {
	fires   []history.Period
	entries []job.Entry
	// room is the bytes left for pieces of ranges. A long range of skipped fires may
	// cross more incomplete fires than fit, and is then dropped, which replaces nothing.
	room int
}

// add keeps what entries say of the fires, and counts those that lose anything.
func (r *retention) add(entries []job.Entry, mark *history.Bookmark) (dropped int) {
	for _, e := range entries {
		fires, whole := history.FiresOf(&e), false
		for _, p := range overlapping(r.fires, fires) {
			if e.Until > e.Fire && r.room < 0 && history.IsUnsent(&e) {
				break
			}
			if part, ok := cut(e, p); ok {
				if r.entries, whole = append(r.entries, part), history.FiresOf(&part) == fires; !whole {
					r.room -= len(job.Marshal(&part))
				}
			}
		}
		if !whole {
			dropped++
			if history.FailsRequest(&e) {
				mark.FailedTrigger = max(mark.FailedTrigger, e.Trigger)
			}
		}
	}
	return dropped
}

// cut narrows an entry to its fires in p, and reports whether it has any. The rest
// of a range must not stay, since later entries that replaced it are being dropped.
func cut(e job.Entry, p history.Period) (job.Entry, bool) {
	if p.Has(e.Fire) && p.Has(max(e.Fire, e.Until)) {
		return e, true
	}
	s, err := schedule.Parse(e.Cron, e.TimeZone)
	if err != nil {
		return e, false
	}
	if e.Fire < p.From {
		first := e.Fire
		e.Fire = job.At(s.Next((p.From - 1).UTC()))
		e.Previous = max(first, job.At(s.Prev(e.Fire.UTC())))
	}
	last := min(e.Until, max(job.At(s.Prev((p.To+1).UTC())), p.From))
	e.Until = last
	if last <= e.Fire {
		e.Until, e.Cron, e.TimeZone = 0, "", ""
	}
	return e, p.Has(e.Fire) && e.Fire <= last
}

// noteDropped records what readers must know once entries of b are gone.
func (j *ledJob) noteDropped(mark *history.Bookmark, b *history.Batch) {
	mark.Pruned = mark.Pruned.Join(b.Fires)
	if b.Is(history.Tasks) {
		mark.Ended = max(mark.Ended, b.Written.To)
	}
	if b.Triggers.To != 0 {
		mark.PrunedTrigger = max(mark.PrunedTrigger, b.Triggers.To)
		mark.Asked = mark.Asked.With(history.Mark{Period: b.Fires, Archived: j.backlog != nil && j.isArchived(b)})
	}
	if !j.isArchived(b) && b.Is(history.Repeats) {
		mark.Doubts = mark.Doubts.With(history.Mark{Period: b.Fires, Written: b.Written.To})
	}
}

// noteLost marks the gaps that go with the old batches. Where fires are retained,
// those are only the ones in batches that cannot be read.
func (j *ledJob) noteLost(ctx context.Context, mark *history.Bookmark, old []history.Batch, retain []history.Period) error {
	lost := history.Mark{Archived: j.backlog != nil}
	for i := range old {
		if b := &old[i]; b.Is(history.Alarming | history.Unsuccessful) {
			lost.Period, lost.Archived = lost.Join(b.Fires), lost.Archived && j.isArchived(b)
		}
	}
	if lost.To == 0 {
		return nil
	}
	before, err := j.Incomplete(ctx, j.batches)
	if err != nil {
		return err
	}
	after, err := j.Incomplete(ctx, without(j.batches, old))
	was, is := before.With(nil), after.With(nil)
	lost.Runs = was.Lost - is.Lost
	if retain == nil {
		lost.Runs += was.Runs - is.Runs
	}
	if err == nil && lost.Runs > 0 {
		mark.Lost = mark.Lost.With(lost)
	}
	return err
}

// merge replaces batches by one of each class. A batch that cannot be read is left as it is.
func (j *ledJob) merge(ctx context.Context, group []history.Batch) error {
	contents, err := j.Read(ctx, group)
	if err != nil {
		return err
	}
	var old []history.Batch
	var entries []job.Entry
	for i, c := range contents {
		if c.Damage == nil {
			old, entries = append(old, group[i]), append(entries, c.Entries...)
		}
	}
	if len(old) <= 2 {
		return nil
	}
	return j.commit(ctx, *j.mark, old, j.repack(old, entries, old[0].Traits&history.Retained))
}

// repack gives the ops that store entries which came from the old batches.
func (j *ledJob) repack(old []history.Batch, entries []job.Entry, traits history.Traits) []registry.Op {
	tag, more := j.rewriting(old)
	return history.Repack(j.Dir, entries, tag, traits|more)
}

// rewriting gives the tag and the traits of a batch that replaces the old ones.
func (j *ledJob) rewriting(old []history.Batch) (tag string, traits history.Traits) {
	if j.backlog != nil && !slices.ContainsFunc(old, func(b history.Batch) bool { return !j.isArchived(&b) }) {
		traits |= history.Archived
	}
	// The bookmark's version grows with every rewrite, and the time covers a bookmark that was reset.
	tag = strconv.FormatInt(time.Now().UnixMilli(), 36) + "." + strconv.FormatInt(int64(j.mark.Version), 36)
	return tag, traits | history.Rewritten
}

// commit writes the bookmark, deletes the old batches and creates the new.
func (j *ledJob) commit(ctx context.Context, mark history.Bookmark, old []history.Batch, creates []registry.Op) (err error) {
	j.batches = without(j.batches, old)
	ops := make([]registry.Op, 0, len(old)+len(creates))
	for i := range old {
		ops = append(ops, registry.Delete(j.Dir+"/"+old[i].Name, registry.AnyVersion))
	}
	for _, op := range creates {
		b, _ := history.ParseName(path.Base(op.Path))
		j.batches, ops = append(j.batches, b), append(ops, op)
	}
	history.Sort(j.batches)
	if j.backlog != nil {
		j.backlog.Note(j.batches, &mark)
	}
	*j.mark, err = j.Commit(ctx, mark, ops...)
	return err
}

// without returns a copy of all that lacks some batches, which are in the same order.
func without(all, some []history.Batch) []history.Batch {
	return slices.DeleteFunc(slices.Clone(all), func(b history.Batch) bool {
		if len(some) == 0 || some[0].Name != b.Name {
			return false
		}
		some = some[1:]
		return true
	})
}
