package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/history/query"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/source"
)

const (
	// handoverPatience is how long a job of THEN may take to accept a fire.
	handoverPatience = 2 * time.Second
	// maxSetShown bounds, in bytes, a list of shards in a message.
	maxSetShown = 80
)

// Facts is what is known of a job. Status knows all of it. An instance knows its
// own shards, and the rest only if it leads.
type Facts struct {
	*job.Situation // its Plan and Control may be nil if there is Damage
	Name           string
	Roster         job.Roster
	Items          []int // the records to look at, in order
	Record         func(item int) *job.Record
	WholeJob       bool // also look at what concerns no one shard

	Damage, Unwritable error
	Archive            error          // why outcomes wait for the history database
	Kept               *api.KeptCalls // of the SQL functions
	Gaps               query.Gaps
	Upgrading          bool
	Tasks              *TaskFacts // of a task job
}

// Diagnose returns the causes that are true, the worst first, and when one more
// may be if nothing changes.
func Diagnose(f *Facts) (causes []api.Cause, again job.Time) {
	d := diagnosis{Facts: f, found: map[string]*api.Cause{}, again: job.Never}
	if f.Unwritable != nil {
		d.say(RegistryUnwritable, "nothing can start or be recorded: %v", f.Unwritable)
	}
	if f.Kept != nil {
		d.say(InboxWaiting, "%s", f.Kept)
	}
	if f.Damage != nil {
		d.say(Damaged, "stopped: %v", f.Damage)
	} else {
		d.lookAtShards()
		d.lookAtTasks()
		d.lookAtDeadlines()
		d.lookAtJob()
	}
	if len(d.found) == 0 {
		return nil, d.again
	}
	for _, kind := range Kinds() {
		if cause := d.found[kind.Code]; cause != nil {
			causes = append(causes, *cause)
		}
	}
	return causes, d.again
}

type diagnosis struct {
	*Facts
	found map[string]*api.Cause // by code
	again job.Time
}

func (d *diagnosis) say(code, format string, args ...any) {
	if text, cause := fmt.Sprintf(format, args...), d.found[code]; cause == nil {
		d.found[code] = &api.Cause{Code: code, Message: text, Summary: text}
	} else {
		cause.Message, cause.Summary = cause.Message+"; "+text, cause.Summary+"; "+text
	}
}

// advise adds commands to a cause that has been said.
func (d *diagnosis) advise(code, format string, args ...any) {
	d.found[code].Message += "; " + fmt.Sprintf(format, args...)
}

// cite gives item's open run, and its error, as the example of a cause that has been said.
func (d *diagnosis) cite(code string, item int) {
	cause, run := d.found[code], d.Record(item).Run
	cause.Example = api.Example{ScheduledAt: run.Fire.UTC(), Item: item, Error: run.LastSetback().Error}
	if cause.Example.Error != "" {
		cause.Message += fmt.Sprintf("; the last error of %s: %s", Brief([]int{item}), cause.Example.Error)
	}
}

// lasted reports whether a time has come. If not, the diagnosis must be made again then.
func (d *diagnosis) lasted(since job.Time, patience time.Duration) bool {
	if since == job.Never {
		return false
	}
	if limit := since.Add(patience); limit > d.Now {
		d.again = min(d.again, limit)
		return false
	}
	return true
}

