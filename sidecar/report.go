package sidecar

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/operate"
	"github.com/shardcar/shardcar/internal/workflow"
	"github.com/shardcar/shardcar/webhook"
)

// heartbeatPatience bounds the storing of heartbeats, which no one request owns.
const heartbeatPatience = 10 * time.Second

// A reporter takes what apps post to their callback URLs. Any sidecar can take
// any call's report, since all that it needs is in the registry.
type reporter struct {
	operator *operate.Operator
	jobs     *jobs

	mu         sync.Mutex
	heartbeats map[heartbeatKey]*heartbeat // the newest of each call, while it is being stored
	// stoppedUpTo has, by job, the highest fence of a call that was told to stop while nothing could be stored.
	stoppedUpTo map[string]int64
}

type heartbeatKey struct {
	name string
	token
}

// A heartbeat is one write, for all the heartbeats of a call that came while the write before it was under way.
type heartbeat struct {
	answer job.Answer
	begun  bool
	done   chan struct{}
	stop   bool
	err    error
}

// superseded is the error for a call whose answer is no longer wanted.
type superseded string

func (s superseded) Error() string { return string(s) }

// Report implements api.Backend.
func (r *reporter) Report(ctx context.Context, name, text string, verb api.Verb, body []byte) (stop bool, err error) {
	t, ok := parseToken(text)
	if !ok {
		return false, api.Errorf(api.Forbidden, "this is not a callback URL that shardcar gave out; use the call's callbackUrl as it came")
	}
	var target *job.Target
	l := r.jobs.find(name)
	if l != nil {
		target = &l.declared.Load().Target
	}
	read := func(backoff job.Backoff) (job.Answer, error) {
		return webhook.ReadReport(string(verb), body, backoff, target, t.secret)
	}
	switch answer, errRead := read(job.Backoff{}); {
	case errors.Is(errRead, webhook.ErrTooLarge):
		return false, api.Errorf(api.TooLarge, "%v", errRead)
	case errRead != nil:
		return false, api.Errorf(api.Invalid, "%v", errRead)
	case verb == api.Heartbeat:
		stop, err = r.heartbeat(ctx, heartbeatKey{name, t}, answer)
	default:
		if stop, err = r.store(ctx, name, t, read); err == nil {
			r.jobs.pulses.forget(heartbeatKey{name, t})
		}
	}
	switch refusal, _ := errors.AsType[*api.Error](err); {
	case errors.As(err, new(superseded)):
		return true, api.Errorf(api.Conflict, "%v", err)
	case refusal != nil && refusal.Code == api.Conflict:
		return false, api.Errorf(api.Unavailable, "%v", err) // damage: the report is wanted once that is repaired
	case refusal != nil && refusal.Code == api.Unavailable:
		return verb == api.Heartbeat && r.mustStop(l, t), api.Errorf(api.Unavailable, "%v; try again", err)
	}
	return stop && err == nil, err
}

// heartbeat stores a heartbeat, or gives up when the lease ends: the app must hear of that in time.
func (r *reporter) heartbeat(ctx context.Context, key heartbeatKey, answer job.Answer) (bool, error) {
	r.mu.Lock()
	before := r.heartbeats[key]
	if before != nil && !before.begun {
		if answer.Checkpoint != nil {
			before.answer = answer
		}
		r.mu.Unlock()
		<-before.done
		return before.stop, before.err
	}
	h := &heartbeat{answer: answer, done: make(chan struct{})}
	r.heartbeats[key] = h
	r.mu.Unlock()
	if before != nil {
		<-before.done
	}
	r.mu.Lock()
	h.begun = true
	r.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), heartbeatPatience)
	defer cancel()
	term := r.jobs.sessions.lease()
	if term != nil {
		defer context.AfterFunc(term, cancel)()
		if h.answer.Checkpoint != nil || !r.changesNothing(ctx, key) {
			h.stop, h.err = r.store(ctx, key.name, key.token, func(job.Backoff) (job.Answer, error) { return h.answer, nil })
		}
	}
	if term == nil || errors.Is(h.err, context.Canceled) {
		h.err = api.Errorf(api.Unavailable, "this sidecar has lost touch with the registry, so the heartbeat was not stored")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	close(h.done)
	if r.heartbeats[key] == h {
		delete(r.heartbeats, key)
	}
	return h.stop, h.err
}

