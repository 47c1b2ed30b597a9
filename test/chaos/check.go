package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/testbed"
	"github.com/shardcar/shardcar/test/check"
)

const (
	// clockSlew allows for the machine's wall clock being adjusted while a timer runs.
	clockSlew = 20 * time.Millisecond
	// maxRest bounds the wait between two looks at what is owed. Calls go on meanwhile, and take memory.
	maxRest = 15 * time.Second
	// stampLayout begins each line of a timeline, as in package check.
	stampLayout = "15:04:05.000"
)

// check lets the cluster settle all that it owes, stops it, and checks the promises.
func (c *cluster) check() (*check.Evidence, error) {
	c.stopPlaying()
	until, unsettled := c.settle()
	censuses := c.takeCensuses()
	var waits []func()
	for _, p := range c.pods {
		waits = append(waits, p.drain())
	}
	for _, wait := range waits {
		wait()
	}
	// With the sidecars gone, calls and history end at the same point.
	var evidence *check.Evidence
	c.await("history can be read", func() bool {
		var err error
		evidence, err = c.gather(until)
		return err == nil
	})
	for i := range evidence.Jobs {
		evidence.Jobs[i].Census = censuses[evidence.Jobs[i].Name]
	}
	violations := evidence.Check()
	if len(violations) == 0 && unsettled == nil {
		return evidence, nil
	}
	return nil, errors.Join(unsettled, c.explain(evidence, violations), c.save(evidence, violations))
}

// settle waits until all that was owed at the time it returns has an outcome.
// It undoes what only an operator can: pauses and held shards.
func (c *cluster) settle() (until time.Time, err error) {
	operator := c.pods[0]
	for _, d := range c.declarations() {
		operator.orderUntilTaken(d.Name, api.Resume, api.Action{})
	}
	c.settleTasks()
	until = time.Now()
	recovery := catchUp{deadline: until.Add(patience)}
	for rest := time.Duration(0); testbed.Sleep(c.ctx, 500*time.Millisecond+rest); {
		for _, d := range c.declarations() {
			if d.Tasks {
				continue
			}
			if _, err := operator.order(d.Name, api.Resolve, api.Action{}); !errors.Is(err, errNoEffect) {
				until = time.Now() // the checker expects nothing of what a later order names
			}
		}
		var owed int
		began := time.Now()
		if owed, err = c.owed(until); err == nil {
			return until, nil
		}
		// A look at much evidence can take minutes, so only one that began after the deadline ends the wait.
		recovery.note(until, owed, began)
		if began.After(recovery.deadline) {
			break
		}
		rest = min(2*time.Since(began), maxRest) // checking takes processor time that the cluster needs
	}
	return until, fmt.Errorf("the faults ended, but the cluster did not recover: %w", err)
}

// A catchUp gives a cluster more time for as long as it owes less and less.
type catchUp struct {
	deadline time.Time
	until    time.Time // counts of what is owed up to different times cannot be compared
	least    int
}

func (c *catchUp) note(until time.Time, owed int, now time.Time) {
	switch {
	case owed == 0:
	case !until.Equal(c.until):
		c.until, c.least = until, owed
	case owed < c.least:
		c.least, c.deadline = owed, now.Add(patience)
	}
}

// owed says what is not settled yet, and counts it if that is runs.
func (c *cluster) owed(until time.Time) (int, error) {
	evidence, err := c.gather(until)
	if err != nil {
		return 0, err
	}
	open := slices.DeleteFunc(evidence.Check(), func(v check.Violation) bool { return v.Kind != check.Lost && v.Kind != check.Then })
	if len(open) > 0 {
		return len(open), fmt.Errorf("%d runs are owed, from %v to %v", len(open), open[0], open[len(open)-1])
	}
	// An order whose reply was lost has no receipt for the checker to wait on.
	for _, j := range evidence.Jobs {
		view, err := c.inspect(j.Name)
		if err != nil {
			return 0, err
		}
		if slices.ContainsFunc(view.Control().Triggers, func(t job.Trigger) bool { return t.Source != job.FromUpstream || t.Fire <= evidence.Until }) {
			return 0, fmt.Errorf("job %s has requests waiting: %s", j.Name, job.Marshal(view.Control().Triggers))
		}
	}
	return 0, c.checkPlans()
}

