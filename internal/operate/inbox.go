package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/taskjson"
)

// groupsAtOnce bounds the keys whose rows share a transaction.
const groupsAtOnce = 256

// A nextRequest is the kind of HTTP request that waits for a key's rows to be applied.
type nextRequest int

const (
	thenNothing nextRequest = iota
	thenAdd                 // a POST, which must not overtake a row that waits for room
	thenPut                 // the same, and it replaces the rows that are wrong
	thenCancel              // which also replaces those, and makes room unnecessary
)

// ApplyInbox applies the rows of some groups, or keeps those that cannot be. It returns how many it applied.
func (o *Operator) ApplyInbox(ctx context.Context, session *coord.Session, inbox coord.Inbox, groups []string) (int, error) {
	return o.applyInbox(ctx, session, inbox, groups, thenNothing)
}

func (o *Operator) hasInbox() bool { return o.HasInbox != nil && o.HasInbox() }

// afterInbox applies what the SQL functions have asked of some keys, so that a request for them comes after that.
func (o *Operator) afterInbox(ctx context.Context, name string, then nextRequest, keys ...string) error {
	if !o.hasInbox() || len(keys) == 0 {
		return nil
	}
	return o.withSession(name, func(session *coord.Session) error {
		inbox := session.Namespace().Inbox(name)
		if empty, err := inbox.IsEmpty(ctx); empty || err != nil {
			return err
		}
		groups := make([]string, len(keys))
		for i, key := range keys {
			groups[i] = inbox.Group(key)
		}
		_, err := o.applyInbox(ctx, session, inbox, slices.Compact(slices.Sorted(slices.Values(groups))), then)
		return err
	})
}

// afterInboxOf is afterInbox for one task. The functions cannot name a child.
func (o *Operator) afterInboxOf(ctx context.Context, name string, ref api.TaskRef, then nextRequest) error {
	if ref.Parent != "" {
		return nil
	}
	return o.afterInbox(ctx, name, then, ref.Key)
}

func (o *Operator) applyInbox(ctx context.Context, session *coord.Session, inbox coord.Inbox, groups []string, then nextRequest) (applied int, err error) {
	var noRoom error
	for conflicts := 0; len(groups) > 0; {
		n := min(len(groups), groupsAtOnce)
		a := inboxBatch{view: session.Inspect(inbox.Job).RunsOnly(), then: then}
		switch err := a.store(ctx, session, inbox, groups[:n]); {
		case errors.Is(err, coord.ErrConflict):
			conflicts++
			if err := sleep(ctx, time.Duration(conflicts)*conflictWait); err != nil {
				return applied, err
			}
		case err != nil:
			return applied, err
		default:
			if len(a.tx.Entries()) > 0 {
				o.Recorded(inbox.Job, a.tx.Entries())
			}
			applied += a.applied
			groups = slices.Concat(a.unfinished, groups[n:])
			noRoom = cmp.Or(noRoom, a.noRoom)
		}
	}
	if noRoom != nil && then != thenNothing {
		return applied, full(inbox.Job, noRoom)
	}
	return applied, nil
}

// An inboxBatch is one transaction of rows from an inbox.
type inboxBatch struct {
	view *coord.View
	then nextRequest
	*job.Situation
	tx      *coord.Tx
	room    *coord.Room
	noTasks bool // the job is missing, or is no task job

	applied    int
	unfinished []string // groups
	noRoom     error
}

func (a *inboxBatch) store(ctx context.Context, session *coord.Session, inbox coord.Inbox, groups []string) error {
	a.tx = a.view.Begin()
	rows, err := inbox.Read(ctx, groups)
	if err != nil || len(rows) == 0 {
		return err
	}
	problem, err := a.jobProblem(ctx, session)
	if err != nil {
		return err
	}
	var tasks []*coord.StoredTask
	if problem == "" {
		names := make([]string, len(rows))
		for i, group := range rows {
			names[i] = a.view.Tasks().Row(group[0].Key, "")
		}
		if tasks, err = a.view.Tasks().Read(ctx, names...); err != nil {
			return err
		}
	}
	for i, group := range rows {
		var done bool
		if problem != "" {
			done = a.keep(group, problem)
		} else if done, err = a.apply(ctx, group, tasks[i]); err != nil {
			return err
		}
		if !done || len(group) >= coord.MaxRowsOfKey && slices.ContainsFunc(group, func(r *coord.InboxRow) bool { return !r.Kept() }) {
			a.unfinished = append(a.unfinished, group[0].Group())
		}
	}
	if a.applied > 0 && problem == "" {
		a.tx.Unchanged()
	}
	return a.tx.Commit(ctx)
}

// jobProblem says why the job can take no row at all.
func (a *inboxBatch) jobProblem(ctx context.Context, session *coord.Session) (string, error) {
	err := coord.ErrNoJob
	if job.ValidName(a.view.Name()) == nil {
		err = a.view.Require(ctx)
	}
	switch {
	case errors.Is(err, coord.ErrNoJob):
		a.noTasks = true
		return "there is no such job", nil
	case errors.Is(err, coord.ErrDamaged):
		return "the job is damaged", nil
	case err != nil:
		return "", err
	}
	now, _ := session.Clock.Now()
	a.Situation = a.view.Situation(now)
	a.noTasks = !a.Plan.Policy.Tasks
	if err := takesTasks(a.Situation); err != nil {
		return err.Error(), nil //nolint:nilerr // it is the rows' problem
	}
	return "", nil
}

