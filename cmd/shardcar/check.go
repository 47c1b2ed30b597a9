package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardcar/shardcar/internal/config"
	"github.com/shardcar/shardcar/internal/dsn"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/schedule"
	"github.com/shardcar/shardcar/internal/tracing"
)

func (c *cli) check() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Validate the settings, and show each job's next fires",
		Long: `Reads the settings as the sidecar would, and lists every problem, or else each
job and its next fires. It also tries this machine's addresses, data folder and
programs. It connects to nothing and writes nothing.`,
		Example: "  SHARDCAR_JOBS_FILE=jobs.yaml shardcar check",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := rules().Load(c.environ)
			if err != nil {
				return usageError{err}
			}
			warnings, err := checkMachine(cmd.Context(), cfg)
			if err != nil {
				return usageError{err}
			}
			if err := tracing.Check(c.environ); err != nil {
				warnings = append(warnings, "no spans would be exported: "+err.Error())
			}
			c.showConfig(cfg)
			for _, warning := range append(cfg.Warnings, warnings...) {
				c.warn(warning)
			}
			return nil
		},
	}
}

func (c *cli) showConfig(cfg *config.Config) {
	registry := "embedded, in " + cfg.DataDir + " (one machine only)"
	if zk := cfg.ZooKeeper; len(zk.Servers) > 0 {
		registry = "ZooKeeper at " + strings.Join(zk.Servers, ",") + zk.Chroot
	} else if !cfg.Embedded() {
		db, _ := dsn.Postgres(cfg.Postgres.DSN) // Load has parsed it
		registry = fmt.Sprintf("PostgreSQL at %s, database %s", net.JoinHostPort(db.Host, strconv.Itoa(int(db.Port))), cmp.Or(db.Database, db.User))
	}
	c.table(table{{"Registry", registry}, {"Namespace", cfg.Namespace}, {"Instance", cfg.Instance}, {"Listens on", cfg.Listen}})
	for i := range cfg.Jobs {
		d := &cfg.Jobs[i]
		t := table{
			{"Job", d.Name},
			{"  Shards", strconv.Itoa(d.Shards)},
			{"  Calls", describeTarget(&d.Target)},
			{"  Schedule", describeSchedule(d.Cron, d.TimeZone)},
		}
		if d.Tasks {
			t = table{{"Job", d.Name}, {"  Calls", describeTarget(&d.Target)}, {"  Runs", "tasks, from POST /v1/jobs/" + d.Name + "/tasks"}}
		}
		if d.Cron != "" {
			after := max(job.At(c.now()), d.StartAt-1).UTC()
			fires, _ := nextFires(d.Cron, d.TimeZone, after, 3) // Load has parsed it
			t.add("  Next fires", cmp.Or(strings.Join(fires, ", "), "none"))
		}
		t.addIfSet("  Then", strings.Join(d.Then, ", "))
		if d.Disabled {
			t.add("  Disabled", "this instance takes no shards")
		}
		c.say("")
		c.table(t)
	}
	c.say("\nThe settings are valid: %s.", count(len(cfg.Jobs), "job"))
}

// describeTarget stops at the host, since any other part may be secret.
func describeTarget(target *job.Target) string {
	u, err := url.Parse(target.URL)
	if err != nil || target.URL == "" {
		return "a command"
	}
	return fmt.Sprintf("%s to %s://%s", cmp.Or(target.Method, "POST"), u.Scheme, u.Host)
}

func describeSchedule(cron, zone string) string {
	if cron == "" {
		return "only when triggered"
	}
	return fmt.Sprintf("%s (%s)", cron, cmp.Or(zone, "UTC"))
}

func (c *cli) next() *cobra.Command {
	const maxCount = 100_000
	var (
		zone, after string
		n           int
	)
	cmd := &cobra.Command{
		Use:   "next EXPR",
		Short: "Print a cron expression's next fires",
		Long:  "Prints RFC 3339 times, one a line. A schedule with no fire left prints nothing.",
		Example: `  shardcar next '0 2 * * *' --zone Europe/Berlin
  shardcar next '0 0 12 L * ?' --after 2027-01-01 --count 12`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return errors.New("put quotes around the expression, as in: shardcar next '0 2 * * *'")
			}
			return takes("EXPR")(cmd, args)
		},
		RunE: func(_ *cobra.Command, args []string) error {
			location, err := schedule.Zone(zone)
			if err != nil {
				return usageError{err}
			}
			if n < 0 || n > maxCount {
				return usagef("--count %d: must be from 0 to %d", n, maxCount)
			}
			start := c.now()
			if after != "" {
				if start, err = schedule.ParseTime(after, location); err != nil {
					return usagef("--after %q: %w", after, err)
				}
			}
			fires, err := nextFires(args[0], zone, start, n)
			for _, fire := range fires {
				c.say("%s", fire)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&zone, "zone", "UTC", "time `ZONE`: an IANA name, or GMT+08:00")
	cmd.Flags().StringVar(&after, "after", "", "start after this `TIME`, which is in ZONE unless it has an offset (default now)")
	cmd.Flags().IntVar(&n, "count", 5, "print `N` fires")
	return cmd
}

// nextFires gives up to n fires, as the clocks of zone show them.
func nextFires(cron, zone string, after time.Time, n int) ([]string, error) {
	s, err := schedule.ParseNew(cron, zone)
	if err != nil {
		return nil, usageError{err}
	}
	location, _ := schedule.Zone(zone) // Parse has checked it
	var fires []string
	for t := s.Next(after); !t.IsZero() && len(fires) < n; t = s.Next(t) {
		fires = append(fires, t.In(location).Format(time.RFC3339))
	}
	return fires, nil
}
