package admin

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/taskjson"
)

// tasks holds the endpoints for tasks and workflows.
type tasks struct{ backend api.TaskBackend }

func (t tasks) add(ctx context.Context, r *request) (any, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	requests, batch, err := taskjson.Post(r.body)
	if err != nil {
		return nil, refusal(err)
	}
	link := r.link()
	for i := range requests {
		requests[i].Link = link
	}
	added := []api.Task{}
	if len(requests) > 0 {
		if added, err = t.backend.AddTasks(ctx, r.job, requests); err != nil {
			return nil, err
		}
	}
	r.created = slices.ContainsFunc(added, isNew)
	if batch {
		return map[string][]api.Task{"tasks": added}, nil
	}
	return &added[0], nil
}

func isNew(task api.Task) bool { return task.Created != nil && *task.Created }

func (t tasks) put(ctx context.Context, r *request) (any, error) {
	key := r.taskKey()
	if err := r.check(); err != nil {
		return nil, err
	}
	request, err := taskjson.Put(key, r.body)
	if err != nil {
		return nil, refusal(err)
	}
	request.Link = r.link()
	task, err := t.backend.PutTask(ctx, r.job, request)
	r.created = isNew(task)
	return task, err
}

func (t tasks) get(ctx context.Context, r *request) (any, error) {
	ref := r.taskRef()
	if err := r.check(); err != nil {
		return nil, err
	}
	return t.backend.Task(ctx, r.job, ref, r.wait)
}

func (t tasks) list(ctx context.Context, r *request) (any, error) {
	query := api.TaskQuery{Page: r.page(historyPage), State: r.taskState(), Prefix: r.verbatim("prefix"), Parent: r.runID("parent")}
	if err := r.check(); err != nil {
		return nil, err
	}
	list, err := t.backend.Tasks(ctx, r.job, query)
	list.Tasks = neverNull(list.Tasks)
	return list, err
}

func (t tasks) cancel(ctx context.Context, r *request) (any, error) {
	ref := r.taskRef()
	if err := r.bare(); err != nil {
		return nil, err
	}
	return t.backend.CancelTask(ctx, r.job, ref)
}

func (t tasks) act(verb api.Verb) endpoint {
	return func(ctx context.Context, r *request) (any, error) {
		ref := r.taskRef()
		var body struct{ ID, Children, Outcome, Seen string }
		r.decode(&body)
		if err := r.check(); err != nil {
			return nil, err
		}
		action := api.Action{ID: body.ID, Children: word(body.Children), Outcome: word(body.Outcome), Seen: word(body.Seen)}
		return t.backend.ActOnTask(ctx, r.job, ref, verb, action)
	}
}

func (t tasks) signalTask(ctx context.Context, r *request) (any, error) {
	ref := r.taskRef()
	signal, err := r.signal(false)
	if err != nil {
		return nil, err
	}
	return t.backend.SignalTask(ctx, r.job, ref, signal)
}

func (t tasks) signalShards(ctx context.Context, r *request) (any, error) {
	signal, err := r.signal(true)
	if err != nil {
		return nil, err
	}
	return t.backend.SignalShards(ctx, r.job, signal)
}

func (t tasks) children(ctx context.Context, r *request) (any, error) {
	query := api.ChildQuery{RunID: r.runID("runId"), Page: r.page(historyPage), State: r.taskState()}
	if query.RunID == "" && len(r.problems) == 0 {
		r.refuse("runId must name the run whose children to list")
	}
	if err := r.check(); err != nil {
		return nil, err
	}
	list, err := t.backend.Children(ctx, r.job, query)
	list.Tasks = neverNull(list.Tasks)
	return list, err
}

func (t tasks) results(ctx context.Context, r *request) (any, error) {
	from := parse(r, "from", `the number in the call's "next"`, func(text string) (int, bool) {
		n, err := strconv.Atoi(text)
		return n, err == nil && n >= 0
	})
	if err := r.check(); err != nil {
		return nil, err
	}
	page, err := t.backend.Results(ctx, r.job, r.token, from)
	return struct {
		Results []job.ChildResult `json:"results"`
		Next    string            `json:"next,omitempty"`
	}{neverNull(page.Results), page.Next}, err
}

// refusal gives an error of package taskjson its code.
func refusal(err error) error {
	if errors.As(err, new(taskjson.TooLargeError)) {
		return api.Errorf(api.TooLarge, "%v", err)
	}
	return api.Errorf(api.Invalid, "%v", err)
}

// link gives the request's traceparent, if it is valid.
func (r *request) link() string {
	return taskjson.Traceparent(taskjson.SpanOf(r.header.Get("Traceparent")))
}

// taskKey gives the key in the path. Browsers and fetch cannot send the keys "."
// and ".." there, however they are encoded, so "-" defers to the query's key.
func (r *request) taskKey() string {
	key := r.key
	if key == "-" && r.query.Has("key") {
		key = r.verbatim("key")
	}
	if err := taskjson.CheckKey(key); err != nil {
		r.refuse("%v", err)
	}
	return key
}

func (r *request) taskRef() api.TaskRef {
	ref := api.TaskRef{Key: r.taskKey(), Parent: r.runID("parent")}
	if ref.Parent == "" && r.query.Has("parent") && len(r.problems) == 0 {
		r.refuse("parent is empty; leave it out for a task that is no child") // or another task would be taken
	}
	return ref
}

func (r *request) runID(name string) string {
	return parse(r, name, "a runId", func(text string) (string, bool) {
		id, err := uuid.Parse(text)
		return id.String(), err == nil
	})
}

func (r *request) taskState() api.TaskState {
	const rule = "scheduled, running, waiting, held, succeeded, failed, skipped, cancelled, unknown, open or unsuccessful"
	return parse(r, "state", rule, func(text string) (api.TaskState, bool) {
		state := api.TaskState(strings.ToLower(text))
		return state, !state.Ended() || state == api.TaskOpen || state == api.TaskUnsuccessful || isOutcome(job.Outcome(state))
	})
}

// readWait reads how long the client is willing to wait for a task's end.
func (r *request) readWait() {
	r.wait = parse(r, "wait", "a duration from 0s to 1h, such as 5s", func(text string) (time.Duration, bool) {
		wait, err := time.ParseDuration(strings.ToLower(text))
		return wait, err == nil && wait >= 0 && wait <= api.MaxWait
	})
}

// signal reads the body of a signal, and checks the request.
func (r *request) signal(toShards bool) (api.SignalRequest, error) {
	body, err := taskjson.ReadSignal(r.body, toShards)
	if err != nil {
		return api.SignalRequest{}, refusal(err)
	}
	signal := api.SignalRequest{Name: body.Name, Input: body.Input, ID: body.ID, Shards: r.shardList(body.Shards)}
	return signal, r.check()
}

// shardList reads the "shards" of a body, which is nil if it was left out.
func (r *request) shardList(value json.RawMessage) (shards job.Set) {
	if value == nil {
		return nil
	}
	if err := json.Unmarshal(value, &shards); err != nil {
		r.refuse("shards: %v", err)
	} else if len(shards) == 0 {
		r.refuse(blankShards)
	}
	return shards
}

// taskAdvice says how to repeat a request about a task whose effect is unknown.
func taskAdvice(method, route string) string {
	switch {
	case strings.HasSuffix(route, "/tasks"):
		return "the task may exist; send the request again with the same keys, which adds none twice"
	case method == http.MethodPut, strings.HasSuffix(route, "/signal"):
		return `it may have been stored; send it again with the same "id", which does nothing twice`
	case strings.Contains(route, "/tasks/"):
		return "look at the task before you send this again"
	}
	return ""
}
