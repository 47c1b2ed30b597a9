package job

import (
	"errors"
	"fmt"
	"slices"
)

const (
	// maxInlineSignal is the largest input that is kept in the record, and not in a row of its own.
	maxInlineSignal = 512
	maxSignalIDs    = 1_000
	// callOverhead bounds a payload's bytes, apart from what the app itself has given.
	callOverhead = 4 << 10
)

// Why a signal is refused.
var (
	ErrNoRun       = errors.New("no run is open to take the signal")
	ErrSignalsFull = fmt.Errorf("the run holds %d signals that it has not taken, which is the limit", MaxSignals)
)

// A StoredSignal is a signal in a run's record.
type StoredSignal struct {
	Signal
	Row  string `json:"row,omitempty"` // names the row that has the input, if that is large
	Size int    `json:"size"`          // in a call
}

// A SignalID is a signal that a record has taken, which outlasts the run.
type SignalID struct {
	Digest string `json:"id"`
	At     Time   `json:"at"`
}

// SignalledAt is when the record took a signal with this id, or zero.
func (r *Record) SignalledAt(id string) Time {
	d := digest(id)
	if i := slices.IndexFunc(r.SignalIDs, func(s SignalID) bool { return s.Digest == d }); i >= 0 {
		return r.SignalIDs[i].At
	}
	return 0
}

// Signal gives the open run a signal. One whose id it knows changes nothing.
func (s *Situation) Signal(item int, rec *Record, signal Signal, id string) (Move, error) {
	m := s.Begin(item, rec)
	if t := s.task; t != nil && rec.Run == nil && len(rec.Reruns) == 0 && t.NextFire() != Never {
		// The next fire of a cron task is opened now, so that it cannot be skipped along with its signal.
		m.Record.Fire = t.NextFire()
		m.Open(Origin{Fire: m.Record.Fire, Previous: m.Record.Take(m.Record.Fire, 0), Source: FromCron, Epoch: 1}, 1, "", 0)
	}
	run := m.Record.Run
	switch {
	case rec.SignalledAt(id) != 0:
		return m, nil
	case run == nil || s.cancels(item, run):
		return m, ErrNoRun
	case len(run.Flow.Signals) >= MaxSignals:
		return m, ErrSignalsFull
	}
	stored := StoredSignal{Signal: signal, Size: len(Marshal(signal)) + 1}
	if len(signal.Input) > maxInlineSignal {
		stored.Row = digest([]any{id, s.Now})
		m.Large, stored.Input = new(stored), nil
		m.useRows()
	}
	run.Flow.Signals = append(slices.Clone(run.Flow.Signals), stored)
	m.Record.SignalIDs, m.Changed = appendRecent(rec.SignalIDs, maxSignalIDs, SignalID{digest(id), s.Now}), true
	return m, nil
}

// giveSignals gives the next step as many signals as fit its call, and at least one if there is any.
func (m *Move) giveSignals() {
	run := m.Record.Run
	room := MaxCall - callOverhead - len(run.Checkpoint)
	if shape := m.shape(&run.Origin); shape != nil {
		room -= len(Marshal([]string{shape.Parameter, shape.ShardParameters[m.Item]}))
	}
	if run.HasInput {
		room -= len(m.Inputs[run.Fire])
	}
	if m.task != nil {
		room -= len(m.task.Spec.Input)
	}
	f, n := &run.Flow, 0
	for ; n < len(f.Signals) && (n == 0 || f.Signals[n].Size <= room); n++ {
		room -= f.Signals[n].Size
	}
	f.give(&Given{Signals: f.Signals[:n]})
	f.Signals = f.Signals[n:]
}

// SignalNames lists the signals that the run has yet to hear of.
func (r *Run) SignalNames() (names []string) {
	signals := r.Flow.Signals
	if g := r.Flow.Given; g != nil && r.Attempt == 0 {
		signals = slices.Concat(g.Signals, signals)
	}
	for i := range signals {
		names = append(names, signals[i].Name)
	}
	return names
}
