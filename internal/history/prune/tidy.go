package prune

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/history/query"
	"github.com/shardcar/shardcar/internal/job"
)

// tidy does all that a job's history needs now.
func (p *Pruner) tidy(ctx context.Context, j *ledJob) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	defer func() { j.batches = nil }()
	if j.batches, _, err = j.List(ctx, true); err != nil {
		return err
	}
	if j.mark == nil || len(j.mark.Lost) > 0 { // an operator may have resolved those
		mark, err := j.Bookmark(ctx)
		if err != nil {
			return err
		}
		j.mark = &mark
		if mark.Damage != nil {
			j.log.Error("alerts may be repeated until this node is emptied", "error", mark.Damage)
		}
	}
	if j.backlog != nil {
		j.backlog.Update(j.batches, j.mark)
	}
	if err := p.alert(ctx, j); err != nil {
		return err
	}
	j.measure()
	defer j.measure()
	if history.OfTasks(j.batches) {
		err = p.tidyTasks(ctx, j)
	} else {
		err = p.tidyFires(ctx, j)
	}
	if err != nil {
		return err
	}
	return j.noteArchived(ctx)
}

func (p *Pruner) tidyTasks(ctx context.Context, j *ledJob) error {
	index, err := j.TaskIndex(ctx, j.batches)
	if err != nil {
		return err
	}
	p.report(j, index.With(j.mark.Lost))
	return p.pruneTasks(ctx, j, p.budget(j))
}

func (p *Pruner) tidyFires(ctx context.Context, j *ledJob) error {
	incomplete, err := j.Incomplete(ctx, j.batches)
	if err != nil {
		return err
	}
	p.report(j, incomplete.With(j.mark.Lost))
	return p.prune(ctx, j, incomplete.Fires)
}

func (p *Pruner) report(j *ledJob, gaps query.Gaps) {
	if p.options.Gaps != nil && !reflect.DeepEqual(j.gaps, &gaps) && !j.resigned.Load() {
		j.gaps = &gaps
		p.options.Gaps(j.Job, gaps)
	}
}

// alert moves the bookmark before it tells anyone, so that of two leaders only one does.
func (p *Pruner) alert(ctx context.Context, j *ledJob) error {
	if p.options.Alert == nil {
		return nil
	}
	seen := map[string]bool{}
	var fresh []history.Batch
	for _, b := range j.batches {
		if b.Is(history.Alarming) && !b.Is(history.Rewritten) {
			seen[b.Name] = true
			if !j.seen[b.Name] {
				fresh = append(fresh, b)
			}
		}
	}
	contents, err := j.Read(ctx, fresh)
	if err != nil {
		return err
	}
	mark, told := *j.mark, max(j.mark.Alerted, j.alerted)
	mark.Alerted = told
	var news []job.Entry
	for _, c := range contents {
		if c.Created > told {
			mark.Alerted = max(mark.Alerted, c.Created)
			news = append(news, slices.DeleteFunc(c.Entries, func(e job.Entry) bool { return !history.IsAlarming(&e) })...)
			if c.Damage != nil {
				j.log.Error("failures may go without an alert", "error", c.Damage)
			}
		}
	}
	if mark.Alerted != j.mark.Alerted {
		if *j.mark, err = j.Commit(ctx, mark); isRefusal(err) {
			return err
		}
	}
	// A commit without a reply may have moved the bookmark, and then nobody else would tell.
	j.seen, j.alerted = seen, mark.Alerted
	if len(news) > 0 {
		p.options.Alert(ctx, j.Job, news)
	}
	return err
}

// prune deletes and merges the batches of a cron job.
func (p *Pruner) prune(ctx context.Context, j *ledJob, incomplete []history.Period) error {
	c := chooser{batches: j.batches, budget: p.budget(j), shards: int(j.shards.Load()), archived: j.isArchived, incomplete: incomplete}
	for _, chunk := range history.Chunks(c.expired(), mostNodes, mostBytes) {
		if err := p.replace(ctx, j, chunk, incomplete); err != nil {
			return err
		}
	}
	c.batches = j.batches
	for _, chunk := range history.Chunks(c.surplus(), mostNodes, mostBytes) {
		if err := p.replace(ctx, j, chunk, nil); err != nil {
			return err
		}
	}
	c.batches = j.batches
	for _, group := range c.small() {
		if err := j.merge(ctx, group); err != nil {
			return err
		}
	}
	return nil
}

// noteArchived brings the bookmark up to date with what the archive has.
func (j *ledJob) noteArchived(ctx context.Context) error {
	if j.backlog == nil {
		return nil
	}
	mark := *j.mark
	j.backlog.Note(j.batches, &mark)
	if mark.Archived <= j.mark.Archived && mark.Foreign == j.mark.Foreign {
		return nil
	}
	return j.commit(ctx, mark, nil, nil)
}

func (j *ledJob) measure() {
	j.used = load{}
	for i := range j.batches {
		j.used.add(&j.batches[i], 1)
	}
}

// isArchived reports whether the archive, if there is one, can do without b.
func (j *ledJob) isArchived(b *history.Batch) bool {
	return j.backlog == nil || j.backlog.IsArchived(b)
}
