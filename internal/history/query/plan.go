package query

import (
	"cmp"
	"context"
	"slices"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/job"
)

// Limits on one request.
const (
	maxFires = 100_000   // of a backfill
	maxRuns  = 1_000_000 // that have been owed before
)

// A Request asks for past fires.
type Request struct {
	Source job.Source // job.FromRerun or job.FromBackfill
	// A rerun takes the fire At, or those from From to To, or else the newest. A zero To is now.
	At, From, To job.Time
	Shards       job.Set
	Current      bool // use today's shard count, parameters and schedule
	Again        bool // a backfill sends what succeeded too
}

// A Plan is the triggers that carry out a Request, oldest first. The caller fills
// in Seq, Asked and Cause.
type Plan struct {
	Triggers []job.Trigger
	Runs     int
	Empty    int // runs whose windows will be empty
	Done     int // runs that a backfill left out, since they succeeded or were resolved
	// Unsettled counts the runs that had ended without success, and were left out since they are open.
	Unsettled int
	// Partial counts the fires for which the registry has no outcome of some shard
	// that is not asked for. THEN cannot follow those.
	Partial int
	// Succeeded counts those of Runs that had succeeded or were resolved, and Recounted
	// the runs of the same fires that had done so under another shard count.
	Succeeded, Recounted int
	Shapes               []PlannedShape // oldest first
}

// A PlannedShape is the part of a Plan that has one shard count and one set of parameters.
type PlannedShape struct {
	Count       int
	Parameters  string // their digest
	Today       bool   // the job has both now
	Fires, Runs int
	First, Last job.Time
}

// Plan works out a rerun or a backfill, so that each run keeps its identity and its window.
func (r Reader) Plan(ctx context.Context, req Request, j Job) (Plan, error) {
	if len(j.Revisions) == 0 {
		return Plan{}, refuse(Unavailable, "the job has not started yet")
	}
	return withListing(ctx, r, func(l listing) (Plan, error) {
		p, err := r.plan(ctx, l, req, &j)
		switch {
		case err != nil:
			return Plan{}, err
		// Whatever the registry has of a run is its latest entry, so one fire that it has whole needs no archive.
		case p.scan.archiveErr != nil && !req.Again && (req.From != 0 || !p.whole):
			return Plan{}, refuse(Unavailable, "nothing was asked for: %v; wait for it%s", p.scan.archiveErr, p.regardless(""))
		case len(p.scan.damage) > 0 && !p.unknownToo:
			return Plan{}, refuse(Conflict, "nothing was asked for: %s; repair that%s", p.scan.warning(),
				p.regardless(`, or rerun with both "scheduledAt" and "shards", which sends a run whatever its outcome`))
		}
		return p.Plan, p.refusal
	})
}

// regardless advises a backfill that needs no history, where the request's fires are the schedule's.
func (p *planner) regardless(otherwise string) string {
	if p.Source == job.FromBackfill || p.job.today().Cron != "" && (p.At == 0 || p.scheduleOf(p.At) != nil) {
		return `, or backfill with "again": true, which sends every scheduled run whatever its outcome`
	}
	return otherwise
}

// Repeat is for THEN. If history has the fire, it returns a trigger that runs all
// its shards again with the count, the parameters and the windows that they had.
// Where those parameters are no longer kept, the trigger names them all the same.
// It reads only the registry, and needs only j's Revisions and Now.
func (r Reader) Repeat(ctx context.Context, at job.Time, j Job) (_ job.Trigger, found bool, _ error) {
	r.Archive, j.Pending = nil, nil
	j.Open, j.HasParameters = func(job.Time, int) bool { return false }, func(string) bool { return true }
	triggers, err := withListing(ctx, r, func(l listing) ([]job.Trigger, error) {
		p, err := r.plan(ctx, l, Request{Source: job.FromUpstream, At: at, Again: true}, &j)
		return p.Triggers, err
	})
	if err != nil || len(triggers) == 0 {
		return job.Trigger{}, false, err
	}
	return triggers[0], true, nil
}

// A planner turns fires, oldest first, into triggers.
type planner struct {
	Plan
	Request
	job      *Job
	scan     *scan
	calendar []source // the schedule that applies at each time, oldest first

	closedToo  bool // send what succeeded or was resolved
	unknownToo bool // send what was pruned

	fires, owed int
	whole       bool // every selected shard of the last fire was found or open
	refusal     error
}

