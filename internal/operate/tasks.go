package operate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

const (
	// holderPatience is how long a PUT or a DELETE waits to hear whether a claimed
	// call has begun. A holder that says nothing for so long counts as lost.
	holderPatience = 3 * time.Second
	minTaskPoll    = 2 * time.Millisecond
	maxTaskPoll    = 250 * time.Millisecond
)

// A TaskOperator is api.TaskBackend, less the part that apps' calls use.
type TaskOperator struct {
	*Operator
	intakes sync.Map // *intake by job
}

func needsTasks(s *job.Situation) error {
	if !s.Plan.Policy.Tasks {
		return api.Errorf(api.Invalid, "job %s is not a task job; one is declared with TASKS=true", s.Name)
	}
	return nil
}

// takesTasks is needsTasks for an order that adds some.
func takesTasks(s *job.Situation) error {
	return cmp.Or(NotMoved(s, api.Conflict), needsTasks(s))
}

// readTask reads a key's row. Before it says that there is no task, it makes sure
// that its server does not merely lag.
func readTask(ctx context.Context, view *coord.View, s *job.Situation, ref api.TaskRef) (stored *coord.StoredTask, exists bool, err error) {
	if err := needsTasks(s); err != nil {
		return nil, false, err
	}
	for synced := false; ; synced = true {
		read, err := view.Tasks().Read(ctx, view.Tasks().Row(ref.Key, ref.Parent))
		if err != nil {
			return nil, false, err
		}
		stored = read[0]
		if exists = stored.Value != nil && !stored.Value.Expired(&s.Plan.Policy, s.Now); exists || synced || stored.Damage != nil {
			return stored, exists, stored.Damage
		}
		if err := view.Sync(ctx); err != nil {
			return nil, false, err
		}
	}
}

func requireTask(ctx context.Context, view *coord.View, s *job.Situation, ref api.TaskRef) (*coord.StoredTask, error) {
	stored, exists, err := readTask(ctx, view, s, ref)
	if err == nil && !exists {
		err = api.Errorf(api.NotFound, "job %s has no task %q; one that has ended is kept for TASK_RETENTION, and a child is found with its parent's runId", s.Name, ref.Key)
	}
	return stored, err
}

// put stores a move, or makes sure that the row which needs none is up to date.
func (o *Operator) put(ctx context.Context, tx *coord.Tx, old *coord.StoredTask, m *job.Move) (*coord.StoredTask, error) {
	next := old
	tx.Unchanged()
	if m.Changed {
		next = tx.PutTask(old, m)
	} else {
		tx.CheckTask(old)
	}
	err := tx.Commit(ctx)
	if err == nil {
		o.Recorded(tx.Job(), tx.Entries())
	}
	return next, err
}

// changeTask carries out an order for one task. decide returns the row as it has stored it.
// The order is answered once settled is true of the task, if that is given.
func (o *TaskOperator) changeTask(ctx context.Context, name string, ref api.TaskRef, then nextRequest, ord *order, settled func(*job.Task) bool,
	decide func(*Operator, *coord.View, *job.Situation) (*coord.StoredTask, error),
) (task api.Task, err error) {
	ord.single = true
	_, err = o.carryOut(ord, func(o *Operator) (api.Receipt, error) {
		if err := o.afterInboxOf(ctx, name, ref, then); err != nil {
			return api.Receipt{}, err
		}
		return api.Receipt{}, o.ChangeRun(ctx, name, func(view *coord.View, s *job.Situation) error {
			stored, err := decide(o, view, s)
			if err == nil && settled != nil {
				stored, err = await(ctx, view, stored, holderPatience, settled)
			}
			if err == nil {
				task = describeTask(s, stored.Value)
			}
			return err
		})
	})
	return task, err
}

// await reads a task's row again until something is true of it, or the wait is over.
func await(ctx context.Context, view *coord.View, stored *coord.StoredTask, wait time.Duration, done func(*job.Task) bool) (*coord.StoredTask, error) {
	for start := time.Now(); !done(stored.Value) && time.Since(start) < wait; {
		if err := sleep(ctx, min(max(time.Since(start)/4, minTaskPoll), maxTaskPoll, wait-time.Since(start))); err != nil {
			return nil, err
		}
		read, err := view.Tasks().Read(ctx, stored.Row)
		if err != nil || read[0].Value == nil {
			return stored, err
		}
		stored = read[0]
	}
	return stored, nil
}

