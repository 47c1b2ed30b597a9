package history

import (
	"fmt"

	"github.com/shardcar/shardcar/internal/job"
)

// Check refuses what no sidecar writes, since counts and items size and index slices.
func Check(entries []job.Entry) error {
	for i := range entries {
		e := &entries[i]
		if e.Count < 1 || e.Count > job.MaxShards || len(e.Items) == 0 && (e.Item < job.GateItem || e.Item >= e.Count) {
			return fmt.Errorf("there is no shard %d of %d", e.Item, e.Count)
		}
	}
	return nil
}

// FiresOf bounds the fires that e covers. A task that was dated 1970 or earlier counts as at the first instant.
func FiresOf(e *job.Entry) Period { return Period{max(e.Fire, 1), max(e.Fire, e.Until, 1)} }

// IsTask reports whether e belongs to a task job.
func IsTask(e *job.Entry) bool { return e.Key != "" }

// RunID is the runId of e's run, or of the first run of a task's range.
func RunID(namespace, name string, e *job.Entry) string {
	if IsTask(e) {
		return e.RunID
	}
	return job.RunID(namespace, name, e.Fire, e.Item, e.Count, e.Hook)
}

// MayRepeat reports whether e's run may have an earlier entry.
func MayRepeat(e *job.Entry) bool {
	return e.Held || e.Resolved || e.Gap || e.Amends || e.Trigger != 0 || len(e.Items) > 0 && e.Outcome == job.Unknown ||
		e.Source.Replays() || e.Source == job.FromUpstream
}

// IsAlarming reports whether e calls for an alert.
func IsAlarming(e *job.Entry) bool { return e.Held || !e.Resolved && e.Outcome.IsFailure() }

// IsGap reports whether e leaves work undone that no later run will do.
func IsGap(e *job.Entry) bool { return !e.Resolved && (e.Gap || e.Outcome.IsFailure()) }

// IsUnsent reports whether e only says that runs were skipped or cancelled before their first
// call, or that the app skipped them. Either way they hold no window.
func IsUnsent(e *job.Entry) bool {
	return e.Declined || (e.Outcome == job.Skipped || e.Outcome == job.Cancelled) && e.Attempt == 0 && e.Step == 0 && !e.Gap && !e.Resolved
}

// IsIncomplete reports whether e's runs hold a window whose work is not done:
// they are gaps, or were cancelled after they were sent.
func IsIncomplete(e *job.Entry) bool {
	return IsGap(e) || e.Outcome == job.Cancelled && !e.Resolved && !IsUnsent(e)
}

// FailsRequest reports whether e is a trigger's run that ended without success.
func FailsRequest(e *job.Entry) bool {
	return e.Trigger != 0 && e.Outcome != "" && e.Outcome != job.Succeeded && !e.Declined
}

func classOf(e *job.Entry) Class {
	kept := e.Held || e.Resolved || IsIncomplete(e) || e.Source == job.FromManual || e.Source.Replays()
	if IsTask(e) {
		kept = IsGap(e) || MayRepeat(e) // apps cancel their tasks all day
	}
	if kept {
		return Kept
	}
	return Ordinary
}

func traitsOf(e *job.Entry) (traits Traits) {
	if MayRepeat(e) {
		traits |= Repeats
	}
	if IsTask(e) {
		traits |= Tasks
	}
	switch {
	case IsAlarming(e):
		traits |= Alarming
	case IsIncomplete(e) || FailsRequest(e):
		traits |= Unsuccessful
	}
	return traits
}
