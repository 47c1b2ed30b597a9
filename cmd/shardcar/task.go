package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/schedule"
	"github.com/shardcar/shardcar/internal/taskjson"
)

func (c *cli) task() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "task",
		Short:   "Add, look at and stop the tasks of a job with TASKS=true",
		Example: "  shardcar task add expire order-7 --after 30m --input '{\"order\": 7}'\n  shardcar task list expire --state failed",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(c.taskGet(), c.taskList())
	cmd.AddCommand(c.orders(c.taskAdd(), c.taskCancel(), c.taskRerun(), c.taskResolve())...)
	return cmd
}

func (c *cli) taskAdd() *cobra.Command {
	var (
		request       job.TaskRequest
		replace, wait bool
	)
	cmd := c.client(&cobra.Command{
		Use:   "add JOB [KEY]",
		Short: "Add a task, or with --replace change one",
		Long: `With no time, the task is due now. Without KEY it gets a random one. A key that
exists, ended or not, is left as it is unless you give --replace.`,
		Example: `  shardcar task add resize --input '{"image": "a.png"}' --wait
  shardcar task add expire order-7 --after 30m
  shardcar task add expire order-7 --at '2027-01-15 18:00' --replace
  shardcar task add report tenant-7 --cron '0 9 * * mon' --zone Asia/Tokyo`,
		PreRunE: func(_ *cobra.Command, args []string) error {
			switch {
			case replace && len(args) < 2:
				return usagef("--replace needs the KEY of the task to replace")
			case request.ID != "" && !replace:
				return usagef("--id goes with --replace; without that, KEY is what makes it safe to repeat")
			case wait && request.Cron != "":
				return usagef("--wait would never end: a task with --cron runs until it is cancelled")
			}
			return nil
		},
	}, func(ctx context.Context, client *api.Client, args []string) error {
		send, advice := client.AddTask, repeatAsItIs
		if len(args) > 1 {
			request.Key = args[1]
		} else {
			request.Key = uuid.NewString()
			advice = "To repeat it safely, run the same command with the KEY " + request.Key
		}
		if replace {
			request.ID = cmp.Or(request.ID, rand.Text())
			send, advice = client.PutTask, repeatWith("id", shellquote.Join(request.ID))
		}
		task, err := send(ctx, args[0], request)
		if err != nil {
			return c.showFailure(orderError{err, advice})
		}
		switch created := task.Created != nil && *task.Created; {
		case c.json:
		case created:
			c.say("Added task %s: %s.", quoteKey(task.Key), c.describeState(&task))
		case replace:
			c.say("Replaced task %s: %s.", quoteKey(task.Key), c.describeState(&task))
		default:
			c.say("Task %s exists already, and is unchanged: %s. To change it, add --replace.", quoteKey(task.Key), c.describeState(&task))
		}
		return c.followTask(ctx, client, args[0], task, wait)
	})
	inputFlag(cmd, &request.Input, "the task's")
	c.taskTimeFlags(cmd, &request)
	cmd.Flags().Func("priority", "a `NUMBER` from 1, which goes first, to 5 (default 3)", func(text string) error {
		if json.Unmarshal([]byte(text), &request.Priority) != nil || request.Priority < job.FirstPriority || request.Priority > job.LastPriority {
			return errors.New("must be from 1 to 5")
		}
		return nil
	})
	cmd.Flags().BoolVar(&replace, "replace", false, "give the key this time and input, whatever it has now")
	cmd.Flags().StringVar(&request.ID, "id", "", "a --replace with an `ID` already seen changes nothing (default random)")
	waitFlag(cmd, &wait)
	return cmd
}

// taskTimeFlags refuses empty values, so that an unset shell variable cannot set a timer off at once.
func (c *cli) taskTimeFlags(cmd *cobra.Command, request *job.TaskRequest) {
	cmd.Flags().Func("at", "run it at this `TIME`, which is in the job's zone unless it has an offset", func(text string) error {
		at, err := schedule.ParseTime(text, time.UTC)
		request.At = job.At(at)
		c.localTimes = append(c.localTimes, func(zone *time.Location) {
			at, _ = schedule.ParseTime(text, zone)
			request.At = job.At(at)
		})
		return err
	})
	cmd.Flags().Func("after", "run it after this `DURATION`, such as 30m or 3d", func(text string) error {
		after, given, _ := taskjson.After(job.Marshal(text))
		if request.After = job.Duration(after); !given {
			return errors.New("must be a duration such as 30s, 1h30m or 3d")
		}
		return nil
	})
	cmd.Flags().Func("cron", "run it at each fire of this `EXPR`, until it is cancelled", func(text string) error {
		_, err := schedule.ParseNew(text, "UTC")
		request.Cron = text
		return err
	})
	cmd.Flags().StringVar(&request.TimeZone, "zone", "", "the time `ZONE` of --cron (default the job's)")
	cmd.MarkFlagsMutuallyExclusive("at", "after", "cron")
	checkOthers := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if cmd.ValidateFlagGroups() != nil {
			return usagef("a task has one kind of time: give only one of --at, --after and --cron")
		}
		if request.TimeZone != "" && request.Cron == "" {
			return usagef("--zone goes only with --cron; give --at an offset instead, as in 2027-01-15T18:00+09:00")
		}
		return checkOthers(cmd, args)
	}
}

