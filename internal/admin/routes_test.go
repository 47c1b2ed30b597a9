package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardcar/shardcar/internal/api"
)

type asking struct{ line, body, want string }

func TestRoutesPassOnWhatTheyWereGiven(t *testing.T) {
	t.Parallel()
	for _, c := range []asking{
		{"GET /v1/jobs", "", "jobs {1000 }"},
		{"GET /v1/jobs?limit=10000&cursor=b", "", "jobs {10000 b}"},
		{"GET /v1/jobs/a", "", "job a {{1000 } false}"},
		{"GET /v1/jobs/a?busy=true&limit=5&cursor=9", "", "job a {{5 9} true}"},
		{"GET /v1/jobs/a/runs", "", "runs a {100 }"},
		{"GET /v1/jobs/a/runs?outcome=failed&shards=0-2,7&hooks=true&from=2027-01-15T02:00:00Z&to=2027-01-15T02:00:00.5Z", "",
			"runs a {100 } outcome=failed shards=0-2,7 from=2027-01-15 02:00:00 to=2027-01-15 02:00:00.5 hooks=true"},
		{"GET /v1/jobs/a/audit?shards=3&from=2027-01-15T02:00:00Z&cursor=c", "", "audit a {100 c} shards=3 from=2027-01-15 02:00:00"},
		{"GET /v1/jobs/a/progress?first=4&last=6", "", "progress a {4 6}"},
		{"GET /v1/jobs/a/fire?scheduledAt=2027-01-15T03:00:00%2B01:00&shards=3", "", "fire a at=2027-01-15 02:00:00 shards=3"},
		{"GET /v1/jobs/a/dump", "", "dump a"},
		{"DELETE /v1/jobs/a", "", "remove a"},
		{"DELETE /v1/jobs/a?force=true", "", "remove a force=true"},
		{"POST /v1/jobs/a/backfill", `{"from": "2027-01-01T00:00:00Z", "definition": "current", "again": true}`, "backfill a from=2027-01-01 00:00:00 definition=current again=true"},
		{"POST /v1/jobs/a/resolve", `{"seen": "held", "seenAt": "2027-01-01T00:00:00Z"}`, "resolve a seen=held seenAt=2027-01-01 00:00:00"},
		{"PATCH /v1/jobs/a", `{"a": "x y", "b": 10000000000000001, "c": false, "d": null, "e": ["<", 2], "f": {"0": "a,b"}}`,
			`edit a map[a:x y b:10000000000000001 c:false d: e:["<",2] f:{"0":"a,b"}]`},
		{"POST /v1/jobs/a/trigger", "", "trigger a"},
		{"POST /v1/jobs/a/trigger", `{"shards": [2, 1], "id": "x"}`, "trigger a shards=1-2 id=x"},
		{"POST /v1/jobs/a/pause", `{"shards": 3}`, "pause a shards=3"},
		{"POST /v1/jobs/a/resume", `{"shards": "0-3,7"}`, "resume a shards=0-3,7"},
		{"POST /v1/jobs/a/backfill", `{"from": "2027-01-01T00:00:00Z", "to": "2027-01-02T00:00:00Z"}`, "backfill a from=2027-01-01 00:00:00 to=2027-01-02 00:00:00"},
		{"POST /v1/jobs/a/rerun", `{"scheduledAt": "2027-01-01T00:00:00Z"}`, "rerun a at=2027-01-01 00:00:00"},
		{"POST /v1/jobs/a/cancel", "{}", "cancel a"},
		{"POST /v1/jobs/a/resolve", `{"outcome": "retry"}`, "resolve a outcome=retry"},
		{"POST /v1/jobs/a/instances/pod-1/disable", "", "disable a pod-1"},
		{"POST /v1/jobs/a/instances/pod-1/enable", "", "enable a pod-1"},
		{"POST /v1/jobs/a/instances/pod-1/shutdown", "", "shutdown a pod-1"},
		{"POST /v1/calls/a/t/heartbeat", `{"checkpoint": 1}`, `heartbeat a t {"checkpoint": 1}`},
		{"POST /v1/calls/a/t/complete", "", "complete a t"},
		{"POST /v1/calls/a/t/fail", `{"error": "no", "retry": true}`, `fail a t {"error": "no", "retry": true}`},
	} {
		r := newRig(t, Handler, "")
		x := r.expect(200, c.line, c.body)
		x.check(t, describe(loadSpec(t), x.request))
		if got := strings.Join(r.asked, "; "); got != c.want {
			t.Errorf("%s %s: the backend was asked %q, want %q", c.line, c.body, got, c.want)
		}
		if strings.Contains(x.body, "null") {
			t.Errorf("%s: %s has a null", c.line, x.body)
		}
	}
}

