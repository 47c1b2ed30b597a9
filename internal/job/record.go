package job

import "errors"

// A Record is how far one shard has got. Its owner runs whatever the record
// says is owed; everything else follows from that.
type Record struct {
	Cursor
	Covered

	Fence    int64   `json:"fence,omitempty"`
	Ended    Time    `json:"ended,omitempty"`    // when the shard last became idle
	Recorded Time    `json:"recorded,omitempty"` // of its last Entry
	Last     Outcome `json:"last,omitempty"`     // of the run that ended last
	Newest   Outcome `json:"newest,omitempty"`   // of its newest fire, whatever was rerun since
	Resolved bool    `json:"resolved,omitempty"` // an operator has closed that run

	Run *Run `json:"run,omitempty"`
	// Cancelling is the id of a run whose cancel has yet to reach all its descendants. Nothing starts meanwhile.
	Cancelling string     `json:"cancelling,omitempty"`
	SignalIDs  []SignalID `json:"signalIds,omitempty"` // oldest first
	Reruns     []Origin   `json:"reruns,omitempty"`    // of a cron task, which wait behind its open run or a cancel

	// The gate's record alone has these.
	Gate      *Gate      `json:"gate,omitempty"`
	Handovers []Handover `json:"handovers,omitempty"` // oldest first
}

// A Cursor is the sources' place in the work of a shard.
type Cursor struct {
	// Every scheduled fire up to Fire, and every trigger up to the fire
	// TriggerFire of Trigger, has an outcome or is the open run.
	Fire        Time  `json:"fire,omitempty"`
	Trigger     int64 `json:"trigger,omitempty"`
	TriggerFire Time  `json:"triggerFire,omitempty"`
	// Deferred is a fire that was about to run when a pause came. It runs after
	// the resume, however late that is.
	Deferred Time `json:"deferred,omitempty"`
	// Lost is the newest fire that the gate recorded as unknown after the registry
	// went back. The shards' next windows start there.
	Lost Time `json:"lost,omitempty"`
	// Followed is the last Gate.Seq that a shard has taken, or that the gate has given out.
	Followed int64 `json:"followed,omitempty"`
	Replayed bool  `json:"replayed,omitempty"` // the last run was a backfill or a rerun
}

// Prepare checks a decoded record.
func (r *Record) Prepare() (err error) {
	if g := r.Gate; g != nil {
		err = errors.Join(g.Source.check(), oneOf("phase", g.Phase, PhaseBefore, PhaseShards, PhaseAfter, phaseClosing))
	}
	if run := r.Run; run != nil {
		err = errors.Join(err, run.Source.check(), oneOf("run state", run.State, Waiting, Calling, Reporting, Held),
			oneOf("hook", run.Hook, "", BeforeHook, AfterHook), oneOf("FAILOVER", run.Failover, "", FailoverResend, FailoverGiveUp, FailoverHold),
			oneOf("wait", run.Flow.Await, "", AwaitChildren, AwaitSignal))
	}
	return err
}

// Awaits reports whether the call with this fence and holder may still be
// answered. The holder matters, since a claim that lost a race can have the
// fence of the one that won.
func (r *Record) Awaits(fence int64, holder string) bool {
	return r.Run != nil && r.Run.Secret != "" && r.Fence == fence && r.Run.Holder == holder
}

// NewestOutcome is how the shard's newest fire ended.
func (r *Record) NewestOutcome() Outcome {
	if r.Newest == "" {
		return r.Last // no run has ended since format 1
	}
	return r.Newest
}

// Failing reports whether the shard's newest fire ended failed or unknown, and nobody has closed it.
func (r *Record) Failing() bool { return r.NewestOutcome().IsFailure() && !r.Resolved }
