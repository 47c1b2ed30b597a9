package job

// KeepsFailing is how many calls of one step must go wrong before a run that is still open counts as failing.
const KeepsFailing = 3

// A Tally counts a job's tasks, or says how a transaction changes the counts.
type Tally struct {
	Open     int64 `json:"open,omitempty"`    // have not ended, apart from those Waiting
	Waiting  int64 `json:"waiting,omitempty"` // spawn, or wait for children or a signal
	Held     int64 `json:"held,omitempty"`
	Retrying int64 `json:"retrying,omitempty"` // keep failing
	Blocked  int64 `json:"blocked,omitempty"`  // cannot spawn yet
	Late     int64 `json:"late,omitempty"`     // past DEADLINE
	Awaited  int64 `json:"awaited,omitempty"`  // children whose end has yet to reach their parent
	Ended    int64 `json:"ended,omitempty"`    // apart from children that last as long as their parent
	Failed   int64 `json:"failed,omitempty"`   // of those Ended, and not resolved
	Kept     int64 `json:"kept,omitempty"`     // those children
	Children int64 `json:"children,omitempty"` // that this job's runs have, in any job

	OpenBytes  int64 `json:"openBytes,omitempty"` // of those Open and Waiting
	EndedBytes int64 `json:"endedBytes,omitempty"`
	ChildBytes int64 `json:"childBytes,omitempty"` // of those Children that have ended, with their results

	// These two are times, and are not summed: the greater one is kept.
	Evicted      int64 `json:"evicted,omitempty"`      // the end of the newest task that was forgotten early
	ChildrenGone int64 `json:"childrenGone,omitempty"` // the newest fire of a run whose children were removed
}

// Fields lists the numbers in the order in which they are stored.
func (t *Tally) Fields() [16]*int64 {
	return [...]*int64{
		&t.Evicted, &t.ChildrenGone,
		&t.Open, &t.Waiting, &t.Held, &t.Retrying, &t.Blocked, &t.Awaited, &t.Ended, &t.Kept, &t.Children, &t.OpenBytes, &t.EndedBytes, &t.Late,
		&t.Failed, &t.ChildBytes,
	}
}

// Add adds u to t, times sign.
func (t *Tally) Add(u Tally, sign int64) {
	t.Evicted, t.ChildrenGone = max(t.Evicted, u.Evicted), max(t.ChildrenGone, u.ChildrenGone)
	to, from := t.Fields(), u.Fields()
	for i := 2; i < len(to); i++ { // all but Evicted and ChildrenGone
		*to[i] += sign * *from[i]
	}
}

// Tally is how the task counts, if it takes so many bytes.
func (t *Task) Tally(bytes int) (n Tally) {
	count := func(is bool) int64 {
		if is {
			return 1
		}
		return 0
	}
	n.Awaited = count(t.Parent != nil && t.Parent.Awaited)
	if t.HasEnded() {
		n.Kept = count(t.Parent != nil && !t.Parent.Released)
		n.Ended, n.EndedBytes, n.Failed = 1-n.Kept, (1-n.Kept)*int64(bytes), count(t.Place.Section == EndedBadly)
		return n
	}
	if run := t.Run; run != nil {
		n.Held, n.Late = count(run.State == Held), count(run.Late)
		n.Waiting = count(run.State == Waiting && run.Flow.Pending())
		n.Retrying = count(run.State != Held && run.Failures+run.Crashes >= KeepsFailing)
		n.Blocked = count(run.State == Waiting && run.Flow.Spawn != nil && run.Flow.Spawn.Blocked != "")
	}
	n.Open, n.OpenBytes = 1-n.Waiting, int64(bytes)
	return n
}