func TestInputAsPeopleTypeItMeansTheSame(t *testing.T) {
	t.Parallel()
	for _, c := range []asking{
		{"GET /v1/jobs/", "", "jobs {1000 }"},
		{"GET /v1/jobs/对账/dump", "", "dump 对账"},
		{"GET /v1/jobs/%E5%AF%B9%E8%B4%A6/dump", "", "dump 对账"},
		{"GET /v1/jobs/%e5%af%b9%e8%b4%a6/dump", "", "dump 对账"},
		{"POST /v1/jobs/a/instances/me%40host/enable", "", "enable a me@host"},
		{"POST /v1/jobs/a/instances/100%2541/enable", "", "enable a 100%41"},
		{"GET /v1/jobs/trigger", "", "job trigger {{1000 } false}"},
		{"GET /v1/jobs/a/runs?outcome=FAILED%20&limit=&cursor=&hooks=True", "", "runs a {100 } outcome=failed hooks=true"},
		{"GET /v1/jobs/a/audit?from=2027-01-15t10:00:00+08:00", "", "audit a {100 } from=2027-01-15 02:00:00"},
		{"POST /v1/jobs/a/resolve", "\uFEFF{\"Outcome\": \" Retry\"}\r\n", "resolve a outcome=retry"},
		{"GET /v1/jobs/a/runs?from=2026/12/20&to=2026-12-20", "", "job a {{1 } false}; runs a {100 } from=2026-12-19 16:00:00 to=2026-12-20 15:59:59.999"},
		{"POST /v1/jobs/a/rerun", `{"scheduledAt": "2026-12-20 02:00"}`, "job a {{1 } false}; rerun a at=2026-12-19 18:00:00"},
		{"GET /v1/jobs/a/fire?scheduledAt=2026-12-20%2002:00", "", "job a {{1 } false}; fire a at=2026-12-19 18:00:00"},
		{"GET /v1/jobs/a/fire?scheduledAt=2027-01-15t10:00:00+08:00", "", "fire a at=2027-01-15 02:00:00"},
		{"DELETE /v1/jobs/a", `{"force": true}`, "remove a force=true"},
		{"POST /v1/jobs/a/instances/b/enable", "{}", "enable a b"},
	} {
		r := newRig(t, Handler, "")
		r.expect(200, c.line, c.body, "Content-Type: application/x-www-form-urlencoded")
		if got := strings.Join(r.asked, "; "); got != c.want {
			t.Errorf("%s %s: the backend was asked %q, want %q", c.line, c.body, got, c.want)
		}
	}
}

