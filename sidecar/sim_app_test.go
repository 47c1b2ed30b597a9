package sidecar

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/test/check"
	"github.com/shardcar/shardcar/test/workload"
)

// A behaviour is how an app treats one call.
type behaviour struct {
	takes   time.Duration
	answer  job.AnswerKind // Done, Continue, Retry or Rejected; zero: the connection breaks, or the reports stop
	after   time.Duration  // asked for with Continue
	async   bool           // answers 202 at once, and the rest by reports
	unheard bool           // though the 202 is lost
	quiet   bool           // once a checkpoint is stored, its heartbeats are empty
	padding int            // bytes added to each checkpoint
	step    job.Answer     // with Continue: the children and the wait, in place of after
}

// The ways in which the app of one pod fails.
var (
	answers500 = behaviour{takes: 10 * time.Millisecond, answer: job.Retry}
	hangs      = behaviour{takes: time.Hour}
)

// An appCall is one call in a simulated app. Its Call changes under the cluster's lock.
type appCall struct {
	*check.Call
	behaviour
	pod     *pod
	token   string
	crashed context.Context // ends if the app dies
}

// RoundTrip carries a call, or a probe, from a sidecar to the app beside it.
func (l *instance) RoundTrip(request *http.Request) (*http.Response, error) {
	w, freezes := l.pod.cluster, l.frozen.count()
	frozen := l.frozen.active()
	// A sidecar that is frozen on the point of sending still sends when it wakes.
	l.frozen.await(l.alive)
	crashed := l.pod.appContext()
	if l.alive.Err() != nil || crashed.Err() != nil {
		return nil, syscall.ECONNREFUSED
	}
	if request.Method == http.MethodHead {
		return reply(http.StatusOK, ""), nil
	}
	if l.pod.refusesCalls.Load() {
		return nil, syscall.ECONNREFUSED
	}

	v := &appCall{pod: l.pod, crashed: crashed}
	v.read(request)
	w.locked(func() { w.calls, v.behaviour = append(w.calls, v.Call), w.behaviourOf(v.Call) })
	if fault := l.pod.fault.Load(); fault != nil {
		v.behaviour = *fault
	}
	if v.async {
		w.locked(func() { v.Accepted, v.End = true, time.Now() })
		if w.running.Go(v.workOn); v.unheard {
			return nil, io.ErrUnexpectedEOF
		}
		return reply(http.StatusAccepted, ""), nil
	}

	ctx, hangUp := context.WithCancel(l.alive)
	defer hangUp()
	defer context.AfterFunc(crashed, hangUp)()
	defer context.AfterFunc(request.Context(), func() {
		l.frozen.await(l.alive) // nor can it hang up before then
		hangUp()
	})()
	status, body := 0, ""
	answered := pause(ctx, v.takes)
	w.locked(func() {
		if v.End, v.Frozen = time.Now(), frozen || l.frozen.count() != freezes; answered {
			status, body = v.respond()
		}
	})
	if l.frozen.await(l.alive); status == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	return reply(status, body), nil
}

func (v *appCall) read(request *http.Request) {
	var p struct {
		JobName, RunID, JobParameter, ShardingParameter, CallbackURL string
		ShardingItem, ShardingTotalCount, Attempt, Step              int
		ScheduledAt, PreviousScheduledAt                             time.Time
		Source                                                       job.Source
		Hook                                                         job.Hook
		Fence                                                        int64
		Checkpoint                                                   *json.RawMessage
		Outcomes                                                     []struct{ Outcome job.Outcome }

		Key      string
		Input    json.RawMessage
		Parent   *job.Parent
		Children *job.Children
		Signals  []job.Signal
	}
	if err := json.NewDecoder(request.Body).Decode(&p); err != nil {
		panic(err)
	}
	v.token = path.Base(p.CallbackURL)
	v.Call = &check.Call{Start: time.Now(), MessageID: request.Header.Get("Webhook-Id"), Call: job.Call{
		Job: p.JobName, Instance: v.pod.name, RunID: p.RunID, Item: p.ShardingItem, Count: p.ShardingTotalCount,
		Parameter: p.JobParameter, ShardParameter: p.ShardingParameter, Source: p.Source, Hook: p.Hook,
		ScheduledAt: job.At(p.ScheduledAt), Previous: job.At(p.PreviousScheduledAt), Attempt: p.Attempt, Step: p.Step, Fence: p.Fence,
		Key: p.Key, Input: p.Input, Parent: p.Parent, Children: p.Children, Signals: p.Signals,
	}}
	if p.Checkpoint != nil {
		v.Checkpoint = *p.Checkpoint
	}
	for _, o := range p.Outcomes {
		v.Outcomes = append(v.Outcomes, o.Outcome)
	}
}

