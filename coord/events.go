package coord

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardcar/shardcar/internal/access"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// An event's key is a time that runs backwards, its kind, and a tag of its own.
const (
	routineKind = 'r'
	otherKind   = 'o'
	endOfKeys   = job.Time(1<<(5*timeLength) - 1)
	// eventsCompared is how far back an order is recognised as a repeat.
	eventsCompared = 16
)

// A PendingEvent is an event that has yet to be stored with its order. It outlives
// views, so an order of several steps and attempts stores it once.
type PendingEvent struct {
	job.Event

	tag  string
	done bool
	keys []string // the log as it was last read, with this event's key first
}

// Attach has the next transaction of v that writes anything store p too. It must
// follow each Refresh, since an attempt whose reply was lost may have stored it.
func (v *View) Attach(ctx context.Context, p *PendingEvent, now job.Time) error {
	v.event = p
	if p == nil || p.done {
		return nil
	}
	if p.tag == "" {
		p.tag = v.newTag()
	}
	keys, err := v.conn.Scan(ctx, &v.tables.events, registry.Range{}, 2*job.MaxEvents+deletesPerCommit)
	if err != nil {
		return fmt.Errorf("list the events of job %q: %w", v.name, err)
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return len(key) <= timeLength })
	kind := byte(otherKind)
	if p.Routine() {
		kind = routineKind
	}
	alike := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return key[timeLength] != kind })
	recent, _, err := v.readEvents(ctx, alike[:min(len(alike), eventsCompared)])
	if err != nil {
		return err
	}
	stored := slices.ContainsFunc(alike, func(key string) bool { return key[timeLength+1:] == p.tag })
	p.At, p.done = now, p.Repeats(recent) || stored
	position := endOfKeys - now
	if len(keys) > 0 { // it follows the newest, whatever that one's clock said
		position = min(position, parseTime(keys[0][:timeLength])-1)
	}
	p.keys = append([]string{formatTime(position) + string(kind) + p.tag}, alike...)
	return nil
}

// eventOps gives the write of the view's pending event, if it has one.
func (v *View) eventOps() []registry.Op {
	if p := v.event; p != nil && !p.done {
		return []registry.Op{v.tables.events.Create(p.keys[0], encode(&p.Event))}
	}
	return nil
}

// addEvent puts the pending event into a transaction that writes.
func (t *Tx) addEvent(ctx context.Context) {
	ops := t.v.eventOps()
	if len(ops) > 0 && (len(t.entries) > 0 || slices.ContainsFunc(t.ops, func(op registry.Op) bool { return op.Kind != registry.OpCheck })) {
		t.checkJob()
		t.add(ops[0], func() { t.v.eventStored(ctx) })
	}
}

// eventStored deletes the oldest events. That is a transaction of its own, so that
// nothing in the log can keep an order from being stored. If it fails, the next order does it.
func (v *View) eventStored(ctx context.Context) {
	p := v.event
	p.done = true
	if len(p.keys) <= job.MaxEvents {
		return
	}
	var ops []registry.Op
	for _, key := range p.keys[max(job.MaxEvents, len(p.keys)-deletesPerCommit):] {
		ops = append(ops, v.tables.events.Delete(key, registry.AnyVersion))
	}
	_ = v.commits.commit(ctx, ops...)
}

// ResolveLost is query.Reader.ResolveLost, with the pending event.
func (v *View) ResolveLost(ctx context.Context, from, to job.Time) (int, error) {
	ops := v.eventOps()
	runs, err := v.History().ResolveLost(ctx, from, to, ops...)
	if err == nil && runs > 0 && len(ops) > 0 {
		v.eventStored(ctx)
	}
	return runs, err
}

// Events reads a page of the job's events, newest first, from after a cursor. It
// leaves out, and counts, those that are damaged. It needs no other node of the job to be sound.
func (v *View) Events(ctx context.Context, cursor string, limit int) (events []*job.Event, next string, damaged int, err error) {
	if err := v.Sync(ctx); err != nil {
		return nil, "", 0, err
	}
	if err := v.readRoot(ctx); err != nil || v.root.value == nil {
		return nil, "", 0, cmp.Or(err, errors.Join(ErrNoJob, v.root.damage))
	}
	keys, err := v.conn.Scan(ctx, &v.tables.events, registry.Range{After: strings.TrimSpace(cursor)}, limit+1)
	if err != nil {
		return nil, "", 0, fmt.Errorf("list the events of job %q: %w", v.name, err)
	}
	if len(keys) > limit {
		keys, next = keys[:limit], keys[limit-1]
	}
	events, damaged, err = v.readEvents(ctx, keys)
	return events, next, damaged, err
}

func (v *View) readEvents(ctx context.Context, keys []string) (events []*job.Event, damaged int, err error) {
	events, faults := make([]*job.Event, len(keys)), make([]error, len(keys))
	err = readEach(keys, func(key string) error {
		i, _ := slices.BinarySearch(keys, key)
		r, err := readRow[job.Event](ctx, v.conn, &v.tables.events, key)
		events[i] = r.Value
		if errors.Is(err, ErrDamaged) {
			faults[i], err = err, nil
		}
		return err
	})
	damaged = len(slices.DeleteFunc(faults, func(err error) bool { return err == nil }))
	return slices.DeleteFunc(events, func(e *job.Event) bool { return e == nil }), damaged, err
}

// deployEvent is that of an instance whose declaration replaces the stored definition.
func (v *View) deployEvent(config *job.Config, replaced []string) *PendingEvent {
	e := job.Event{Via: v.opts.Instance, Order: job.Order{By: access.Deploy, Action: "deploy"}, Changes: job.Changes(&v.Config().Definition, &config.Definition)}
	for _, name := range replaced {
		e.Replaced = append(e.Replaced, job.SettingKey(name))
	}
	return &PendingEvent{Event: e}
}
