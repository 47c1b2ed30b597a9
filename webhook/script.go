package webhook

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/supervisor"
)

func (c *Client) runScript(ctx context.Context, target *job.Target, call *job.Call, traceparent string) job.Answer {
	payload, err := newPayload(call, c.pid).encode()
	if err != nil {
		return job.Answer{Kind: job.Rejected, Text: err.Error()}
	}
	var printed output
	program, args := target.Command[0], append(slices.Clip(target.Command[1:]), string(payload))
	result, err := supervisor.Run(ctx, program, args, append(inheritedEnvironment(), "TRACEPARENT="+traceparent), &printed)
	if err != nil {
		return notStarted(ctx, program, err)
	}

	var answer job.Answer
	switch status := result.Status; {
	case status == nil, status.Signaled() && ctx.Err() != nil:
		answer = unanswered(ctx, call, "the script's supervisor was killed")
	case status.Signaled():
		answer = job.Answer{Kind: job.Retry, Text: "signal: " + status.Signal().String()}
	case status.ExitStatus() != 0:
		answer = job.Answer{Kind: job.Retry, Status: status.ExitStatus(), Text: fmt.Sprint("exit status ", status.ExitStatus())}
	default:
		answer = printed.answer("the script's output")
		if answer.Kind == job.Done && result.Leftovers {
			answer.Result = printed.text()
			answer.Text = withDetail("the script left processes running, which were killed", printed.text())
		}
		return answer
	}
	answer.Text = withDetail(answer.Text, printed.text())
	return answer
}

// inheritedEnvironment is the sidecar's environment without its own settings.
func inheritedEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "SHARDCAR_") })
}

// notStarted classifies a failed start. Only what Probe also notices may be
// NotSent, or the run would be tried for ever.
func notStarted(ctx context.Context, program string, err error) job.Answer {
	if ctx.Err() != nil {
		return job.Answer{Kind: job.NotSent, Text: "not started: " + context.Cause(ctx).Error()}
	}
	if missing := findProgram(program); missing != nil {
		return job.Answer{Kind: job.NotSent, Text: missing.Error()}
	}
	text := "start the script: " + err.Error()
	switch {
	case errors.Is(err, syscall.E2BIG):
		text += " (the payload is too long for one argument: shorten the parameters or the input)"
	case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ENOEXEC):
		text += " (check its #! line, and that its lines do not end in CRLF)"
	}
	return job.Answer{Kind: job.Rejected, Text: text}
}

// findProgram fails if program does not exist. It may yet be unable to run.
func findProgram(program string) error {
	if _, err := exec.LookPath(program); errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("find the script: %w", err)
	}
	return nil
}