func (d *diagnosis) lookAtShards() {
	var held, retrying, behind, failed []int
	oldest := job.Never
	for _, item := range d.Items {
		rec := d.Record(item)
		switch {
		case rec == nil:
			continue
		case item == job.GateItem:
			d.lookAtHandovers(rec)
		}
		d.lookAtSpawn(item, rec.Run)
		if run := rec.Run; run != nil && run.State == job.Held {
			held = append(held, item)
			continue
		} else if run != nil && run.Failures+run.Crashes >= job.KeepsFailing {
			retrying = append(retrying, item)
		} else if since := d.overdueSince(item, rec); since != job.Never {
			behind, oldest = append(behind, item), min(oldest, since)
		}
		if rec.Failing() && (item != job.GateItem || d.Plan.Policy.Before || d.Plan.Policy.After) {
			failed = append(failed, item)
		}
	}
	if len(held) > 0 {
		d.say(Held, "%s: held until an operator resolves it", Brief(held))
		d.cite(Held, held[0])
	}
	if len(retrying) > 0 {
		d.say(Retrying, "%s: the run keeps failing, and later work waits behind it", Brief(retrying))
		d.cite(Retrying, retrying[0])
	}
	if len(behind) > 0 {
		_, wait := source.Owed(d.Situation, behind[0], d.Record(behind[0]))
		if limits := d.limits(); wait == "" && limits != "" {
			wait = "earlier work to end, or for its turn under " + limits
		}
		d.say(Behind, "%s: work that has been due since %s has not started; it waits for %s", Brief(behind), oldest, cmp.Or(wait, "earlier work to end"))
	}
	if len(failed) > 0 {
		d.say(LastRunFailed, "%s: the last run ended failed or unknown", Brief(failed))
	}
}

// limits names the job's limits on the whole cluster, if it has any.
func (d *diagnosis) limits() string {
	var names []string
	if d.Plan.Policy.ClusterConcurrency > 0 {
		names = append(names, "CLUSTER_CONCURRENCY")
	}
	if d.Plan.Policy.Rate.Calls > 0 {
		names = append(names, "RATE")
	}
	return strings.Join(names, " or ")
}

// overdueSince is since when item has had a fire or a trigger to start, if that is
// two session timeouts ago, which is longer than any hand-over takes. Otherwise it
// is Never. A run that only waits for a slot is overdue once the fire after it is.
func (d *diagnosis) overdueSince(item int, rec *job.Record) job.Time {
	if d.Control.Paused(item) || !d.Roster.Any(job.Ready) {
		return job.Never
	}
	fire := source.Unstarted(d.Situation, item, rec.Fire)
	since := min(fire, source.WaitingSince(d.Situation, item, rec))
	if !d.lasted(since, 2*d.Timeout) {
		return job.Never
	}
	due, _ := source.Owed(d.Situation, item, rec)
	if rec.Run == nil && due <= d.Now && d.Roster.Find(d.Plan.Owner(item)) != nil && !d.lasted(source.Unstarted(d.Situation, item, fire), 2*d.Timeout) {
		return job.Never
	}
	return since
}

func (d *diagnosis) lookAtHandovers(gate *job.Record) {
	if names := source.Untaken(d.Situation, gate); len(names) > 0 && d.lasted(gate.Handovers[0].Since, handoverPatience) {
		d.say(HandoverWaiting, "THEN: the fires from %s on are kept for %s, which is not registered, is damaged, or has too many triggers waiting",
			gate.Handovers[0].Fire, strings.Join(names, ", "))
	}
}

