package sidecar

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/history/query"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/source"
)

var errStillRunning = errors.New("it has not finished with that fire yet")

// handovers gives the fires that have succeeded to the jobs that THEN names, on
// behalf of the gate's owner. Each job has a transaction of its own, so one that
// cannot take its fires holds up nothing else.
type handovers struct {
	refused map[string]refusal // by job
}

type refusal struct {
	at  job.Time
	why string
}

// give makes one attempt for each job that is owed fires, and says when the next is due.
func (h *handovers) give(ctx context.Context, m *coord.Membership, s *job.Situation, log *slog.Logger) (again job.Time, err error) {
	again = job.Never
	gate := m.View.Records.Get(job.GateItem)
	if gate == nil || len(gate.Handovers) == 0 {
		h.refused = nil
		return again, nil
	}
	names := source.Untaken(s, gate)
	if len(names) == 0 {
		names = []string{""} // THEN has changed, and nobody is owed them any more
	}
	for _, name := range names {
		last := h.refused[name]
		if next := last.at.Add(retryWait); next > s.Now {
			again = min(again, next)
			continue
		}
		fires, move := source.Give(s, m.View.Records.Get(job.GateItem), name)
		tx := m.View.Begin()
		tx.Own(&move)
		if err = follow(ctx, m.Session, tx, name, fires, s.Now); err == nil {
			if err = tx.Commit(ctx); err == nil {
				again = s.Now
				continue
			}
			if !errors.Is(err, coord.ErrFull) {
				return job.Never, err
			}
		}
		if h.refused == nil {
			h.refused = map[string]refusal{}
		}
		h.refused[name], again = refusal{s.Now, err.Error()}, min(again, s.Now.Add(retryWait))
		if last.why != err.Error() {
			log.Warn("a job that THEN names cannot take its fires; they are kept for it", "then", name, "error", err)
		}
	}
	return again, nil
}

// follow adds to tx the triggers that give fires to the named job.
func follow(ctx context.Context, session *coord.Session, tx *coord.Tx, name string, fires []job.Handover, now job.Time) error {
	if len(fires) == 0 {
		return nil
	}
	v := session.Inspect(name).RunsOnly()
	if err := v.Refresh(ctx); err != nil || v.Damage() != nil {
		return cmp.Or(err, v.Damage())
	}
	if v.Plan().Policy.Tasks {
		return errors.New("it is a task job, which takes no fires; spawn a child in it instead")
	}
	control := v.Control()
	for i := range fires {
		if since, may := source.MayHaveHad(v.Control(), &fires[i]); may {
			entries, err := v.History().Standing(ctx, fires[i].Fire, 0)
			if err != nil {
				return err
			}
			if slices.ContainsFunc(entries, func(e job.Entry) bool { return e.Trigger >= since }) {
				continue
			}
		}
		t, err := triggerFor(ctx, v, &fires[i], now)
		if err != nil {
			return err
		}
		control = source.Follow(v.Plan(), control, &fires[i], t, now)
	}
	if control != v.Control() {
		tx.SetControlOf(v, control)
	}
	return nil
}

// triggerFor keeps the count, the parameters and the windows of a fire that the job has had before.
func triggerFor(ctx context.Context, v *coord.View, fire *job.Handover, now job.Time) (job.Trigger, error) {
	first := job.Trigger{Previous: fire.Previous}
	if !fire.Repeats || v.Upgrading() {
		return first, nil
	}
	if slices.ContainsFunc(v.Control().Triggers, func(t job.Trigger) bool { return t.Fire == fire.Fire && t.Cause != fire.Cause }) {
		return first, errStillRunning // its windows are not in the history until then
	}
	t, found, err := v.History().Repeat(ctx, fire.Fire, query.Job{Revisions: v.Plan().Revisions(), Now: now})
	if err != nil || !found {
		return first, err
	}
	kept, err := v.Parameters.Kept(ctx, v.Plan())
	if !kept(t.Parameters) {
		t.Parameters = ""
	}
	return t, err
}
