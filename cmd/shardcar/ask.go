package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// outageTimeout is how long --wait keeps asking a sidecar that cannot answer:
// enough for its restart, or for a new ZooKeeper session.
const outageTimeout = 2 * time.Minute

func (c *cli) trigger() *cobra.Command {
	var action api.Action
	cmd := c.askCommand(api.Trigger, &action, &cobra.Command{
		Use:     "trigger JOB",
		Short:   "Run a job now",
		Long:    "Makes a fire of its own, with new runIds. To finish an earlier fire, use rerun.",
		Example: "  shardcar trigger billing --wait\n  shardcar trigger billing --shards 0-3 --input '{\"tenant\": 7}'",
	})
	inputFlag(cmd, &action.Input, "the fire's")
	return cmd
}

func (c *cli) backfill() *cobra.Command {
	var action api.Action
	cmd := c.askCommand(api.Backfill, &action, &cobra.Command{
		Use:   "backfill JOB",
		Short: "Run the schedule's fires in a past period",
		Long: `Runs the fires that the schedule has in the period, oldest first, each with the
shard count and parameters that it had. Runs that succeeded are left out.`,
		Example: "  shardcar backfill billing --from 2027-01-01 --to 2027-01-07 --dry-run\n  shardcar backfill billing --from 2027-01-01 --to 2027-01-07 --wait",
		PreRunE: func(*cobra.Command, []string) error {
			if action.From.IsZero() {
				return usagef("backfill needs --from, such as --from 2027-01-01 or --from 24h")
			}
			return nil
		},
	})
	c.periodFlags(cmd, &action.From, &action.To, " (required)")
	definitionFlag(cmd, &action.Definition)
	cmd.Flags().BoolVar(&action.Again, "again", false, "send the runs that succeeded too")
	childrenFlag(cmd, &action.Children)
	dryRunFlag(cmd, &action.DryRun)
	return cmd
}

func (c *cli) rerun() *cobra.Command {
	var action api.Action
	cmd := c.askCommand(api.Rerun, &action, &cobra.Command{
		Use:   "rerun JOB",
		Short: "Run again what did not succeed",
		Long: `Sends the failed, skipped, cancelled and unknown runs of a fire or a period again,
under the same runIds. With both --at and --shards it sends those runs whatever
their outcome, even if they succeeded.`,
		Example: `  shardcar rerun billing --wait
  shardcar rerun billing --at 2027-01-15T02:00:00Z --shards 3
  shardcar rerun billing --from 7d`,
	})
	c.atFlag(cmd, &action.At, "the newest")
	c.periodFlags(cmd, &action.From, &action.To, "")
	definitionFlag(cmd, &action.Definition)
	childrenFlag(cmd, &action.Children)
	dryRunFlag(cmd, &action.DryRun)
	choiceFlag(cmd, "seen", &action.Seen, "with --at and --shards, refuse unless those runs still have this `OUTCOME`", append(outcomes(), api.Pruned))
	return cmd
}

// askCommand completes a command that asks for runs.
func (c *cli) askCommand(verb api.Verb, action *api.Action, cmd *cobra.Command) *cobra.Command {
	var ask asking
	shardsFlag(cmd, &action.Shards)
	ask.flags(cmd)
	return c.client(cmd, func(ctx context.Context, client *api.Client, args []string) error {
		res, err := c.ask(ctx, client, args[0], verb, *action, ask)
		if res == nil {
			return c.showFailure(err)
		}
		return cmp.Or(c.show(res, func() {}), err)
	})
}

// asking is how runs are asked for.
type asking struct {
	id   string
	wait bool
}

func (a *asking) flags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.wait, "wait", false, "show progress until the runs end, and exit 0 only if all succeeded")
	cmd.Flags().StringVar(&a.id, "id", "", "a request with an `ID` already seen asks for nothing more (default random)")
}

// A result is a receipt and, after a wait, how its runs ended.
type result struct {
	api.Receipt
	Outcomes map[job.Outcome]int `json:"outcomes,omitempty"`
}

