package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/labstack/echo/v4"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// orders serves the routes that take a reason.
type orders struct{ log *slog.Logger }

// route is like the function of that name, and tells the backend who sent the order and why.
func (o orders) route(timeout time.Duration, serve endpoint) echo.HandlerFunc {
	return func(c echo.Context) error {
		return route(timeout, func(ctx context.Context, r *request) (any, error) {
			sender := r.sender(c)
			answer, err := serve(api.WithSender(ctx, sender), r)
			if receipt, _ := answer.(api.Receipt); err == nil && receipt.DryRun == nil {
				o.note(c, r, sender)
			}
			return answer, err
		})(c)
	}
}

// ifExplained serves a request that apps make all day. It counts as an order, and
// so makes an event, only if it has a reason. In the query, that may be empty.
func (o orders) ifExplained(serve endpoint) echo.HandlerFunc {
	return func(c echo.Context) error {
		return route(quick, func(ctx context.Context, r *request) (any, error) {
			if r.query.Has("reason") || bytes.Contains(r.body, []byte(`"reason"`)) {
				if sender := r.sender(c); sender.Reason != "" || r.query.Has("reason") {
					ctx = api.WithSender(ctx, sender)
				}
			}
			return serve(ctx, r)
		})(c)
	}
}

// note logs an order. That is the only trace of a removal or a drain, which no job's events can hold.
func (o orders) note(c echo.Context, r *request, sender api.Sender) {
	if o.log != nil {
		o.log.Info("took an order", "route", c.Request().Method+" "+c.Path(), "job", r.job, "by", sender.Name, "reason", sender.Reason)
	}
}

// sender reads the reason from the query, or takes it out of the body.
func (r *request) sender(c echo.Context) api.Sender {
	caller, _ := c.Get(callerKey).(api.Caller)
	reason, inBody := r.text("reason"), ""
	var fields map[string]json.RawMessage
	if json.Unmarshal(r.body, &fields) == nil && utf8.Valid(r.body) { // if not, the endpoint says why
		for key, value := range fields {
			if word(key) != "reason" {
				continue
			}
			if json.Unmarshal(value, &inBody) != nil {
				r.refuse(`the body's "reason" must be text`)
			}
			delete(fields, key)
			r.body = job.Marshal(fields)
		}
	}
	switch inBody = strings.TrimSpace(inBody); {
	case reason != "" && inBody != "":
		r.refuse("reason is given both in the query and in the body")
	case len(reason+inBody) > job.MaxReason:
		r.refuse("reason has %d bytes, and the limit is %d", len(reason+inBody), job.MaxReason)
	}
	return api.Sender{Name: caller.Name, Reason: strings.ToValidUTF8(cmp.Or(reason, inBody), "\uFFFD")}
}