func (v *appCall) respond() (status int, body string) {
	switch v.Answer = v.answer; v.answer {
	case job.Done:
		if v.Key == "" {
			return http.StatusOK, "done"
		}
		v.Reply.Result = job.Marshal(v.Fence)
		return http.StatusOK, string(v.Reply.Result)
	case job.Continue:
		if v.Reply = v.step; v.step.Kind != 0 {
			return http.StatusOK, workload.Body(&v.step, v.checkpoint())
		}
		return http.StatusOK, fmt.Sprintf(`{"continue": true, "checkpoint": %s, "after": "%s"}`, v.checkpoint(), v.after)
	case job.Retry:
		return http.StatusInternalServerError, "try again"
	case job.Rejected:
		return http.StatusBadRequest, "never"
	default:
		return 0, ""
	}
}

// checkpoint makes one that no other call gives.
func (v *appCall) checkpoint() json.RawMessage {
	v.Checkpoints = append(v.Checkpoints, fmt.Appendf(nil, `"%d/%d/%d%*s"`, v.Item, v.Fence, len(v.Checkpoints), v.padding, ""))
	return v.Checkpoints[len(v.Checkpoints)-1]
}

func reply(status int, body string) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}
}

// appBeat is how often an app sends a heartbeat.
const appBeat = 700 * time.Millisecond

// workOn is the handler of a 202 run, as docs/handlers.md teaches it.
func (v *appCall) workOn() {
	const again = 300 * time.Millisecond
	w, end := v.pod.cluster, time.Now().Add(v.takes)
	verb, body := api.Complete, ""
	for pause(v.crashed, min(appBeat, time.Until(end))) && time.Now().Before(end) {
		w.locked(func() {
			if body = ""; !v.quiet || v.Confirmed == 0 {
				body = fmt.Sprintf(`{"checkpoint": %s}`, v.checkpoint())
			}
		})
		stop, err := v.report(api.Heartbeat, body)
		if isCode(err, api.Conflict) {
			return
		}
		if stop {
			v.answer = job.Retry
			break
		}
	}
	switch v.answer {
	case job.Done:
		body = ""
	case job.Retry:
		verb = api.Fail
	case job.Rejected:
		verb, body = api.Fail, `{"retry": false}`
	default:
		return
	}
	for v.crashed.Err() == nil {
		w.locked(func() { v.Answer = v.answer })
		if _, err := v.report(verb, body); err == nil || isCode(err, api.Conflict) {
			return
		}
		pause(v.crashed, again)
	}
}

func (v *appCall) report(verb api.Verb, body string) (stop bool, err error) {
	l, sent := v.pod.current(), time.Now()
	if l == nil || l.frozen.active() {
		return false, syscall.ECONNREFUSED
	}
	ctx, cancel := context.WithTimeout(l.alive, 2*time.Second)
	defer cancel()
	if stop, err = l.Report(ctx, v.Job, v.token, verb, []byte(body)); err == nil {
		v.pod.cluster.locked(func() {
			if v.End = sent; strings.Contains(body, "checkpoint") {
				v.Confirmed = len(v.Checkpoints)
			}
		})
	}
	return stop, err
}

func isCode(err error, code api.Code) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Code == code
}
