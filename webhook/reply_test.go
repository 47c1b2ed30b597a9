package webhook_test

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/webhook"
)

// jsonString gives a JSON string of size bytes.
func jsonString(size int) string { return `"` + strings.Repeat("x", size-2) + `"` }

func TestStatusesFollowTheContract(t *testing.T) {
	t.Parallel()
	for want, statuses := range map[job.AnswerKind][]int{
		job.Done:     {200, 201, 202, 204, 299},
		job.Retry:    {408, 425, 429, 500, 501, 503, 599},
		job.Rejected: {300, 301, 302, 303, 304, 307, 308, 400, 401, 404, 409, 410, 499},
	} {
		for _, status := range statuses {
			for _, location := range []string{"/elsewhere", "%zz"} {
				app, requests := recording(func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set("Location", location)
					w.WriteHeader(status)
				})
				if got := sendOne(t, serve(t, app), sampleCall()); got.Kind != want || got.Status != status || len(requests) != 1 {
					t.Errorf("%d gave %+v after %d requests, want kind %v after one", status, got, len(requests), want)
				}
			}
		}
	}
}

func TestOnlyA202OfAnAsyncJobIsAccepted(t *testing.T) {
	t.Parallel()
	call := sampleCall()
	call.Async = true
	wantKind(t, sendOne(t, serve(t, replying(202, "")), call), job.Accepted)
	wantKind(t, sendOne(t, serve(t, replying(200, "")), call), job.Done)
}

func TestSuccessBodies(t *testing.T) {
	t.Parallel()
	largest := jsonString(job.MaxCheckpoint)
	for i, c := range []struct {
		body       string
		kind       job.AnswerKind
		text       string // part of it
		checkpoint string
		wait       time.Duration
	}{
		{body: "42 charged\n", kind: job.Done, text: "42 charged"},
		{body: `{"continue": false, "after": "soon"}`, kind: job.Done, text: "soon"},
		{body: `{not JSON`, kind: job.Done},
		{body: `{"rows": ` + jsonString(1<<20) + `}`, kind: job.Done, text: `{"rows"`},
		{body: `{"checkpoint": ` + jsonString(1<<20) + `, "continue": false}`, kind: job.Done},

		{body: `{"continue": true}`, kind: job.Continue},
		{body: `{"continue": true, "after": null, "checkpoint": null}`, kind: job.Continue, checkpoint: "null"},
		{body: "\ufeff\r\n" + `{"Continue": true, "Checkpoint": {"id": 9007199254740993}}`, kind: job.Continue, checkpoint: `{"id":9007199254740993}`},
		{body: `{"continue": true, "after": " 1H 30m", "other": 1}`, kind: job.Continue, wait: 90 * time.Minute},
		{body: `{"continue": true, "checkpoint": ` + largest + `}`, kind: job.Continue, checkpoint: largest},

		{body: `{"continue": true, "after": 10}`, kind: job.Rejected, text: `such as "10s"`},
		{body: `{"continue": true, "after": "-1s"}`, kind: job.Rejected, text: `not "-1s"`},
		{body: `{"continue": "yes"}`, kind: job.Rejected, text: `true or false, not "yes"`},
		{body: `{"data": {"continue": true}}`, kind: job.Rejected, text: "outermost JSON object"},
		{body: `Notice: on line 3 {"continue": true}`, kind: job.Rejected, text: "Notice: on line 3"},
		{body: "\xff\xfe" + strings.Join(strings.Split(`{"continue": true}`, ""), "\x00") + "\x00", kind: job.Continue},
		{body: `{"continue": true, "checkpoint": NaN}`, kind: job.Rejected, text: "not valid JSON"},
		{body: `{"continue": true, "checkpoint": "` + "\xff" + `"}`, kind: job.Rejected, text: "UTF-8"},
		{body: `{"continue": true, "checkpoint": ` + jsonString(job.MaxCheckpoint+1) + `}`, kind: job.Rejected, text: "16 KiB"},
		{body: `{"continue": true, "checkpoint": ` + jsonString(1<<20) + `}`, kind: job.Rejected, text: "16 KiB"},
		{body: `{"checkpoint": ` + jsonString(1<<20) + `, "continue": true}`, kind: job.Rejected, text: "16 KiB"},
		{body: `{"checkpoint": ` + jsonString(9<<20) + `, "continue": true}`, kind: job.Rejected, text: "16 KiB"},
		{body: `{"audit": ` + jsonString(1<<20) + `, "continue": true}`, kind: job.Rejected, text: "longer than"},
	} {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			got := sendOne(t, serve(t, replying(200, c.body)), sampleCall())
			if got.Kind != c.kind || !strings.Contains(got.Text, c.text) || string(got.Checkpoint) != c.checkpoint || got.Wait != c.wait {
				t.Errorf("%.80s gave kind %v, text %.200q, checkpoint %.80s, wait %v", c.body, got.Kind, got.Text, got.Checkpoint, got.Wait)
			}
		})
	}
}

