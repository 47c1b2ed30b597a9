package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/mattn/go-runewidth"
)

// Results go to standard output through this file alone, which escapes them: an
// app's error or a parameter must not be able to drive a terminal or forge a row.

// say prints a line. Only format may hold line breaks.
func (c *cli) say(format string, args ...string) {
	escaped := make([]any, len(args))
	for i, arg := range args {
		escaped[i] = escape(arg)
	}
	fmt.Fprintf(c.out, format+"\n", escaped...)
}

// warn keeps standard output clean for scripts.
func (c *cli) warn(text string) {
	if text != "" {
		fmt.Fprintln(c.errOut, "warning:", escape(text))
	}
}

// suggest prints the command to type next.
func (c *cli) suggest(purpose string, args ...string) {
	if end := slices.Index(args, "--"); c.addr != "" && end >= 0 {
		args = slices.Insert(args, end, "--addr", c.addr)
	} else if c.addr != "" {
		args = append(args, "--addr", c.addr)
	}
	c.say("\n%s:\n  shardcar %s", purpose, shellquote.Join(args...))
}

// show prints v with --json, and otherwise calls forPeople.
func (c *cli) show(v any, forPeople func()) error {
	if !c.json {
		forPeople()
		return nil
	}
	data, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return fmt.Errorf("encode the answer: %w", err)
	}
	// JSON itself escapes only the characters below the space.
	_, err = fmt.Fprintln(c.out, controlsButLines.ReplaceAllStringFunc(string(data), func(s string) string { return fmt.Sprintf(`\u%04x`, []rune(s)[0]) }))
	return err
}

// The characters that can drive a terminal, break a line or turn the text around.
const unsafeChars = `\x00-\x08\x0b-\x1f\x7f-\x9f\x{61c}\x{200e}\x{200f}\x{2028}-\x{202e}\x{2066}-\x{2069}`

var (
	controls         = regexp.MustCompile(`[\t\n` + unsafeChars + `]`)
	controlsButLines = regexp.MustCompile(`[` + unsafeChars + `]`)
)

func escape(text string) string { return controls.ReplaceAllStringFunc(text, goEscape) }

func escapeLines(text string) string { return controlsButLines.ReplaceAllStringFunc(text, goEscape) }

func goEscape(char string) string { return strings.Trim(strconv.QuoteToASCII(char), `"`) }

// A table is rows of cells.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func (t *table) addIfSet(label, value string) {
	if value != "" {
		t.add(label, value)
	}
}

// table aligns t, leaving out any column that has nothing below its first row.
func (c *cli) table(t table) {
	widths, used := make([]int, len(t[0])), make([]bool, len(t[0]))
	for i, row := range t {
		for j := range row {
			row[j] = escape(row[j])
			widths[j] = max(widths[j], runewidth.StringWidth(row[j])) // text/tabwriter takes 订单 for two columns, not four
			used[j] = used[j] || i > 0 && row[j] != ""
		}
	}
	var text strings.Builder
	for _, row := range t {
		var line strings.Builder
		for j, cell := range row {
			if used[j] {
				line.WriteString(runewidth.FillRight(cell, widths[j]+2))
			}
		}
		text.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	fmt.Fprint(c.out, text.String())
}

// Widths past which a cell is cut short. --json has it all.
const (
	narrowCell = 40
	wideCell   = 160
)

// clip keeps both ends of text, since the line of an error that matters is often its last.
func clip(text string, width int) string {
	if over := runewidth.StringWidth(text) - width; over > 0 {
		return runewidth.Truncate(text, width/2, "") + runewidth.TruncateLeft(text, over+width/2, "...")
	}
	return text
}

// stamp writes a time as --at takes it.
func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Truncate(time.Millisecond).Format(time.RFC3339Nano)
}

// roughly keeps the digits of d that a person reads.
func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return count(int(d.Round(day)/day), "day")
	case d.Round(time.Second) >= time.Hour:
		return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.Round(time.Minute).String())
	case d >= 10*time.Second:
		return d.Round(time.Second).String()
	case d >= time.Second:
		return d.Round(100 * time.Millisecond).String()
	}
	return max(d, 0).Round(time.Millisecond).String()
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// tally writes counts such as "6 succeeded, 2 failed", the largest first.
func tally[S ~string](counts map[S]int) string {
	states := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(states, func(a, b S) int { return counts[b] - counts[a] })
	var pieces []string
	for _, state := range states {
		if counts[state] > 0 {
			pieces = append(pieces, fmt.Sprint(counts[state], " ", state))
		}
	}
	return strings.Join(pieces, ", ")
}

func total[S comparable](counts map[S]int) (n int) {
	for _, each := range counts {
		n += each
	}
	return n
}

// join leaves out empty pieces.
func join(separator string, pieces ...string) string {
	return strings.Join(slices.DeleteFunc(pieces, func(piece string) bool { return piece == "" }), separator)
}

// textIf gives text if set is true, and otherwise "".
func textIf(set bool, text string) string {
	if set {
		return text
	}
	return ""
}

// prefixed puts prefix before text, unless text is empty.
func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}