// Task implements api.TaskBackend.
func (o *TaskOperator) Task(ctx context.Context, name string, ref api.TaskRef, wait time.Duration) (task api.Task, err error) {
	if err := o.afterInboxOf(ctx, name, ref, thenNothing); err != nil {
		return task, err
	}
	err = o.ChangeRun(ctx, name, func(view *coord.View, s *job.Situation) error {
		start := time.Now()
		stored, err := requireTask(ctx, view, s, ref)
		if err == nil {
			stored, err = await(ctx, view, stored, wait, (*job.Task).HasEnded)
		}
		s.Now = s.Now.Add(time.Since(start))
		if err == nil {
			task = describeTask(s, stored.Value)
		}
		return err
	})
	return task, err
}

// PutTask implements api.TaskBackend.
func (o *TaskOperator) PutTask(ctx context.Context, name string, r job.TaskRequest) (api.Task, error) {
	r.ID = cmp.Or(r.ID, rand.Text())
	event := o.taskEvent(ctx, job.Order{Action: "put", ID: r.ID}, api.TaskRef{Key: r.Key})
	return o.storeTask(ctx, name, r, uuid.NewString(), thenPut, &order{event: event, repeatWith: api.Repeat{ID: r.ID}})
}

// storeTask creates a task in a transaction of its own. With thenPut, it replaces one that exists.
func (o *TaskOperator) storeTask(ctx context.Context, name string, r job.TaskRequest, runID string, then nextRequest, ord *order) (api.Task, error) {
	created := false
	recalled := func(t *job.Task) bool { return t.Run == nil || !t.Run.Recalled }
	task, err := o.changeTask(ctx, name, api.TaskRef{Key: r.Key}, then, ord, recalled,
		func(o *Operator, view *coord.View, s *job.Situation) (*coord.StoredTask, error) {
			stored, exists, err := readTask(ctx, view, s, api.TaskRef{Key: r.Key})
			if err != nil {
				return nil, err
			}
			var m job.Move
			tx := view.Begin()
			switch old := stored.Value; {
			case exists && (then != thenPut || old.HasTaken(r.ID)):
				created = created && old.Spec.RunID == runID
				return o.put(ctx, tx, stored, &m)
			case exists:
				m = s.Replace(old, s.Spec(&r, runID), r.ID)
			default:
				m = s.NewTask(r.Key, s.Spec(&r, runID), r.ID, old)
			}
			created = !exists
			if !exists || stored.Value.HasEnded() {
				room, err := view.Room(ctx)
				if err != nil {
					return nil, err
				}
				if err := room.Take(tx, 1, len(r.Input), false); err != nil {
					return nil, full(name, err)
				}
			}
			return o.put(ctx, tx, stored, &m)
		})
	task.Created = &created
	return task, err
}

// CancelTask implements api.TaskBackend.
func (o *TaskOperator) CancelTask(ctx context.Context, name string, ref api.TaskRef) (api.Task, error) {
	var runID string // of what this request cancels
	begun := true
	hungUp := func(t *job.Task) bool {
		if t.Spec.RunID == runID {
			begun = t.Begun()
		} else { // a PUT has come since
			begun = begun && t.Unsent != runID
		}
		return t.Run == nil || t.Run.State != job.Calling || !t.Run.Cancelled
	}
	ord := &order{event: o.taskEvent(ctx, job.Order{Action: string(api.Cancel)}, ref)}
	task, err := o.changeTask(ctx, name, ref, thenCancel, ord, hungUp, func(o *Operator, view *coord.View, s *job.Situation) (*coord.StoredTask, error) {
		stored, err := requireTask(ctx, view, s, ref)
		if err != nil {
			return nil, err
		}
		m := s.CancelTask(stored.Value)
		runID = stored.Value.Spec.RunID
		return o.put(ctx, view.Begin(), stored, &m)
	})
	task.Begun = &begun
	return task, err
}

