package job

import "encoding/json"

// Outcome is how a run ended.
type Outcome string

// The outcomes.
const (
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
	Skipped   Outcome = "skipped"
	Cancelled Outcome = "cancelled"
	Unknown   Outcome = "unknown"
)

// SkippedOnPurpose is not an outcome, but how the runs that are Declined are counted apart from other skipped ones.
const SkippedOnPurpose Outcome = "skipped on purpose"

// IsFailure reports whether o is Failed or Unknown.
func (o Outcome) IsFailure() bool { return o == Failed || o == Unknown }

// An Entry is a line of history: the outcome of one run, or of a range of runs
// that were never sent. Of several entries for one run, which only an operator
// can cause, the one with the greatest Recorded stands, except that a range
// never replaces an earlier outcome: cancelling a backfill undoes no success.
type Entry struct {
	Fire     Time    `json:"at"`
	Item     int     `json:"item"` // GateItem for a hook; unused in a range
	Count    int     `json:"of"`
	Hook     Hook    `json:"hook,omitempty"`
	Outcome  Outcome `json:"outcome,omitempty"` // empty in a notice that a run is held
	Held     bool    `json:"held,omitempty"`    // the shard is now parked
	Reason   string  `json:"reason,omitempty"`  // the error, or why it was skipped or cancelled
	Source   Source  `json:"source,omitempty"`
	Trigger  int64   `json:"trigger,omitempty"`  // the trigger that asked for it
	Resolved bool    `json:"resolved,omitempty"` // an operator gave the outcome
	// Gap marks a skipped range of one fire whose window, from Previous, no later run will have.
	Gap bool `json:"gap,omitempty"`
	// Declined marks a run that the app skipped on purpose. It is no gap.
	Declined bool `json:"declined,omitempty"`
	// Amends marks an outcome that the app reported after the run was recorded as succeeded.
	Amends bool `json:"amends,omitempty"`
	// Parameters is the digest of the fire's parameters. Format 1 did not store it.
	Parameters string `json:"p,omitempty"`
	HasInput   bool   `json:"hasInput,omitempty"` // a trigger gave the fire an input
	Recorded   Time   `json:"recorded"`           // grows with every entry of a shard

	// A task's run is shard 0 of 1, and has these. Many tasks share a Fire, so
	// RunID is what tells their runs apart.
	Key    string `json:"key,omitempty"`
	RunID  string `json:"runId,omitempty"`
	Parent string `json:"parent,omitempty"` // the RunID of a child's parent

	// A range covers Items at Fire and, if Until is set, at every later fire of
	// Cron up to and including Until.
	Items    Set    `json:"items,omitempty"`
	Until    Time   `json:"until,omitempty"`
	Cron     string `json:"cron,omitempty"`
	TimeZone string `json:"timeZone,omitempty"`

	// The rest describes a run that was started.
	Previous   Time            `json:"previous,omitempty"`
	Started    Time            `json:"started,omitempty"`
	Instance   string          `json:"by,omitempty"` // made the last call
	Fence      int64           `json:"fence,omitempty"`
	Attempt    int             `json:"attempt,omitempty"`
	Step       int             `json:"step,omitempty"`
	Status     int             `json:"status,omitempty"`
	Result     string          `json:"result,omitempty"`
	Checkpoint json.RawMessage `json:"checkpoint,omitempty"` // kept unless the run succeeded
	Setbacks   []Setback       `json:"setbacks,omitempty"`
	TraceID    string          `json:"trace,omitempty"` // of the last call
	// Children counts those that the run spawned, and UnreadSignals names the signals that it never took.
	Children      int      `json:"children,omitempty"`
	UnreadSignals []string `json:"unreadSignals,omitempty"`
	// Secret is the hash of the callback secret, where a 202 was taken for a success.
	Secret string `json:"secret,omitempty"`
}

// Closes reports whether e leaves its run needing nothing more.
func (e *Entry) Closes() bool { return e.ClosesGap() || e.Declined }

// ClosesGap reports whether e makes up for an earlier failure of its run.
func (e *Entry) ClosesGap() bool { return e.Outcome == Succeeded || e.Resolved }

// Runs counts the runs that e covers, giving up on a range after limit fires.
func (e *Entry) Runs(limit int) int {
	fires := 1
	if e.Until != 0 {
		c, _ := NewCalendar(e.Cron, e.TimeZone) // one that is unreadable never fires
		for fire := c.Next(e.Fire, e.Until); fire != Never && fires < limit; fire = c.Next(fire, e.Until) {
			fires++
		}
	}
	return fires * max(1, e.Items.Len())
}

// A Setback is a call that failed or went unanswered. A run keeps its last few.
type Setback struct {
	At       Time   `json:"at"`
	Instance string `json:"by"`
	Step     int    `json:"step,omitempty"`
	Attempt  int    `json:"attempt"`
	Status   int    `json:"status,omitempty"`
	Error    string `json:"error"`
}
