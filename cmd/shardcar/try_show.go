package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/sidecar"
)

// payloadWidth is where a payload or a reply is cut short. --json has it all.
const payloadWidth = 2_000

// A tryLog is the sidecar.Observer of a try. It prints as it goes, or else is the document of --json.
type tryLog struct {
	*cli `json:"-"`
	api  string

	Job       string          `json:"job"`
	RunID     string          `json:"runId,omitempty"`
	Outcome   job.Outcome     `json:"outcome,omitempty"`
	Result    json.RawMessage `json:"result,omitempty"`
	Error     string          `json:"error,omitempty"`
	Exchanges []*exchange     `json:"exchanges"`
	Reports   []report        `json:"reports"`
	Tasks     []taskEnd       `json:"tasks"`
	LookFor   []string        `json:"lookFor,omitempty"`
}

type exchange struct {
	Number  int             `json:"number"`
	Kind    string          `json:"kind"` // call, repeat or stale
	Copies  int             `json:"copies,omitempty"`
	Target  string          `json:"target"`
	Request json.RawMessage `json:"request"`
	Status  int             `json:"status"`
	Reply   string          `json:"reply"`
	Meaning string          `json:"meaning"`

	of *sidecar.Exchange
}

type report struct {
	Call    int             `json:"call"`
	Verb    api.Verb        `json:"verb"`
	Body    json.RawMessage `json:"body,omitempty"`
	Refused string          `json:"refused,omitempty"`
}

