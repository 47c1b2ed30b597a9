package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// maxShardRows is how many shards get a row each. Beyond it, like ones share a row.
const maxShardRows = 50

func (c *cli) status() *cobra.Command {
	var (
		shards job.Set
		busy   bool
	)
	cmd := c.client(&cobra.Command{
		Use:   "status [JOB]",
		Short: "List the jobs, or show one's instances and shards",
		Long: `Without JOB, lists the namespace's jobs with their health and next fire. With it,
shows the leader, the instances, each shard's owner and state, and what is being
waited for. Any sidecar answers for the whole cluster.`,
		Example: "  shardcar status\n  shardcar status billing --busy",
	}, func(ctx context.Context, client *api.Client, args []string) error {
		if len(args) == 0 {
			if busy || len(shards) > 0 {
				return usagef("--busy and --shards select among one job's shards, so they need JOB")
			}
			list, err := allJobs(ctx, client)
			if err != nil {
				return err
			}
			return c.show(list, func() { c.showJobs(list) })
		}
		status, err := readStatus(ctx, client, args[0], shards, busy, c.json)
		if err != nil {
			return err
		}
		return c.show(status, func() { c.showJob(&status) })
	})
	shardsFlag(cmd, &shards)
	cmd.Flags().BoolVar(&busy, "busy", false, "only shards that have a run open, or owe one")
	return cmd
}

// wholeStatus joins the pages of a job's status. It leaves out the checkpoints, which
// no table shows: a command in the sidecar's container shares its memory limit.
func wholeStatus(ctx context.Context, client *api.Client, name string, shards job.Set, busy bool) (api.JobStatus, error) {
	return readStatus(ctx, client, name, shards, busy, false)
}

func readStatus(ctx context.Context, client *api.Client, name string, shards job.Set, busy, checkpoints bool) (status api.JobStatus, err error) {
	status.Shards = []api.Shard{}
	err = pages(func(cursor string) (string, error) {
		page, err := client.Job(ctx, name, api.ShardQuery{Page: api.Page{Limit: api.MaxPage, Cursor: cursor}, Busy: busy})
		page.Shards = slices.DeleteFunc(page.Shards, func(s api.Shard) bool { return !shards.Selects(s.Item) })
		for _, shard := range page.Shards {
			if shard.Run != nil && !checkpoints {
				shard.Run.Checkpoint = nil
			}
		}
		status, status.Shards = page, append(status.Shards, page.Shards...)
		return page.Next, err
	})
	return status, err
}

func (c *cli) showJobs(list api.JobList) {
	c.say("Namespace %s has %s. This is instance %s.", list.Namespace, count(len(list.Jobs), "job"), list.Instance)
	for _, kept := range list.Inbox {
		c.say("%s.", kept.String())
	}
	if len(list.Jobs) == 0 {
		c.say("A sidecar registers its jobs as it starts, so a job that was removed comes back with a restart.")
		return
	}
	t := table{{"JOB", "HEALTH", "SHARDS", "INSTANCES", "LEADER", "SCHEDULE", "NEXT FIRE", "NOTE"}}
	for _, j := range list.Jobs {
		note := clip(strings.Join(j.Waiting, "; "), wideCell)
		if j.Unreadable() {
			t.add(j.Name, string(j.Health), "-", "-", "-", "-", "-", note)
			continue
		}
		shards, schedule := strconv.Itoa(j.ShardCount), describeSchedule(j.Cron, j.TimeZone)
		if n := j.Tasks; n != nil {
			shards, schedule = "-", fmt.Sprintf("tasks: %d open, %d due or running", n.Open+n.Waiting, n.Backlog)
		}
		t.add(j.Name, string(j.Health), shards, strconv.Itoa(j.InstanceCount), cmp.Or(j.Leader, "-"), schedule, c.upcoming(j.NextFire), note)
	}
	c.say("")
	c.table(t)
	if i := slices.IndexFunc(list.Jobs, func(j api.JobSummary) bool { return j.Health != api.Healthy && j.Health != api.Paused }); i >= 0 {
		c.suggest("To see what is wrong", "status", list.Jobs[i].Name)
	}
}

func (c *cli) upcoming(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return fmt.Sprintf("%s (in %s)", stamp(t), roughly(t.Sub(c.now())))
}

