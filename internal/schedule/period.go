package schedule

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/xhit/go-str2duration/v2"
	"golang.org/x/text/unicode/norm"
)

// A Period is the time that a person's text names, with both ends included.
// First and Last differ only for a whole day.
type Period struct {
	First, Last time.Time
	// Local is set if the text had no offset, so that the result depends on the zone.
	Local bool
}

var (
	dateAndClock = regexp.MustCompile(`^(.*?)(?:[T ] *(\d\d?:\d\d.*))?$`)
	dateParts    = regexp.MustCompile(`(\d+)(?:ST|ND|RD|TH)\b|\d+|[A-Z]+`)
	dateSpelling = regexp.MustCompile(`^[\dA-Z][-\dA-Z ,./年月日]*$`)

	errNoTime = errors.New("must be a time such as 2027-01-15T02:00:00Z, 2027-01-15 02:00 or 2027-01-15")
)

// ParsePeriod reads a time, a date, today, yesterday, now, or a duration ago.
// Without an offset a time or a date is in location. A time that the clock there
// skips or repeats is the instant at which a schedule would fire for it.
func ParsePeriod(text string, now time.Time, location *time.Location) (Period, error) {
	text = normalise(text)
	if ago, ok := parseAgo(strings.ToLower(text)); ok {
		at := now.Add(-ago).UTC().Truncate(time.Millisecond)
		return Period{First: at, Last: at}, nil
	}
	if back := slices.Index([]string{"TODAY", "YESTERDAY"}, text); back >= 0 {
		year, month, date := now.In(location).Date()
		text = time.Date(year, month, date-back, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
	}
	period, err := parseAbsolute(text, location)
	if errors.Is(err, errNoTime) {
		err = fmt.Errorf("%w, or a duration ago such as 24h or 7d", err)
	}
	return period, err
}

// ParseTime is ParsePeriod for text that must mean the same whenever it is read.
// A date gives the start of that day.
func ParseTime(text string, location *time.Location) (time.Time, error) {
	period, err := parseAbsolute(normalise(text), location)
	return period.First, err
}

func normalise(text string) string { return strings.ToUpper(strings.TrimSpace(norm.NFKC.String(text))) }

func parseAbsolute(text string, location *time.Location) (Period, error) {
	parts := dateAndClock.FindStringSubmatch(text)
	if parts == nil {
		return Period{}, errNoTime
	}
	date, err := parseDate(parts[1])
	if err != nil {
		return Period{}, err
	}
	instant := func(reading time.Time) time.Time {
		return time.Unix(zone{location}.firstReaches(reading.Unix()), int64(reading.Nanosecond())).UTC()
	}
	if parts[2] == "" {
		return Period{instant(date), instant(date.AddDate(0, 0, 1)).Add(-time.Millisecond), true}, nil
	}
	clock := strings.NewReplacer(" ", "", "UTC+", "+", "UTC-", "-", "GMT+", "+", "GMT-", "-", "UTC", "Z", "GMT", "Z").Replace(parts[2])
	for _, layout := range []string{"15:04:05", "15:04", "3:04:05PM", "3:04PM"} {
		for _, offset := range []string{"", "Z07:00", "Z0700", "Z07"} {
			at, err := time.Parse(time.DateOnly+" "+layout+offset, date.Format(time.DateOnly)+" "+clock)
			if err != nil {
				continue
			}
			if offset == "" {
				at = instant(at)
			}
			return Period{at.UTC(), at.UTC(), offset == ""}, nil
		}
	}
	return Period{}, errNoTime
}

// besideUnit matches the spaces in "1h 30m" and "30 s", but not the one in "1 30s".
var besideUnit = regexp.MustCompile(`\s*(\pL+)\s*`)

// ParseDuration reads a duration such as 90s, 1h 30m or 7D. It may be negative.
func ParseDuration(text string) (time.Duration, error) {
	if strings.ContainsFunc(text, unicode.IsSpace) {
		text = besideUnit.ReplaceAllString(text, "$1")
	}
	return str2duration.ParseDuration(strings.ToLower(text))
}

func parseAgo(text string) (time.Duration, bool) {
	text = strings.TrimPrefix(strings.TrimSuffix(text, " ago"), "-")
	ago, err := ParseDuration(text)
	return ago, text == "now" || err == nil && ago >= 0 && !strings.HasPrefix(text, "+")
}

// parseDate tries every order in which people write a date, and takes it only if
// all the orders that fit give the same day.
func parseDate(text string) (time.Time, error) {
	var words []string
	for _, match := range dateParts.FindAllStringSubmatch(text, -1) {
		if match[1] != "" {
			match[0] = match[1] // 20TH is 20
		}
		words = append(words, match[0])
	}
	var readings []time.Time
	for _, layout := range []string{
		"2006 1 2", "20060102", "2 1 2006", "1 2 2006",
		"2006 Jan 2", "2 Jan 2006", "Jan 2 2006", "2006 January 2", "2 January 2006", "January 2 2006",
	} {
		if date, err := time.Parse(layout, strings.Join(words, " ")); err == nil && !slices.ContainsFunc(readings, date.Equal) {
			readings = append(readings, date)
		}
	}
	switch {
	case len(readings) == 0 || !dateSpelling.MatchString(text):
		return time.Time{}, errNoTime
	case len(readings) > 1:
		return time.Time{}, fmt.Errorf("could be %s or %s; write the one that you mean", readings[0].Format(time.DateOnly), readings[1].Format(time.DateOnly))
	case readings[0].Year() < 1970 || readings[0].Year() > 9998:
		return time.Time{}, errors.New("must be in the years 1970 to 9998")
	}
	return readings[0], nil
}
