package taskjson_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/taskjson"
)

func jsonString(size int) string { return `"` + strings.Repeat("x", size-2) + `"` }

func TestRequestsAsPeopleWriteThem(t *testing.T) {
	at := job.At(time.Date(2027, 1, 15, 2, 0, 0, 0, time.UTC))
	for body, want := range map[string]job.TaskRequest{
		"\r\n": {},
		`{"key": null, "input": null, "priority": null, "at": null}`: {},
		`{"Key": " a/\u0000😀\ufffd", "PRIORITY": 1, "id": "x"}`:      {Key: " a/\x00😀\ufffd", Priority: 1},
		`{"input": {"n": 18446744073709551615, "s": "< \u00e9"}}`:    {Input: []byte(`{"n":18446744073709551615,"s":"< \u00e9"}`)},
		`{"input": ` + jsonString(job.MaxInput) + `}`:                {Input: []byte(jsonString(job.MaxInput))},
		`{"after": " 1D 12h", "at": ""}`:                             {After: job.Duration(36 * time.Hour)},
		`{"after": "1us"}`:                                           {After: job.Duration(time.Millisecond)},
		`{"at": "2027-01-15T03:00:00+01:00"}`:                        {At: at},
		`{"at": "2027-01-15 02:00:00.000001+00"}`:                    {At: at + 1},
		`{"cron": " 0  9 * * mon", "timezone": "europe/berlin"}`:     {Cron: "0 9 * * mon", TimeZone: "Europe/Berlin"},
	} {
		if got, batch, err := taskjson.Post([]byte(body)); err != nil || batch || !reflect.DeepEqual(got[0], want) {
			t.Errorf("%.80s gave %+.80v, %v", body, got, err)
		}
	}
	got, batch, err := taskjson.Post([]byte(`{"tasks": [{"key": "a"}, {}]}`))
	if err != nil || !batch || !reflect.DeepEqual(got, []job.TaskRequest{{Key: "a"}, {}}) {
		t.Errorf("a batch gave %+v, %v", got, err)
	}
}

func TestABadRequestIsRefusedByName(t *testing.T) {
	for body, want := range map[string]string{
		`key=a`: "must be a JSON object", `{} {}`: "not valid JSON", "{\"key\": \"\xff\"}": "UTF-8",
		`{"delay": "1s"}`: `unknown field "delay"`, `{"key": "a", "KEY": "b"}`: "twice",
		`{"key": 7}`: "in quotes", `{"key": ""}`: "is empty", `{"key": "\ud83d"}`: "surrogate",
		`{"id": "x"}`: `give the task a "key"`, `{"priority": 0}`: "from 1 (first) to 5", `{"priority": "high"}`: "from 1 (first) to 5",
		`{"after": 30}`: `such as "10s"`, `{"after": "-1s"}`: `such as "10s"`, `{"after": "1 30s"}`: `such as "10s"`, `{"after": "99999w"}`: "100 years",
		`{"after": ""}`: "is empty", `{"after": "\n"}`: "is empty", `{"after": " \t\u00a0"}`: "is empty",
		`{"at": ""}`: "is empty", `{"at": 1799978400}`: "must be a time", `{"at": "0001-01-01T00:00:00Z"}`: "1970",
		`{"at": "2027-01-15T02:00:00"}`: "no offset", `{"at": "2027-01-15"}`: "no offset",
		`{"after": "0s", "cron": "@daily"}`: "one kind of time", `{"timeZone": "UTC"}`: `only with "cron"`,
		`{"cron": "0 0 30 2 *"}`: "never fires", `{"cron": "daily"}`: "5 fields", `{"cron": "@daily", "timeZone": "Mars"}`: `"timeZone"`,
		`{"cron": "@every 1 30s"}`: "space inside a number",
		`{"tasks": {}}`:            "must be a list", `{"tasks": [], "key": "a"}`: `a batch takes "tasks"`, `{"tasks": [{}, null]}`: "tasks[1]: it must be",
	} {
		if _, _, err := taskjson.Post([]byte(body)); err == nil || !strings.Contains(err.Error(), want) || errors.As(err, new(taskjson.TooLargeError)) {
			t.Errorf("%s gave %v, want %q", body, err, want)
		}
	}
	for body, want := range map[string]string{
		`{"key": ` + jsonString(job.MaxKey+3) + `}`:                                "limit is 200",
		`{"tasks": [{"input": ` + jsonString(job.MaxInput+1) + `}]}`:               "64 KiB",
		`{"input": ` + strings.Repeat("[", 9500) + strings.Repeat("]", 9500) + `}`: "levels",
		`{"tasks": [{}` + strings.Repeat(",{}", job.MaxBatch) + `]}`:               "1,000",
	} {
		if _, _, err := taskjson.Post([]byte(body)); !errors.As(err, new(taskjson.TooLargeError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s gave %v, want %q", body, err, want)
		}
	}
	for child, want := range map[string]string{
		`{"key": "k"}`: `"job" is missing`, `{"job": "a/b", "key": "k"}`: "a job's name", `{"job": "a", "key": "k", "cron": "@daily"}`: `unknown field "cron"`,
	} {
		if _, err := taskjson.Spawns([]byte("[" + child + "]")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the child %s gave %v, want %q", child, err, want)
		}
	}
}

func FuzzWhatIsAcceptedCanBeStored(f *testing.F) {
	f.Add(`{"key": "a", "input": [1, "\u0000"], "at": "2027-01-15 02:00Z"}`)
	f.Add(`{"tasks": [{"cron": "@every 1s", "timeZone": "GMT+8"}, {"after": "1w"}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		requests, _, err := taskjson.Post([]byte(body))
		if err != nil {
			return
		}
		var again []job.TaskRequest
		if err := json.Unmarshal(job.Marshal(requests), &again); err != nil || !reflect.DeepEqual(again, requests) {
			t.Errorf("%+v came back as %+v, %v", requests, again, err)
		}
	})
}