type taskEnd struct {
	Job    string          `json:"job"`
	Key    string          `json:"key"`
	State  api.TaskState   `json:"state"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  string          `json:"error,omitempty"`
}

func (l *tryLog) tell(format string, args ...string) {
	if !l.json {
		l.say(format, args...)
	}
}

func (l *tryLog) Listening(url string) { l.api = url }

func (l *tryLog) Sent(x *sidecar.Exchange) {
	e := &exchange{Number: x.Number, Kind: "call", Target: describeCallTarget(x), Request: x.Payload, of: x}
	l.Exchanges = append(l.Exchanges, e)
	number := strconv.Itoa(x.Number)
	switch {
	case x.Stale:
		e.Kind, e.Copies = "stale", x.Copies.Number
		l.tell("#%s -> #%s again, with the stale fence %s", number, strconv.Itoa(e.Copies), strconv.FormatInt(x.Call.Fence, 10))
	case x.Copies != nil:
		e.Kind, e.Copies = "repeat", x.Copies.Number
		l.tell("#%s -> #%s again, unchanged", number, strconv.Itoa(e.Copies))
	default:
		l.tell("#%s -> %s: %s\n   %s", number, e.Target, describeCall(&x.Call), clip(string(x.Payload), payloadWidth))
	}
}

// describeCallTarget shows the path only on the app itself, since a job's own URL may be a secret.
func describeCallTarget(x *sidecar.Exchange) string {
	u, err := url.Parse(x.Target.URL)
	switch {
	case x.Call.Hook != "":
		return "POST to the hook's path"
	case err != nil || x.Target.URL == "" || x.Target.External:
		return describeTarget(x.Target)
	case x.Target.Body != nil:
		return fmt.Sprintf("%s %s://%s%s, with the job's BODY in place of this payload", cmp.Or(x.Target.Method, http.MethodPost), u.Scheme, u.Host, u.Path)
	}
	return fmt.Sprintf("%s %s://%s%s", cmp.Or(x.Target.Method, http.MethodPost), u.Scheme, u.Host, u.Path)
}

func describeCall(call *job.Call) string {
	what := fmt.Sprintf("shard %d", call.Item)
	if call.Hook != "" {
		what = string(call.Hook) + " hook"
	} else if call.Key != "" {
		what = "task " + quoteKey(call.Key)
	}
	return fmt.Sprintf("%s, %s, step %d, attempt %d", call.Job, what, call.Step, max(call.Attempt, 1))
}

func (l *tryLog) Answered(x *sidecar.Exchange) {
	e, a := l.Exchanges[x.Number-1], &x.Answer
	e.Status, e.Reply, e.Meaning = a.Status, replyOf(a), meaningOf(a)
	if x.Copies != nil {
		e.Meaning = "not used, since the run goes by the answer to #" + strconv.Itoa(e.Copies)
	}
	status := "no answer"
	if len(x.Target.Command) > 0 && x.Call.Hook == "" {
		status = "exit status " + strconv.Itoa(a.Status)
	} else if a.Status != 0 {
		status = strconv.Itoa(a.Status)
	}
	l.tell("#%s <- %s after %s: %s", strconv.Itoa(x.Number), status, roughly(x.Took), e.Meaning)
	if e.Reply != "" {
		l.tell("   %s", clip(e.Reply, payloadWidth))
	}
	if a.Kind == job.Continue && a.Await == job.AwaitSignal && x.Copies == nil {
		l.tell("   To send one, in another terminal: shardcar %s", shellquote.Join(signalArgs(&x.Call, l.api)...))
	}
}

func signalArgs(call *job.Call, addr string) []string {
	args := []string{"signal", "--addr", addr, "--name", "NAME"}
	if call.Parent != nil {
		args = append(args, "--parent", call.Parent.RunID)
	}
	if strings.HasPrefix(call.Key, "-") {
		args = append(args, "--")
	}
	args = append(args, call.Job)
	if call.Key != "" {
		args = append(args, call.Key)
	}
	return args
}

// replyOf gives a reply as the sidecar has understood it, which is without the job's secrets.
func replyOf(a *job.Answer) string {
	if a.Kind != job.Continue {
		var text string
		if json.Unmarshal(a.Result, &text) != nil {
			text = string(a.Result)
		}
		return cmp.Or(text, a.Text)
	}
	var after job.Duration
	if a.Await == "" || a.Deadline {
		after = job.Duration(a.Wait)
	}
	return string(job.Marshal(struct {
		Continue   bool            `json:"continue"`
		Checkpoint json.RawMessage `json:"checkpoint,omitempty"`
		Spawn      []job.Spawn     `json:"spawn,omitempty"`
		Await      job.Await       `json:"await,omitempty"`
		After      job.Duration    `json:"after,omitempty"`
	}{true, a.Checkpoint, a.Spawn, a.Await, after}))
}

func meaningOf(a *job.Answer) string {
	switch a.Kind {
	case job.Done:
		if a.Declined {
			return "skipped on purpose"
		}
		return "done"
	case job.Continue:
		return meaningOfStep(a)
	case job.Accepted:
		return "still running, so it waits for the app's reports"
	case job.Retry:
		return "failed, and is sent again in " + roughly(a.Wait) + " if it has attempts left"
	case job.Rejected:
		return "failed for good"
	case job.NotSent:
		return "not sent"
	}
	return "its outcome is unknown, so FAILOVER decides whether it is sent again"
}

func meaningOfStep(a *job.Answer) string {
	var spawned, when string
	if len(a.Spawn) > 0 {
		spawned = "spawns " + count(len(a.Spawn), "task")
	}
	switch {
	case a.Await == job.AwaitSignal:
		when = " after a signal"
	case a.Await != "":
		when = " after the children"
	case a.Wait > 0:
		when = " in " + roughly(a.Wait)
	}
	if a.Await != "" && a.Deadline {
		when += ", or in " + roughly(a.Wait) + " at the latest"
	}
	return join(", and ", spawned, "goes on to the next step"+when)
}

func (l *tryLog) Reported(r sidecar.Report) {
	seen, verdict := report{Verb: r.Verb, Body: r.Body}, "taken"
	if r.Call != nil {
		seen.Call = r.Call.Number
	}
	if r.Err != nil {
		seen.Refused, verdict = r.Err.Error(), "refused, since "+r.Err.Error()
	}
	l.Reports = append(l.Reports, seen)
	l.tell("#%s <- report %s: %s", strconv.Itoa(seen.Call), join(" ", "/"+string(r.Verb), clip(string(r.Body), payloadWidth)), verdict)
}

func (l *tryLog) finish(result *sidecar.TryResult, err error) {
	l.RunID, l.Outcome, l.Result, l.Error = result.RunID, result.Outcome, result.Result, result.Error
	if err != nil && l.Outcome == "" {
		l.Error = err.Error()
	}
	for i := range result.Tasks {
		task := &result.Tasks[i]
		l.Tasks = append(l.Tasks, taskEnd{task.Job, task.Key, task.State, task.Result, task.Error})
	}
	repeats := 0
	for _, e := range l.Exchanges {
		switch x := e.of; {
		case x.Stale:
			l.LookFor = append(l.LookFor, fmt.Sprintf("#%d had the runId %s and an older fence than #%d, as a call from a frozen instance has. "+
				"It must have changed nothing. The app answered %d; one that checks the fence answers 409.", e.Number, x.Call.RunID, e.Copies, e.Status))
		case x.Copies != nil:
			repeats++
			if x.Answer.Kind != x.Copies.Answer.Kind {
				l.LookFor = append(l.LookFor, fmt.Sprintf("#%d was answered otherwise than #%d (%s). If the first answer were lost, the run would go by the second.",
					e.Number, e.Copies, meaningOf(&x.Answer)))
			}
		}
	}
	if repeats > 0 {
		l.LookFor = append([]string{"It sent " + count(repeats, "call") + " a second time, with the same runId, step and fence. " +
			"Each effect, such as a row, a charge or a message, must be there once."}, l.LookFor...)
	}
}

func (l *tryLog) showEnd() {
	if len(l.Tasks) > 0 {
		states := map[api.TaskState]int{}
		for _, task := range l.Tasks {
			states[task.State]++
		}
		l.say("\nOf %s that it made: %s.", count(len(l.Tasks), "task"), tally(states))
	}
	if len(l.LookFor) > 0 {
		l.say("\nshardcar cannot see what the app did, so look for yourself:")
		for _, line := range l.LookFor {
			l.say("- %s", line)
		}
	}
	if l.Outcome != "" {
		l.say("\nOutcome: %s", join(": ", string(l.Outcome), l.Error))
	}
}
