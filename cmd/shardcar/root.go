package main

import (
	"context"
	"fmt"
	"io"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// A cli is one invocation: its surroundings, and the flags that client commands share.
type cli struct {
	environ     []string
	out, errOut io.Writer
	now         func() time.Time
	hurry       <-chan struct{}

	addr   string
	json   bool
	reason string
	// forThePod lets the command use a token of the tokens file. Any other would be logged under a wrong name.
	forThePod bool
	// localTimes finish reading the times that were typed without an offset.
	localTimes []func(*time.Location)
}

func (c *cli) run(ctx context.Context, args []string) error {
	root, started := c.root(), false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := refuseEmptyFlags(cmd)
		started = err == nil
		return err
	}
	root.SetArgs(append([]string{}, args...)) // given nil, cobra reads os.Args
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !started {
		return usagef("%s\nSee: %s --help", strings.TrimSpace(err.Error()), cmd.CommandPath())
	}
	return err
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "shardcar",
		Short: "Sharded, fault-tolerant cron jobs for any service",
		Long: `shardcar gives the service beside it sharded, fault-tolerant cron jobs, and
durable tasks and workflows.

With no command it runs the sidecar, which takes its settings from SHARDCAR_*
variables and POSTs each due shard to the app. SIGTERM or Ctrl-C drains it, and
a second one ends the wait.

Exit status: 0 for success, 1 for failure, 2 for a wrong argument or setting.`,
		Example: `  # Call http://127.0.0.1:8080/shard for 8 shards, each night at 02:00 UTC
  SHARDCAR_JOB_NAME=billing SHARDCAR_JOB_CRON='0 2 * * *' SHARDCAR_JOB_SHARDS=8 shardcar

  # Did it finish on every shard, and if not, why? Then run just the rest.
  shardcar audit billing
  shardcar audit billing --rerun --wait`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	// Cobra's own flag would need a template to print this line, and text/template
	// keeps the linker from dropping unused methods, which take 4 MB.
	printVersion := func(*cobra.Command, []string) { fmt.Fprintln(c.out, "shardcar", versionName()) }
	wantsVersion := root.Flags().BoolP("version", "v", false, "print the version")
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if *wantsVersion {
			printVersion(cmd, args)
			return nil
		}
		return c.serve(cmd.Context())
	}
	root.SetOut(c.out)
	root.SetErr(c.errOut)
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Set up", c.try(), c.check(), c.next(), c.importCommand())
	group("Look", c.status(), c.runs(), c.events(), c.orders(c.audit())[0], c.dump(), c.health())
	group("Start and stop runs", c.orders(c.trigger(), c.backfill(), c.rerun(), c.cancel(), c.resolve())...)
	group("Tasks and workflows", c.task(), c.orders(c.signal())[0], c.tree())
	group("Change a job", c.orders(c.pause(), c.resume(), c.edit(), c.remove())...)
	group("Change an instance", c.orders(c.disable(), c.enable(), c.shutdown(), c.drain())...)
	group("Back up or move a namespace", c.export(), c.restore())
	root.AddCommand(&cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  takes(),
		Run:   printVersion,
	})
	return root
}

func versionName() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "dev"
}

// takes checks arguments against their names: [NAME] may be left out, and a
// last name with ... may repeat.
func takes(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		for i, name := range names {
			switch {
			case i < len(args) && (args[i] == "" || strings.TrimSpace(args[i]) == "" && strings.Trim(name, "[]") != "KEY"):
				return fmt.Errorf("%s is empty", strings.Trim(name, "[]."))
			case i >= len(args) && !strings.HasPrefix(name, "["):
				return fmt.Errorf("%s is missing: %s", name, cmd.UseLine())
			case strings.Contains(name, "..."):
				return nil
			}
		}
		if len(args) > len(names) {
			return fmt.Errorf("unexpected argument %q: %s", args[len(names)], cmd.UseLine())
		}
		return nil
	}
}
