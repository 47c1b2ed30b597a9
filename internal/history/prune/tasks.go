package prune

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/shardcar/shardcar/internal/clip"
	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/history/query"
	"github.com/shardcar/shardcar/internal/job"
)

// A taskPruning is one pass over the history of a task job. Its runs have nothing to
// do with one another, so they are kept one by one and not by fire. Ordinary
// batches, which are nearly all, are deleted by their names and merged as bytes.
type taskPruning struct {
	*ledJob
	pruner  *Pruner
	bytes   int64                     // the most that the batches which count may have
	counts  func(*history.Batch) bool // whether a batch is subject to that
	index   *query.TaskIndex
	dropped map[query.TaskID]int // how many of each run's entries in index have gone since
}

// pruneTasks brings a task job's history within its budget. What the archive does
// not have yet is left alone until the backlog is full.
func (p *Pruner) pruneTasks(ctx context.Context, j *ledJob, budget load) error {
	for _, t := range []*taskPruning{
		{ledJob: j, pruner: p, bytes: budget.bytes, counts: j.isArchived},
		{ledJob: j, pruner: p, bytes: backlogBudgets * budget.bytes, counts: func(*history.Batch) bool { return true }},
	} {
		if total, _ := t.sizes(); total > t.bytes {
			if err := t.shrink(ctx); err != nil {
				return err
			}
		}
	}
	for _, group := range smallTaskBatches(j.batches, budget, j.isArchived) {
		if err := j.concatenate(ctx, group); err != nil {
			return err
		}
	}
	return nil
}

// sizes gives the bytes that count, and how many of those are ordinary.
func (t *taskPruning) sizes() (total, ordinary int64) {
	for i := range t.batches {
		if b := &t.batches[i]; t.counts(b) {
			total += b.Bytes
			if b.Class == history.Ordinary {
				ordinary += b.Bytes
			}
		}
	}
	return total, ordinary
}

// excess is how many bytes are still to go. It aims well below the budget, so that deletions come seldom and together.
func (t *taskPruning) excess() int64 {
	total, _ := t.sizes()
	return total - t.bytes*9/10
}

// shrink gives up first what matters least.
func (t *taskPruning) shrink(ctx context.Context) error {
	if err := t.dropOrdinary(ctx, t.bytes/2); err != nil {
		return err
	}
	if err := t.rewriteKept(ctx, true); err != nil {
		return err
	}
	if err := t.dropOrdinary(ctx, t.bytes/10); err != nil {
		return err
	}
	return t.rewriteKept(ctx, false)
}

// dropOrdinary deletes the oldest ordinary batches, but leaves at least so many bytes of them.
func (t *taskPruning) dropOrdinary(ctx context.Context, floor int64) error {
	_, ordinary := t.sizes()
	excess := t.excess()
	return t.drop(ctx, t.pick(func(b *history.Batch) bool {
		if b.Class != history.Ordinary || excess <= 0 {
			return false
		}
		if ordinary -= b.Bytes; ordinary < floor {
			return false
		}
		excess -= b.Bytes
		return true
	}))
}

// pick lists the batches that count and pass a test, oldest first.
func (t *taskPruning) pick(test func(*history.Batch) bool) (picked []history.Batch) {
	for i := range t.batches {
		if b := &t.batches[i]; t.counts(b) && test(b) {
			picked = append(picked, *b)
		}
	}
	return picked
}

func (t *taskPruning) drop(ctx context.Context, batches []history.Batch) error {
	for old := range slices.Chunk(batches, mostNodes) {
		mark, unarchived := *t.mark, 0
		for i := range old {
			t.noteDropped(&mark, &old[i])
			if !t.isArchived(&old[i]) {
				unarchived += int(old[i].Entries)
			}
		}
		err := t.commit(ctx, mark, old, nil)
		t.pruner.overflowed(t.ledJob, unarchived, err)
		if err != nil {
			return err
		}
	}
	return nil
}

// rewriteKept rewrites the oldest kept batches without their entries, or without all but the gaps.
func (t *taskPruning) rewriteKept(ctx context.Context, spareGaps bool) (err error) {
	if t.excess() <= 0 {
		return nil
	}
	if t.index, err = t.TaskIndex(ctx, t.batches); err != nil {
		return err
	}
	t.dropped = map[query.TaskID]int{}
	candidates := t.pick(func(b *history.Batch) bool {
		return b.Class == history.Kept && (!spareGaps || !b.Is(history.Retained) || !t.index.OnlyGaps(b))
	})
	for _, old := range history.Chunks(candidates, mostNodes, min(mostBytes, t.bytes/16)) {
		// A success must not outlive the failure that amended it, or that its rerun met.
		err := t.drop(ctx, t.pick(func(b *history.Batch) bool {
			return b.Class == history.Ordinary && slices.ContainsFunc(old, func(later history.Batch) bool { return b.Precedes(&later) })
		}))
		if err == nil {
			err = t.rewrite(ctx, old, spareGaps)
		}
		if err != nil || t.excess() <= 0 {
			return err
		}
	}
	return nil
}

