package webhook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/taskjson"
)

// The one rule for "continue": an output that appears to ask for another step
// either does so properly or fails the run. Any other output is a success.

// continuePattern matches a key "continue" that is set to some kind of yes, in
// any notation: JSON inside other text, JSON in a string, a Python repr, PHP's
// print_r, YAML, XML or a form. In prose, the word follows another word.
var continuePattern = regexp.MustCompile(`(?i)` +
	`(?:` + quotePattern + `|[\n{\[(<,&:\x{feff}]\s*)continue` +
	`(?:` + quotePattern + `|\])*\s*(?:=>|=&gt;|[:=>])\s*` +
	`(?:` + quotePattern + `|bool\()?(?:true|yes|y|on|[1-9]\d*)\W`)

const quotePattern = `\\*(?:["']|&quot;|&#\w+;|\\u0022)`

// noPattern matches the JSON values of "continue" that clearly ask for nothing.
var noPattern = regexp.MustCompile(`(?i)^(?:"?(?:false|no|off|null|0|)"?|\[\s*\]|\{\s*\})$`)

// mentionsContinue is a quick test that spares most outputs the pattern and the JSON parser.
func mentionsContinue(text []byte) bool {
	return bytes.Contains(text, []byte("ontinue")) || bytes.Contains(text, []byte("ONTINUE"))
}

func setsContinue(text []byte) bool { return mentionsContinue(text) && continuePattern.Match(text) }

// stepFields are the fields of a reply that asks for another step.
type stepFields struct{ Continue, Checkpoint, After, Spawn, Await json.RawMessage }

// spawnPattern finds children in an output that is too long to parse.
var spawnPattern = regexp.MustCompile(`"spawn"\s*:\s*\[\s*\{`)

// answer classifies the output of a call that ended well. It is a success, unless it appears to ask for another step.
func (o *output) answer(what string) job.Answer {
	if !o.asksToContinue() {
		return job.Answer{Kind: job.Done, Text: string(o.text())}
	}
	step, err := o.nextStep()
	if err != nil {
		return job.Answer{Kind: job.Rejected, Text: withDetail(what+" asks to continue, but "+err.Error(), o.text())}
	}
	return step
}

// asksToContinue reports whether the output appears to ask for another step.
// If it is a JSON object with a "continue", children or a wait of its own, those fields decide.
func (o *output) asksToContinue() bool {
	switch text := o.text(); {
	case !isObject(text):
	case !o.whole():
		if spawnPattern.Match(text) {
			return true
		}
	case mentionsContinue(text) || mentionsWorkflow(text):
		var fields stepFields
		if json.Unmarshal(text, &fields) == nil && (fields.Continue != nil || fields.needsStep()) {
			return !noPattern.Match(fields.Continue) || fields.needsStep()
		}
	}
	// Write could not yet match a value at the very end.
	return o.found || setsContinue(append(o.recent, '\n'))
}

func mentionsWorkflow(text []byte) bool {
	return bytes.Contains(text, []byte(`pawn"`)) || bytes.Contains(text, []byte(`wait"`))
}

// needsStep reports whether the fields ask for children or a wait, which a plain success would drop.
func (f *stepFields) needsStep() bool {
	return !noPattern.Match(f.Spawn) && (f.Spawn[0] == '[' || f.Spawn[0] == '{') || !noPattern.Match(f.Await) && f.Await[0] == '"'
}

// nextStep reads an output that asks to continue.
func (o *output) nextStep() (job.Answer, error) {
	if !o.whole() {
		return job.Answer{}, fmt.Errorf("it is longer than %d MiB; a checkpoint may take %d KiB, and children can be spawned over several steps",
			maxKept>>20, job.MaxCheckpoint>>10)
	}
	var fields stepFields
	err := json.Unmarshal(o.text(), &fields)
	if _, invalid := errors.AsType[*json.SyntaxError](err); invalid {
		return job.Answer{}, fmt.Errorf("it is not valid JSON (%w)", err)
	}
	switch {
	case noPattern.Match(fields.Continue) && fields.needsStep():
		return job.Answer{}, errors.New(`"spawn" and "await" need "continue": true beside them`)
	case fields.Continue == nil:
		return job.Answer{}, errors.New(`"continue" must be a field of the outermost JSON object`)
	case string(fields.Continue) != "true":
		return job.Answer{}, fmt.Errorf(`"continue" must be true or false, not %s`, fields.Continue)
	}
	step := job.Answer{Kind: job.Continue}
	if step.Wait, step.Deadline, err = taskjson.After(fields.After); err != nil {
		return job.Answer{}, err
	}
	if step.Await, err = parseAwait(fields.Await); err != nil {
		return job.Answer{}, err
	}
	if step.Spawn, err = taskjson.Spawns(fields.Spawn); err != nil {
		return job.Answer{}, err
	}
	step.Deadline = step.Deadline && step.Await != ""
	return withCheckpoint(step, fields.Checkpoint)
}

func isObject(text []byte) bool { return bytes.HasPrefix(text, []byte("{")) }

func parseAwait(value json.RawMessage) (job.Await, error) {
	var text string
	if value == nil || json.Unmarshal(value, &text) == nil {
		switch await := job.Await(strings.ToLower(strings.TrimSpace(text))); await {
		case "", job.AwaitChildren, job.AwaitSignal:
			return await, nil
		}
	}
	return "", fmt.Errorf(`"await" must be "children" or "signal", not %.40s`, value)
}

// ErrTooLarge is the error for a checkpoint over [job.MaxCheckpoint].
var ErrTooLarge = errors.New("the checkpoint is too large")

// withCheckpoint adds a checkpoint, as it is stored, to answer. Nil stays nil.
func withCheckpoint(answer job.Answer, checkpoint json.RawMessage) (job.Answer, error) {
	if checkpoint == nil {
		return answer, nil
	}
	answer.Checkpoint = compact(checkpoint)
	switch {
	case len(answer.Checkpoint) > job.MaxCheckpoint:
		return job.Answer{}, fmt.Errorf("%w: %d bytes, and the limit is %d (%d KiB)", ErrTooLarge, len(answer.Checkpoint), job.MaxCheckpoint, job.MaxCheckpoint>>10)
	case !utf8.Valid(answer.Checkpoint):
		return job.Answer{}, errors.New("the checkpoint is not valid UTF-8")
	}
	return answer, nil
}

func compact(value json.RawMessage) json.RawMessage {
	var out bytes.Buffer
	_ = json.Compact(&out, value) // it came out of a parsed document
	return out.Bytes()
}