func TestBadRequestsAreRefusedByCauseAndChangeNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, Handler, "")
	for _, c := range []asking{
		{"GET /v1/jobs?limit=10001", "", "from 1 to 10000"},
		{"GET /v1/jobs?limit=0", "", "limit must be"},
		{"GET /v1/jobs?limit=1&limit=2", "", "more than once"},
		{"GET /v1/jobs?limit=%zz", "", "malformed"},
		{"GET /v1/jobs?limt=1", "", "takes limit, cursor"},
		{"GET /v1/jobs/a?busy=very", "", "true or false"},
		{"GET /v1/jobs/a/runs?outcome=fine", "", "succeeded, failed"},
		{"GET /v1/jobs/a/runs?shards=10000", "", "0 to 9999"},
		{"GET /v1/jobs/a/audit?from=soon", "", "must be a time"},
		{"GET /v1/jobs/a/audit?from=2027-01-02T00:00:00Z&to=2027-01-01T00:00:00Z", "", "is after"},
		{"GET /v1/jobs/a/fire", "", "must name the fire"},
		{"GET /v1/jobs/a/progress?first=1", "", "first and last"},
		{"GET /v1/jobs/a%2Fb", "", "{job}"},
		{"GET /v1/jobs/../dump", "", "{job}"},
		{"GET /v1/jobs/%2e%2e/dump", "", "{job}"},
		{"GET /v1/jobs//dump", "", "{job}"},
		{"GET /v1/jobs/a%00/dump", "", "{job}"},
		{"GET /v1/jobs/%ff/dump", "", "{job}"},
		{"POST /v1/jobs/a/instances/..%2Fconfig/disable", "", "{name}"},
		{"POST /v1/jobs/a/cancel?shards=3", "", "takes reason"},
		{"POST /v1/jobs/a/cancel", `{"shard": 3}`, "unknown field"},
		{"POST /v1/jobs/a/cancel", `{"shards": []}`, "names no shard"},
		{"POST /v1/jobs/a/cancel", `{"shards": ","}`, "names no shard"},
		{"POST /v1/jobs/a/cancel", `{"shards": ""}`, "names no shard"},
		{"POST /v1/jobs/a/cancel", `{"shards": "\u00a0，"}`, "names no shard"},
		{"POST /v1/jobs/a/cancel", `{"Shards": null}`, "names no shard"},
		{"POST /v1/jobs/a/cancel", `{"shards": [""]}`, "not a shard"},
		{"POST /v1/jobs/a/cancel", `{"scheduledAt": ""}`, "must be a time"},
		{"GET /v1/jobs/a/audit?shards=,", "", "names no shard"},
		{"GET /v1/jobs/a/runs?shards=", "", "names no shard"},
		{"POST /v1/jobs/a/cancel", "\uFEFF" + `{"shards": [ ]}`, "names no shard"},
		{"POST /v1/jobs/a/cancel", `{"shards": "x"}`, "not a shard"},
		{"POST /v1/jobs/a/cancel", `shards=3`, "JSON object"},
		{"POST /v1/jobs/a/cancel", `[3]`, "JSON object"},
		{"POST /v1/jobs/a/cancel", `{"shards": 3`, "unexpected EOF"},
		{"POST /v1/jobs/a/cancel", `{} {"shards": 3}`, "goes on"},
		{"POST /v1/jobs/a/trigger", `{"id": 7}`, "cannot be a JSON number"},
		{"POST /v1/jobs/a/backfill", `{"from": "01/02/2027"}`, "could be"},
		{"PATCH /v1/jobs/a", "", "name a setting"},
		{"PATCH /v1/jobs/a", "{\"parameter\": \"\xff\"}", "UTF-8"},
		{"DELETE /v1/jobs/a", `{"shards": 3}`, "unknown field"},
		{"POST /v1/drain?job=a", "", "takes reason"},
	} {
		if x := r.expect(400, c.line, c.body); !strings.Contains(x.body, c.want) {
			t.Errorf("%s %s: %s does not say %q", c.line, c.body, x.body, c.want)
		} else if strings.Contains(x.body, `"effect":"not_done"`) == strings.HasPrefix(c.line, "GET") {
			t.Errorf("%s %s: %s must have an effect only if it answers an order", c.line, c.body, x.body)
		}
	}
	r.expect(409, "POST /v1/drain", `{"instance": "pod-b"}`)
	r.expect(409, "POST /v1/drain", `{"instance": ""}`)
	r.expect(404, "POST /v1/jobs/a/explode", "")
	r.expect(404, "POST /v1/jobs/a/disable", "")
	r.expect(404, "GET /v1/jobs/a/b/c", "")
	r.expect(404, "GET /console/../admin.go", "")
	r.expect(413, "PATCH /v1/jobs/a", strings.Repeat(" ", maxBody+1))
	r.expect(413, "POST /v1/calls/a/t/complete", strings.Repeat(" ", maxBody+1))
	if x := r.expect(405, "GET /v1/jobs/a/trigger", ""); !strings.Contains(x.header.Get("Allow"), "POST") {
		t.Errorf("Allow is %q", x.header.Get("Allow"))
	}
	if len(r.asked) > 0 {
		t.Errorf("the backend was asked %q", r.asked)
	}
}