func (r Reader) plan(ctx context.Context, l listing, req Request, j *Job) (p *planner, err error) {
	p = &planner{Request: req, job: j}
	named := req.Source == job.FromRerun && len(req.Shards) > 0
	p.closedToo, p.unknownToo = req.Again || named && req.From == 0, req.Again || named && req.At != 0
	parsed := schedules{}
	if p.calendar, err = parsed.ofRevisions(calendarOf(j, req.Current), j.Now); err != nil {
		return p, err
	}
	find := search{within: between(req.From, cmp.Or(req.To, j.Now))}
	if find.expected, err = parsed.expected(j); err != nil {
		return p, err
	}
	switch {
	case req.Source == job.FromBackfill:
		for _, src := range p.calendar {
			find.expected = append(find.expected, source{series: src.series})
		}
	case req.At != 0:
		find.within = history.Point(req.At)
	case req.From != 0:
		find.outcomes = []job.Outcome{job.Failed, job.Unknown, job.Skipped, job.Cancelled}
		if !req.Current {
			find.shards = req.Shards
		}
	default:
		find.within.To, find.backward = history.EndOfTime, true
	}
	// A rerun of a period, or of the newest fire, stops only where history has something.
	expected := find.expected
	if req.Source == job.FromRerun && req.At == 0 {
		find.expected = nil
	}
	p.scan = r.scan(l, find)
	for _, src := range expected[len(find.expected):] {
		src.bounds = find.within
		p.scan.add(src)
	}
	return p, p.scan.each(ctx, func(f *fire) bool {
		p.refusal = p.consider(f)
		return p.refusal == nil && !find.backward
	})
}

// calendarOf gives revisions that cover all time. Today's schedule applies where the job had none.
func calendarOf(j *Job, current bool) []job.Revision {
	today := job.Revision{Until: job.Never, Cron: j.today().Cron, TimeZone: j.today().TimeZone}
	revisions := []job.Revision{today}
	if current {
		return revisions
	}
	for _, revision := range j.Revisions {
		next, last := today, &revisions[len(revisions)-1]
		next.After = revision.After
		if revision.Cron != "" {
			next.Cron, next.TimeZone = revision.Cron, revision.TimeZone
		}
		if next.Cron != last.Cron || next.TimeZone != last.TimeZone {
			last.Until = next.After
			revisions = append(revisions, next)
		}
	}
	return revisions
}

// scheduleOf returns the part of the calendar that has this fire, or nil.
func (p *planner) scheduleOf(at job.Time) *series {
	for i := range p.calendar {
		if s := &p.calendar[i].series; s.Has(at) && s.atOrAfter(at) == at {
			return s
		}
	}
	return nil
}

// before is the calendar's newest fire before at, or zero.
func (p *planner) before(at job.Time) job.Time {
	for i := range slices.Backward(p.calendar) {
		if fire := p.calendar[i].atOrBefore(at - 1); fire != 0 {
			return fire
		}
	}
	return 0
}

// consider adds what the request wants of one fire.
func (p *planner) consider(f *fire) error {
	switch {
	case p.Source == job.FromUpstream && len(f.entries) == 0, p.Source == job.FromBackfill && p.scheduleOf(f.at) == nil:
		return nil
	case p.Source == job.FromBackfill && p.fires == maxFires:
		return refuse(Invalid, "the range has more than %d fires, which is the limit; backfill it in parts", maxFires)
	case p.owed > maxRuns:
		return refuse(TooLarge, "a %s takes at most %d runs that were owed before, which it reached at %s; narrow from and to", p.Source, maxRuns, f.at)
	}
	p.fires++
	t := job.Trigger{Source: p.Source, Fire: f.at}
	t.Count, t.Parameters = p.identity(f)
	c, err := p.choose(f, t.Count)
	if err == nil && p.Current {
		c = p.chooseToday(f, t.Count, c)
		t.Count, t.Parameters = p.job.today().Shards, parametersOf(p.job.today())
	}
	if err != nil || c.size() == 0 {
		return err
	}
	if today := parametersOf(p.job.today()); t.Parameters != today && t.Parameters != job.NoParameters && !p.job.HasParameters(t.Parameters) {
		if len(f.entries) == 0 || slices.ContainsFunc(f.entries, func(e *job.Entry) bool { return !history.IsUnsent(e) }) {
			return refuse(Conflict, "the fire of %s had other parameters than the job has now, and they are no longer kept; "+
				`to use today's, ask with "definition": "current"`, f.at)
		}
		t.Parameters = today // the fire never ran, so it has no identity to keep
	}
	if t.Input, err = p.input(f); err != nil {
		return err
	}
	c.apply(&t)
	p.count(f, &t, c)
	p.append(t)
	return nil
}

// input reports whether a trigger gave the fire an input, and refuses a fire whose input is gone.
func (p *planner) input(f *fire) (bool, error) {
	const instead = "nothing was asked for; trigger the job with that input, and resolve this fire if it has a gap"
	switch {
	case p.job.HasInput == nil:
	case p.job.HasInput(f.at):
		return true, nil
	case slices.ContainsFunc(f.entries, func(e *job.Entry) bool { return e.HasInput }):
		return false, refuse(Conflict, "the fire of %s had an input that is no longer kept, so %s", f.at, instead)
	case p.job.DroppedInputs.Has(f.at) && len(f.entries) == 0 && f.scheduled == 0 && p.scheduleOf(f.at) == nil:
		return false, refuse(Conflict, "the fire of %s has been pruned, and may have had an input that is no longer kept, so %s", f.at, instead)
	}
	return false, nil
}

