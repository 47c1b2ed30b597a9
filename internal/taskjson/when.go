package taskjson

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/schedule"
)

// maxAfter keeps sums of times far from overflow.
const maxAfter = 100 * 365 * 24 * time.Hour

// when reads the one of "at", "after" and "cron" that is given.
func (o object) when(r *job.TaskRequest) error {
	var given, empty string
	for _, name := range [...]string{"at", "after", "cron"} {
		switch {
		case !o.has(name):
		case isBlank(o[name]):
			empty = name
		case given != "":
			return fmt.Errorf(`%q and %q are both given, but a task has one kind of time: "at", "after" or "cron"`, given, name)
		default:
			given = name
		}
	}
	zone, err := o.word("timeZone")
	switch {
	case err != nil:
	case zone != "" && given != "cron":
		err = errors.New(`"timeZone" goes only with "cron"; "at" carries its own offset, as in "2027-01-15T02:00:00+01:00"`)
	case given == "at":
		r.At, err = parseAt(o["at"])
	case given == "after":
		var after time.Duration
		after, _, err = After(o["after"])
		r.After = job.Duration(after)
	case given == "cron":
		if r.Cron, err = o.word("cron"); err == nil {
			r.Cron, r.TimeZone, err = parseCron(r.Cron, zone)
		}
	case empty != "":
		// A timer whose time got lost must not go off at once.
		err = fmt.Errorf("%q is empty; leave it out to run the task now", empty)
	}
	return err
}

// isBlank reports whether value is a string with nothing but spaces or line breaks in it.
func isBlank(value json.RawMessage) bool {
	var text string
	return json.Unmarshal(value, &text) == nil && strings.TrimSpace(text) == ""
}

func parseAt(value json.RawMessage) (job.Time, error) {
	const example = `such as "2027-01-15T02:00:00Z" or "2027-01-15T03:00:00+01:00"`
	var text string
	_ = json.Unmarshal(value, &text) // what is no string is no time either
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		if at, err = schedule.ParseTime(text, time.UTC); err != nil {
			return 0, fmt.Errorf(`"at" must be a time %s, not %s`, example, excerpt(value))
		}
		if elsewhere, _ := schedule.ParseTime(text, time.FixedZone("", 3600)); !elsewhere.Equal(at) {
			return 0, fmt.Errorf(`"at" is %s, which has no offset and so could be in any zone; write it with one, %s`, excerpt(value), example)
		}
	}
	if at.Unix() < 0 || at.UTC().Year() > 9998 {
		return 0, fmt.Errorf(`"at" must be in the years 1970 to 9998, not %s`, excerpt(value))
	}
	return job.At(at.Add(time.Millisecond - 1)), nil // rounded up, since a task is never early
}

// After reads the value of an "after", in whole milliseconds. Null and "" are none.
func After(value json.RawMessage) (wait time.Duration, given bool, err error) {
	if isNull(value) {
		return 0, false, nil
	}
	var text string
	if err = json.Unmarshal(value, &text); err == nil {
		if text = strings.TrimSpace(text); text == "" {
			return 0, false, nil
		}
		wait, err = schedule.ParseDuration(text)
	}
	if err != nil || wait < 0 || wait > maxAfter {
		return 0, false, fmt.Errorf(`"after" must be a duration such as "10s", "1h30m" or "3d", from 0 to 100 years, not %s`, excerpt(value))
	}
	return (wait + time.Millisecond - 1).Truncate(time.Millisecond), true, nil
}

func parseCron(cron, zone string) (_, canonicalZone string, _ error) {
	if zone != "" {
		location, err := schedule.Zone(zone)
		if err != nil {
			return "", "", fmt.Errorf(`"timeZone": %w`, err)
		}
		canonicalZone = location.String()
	}
	s, err := schedule.ParseNew(cron, canonicalZone)
	if err != nil {
		return "", "", fmt.Errorf(`"cron": %w`, err)
	}
	if s.Next(time.Now()).IsZero() {
		return "", "", fmt.Errorf(`"cron" is %q, which never fires from now on`, cron)
	}
	return strings.Join(strings.Fields(cron), " "), canonicalZone, nil
}
