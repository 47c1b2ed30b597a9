package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/width"

	"github.com/shardcar/shardcar/internal/schedule"
)

// maxDuration keeps every sum and doubling of durations far from overflow.
const maxDuration = 10 * 365 * 24 * time.Hour

// parseDuration takes zero, for "off", only if least is zero.
func parseDuration(text string, least, most time.Duration) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	d, err := schedule.ParseDuration(width.Fold.String(text))
	switch {
	case err != nil:
		return 0, errors.New("must be a duration with a unit (ms, s, m, h, d or w), such as 30s, 1h30m or 7d")
	case d < least || d > most:
		return 0, fmt.Errorf("must be from %s to %s", formatDuration(least), formatDuration(most))
	case d > 0 && d < time.Millisecond:
		return 0, errors.New("must be 0, or at least 1ms")
	}
	return d, nil
}

// formatDuration writes 1h where Go writes 1h0m0s.
func formatDuration(d time.Duration) string {
	if d == 0 {
		return "0"
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

func parseInt(text string, least, most int) (int, error) {
	n, err := strconv.Atoi(width.Fold.String(text))
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("must be a whole number from %d to %s", least, thousands(most))
	}
	return n, nil
}

func thousands(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", thousands(n/1000), n%1000)
}

// word gives the one spelling of a choice or a boolean.
func word(text string) string {
	switch text = strings.ToLower(width.Fold.String(text)); text {
	case "yes", "on", "1":
		return "true"
	case "no", "off", "0":
		return "false"
	}
	return strings.ReplaceAll(text, "-", "_")
}

func parseChoice[S ~string](text string, choices ...S) (S, error) {
	if choice := S(word(text)); choice == "" || slices.Contains(choices, choice) {
		return choice, nil
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	last := len(names) - 1
	return "", fmt.Errorf("must be %s or %s", strings.Join(names[:last], ", "), names[last])
}

func parseBool(text string) (bool, error) {
	choice, err := parseChoice(text, "true", "false")
	return choice == "true", err
}

// A pair is a member of a JSON object, or of an array under its index.
type pair struct{ key, text string }

// parsePairs reads a JSON array or object in order, keeping a key that comes
// twice. A string gives its text, null gives none, and all else gives its JSON.
func parsePairs(text string) ([]pair, error) {
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		// The library's message would quote a piece of what may be a secret.
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("is not valid JSON, at byte %d", syntax.Offset)
		}
		return nil, errors.New("is not valid JSON")
	}
	// The text is valid, so nothing below can fail.
	decoder := json.NewDecoder(strings.NewReader(text))
	opening, _ := decoder.Token()
	var pairs []pair
	for decoder.More() {
		p := pair{key: strconv.Itoa(len(pairs))}
		if opening == json.Delim('{') {
			key, _ := decoder.Token()
			p.key, _ = key.(string)
		}
		var raw json.RawMessage
		_ = decoder.Decode(&raw)
		if json.Unmarshal(raw, &p.text) != nil {
			var compact bytes.Buffer
			_ = json.Compact(&compact, raw)
			p.text = compact.String()
		}
		pairs = append(pairs, p)
	}
	return pairs, nil
}

// parseList reads a JSON array, and leaves any other text to split.
func parseList(text string, split func(string) ([]string, error)) ([]string, error) {
	if !strings.HasPrefix(text, "[") {
		return split(text)
	}
	pairs, err := parsePairs(text)
	var items []string
	for _, p := range pairs {
		items = append(items, p.text)
	}
	return items, err
}

// fields splits at spaces, commas and semicolons, also those of Chinese and Japanese.
func fields(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",;，、；", r) })
}

// toJSON leaves <, > and & as they are.
func toJSON(v any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // plain data: cannot fail
	return strings.TrimSuffix(text.String(), "\n")
}

// field makes a row's parse from a parser and the place for its result.
func field[T, V any](parse func(string) (V, error), place func(*T) *V) func(*T, string) error {
	return func(into *T, text string) error {
		v, err := parse(text)
		if err == nil {
			*place(into) = v
		}
		return err
	}
}

// optional lets parse go without a value.
func optional[V any](parse func(string) (V, error)) func(string) (V, error) {
	return func(text string) (none V, _ error) {
		if text == "" {
			return none, nil
		}
		return parse(text)
	}
}

// checked makes a parser that keeps the text, if there is none or check passes it.
func checked(check func(string) error) func(string) (string, error) {
	return optional(func(text string) (string, error) { return text, check(text) })
}

// oneLine makes a parser for a line of at most limit bytes.
func oneLine(limit int) func(string) (string, error) {
	return func(text string) (string, error) {
		if len(text) > limit || strings.ContainsFunc(text, unicode.IsControl) {
			return "", fmt.Errorf("must be one line of at most %d bytes", limit)
		}
		return text, nil
	}
}

func anyText(text string) (string, error) { return text, nil }

func anyDuration(text string) (time.Duration, error) { return parseDuration(text, 0, maxDuration) }

func oneOf[S ~string](choices ...S) func(string) (S, error) {
	return func(text string) (S, error) { return parseChoice(text, choices...) }
}
