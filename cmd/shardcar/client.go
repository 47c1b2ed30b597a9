package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/config"
)

// A request is the work of a command that talks to a running sidecar.
type request func(ctx context.Context, client *api.Client, args []string) error

// client completes cmd as such a command, with the arguments that its Use names.
func (c *cli) client(cmd *cobra.Command, do request) *cobra.Command {
	params := strings.Fields(cmd.Use)[1:]
	cmd.Args = takes(params...)
	cmd.Flags().StringVar(&c.addr, "addr", "", "the sidecar's `ADDRESS` or URL (default SHARDCAR_LISTEN, else 127.0.0.1:7420)")
	cmd.Flags().BoolVar(&c.json, "json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c.forThePod = cmd.Name() == "drain"
		client, err := c.connect()
		if err != nil {
			return usageError{err}
		}
		if err := c.readLocalTimes(cmd.Context(), client, args); err != nil {
			return advise(c.showFailure(orderError{error: api.UnsentError{Err: err}}))
		}
		return advise(do(cmd.Context(), client, args))
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		return c.complete(cmd.Context(), params, args, typed)
	}
	return cmd
}

func (c *cli) connect() (*api.Client, error) {
	environ := c.environ
	if c.addr != "" {
		environ = append(slices.Clip(environ), "SHARDCAR_LISTEN=") // not needed, so it need not be valid
	}
	addr, token, err := config.Client(environ)
	if err != nil {
		return nil, err
	}
	if c.addr != "" {
		addr = c.addr
	} else if token == "" && c.forThePod {
		token = config.OperatorToken(environ)
	}
	client, err := api.NewClient(addr, token)
	if err != nil {
		return nil, fmt.Errorf("--addr %w", err)
	}
	client.SetReason(c.reason)
	return client, nil
}

// codeOf is empty unless err is a sidecar's refusal.
func codeOf(err error) api.Code {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal.Code
	}
	return ""
}

// advise adds the remedy to an error that has one.
func advise(err error) error {
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%w\nIs it running? Run this in its pod or on its machine, or give its address with --addr or SHARDCAR_LISTEN", err)
	case codeOf(err) == api.Unauthorized:
		return fmt.Errorf("%w\nSet SHARDCAR_TOKEN or SHARDCAR_TOKEN_FILE to the sidecar's token, or to yours from its tokens file", err)
	}
	return err
}

// complete offers what can follow args. Failing, it offers nothing: a shell has no place for an error.
func (c *cli) complete(ctx context.Context, params, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	directive := cobra.ShellCompDirectiveNoFileComp
	client, err := c.connect()
	if err != nil || len(params) == 0 || !strings.Contains(params[0], "JOB") {
		return nil, directive
	}
	var words []string
	switch {
	case len(args) == 0:
		list, _ := allJobs(ctx, client)
		for _, j := range list.Jobs {
			words = append(words, j.Name)
		}
	case len(args) == 1 && slices.Contains(params, "INSTANCE"):
		status, _ := jobOverview(ctx, client, args[0])
		for _, instance := range status.Instances {
			words = append(words, instance.Name)
		}
	case slices.Contains(params, "[KEY=VALUE...]"):
		status, _ := jobOverview(ctx, client, args[0])
		for key := range status.Settings {
			words = append(words, key+"=")
		}
		directive |= cobra.ShellCompDirectiveNoSpace
	}
	slices.Sort(words)
	return slices.DeleteFunc(slices.Compact(words), func(word string) bool { return !strings.HasPrefix(word, typed) || escape(word) != word }), directive
}

// pages calls read with each page's cursor, until it returns no next one.
func pages(read func(cursor string) (next string, err error)) error {
	for cursor := ""; ; {
		next, err := read(cursor)
		if err != nil || next == "" {
			return err
		}
		cursor = next
	}
}

// gather reads pages of at most size entries, until the list ends or has given limit. next is where it goes on.
func gather[T any](limit, size int, read func(api.Page) (entries []T, next string, err error)) (all []T, next string, err error) {
	if limit < 1 {
		return nil, "", usagef("--limit %d: must be at least 1", limit)
	}
	for all = []T{}; ; {
		var entries []T
		entries, next, err = read(api.Page{Limit: min(limit-len(all), size), Cursor: next})
		if all = append(all, entries...); err != nil || next == "" || len(all) >= limit {
			return all, next, err
		}
	}
}

// jobOverview reads a job's status with as few of its shards as the API allows.
func jobOverview(ctx context.Context, client *api.Client, name string) (api.JobStatus, error) {
	return client.Job(ctx, name, api.ShardQuery{Page: api.Page{Limit: 1}})
}

// jobsPage is small, since the sidecar reads every shard of a page's jobs within one deadline.
const jobsPage = 250

func allJobs(ctx context.Context, client *api.Client) (all api.JobList, err error) {
	all.Jobs = []api.JobSummary{}
	err = pages(func(cursor string) (string, error) {
		page, err := client.Jobs(ctx, api.Page{Limit: jobsPage, Cursor: cursor})
		all, all.Jobs = page, append(all.Jobs, page.Jobs...)
		return page.Next, err
	})
	return all, err
}
