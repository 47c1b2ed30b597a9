package workload

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/test/check"
)

// lastStep is the first step of a parent that neither spawns nor waits.
const lastStep = 3

// Step decides whether a call that succeeds goes on with children or a wait. If
// not, it returns the zero Answer. Two calls of one step may be answered differently.
func (w *Workload) Step(r *rand.Rand, call *check.Call) (a job.Answer) {
	in, t := input{Ends: true}, target{job: call.Job, ref: api.TaskRef{Key: call.Key}, shard: call.Item}
	if call.Key != "" {
		_ = json.Unmarshal(call.Input, &in) // the checker objects to one that was never given
	} else if call.Job == w.ShardJob && call.Hook == "" && (call.Step > 0 || percent(r, w.Trees/2)) {
		in.Levels = 2
	}
	if call.Parent != nil {
		t.ref.Parent = call.Parent.RunID
	}
	if call.Key != "" || in.Levels > 0 {
		w.remember(t)
	}
	if in.Levels == 0 || call.Step >= lastStep || (call.Step > 0 && percent(r, 40)) {
		return a
	}

	a.Kind, a.Await = job.Continue, oneOf(r, "", job.AwaitSignal, job.AwaitChildren, job.AwaitChildren, job.AwaitChildren)
	if a.Await != "" && (percent(r, 40) || (in.Ends && a.Await == job.AwaitSignal)) {
		a.Deadline, a.Wait = true, time.Millisecond+upTo(r, longestTimer-time.Millisecond)
	}
	var padding string
	if percent(r, 3) { // two such children do not fit the step's transaction
		padding = strings.Repeat(".", 60<<10)
	}
	for range r.IntN(4) {
		s := job.Spawn{Job: oneOf(r, w.Jobs...), TaskRequest: job.TaskRequest{Key: "c" + strconv.Itoa(r.IntN(4))}}
		if slices.ContainsFunc(a.Spawn, func(other job.Spawn) bool { return other.Job == s.Job && other.Key == s.Key }) {
			continue
		}
		s.Input = w.newInput(input{Levels: r.IntN(in.Levels), Ends: in.Ends, Padding: padding})
		switch n := r.IntN(10); {
		case n < 3:
			s.After = job.Duration(upTo(r, longestTimer))
		case n < 4 && !in.Ends:
			s.After = job.Duration(distant)
		}
		a.Spawn = append(a.Spawn, s)
	}
	return a
}

// Body is the reply of a step, as an app would write it.
func Body(a *job.Answer, checkpoint json.RawMessage) string {
	body := map[string]any{"continue": true, "checkpoint": checkpoint}
	if a.Await != "" {
		body["await"] = a.Await
	}
	if a.Deadline {
		body["after"] = a.Wait.String()
	}
	var spawns []map[string]any
	for _, s := range a.Spawn {
		spawn := map[string]any{"job": s.Job, "key": s.Key, "input": s.Input}
		if s.After != 0 {
			spawn["after"] = s.After.D().String()
		}
		spawns = append(spawns, spawn)
	}
	if spawns != nil {
		body["spawn"] = spawns
	}
	return string(job.Marshal(body))
}
