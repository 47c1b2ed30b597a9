package workload

import (
	"context"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/testbed"
	"github.com/shardcar/shardcar/test/check"
)

// A client sends one request after another, each through any sidecar.
type client struct {
	*Workload
	random *rand.Rand
}

// Run is a client that rests for up to the time given between requests, until
// ctx ends. Several may run at once, and then contend for a few keys.
func (w *Workload) Run(ctx context.Context, r *rand.Rand, rest time.Duration) {
	c := client{w, r}
	for testbed.Sleep(ctx, upTo(r, rest)) {
		t := target{job: oneOf(r, w.Jobs...), ref: api.TaskRef{Key: c.key()}}
		if known, found := w.recent(r); found && percent(r, 75) {
			t = known
		}
		switch n := r.IntN(20); {
		case n < 5:
			c.add(oneOf(r, w.Jobs...), oneOf(r, 1, 1, 1, 4))
		case n < 8:
			c.put(oneOf(r, w.Jobs...), c.request(c.key()))
		case n < 11:
			c.race(ctx, oneOf(r, w.Jobs...))
		case n < 15 || t.ref.Key == "":
			c.signal(t)
		case n < 17:
			c.cancel(t)
		case n < 18:
			c.act(t, api.Rerun, api.Action{})
		default:
			c.act(t, api.Resolve, api.Action{Outcome: oneOf(r, "", job.RetryVerdict, string(job.Succeeded))})
		}
	}
}

// key is a new one, or one of the few that all clients use.
func (c client) key() string {
	if percent(c.random, 50) {
		return oneOf(c.random, "k", "K", "a/b")
	}
	return "t" + strconv.Itoa(c.nextSerial())
}

func (c client) request(key string) job.TaskRequest {
	r := c.random
	request := job.TaskRequest{Key: key, Priority: oneOf(r, 0, 0, job.FirstPriority, job.LastPriority)}
	switch n := r.IntN(20); {
	case n < 4:
		request.After = job.Duration(upTo(r, longestTimer))
	case n < 8:
		request.At = job.At(time.Now().Add(upTo(r, longestTimer)))
	case n < 9:
		request.At = job.At(time.Now().Add(-upTo(r, distant))) // behind the reader's place in the index
	case n < 10 && c.Endless:
		request.After = job.Duration(distant)
	case n < 11 && c.Endless:
		request.Cron, request.TimeZone = oneOf(r, "@every 2s", "@every 3s"), "UTC"
	}
	levels := 0
	if percent(r, c.Trees) {
		levels = 1 + r.IntN(3)
	}
	request.Input = c.newInput(input{Levels: levels, Ends: request.Cron != "" || !c.Endless})
	return request
}