func waitFlag(cmd *cobra.Command, wait *bool) {
	cmd.Flags().BoolVar(wait, "wait", false, "wait until the task ends, and exit 0 only if it succeeded")
}

// taskCommand completes a command whose arguments are JOB and KEY.
func (c *cli) taskCommand(cmd *cobra.Command, do func(ctx context.Context, client *api.Client, name string, ref api.TaskRef) error) *cobra.Command {
	var parent string
	parentFlag(cmd, &parent, "for a child, its parent's `RUN_ID`")
	return c.client(cmd, func(ctx context.Context, client *api.Client, args []string) error {
		return do(ctx, client, args[0], api.TaskRef{Key: args[1], Parent: parent})
	})
}

func (c *cli) taskGet() *cobra.Command {
	var wait bool
	cmd := c.taskCommand(&cobra.Command{
		Use:     "get JOB KEY",
		Short:   "Show a task, what it waits for, and its children",
		Example: "  shardcar task get expire order-7\n  shardcar task get resize a.png --wait --json",
	}, func(ctx context.Context, client *api.Client, name string, ref api.TaskRef) error {
		task, err := client.Task(ctx, name, ref, 0)
		if err == nil && wait {
			task, err = c.awaitTask(ctx, client, name, task)
		}
		if err != nil {
			return err
		}
		root := node{Task: task}
		if task.Spawned > 0 {
			if root.family, err = c.readFamily(ctx, client, name, task.RunID); err != nil {
				return err
			}
		}
		if err := c.show(root, func() { c.showTask(name, &root) }); err != nil || !wait {
			return err
		}
		return failUnlessDone(&task)
	})
	waitFlag(cmd, &wait)
	return cmd
}

func (c *cli) taskList() *cobra.Command {
	var (
		query api.TaskQuery
		limit int
	)
	cmd := c.client(&cobra.Command{
		Use:     "list JOB",
		Short:   "List a job's tasks",
		Long:    "Lists the tasks that have not ended, and those that TASK_RETENTION still keeps. For older ones, see runs.",
		Example: "  shardcar task list expire --state scheduled --prefix order-",
	}, func(ctx context.Context, client *api.Client, args []string) (err error) {
		var list api.TaskList
		list.Tasks, list.Next, err = gather(limit, tasksPage, func(wanted api.Page) ([]api.Task, string, error) {
			query.Page = wanted
			page, err := client.Tasks(ctx, args[0], query)
			return page.Tasks, page.Next, err
		})
		if err != nil {
			return err
		}
		return c.show(list, func() { c.showTasks(list) })
	})
	cmd.Flags().IntVar(&limit, "limit", 100, "list at most `N` tasks")
	choiceFlag(cmd, "state", &query.State, "only this `STATE`",
		append([]string{string(api.TaskScheduled), string(api.TaskRunning), string(api.TaskWaiting), string(api.TaskHeld), string(api.TaskOpen), string(api.TaskUnsuccessful)}, outcomes()...))
	cmd.Flags().StringVar(&query.Prefix, "prefix", "", "only keys that start with this `TEXT`")
	parentFlag(cmd, &query.Parent, "only the children of this `RUN_ID`")
	return cmd
}

func (c *cli) taskCancel() *cobra.Command {
	return c.taskCommand(&cobra.Command{
		Use:     "cancel JOB KEY",
		Short:   "Cancel a task and its descendants",
		Long:    "Says whether a call was sent. An open call is hung up, and most handlers go on working after that.",
		Example: "  shardcar task cancel expire order-7",
	}, func(ctx context.Context, client *api.Client, name string, ref api.TaskRef) error {
		task, err := client.CancelTask(ctx, name, ref)
		if err != nil {
			return c.showFailure(orderError{err, repeatAsItIs})
		}
		return c.show(task, func() { c.showCancelled(&task) })
	})
}

func (c *cli) taskRerun() *cobra.Command {
	var (
		action api.Action
		wait   bool
	)
	cmd := c.taskCommand(&cobra.Command{
		Use:   "rerun JOB KEY",
		Short: "Run an ended task again, under the same runId",
		Long: `A parent starts at step 0, and keeps the children that succeeded. For all tasks
that failed in a period, use shardcar rerun.`,
		Example: "  shardcar task rerun expire order-7 --wait",
	}, func(ctx context.Context, client *api.Client, name string, ref api.TaskRef) error {
		action.ID = cmp.Or(action.ID, rand.Text())
		task, err := client.ActOnTask(ctx, name, ref, api.Rerun, action)
		if err != nil {
			return c.showFailure(orderError{err, repeatWith("id", shellquote.Join(action.ID))})
		}
		if !c.json {
			c.say("Asked for task %s again: %s.", quoteKey(task.Key), c.describeState(&task))
		}
		return c.followTask(ctx, client, name, task, wait)
	})
	childrenFlag(cmd, &action.Children)
	cmd.Flags().StringVar(&action.ID, "id", "", "a request with an `ID` already seen asks for nothing more (default random)")
	waitFlag(cmd, &wait)
	return cmd
}