// identity gives the shard count and the digest of the parameters that a fire had.
func (p *planner) identity(f *fire) (count int, parameters string) {
	if len(f.entries) == 0 {
		if t := p.pending(f.at); f.scheduled == 0 && t != nil {
			return t.Count, t.Parameters // an earlier request has yet to leave an entry
		} else if f.scheduled == 0 {
			return p.job.today().Shards, parametersOf(p.job.today())
		}
		return f.scheduled, parametersOf(p.revisionAt(f.at))
	}
	// A fire that has since been sent whole under another count has moved to that one.
	count = f.lastSent(func(*Run) bool { return true })
	var first *job.Entry
	for _, e := range f.entries {
		if (count == 0 || e.Count == count) && (first == nil || history.IsUnsent(first) && !history.IsUnsent(e)) {
			first = e
		}
	}
	switch {
	case first.Parameters != "":
		return first.Count, first.Parameters
	case first.Trigger != 0: // from format 1, which ran a trigger under the definition of the day
		return first.Count, parametersOf(p.revisionAt(cmp.Or(first.Started, first.Recorded)))
	}
	return first.Count, parametersOf(p.revisionAt(f.at))
}

// pending finds the oldest backfill or rerun under way that has this fire, or returns nil.
func (p *planner) pending(at job.Time) *job.Trigger {
	for i := range p.job.Pending {
		if t := &p.job.Pending[i]; t.Count != 0 && t.Parameters != "" && (t.Fire == at || t.Fire < at && t.Calendar().Next(at-1, t.Until) == at) {
			return t
		}
	}
	return nil
}

// revisionAt gives the revision of a time, or today's if none is known.
func (p *planner) revisionAt(at job.Time) *job.Revision {
	if i := slices.IndexFunc(p.job.Revisions, func(e job.Revision) bool { return e.After < at && at <= e.Until }); i >= 0 {
		return &p.job.Revisions[i]
	}
	return p.job.today()
}

// parametersOf allows for format 1, which stored no digest where there were no parameters.
func parametersOf(revision *job.Revision) string {
	return cmp.Or(revision.Parameters, job.NoParameters)
}

// count adds a trigger of one fire to the totals.
func (p *planner) count(f *fire, t *job.Trigger, c choice) {
	p.Runs += c.size()
	p.countShape(t, c.size())
	p.countSucceeded(f, t)
	for w, shards := range c.shards {
		if w.rule == job.EmptyWindows {
			p.Empty += shards.Len()
		}
	}
	if t.AfterHookOnly || t.Shards.Within(t.Count).Len() < t.Count {
		stored := (&fire{entries: f.stored}).runs(nil)
		for item := range t.Count {
			if stored[Key{Item: item, Count: t.Count}] == nil && (t.AfterHookOnly || !t.Shards.Has(item)) {
				p.Partial++
				break
			}
		}
	}
}

func (p *planner) countShape(t *job.Trigger, runs int) {
	i := slices.IndexFunc(p.Shapes, func(s PlannedShape) bool { return s.Count == t.Count && s.Parameters == t.Parameters })
	if today := p.job.today(); i < 0 {
		isToday := t.Count == today.Shards && t.Parameters == parametersOf(today)
		i, p.Shapes = len(p.Shapes), append(p.Shapes, PlannedShape{Count: t.Count, Parameters: t.Parameters, Today: isToday, First: t.Fire})
	}
	s := &p.Shapes[i]
	s.Fires, s.Runs, s.Last = s.Fires+1, s.Runs+runs, t.Fire
}

func (p *planner) countSucceeded(f *fire, t *job.Trigger) {
	if t.AfterHookOnly || !p.closedToo && !p.Current {
		return
	}
	for key, run := range f.runs(nil) {
		switch {
		case key.Item == job.GateItem || !run.closed():
		case key.Count != t.Count:
			p.Recounted++
		case t.Shards.Selects(key.Item):
			p.Succeeded++
		}
	}
}

// append extends the last trigger if t is just what that one's next fire would be.
func (p *planner) append(t job.Trigger) {
	if n := len(p.Triggers); n > 0 {
		last := &p.Triggers[n-1]
		end := max(last.Fire, last.Until)
		if s := p.scheduleOf(t.Fire); s != nil && s.Has(last.Fire) && s.atOrBefore(t.Fire-1) == end &&
			(t.Previous == end || t.Windows == job.EmptyWindows) && len(t.Starts)+len(last.Starts) == 0 &&
			t.Windows == last.Windows && t.Count == last.Count && t.Parameters == last.Parameters &&
			t.AfterHookOnly == last.AfterHookOnly && !t.Input && !last.Input && slices.Equal(t.Shards, last.Shards) {
			last.Until, last.Cron, last.TimeZone = t.Fire, s.cron, s.zone
			return
		}
	}
	p.Triggers = append(p.Triggers, t)
}