func (d *diagnosis) lookAtJob() {
	if !d.WholeJob {
		return
	}
	if !d.Roster.Any(job.Ready) {
		d.say(NoInstance, "%s", WhyUnserved(d.Roster))
	} else if d.Plan.Epochs[0].Lockstep && d.Plan.GateOwner == "" && len(d.Plan.Members) > 0 {
		d.say(NoInstance, "no instance that is ready has the job's hooks")
	}
	if items := d.Plan.Unassigned(); len(items) > 0 {
		d.say(Unassigned, "%s: left out of the app's assignment, so no instance runs it", Brief(items))
	}
	if why := d.Plan.Placement.Error; why != "" {
		d.say(AssignFailed, "the app has not dealt the shards, so sticky has: %s", why)
	}
	if d.Control.Moved() {
		d.say(Paused, "paused by shardcar export --move, since the job goes on in another registry; resume it here only to undo the move")
	} else if d.Control.Paused(job.GateItem) {
		d.say(Paused, "paused until a resume")
	} else if paused := d.Control.PausedShards(d.Plan.Count()); len(paused) > 0 {
		d.say(Paused, "%s: paused until a resume", Brief(slices.Collect(paused.All())))
	}
	if g := &d.Gaps; g.Any() && d.Plan.Policy.Tasks {
		d.say(Gaps, "%d of the runs from %s to %s did not succeed", g.Runs+g.Lost, g.First, g.Last)
		d.advise(Gaps, "see them with: shardcar task list %[1]s --state failed; "+
			"send them again within TASK_RETENTION with: shardcar rerun %[1]s --from %[2]s; or close them with: shardcar resolve %[1]s", d.Name, g.First)
	} else if g.Any() {
		d.say(Gaps, "%d of the runs from %s to %s did not succeed, so their windows were not done", g.Runs+g.Lost, g.First, g.Last)
		d.advise(Gaps, "fill them with: shardcar audit %[1]s --from %[2]s --rerun; or close them with: shardcar resolve %[1]s", d.Name, g.First)
	}
	var names []string
	for i := range d.Roster.Members {
		m := &d.Roster.Members[i]
		names = append(names, job.NameOf(m.ID))
		if m.Calls == job.CallsSetAside {
			d.say(InstanceSetAside, "instance %s is set aside: %s", names[i], m.Reason)
		}
	}
	if d.Archive != nil {
		d.say(HistoryWaiting, "outcomes wait in the registry for the history database: %v", d.Archive)
	}
	if d.Upgrading {
		d.say(UpgradeWaiting, "new instances stand by until those of the last release have drained and their calls have ended: %s", cmp.Or(strings.Join(names, ", "), "none is registered"))
	}
}

// Overdue counts the shards whose runs have been due for a session timeout,
// though no sooner than that after since, and returns the oldest such time. It is
// for a job that no instance can run. Anything shorter is an ordinary restart.
func Overdue(f *Facts, since job.Time) (shards int, oldest, again job.Time) {
	d := diagnosis{Facts: f, again: job.Never}
	oldest = job.Never
	if f.Tasks != nil {
		for _, pace := range f.Tasks.Paces {
			if pace.Oldest != 0 && !f.Control.Paused(job.GateItem) && d.lasted(max(pace.Oldest, since), f.Timeout) {
				shards, oldest = shards+1, min(oldest, pace.Oldest)
			}
		}
		return shards, oldest, d.again
	}
	for item := job.GateItem; item < f.Plan.Records; item++ {
		rec := f.Record(item)
		if rec == nil {
			continue
		}
		due, _ := source.Owed(f.Situation, item, rec)
		if run := rec.Run; run != nil && run.State == job.Calling && f.Roster.Find(run.Holder) == nil {
			due = run.Started
		}
		if d.lasted(max(due, since), f.Timeout) {
			shards, oldest = shards+1, min(oldest, due)
		}
	}
	return shards, oldest, d.again
}

// WhyUnserved says why no member takes shards.
func WhyUnserved(roster job.Roster) string {
	if len(roster.Members) == 0 {
		return "no instance is running this job"
	}
	counts := map[job.MemberState]int{}
	for _, m := range roster.Members {
		counts[m.State]++
	}
	var states []string
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		states = append(states, fmt.Sprintf("%d %s", counts[state], state))
	}
	why := "no instance can take shards: " + strings.Join(states, ", ")
	if i := slices.IndexFunc(roster.Members, func(m job.Member) bool { return m.Reason != "" }); i >= 0 {
		why += fmt.Sprintf("; on %s, %s", job.NameOf(roster.Members[i].ID), roster.Members[i].Reason)
	}
	return why
}

// Brief names some items, which are in order and not empty, in a few words.
func Brief(items []int) string {
	switch list := job.SetOf(items...).String(); {
	case items[0] == job.GateItem && len(items) == 1:
		return "the hooks"
	case items[0] == job.GateItem:
		return "the hooks and " + Brief(items[1:])
	case len(items) == 1:
		return "shard " + list
	case len(list) <= maxSetShown:
		return "shards " + list
	}
	return fmt.Sprintf("%d shards", len(items))
}
