package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// A window is the time that a run was given: from previous, which is zero for
// the beginning of time, to the run's fire.
type window struct {
	run      Run
	previous job.Time
	source   fmt.Stringer // the call or entry that shows it
	sent     job.Time
}

func (w window) String() string {
	from := "the beginning"
	if w.previous != 0 {
		from = clock(w.previous.UTC())
	}
	return fmt.Sprintf("the window from %s to %s of %s", from, clock(w.run.Fire.UTC()), w.source)
}

// checkWindows checks that the windows of each shard follow one another, with no
// overlap and no hole, and that all shards start from one instant after a change of count.
func (c *checker) checkWindows() {
	windows, redefined := c.windows()
	// Backfills may leave holes in the time before the first window that a shard was sent.
	begins := map[int]job.Time{}
	bySent := slices.SortedStableFunc(slices.Values(windows), func(a, b window) int { return cmp.Compare(a.sent, b.sent) })
	for _, w := range slices.Backward(bySent) {
		if w.run.Count == bySent[0].run.Count {
			begins[w.run.Item] = w.previous
		}
	}
	hole := func(run Run, from, to job.Time, what string) {
		begin, had := begins[run.Item]
		if !had && len(bySent) > 0 { // a shard that came later begins where the job did
			begin = bySent[0].previous
		}
		if to > begin && !slices.ContainsFunc(redefined, func(w window) bool { return w.run.Item == run.Item && w.previous < to && from < w.run.Fire }) {
			c.report(Window, run, "no run or gap has the time from %s to %s, %s", clock(from.UTC()), clock(to.UTC()), what)
		}
	}
	var newest, start window   // of all shards: so far, and before the last change of count
	latest := map[int]window{} // of each shard, since that change
	for _, w := range windows {
		if end := newest.run; end.Count != 0 && end.Count != w.run.Count {
			for end.Item = range end.Count {
				if from := cmp.Or(latest[end.Item], start).run.Fire; from < end.Fire && (from != 0 || c.evidence.Since == 0) {
					hole(end, from, end.Fire, "which this shard had skipped before the count changed")
				}
			}
			start = newest
			clear(latest)
		}
		switch before := cmp.Or(latest[w.run.Item], start); {
		case before.source == nil: // the shard's first window may start anywhere
		case w.previous == 0:
			c.report(Window, w.run, "%s has a null start, but comes after %s", w, before)
		case w.previous < before.run.Fire:
			c.report(Window, w.run, "%s overlaps %s", w, before)
		case w.previous > before.run.Fire:
			hole(w.run, before.run.Fire, w.previous, "just before "+w.String())
		}
		latest[w.run.Item], newest = w, w
	}
}

// windows returns each run's window by fire, leaving out the empty ones, and checks
// that no run has two. Those of runs under the current definition are listed apart.
//
// History counts beside the calls: a run that was claimed, but whose call never
// arrived, has used its window too.
func (c *checker) windows() (kept, redefined []window) {
	ofRun := map[Run]window{}
	add := func(w window, source job.Source) {
		switch first, seen := ofRun[w.run]; {
		case w.run.Hook != "" || w.run.Fire <= c.evidence.Since:
		case w.previous > w.run.Fire:
			c.report(Window, w.run, "%s ends before it starts", w)
		case w.previous == w.run.Fire && c.askedBeforeGap(w.run):
		case c.redefined(w.run, source, w.sent):
			redefined = append(redefined, w)
		case !seen:
			ofRun[w.run] = w
			if w.previous < w.run.Fire {
				kept = append(kept, w)
			}
		case w.previous != first.previous:
			c.report(Window, w.run, "%s does not keep %s", w, first)
		}
	}
	for _, call := range c.calls {
		add(window{call.run(), call.Previous, call, job.At(call.Start)}, call.Source)
	}
	for _, e := range c.entries {
		if e.Gap && e.Outcome != job.Skipped {
			c.report(Untrue, Run{Fire: e.Fire}, "%s is a gap, but is not skipped", e)
		}
		if e.Gap || (e.Started != 0 && (e.Outcome != job.Skipped || e.Resolved)) {
			for run := range c.covered(e) {
				if !c.provedUnsent(run, e) {
					add(window{run, e.Previous, e, cmp.Or(e.Started, e.Recorded)}, e.Source)
				}
			}
		}
	}
	slices.SortFunc(kept, func(a, b window) int {
		return cmp.Or(cmp.Compare(a.run.Fire, b.run.Fire), cmp.Compare(a.run.Count, b.run.Count), cmp.Compare(a.run.Item, b.run.Item))
	})
	return kept, redefined
}

// provedUnsent reports whether e held a run whose holder came back and said that it had never
// sent it. If the run was then cancelled or skipped, its window has gone to the next one.
func (c *checker) provedUnsent(run Run, e *Entry) bool {
	r := c.runs[run]
	return e.Held && r != nil && len(r.calls) == 0 && slices.ContainsFunc(r.entries, func(later *Entry) bool {
		return later.Recorded > e.Recorded && later.Started == 0 && !later.Resolved && (later.Outcome == job.Cancelled || later.Outcome == job.Skipped)
	})
}

// askedBeforeGap reports whether a skipped run was asked for again before it became
// a gap. Its window was empty until then, so that request's is too.
func (c *checker) askedBeforeGap(run Run) bool {
	gap := c.runs[run].gap
	return gap != nil && slices.ContainsFunc(slices.Concat(c.orders[api.Rerun], c.orders[api.Backfill]), func(o *Order) bool {
		return o.names(run) && c.earliest(o) <= max(gap.Recorded, job.At(gap.Stored))
	})
}
