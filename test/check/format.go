package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// timelineReach is how far from a run's calls and fire the other events of its shard are shown.
const timelineReach = 3 * time.Second

func (v Violation) String() string {
	if v.Key != "" {
		return fmt.Sprintf("%s: job %s, key %q: %s", v.Kind, v.Job, v.Key, v.Text)
	}
	return fmt.Sprintf("%s: job %s, %s: %s", v.Kind, v.Job, v.Run, v.Text)
}

func (r Run) String() string {
	fire := "fire " + clock(r.Fire.UTC())
	switch {
	case r.Hook != "":
		return fmt.Sprintf("%s %s hook", fire, r.Hook)
	case r.Count == 0:
		return fire
	}
	return fmt.Sprintf("%s shard %d of %d", fire, r.Item, r.Count)
}

func (c *Call) String() string {
	answer := map[job.AnswerKind]string{job.Done: "done", job.Continue: "continue", job.Retry: "retry", job.Rejected: "rejected"}[c.Answer]
	notes := cmp.Or(answer, "no answer")
	if c.Accepted {
		notes = "202, " + notes
	}
	if c.Frozen {
		notes += ", frozen"
	}
	for _, s := range c.Reply.Spawn {
		notes += fmt.Sprintf(", spawns %s/%s with %.60s", s.Job, s.Key, text(s.Input))
	}
	if c.Reply.Await != "" {
		notes += ", awaits " + string(c.Reply.Await)
	}
	if c.Reply.Deadline {
		notes += " for " + c.Reply.Wait.String()
	}
	what := c.run().String()
	if c.Key != "" {
		what = fmt.Sprintf("%s, due %s, input %.60s", taskName(c.ref(), c.RunID), clock(c.ScheduledAt.UTC()), text(c.Input))
	}
	if c.Children != nil || c.Signals != nil {
		what += ", given " + c.given()
	}
	return fmt.Sprintf("the call [%s, %s, step %d attempt %d, fence %d, by %s, %s to %s, %s]",
		what, c.Source, c.Step, c.Attempt, c.Fence, c.Instance, clock(c.Start), clock(c.End), notes)
}

func (e *Entry) String() string {
	what := fmt.Sprintf("%s, step %d attempt %d, fence %d, by %s", Run{e.Fire, e.Item, e.Count, e.Hook}, e.Step, e.Attempt, e.Fence, e.Instance)
	if e.isRange() {
		what = fmt.Sprintf("fires %s to %s shards %s of %d", clock(e.Fire.UTC()), clock(max(e.Fire, e.Until).UTC()), e.Items, e.Count)
	}
	if e.Key != "" {
		what = taskName(e.ref(), e.RunID) + ", " + what
	}
	return fmt.Sprintf("%s [%s, %s trigger %d, recorded %s, %q]",
		cmp.Or(e.Outcome, "held"), what, cmp.Or(e.Source, job.FromCron), e.Trigger, clock(e.Recorded.UTC()), e.Reason)
}

func (o *Order) String() string {
	parts := []string{"shards " + cmp.Or(o.Action.Shards.String(), "all")}
	if a := &o.Action; !a.At.IsZero() {
		parts = append(parts, "fire "+clock(a.At))
	} else if !a.From.IsZero() {
		parts = append(parts, "fires "+clock(a.From)+" to "+clock(a.To))
	}
	if o.Action.Outcome != "" {
		parts = append(parts, o.Action.Outcome)
	}
	parts = append(parts, "given "+clock(o.Asked)+" to "+clock(o.Done))
	if o.Unsure {
		parts = append(parts, "ended in an error")
	}
	return fmt.Sprintf("the %s [%s]", o.Verb, strings.Join(parts, ", "))
}

