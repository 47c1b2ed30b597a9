package sidecar

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/operate"
)

const (
	// inboxPage is how many rows of one job are taken before the next job has its turn.
	inboxPage = 256
	// standInAfter is how long rows may wait before any instance applies them, since the first may be dead.
	standInAfter = 250 * time.Millisecond
	// keptRetry is how often rows that could not be applied are tried again.
	keptRetry = 2 * time.Second
	// inboxRecheck is how often an empty inbox is read, whatever the watch says.
	inboxRecheck = 5 * time.Second
)

// An inboxWorker applies what the SQL functions have asked for. Any instance may, so
// that none waits for a session to time out, but the others leave it to the first while it keeps up.
type inboxWorker struct {
	*services
	operator *operate.Operator
	jobs     *jobs

	hasRows atomic.Bool
	kept    atomic.Int64 // rows, while this is the first instance

	waiting   map[string][]string // by job, the groups that the last look left to the first instance
	cursors   map[string]string   // by job, the last kept group that was tried again
	problems  map[string]string   // by job, what was last logged
	retriedAt time.Time
}

// hasInbox reports whether the inbox may have rows. Except on PostgreSQL, only a restore adds any.
func (w *inboxWorker) hasInbox() bool { return w.cfg.Postgres.DSN != "" || w.hasRows.Load() }

// run works until the session or ctx ends.
func (w *inboxWorker) run(ctx context.Context, session *coord.Session) {
	w.hasRows.Store(session.Restored())
	for failing := false; w.hasInbox(); {
		changed, err := session.WatchInbox(ctx)
		wait := retryWait
		if err == nil {
			wait, err = w.look(ctx, session)
		}
		if err != nil && !failing && ctx.Err() == nil && session.Connected() {
			w.log.Error("cannot apply what the SQL functions have asked for; trying again", "error", err)
		}
		failing = err != nil
		if failing {
			changed, wait = nil, retryWait
		} else if len(w.waiting) > 0 {
			changed = nil
		}
		select {
		case <-changed:
		case <-time.After(wait):
		case <-session.Done():
			return
		case <-ctx.Done():
			return
		}
	}
}

// look deals with a page of each job's rows, and says when to look again.
func (w *inboxWorker) look(ctx context.Context, session *coord.Session) (wait time.Duration, err error) {
	inboxes, err := session.Namespace().Inboxes(ctx)
	first := false
	if err == nil && len(inboxes) > 0 {
		first, err = session.IsFirst(ctx)
	}
	if err != nil {
		return 0, err
	}
	w.hasRows.Store(len(inboxes) > 0)
	waited := w.waiting
	wait, w.waiting = inboxRecheck, map[string][]string{}
	for _, inbox := range inboxes {
		groups, err := inbox.Groups(ctx, false, "", inboxPage)
		switch {
		case err != nil || len(groups) == 0:
			wait = min(wait, keptRetry)
		case first || slices.ContainsFunc(groups, func(g string) bool { return slices.Contains(waited[inbox.Job], g) }):
			_, err = w.operator.ApplyInbox(ctx, session, inbox, groups)
			wait = 0
		default:
			w.waiting[inbox.Job], wait = groups, min(wait, standInAfter)
		}
		if err != nil {
			return 0, err
		}
	}
	if !first {
		inboxes = nil
	}
	if len(inboxes) == 0 || time.Since(w.retriedAt) >= keptRetry {
		w.retriedAt = time.Now()
		if progress, err := w.retryKept(ctx, session, inboxes); progress || err != nil {
			w.retriedAt = time.Time{}
			return 0, err
		}
	}
	return wait, nil
}

// retryKept tries a page of each job's kept rows again, and says what is left.
func (w *inboxWorker) retryKept(ctx context.Context, session *coord.Session, inboxes []coord.Inbox) (progress bool, err error) {
	cursors := map[string]string{}
	for _, inbox := range inboxes {
		groups, err := inbox.Groups(ctx, true, w.cursors[inbox.Job], inboxPage)
		if err == nil && len(groups) == 0 && w.cursors[inbox.Job] != "" {
			groups, err = inbox.Groups(ctx, true, "", inboxPage)
		}
		if err == nil && len(groups) > 0 {
			var applied int
			applied, err = w.operator.ApplyInbox(ctx, session, inbox, groups)
			cursors[inbox.Job], progress = groups[len(groups)-1], progress || applied > 0
		}
		if err != nil {
			return false, err
		}
	}
	w.cursors = cursors
	if progress {
		return true, nil
	}
	return false, w.reportKept(ctx, inboxes)
}

func (w *inboxWorker) reportKept(ctx context.Context, inboxes []coord.Inbox) error {
	total, problems := 0, map[string]string{}
	for _, inbox := range inboxes {
		kept, err := operate.KeptInInbox(ctx, inbox)
		if err != nil {
			return err
		}
		if kept == nil {
			continue
		}
		total, problems[inbox.Job] = total+kept.Count, kept.Problem
		if !w.tell(inbox.Job, kept) && w.problems[inbox.Job] == "" {
			w.log.Warn("calls of the SQL functions cannot be applied", "job", inbox.Job, "why", kept.String())
		}
	}
	for name := range w.problems {
		if problems[name] == "" {
			w.tell(name, nil)
		}
	}
	w.kept.Store(int64(total))
	w.problems = problems
	return nil
}

// tell gives a job's monitor the news, and reports whether this instance has one.
func (w *inboxWorker) tell(name string, kept *api.KeptCalls) bool {
	l := w.jobs.find(name)
	if l != nil {
		l.monitor.kept.Store(kept)
		l.wake()
	}
	return l != nil
}