func (c *cli) showJob(s *api.JobStatus) {
	t := table{{"Job", s.Name}}
	t.addIfSet("Description", clip(s.Description, wideCell))
	t.add("Health", string(s.Health))
	if s.Tasks != nil {
		c.describeTasks(&t, s)
		t.add("Leader", cmp.Or(s.Leader, "-"))
	} else if !s.Unreadable() {
		t.add("Schedule", describeSchedule(s.Cron, s.TimeZone))
		t.add("Next fire", c.upcoming(s.NextFire))
		t.add("Leader", cmp.Or(s.Leader, "-"))
		t.add("Shards", join(": ", strconv.Itoa(s.ShardCount), tally(s.States)))
	}
	t.addIfSet("Paused shards", textIf(s.Tasks == nil, s.PausedShards.String()))
	if s.Hook != nil {
		t.add("Hook", fmt.Sprintf("%s, %s: %s", s.Hook.Hook, s.Hook.State, c.describeRun(s.Hook)))
	}
	for _, trigger := range s.Triggers[:min(len(s.Triggers), 5)] {
		t.add("Asked for", join(" ", string(trigger.Source), "run of", span(trigger.From, trigger.To), shardsNote(trigger.Shards)))
	}
	notes := slices.Clone(s.Waiting)
	for _, cause := range s.Causes {
		t.add("Cause", cause.Message+" ["+cause.Code+"]")
		notes = slices.DeleteFunc(notes, func(note string) bool { return note == cause.Message })
	}
	for _, note := range notes {
		t.add("Note", note)
	}
	c.table(t)

	if len(s.Instances) > 0 {
		t = table{{"INSTANCE", "STATE", "SHARDS", "DECLARES", "REASON"}}
		for _, instance := range s.Instances {
			share := cmp.Or(clip(instance.Shards.String(), wideCell), "-")
			if s.Tasks != nil {
				t[0][2], share = "SHARE OF KEYS", fmt.Sprintf("%d/%d", instance.Shards.Len(), s.ShardCount)
			}
			t.add(join(" ", instance.Name, textIf(instance.Label != "", "("+instance.Label+")")), instance.State, share, describeDeclaration(instance.Declaration, s.Tasks != nil), instance.Reason)
		}
		c.say("")
		c.table(t)
	}
	if len(s.Shards) > 0 && s.Tasks == nil {
		c.say("")
		c.table(c.shardTable(s.Shards))
	}
	c.suggestForJob(s)
}

// describeDeclaration gives the digest of one that is not in force, since it may
// differ from the others in a setting that is not shown.
func describeDeclaration(d *api.Declaration, tasks bool) string {
	if d == nil {
		return ""
	}
	text := join(", ", count(d.ShardCount, "shard"), d.Cron)
	if tasks && d.ShardCount == job.Partitions && d.Cron == "" {
		text = "tasks"
	}
	if d.InForce {
		return text + " (in force)"
	}
	return fmt.Sprintf("%s (%.8s, not in force)", text, d.Digest)
}

func span(from, to time.Time) string {
	if !to.After(from) {
		return stamp(from)
	}
	return stamp(from) + " to " + stamp(to)
}

func shardsNote(shards job.Set) string {
	if len(shards) == 0 {
		return ""
	}
	return "(shards " + clip(shards.String(), narrowCell) + ")"
}

func (c *cli) shardTable(shards []api.Shard) table {
	type row struct{ parameter, owner, state, lastFire, lastOutcome, now string }
	var (
		rows  []row
		items [][]int
		index = map[row]int{}
		each  = len(shards) <= maxShardRows
	)
	for _, s := range shards {
		r := row{"", cmp.Or(s.Owner, "-"), string(s.State), stamp(lastEnded(s)), string(s.LastOutcome), ""}
		if each && s.Run != nil && s.Run.Await != "" {
			s.Waiting = c.describeWait(s.Waiting, &s.Run.Workflow, s.Run.NotBefore)
		}
		if s.Waiting != "" && s.State != api.ShardHeld {
			r.now = "waits for " + s.Waiting
		}
		r.now = join("; ", textIf(s.Cancelling, "cancelling"), r.now)
		if each {
			r.parameter, r.now = clip(s.Parameter, narrowCell), join("; ", r.now, c.describeRun(s.Run))
		}
		i, alike := index[r]
		if each || !alike {
			i, index[r] = len(rows), len(rows)
			rows, items = append(rows, r), append(items, nil)
		}
		items[i] = append(items[i], s.Item)
	}
	t := table{{"SHARD", "PARAMETER", "OWNER", "STATE", "LAST FIRE", "LAST OUTCOME", "NOW"}}
	for i, r := range rows {
		t.add(clip(job.SetOf(items[i]...).String(), narrowCell), r.parameter, r.owner, r.state, r.lastFire, r.lastOutcome, r.now)
	}
	return t
}

// lastEnded is the fire that a shard's last outcome belongs to. It is not known
// while the shard's last fire is still open.
func lastEnded(s api.Shard) time.Time {
	if s.Run != nil && s.Run.ScheduledAt.Equal(s.LastFire) {
		return time.Time{}
	}
	return s.LastFire
}