func (o *TaskOrder) String() string {
	parts := []string{taskName(o.Ref, o.Answer.RunID)}
	switch o.Verb {
	case Add, Put:
		parts = append(parts, string(job.Marshal(o.Request)))
	case api.Signal:
		parts = append(parts, o.Signal.Name)
	case api.Resolve:
		parts = append(parts, o.Action.Outcome)
	default:
	}
	parts = append(parts, "given "+clock(o.Asked)+" to "+clock(o.Done))
	switch a := &o.Answer; {
	case o.Unsure:
		parts = append(parts, "ended in an error")
	case a.Replacement != nil:
		parts = append(parts, fmt.Sprintf("%s, and run %.8s follows", a.State, a.Replacement.RunID))
	case a.Begun != nil:
		parts = append(parts, fmt.Sprintf("%s, begun: %t", a.State, *a.Begun))
	case a.Created != nil:
		parts = append(parts, fmt.Sprintf("%s, created: %t", a.State, *a.Created))
	}
	return fmt.Sprintf("the %s [%s]", o.Verb, strings.Join(parts, ", "))
}

// taskName shortens runIds to their first part.
func taskName(ref api.TaskRef, runID string) string {
	name := fmt.Sprintf("key %q", ref.Key)
	if ref.Parent != "" {
		name += fmt.Sprintf(" of %.8s", ref.Parent)
	}
	if runID != "" {
		name += fmt.Sprintf(" run %.8s", runID)
	}
	return name
}

func clock(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format("15:04:05.000")
}

// Timeline lists, with one line for each event, all that happened to v's fire, and what its
// shard and the job's operators did at about that time.
func (ev *Evidence) Timeline(v Violation) []string {
	if v.Key != "" {
		return ev.taskTimeline(v)
	}
	type event struct {
		at   time.Time
		what fmt.Stringer
	}
	var events []event
	moments := []time.Time{v.Run.Fire.UTC()}
	for i := range ev.Calls {
		if call := &ev.Calls[i]; call.Job == v.Job && call.run() == v.Run {
			moments = append(moments, call.Start, call.End)
		}
	}
	near := func(t time.Time) bool {
		return slices.ContainsFunc(moments, func(m time.Time) bool { return m.Sub(t).Abs() <= timelineReach })
	}
	for i := range ev.Calls {
		call := &ev.Calls[i]
		if call.Job == v.Job && (call.ScheduledAt == v.Run.Fire || (call.Item == v.Run.Item && near(call.Start))) {
			events = append(events, event{call.Start, call})
		}
	}
	for _, j := range ev.Jobs {
		if j.Name != v.Job {
			continue
		}
		for i := range j.History {
			e := &j.History[i]
			if (e.Fire <= v.Run.Fire && v.Run.Fire <= max(e.Fire, e.Until)) || (e.Item == v.Run.Item && near(e.Recorded.UTC())) {
				events = append(events, event{e.Recorded.UTC(), e})
			}
		}
		for i := range j.Orders {
			o := &j.Orders[i]
			if specific := !o.Action.At.IsZero() || !o.Action.From.IsZero(); near(o.Asked) || (specific && o.names(v.Run)) {
				events = append(events, event{o.Asked, o})
			}
		}
	}
	slices.SortStableFunc(events, func(a, b event) int { return a.at.Compare(b.at) })
	lines := make([]string, len(events))
	for i, e := range events {
		lines[i] = clock(e.at) + " " + e.what.String()
	}
	return lines
}

// taskTimeline lists all that happened to the tasks with v's key.
func (ev *Evidence) taskTimeline(v Violation) (lines []string) {
	add := func(name, key string, at time.Time, what fmt.Stringer) {
		if name == v.Job && key == v.Key {
			lines = append(lines, clock(at)+" "+what.String())
		}
	}
	for i := range ev.Calls {
		call := &ev.Calls[i]
		add(call.Job, call.Key, call.Start, call)
	}
	for _, j := range ev.Jobs {
		for i := range j.History {
			add(j.Name, j.History[i].Key, j.History[i].Recorded.UTC(), &j.History[i])
		}
		for i := range j.TaskOrders {
			add(j.Name, j.TaskOrders[i].Ref.Key, j.TaskOrders[i].Asked, &j.TaskOrders[i])
		}
	}
	slices.Sort(lines)
	return lines
}