// keep sets a group's rows aside, unless a cancel has the last word on them, and reports whether all fitted the transaction.
func (a *inboxBatch) keep(group []*coord.InboxRow, problem string) bool {
	// Where there can be no task, a cancel leaves nothing to do. This is how a mistaken job name is cleared.
	void := a.noTasks && (a.then == thenCancel || group[len(group)-1].Action == coord.InboxCancel)
	for _, row := range group {
		switch {
		case a.tx.Full():
			return false
		case void:
			a.tx.TakeFromInbox(row)
			a.applied++
		default:
			a.tx.KeepInInbox(row, problem)
		}
	}
	return true
}

// apply adds one key's rows in order, and reports whether all fitted the transaction.
func (a *inboxBatch) apply(ctx context.Context, group []*coord.InboxRow, stored *coord.StoredTask) (bool, error) {
	if stored.Damage != nil {
		return a.keep(group, stored.Damage.Error()), nil
	}
	requests, wrong := make([]job.TaskRequest, len(group)), make([]error, len(group))
	// A row that is wrong holds up no other. It stays until a later put or cancel has replaced it.
	replaced, exists, opens, bytes := -1, a.exists(stored), false, 0
	for i, row := range group {
		if requests[i], wrong[i] = readInboxRow(row); wrong[i] != nil {
			continue
		}
		bytes = max(bytes, len(requests[i].Input))
		switch row.Action {
		case coord.InboxAdd:
			exists, opens = true, opens || !exists
		case coord.InboxPut:
			replaced, exists, opens = i, true, true
		default:
			replaced, opens = i, false
		}
	}
	if a.then >= thenPut {
		replaced = len(group)
	}
	if opens && a.then != thenCancel && (!a.exists(stored) || stored.Value.HasEnded()) && !a.tx.Full() {
		if a.room == nil {
			var err error
			if a.room, err = a.view.Room(ctx); err != nil {
				return false, err
			}
		}
		if err := a.room.Take(a.tx, 1, bytes, false); err != nil {
			a.noRoom = err
			return a.keep(group, "the job is full; see MAX_TASKS"), nil
		}
	}
	for i, row := range group {
		if a.tx.Full() {
			return false, nil
		}
		if wrong[i] != nil && i > replaced {
			a.tx.KeepInInbox(row, wrong[i].Error())
			continue
		}
		if m := a.decide(row.Action, &requests[i], stored); wrong[i] == nil && m.Changed {
			stored = a.tx.PutTask(stored, &m)
		} else if stored.Value != nil {
			a.tx.CheckTask(stored)
		}
		a.tx.TakeFromInbox(row)
		a.applied++
	}
	return true, nil
}

func (a *inboxBatch) exists(stored *coord.StoredTask) bool {
	return stored.Value != nil && !stored.Value.Expired(&a.Plan.Policy, a.Now)
}

// decide does as the routes POST, PUT and DELETE do.
func (a *inboxBatch) decide(action string, r *job.TaskRequest, stored *coord.StoredTask) job.Move {
	switch exists := a.exists(stored); {
	case !exists && action != coord.InboxCancel:
		return a.NewTask(r.Key, a.Spec(r, uuid.NewString()), "", stored.Value)
	case exists && action == coord.InboxPut:
		runID := uuid.NewString()
		return a.Replace(stored.Value, a.Spec(r, runID), runID)
	case exists && action == coord.InboxCancel:
		return a.CancelTask(stored.Value)
	}
	return job.Move{}
}

func readInboxRow(row *coord.InboxRow) (job.TaskRequest, error) {
	if !slices.Contains([]string{coord.InboxAdd, coord.InboxPut, coord.InboxCancel}, row.Action) {
		return job.TaskRequest{}, fmt.Errorf("it asks for %q, which this shardcar does not know", row.Action)
	}
	return taskjson.Put(row.Key, row.Task)
}

// keptInInboxes is KeptInInbox for the first jobs that have any rows.
func (o *Operator) keptInInboxes(ctx context.Context, session *coord.Session) (all []api.KeptCalls, _ error) {
	const most = 100
	if !o.hasInbox() {
		return nil, nil
	}
	inboxes, err := session.Namespace().Inboxes(ctx)
	for _, inbox := range inboxes[:min(len(inboxes), most)] {
		kept, err := KeptInInbox(ctx, inbox)
		if err != nil {
			return nil, err
		}
		if kept != nil {
			all = append(all, *kept)
		}
	}
	slices.SortFunc(all, func(a, b api.KeptCalls) int { return cmp.Compare(a.Job, b.Job) })
	return all, err
}

// KeptInInbox describes a job's rows that could not be applied, or is nil if there are none.
func KeptInInbox(ctx context.Context, inbox coord.Inbox) (*api.KeptCalls, error) {
	count, row, err := inbox.Kept(ctx)
	if count == 0 || err != nil {
		return nil, err
	}
	return &api.KeptCalls{Job: inbox.Job, Count: count, Key: row.Key, Function: row.Action + "_task", Problem: row.Problem}, nil
}
