package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

const (
	// tasksPage is small, since a task's input may take 64 KiB.
	tasksPage = 250
	// maxChildRows is how many of one run's children get a row.
	maxChildRows = 20
	// maxTreeRows is where a table stops going into further levels.
	maxTreeRows = 200
)

// A family is a run's children. For a table it keeps only those that most deserve a row.
type family struct {
	States   map[api.TaskState]int `json:"childStates,omitempty"`
	Children []node                `json:"children,omitempty"`
}

// A node is a task with its children.
type node struct {
	api.Task
	family
}

// A runTree is a shard's run with its children.
type runTree struct {
	RunID       string    `json:"runId"`
	Item        *int      `json:"shardingItem,omitempty"`
	ScheduledAt time.Time `json:"scheduledAt,omitzero"`
	State       string    `json:"state,omitempty"`
	Waiting     string    `json:"waiting,omitempty"`
	family
}

func (c *cli) tree() *cobra.Command {
	var shards job.Set
	cmd := c.client(&cobra.Command{
		Use:   "tree JOB [RUN_ID]",
		Short: "Show the children of a job's runs, with their states",
		Long: `Without RUN_ID, shows the open runs that have children, or else those of the newest
fire that had some. A table gives 20 children of each run, the failed ones first;
--json has them all. For a task's children, use task get.`,
		Example: "  shardcar tree billing --shards 3",
	}, func(ctx context.Context, client *api.Client, args []string) (err error) {
		runs := []runTree{{RunID: strings.Join(args[1:], "")}}
		if len(args) == 1 {
			if runs, err = c.findParents(ctx, client, args[0], shards); err != nil {
				return err
			}
		}
		for i := range runs {
			if runs[i].family, err = c.readFamily(ctx, client, args[0], runs[i].RunID); err != nil {
				return err
			}
		}
		return c.show(map[string][]runTree{"runs": runs}, func() { c.showRunTrees(runs) })
	})
	shardsFlag(cmd, &shards)
	return cmd
}

// findParents gives the open runs that have children, or else the ended ones of the newest fire that had some.
func (c *cli) findParents(ctx context.Context, client *api.Client, name string, shards job.Set) ([]runTree, error) {
	status, err := wholeStatus(ctx, client, name, shards, true)
	if err != nil {
		return nil, err
	}
	if status.Tasks != nil {
		return nil, usagef("%s is a task job; for a task's children, use: shardcar task get %s KEY", name, name)
	}
	runs := []runTree{}
	add := func(item int, run *api.OpenRun, reason string) {
		if run != nil && run.Spawned > 0 {
			runs = append(runs, runTree{RunID: run.RunID, Item: &item, ScheduledAt: run.ScheduledAt, State: string(run.State),
				Waiting: c.describeWait(reason, &run.Workflow, run.NotBefore)})
		}
	}
	add(job.GateItem, status.Hook, "")
	for _, shard := range status.Shards {
		add(shard.Item, shard.Run, shard.Waiting)
	}
	if len(runs) > 0 {
		return runs, nil
	}
	ended, err := client.Runs(ctx, name, api.RunQuery{Page: api.Page{Limit: api.MaxPage}, Shards: shards, Hooks: true})
	for _, run := range ended.Runs {
		if run.Children > 0 && (len(runs) == 0 || runs[0].ScheduledAt.Equal(run.ScheduledAt)) {
			runs = append(runs, runTree{RunID: run.RunID, Item: &run.Item, ScheduledAt: run.ScheduledAt, State: string(run.Outcome)})
		}
	}
	return runs, err
}

func (c *cli) readFamily(ctx context.Context, client *api.Client, name, runID string) (family, error) {
	reader := familyReader{client: client, everything: c.json, rows: maxTreeRows}
	return reader.read(ctx, name, runID)
}

// A familyReader reads a tree, depth first.
type familyReader struct {
	client     *api.Client
	everything bool
	rows       int // that a table still has room for
}

func (r *familyReader) read(ctx context.Context, name, runID string) (family, error) {
	f := family{States: map[api.TaskState]int{}}
	err := pages(func(cursor string) (string, error) {
		page, err := r.client.Children(ctx, name, api.ChildQuery{Page: api.Page{Limit: tasksPage, Cursor: cursor}, RunID: runID})
		for _, child := range page.Tasks {
			f.States[child.State]++
			f.Children = append(f.Children, node{Task: child})
		}
		if !r.everything {
			slices.SortFunc(f.Children, func(a, b node) int {
				return cmp.Or(cmp.Compare(urgency(a.State), urgency(b.State)), a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.Key, b.Key))
			})
			f.Children = f.Children[:min(len(f.Children), maxChildRows)]
		}
		return page.Next, err
	})
	r.rows -= len(f.Children)
	for i := range f.Children {
		if child := &f.Children[i]; err == nil && child.Spawned > 0 && (r.everything || r.rows > 0) {
			child.family, err = r.read(ctx, child.Job, child.RunID)
		}
	}
	return f, err
}

// urgency is lowest for the children that an operator most needs to see.
func urgency(state api.TaskState) int {
	return slices.Index([]api.TaskState{
		api.TaskHeld, api.TaskState(job.Failed), api.TaskState(job.Unknown), api.TaskState(job.Cancelled),
		api.TaskWaiting, api.TaskRunning, api.TaskScheduled, api.TaskState(job.Skipped), api.TaskState(job.Succeeded),
	}, state)
}

func (c *cli) showRunTrees(runs []runTree) {
	if len(runs) == 0 {
		c.say("No open or recent run has children.")
	}
	for i, run := range runs {
		if i > 0 {
			c.say("")
		}
		t := table{{"Run", run.RunID}}
		if run.Item != nil {
			t.add("Of", join(" ", textIf(*run.Item >= 0, fmt.Sprint("shard ", *run.Item)), textIf(*run.Item < 0, "a hook"), "at", stamp(run.ScheduledAt)))
		}
		t.addIfSet("State", run.State)
		t.addIfSet("Waits for", run.Waiting)
		t.add("Children", cmp.Or(tally(run.States), "none that are still kept"))
		c.table(t)
		c.showFamily(&run.family)
	}
}

func (c *cli) showFamily(f *family) {
	if len(f.Children) == 0 {
		return
	}
	t := table{{"CHILD", "JOB", "STATE", "DETAIL"}}
	c.addFamily(&t, f, "")
	c.say("")
	c.table(t)
	if first := &f.Children[0].Task; first.State == api.TaskHeld || isFailure(job.Outcome(first.State)) {
		c.suggest("To look at a child", taskArgs("get", first.Job, first)...)
	}
}

func (c *cli) addFamily(t *table, f *family, indent string) {
	for i := range f.Children {
		child := &f.Children[i]
		children := textIf(child.Spawned > 0, "children: "+cmp.Or(tally(child.States), fmt.Sprint(child.Spawned)))
		due := textIf(child.State == api.TaskScheduled, "for "+c.moment(child.ScheduledAt))
		t.add(indent+quoteKey(child.Key), child.Job, string(child.State), join("; ", due, c.taskDetail(&child.Task), children))
		c.addFamily(t, &child.family, indent+"  ")
	}
	if hidden := total(f.States) - len(f.Children); hidden > 0 {
		t.add(fmt.Sprintf("%s(%d more)", indent, hidden), "", "", "")
	}
}
