// Package taskjson reads the JSON in which apps ask for tasks, children and
// signals, and checks it against the limits. Each error is a message for the app's author.
package taskjson

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/shardcar/shardcar/internal/job"
)

// A TooLargeError is about a value that is past a limit on its size.
type TooLargeError string

func (e TooLargeError) Error() string { return string(e) }

// maxID is the most bytes in the id of a PUT or a signal.
const maxID = 200

// Post reads the body of a POST, which is one task or a batch of them.
func Post(body []byte) (requests []job.TaskRequest, batch bool, err error) {
	fields, err := readBody(body)
	if err != nil {
		return nil, false, err
	}
	if fields["tasks"] == nil {
		request, err := fields.posted()
		return []job.TaskRequest{request}, false, err
	}
	if err := fields.only("a batch", "tasks"); err != nil {
		return nil, true, err
	}
	requests, err = readList("tasks", fields["tasks"], object.posted)
	return requests, true, err
}

// Put reads the body of a PUT to key.
func Put(key string, body []byte) (job.TaskRequest, error) {
	fields, err := readBody(body)
	if err != nil {
		return job.TaskRequest{}, err
	}
	request, err := fields.task()
	if err == nil && request.Key != "" && request.Key != key {
		return request, fmt.Errorf(`"key" is %q, but the path names %q; leave it out`, request.Key, key)
	}
	request.Key = key
	return request, err
}

// Spawns reads the value of a step's "spawn".
func Spawns(list json.RawMessage) ([]job.Spawn, error) {
	if isNull(list) {
		return nil, nil
	}
	if err := checkUTF8(`"spawn"`, list); err != nil {
		return nil, err
	}
	return readList("spawn", list, object.spawn)
}

// A Signal is the body of a signal.
type Signal struct {
	job.Signal
	ID     string
	Shards json.RawMessage // as it was sent; nil if it was left out
}

// ReadSignal reads the body of a signal. Only one to a job's shards may name them.
func ReadSignal(body []byte, toShards bool) (signal Signal, err error) {
	fields, err := readBody(body)
	if err != nil {
		return signal, err
	}
	known := []string{"name", "input", "id"}
	if toShards {
		known = append(known, "shards")
	}
	if err := fields.only("a signal", known...); err != nil {
		return signal, err
	}
	var errName, errID, errInput error
	signal.Name, errName = fields.text("name", job.MaxSignalName)
	signal.ID, errID = fields.text("id", maxID)
	signal.Input, errInput = fields.input(job.MaxSignalInput)
	signal.Shards = fields["shards"]
	return signal, cmp.Or(errName, errID, errInput)
}

// CheckKey says why text cannot be a task's key.
func CheckKey(text string) error {
	if len(text) > job.MaxKey {
		return TooLargeError(fmt.Sprintf("the key has %d bytes, and the limit is %d", len(text), job.MaxKey))
	}
	if text == "" {
		return errors.New("the key is empty")
	}
	return checkUTF8("the key", []byte(text))
}

func readList[T any](name string, list json.RawMessage, read func(object) (T, error)) ([]T, error) {
	var entries []json.RawMessage
	if !bytes.HasPrefix(list, []byte("[")) || json.Unmarshal(list, &entries) != nil {
		return nil, fmt.Errorf("%q must be a list of JSON objects, not %s", name, excerpt(list))
	}
	if len(entries) > job.MaxBatch {
		return nil, TooLargeError(fmt.Sprintf("%q has %d entries, and the limit is 1,000 at a time", name, len(entries)))
	}
	values := make([]T, len(entries))
	for i, entry := range entries {
		fields, err := readObject("it", entry)
		if err == nil {
			values[i], err = read(fields)
		}
		if err != nil {
			return nil, fmt.Errorf("%s[%d]: %w", name, i, err)
		}
	}
	return values, nil
}

func (o object) posted() (job.TaskRequest, error) {
	request, err := o.task()
	if err == nil && request.ID != "" && request.Key == "" {
		err = errors.New(`"id" does not make a POST safe to repeat; give the task a "key"`)
	}
	request.ID = ""
	return request, err
}

func (o object) task() (job.TaskRequest, error) {
	if err := o.only("a task", "key", "input", "priority", "at", "after", "cron", "timeZone", "id"); err != nil {
		return job.TaskRequest{}, err
	}
	return o.request()
}

func (o object) spawn() (spawn job.Spawn, err error) {
	if err := o.only("a child", "job", "key", "input", "priority", "at", "after"); err != nil {
		return spawn, err
	}
	if spawn.TaskRequest, err = o.request(); err != nil {
		return spawn, err
	}
	if spawn.Job, err = o.word("job"); err != nil {
		return spawn, err
	}
	switch errName := job.ValidName(spawn.Job); {
	case spawn.Job == "":
		return spawn, errors.New(`"job" is missing: name the task job that runs the child`)
	case errName != nil:
		return spawn, fmt.Errorf(`"job" is %s, but a job's name %w`, excerpt(o["job"]), errName)
	case spawn.Key == "":
		return spawn, errors.New(`"key" is missing: it is what keeps a step that is repeated from making the child twice`)
	}
	return spawn, nil
}

// request reads the fields that every way of asking for a task has.
func (o object) request() (r job.TaskRequest, err error) {
	var errKey, errID, errInput, errPriority error
	if r.Key, errKey = o.text("key", job.MaxKey); errKey == nil && r.Key == "" && o.has("key") {
		errKey = errors.New(`"key" is empty; give it some text`)
	}
	r.ID, errID = o.text("id", maxID)
	r.Input, errInput = o.input(job.MaxInput)
	if o.has("priority") && (json.Unmarshal(o["priority"], &r.Priority) != nil || r.Priority < job.FirstPriority || r.Priority > job.LastPriority) {
		errPriority = fmt.Errorf(`"priority" must be a whole number from %d (first) to %d, not %s`, job.FirstPriority, job.LastPriority, excerpt(o["priority"]))
	}
	err = cmp.Or(errKey, errID, errInput, errPriority, o.when(&r))
	return r, err
}