func (t *taskPruning) rewrite(ctx context.Context, old []history.Batch, spareGaps bool) error {
	contents, err := t.Read(ctx, old)
	if err != nil {
		return err
	}
	type located struct {
		*job.Entry
		batch int
	}
	var entries []located
	lost, dropped := history.Mark{Archived: t.backlog != nil}, make([]int, len(old))
	for i, c := range contents {
		if c.Damage != nil {
			dropped[i] = int(old[i].Entries)
			if old[i].Is(history.Alarming) {
				lost.Period, lost.Runs = lost.Join(old[i].Fires), lost.Runs+dropped[i]
			}
		}
		for n := range c.Entries {
			entries = append(entries, located{&c.Entries[n], i})
		}
	}
	slices.SortFunc(entries, func(a, b located) int { return cmp.Compare(a.Recorded, b.Recorded) })
	var kept []job.Entry
	for _, e := range entries {
		id := query.IDOf(e.Entry)
		switch gap := t.index.Gap(id); {
		case e.Outcome == "": // a notice that a run is held has had its alert
		case spareGaps && gap != 0 && e.Recorded >= gap, t.index.Earlier(e.Entry) > t.dropped[id]:
			kept = append(kept, abridge(*e.Entry))
		default:
			t.dropped[id]++
			dropped[e.batch]++
			if e.Recorded == gap {
				lost.Period, lost.Runs = lost.Join(history.FiresOf(e.Entry)), lost.Runs+e.Runs(math.MaxInt)
			}
		}
	}
	mark, unarchived := *t.mark, 0
	for i := range old {
		if dropped[i] > 0 {
			t.noteDropped(&mark, &old[i])
			if !t.isArchived(&old[i]) {
				unarchived, lost.Archived = unarchived+dropped[i], false
			}
		}
	}
	if lost.Runs > 0 {
		mark.Lost = mark.Lost.With(lost)
	}
	err = t.commit(ctx, mark, old, t.repack(old, kept, history.Retained))
	t.pruner.overflowed(t.ledJob, unarchived, err)
	return err
}

// abridge leaves what an operator needs to choose between a rerun and a resolve, so that more gaps fit.
func abridge(e job.Entry) job.Entry {
	const reasonBytes = 120
	e.Reason, e.Result, e.Checkpoint, e.Setbacks, e.UnreadSignals = clip.Middle(e.Reason, reasonBytes), "", nil, nil, nil
	return e
}

// smallTaskBatches picks groups of batches to merge, once there are more nodes than
// the budget has. Those that the copier may be about to read wait until there are twice as many.
func smallTaskBatches(batches []history.Batch, budget load, archived func(*history.Batch) bool) (groups [][]history.Batch) {
	var total load
	for i := range batches {
		total.add(&batches[i], 1)
	}
	if total.nodes <= budget.nodes {
		return nil
	}
	// If no batch were smaller than this, half the budget's nodes would hold them all.
	small := 2 * max(total.bytes, budget.bytes) / budget.nodes
	type kind struct {
		class              history.Class
		retained, archived bool
	}
	var kinds []kind
	alike := map[kind][]history.Batch{}
	for i := range batches {
		b := &batches[i]
		if k := (kind{b.Class, b.Is(history.Retained), archived(b)}); b.Bytes < small && (k.archived || total.nodes > 2*budget.nodes) {
			if alike[k] = append(alike[k], *b); len(alike[k]) == 1 {
				kinds = append(kinds, k)
			}
		}
	}
	for _, k := range kinds {
		groups = append(groups, history.Chunks(alike[k], mostNodes, min(mostBytes, 8*small))...)
	}
	return slices.DeleteFunc(groups, func(g []history.Batch) bool { return len(g) < 2 })
}

// concatenate replaces batches of one class by a single one, without decoding them.
func (j *ledJob) concatenate(ctx context.Context, group []history.Batch) error {
	tag, traits := j.rewriting(group)
	old, create, err := j.Concatenate(ctx, group, tag, traits)
	if err != nil || len(old) < 2 {
		return err
	}
	return j.commit(ctx, *j.mark, old, create)
}
