package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/schedule"
)

const timeHelp = `A TIME is a date with or without a time of day, today, yesterday, now, or a
duration ago such as 24h or 7d. Without an offset it is in the job's time zone.
A date given to --to takes that whole day.`

// refuseEmptyFlags keeps an unset shell variable from selecting a text flag's default,
// such as a random --id or the local sidecar. The flags of other types check their own values.
func refuseEmptyFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		text := flag.Value.String()
		if flag.Name != "key" { // a task's key may be all spaces
			text = strings.TrimSpace(text)
		}
		if text == "" && flag.Value.Type() == "string" && flag.Name != "reason" && flag.Name != "prefix" {
			err = fmt.Errorf("--%s is empty; give it a value, or leave it out", flag.Name)
		}
	})
	return err
}

// shardsFlag refuses an empty value, so that an unset shell variable cannot select every shard.
func shardsFlag(cmd *cobra.Command, shards *job.Set) {
	cmd.Flags().Func("shards", "only these `SHARDS`, such as 3 or 0-7,12 (default all)", func(text string) error {
		set, err := job.ParseSet(text)
		if err == nil && len(set) == 0 {
			return errors.New("names no shard")
		}
		*shards = shards.Union(set)
		return err
	})
}

func definitionFlag(cmd *cobra.Command, definition *string) {
	choiceFlag(cmd, "definition", definition, "use today's shard count and parameters, and so perhaps other runIds, with the `WORD`", []string{"current"})
}

func (c *cli) atFlag(cmd *cobra.Command, at *time.Time, otherwise string) {
	c.timeFlag(cmd, "at", "the fire scheduled at this `TIME`, as runs prints it (default "+otherwise+")", at)
}

func (c *cli) seenAtFlag(cmd *cobra.Command, at *time.Time, what string) {
	c.timeFlag(cmd, "seen-at", "refuse if it would "+what+" since this `TIME`", at)
}

func (c *cli) periodFlags(cmd *cobra.Command, from, to *time.Time, fromNote string) {
	cmd.Long += "\n\n" + timeHelp
	c.timeFlag(cmd, "from", "fires scheduled at or after this `TIME`"+fromNote, from)
	c.timeFlag(cmd, "to", "fires scheduled at or before this `TIME` (default now)", to)
}

// timeFlag reads a time without an offset as UTC at first, and leaves it in
// c.localTimes to be read again in the job's zone.
func (c *cli) timeFlag(cmd *cobra.Command, name, usage string, into *time.Time) {
	cmd.Flags().Func(name, usage, func(text string) error {
		read := func(zone *time.Location) (schedule.Period, error) {
			period, err := schedule.ParsePeriod(text, c.now(), zone)
			if *into = period.First; name == "to" {
				*into = period.Last
			}
			return period, err
		}
		period, err := read(time.UTC)
		if period.Local || len(c.localTimes) > 0 { // of a flag that is given twice, the last must still count
			c.localTimes = append(c.localTimes, func(zone *time.Location) { _, _ = read(zone) })
		}
		return err
	})
}

// readLocalTimes asks for the job's zone if a flag had a time without an offset.
func (c *cli) readLocalTimes(ctx context.Context, client *api.Client, args []string) error {
	if len(c.localTimes) == 0 {
		return nil
	}
	status, err := jobOverview(ctx, client, args[0])
	if err != nil {
		return err
	}
	zone, err := api.ZoneOf(&status.JobSummary)
	if err != nil {
		return err
	}
	for _, read := range c.localTimes {
		read(zone)
	}
	return nil
}

func outcomes() []string {
	return []string{string(job.Succeeded), string(job.Failed), string(job.Skipped), string(job.Cancelled), string(job.Unknown)}
}

// choiceFlag takes one of choices, in any case.
func choiceFlag[S ~string](cmd *cobra.Command, name string, into *S, usage string, choices []string) {
	list := strings.Join(choices, ", ")
	cmd.Flags().Func(name, usage+": "+list, func(text string) error {
		if text = strings.ToLower(strings.TrimSpace(text)); !slices.Contains(choices, text) {
			return errors.New("must be one of " + list)
		}
		*into = S(text)
		return nil
	})
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

func inputFlag(cmd *cobra.Command, into *json.RawMessage, whose string) {
	cmd.Flags().Func("input", whose+" input, as `JSON`", func(text string) error {
		if *into = json.RawMessage(text); !json.Valid(*into) {
			return errors.New(`must be JSON, such as '{"tenant": 7}' or '"text"'`)
		}
		return nil
	})
}

// parentFlag refuses an empty value, which would select a task that is no child.
func parentFlag(cmd *cobra.Command, parent *string, usage string) {
	cmd.Flags().Func("parent", usage, func(text string) error {
		id, err := uuid.Parse(strings.TrimSpace(text))
		if *parent = id.String(); err != nil {
			return errors.New("must be the parent's runId, which task get and runs --json print")
		}
		return nil
	})
}

func childrenFlag(cmd *cobra.Command, children *string) {
	choiceFlag(cmd, "children", children, "where a parent's children have been forgotten, run them all, with the `WORD`", []string{"again"})
}

func dryRunFlag(cmd *cobra.Command, dry *bool) {
	cmd.Flags().BoolVar(dry, "dry-run", false, "only say how many fires and runs it would send, and under which definition")
}