// changesNothing reports whether an empty heartbeat has been heard without a write, and the app may go on.
func (r *reporter) changesNothing(ctx context.Context, key heartbeatKey) bool {
	if r.jobs.draining.isReached() {
		return false
	}
	if pin, ok := r.jobs.pulses.renew(key); !ok || !pin.Holds(ctx) {
		return false
	}
	r.jobs.pulses.held(key)
	return true
}

// notePulse lets the empty heartbeats that follow a stored one do without a write, if no other instance needs to see them.
func (r *reporter) notePulse(ctx context.Context, c *coord.Current, key heartbeatKey, run *job.Run, heard time.Time) {
	// Whether another instance's app should stop depends on more than a pin covers.
	if run == nil || run.State != job.Reporting || run.Secret == "" || run.Stopped || job.NameOf(run.Holder) != r.jobs.cfg.Instance {
		return
	}
	if judges, _ := c.Judges(ctx); judges { // after an error, the next heartbeat is written too
		r.jobs.pulses.stored(pulse{key: key, pin: c.Pin(), at: heard, checked: heard, timeout: run.Heartbeat.D()})
	}
}

// store writes what a report means for its run.
func (r *reporter) store(ctx context.Context, name string, t token, read func(job.Backoff) (job.Answer, error)) (stop bool, err error) {
	var written []byte // by this request, if only the reply was lost
	err = r.operator.ChangeRun(ctx, name, func(view *coord.View, s *job.Situation) error {
		c, err := view.Current(ctx, t.at, s.Now)
		if err = cmp.Or(operate.NotMoved(s, api.Unavailable), err); err != nil { // the app then reports again
			return err
		}
		if written != nil && c.Record != nil && bytes.Equal(job.Marshal(c.Record), written) && (c.Record.Run == nil || c.Record.Run.Secret == "") {
			return nil
		}
		var m job.Move
		heard := time.Now()
		if err = awaits(c, t); err == nil {
			answer, _ := read(s.Plan.Policy.Backoff(c.Record.Run))
			where, err := r.whereabouts(ctx, c, t)
			if err != nil {
				return err
			}
			m, stop = c.Report(t.at.Item, c.Record, answer, where)
		} else if accepted, errFind := acceptedOnly(ctx, c, t, err); accepted == nil {
			return errFind
		} else if answer, _ := read(job.Backoff{}); answer.Kind == job.Retry || answer.Kind == job.Rejected || answer.Kind == job.Continue {
			m = c.Amend(c.Record, *accepted, answer)
		} else {
			return nil // the app works on, or has finished, and the success stands
		}
		tx := view.Begin()
		tx.Put(c, &m)
		written = job.Marshal(&m.Record)
		if err = tx.Commit(ctx); err == nil {
			r.jobs.recorded(name, tx.Entries())
			if c.Record.Run != nil && t.matches(c.Record.Run.Secret) {
				r.notePulse(ctx, c, heartbeatKey{name, t}, m.Record.Run, heard)
			}
		}
		return err
	})
	return stop, err
}

// awaits says why the record does not wait for the token's call, or returns nil.
func awaits(c *coord.Current, t token) error {
	switch rec := c.Record; {
	case rec == nil && c.Task != nil:
		return superseded("this call is superseded: its task no longer exists")
	case rec == nil:
		return superseded("this call is superseded: its shard no longer exists")
	case rec.Fence < t.fence && (t.fence < int64(c.View.Plan().Revisions()[0].After) || t.fence+c.Timeout.Milliseconds() < int64(rec.Recorded)):
		return superseded("this call is superseded: the registry has lost it, or its job has been registered afresh")
	case rec.Fence < t.fence:
		return api.Errorf(api.Unavailable, "this call is not known here yet")
	case rec.Fence > t.fence:
		return superseded("this call is superseded: its shard or task has had a later call")
	case rec.Run == nil || rec.Run.Secret == "":
		return superseded("this call is superseded: it has been answered already, or its run has ended")
	case !t.matches(rec.Run.Secret):
		return api.Errorf(api.Forbidden, "the secret in this callback URL is wrong")
	}
	return nil
}

