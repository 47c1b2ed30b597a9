package webhook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardcar/shardcar/internal/job"
)

// ReadReport reads what the app posted to its callback URL under verb:
// heartbeat, complete or fail. backoff gives the wait before a retry. An error
// is a message for the app's author. The answer's Text is bounded, and holds
// neither the callback URL's secret nor any of target's, which may be nil.
// A complete report may ask for another step as a reply does, and otherwise has a Result.
func ReadReport(verb string, body []byte, backoff job.Backoff, target *job.Target, secret string) (job.Answer, error) {
	answer, err := parseReport(verb, bytes.TrimSpace(withoutBOM(body)), backoff)
	return publishable(answer, cmp.Or(target, &job.Target{}), secret, true), err
}

func parseReport(verb string, body []byte, backoff job.Backoff) (job.Answer, error) {
	switch verb {
	case "heartbeat":
		return parseHeartbeat(body)
	case "complete":
		return parseComplete(body)
	case "fail":
		return parseFail(body, backoff)
	}
	return job.Answer{}, fmt.Errorf("%.40q is not a report: use heartbeat, complete or fail", verb)
}

func parseHeartbeat(body []byte) (job.Answer, error) {
	fields, err := parseFields(body, "checkpoint")
	if err != nil {
		return job.Answer{}, err
	}
	return withCheckpoint(job.Answer{Kind: job.Heartbeat}, fields["checkpoint"])
}

func parseComplete(body []byte) (job.Answer, error) {
	fields, err := parseFields(body, "result")
	if err != nil { // "continue" may be the unknown field
		if step := outputOf(body).answer("the report"); step.Kind != job.Done {
			step.Text = cmp.Or(step.Text, "the report asks for another step")
			return step, nil
		}
		return job.Answer{}, err
	}
	answer := job.Answer{Kind: job.Done}
	if result := fields["result"]; result != nil && string(result) != "null" {
		answer.Result = compact(result)
		if json.Unmarshal(result, &answer.Text) != nil {
			answer.Text = string(answer.Result)
		}
	}
	if outputOf([]byte(answer.Text)).asksToContinue() {
		return job.Answer{Kind: job.Rejected, Text: `the report asks to continue, but inside "result"; send the step itself as the body: ` + answer.Text}, nil
	}
	return answer, nil
}

func parseFail(body []byte, backoff job.Backoff) (job.Answer, error) {
	fields, err := parseFields(body, "error", "retry", "checkpoint")
	if err != nil {
		return job.Answer{}, err
	}
	text, retry := "", true
	if value := fields["error"]; value != nil && json.Unmarshal(value, &text) != nil {
		return job.Answer{}, fmt.Errorf(`"error" must be a string, not %.40s`, compact(value))
	}
	if value := fields["retry"]; value != nil && json.Unmarshal(value, &retry) != nil {
		return job.Answer{}, fmt.Errorf(`"retry" must be true or false, not %.40s`, compact(value))
	}
	answer := job.Answer{Kind: job.Rejected, Text: cmp.Or(strings.TrimSpace(text), "the app reported a failure")}
	if retry {
		answer.Kind, answer.Wait = job.Retry, jitteredWait(backoff, 0)
	}
	return withCheckpoint(answer, fields["checkpoint"])
}

// parseFields reads a JSON object that has no fields but the known ones, since
// a misspelt "checkpoint" or "retry" must not pass unnoticed.
func parseFields(body []byte, known ...string) (map[string]json.RawMessage, error) {
	if len(body) == 0 {
		return nil, nil
	}
	if !isObject(body) {
		return nil, fmt.Errorf(`the body must be empty or a JSON object, such as {%q: ...}`, known[0])
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(body, &fields); err != nil {
		return nil, fmt.Errorf("the body is not valid JSON: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf(`unknown field %.40q: this report takes "%s"`, name, strings.Join(known, `", "`))
		}
	}
	return fields, nil
}
