package api

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/shardcar/shardcar/internal/job"
)

// clientTimeout is longer than the sidecar's own wait for the registry, so that its
// explanation arrives first.
const clientTimeout = time.Minute

// A Client calls one sidecar's API. What the sidecar refuses comes back as an
// *Error; any other error means that no sidecar answered. EffectOf tells what
// became of an order.
type Client struct {
	base   url.URL
	token  string
	reason string
	http   http.Client
}

// NewClient takes a URL, or the address that a sidecar listens on, where "every
// interface" stands for loopback.
func NewClient(addr, token string) (*Client, error) {
	if addr = strings.TrimSpace(addr); !strings.Contains(addr, "://") {
		addr = "http://" + addr
	}
	base, err := url.Parse(addr)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" || base.User != nil || base.RawQuery != "" {
		return nil, errors.New("must be host:port, or an http:// or https:// URL with no password or query")
	}
	if host := base.Hostname(); host == "" || net.ParseIP(host).IsUnspecified() {
		// Go binds both families for "::", and IPv4 loopback is the one that always exists.
		base.Host = net.JoinHostPort("127.0.0.1", base.Port())
	}
	base.Fragment = ""
	return &Client{base: *base, token: token, http: http.Client{
		// Neither a proxy nor a redirect may carry the token elsewhere.
		Transport:     &http.Transport{Proxy: nil, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// SetReason gives the reason for every order that c sends from now on.
func (c *Client) SetReason(reason string) { c.reason = reason }

// Health asks whether the sidecar is alive.
func (c *Client) Health(ctx context.Context) error {
	_, err := fetch[struct{}](ctx, c, http.MethodGet, "/healthz", nil)
	return err
}

// Drain returns when the instance has handed its shards over, however long that takes.
// Unless instance is empty, only the instance of that name takes the request.
func (c *Client) Drain(ctx context.Context, instance string) (Receipt, error) {
	var body any
	if instance != "" {
		body = map[string]string{"instance": instance}
	}
	return decode[Receipt](c.do(ctx, http.MethodPost, "/v1/drain", body))
}

// Jobs is Backend.Jobs.
func (c *Client) Jobs(ctx context.Context, page Page) (JobList, error) {
	return fetch[JobList](ctx, c, http.MethodGet, "/v1/jobs"+page.query().String(), nil)
}

// Job is Backend.Job.
func (c *Client) Job(ctx context.Context, name string, q ShardQuery) (JobStatus, error) {
	return fetch[JobStatus](ctx, c, http.MethodGet, jobPath(name)+q.query().flag("busy", q.Busy).String(), nil)
}

// Runs is Backend.Runs.
func (c *Client) Runs(ctx context.Context, name string, q RunQuery) (RunList, error) {
	query := q.query().within(q.From, q.To, q.Shards).text("outcome", string(q.Outcome)).text("key", q.Key).flag("hooks", q.Hooks)
	return fetch[RunList](ctx, c, http.MethodGet, jobPath(name, "runs")+query.String(), nil)
}

// Audit is Backend.Audit.
func (c *Client) Audit(ctx context.Context, name string, q AuditQuery) (Audit, error) {
	return fetch[Audit](ctx, c, http.MethodGet, jobPath(name, "audit")+q.query().within(q.From, q.To, q.Shards).String(), nil)
}

// Progress is Backend.Progress.
func (c *Client) Progress(ctx context.Context, name string, q ProgressQuery) (Progress, error) {
	return fetch[Progress](ctx, c, http.MethodGet, jobPath(name, "progress")+query{}.number("first", q.First).number("last", q.Last).String(), nil)
}

// Events is Backend.Events.
func (c *Client) Events(ctx context.Context, name string, page Page) (EventList, error) {
	return fetch[EventList](ctx, c, http.MethodGet, jobPath(name, "events")+page.query().String(), nil)
}

// Dump is Backend.Dump. It passes on each line as it comes.
func (c *Client) Dump(ctx context.Context, name string, each func(line string)) error {
	ctx, cancel := context.WithTimeout(ctx, clientTimeout)
	defer cancel()
	body, err := c.do(ctx, http.MethodGet, jobPath(name, "dump"), nil)
	if err != nil {
		return err
	}
	defer body.Close()
	for lines := bufio.NewReader(body); ; {
		line, err := lines.ReadString('\n')
		if each(line); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the dump is not whole: %w", err)
		}
	}
}

// Act is Backend.Act.
func (c *Client) Act(ctx context.Context, name string, verb Verb, action Action) (Receipt, error) {
	return fetch[Receipt](ctx, c, http.MethodPost, jobPath(name, string(verb)), action)
}

// Edit is Backend.Edit.
func (c *Client) Edit(ctx context.Context, name string, settings map[string]string) (Receipt, error) {
	return fetch[Receipt](ctx, c, http.MethodPatch, jobPath(name), settings)
}

// Remove is Backend.Remove.
func (c *Client) Remove(ctx context.Context, name string, force bool) (Receipt, error) {
	return fetch[Receipt](ctx, c, http.MethodDelete, jobPath(name)+query{}.flag("force", force).String(), nil)
}

// Instance is Backend.Instance.
func (c *Client) Instance(ctx context.Context, name, instance string, verb Verb) (Receipt, error) {
	return fetch[Receipt](ctx, c, http.MethodPost, jobPath(name, "instances", instance, string(verb)), nil)
}

func fetch[T any](ctx context.Context, c *Client, method, path string, body any) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, clientTimeout)
	defer cancel()
	return decode[T](c.do(ctx, method, path, body))
}

