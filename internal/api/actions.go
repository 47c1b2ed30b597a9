package api

import (
	"encoding/json"
	"time"

	"github.com/shardcar/shardcar/internal/job"
)

// An Action is the body of POST /v1/jobs/{job}/{verb}. Every field is optional,
// except that backfill needs From.
type Action struct {
	// Shards limits any verb to these. Named with At, rerun sends them whatever
	// their outcome; otherwise it sends only what ended without success.
	Shards job.Set `json:"shards,omitempty"`
	// At is the fire to rerun or cancel. Without it, rerun takes the newest fire
	// in history, and cancel takes all that is open or owed.
	At time.Time `json:"scheduledAt,omitzero"`
	// From and To bound a backfill, a rerun or a resolve, both included. A zero To is now.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// Outcome is resolve's verdict: succeeded, failed, skipped, cancelled,
	// unknown, or retry. Without it the run stays failed or unknown.
	Outcome string `json:"outcome,omitempty"`
	// Definition is "current" to rerun or backfill under today's shard count,
	// parameters and schedule. Without it each fire keeps those that it had.
	Definition string `json:"definition,omitempty"`
	// Again makes a backfill send the runs that succeeded too.
	Again bool `json:"again,omitempty"`
	// Children is "again" to rerun a parent whose children's outcomes are gone, and so run them all again.
	Children string `json:"children,omitempty"`
	// DryRun makes a backfill or rerun only say what it would send.
	DryRun bool `json:"dryRun,omitempty"`
	// Input is any JSON, which every call of a trigger's fire carries.
	Input json.RawMessage `json:"input,omitempty"`
	// ID makes a trigger, backfill or rerun safe to send twice.
	ID string `json:"id,omitempty"`
	// Seen is the state in which the sender saw the runs that At and Shards name:
	// an outcome, "held" or "pruned". A rerun or resolve is refused if one has another.
	Seen string `json:"seen,omitempty"`
	// SeenAt is when the sender looked. A cancel or resolve is refused if it would
	// take a run that has come, or been held, since then.
	SeenAt time.Time `json:"seenAt,omitzero"`
}

// A Receipt says what a change did.
type Receipt struct {
	Message string `json:"message"` // a sentence for a person
	Runs    int    `json:"runs"`    // asked for, cancelled or resolved
	// Stopping counts those of a cancel's Runs whose call is still open, so that the app may still be working.
	Stopping int `json:"stopping,omitempty"`
	// Incomplete is set if a rerun or backfill left out a run that ended without
	// success, because that run is held or an earlier order is sending it again.
	Incomplete bool `json:"incomplete,omitempty"`
	// ScheduledAt is the first fire that was asked for, or from which an edit holds.
	ScheduledAt time.Time      `json:"scheduledAt,omitzero"`
	Progress    *ProgressQuery `json:"progress,omitempty"` // set when runs were asked for
	DryRun      *Preview       `json:"dryRun,omitempty"`   // set, with Runs zero, when nothing was asked for
}

// A Preview is what a backfill or rerun would send. That of an edit has only NextFires and their TimeZone.
type Preview struct {
	Fires int `json:"fires"` // zero in a task job
	Runs  int `json:"runs"`
	// Succeeded counts those of Runs that had succeeded or were resolved, and Recounted the
	// runs of the same fires that had done so under another shard count, and so other runIds.
	Succeeded int `json:"succeeded"`
	Recounted int `json:"succeededUnderAnotherCount"`
	// LeftOut counts the runs that a backfill spares because they succeeded, or the tasks that cannot be rerun.
	LeftOut     int                 `json:"leftOut"`
	Definitions []PreviewDefinition `json:"definitions"` // oldest first
	NextFires   []time.Time         `json:"nextFires,omitempty"`
	TimeZone    string              `json:"timeZone,omitempty"`
}

// A PreviewDefinition is the part of a Preview that has one shard count and one set of parameters.
type PreviewDefinition struct {
	ShardCount int       `json:"shardingTotalCount"`
	Parameters string    `json:"parametersDigest"`
	Current    bool      `json:"current"` // the job has both now
	Fires      int       `json:"fires"`
	Runs       int       `json:"runs"`
	From       time.Time `json:"from"`
	To         time.Time `json:"to"`
}

// A ProgressQuery names the triggers that one request made.
type ProgressQuery struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

// Progress says how far a request for runs has got.
type Progress struct {
	Done     bool                `json:"done"`
	Outcomes map[job.Outcome]int `json:"outcomes"`
	Waiting  []string            `json:"waiting,omitempty"`
}
