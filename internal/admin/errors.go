package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/shardcar/shardcar/internal/api"
)

// stopError is a callback's error, beside which the app must be told to stop.
type stopError struct{ error }

func (e stopError) Unwrap() error { return e.error }

// explain says why ctx ended, if that is what caused a backend's error.
func explain(ctx context.Context, err error, timeout time.Duration) error {
	if errors.As(err, new(*api.Error)) || errors.As(err, new(api.UnsentError)) || ctx.Err() == nil && !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	why := fmt.Sprintf("the registry did not answer within %v", timeout)
	if errors.Is(ctx.Err(), context.Canceled) {
		why = "the sidecar is stopping"
	}
	return &api.Error{
		Code:    api.Unavailable,
		Message: why,
		Stop:    errors.As(err, new(stopError)),
	}
}

// writeError gives every failure the one JSON shape. Neither the answer nor the
// log repeats the request's path, which may hold a call's token.
func writeError(c echo.Context, err error, log *slog.Logger) {
	if c.Response().Committed {
		return // the answer broke off, and it is too late for another
	}
	body := api.Error{Code: api.Internal, Message: err.Error()}
	status := http.StatusInternalServerError
	var known *api.Error
	switch {
	case errors.As(err, &known):
		body, status = *known, known.Code.Status()
	case errors.Is(err, echo.ErrNotFound):
		body = api.Error{Code: api.NotFound, Message: "no such route on this listener; /openapi.json on SHARDCAR_LISTEN lists them all"}
		status = http.StatusNotFound
	case errors.Is(err, echo.ErrMethodNotAllowed):
		body = api.Error{Code: api.Invalid, Message: "this route takes only " + c.Response().Header().Get(echo.HeaderAllow)}
		status = http.StatusMethodNotAllowed
	}
	body.Message = withoutCallToken(c, body.Message)
	if body.Code == api.Internal {
		log.Error("request failed", "route", c.Path(), "error", body.Message)
	}
	body.Stop = body.Stop || errors.As(err, new(stopError))
	if isOrder(c.Request()) {
		body.Effect = api.EffectOf(&body)
		if errors.As(err, new(api.UnsentError)) {
			body.Effect = api.NotDone
		}
		if body.Effect == api.Unknown && body.Advice == "" {
			body.Advice = cmp.Or(taskAdvice(c.Request().Method, c.Path()), "look at the job's status before you send this again")
		}
	}
	if status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests {
		c.Response().Header().Set(echo.HeaderRetryAfter, "1")
	}
	_ = c.JSON(status, body) // fails only if nobody is left to tell
}

// isOrder reports whether a request is an operator's, and may change something.
func isOrder(r *http.Request) bool {
	return r.Method != http.MethodGet && r.Method != http.MethodHead && !strings.HasPrefix(r.URL.Path, callbackPrefix)
}

func withoutCallToken(c echo.Context, text string) string {
	// Anything shorter is no real token, and hiding it would only garble the text.
	const shortest = 12
	if token := c.Param("token"); len(token) >= shortest {
		return strings.ReplaceAll(text, token, "[token]")
	}
	return text
}

func recoverPanics(log *slog.Logger) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) (err error) {
			defer func() {
				if cause := recover(); cause != nil {
					log.Error("request panicked", "route", c.Path(),
						"error", withoutCallToken(c, fmt.Sprint(cause)), "stack", string(debug.Stack()))
					err = api.Errorf(api.Internal, "the sidecar hit a bug; its log has the details")
				}
			}()
			return next(c)
		}
	}
}
