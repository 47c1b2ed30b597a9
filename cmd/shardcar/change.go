package main

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shardcar/shardcar/internal/api"
)

// jobCommand completes a command that posts one verb for a job or some of its shards.
func (c *cli) jobCommand(verb api.Verb, action *api.Action, cmd *cobra.Command) *cobra.Command {
	shardsFlag(cmd, &action.Shards)
	return c.client(cmd, func(ctx context.Context, client *api.Client, args []string) error {
		sent := c.now()
		receipt, err := client.Act(ctx, args[0], verb, *action)
		if verb == api.Cancel || verb == api.Resolve {
			return c.showReceipt(receipt, err, adviceFor(action, sent, err))
		}
		return c.showReceipt(receipt, err, repeatAsItIs)
	})
}

func (c *cli) pause() *cobra.Command {
	return c.jobCommand(api.Pause, new(api.Action), &cobra.Command{
		Use:     "pause JOB",
		Short:   "Stop a job or some shards from firing",
		Long:    "Open calls finish. The pause holds on every instance and through deploys, until you resume.",
		Example: "  shardcar pause billing\n  shardcar pause billing --shards 3",
	})
}

func (c *cli) resume() *cobra.Command {
	return c.jobCommand(api.Resume, new(api.Action), &cobra.Command{
		Use:     "resume JOB",
		Short:   "End a pause",
		Long:    "Fires that fell in the pause are not made up. To run them, use audit --rerun.",
		Example: "  shardcar resume billing",
	})
}

func (c *cli) cancel() *cobra.Command {
	var action api.Action
	cmd := c.jobCommand(api.Cancel, &action, &cobra.Command{
		Use:   "cancel JOB",
		Short: "Cancel runs that are open or owed",
		Long: `Records the runs as cancelled, and hangs up on their calls. Most handlers go on
working after a hang-up. Later fires are not affected: for those, use pause.`,
		Example: "  shardcar cancel billing\n  shardcar cancel billing --at 2027-01-15T02:00:00Z --shards 3",
	})
	c.atFlag(cmd, &action.At, "all that are open or owed")
	c.seenAtFlag(cmd, &action.SeenAt, "take a run that has come")
	return cmd
}

func (c *cli) resolve() *cobra.Command {
	var action api.Action
	cmd := c.jobCommand(api.Resolve, &action, &cobra.Command{
		Use:   "resolve JOB",
		Short: "Release held shards, or close gaps",
		Long: `Gives the outcome of runs that FAILOVER=hold or ON_FAILURE=hold has parked, so that
their shards go on. --as retry sends them again. Without --as they stay failed
or unknown. With --at or --from, or when no run is held, it closes failed and
unknown runs, so that they no longer count as gaps.`,
		Example: "  shardcar resolve billing --shards 3 --as succeeded\n  shardcar resolve billing --as retry\n  shardcar resolve billing --from 2027-01-01 --to 2027-01-07",
	})
	c.atFlag(cmd, &action.At, "the held runs, or else every gap")
	c.periodFlags(cmd, &action.From, &action.To, "")
	c.seenAtFlag(cmd, &action.SeenAt, "take a run that was held, or failed,")
	verdictFlags(cmd, &action.Outcome)
	return cmd
}

func verdictFlags(cmd *cobra.Command, verdict *string) {
	for _, name := range []string{"as", "outcome"} {
		choiceFlag(cmd, name, verdict, "the `VERDICT`", append(outcomes(), "retry"))
	}
	cmd.Flag("outcome").Usage = "the same as --as `VERDICT`"
}

