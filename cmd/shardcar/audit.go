package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

const (
	auditPage  = 1_000 // fires
	maxGapRows = 40
)

// An auditor holds the flags of the audit command.
type auditor struct {
	*cli
	query      api.AuditQuery
	rerun      bool
	definition string
	children   string
	how        asking
}

func (c *cli) audit() *cobra.Command {
	a := &auditor{cli: c}
	cmd := c.client(&cobra.Command{
		Use:   "audit JOB",
		Short: "Account for every fire on every shard, and exit 1 on a gap",
		Long: `Counts each expected run as succeeded, resolved, failed, skipped, cancelled, unknown,
open or pruned, and lists the gaps, which are all but the first two, with their
reasons. A hook that did not succeed is a gap too.

--rerun then asks for the failed, skipped, cancelled and unknown runs, and never
for open or pruned ones. A skipped run gets an empty window if a later run has its
time. Held shards must be resolved first. The exit status is still 1, unless
--wait sees every gap close.

For a task job it lists, by key, the runs of any age that failed or are unknown.
It also exits 1 while a task is held, or is due and has not started.`,
		Example: "  shardcar audit billing\n  shardcar audit billing --from 2027-01-01 --to 2027-01-31 --rerun --wait",
	}, a.run)
	c.periodFlags(cmd, &a.query.From, &a.query.To, " (default 24 hours before --to)")
	shardsFlag(cmd, &a.query.Shards)
	cmd.Flags().BoolVar(&a.rerun, "rerun", false, "run the gaps again")
	definitionFlag(cmd, &a.definition)
	childrenFlag(cmd, &a.children)
	a.how.flags(cmd)
	return cmd
}

// openRunsMaxPause ends the doubling pauses in which --wait waits for open runs, after about 13 seconds in all.
const openRunsMaxPause = 8 * time.Second

func (a *auditor) run(ctx context.Context, client *api.Client, args []string) error {
	if (a.how.wait || a.definition != "") && !a.rerun {
		return usagef("--wait and --definition are for a rerun, so each needs --rerun")
	}
	if (a.children != "" || a.reason != "") && !a.rerun {
		return usagef("--children and --reason are for a rerun, so each needs --rerun")
	}
	name, given := args[0], a.query
	found, err := a.find(ctx, client, name)
	// A job that fires often nearly always has a run open, which may yet become a gap.
	for pause := 100 * time.Millisecond; err == nil && a.how.wait && found.Totals[api.Open] > 0 && len(found.Held) == 0 && pause < openRunsMaxPause; pause *= 2 {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		found, err = a.find(ctx, client, name)
	}
	if err != nil {
		return err
	}
	if found.Tasks != nil {
		return a.auditTasks(ctx, client, name, given)
	}
	a.warn(found.Warning)
	if !a.json {
		a.showFindings(name, found)
	}
	switch first, last := found.rerunnable(); {
	case !a.rerun || first.IsZero():
	case len(found.Held) > 0:
		// The rerun would queue behind the held run, and a resolve could then send that run twice.
		err = fmt.Errorf("nothing was rerun, since shards are held: resolve %s first", clip(found.Held.String(), wideCell))
	default:
		found.Rerun, err = a.ask(ctx, client, name, api.Rerun, api.Action{From: first, To: last, Shards: a.query.Shards, Definition: a.definition, Children: a.children}, a.how)
	}
	if err := cmp.Or(a.show(found, func() {}), err); err != nil || found.closed() {
		return err
	}
	return errReported
}

func (a *auditor) find(ctx context.Context, client *api.Client, name string) (*findings, error) {
	// A fixed end lets the paging finish however often the job fires.
	a.query.To = cmp.Or(a.query.To, a.now())
	a.query.From = cmp.Or(a.query.From, a.query.To.Add(time.Millisecond-24*time.Hour))
	found := &findings{recounted: a.definition != "", Audit: api.Audit{Fires: []api.AuditFire{}, Totals: map[string]int{}}}
	err := pages(func(cursor string) (string, error) {
		a.query.Page = api.Page{Limit: auditPage, Cursor: cursor}
		page, err := client.Audit(ctx, name, a.query)
		if page.Tasks != nil {
			found.Tasks = page.Tasks
			return "", err // it has no fires
		}
		found.add(page, a.json)
		return page.Next, err
	})
	if err != nil || len(found.gaps) == 0 {
		return found, err
	}
	status, err := wholeStatus(ctx, client, name, a.query.Shards, false)
	found.Held = heldShards(&status)
	return found, err
}

// findings is every page of an audit.
type findings struct {
	api.Audit
	Held  job.Set `json:"heldShards,omitempty"`
	Rerun *result `json:"rerun,omitempty"`

	fires           int
	gaps            []gap
	last            map[string]int // by state and shards: the index of the gap that the latest fire is in
	recounted       bool           // the rerun may use today's shard count
	hooksWithShards int            // hooks that are gaps, and that a rerun of their fire's shards runs too
}

// A gap is consecutive fires at which the same shards were in the same state.
type gap struct {
	first, last time.Time
	fires       int
	state       string
	shards      string // or a hook
	reason      string // the latest fire's
}