func (c *cli) taskResolve() *cobra.Command {
	var action api.Action
	cmd := c.taskCommand(&cobra.Command{
		Use:     "resolve JOB KEY",
		Short:   "Release a held task, or close a failed one",
		Long:    "--as retry sends a held task again. Without --as it stays failed or unknown, and no longer counts as a gap.",
		Example: "  shardcar task resolve charge order-7 --as succeeded",
	}, func(ctx context.Context, client *api.Client, name string, ref api.TaskRef) error {
		task, err := client.ActOnTask(ctx, name, ref, api.Resolve, action)
		if err != nil {
			return c.showFailure(orderError{err, "Look at the task with shardcar task get before you repeat this."})
		}
		return c.show(task, func() { c.say("Resolved task %s: %s.", quoteKey(task.Key), c.describeState(&task)) })
	})
	verdictFlags(cmd, &action.Outcome)
	return cmd
}

func (c *cli) signal() *cobra.Command {
	var (
		signal api.SignalRequest
		parent string
	)
	cmd := c.client(&cobra.Command{
		Use:   "signal JOB [KEY]",
		Short: "Give a signal to a task, or to a job's open runs",
		Long:  "The run takes it when it waits for a signal, now or later.",
		Example: `  shardcar signal approval expense-7 --name approved --input '{"by": "ada"}'
  shardcar signal billing --name go-on --shards 3`,
	}, func(ctx context.Context, client *api.Client, args []string) (err error) {
		var receipt api.Receipt
		signal.ID = cmp.Or(signal.ID, rand.Text())
		switch {
		case len(args) == 1 && parent != "", len(args) > 1 && len(signal.Shards) > 0:
			return usagef("--parent goes with a task's KEY, and --shards without one")
		case len(args) == 1:
			receipt, err = client.SignalShards(ctx, args[0], signal)
		default:
			receipt, err = client.SignalTask(ctx, args[0], api.TaskRef{Key: args[1], Parent: parent}, signal)
		}
		return c.showReceipt(receipt, err, repeatWith("id", shellquote.Join(signal.ID)))
	})
	cmd.Flags().StringVar(&signal.Name, "name", "", "the signal's `NAME`")
	inputFlag(cmd, &signal.Input, "the signal's")
	cmd.Flags().StringVar(&signal.ID, "id", "", "a signal with an `ID` already seen adds nothing (default random)")
	parentFlag(cmd, &parent, "for a child, its parent's `RUN_ID`")
	shardsFlag(cmd, &signal.Shards)
	return cmd
}

// followTask ends a command that has asked for a task's run.
func (c *cli) followTask(ctx context.Context, client *api.Client, name string, task api.Task, wait bool) error {
	if !wait {
		return c.show(task, func() {})
	}
	ended, err := c.awaitTask(ctx, client, name, task)
	if err != nil {
		return cmp.Or(c.show(task, func() {}), err)
	}
	ended.Created = task.Created
	return cmp.Or(c.show(ended, func() {
		c.say("Done: %s.", join(": ", string(ended.State), clip(cmp.Or(ended.Error, string(ended.Result)), wideCell)))
		c.suggestForTask(name, &ended)
	}), failUnlessDone(&ended))
}

// failUnlessDone gives nil for a task that succeeded, or that the app skipped on purpose.
func failUnlessDone(task *api.Task) error {
	if task.State != api.TaskState(job.Succeeded) && task.State != api.TaskState(job.Skipped) {
		return errReported
	}
	return nil
}

// awaitTask waits until a task has ended or is held, and shows each change on standard error.
func (c *cli) awaitTask(ctx context.Context, client *api.Client, name string, task api.Task) (api.Task, error) {
	const round = 2 * time.Second
	for answered, shown := c.now(), ""; task.Replacement != nil || !task.State.Ended() && task.State != api.TaskHeld; {
		var line string
		pause := time.After(round / 20)
		switch now, err := client.Task(ctx, name, refOf(&task), round); {
		case ctx.Err() != nil:
			return task, errors.New("stopped waiting; the task goes on, unless you cancel it")
		case err == nil && now.State == api.TaskHeld:
			return now, nil
		case err == nil && now.State.Ended() && now.Replacement == nil:
			return now, nil
		case err == nil:
			task, answered, line = now, c.now(), join("; ", join(" for ", string(now.State), now.Waiting), lastError(now.Setbacks))
		case !transient(err) || c.now().Sub(answered) > outageTimeout:
			return task, fmt.Errorf("lost track of the task, which may go on: %w", err)
		default:
			pause, line = time.After(round/2), "still trying: "+err.Error()
		}
		if line != shown {
			fmt.Fprintln(c.errOut, escape(line))
			shown = line
		}
		select {
		case <-ctx.Done():
		case <-pause:
		}
	}
	return task, nil
}

func refOf(task *api.Task) api.TaskRef {
	if task.Parent == nil {
		return api.TaskRef{Key: task.Key}
	}
	return api.TaskRef{Key: task.Key, Parent: task.Parent.RunID}
}