// acceptedOnly finds the success of a superseded call that was answered with a
// 202 while the job had no HEARTBEAT_TIMEOUT. Without one, it returns the refusal.
func acceptedOnly(ctx context.Context, c *coord.Current, t token, refusal error) (*job.Entry, error) {
	fire, ok := t.fire()
	if !ok || !errors.As(refusal, new(superseded)) || c.Record == nil {
		return nil, refusal
	}
	var entries []job.Entry
	if c.Task == nil {
		var err error
		if entries, err = c.View.History().Standing(ctx, fire, t.at.Item); err != nil {
			return nil, err
		}
	} else if end := c.Task.Value.End; end != nil {
		entries = []job.Entry{*end}
	}
	if i := slices.IndexFunc(entries, func(e job.Entry) bool { return e.Fence == t.fence && t.matches(e.Secret) }); i >= 0 {
		return &entries[i], nil
	}
	return nil, refusal
}

// Results implements api.TaskBackend.
func (r *reporter) Results(ctx context.Context, name, text string, from int) (page job.Children, err error) {
	t, ok := parseToken(text)
	if !ok {
		return page, api.Errorf(api.Forbidden, "this is not a URL that shardcar gave out; use children.next as it came")
	}
	err = r.operator.ChangeRun(ctx, name, func(view *coord.View, s *job.Situation) error {
		c, err := view.Current(ctx, t.at, s.Now)
		if err == nil {
			err = awaits(c, t)
		}
		if err != nil {
			return err
		}
		run := c.Record.Run
		if run.Flow.Given == nil {
			return workflow.ErrBadCursor
		}
		page, err = workflow.Page(ctx, view.Family(c.RunID(t.at.Item, run)), run.Flow.Given, from, t.url(r.jobs.callbackURL, name))
		return err
	})
	switch {
	case errors.As(err, new(superseded)):
		err = api.Errorf(api.Conflict, "%v", err)
	case errors.Is(err, workflow.ErrBadCursor):
		err = api.Errorf(api.Invalid, "%v", err)
	}
	return page, err
}

// whereabouts says what has become of the instance whose app has a run.
func (r *reporter) whereabouts(ctx context.Context, c *coord.Current, t token) (job.Whereabouts, error) {
	item, run := t.at.Item, c.Record.Run
	if c.Task != nil {
		item = coord.Partition(t.at.Row)
	}
	w := job.Whereabouts{Stopped: r.wasStopped(c.Name, t, run), Leaving: r.jobs.draining.isReached()}
	if owner := c.View.Plan().Owner(item); owner == "" || job.NameOf(owner) == job.NameOf(run.Holder) {
		return w, nil
	}
	disabled, err := c.View.Members.IsDisabled(ctx, job.NameOf(run.Holder))
	// An instance that is out of the plan, as just after a restart, may soon have its shard back.
	takesShards := slices.ContainsFunc(c.View.Plan().Members, func(id string) bool { return job.NameOf(id) == job.NameOf(run.Holder) })
	if !takesShards && err == nil && c.Task == nil && c.View.Plan().MayBeSpare(run.Holder) {
		takesShards, err = c.View.Members.IsReady(ctx, run.Holder) // as a spare, which the plan does not list
	}
	w.Leaving, w.Dealt = w.Leaving || disabled, takesShards && c.Task == nil // a task is as well off on one instance as on another
	return w, err
}

func (r *reporter) wasStopped(name string, t token, run *job.Run) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return t.fence <= r.stoppedUpTo[name] && job.NameOf(run.Holder) == r.jobs.cfg.Instance
}

// mustStop reports whether an app whose heartbeat could not be stored should
// stop: this instance has lost its lease, and others may soon take the silence
// for death. Under FAILOVER=hold they would only wait, unless they may take its slot.
func (r *reporter) mustStop(l *loop, t token) bool {
	if l == nil || r.jobs.sessions.lease() != nil {
		return false
	}
	confirmed := r.jobs.started
	if session := r.jobs.sessions.last.Load(); session != nil {
		confirmed = session.Lease.Confirmed()
	}
	stops := func(p *job.Policy) bool {
		return p != nil && !p.CallsOutliveLease() && time.Since(confirmed) >= p.HeartbeatTimeout.D()/3
	}
	// After an edit the two differ, and the run may have been claimed under either.
	if !stops(&l.declared.Load().Policy) && !stops(l.policy.Load()) {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stoppedUpTo[l.name] = max(r.stoppedUpTo[l.name], min(t.fence, r.jobs.wall().Add(r.jobs.cfg.MaxClockSkew).UnixMilli()))
	return true
}