func decode[T any](body io.ReadCloser, err error) (answer T, _ error) {
	if err != nil {
		return answer, err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err != nil {
		return answer, fmt.Errorf("read the answer: %w", err)
	}
	if err := json.Unmarshal(data, &answer); err != nil {
		return answer, fmt.Errorf("the answer is not a sidecar's: %w", err)
	}
	return answer, nil
}

// do returns the body of a successful answer, which the caller must close.
func (c *Client) do(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	var content bytes.Buffer
	if body != nil {
		encoder := json.NewEncoder(&content)
		encoder.SetEscapeHTML(false) // which would count against the limit on an input
		if err := encoder.Encode(body); err != nil {
			return nil, UnsentError{fmt.Errorf("encode the request: %w", err)}
		}
	}
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(c.base.String(), "/")+path, &content)
	if err != nil {
		return nil, UnsentError{fmt.Errorf("make the request: %w", err)}
	}
	if c.reason != "" && method != http.MethodGet {
		values := request.URL.Query()
		values.Set("reason", c.reason)
		request.URL.RawQuery = values.Encode()
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if err != nil {
		err = fmt.Errorf("no answer from a sidecar at %s: %w", c.base.Host, errors.Unwrap(err)) // a *url.Error repeats the URL
		if !connected.Load() {
			err = UnsentError{err}
		}
		return nil, err
	}
	if response.StatusCode/100 == 2 {
		return response.Body, nil
	}
	defer response.Body.Close()
	// A gateway's own JSON may have a code too, but not one of these.
	if refusal := new(Error); json.NewDecoder(response.Body).Decode(refusal) == nil && refusal.Code.Status() != 0 {
		return nil, refusal
	}
	return nil, fmt.Errorf("%s answered %s, and not as a sidecar would", c.base.Host, response.Status)
}

func jobPath(segments ...string) string {
	for i, segment := range segments {
		segments[i] = url.PathEscape(segment)
	}
	return "/v1/jobs/" + strings.Join(segments, "/")
}

// A query leaves out every parameter that has its zero value.
type query url.Values

func (p Page) query() query {
	return query{}.number("limit", int64(p.Limit)).text("cursor", p.Cursor)
}

func (q query) text(name, value string) query {
	if value != "" {
		q[name] = []string{value}
	}
	return q
}

func (q query) number(name string, n int64) query {
	if n == 0 {
		return q
	}
	return q.text(name, strconv.FormatInt(n, 10))
}

func (q query) flag(name string, on bool) query {
	if !on {
		return q
	}
	return q.text(name, "true")
}

func (q query) within(from, to time.Time, shards job.Set) query {
	for name, t := range map[string]time.Time{"from": from, "to": to} {
		if !t.IsZero() {
			q.text(name, t.UTC().Format(time.RFC3339Nano))
		}
	}
	return q.text("shards", shards.String())
}

func (q query) String() string {
	if len(q) == 0 {
		return ""
	}
	return "?" + url.Values(q).Encode()
}