func (f *findings) add(page api.Audit, keepFires bool) {
	f.Warning, f.Lost = cmp.Or(f.Warning, page.Warning), f.Lost+page.Lost
	for state, n := range page.Totals {
		f.Totals[state] += n
	}
	if keepFires {
		f.Fires = append(f.Fires, page.Fires...)
	}
	for _, fire := range page.Fires {
		current := map[string]int{}
		note := func(state, shards, reason string) {
			i, goesOn := f.last[state+shards]
			if !goesOn {
				i = len(f.gaps)
				f.gaps = append(f.gaps, gap{first: fire.ScheduledAt, state: state, shards: shards})
			}
			current[state+shards] = i
			g := &f.gaps[i]
			g.last, g.reason = fire.ScheduledAt, reason
			g.fires++
		}
		for _, state := range slices.Sorted(maps.Keys(fire.Shards)) {
			if shards := fire.Shards[state]; isGapState(state) && len(shards) > 0 {
				note(state, shards.String(), fire.Reasons[state])
			}
		}
		if len(current) > 0 {
			f.hooksWithShards += len(fire.Hooks)
		}
		for _, hook := range [...]job.Hook{job.BeforeHook, job.AfterHook} {
			if state := fire.Hooks[hook]; state != "" {
				note(state, string(hook)+" hook", fire.Reasons[string(hook)])
			}
		}
		f.fires, f.last = f.fires+1, current
	}
}

func isGapState(state string) bool {
	return state != string(job.Succeeded) && state != api.Resolved && state != string(job.SkippedOnPurpose)
}

// closed reports whether there was no gap, or a rerun was seen to close them all.
func (f *findings) closed() bool {
	gaps := 0
	for state, n := range f.Totals {
		if isGapState(state) {
			gaps += n
		}
	}
	if f.Rerun != nil && f.Rerun.Outcomes[job.Succeeded] == total(f.Rerun.Outcomes) {
		gaps -= f.hooksWithShards + f.Rerun.Outcomes[job.Succeeded]
		// Under another shard count, a rerun has another number of runs.
		if f.recounted && total(f.Rerun.Outcomes) >= max(f.Rerun.Runs, 1) {
			gaps = 0
		}
	}
	return gaps <= 0 && f.Tasks == nil && f.Totals[api.Open]+f.Totals[api.Pruned]+f.Lost == 0
}

// rerunnable bounds the gaps that a rerun would send. Without any it gives zeros.
func (f *findings) rerunnable() (first, last time.Time) {
	for _, g := range f.gaps {
		if g.state != api.Open && g.state != api.Pruned {
			first = cmp.Or(first, g.first)
			if g.last.After(last) {
				last = g.last
			}
		}
	}
	return first, last
}

func (a *auditor) showFindings(name string, found *findings) {
	c, query := a.cli, a.query
	period := join(" ", "from", span(query.From.Truncate(time.Second), query.To.Truncate(time.Second)), shardsNote(query.Shards))
	runs := total(found.Totals)
	if found.fires == 0 && found.Lost == 0 {
		c.say("%s had no fire %s. An earlier --from looks further back.", name, period)
		return
	}
	c.say("%s had %s %s.", name, count(found.fires, "fire"), period)
	switch {
	case len(found.gaps) > 0:
		c.say("Of %s: %s.\n", count(runs, "run"), tally(found.Totals))
		a.showGaps(name, found)
	case found.Lost > 0:
	case found.Totals[api.Resolved]+found.Totals[string(job.SkippedOnPurpose)] > 0:
		c.say("No gaps. Of %s: %s.", count(runs, "run"), tally(found.Totals))
	default:
		c.say("No gaps: %s succeeded.", count(runs, "run"))
	}
	c.showLost(name, found.Lost)
}

func (c *cli) showLost(name string, runs int) {
	if runs > 0 {
		c.say("\nThe history has dropped %s that failed or had no known outcome, and that may belong to this period.", count(runs, "run"))
		c.suggest("To accept those, and every other gap, once you have dealt with them", "resolve", name)
	}
}

func (a *auditor) showGaps(name string, found *findings) {
	c, query := a.cli, a.query
	hidden := max(len(found.gaps)-maxGapRows, 0)
	if hidden > 0 {
		c.say("Left out: %s. --json has them all.", count(hidden, "earlier gap"))
	}
	t := table{{"FIRE", "UNTIL", "FIRES", "STATE", "SHARDS", "REASON"}}
	for _, g := range found.gaps[hidden:] {
		var until, fires string
		if g.fires > 1 {
			until, fires = stamp(g.last), strconv.Itoa(g.fires)
		}
		t.add(stamp(g.first), until, fires, g.state, clip(g.shards, narrowCell), clip(g.reason, wideCell))
	}
	c.table(t)

	if found.Totals[api.Pruned] > 0 {
		c.say("\nPruned runs have no outcome that can be read now. A database at SHARDCAR_HISTORY_DSN keeps outcomes for good.")
	}
	if found.Totals[api.Open] > 0 {
		c.suggest("To see what the open runs wait for", "status", name, "--busy")
	}
	switch first, last := found.rerunnable(); {
	case len(found.Held) > 0:
		c.suggestResolve(name, found.Held)
	case first.IsZero():
	case a.rerun:
		c.say("")
	default:
		c.suggestRerun("To run just what ended without success", name, api.Action{From: first, To: last, Shards: query.Shards})
	}
}

func (c *cli) suggestRerun(purpose, name string, action api.Action) {
	c.suggest(purpose, slices.Concat([]string{"audit"}, selection(name, action), []string{"--rerun", "--wait"})...)
}

// selection gives the arguments that pick out an action's fires and shards.
func selection(name string, action api.Action) []string {
	args := []string{name}
	if !action.From.IsZero() {
		args = append(args, "--from", stamp(action.From))
	}
	if !action.To.IsZero() {
		args = append(args, "--to", stamp(action.To))
	}
	if len(action.Shards) > 0 {
		args = append(args, "--shards", action.Shards.String())
	}
	return args
}
