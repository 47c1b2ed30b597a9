package coord

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// maxRemembered is how many records are compared after a new session.
const maxRemembered = 64

// memory is what a process has seen of a job. With it, the process can tell that
// the registry has been wiped or restored from a backup, and limit the harm.
type memory struct {
	origin  string // of the namespace
	created int64  // of the job's node
	config  *job.Config
	plan    *job.Plan
	control *job.Control

	// The rest is set from the end of one view until the next has been checked.
	detached  bool
	wentBack  bool
	lostTouch job.Time
	stamps    map[string]stamp    // by path
	records   map[int]*job.Record // of its own shards
}

// detach takes note of how far a view had got.
func (m *memory) detach(s *Session, v *View) {
	m.wentBack = m.wentBack || v.WentBack()
	if m.detached || m.plan == nil {
		return
	}
	m.detached, m.lostTouch = true, job.At(s.opts.Wall())
	if s.disconnected.Load() || v.WentBack() {
		m.lostTouch = cmp.Or(job.Time(s.lostTouch.Load()), m.lostTouch)
	}
	m.stamps = map[string]stamp{v.tree.path(configNode): v.config.stamp, v.tree.path(planNode): v.plan.stamp, v.tree.path(controlNode): v.control.stamp}
	m.records = map[int]*job.Record{}
	for item := range m.plan.Owned(v.id).All() {
		if rec := v.Records.Get(item); rec != nil {
			m.records[item] = rec
			if len(m.records) <= maxRemembered {
				m.stamps[v.tree.record(item)] = v.Records.node(item).stamp
			}
		}
	}
}

// rebuild gives the nodes of a job that is registered at now. If the registry has
// lost the job, its edits and pauses are kept and its windows go on where they were.
func (m *memory) rebuild(decl *job.Declaration, now job.Time) (*job.Config, *job.Plan, *job.Control) {
	if !m.detached {
		return &job.Config{Definition: decl.Definition, Declared: decl.Digest()}, job.NewPlan(&decl.Definition, now), &job.Control{}
	}
	plan := job.NewPlan(&m.config.Definition, max(now, m.lostTouch.Add(job.HeadStart)))
	plan.Epochs[0].From = m.plan.ResumeFrom(m.records, m.control, m.lostTouch)
	return m.config, plan, new(job.Control).KeepPauses(m.control)
}

// recover compares a view that has just been refreshed with the memory, and
// repairs what the registry has lost. Otherwise it only brings the memory up to date.
func (m *memory) recover(ctx context.Context, s *Session, v *View, log *slog.Logger) (err error) {
	if v.Damage() != nil {
		return nil
	}
	sameJob := m.origin == s.origin && m.created == v.root.created
	lostOrders := m.plan != nil && (m.control.PausesChanged > v.Control().PausesChanged || m.config.Changed > v.Config().Changed)
	if sameJob && !m.detached && lostOrders {
		v.reader.wentBack.Store(true)
	}
	if v.WentBack() {
		return ErrConflict // the next Attach starts afresh
	}
	switch {
	case !m.detached:
	case sameJob:
		m.wentBack = m.wentBack || lostOrders
		if !m.wentBack {
			m.wentBack, err = m.anyOlder(ctx, v)
		}
		if err == nil && m.wentBack {
			if err = m.restore(ctx, v, v.Control().Recover(m.control, m.lostTouch), nil); err == nil {
				log.Error("THE REGISTRY HAS GONE BACK IN TIME, as after a restore from a backup: runs whose outcomes it lost are recorded unknown and not sent again, "+
					"and pauses and edits are put back; see shardcar audit", "until", m.lostTouch.String())
			}
		}
	case m.origin != s.origin || m.origin == "": // or else the job was removed and registered again
		gaps := m.plan.LeftOut(m.records, v.Plan().Newest().From, job.At(s.opts.Wall()))
		if err = m.restore(ctx, v, v.Control().KeepPauses(m.control), gaps); err == nil {
			log.Error("THE REGISTRY HAS LOST THIS JOB'S DATA: going on from now with the same pauses and edits; earlier runs are not sent again, and their history and waiting triggers are gone")
		}
	}
	if err == nil {
		*m = memory{origin: s.origin, created: v.root.created, config: v.Config(), plan: v.Plan(), control: v.Control()}
	}
	return err
}

// anyOlder reports whether some node is at an earlier version than the last view saw.
func (m *memory) anyOlder(ctx context.Context, v *View) (bool, error) {
	for path, seen := range m.stamps {
		got, err := v.conn.Get(ctx, path, false)
		if err != nil && !errors.Is(err, registry.ErrNoNode) {
			return false, err
		}
		if err == nil && seen.after(&got) {
			return true, nil
		}
	}
	return false, nil
}

// restore uses several transactions, since together the nodes could be too large for one.
func (m *memory) restore(ctx context.Context, v *View, control *job.Control, gaps []job.Entry) error {
	if m.config.Changed > v.Config().Changed {
		tx := v.Begin()
		tx.SetConfig(m.config)
		if err := tx.Commit(ctx); err != nil {
			return err
		}
	}
	for control != v.Control() || len(gaps) > 0 {
		tx := v.Begin()
		tx.SetControl(control)
		n := min(len(gaps), recordsPerCommit)
		tx.entries, gaps = gaps[:n], gaps[n:]
		if err := tx.Commit(ctx); err != nil {
			return err
		}
	}
	return nil
}
