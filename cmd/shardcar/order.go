package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardcar/shardcar/internal/api"
)

// repeatAsItIs is the advice for an order that does no harm if it is done twice.
const repeatAsItIs = "It is safe to run the same command again."

// repeatWith is the advice for an order that a flag makes safe to repeat.
func repeatWith(flag, value string) string {
	return fmt.Sprintf("To repeat it safely, run the same command with: --%s %s", flag, value)
}

// An orderError is the failure of a command that changes something.
type orderError struct {
	error
	advice string // how to repeat the order safely, if its effect is unknown
}

func (e orderError) Unwrap() error { return e.error }

func (e orderError) Error() string {
	if api.EffectOf(e.error) == api.NotDone {
		return "not done: " + e.error.Error()
	}
	return fmt.Sprintf("unknown whether it was done: %v\n%s", e.error, e.advice)
}

// showFailure gives a script an order's failure as JSON, in the API's shape.
func (c *cli) showFailure(err error) error {
	if failed, ok := errors.AsType[orderError](err); ok {
		body := api.Error{Code: cmp.Or(codeOf(err), api.Unavailable), Message: failed.error.Error(), Effect: api.EffectOf(err)}
		if body.Effect == api.Unknown {
			body.Advice = failed.advice
		}
		_ = c.show(body, func() {}) // the failure matters more than one to print it
	}
	return err
}

// showReceipt ends a command that changes something.
func (c *cli) showReceipt(receipt api.Receipt, err error, advice string) error {
	if err != nil {
		return c.showFailure(orderError{err, advice})
	}
	return c.show(receipt, func() { c.say("%s", api.WithFlags(receipt.Message)) })
}

// adviceFor says how to repeat a cancel or resolve that was sent at sent, so that
// it spares whatever has come since.
func adviceFor(action *api.Action, sent time.Time, err error) string {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		sent = cmp.Or(refusal.RepeatWith.SeenAt, sent) // the sidecar's clock is the better one
	}
	return repeatWith("seen-at", stamp(cmp.Or(action.SeenAt, sent)))
}

// orders gives each of some commands the flag --reason.
func (c *cli) orders(commands ...*cobra.Command) []*cobra.Command {
	for _, cmd := range commands {
		cmd.Flags().StringVar(&c.reason, "reason", "", "say why, in `TEXT` that shardcar events shows")
	}
	return commands
}
