package webhook

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/shardcar/shardcar/internal/job"
)

// maxAssignment bounds the app's reply.
const maxAssignment = 1 << 20

// Assign asks the app to assign a job's shards, and returns them by the id of an instance. No error holds a secret.
func (c *Client) Assign(ctx context.Context, target *job.Target, question *job.Question) (map[string][]int, error) {
	shards, err := c.assign(ctx, target, question)
	if err != nil {
		return nil, publishableError(err, target)
	}
	return shards, nil
}

func (c *Client) assign(ctx context.Context, target *job.Target, question *job.Question) (map[string][]int, error) {
	if target.AssignURL == "" {
		return nil, errors.New("the instance that leads the job has no ASSIGN_PATH")
	}
	request, err := c.newEmptyRequest(ctx, http.MethodPost, target.AssignURL)
	if err != nil {
		return nil, err
	}
	body := job.Marshal(question)
	request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	request.Header.Set("Content-Type", "application/json")
	if err := errors.Join(setJobHeaders(request, target.Headers, "assign"), c.sign(request.Header, &job.Call{RunID: rand.Text()}, body)); err != nil {
		return nil, err
	}
	response, err := withoutRedirects(c.direct).Do(request)
	if err != nil {
		return nil, fmt.Errorf("it gave no answer: %s", cause(err))
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxAssignment))
	var reply struct{ Assignments map[string][]int }
	switch {
	case err != nil:
		return nil, fmt.Errorf("its reply broke off: %s", cause(err))
	case response.StatusCode/100 != 2:
		return nil, errors.New(withDetail("it answered "+statusLine(response.StatusCode), text))
	case json.Unmarshal(text, &reply) != nil || reply.Assignments == nil:
		return nil, errors.New(withDetail(`its reply is not of the form {"assignments": {"ID": [0, 1]}}`, text))
	}
	return reply.Assignments, nil
}
