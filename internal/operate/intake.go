package operate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

const (
	// storePatience is how long the registry may take over one transaction of new tasks.
	storePatience = 4 * time.Second
	// maxIntake is how many tasks are worked on together, if more than one request waits.
	maxIntake = 512
	// readInboxFor is how long an inbox that may have had rows is expected to have more.
	readInboxFor = time.Second
)

// An intake stores the new tasks of one job. Requests that come while one
// transaction is under way share the next.
type intake struct {
	mu      sync.Mutex
	waiting []*addition
	working bool

	// These belong to the goroutine that is working.
	session *coord.Session
	view    *coord.View
	room    *coord.Room
	// Until then the inbox is read before each batch. Otherwise the batch's transaction checks that it is empty.
	readInboxUntil time.Time
	unchecked      bool // neither has been done for this batch yet
}

// An addition is one request for tasks.
type addition struct {
	requests []job.TaskRequest
	runIDs   []string
	given    []string   // the keys that were not made here
	tasks    []api.Task // of the requests that have been dealt with
	admitted bool       // there is room for all of them
	inDoubt  bool       // some may have been stored
	err      error
	done     chan struct{}
}

// AddTasks implements api.TaskBackend.
func (o *TaskOperator) AddTasks(ctx context.Context, name string, requests []job.TaskRequest) ([]api.Task, error) {
	a := &addition{requests: slices.Clone(requests), done: make(chan struct{})}
	ord := &order{advice: "the tasks may exist; send the same request again, to any sidecar"}
	for i := range a.requests {
		a.runIDs = append(a.runIDs, uuid.NewString())
		if a.requests[i].Key == "" {
			a.requests[i].Key = a.runIDs[i]
			ord.advice = "the tasks may exist, and repeating one that has no key would make another; the key that was made is " + a.runIDs[i]
		} else {
			a.given = append(a.given, a.requests[i].Key)
		}
	}
	if api.SenderOf(ctx) != (api.Sender{}) {
		if len(requests) != 1 {
			return nil, &api.Error{Code: api.Invalid, Effect: api.NotDone, Message: "a reason goes with one task, and not with a batch"}
		}
		ord.event = o.taskEvent(ctx, job.Order{Action: "add"}, api.TaskRef{Key: a.requests[0].Key})
		task, err := o.storeTask(ctx, name, a.requests[0], a.runIDs[0], thenAdd, ord)
		return []api.Task{task}, err
	}
	_, err := o.carryOut(ord, func(*Operator) (api.Receipt, error) {
		return api.Receipt{}, o.withSession(name, func(*coord.Session) (err error) {
			ord.inDoubt, err = o.add(ctx, name, a)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return a.tasks, nil
}

func (o *TaskOperator) add(ctx context.Context, name string, a *addition) (inDoubt bool, err error) {
	entry, known := o.intakes.Load(name)
	if !known {
		entry, _ = o.intakes.LoadOrStore(name, &intake{})
	}
	in := entry.(*intake)
	in.mu.Lock()
	in.waiting = append(in.waiting, a)
	if !in.working {
		in.working = true
		go o.work(name, in)
	}
	in.mu.Unlock()
	select {
	case <-a.done:
		return a.inDoubt, a.err
	case <-ctx.Done():
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	i := slices.Index(in.waiting, a)
	if i >= 0 {
		in.waiting = slices.Delete(in.waiting, i, i+1)
	}
	return i < 0, ctx.Err()
}

// work runs until no request waits.
func (o *TaskOperator) work(name string, in *intake) {
	for batch := in.next(); len(batch) > 0; batch = in.next() {
		in.unchecked = o.hasInbox()
		for conflicts := 0; len(batch) > 0; {
			if in.unchecked && conflicts > 0 {
				in.readInboxUntil = time.Now().Add(readInboxFor)
			}
			if in.unchecked && time.Now().Before(in.readInboxUntil) {
				batch, in.unchecked = o.afterInboxOfAll(name, batch), false
				continue
			}
			ctx, cancel := context.WithTimeout(context.Background(), storePatience)
			err := o.store(ctx, name, in, batch, conflicts > 0)
			cancel()
			if err != nil {
				in.view, in.room = nil, nil
			}
			if errors.Is(err, coord.ErrConflict) && time.Duration(conflicts*conflicts)*conflictWait < storePatience {
				time.Sleep(time.Duration(conflicts) * conflictWait)
				conflicts, err = conflicts+1, nil
			} else if errors.Is(err, coord.ErrNoJob) {
				o.intakes.Delete(name)
			}
			batch = slices.DeleteFunc(batch, func(a *addition) bool {
				if a.err = cmp.Or(a.err, err); a.err == nil && len(a.tasks) < len(a.requests) {
					return false
				}
				close(a.done)
				return true
			})
		}
	}
}

// afterInboxOfAll is afterInbox for a batch. It answers the requests that fail there, and returns the rest.
func (o *TaskOperator) afterInboxOfAll(name string, batch []*addition) []*addition {
	ctx, cancel := context.WithTimeout(context.Background(), storePatience)
	defer cancel()
	var keys []string
	for _, a := range batch {
		keys = append(keys, a.given...)
	}
	if o.afterInbox(ctx, name, thenAdd, keys...) == nil {
		return batch
	}
	// A row that waits for room must refuse only the requests for its own key.
	return slices.DeleteFunc(batch, func(a *addition) bool {
		if a.err = o.afterInbox(ctx, name, thenAdd, a.given...); a.err != nil {
			close(a.done)
		}
		return a.err != nil
	})
}

func (in *intake) next() []*addition {
	in.mu.Lock()
	defer in.mu.Unlock()
	n := 0
	for tasks := 0; n < len(in.waiting) && tasks < maxIntake; n++ {
		tasks += len(in.waiting[n].requests)
	}
	batch := slices.Clone(in.waiting[:n])
	in.waiting, in.working = slices.Delete(in.waiting, 0, n), n > 0
	return batch
}

// store makes one transaction of as many tasks as fit. Keys are taken to be new,
// unless look is set or the job is nearly full.
func (o *TaskOperator) store(ctx context.Context, name string, in *intake, batch []*addition, look bool) error {
	// The view has no watches, and only a commit shows that it is out of date. So a
	// refusal, which commits nothing, is given only from a view that has just been read.
	cached := in.view != nil
	s, err := o.refresh(ctx, name, in)
	if err != nil {
		return err
	}
	rows, stored, bytes := []string(nil), map[string]*coord.StoredTask{}, 0
	for _, a := range batch {
		for _, r := range a.requests[len(a.tasks):] {
			row := in.view.Tasks().Row(r.Key, "")
			rows, stored[row], bytes = append(rows, row), &coord.StoredTask{Row: row}, bytes+len(r.Input)
		}
	}
	if !in.room.Suffices(len(rows), bytes) {
		if in.room, err = in.view.Room(ctx); err != nil {
			return err
		}
	}
	tx, answers := in.view.Begin(), make([][]api.Task, len(batch))
	// With keys that are looked up, there may be answers and no commit.
	look = look || !in.room.Suffices(len(rows), bytes)
	if in.unchecked && (look || !tx.RequireEmptyInbox()) {
		return coord.ErrConflict
	}
	if look {
		read, err := in.view.Tasks().Read(ctx, rows...)
		if err != nil {
			return err
		}
		for _, t := range read {
			stored[t.Row] = t
		}
	}

	tx.Unchanged()
	for i, a := range batch {
		own := rows[:len(a.requests)-len(a.tasks)]
		rows = rows[len(own):]
		if !tx.Full() {
			answers[i] = a.fill(tx, s, in.room, own, stored)
		}
	}
	if cached && slices.ContainsFunc(batch, func(a *addition) bool { return a.err != nil }) {
		for _, a := range batch {
			a.err, a.admitted = nil, len(a.tasks) > 0
		}
		return coord.ErrConflict
	}
	err = tx.Commit(ctx)
	in.unchecked = in.unchecked && err != nil
	mayBeStored := !registryRefused(err) && !coord.CertainlyFailed(err)
	for i, a := range batch {
		a.inDoubt = a.inDoubt || (len(answers[i]) > 0 && mayBeStored)
		if err == nil {
			a.tasks = append(a.tasks, answers[i]...)
		}
		a.admitted = a.admitted && len(a.tasks) > 0
	}
	return err
}

func (o *TaskOperator) refresh(ctx context.Context, name string, in *intake) (*job.Situation, error) {
	session, err := o.session()
	if err != nil {
		return nil, err
	}
	if in.view == nil || in.session != session {
		in.session, in.view, in.room = session, session.Inspect(name).RunsOnly(), nil
	}
	if err := in.view.Require(ctx); err != nil {
		return nil, err
	}
	now, _ := session.Clock.Now()
	s := in.view.Situation(now)
	return s, takesTasks(s)
}

// fill adds to tx the tasks that a still lacks, and returns its answers as far as it gets.
func (a *addition) fill(tx *coord.Tx, s *job.Situation, room *coord.Room, rows []string, stored map[string]*coord.StoredTask) (answers []api.Task) {
	isNew := func(row string) bool {
		return stored[row].Value == nil || stored[row].Value.Expired(&s.Plan.Policy, s.Now)
	}
	requests, runIDs := a.requests[len(a.tasks):], a.runIDs[len(a.tasks):]
	fresh, bytes := map[string]bool{}, 0
	for i, row := range rows {
		if a.err = stored[row].Damage; a.err != nil {
			return nil
		}
		if isNew(row) && !fresh[row] {
			fresh[row], bytes = true, bytes+len(requests[i].Input)
		}
	}
	if !a.admitted && len(fresh) > 0 {
		if err := room.Take(tx, len(fresh), bytes, false); err != nil {
			a.err = full(s.Name, err)
			return nil
		}
	}
	a.admitted = true
	for i := 0; i < len(rows) && !tx.Full(); i++ {
		if row := rows[i]; isNew(row) {
			m := s.NewTask(requests[i].Key, s.Spec(&requests[i], runIDs[i]), requests[i].ID, stored[row].Value)
			stored[row] = tx.PutTask(stored[row], &m)
		}
		task := stored[rows[i]].Value
		answer := describeTask(s, task)
		answer.Created = new(task.Spec.RunID == runIDs[i])
		answers = append(answers, answer)
	}
	return answers
}

func full(name string, why error) error {
	return api.Errorf(api.Full, "job %s is full: %v; try again once some have ended", name, why)
}
