// Command chaos breaks a real cluster and checks that it kept its promises.
//
// Three built sidecars reach a three-node ZooKeeper through proxies, all on
// loopback. Their apps live in this process, which is how it knows what they
// saw. Random faults and orders come first, then scenarios that each measure
// one recovery. Package check checks them all. The figures are only reported:
// a slow machine fails nothing.
//
// The fault of a full disk needs Linux.
//
// TESTBED_BINARY names a sidecar to use instead of one built from the checkout.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/shardcar/shardcar/internal/testbed"
)

const (
	sessionTimeout = 5 * time.Second
	tick           = 500 * time.Millisecond
	// patience bounds every wait, generously, since only a failure uses it up.
	patience = 3 * time.Minute
)

// A suite is what all clusters of one invocation share.
type suite struct {
	seed     uint64
	duration time.Duration // of the faults
	runs     int           // the least that must reach an app under faults, if that is given in place of a duration
	samples  int           // of each figure
	self     string        // this program, which is also the script job's
	logs     string        // a folder
	zk       *testbed.ZooKeeper
	database *database // in place of zk
}

type part struct {
	name string
	run  func(*suite, context.Context) error
}

func main() {
	if len(os.Args) == 4 && os.Args[1] == scriptVerb {
		os.Exit(script(os.Args[2], os.Args[3]))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	s := suite{samples: 5}
	flags := flag.NewFlagSet("chaos", flag.ExitOnError)
	short := flags.Bool("short", false, "cause each fault once and take one sample of each figure: about three minutes")
	only := flags.String("only", "faults,figures", "what to run, of faults, figures and growth")
	postgres := flags.Bool("postgres", false, "use PostgreSQL, with a standby and PgBouncer, in place of ZooKeeper")
	flags.DurationVar(&s.duration, "duration", 5*time.Minute, "how long faults go on; each kind comes at least once in any case")
	flags.IntVar(&s.runs, "runs", 0, "add many shards and tasks, and go on with faults until so many runs have reached an app; a million need 16 GiB")
	flags.Uint64Var(&s.seed, "seed", 0, "fixes the faults and the orders, though not how processes interleave (default: random)")
	_ = flags.Parse(args) // exits on an error
	if *short {
		s.duration, s.samples = 0, 1
	}
	if s.runs > 0 {
		s.duration, *only = 0, "faults"
		debug.SetGCPercent(40) // the evidence takes gigabytes
	}
	if s.seed == 0 {
		s.seed = 1 + rand.Uint64N(1e9)
	}
	parts := []part{{"faults", (*suite).mixedFaults}, {"figures", (*suite).figures}, {"growth", (*suite).growth}}
	var chosen []part
	for name := range strings.SplitSeq(*only, ",") {
		i := slices.IndexFunc(parts, func(p part) bool { return p.name == name })
		if i < 0 {
			return fmt.Errorf("-only: %q is none of faults, figures and growth", name)
		}
		chosen = append(chosen, parts[i])
	}
	return testbed.Run(ctx, io.Discard, func(t testbed.T) {
		if *postgres {
			s.database = startDatabase(t)
		} else {
			s.zk = testbed.StartZooKeeperWith(t, testbed.ZooKeeperOptions{Nodes: 3, Tick: tick, HeapMiB: 512})
		}
		testbed.Check(t, s.run(ctx, chosen))
	})
}

func (s *suite) run(ctx context.Context, parts []part) (err error) {
	if s.self, err = os.Executable(); err != nil {
		return err
	}
	if s.logs, err = os.MkdirTemp("", "shardcar-chaos-"); err != nil {
		return err
	}
	fmt.Printf("seed %d, session timeout %s, tick %s\n", s.seed, sessionTimeout, tick)
	for _, p := range parts {
		if err := p.run(s, ctx); ctx.Err() != nil {
			return errors.Join(context.Cause(ctx), os.RemoveAll(s.logs))
		} else if err != nil {
			return fmt.Errorf("%s failed with -seed %d: %w\nthe logs and the evidence are in %s", p.name, s.seed, err, s.logs)
		}
	}
	fmt.Println("\nall promises kept")
	return os.RemoveAll(s.logs)
}
