package rig

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/testbed"
)

// Children is what a call says of the children that its run waited for, or a further page of that.
type Children struct {
	Succeeded int      `json:"succeeded"`
	Failed    int      `json:"failed"`
	Skipped   int      `json:"skipped"`
	Pending   int      `json:"pending"`
	Results   []Result `json:"results"`
	Next      string   `json:"next"`
}

// A Result is how one child ended.
type Result struct {
	Job     string          `json:"job"`
	Key     string          `json:"key"`
	Outcome string          `json:"outcome"`
	Result  json.RawMessage `json:"result"`
	Error   string          `json:"error"`
}

// Results reads the results of the call's children from every page. A handler may call it.
func (c Call) Results() ([]Result, error) {
	results := c.Children.Results
	for next := c.Children.Next; next != ""; {
		status, body, err := Try(c.Request.Context(), http.MethodGet, next, "")
		if err != nil {
			return nil, fmt.Errorf("read a page of results: %w", err)
		}
		var page Children
		if status != http.StatusOK || json.Unmarshal([]byte(body), &page) != nil {
			return nil, fmt.Errorf("a page of results was %d %.200s", status, body)
		}
		results, next = append(results, page.Results...), page.Next
	}
	return results, nil
}

// TaskPath is the route of a task, or with no key that of the job's tasks.
func TaskPath(name, key string) string {
	// Clients and proxies would take a key of dots for a step up the path.
	return strings.TrimSuffix("/v1/jobs/"+name+"/tasks/"+strings.ReplaceAll(url.PathEscape(key), ".", "%2E"), "/")
}

// Want makes a request that must get this status, and returns the body of the answer.
func (p *Pod) Want(want int, method, path, body string) string {
	p.T.Helper()
	status, answer, err := Try(p.T.Context(), method, p.URL(path), body)
	if err != nil || status != want {
		p.T.Fatalf("%s %s with %.200s got %d %.500s (%v), want %d", method, path, body, status, answer, err, want)
	}
	return answer
}

// AddTasks creates tasks, each given as JSON with a key, in as few requests as the
// limits allow. Like any client it repeats one that gets a 503, as on a very busy machine.
func (p *Pod) AddTasks(name string, tasks ...string) {
	p.T.Helper()
	for len(tasks) > 0 {
		n, size := 0, 0
		for ; n < min(len(tasks), 1000) && size+len(tasks[n]) < 1_000_000; n++ {
			size += len(tasks[n]) + 1
		}
		repeated := false
		testbed.Eventually(p.T, "some tasks are stored", func() bool {
			status, answer, err := Try(p.T.Context(), http.MethodPost, p.URL(TaskPath(name, "")), `{"tasks": [`+strings.Join(tasks[:n], ",")+`]}`)
			if status == http.StatusServiceUnavailable {
				repeated = true
			} else if status != http.StatusCreated && (status != http.StatusOK || !repeated) {
				p.T.Fatalf("adding %d tasks such as %.200s got %d %.500s (%v)", n, tasks[0], status, answer, err)
			}
			return status != http.StatusServiceUnavailable
		})
		tasks = tasks[n:]
	}
}

// AwaitTask returns a task once it is in this state, and no cancel of it is under way.
func (p *Pod) AwaitTask(name, key string, state api.TaskState) (task api.Task) {
	p.T.Helper()
	var body string
	reached := false
	defer func() {
		if !reached {
			p.T.Logf("the last answer: %.2000s", body)
		}
	}()
	testbed.Eventually(p.T, fmt.Sprintf("task %q of %s is %s", key, name, state), func() bool {
		_, body = p.Get(TaskPath(name, key))
		task = api.Task{}
		return json.Unmarshal([]byte(body), &task) == nil && task.State == state && !task.Cancelling
	})
	reached = true
	return task
}

// ListTasks reads every page of a job's tasks that a query such as "state=failed" selects.
func (p *Pod) ListTasks(name, query string) (tasks []api.Task) {
	p.T.Helper()
	for cursor := ""; ; {
		var page api.TaskList
		path := TaskPath(name, "") + "?limit=1000&" + query + "&cursor=" + url.QueryEscape(cursor)
		testbed.Check(p.T, json.Unmarshal([]byte(p.Want(http.StatusOK, http.MethodGet, path, "")), &page))
		tasks = append(tasks, page.Tasks...)
		if page.Next == "" {
			return tasks
		}
		cursor = page.Next
	}
}

// AwaitEnded waits until a task job has n tasks, which have all ended. It waits for as long as their number grows.
func (p *Pod) AwaitEnded(name string, n int) {
	p.T.Helper()
	for ended := 0; ended < n; {
		ended = p.AwaitStatus(name, "more tasks have ended", func(s api.JobStatus) bool { return s.Tasks != nil && s.Tasks.Ended > ended }).Tasks.Ended
	}
	p.AwaitStatus(name, fmt.Sprint("just ", n, " tasks have ended, and none is open"), func(s api.JobStatus) bool {
		return s.Tasks.Ended == n && s.Tasks.Open+s.Tasks.Waiting+s.Tasks.Backlog == 0
	})
}
