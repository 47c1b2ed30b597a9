package main

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shardcar/shardcar/internal/api"
)

func (c *cli) events() *cobra.Command {
	var limit int
	cmd := c.client(&cobra.Command{
		Use:   "events JOB",
		Short: "List who ordered, edited or deployed what, newest first",
		Long: `BY is the name of the sender's token in SHARDCAR_TOKENS_FILE, and REASON what was
given with --reason. --json adds the instance that took each order.`,
		Example: "  shardcar events billing\n  shardcar events billing --limit 500 --json",
	}, func(ctx context.Context, client *api.Client, args []string) (err error) {
		var list api.EventList
		list.Events, list.Next, err = gather(limit, api.MaxPage, func(wanted api.Page) ([]api.Event, string, error) {
			page, err := client.Events(ctx, args[0], wanted)
			list.Warning = cmp.Or(list.Warning, page.Warning)
			return page.Events, page.Next, err
		})
		if err != nil {
			return err
		}
		c.warn(list.Warning)
		return c.show(list, func() { c.showEvents(args[0], list) })
	})
	cmd.Flags().IntVar(&limit, "limit", 100, "list at most `N` events")
	return cmd
}

func (c *cli) showEvents(name string, list api.EventList) {
	if len(list.Events) == 0 {
		c.say("%s has had no order, no edit, and no deploy that changed it.", name)
		return
	}
	t := table{{"AT", "BY", "ACTION", "WHAT", "REASON"}}
	for i := range list.Events {
		e := &list.Events[i]
		t.add(stamp(e.At), e.By, e.Action, clip(describeEvent(e), wideCell), clip(e.Reason, wideCell))
	}
	c.table(t)
	if list.Next != "" {
		c.say("\nThere are more: raise --limit.")
	}
}

func describeEvent(e *api.Event) string {
	var parts []string
	add := func(label, value string) {
		if value != "" {
			parts = append(parts, label+value)
		}
	}
	add("", e.Instance)
	add("task ", quoteKey(e.Key))
	add("", e.Signal)
	add("shards ", e.Shards)
	add("the fire at ", stamp(e.ScheduledAt))
	add("from ", stamp(e.From))
	add("to ", stamp(e.To))
	add("as ", e.Outcome)
	add("definition ", e.Definition)
	add("children ", e.Children)
	if e.Again {
		add("", "again")
	}
	if e.Runs > 0 {
		add("", count(e.Runs, "run"))
	}
	show := func(value string) string {
		if value = clip(value, narrowCell); value == "" || strings.ContainsAny(value, " ,") {
			return strconv.Quote(value)
		}
		return value
	}
	for _, key := range slices.Sorted(maps.Keys(e.Changes)) {
		add(key+": ", show(e.Changes[key].From)+" -> "+show(e.Changes[key].To))
	}
	add("replaces the edit of ", strings.Join(e.Replaced, " and "))
	if e.Action == "deploy" {
		add("on ", e.Via)
	}
	return strings.Join(parts, ", ")
}