func TestEndlessReplyIsNoSuccess(t *testing.T) {
	t.Parallel()
	for status, want := range map[int]job.AnswerKind{200: job.TimedOut, 500: job.Retry} {
		target := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			for line, err := strings.Repeat("x", 1<<16), error(nil); err == nil; {
				_, err = io.WriteString(w, line)
			}
		})
		call := sampleCall()
		if want == job.TimedOut {
			call.Timeout = time.Second
		}
		wantKind(t, sendOne(t, target, call), want)
	}
}

func TestRetryAfterIsHonouredUpToTheMaximum(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		for value, want := range map[string]time.Duration{
			"7":     7 * time.Second,
			"86400": time.Minute,
			"7.0":   7 * time.Second,
			"-5":    0,
			"NaN":   0,
			"soon":  0,
			time.Now().Add(20 * time.Second).UTC().Format(http.TimeFormat): 20 * time.Second,
		} {
			client := newClient(t, webhook.Options{Transport: inMemory(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Retry-After", value)
				w.WriteHeader(http.StatusTooManyRequests)
			})})
			call := sampleCall()
			call.Backoff.Min = 0
			if got := client.Send(t.Context(), &job.Target{URL: "http://app"}, call); got.Wait != want {
				t.Errorf("Retry-After: %s gave a wait of %v, want %v", value, got.Wait, want)
			}
		}
	})
}

func TestLongErrorKeepsBothEnds(t *testing.T) {
	t.Parallel()
	for _, frames := range []int{100, 100_000} {
		traceback := "Traceback (most recent call last):\n" + strings.Repeat("  File \"订单.py\", line 7\n", frames) + "KeyError: 'total'\n"
		got := sendOne(t, serve(t, replying(500, traceback)), sampleCall())
		wantStorable(t, got)
		if !strings.Contains(got.Text, "Error: Traceback") || !strings.Contains(got.Text, "[…]") || !strings.HasSuffix(got.Text, "KeyError: 'total'") {
			t.Errorf("%d frames gave %q", frames, got.Text)
		}
	}
}

func wantStorable(t *testing.T, answer job.Answer) {
	t.Helper()
	if len(answer.Text) > job.MaxText || !utf8.ValidString(answer.Text) {
		t.Errorf("the text cannot be stored: %q", answer.Text)
	}
	if len(answer.Checkpoint) > job.MaxCheckpoint || !utf8.Valid(answer.Checkpoint) || answer.Wait < 0 {
		t.Errorf("checkpoint %q, wait %v", answer.Checkpoint, answer.Wait)
	}
}

func FuzzAnyReplyGivesAStorableAnswer(f *testing.F) {
	for _, body := range []string{"a\x00b\xff", strings.Repeat("订", 400), `{"continue":true,"checkpoint":[1],"after":"1s"}`, callbackToken} {
		f.Add(body, true)
		f.Add(body, false)
	}
	f.Fuzz(func(t *testing.T, body string, ok bool) {
		status := map[bool]int{true: 200, false: 500}[ok]
		client := newClient(t, webhook.Options{Transport: inMemory(replying(status, body))})
		answer := client.Send(t.Context(), &job.Target{URL: "http://app"}, sampleCall())
		wantStorable(t, answer)
		if strings.Contains(answer.Text, callbackToken) {
			t.Errorf("the callback's secret is in %q", answer.Text)
		}
	})
}

func TestAReplyIsReadInTheCharsetThatItDeclares(t *testing.T) {
	t.Parallel()
	const gbk = "\xd3\xe0\xb6\xee\xb2\xbb\xd7\xe3"
	for _, c := range []struct {
		status                  int
		contentType, body, want string
	}{
		{400, "text/plain; charset=GBK", gbk, "余额不足"},
		{200, `application/json;Charset="gb2312"`, `{"continue": true, "checkpoint": "` + gbk + `"}`, `"余额不足"`},
		{500, "text/html; charset=ISO-8859-1", "d\xe9j\xe0 vu", "déjà vu"},
		{500, "text/html; charset=ISO-8859-1", "déjà vu", "déjà vu"},
		{500, "text/html; charset=ISO-8859-1", "x" + strings.Repeat("é", job.MaxRequest), "xééé"},
		{500, "text/plain; charset=nonesuch", "a\xffb", "a\ufffdb"},
	} {
		got := sendOne(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", c.contentType)
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}), sampleCall())
		if text := got.Text + string(got.Checkpoint); !strings.Contains(text, c.want) {
			t.Errorf("%s gave %.80q, want %q", c.contentType, text, c.want)
		}
	}
}

// ASCII text in UTF-16 is also valid UTF-8, with a NUL beside each letter.
func TestAStepInUTF16WithoutAByteOrderMarkContinues(t *testing.T) {
	t.Parallel()
	letters := strings.Join(strings.Split(`{"continue": true}`, ""), "\x00")
	for charset, body := range map[string]string{"utf-16": letters + "\x00", "UTF-16BE": "\x00" + letters} {
		got := sendOne(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json; charset="+charset)
			_, _ = io.WriteString(w, body)
		}), sampleCall())
		wantKind(t, got, job.Continue)
	}
}