func (c *cli) describeRun(run *api.OpenRun) string {
	if run == nil {
		return ""
	}
	text := fmt.Sprintf("fire %s, attempt %d", stamp(run.ScheduledAt), run.Attempt)
	if run.Step > 0 && run.Attempt == 0 {
		text = fmt.Sprintf("fire %s, before step %d", stamp(run.ScheduledAt), run.Step)
	} else if run.Step > 0 {
		text += fmt.Sprintf(" of step %d", run.Step)
	}
	if run.Spawned > 0 {
		text += fmt.Sprintf(", %d spawned", run.Spawned)
	}
	if run.Hook != "" {
		text += prefixed(", waits for ", c.describeWait("", &run.Workflow, run.NotBefore))
	}
	if wait := run.NotBefore.Sub(c.now()); wait > 0 {
		text += ", next call in " + roughly(wait)
	} else if run.State == api.ShardRunning {
		text += fmt.Sprintf(", on %s for %s", run.Instance, roughly(c.now().Sub(run.StartedAt)))
	}
	return join(", ", text, lastError(run.Setbacks))
}

func (c *cli) suggestForJob(s *api.JobStatus) {
	if s.Tasks != nil {
		c.suggestForTaskJob(s)
		s.Shards = nil // they are partitions, and the advice below is for shards
	}
	if slices.ContainsFunc(s.Shards, func(shard api.Shard) bool { return shard.Run != nil && shard.Run.Spawned > 0 }) {
		c.suggest("To see the children", "tree", s.Name)
	}
	var failed []time.Time
	for _, shard := range s.Shards {
		if shard.State != api.ShardHeld && isFailure(shard.LastOutcome) {
			failed = append(failed, lastEnded(shard))
		}
	}
	if held := heldShards(s); len(held) > 0 || s.Hook != nil && s.Hook.State == api.ShardHeld {
		c.suggestResolve(s.Name, held)
	}
	if slices.ContainsFunc(failed, time.Time.IsZero) {
		c.suggest("To see what did not succeed, and why", "runs", s.Name)
	} else if len(failed) > 0 {
		c.suggest("To see what did not succeed, and why", "audit", s.Name, "--from", stamp(slices.MinFunc(failed, time.Time.Compare)))
	}
	if s.Paused || len(s.PausedShards) > 0 {
		c.suggest("To resume", "resume", s.Name)
	}
	if s.Health == api.Damaged {
		c.suggest("To see the job's nodes", "dump", s.Name)
	}
}

func isFailure(outcome job.Outcome) bool { return outcome == job.Failed || outcome == job.Unknown }

func heldShards(s *api.JobStatus) job.Set {
	var held []int
	for _, shard := range s.Shards {
		if shard.State == api.ShardHeld {
			held = append(held, shard.Item)
		}
	}
	return job.SetOf(held...)
}

func (c *cli) suggestResolve(name string, held job.Set) {
	resolve := func(verdict ...string) []string {
		return slices.Concat([]string{"resolve"}, selection(name, api.Action{Shards: held}), verdict, []string{"--seen-at", stamp(c.now())})
	}
	c.suggest("Find out whether the held runs did their work. If they did", resolve("--as", "succeeded")...)
	c.suggest("If they did not", resolve("--as", "retry")...)
	c.suggest("To go on without them", resolve()...)
}

func (c *cli) dump() *cobra.Command {
	return c.client(&cobra.Command{
		Use:     "dump JOB",
		Short:   "Print a job's nodes",
		Long:    "Prints what the registry holds for the job, which includes no URL, header, command or secret.",
		Example: "  shardcar dump billing > billing.txt",
	}, func(ctx context.Context, client *api.Client, args []string) error {
		if !c.json {
			return client.Dump(ctx, args[0], func(line string) { fmt.Fprint(c.out, escapeLines(line)) })
		}
		var text strings.Builder
		if err := client.Dump(ctx, args[0], func(line string) { text.WriteString(line) }); err != nil {
			return err
		}
		return c.show(map[string]string{"dump": text.String()}, nil)
	})
}

func (c *cli) health() *cobra.Command {
	return c.client(&cobra.Command{
		Use:     "health",
		Short:   "Exit 0 if the sidecar is alive",
		Long:    "Asks /healthz, which depends on neither the registry nor the app. It is the image's HEALTHCHECK.",
		Example: "  shardcar health",
	}, func(ctx context.Context, client *api.Client, _ []string) error {
		if err := client.Health(ctx); err != nil {
			return err
		}
		return c.show(map[string]bool{"ok": true}, func() { c.say("ok") })
	})
}