// gather returns the evidence so far.
func (c *cluster) gather(until time.Time) (*check.Evidence, error) {
	evidence := &check.Evidence{Until: job.At(until), Skew: clockSlew, Slack: c.recorder.slack(), Calls: c.recorder.since(time.Time{})}
	if err := c.copyHistory(); err != nil {
		return nil, err
	}
	for _, d := range c.declarations() {
		view, err := c.inspect(d.Name)
		if err != nil {
			return nil, err
		}
		j := check.Job{Name: d.Name, Policy: d.Policy, Revisions: view.Plan().Revisions(), Shapes: c.shapes[d.Name], History: c.copier.history(d.Name)}
		j.TaskOrders, j.Retention = c.tasks.Orders(d.Name), d.TaskRetention.D()
		c.recorder.locked(func() { j.Orders = slices.Clone(c.recorder.orders[d.Name]) })
		evidence.Jobs = append(evidence.Jobs, j)
	}
	return evidence, nil
}

// explain gives the first violation of each kind with its timeline, and the faults of that time.
func (c *cluster) explain(evidence *check.Evidence, violations []check.Violation) error {
	if len(violations) == 0 {
		return nil
	}
	counts := map[check.Kind]int{}
	for _, v := range violations {
		counts[v.Kind]++
	}
	var text strings.Builder
	for _, v := range violations {
		if counts[v.Kind] == 0 {
			continue
		}
		fire := v.Run.Fire.UTC()
		last := fire
		for i := range evidence.Calls {
			if call := &evidence.Calls[i]; call.Job == v.Job && call.ScheduledAt == v.Run.Fire && call.Start.After(last) {
				last = call.Start
			}
		}
		lines := slices.Concat(c.faultsBetween(fire.Add(-3*sessionTimeout), last), narrow(evidence, v).Timeline(v))
		slices.Sort(lines)
		fmt.Fprintf(&text, "\n\nthe first of %d, %s\n  %s", counts[v.Kind], v, strings.Join(lines, "\n  "))
		counts[v.Kind] = 0
	}
	return fmt.Errorf("%d violations, with %s of slack%s", len(violations), evidence.Slack.Round(time.Millisecond), text.String())
}

// narrow leaves only v's own shard, if its job has too many to read about.
func narrow(evidence *check.Evidence, v check.Violation) *check.Evidence {
	if v.Run.Count <= 10 {
		return evidence
	}
	s := *evidence
	s.Calls = slices.DeleteFunc(slices.Clone(s.Calls), func(call check.Call) bool { return call.Item != v.Run.Item })
	s.Jobs = slices.Clone(s.Jobs)
	for i := range s.Jobs {
		s.Jobs[i].History = slices.DeleteFunc(slices.Clone(s.Jobs[i].History), func(e check.Entry) bool {
			return !e.Items.Has(v.Run.Item) && (len(e.Items) > 0 || e.Item != v.Run.Item)
		})
	}
	return &s
}

func (c *cluster) faultsBetween(from, to time.Time) (lines []string) {
	c.recorder.locked(func() {
		for _, e := range c.recorder.faults {
			if e.to.After(from) && e.from.Before(to) {
				lines = append(lines, fmt.Sprintf("%s FAULT %s, until %s", e.from.UTC().Format(stampLayout), e.what, e.to.UTC().Format(stampLayout)))
			}
		}
	})
	slices.Sort(lines)
	return lines
}

// save writes the faults and the violations beside the sidecars' logs, with the evidence for any violations.
func (c *cluster) save(evidence *check.Evidence, violations []check.Violation) error {
	lines := c.faultsBetween(time.Time{}, time.Now())
	for _, v := range violations {
		lines = append(lines, v.String())
	}
	path := filepath.Join(c.logs, c.name)
	err := os.WriteFile(path+".txt", []byte(strings.Join(lines, "\n")+"\n"), 0o600)
	if err != nil || len(violations) == 0 {
		return err
	}
	return os.WriteFile(path+".json", job.Marshal(evidence), 0o600)
}
