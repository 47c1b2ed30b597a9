package coord

import (
	"context"
	"time"

	"github.com/shardcar/shardcar/internal/job"
)

const (
	// writers is how many instances may add tasks at once without passing MAX_TASKS.
	writers = 20
	// roomLife is how long a Room may be used for that share.
	roomLife = time.Second
	// An older one still serves for one part in smallShare of what was free, which
	// spares a writer that seldom adds a task the reads.
	smallShare = 1000
	// taskOverhead is about the bytes of a task without its input.
	taskOverhead = 400
)

// A Room is a task job's tally with what one writer has added since it was read.
// A writer may take a small share of what is free without asking anyone. Beyond
// that its transaction folds the tally, which only one writer can do.
type Room struct {
	capacity job.Capacity
	tally    *StoredTally
	taken    job.Tally
	folded   bool
	readAt   time.Time
}

// Room reads the job's tally.
func (v *View) Room(ctx context.Context) (*Room, error) {
	tally, err := v.Tally(ctx)
	return &Room{capacity: v.Capacity(), tally: tally, readAt: time.Now()}, err
}

// Suffices reports whether so many tasks, with inputs of so many bytes, can be taken without reading again.
func (r *Room) Suffices(tasks, bytes int) bool {
	if r == nil || r.folded {
		return false
	}
	if time.Since(r.readAt) >= roomLife {
		return r.withinShare(r.with(tasks, bytes), smallShare)
	}
	return r.withinShare(r.with(tasks, bytes), writers)
}

func (r *Room) with(tasks, bytes int) job.Tally {
	return job.Tally{Open: r.taken.Open + int64(tasks), OpenBytes: r.taken.OpenBytes + int64(bytes+tasks*taskOverhead)}
}

func (r *Room) withinShare(more job.Tally, shares int64) bool {
	return r.capacity.Refuses(r.tally.Tally, job.Tally{Open: shares * more.Open, OpenBytes: shares * more.OpenBytes}, false) == nil
}

// Take makes room for tasks that tx, or a later transaction, will add, or says why there is none.
func (r *Room) Take(tx *Tx, tasks, bytes int, children bool) error {
	more := r.with(tasks, bytes)
	if err := r.capacity.Refuses(r.tally.Tally, more, children); err != nil {
		return err
	}
	r.taken = more
	if !r.folded && !r.withinShare(more, writers) {
		tx.Fold(r.tally)
		r.folded = true
	}
	return nil
}

// ChildCapacity is what bounds the children of a job's runs.
func (v *View) ChildCapacity() job.Capacity { return new(job.Policy).Capacity(v.opts.SmallRegistry) }