func (c *cli) edit() *cobra.Command {
	return c.client(&cobra.Command{
		Use:   "edit JOB [KEY=VALUE...]",
		Short: "Change a job's settings in the whole cluster, or list them",
		Long: `The keys are those of the jobs file, and an empty value restores the default. With
none, lists the settings that can be edited. URLs, headers and commands cannot.
The answer names the fire from which the change holds. OVERWRITE says whether an
edit outlasts the next deploy.`,
		Example: "  shardcar edit billing\n  shardcar edit billing cron='0 3 * * *' shards=16 timeout=",
	}, func(ctx context.Context, client *api.Client, args []string) error {
		if len(args) == 1 {
			return c.listSettings(ctx, client, args[0])
		}
		settings := map[string]string{}
		for _, arg := range args[1:] {
			key, value, ok := strings.Cut(arg, "=")
			if !ok {
				return usagef("%q is not KEY=VALUE; a value with spaces needs quotes, as in cron='0 3 * * *'", arg)
			}
			if _, twice := settings[key]; twice {
				return usagef("%q is given twice", key)
			}
			settings[key] = value
		}
		receipt, err := client.Edit(ctx, args[0], settings)
		return c.showReceipt(receipt, err, repeatAsItIs)
	})
}

func (c *cli) listSettings(ctx context.Context, client *api.Client, name string) error {
	status, err := jobOverview(ctx, client, name)
	if err != nil {
		return err
	}
	return c.show(status.Settings, func() {
		for _, key := range slices.Sorted(maps.Keys(status.Settings)) {
			c.say("%s=%s", key, status.Settings[key])
		}
	})
}

func (c *cli) remove() *cobra.Command {
	var force bool
	cmd := c.client(&cobra.Command{
		Use:   "remove JOB",
		Short: "Delete a job and its history from the registry",
		Long: `This cannot be undone, and is refused while a live instance declares the job, or a
task of it has not ended. With --force those instances stop running it at once,
and the next one to start with the job in its settings registers it afresh.`,
		Example: "  shardcar remove old-export",
	}, func(ctx context.Context, client *api.Client, args []string) error {
		receipt, err := client.Remove(ctx, args[0], force)
		return c.showReceipt(receipt, err, "If shardcar status still lists the job, run the same command again.")
	})
	cmd.Flags().BoolVar(&force, "force", false, "remove it although a live instance declares it, or it has open tasks")
	return cmd
}

func (c *cli) instanceCommand(verb api.Verb, short, long string) *cobra.Command {
	return c.client(&cobra.Command{
		Use:     string(verb) + " JOB INSTANCE",
		Short:   short,
		Long:    long,
		Example: "  shardcar " + string(verb) + " billing pod-a",
	}, func(ctx context.Context, client *api.Client, args []string) error {
		receipt, err := client.Instance(ctx, args[0], args[1], verb)
		if verb == api.Shutdown {
			return c.showReceipt(receipt, err, "If the job's status still lists the instance, run the same command again.")
		}
		return c.showReceipt(receipt, err, repeatAsItIs)
	})
}

func (c *cli) disable() *cobra.Command {
	return c.instanceCommand(api.Disable, "Move a job's shards off an instance",
		"The instance takes no shards of the job, even after a restart, until you enable it.")
}

func (c *cli) enable() *cobra.Command {
	return c.instanceCommand(api.Enable, "Let a disabled instance take shards again", "Undoes disable.")
}

func (c *cli) shutdown() *cobra.Command {
	return c.instanceCommand(api.Shutdown, "Stop a job on an instance until it restarts",
		"The instance leaves the job, and goes on with its others.")
}

func (c *cli) drain() *cobra.Command {
	return c.client(&cobra.Command{
		Use:   "drain [INSTANCE]",
		Short: "Hand this instance's shards over, and wait until that is done",
		Long: `The instance takes no more work until it restarts. Open calls get
SHARDCAR_DRAIN_TIMEOUT to finish. In Kubernetes this is the sidecar's preStop hook.

With INSTANCE, any other instance refuses. Name it whenever --addr may lead to
several, as a load balancer's does.`,
		Example: "  shardcar drain\n  shardcar drain pod-a --addr cron.example.com:7420",
	}, func(ctx context.Context, client *api.Client, args []string) error {
		receipt, err := client.Drain(ctx, strings.Join(args, ""))
		return c.showReceipt(receipt, err, "To repeat it safely, name the instance: shardcar drain INSTANCE")
	})
}