// ask requests runs and perhaps waits, telling a person as it goes. It gives a
// result, even beside an error, once the sidecar has taken the request.
func (c *cli) ask(ctx context.Context, client *api.Client, name string, verb api.Verb, action api.Action, how asking) (*result, error) {
	action.ID = cmp.Or(how.id, rand.Text())
	receipt, err := client.Act(ctx, name, verb, action)
	if err != nil && action.DryRun {
		return nil, orderError{error: api.UnsentError{Err: err}}
	} else if err != nil {
		return nil, orderError{err, repeatWith("id", shellquote.Join(action.ID))}
	}
	res, asked := &result{Receipt: receipt}, c.now()
	if !c.json {
		c.say("%s", api.WithFlags(receipt.Message))
		c.showPreview(receipt.DryRun)
	}
	if action.DryRun {
		return res, nil
	}
	if how.wait && receipt.Incomplete && receipt.Progress == nil {
		return res, c.failIncomplete(name)
	}
	if how.wait && verb == api.Rerun && receipt.Progress == nil {
		// Either this is a task job, or no run matched. A task job may have gaps that cannot be rerun.
		if receipt.Runs == 0 {
			if status, err := jobOverview(ctx, client, name); err != nil || status.Tasks == nil {
				return res, err
			}
		}
		return res, c.awaitTaskGaps(ctx, client, name, api.AuditQuery{From: cmp.Or(action.At, action.From), To: cmp.Or(action.At, action.To)})
	}
	if !how.wait || receipt.Progress == nil {
		return res, nil
	}
	if res.Outcomes, err = c.await(ctx, client, name, receipt); err != nil {
		return res, err
	}

	action.From = receipt.ScheduledAt
	if verb == api.Trigger || !action.At.IsZero() {
		action.To = receipt.ScheduledAt
	}
	// A long request outgrows the registry's history, but an audit also asks the database.
	if seen := res.Outcomes[job.Succeeded]; seen > 0 && seen == total(res.Outcomes) && seen < receipt.Runs {
		a := auditor{cli: c, query: api.AuditQuery{From: action.From, To: cmp.Or(action.To, asked), Shards: action.Shards}}
		if found, err := a.find(ctx, client, name); err == nil && found.closed() && total(found.Totals) >= receipt.Runs {
			res.Outcomes[job.Succeeded] = receipt.Runs
		}
	}

	ended := total(res.Outcomes)
	succeeded := wentWell(res.Outcomes) == ended && ended >= receipt.Runs
	if !c.json {
		c.say("Done: %s.", join(", ", tally(res.Outcomes), unaccounted(receipt.Runs-ended)))
		if !succeeded {
			c.suggest("To see why", append([]string{"audit"}, selection(name, action)...)...)
		}
	}
	if !succeeded {
		return res, errReported
	}
	if receipt.Incomplete {
		return res, c.failIncomplete(name)
	}
	return res, nil
}

// failIncomplete ends the wait for an order that left out a run which has not succeeded.
func (c *cli) failIncomplete(name string) error {
	if !c.json {
		c.suggest("To see the runs that were left out, and have not succeeded", "status", name, "--busy")
	}
	return errReported
}

func unaccounted(n int) string {
	if n <= 0 {
		return ""
	}
	return fmt.Sprint(n, " with no outcome left in the history")
}

// endedBadly reports whether all runs have ended, and not all well. A shard that is held
// after its failure would otherwise keep the wait going until an operator came.
func endedBadly(outcomes map[job.Outcome]int, runs int) bool {
	ended := total(outcomes)
	return ended >= runs && wentWell(outcomes) < ended
}

func wentWell(outcomes map[job.Outcome]int) int {
	return outcomes[job.Succeeded] + outcomes[job.SkippedOnPurpose]
}

// transient reports whether the same request might fare better later.
func transient(err error) bool {
	code := codeOf(err)
	return code == "" || code == api.Unavailable || code == api.Internal
}

// await polls, quickly at first, and shows each change on standard error.
func (c *cli) await(ctx context.Context, client *api.Client, name string, receipt api.Receipt) (map[job.Outcome]int, error) {
	answered, shown, most := c.now(), "", 0
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		select {
		case <-ctx.Done():
			return nil, errors.New("stopped waiting; the runs go on, unless you cancel them")
		case <-time.After(pause):
		}
		var line string
		switch progress, err := client.Progress(ctx, name, *receipt.Progress); {
		case err == nil && (progress.Done || endedBadly(progress.Outcomes, receipt.Runs)):
			return progress.Outcomes, nil
		case err == nil:
			answered = c.now()
			ended := fmt.Sprintf("%d of %s ended", total(progress.Outcomes), count(receipt.Runs, "run"))
			if most = max(most, total(progress.Outcomes)); most > total(progress.Outcomes) {
				ended = "still running; the oldest outcomes have been pruned"
			} else {
				ended = join(": ", ended, tally(progress.Outcomes))
			}
			line = join("; ", ended, strings.Join(progress.Waiting, "; "))
		case ctx.Err() != nil:
			continue
		case !transient(err) || c.now().Sub(answered) > outageTimeout:
			return nil, fmt.Errorf("lost track of the runs, which may go on: %w", err)
		default:
			line = "still trying: " + err.Error()
		}
		if line != shown {
			fmt.Fprintln(c.errOut, escape(line))
			shown = line
		}
	}
}

func (c *cli) showPreview(preview *api.Preview) {
	if preview == nil || len(preview.Definitions) == 0 {
		return
	}
	t := table{{"FROM", "TO", "FIRES", "RUNS", "DEFINITION"}}
	for _, d := range preview.Definitions {
		definition := "an earlier one: " + count(d.ShardCount, "shard") + ", with the parameters that those fires had"
		if d.Current {
			definition = "today's: " + count(d.ShardCount, "shard")
		}
		t.add(stamp(d.From), stamp(d.To), strconv.Itoa(d.Fires), strconv.Itoa(d.Runs), definition)
	}
	c.say("")
	c.table(t)
}