// send makes a request, and makes it again through any sidecar while its effect is unknown.
func (c client) send(times int, request func(context.Context, Sidecar) error) {
	for range times {
		sidecar, ctx := c.Pick(c.random.IntN(1 << 30))
		if sidecar == nil {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		err := request(ctx, sidecar)
		cancel()
		// One success in ten is repeated too, as if its answer had been lost.
		if (err == nil && !percent(c.random, 10)) || (err != nil && api.EffectOf(err) == api.NotDone) {
			return
		}
	}
}

func (c client) add(name string, count int) {
	var requests []job.TaskRequest
	for range count {
		requests = append(requests, c.request(c.key()))
	}
	c.send(3, func(ctx context.Context, s Sidecar) error { return c.Add(ctx, s, name, requests) })
	c.remember(target{job: name, ref: api.TaskRef{Key: requests[0].Key}})
}

// Add creates tasks with one request.
func (w *Workload) Add(ctx context.Context, s Sidecar, name string, requests []job.TaskRequest) error {
	asked := time.Now()
	tasks, err := s.AddTasks(ctx, name, requests)
	for i, request := range requests {
		o := check.TaskOrder{Verb: check.Add, Ref: api.TaskRef{Key: request.Key}, Request: request, Asked: asked}
		if err == nil {
			o.Answer = tasks[i]
		}
		w.record(name, o, err)
	}
	return err
}

func (c client) put(name string, request job.TaskRequest) {
	request.ID = "put-" + strconv.Itoa(c.nextSerial())
	c.send(3, func(ctx context.Context, s Sidecar) error {
		_, err := c.Put(ctx, s, name, request)
		return err
	})
}

// Put creates or replaces a task. One with no input gets its own.
func (w *Workload) Put(ctx context.Context, s Sidecar, name string, request job.TaskRequest) (_ api.Task, err error) {
	if request.Input == nil {
		request.Input = w.newInput(input{})
	}
	o := check.TaskOrder{Verb: check.Put, Ref: api.TaskRef{Key: request.Key}, Request: request, Asked: time.Now()}
	o.Answer, err = s.PutTask(ctx, name, request)
	w.record(name, o, err)
	return o.Answer, err
}

// race sets a timer, and replaces or cancels it at about the time of its claim, its call or its end.
func (c client) race(ctx context.Context, name string) {
	r, key := c.random, c.key()
	due := time.Now().Add(job.HeadStart + upTo(r, 300*time.Millisecond))
	c.put(name, job.TaskRequest{Key: key, At: job.At(due), Input: c.newInput(input{})})
	testbed.Sleep(ctx, time.Until(due)-oneOf(r, 0, 0, 0, job.HeadStart/2, job.HeadStart)-20*time.Millisecond+upTo(r, 50*time.Millisecond))
	if percent(r, 50) {
		c.put(name, c.request(key))
	} else {
		c.cancel(target{job: name, ref: api.TaskRef{Key: key}})
	}
}

func (c client) cancel(t target) {
	c.send(1, func(ctx context.Context, s Sidecar) error { return c.Cancel(ctx, s, t.job, t.ref) })
}

// Cancel cancels a task, and watches for a while to see when that is complete.
func (w *Workload) Cancel(ctx context.Context, s Sidecar, name string, ref api.TaskRef) (err error) {
	order := check.TaskOrder{Verb: api.Cancel, Ref: ref, Asked: time.Now()}
	order.Answer, err = s.CancelTask(ctx, name, ref)
	o := w.record(name, order, err)
	if err != nil {
		return err
	}
	const looks, every = 40, 25 * time.Millisecond
	for i, task := 0, order.Answer; i < looks && task.RunID == order.Answer.RunID; i++ {
		if task.State.Ended() && !task.Cancelling {
			w.mu.Lock()
			if task.State == api.TaskState(job.Cancelled) && !task.Resolved {
				o.Complete = time.Now()
			}
			w.mu.Unlock()
			break
		}
		testbed.Sleep(ctx, every)
		task, _ = s.Task(ctx, name, ref, 0) // a failure gives no runId, which ends the watch
	}
	return nil
}

func (c client) act(t target, verb api.Verb, action api.Action) {
	c.send(1, func(ctx context.Context, s Sidecar) error { return c.Act(ctx, s, t.job, t.ref, verb, action) })
}

// Act reruns or resolves a task.
func (w *Workload) Act(ctx context.Context, s Sidecar, name string, ref api.TaskRef, verb api.Verb, action api.Action) (err error) {
	o := check.TaskOrder{Verb: verb, Ref: ref, Action: action, Asked: time.Now()}
	o.Answer, err = s.ActOnTask(ctx, name, ref, verb, action)
	w.record(name, o, err)
	return err
}

func (c client) signal(t target) {
	serial := strconv.Itoa(c.nextSerial())
	signal := api.SignalRequest{Name: "s" + serial, ID: "signal-" + serial, Input: []byte(serial)}
	if percent(c.random, 20) { // too large to be kept in the run's record
		signal.Input = job.Marshal(strings.Repeat(serial+" ", 300))
	}
	c.send(3, func(ctx context.Context, s Sidecar) (err error) {
		asked := time.Now()
		if t.ref.Key == "" {
			signal.Shards = job.SetOf(t.shard)
			_, err = s.SignalShards(ctx, t.job, signal)
		} else {
			_, err = s.SignalTask(ctx, t.job, t.ref, signal)
		}
		c.record(t.job, check.TaskOrder{Verb: api.Signal, Ref: t.ref, Signal: signal, Asked: asked}, err)
		return err
	})
}
