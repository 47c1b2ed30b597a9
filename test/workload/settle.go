package workload

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shardcar/shardcar/internal/api"
)

// List reads all the tasks of a job.
func List(ctx context.Context, s Sidecar, name string) (tasks []api.Task, err error) {
	for query := (api.TaskQuery{Page: api.Page{Limit: api.MaxPage}}); ; {
		page, err := s.Tasks(ctx, name, query)
		if err != nil {
			return nil, fmt.Errorf("list the tasks of %s: %w", name, err)
		}
		tasks = append(tasks, page.Tasks...)
		if page.Next == "" {
			return tasks, nil
		}
		query.Cursor = page.Next
	}
}

// Tidy resolves the tasks that are held, and cancels the open ones that cancels selects.
// It counts those that are left with something to do by themselves.
func (w *Workload) Tidy(ctx context.Context, s Sidecar, cancels func(*api.Task) bool) (busy int, err error) {
	for _, name := range w.Jobs {
		tasks, listErr := List(ctx, s, name)
		err = errors.Join(err, listErr)
		for i := range tasks {
			t := &tasks[i]
			ref := api.TaskRef{Key: t.Key}
			if t.Parent != nil {
				ref.Parent = t.Parent.RunID
			}
			// An order that fails leaves its task busy, for the next call to find.
			switch {
			case t.State == api.TaskHeld:
				_ = w.Act(ctx, s, name, ref, api.Resolve, api.Action{})
			case !t.State.Ended() && cancels(t):
				_ = w.Cancel(ctx, s, name, ref)
			case !t.Cancelling && isIdle(t):
				continue
			}
			busy++
		}
	}
	return busy, err
}

// isIdle reports whether nothing but an order, a child or a cron can move a task on.
func isIdle(t *api.Task) bool {
	if t.State == api.TaskScheduled {
		return t.Cron != "" || time.Until(t.ScheduledAt) > distant/2
	}
	return t.State.Ended() || (t.Await != "" && t.AwaitUntil.IsZero())
}
