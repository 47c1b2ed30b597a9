package taskjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/shardcar/shardcar/internal/clip"
)

// maxNesting leaves room for what is stored and sent around an input: encoding/json reads 10,000 levels.
const maxNesting = 9_000

// An object is the fields of a JSON object.
type object map[string]json.RawMessage

// readBody takes an empty body for an empty object.
func readBody(body []byte) (object, error) {
	if body = bytes.TrimSpace(body); len(body) == 0 {
		return nil, nil
	}
	if err := checkUTF8("the body", body); err != nil {
		return nil, err
	}
	return readObject("the body", body)
}

func readObject(what string, data []byte) (fields object, err error) {
	if !bytes.HasPrefix(data, []byte("{")) {
		return nil, fmt.Errorf("%s must be a JSON object, not %s", what, excerpt(data))
	}
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, fmt.Errorf("%s is not valid JSON: %w", what, err)
	}
	return fields, nil
}

func checkUTF8(what string, data []byte) error {
	if !utf8.Valid(data) {
		return fmt.Errorf("%s must be UTF-8 text", what)
	}
	return nil
}

// only refuses fields other than the known ones. It first gives those that
// differ only in letter case their known spelling, as the other routes do.
func (o object) only(what string, known ...string) error {
	var others []string
	for name := range o {
		if !slices.Contains(known, name) {
			others = append(others, name)
		}
	}
	slices.Sort(others)
	for _, name := range others {
		i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, name) })
		if i < 0 {
			return fmt.Errorf(`unknown field %.40q: %s takes "%s"`, name, what, strings.Join(known, `", "`))
		}
		if o[known[i]] != nil {
			return fmt.Errorf("%q is given twice", known[i])
		}
		o[known[i]] = o[name]
	}
	return nil
}

func isNull(value json.RawMessage) bool { return value == nil || string(value) == "null" }

func (o object) has(name string) bool { return !isNull(o[name]) }

// text gives a string exactly as it was sent.
func (o object) text(name string, limit int) (text string, err error) {
	switch value := o[name]; {
	case isNull(value):
	case json.Unmarshal(value, &text) != nil:
		return "", fmt.Errorf("%q must be a string, in quotes, not %s", name, excerpt(value))
	case len(text) > limit:
		return "", TooLargeError(fmt.Sprintf("%q has %d bytes, and the limit is %d", name, len(text), limit))
	case hasHalfCharacter(text, value):
		return "", fmt.Errorf("%q holds half of a UTF-16 surrogate pair, which is no character", name)
	}
	return text, nil
}

// hasHalfCharacter reports whether decoding replaced something by U+FFFD, which could make two keys one.
func hasHalfCharacter(text string, value json.RawMessage) bool {
	n := strings.Count(text, "\ufffd")
	return n > 0 && n > bytes.Count(value, []byte("\ufffd"))+bytes.Count(bytes.ToLower(value), []byte(`\ufffd`))
}

// word gives a string in which the spaces at the ends mean nothing.
func (o object) word(name string) (string, error) {
	const limit = 4 << 10
	text, err := o.text(name, limit)
	return strings.TrimSpace(text), err
}

// input gives "input" without the spaces between its tokens, and otherwise as it was sent.
func (o object) input(limit int) (json.RawMessage, error) {
	if !o.has("input") {
		return nil, nil
	}
	compact := bytes.NewBuffer(make([]byte, 0, len(o["input"])))
	_ = json.Compact(compact, o["input"]) // it came out of a parsed document
	switch input := compact.Bytes(); {
	case len(input) > limit:
		return nil, TooLargeError(fmt.Sprintf(`"input" has %d bytes, and the limit is %d (%d KiB); store the data elsewhere, and send its address`,
			len(input), limit, limit>>10))
	case len(input) > 2*maxNesting && nesting(input) > maxNesting:
		return nil, TooLargeError(`"input" is nested more than 9,000 levels deep`)
	default:
		return input, nil
	}
}

// nesting gives the depth of valid JSON.
func nesting(data []byte) (deepest int) {
	depth, inString := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '[' || c == '{':
			depth++
			deepest = max(deepest, depth)
		case c == ']' || c == '}':
			depth--
		}
	}
	return deepest
}

// excerpt quotes a value in a message.
func excerpt(value []byte) string { return clip.Middle(string(value), 60) }