// ActOnTask implements api.TaskBackend.
func (o *TaskOperator) ActOnTask(ctx context.Context, name string, ref api.TaskRef, verb api.Verb, a api.Action) (api.Task, error) {
	verdict, err := verdictOf(&a)
	switch {
	case err != nil:
	case verb != api.Rerun && verb != api.Resolve:
		err = api.Errorf(api.NotFound, "a task has no action %q", verb)
	case len(a.Shards) > 0 || !a.From.IsZero() || !a.To.IsZero() || a.Definition != "":
		err = api.Errorf(api.Invalid, "%s of a task takes no shards, from, to or definition", verb)
	default:
		plain := a
		plain.Seen = "" // it needs no shards here
		err = checkFields(verb, &plain)
	}
	if err != nil {
		return api.Task{}, err
	}
	a.ID = cmp.Or(a.ID, rand.Text())
	ord := &order{event: o.eventOf(ctx, verb, &a, ref), repeatWith: api.Repeat{ID: a.ID}}
	return o.changeTask(ctx, name, ref, thenNothing, ord, nil, func(o *Operator, view *coord.View, s *job.Situation) (*coord.StoredTask, error) {
		stored, err := requireTask(ctx, view, s, ref)
		if err != nil {
			return nil, err
		}
		var m job.Move
		tx, id := view.Begin(), string(verb)+":"+a.ID
		switch t := stored.Value; {
		case t.HasTaken(id):
		case a.Seen != "" && a.Seen != string(stateOf(t, s.Now)):
			err = changedSince(fmt.Sprintf("task %q", ref.Key), "it is "+string(stateOf(t, s.Now)))
		case verb == api.Resolve:
			m, err = s.ResolveTask(t.Remember(id), verdict)
			err = refuse(verb, ref.Key, err)
		default:
			m, err = rerunTask(ctx, view, tx, s, t.Remember(id), job.At(a.At), a.Children != "")
		}
		if err != nil {
			return nil, err
		}
		return o.put(ctx, tx, stored, &m)
	})
}

func refuse(verb api.Verb, key string, why error) error {
	if why == nil {
		return nil
	}
	return api.Errorf(api.Conflict, "cannot %s task %q: %v", verb, key, why)
}

// rerunTask decides on the rerun of one of a task's runs: that of a fire, or else the last.
func rerunTask(ctx context.Context, view *coord.View, tx *coord.Tx, s *job.Situation, t *job.Task, fire job.Time, childrenAgain bool) (m job.Move, err error) {
	origin, hadChildren := job.Origin{Fire: fire, Previous: fire}, false
	last := t.End != nil && (fire == 0 || fire == t.End.Fire)
	switch {
	case last:
		origin.Fire, origin.Previous, hadChildren = t.End.Fire, t.End.Previous, t.End.Children > 0
	case fire == 0 && t.Run != nil:
		origin.Fire = t.Run.Fire
	case fire == 0 || t.Spec.Cron == "":
		return m, refuse(api.Rerun, t.Key, errors.New("it has no such run that has ended"))
	}
	// A last run that was never sent has no window, unless it was the rerun of one that has.
	if t.Spec.Cron != "" && (last && t.End.Started == 0 || !last && fire != 0) {
		switch past, err := view.History().PastRun(ctx, &t.Spec, origin.Fire); {
		case err != nil:
			return m, fromQuery(err)
		case past != nil:
			origin.Previous, hadChildren = past.Previous, hadChildren || past.Children
		case last:
			origin.Previous = origin.Fire
		default:
			return m, refuse(api.Rerun, t.Key, errors.New("the history has no run of it at "+fire.String()))
		}
	}
	// The last execution counts only its own children, and the history has those before it.
	if t.Spec.Cron != "" && last && !hadChildren && t.End.Started != 0 && t.End.Source.Replays() {
		past, err := view.History().PastRun(ctx, &t.Spec, origin.Fire)
		if err != nil {
			return m, fromQuery(err)
		}
		hadChildren = past != nil && past.Children
	}
	if hadChildren {
		family := view.Family(t.Spec.RunIDAt(origin.Fire))
		switch head, err := family.Head(ctx); {
		case err != nil:
			return m, err
		case head.Value != nil && !head.Value.Removing:
			tx.CheckHead(family, head)
		case !childrenAgain:
			return m, refuse(api.Rerun, t.Key, job.ErrChildrenGone)
		}
	}
	if t.Spec.Cron != "" && origin.Fire > t.Fire {
		return m, refuse(api.Rerun, t.Key, errors.New("that fire has not come; to start its schedule again, use PUT"))
	}
	m, err = s.Rerun(t, origin)
	return m, refuse(api.Rerun, t.Key, err)
}