func TestBackendErrorsKeepTheirCodeAndMessage(t *testing.T) {
	t.Parallel()
	r := newRig(t, Handler, "")
	for code, status := range map[api.Code]int{api.Invalid: 400, api.Forbidden: 403, api.NotFound: 404, api.Conflict: 409, api.TooLarge: 413, api.Unavailable: 503} {
		r.fail = func(context.Context) error { return fmt.Errorf("wrapped: %w", api.Errorf(code, "why")) }
		if x, want := r.expect(status, "GET /v1/jobs/a/dump", ""), fmt.Sprintf(`{"code":%q,"error":"why"}`, code); x.body != want {
			t.Errorf("got %s, want %s", x.body, want)
		}
	}
	if r.log.Len() > 0 {
		t.Errorf("a client's mistake was logged: %s", &r.log)
	}
	r.fail = func(context.Context) error { return errors.New("disk on fire") }
	if x := r.expect(500, "GET /v1/jobs", ""); !strings.Contains(x.body, "disk on fire") || !strings.Contains(r.log.String(), "disk on fire") {
		t.Errorf("answered %s, logged %s", x.body, &r.log)
	}
	r.fail = func(context.Context) error {
		return &api.Error{Code: api.Internal, Message: "disk under water", Effect: api.Unknown}
	}
	if r.expect(500, "POST /v1/jobs/a/trigger", ""); !strings.Contains(r.log.String(), "disk under water") {
		t.Errorf("an order's fault is not in the log: %s", &r.log)
	}
}

func TestABackendThatDoesNotAnswerIsUnavailable(t *testing.T) {
	t.Parallel()
	loadSpec(t)
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Handler, "")
		r.fail = func(ctx context.Context) error {
			<-ctx.Done()
			return errors.New("gave up")
		}
		for line, want := range map[string]time.Duration{
			"GET /v1/jobs": quick, "POST /v1/jobs/a/trigger": quick, "POST /v1/calls/a/t/complete": quick,
			"GET /v1/jobs/a/audit": slow, "GET /v1/jobs/a/dump": slow, "POST /v1/jobs/a/rerun": slow, "DELETE /v1/jobs/a": slow,
		} {
			began := time.Now()
			r.expect(503, line, "")
			if took := time.Since(began); took != want {
				t.Errorf("%s took %v, want %v", line, took, want)
			}
		}
	})
}

func TestCallbacksTellTheAppToStopEvenBesideAnError(t *testing.T) {
	t.Parallel()
	r := newRig(t, PodHandler, "")
	superseded := &api.Error{Code: api.Conflict, Message: "superseded"}
	for _, c := range []struct {
		stop   bool
		err    error
		status int
		want   string
	}{
		{false, nil, 200, `{"stop":false}`},
		{true, nil, 200, `{"stop":true}`},
		{true, superseded, 409, `"stop":true}`},
		{false, superseded, 409, `"superseded"}`},
		{true, context.DeadlineExceeded, 503, `"stop":true}`},
		{true, errors.New("broken"), 500, `"stop":true}`},
	} {
		r.stop, r.fail = c.stop, func(context.Context) error { return c.err }
		if x := r.expect(c.status, "POST /v1/calls/a/t/heartbeat", ""); !strings.HasSuffix(x.body, c.want) {
			t.Errorf("stop %v, error %v: got %s, want it to end in %s", c.stop, c.err, x.body, c.want)
		}
	}
}

func TestOnlyReadinessDependsOnTheBackend(t *testing.T) {
	t.Parallel()
	r := newRig(t, PodHandler, "")
	r.expect(200, "GET /readyz", "")
	r.notReady = []string{"the app is down"}
	if x := r.expect(503, "GET /readyz", ""); !strings.Contains(x.body, "the app is down") {
		t.Errorf("%s gives no reason", x.body)
	}
	r.expect(200, "GET /healthz", "")
	r.expect(200, "HEAD /healthz", "")
}
