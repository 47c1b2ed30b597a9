// Package schedule turns a cron expression and a time zone into fire times.
// It also reads times and durations as people type them.
//
// An expression becomes a calendar, which is a set of wall-clock readings and
// knows nothing of zones. A zone then says at which instants those readings
// occur. Daylight saving is dealt with in that second step alone.
package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// maxLength is in bytes, and leaves room to list every value of every field.
const maxLength = 2048

// Fires fall between these Unix times: after the epoch, which callers use for
// "none", and within the years that RFC 3339 can write in any zone.
const (
	firstFire = 1
	lastFire  = 253402214399 // 9999-12-30T23:59:59Z
)

// A direction is the way a search runs through time.
type direction int

const (
	forward  direction = 1
	backward direction = -1
)

// A Schedule is a set of instants, all on whole seconds. It is immutable and
// safe for concurrent use.
type Schedule struct {
	interval int64 // seconds of an @every schedule, which uses neither calendar nor zone
	calendar calendar
	zone     zone
}

var _ cron.Schedule = (*Schedule)(nil)

// Parse reads a Unix expression (five fields), a Quartz expression (six or
// seven) or a descriptor such as @daily. The zone is as for Zone. An expression
// that is well formed but never fires, such as 30 February, is no error.
func Parse(expr, zone string) (*Schedule, error) {
	s, err := parse(expr)
	if err != nil {
		return nil, err
	}
	if s.zone.location, err = Zone(zone); err != nil {
		return nil, err
	}
	return s, nil
}

// ParseNew is Parse for an expression that is not stored yet. It also refuses
// "@every 1 30s", which Parse reads as 130 seconds because stored jobs and tasks may have it.
func ParseNew(expr, zone string) (*Schedule, error) {
	s, err := Parse(expr, zone)
	if err != nil || s.interval == 0 {
		return s, err
	}
	interval := strings.Join(strings.Fields(expr)[1:], " ")
	if _, err := ParseDuration(interval); err != nil {
		return nil, fmt.Errorf("@every %q: the interval has a space inside a number; give each number its unit, as in 1m 30s, or write @every %ds", interval, s.interval)
	}
	return s, nil
}

func parse(expr string) (*Schedule, error) {
	if len(expr) > maxLength {
		return nil, fmt.Errorf("the expression has %d bytes; the limit is %d", len(expr), maxLength)
	}
	words := strings.Fields(expr)
	switch {
	case len(words) == 0:
		return nil, errors.New(`the expression is empty; write one such as "0 2 * * *" or "@every 90s"`)
	case strings.Contains(strings.ToUpper(words[0]), "TZ="):
		return nil, fmt.Errorf("%q: the time zone is a setting of its own, not part of the expression", words[0])
	case strings.HasPrefix(words[0], "@"):
		return parseDescriptor(words)
	case len(words) == 5:
		return parseUnix(words)
	case len(words) == 6 || len(words) == 7:
		return parseQuartz(words)
	}
	return nil, fmt.Errorf("the expression needs 5 fields (minute, hour, day of month, month, day of week), "+
		"or Quartz's 6 or 7 (second first, year last), but has %d", len(words))
}

// Next returns the first fire strictly after t, in t's location, or the zero
// time if there is none.
func (s *Schedule) Next(t time.Time) time.Time {
	if t.Unix() >= lastFire {
		return time.Time{}
	}
	return s.fire(max(t.Unix()+1, firstFire), forward, t.Location())
}

// Prev returns the newest fire strictly before t, in t's location, or the zero
// time if there is none. It costs as much as Next.
func (s *Schedule) Prev(t time.Time) time.Time {
	from := t.Add(-time.Nanosecond).Unix()
	if from < firstFire {
		return time.Time{}
	}
	return s.fire(min(from, lastFire), backward, t.Location())
}

// DiffersIn reports whether s would have other fires in location, during the year after t.
func (s *Schedule) DiffersIn(location *time.Location, t time.Time) bool {
	// A year can hold millions of fires, so this compares samples. Their distance
	// shares no factor with a day, so they fall on ever different minutes of it.
	const step = 7*time.Hour + 7*time.Minute
	other := *s
	other.zone.location = location
	for end := t.AddDate(1, 0, 1); t.Before(end); t = t.Add(step) {
		if !s.Next(t).Equal(other.Next(t)) {
			return true
		}
	}
	return false
}

func (s *Schedule) fire(from int64, dir direction, in *time.Location) time.Time {
	at, ok := s.seek(from, dir)
	if !ok || at < firstFire || at > lastFire {
		return time.Time{}
	}
	return time.Unix(at, 0).In(in)
}

// seek finds the fire nearest to the Unix time from, which itself counts.
func (s *Schedule) seek(from int64, dir direction) (int64, bool) {
	switch {
	case s.interval > 0:
		if dir == forward {
			from += s.interval - 1
		}
		return from - from%s.interval, true
	case s.calendar.hours == everyHour:
		return s.seekElapsed(from, dir)
	default:
		return s.seekOnce(from, dir)
	}
}

// seekOnce fires each reading of the calendar at the instant when the clock
// first reaches it. That is the first of two in an overlap, and the end of a gap.
func (s *Schedule) seekOnce(from int64, dir direction) (int64, bool) {
	var reading int64
	if dir == forward {
		reading = s.zone.highestReading(from-1) + 1
	} else {
		reading = s.zone.highestReading(from)
	}
	reading, ok := s.calendar.seek(reading, dir)
	if !ok {
		return 0, false
	}
	return s.zone.firstReaches(reading), true
}

// seekElapsed fires whenever the clock shows a reading of the calendar: twice
// in an overlap, and not at all in a gap.
func (s *Schedule) seekElapsed(from int64, dir direction) (int64, bool) {
	sign := int64(dir)
	for {
		offset := s.zone.offset(from)
		reading, ok := s.calendar.seek(from+offset, dir)
		edge, changes := s.zone.steadyUntil(from, from+sign*day)
		switch {
		case ok && (edge-(reading-offset))*sign > 0:
			return reading - offset, true
		case changes:
			from = edge
		case !ok:
			return 0, false
		default:
			// No change further off can bring back a reading behind from, so go
			// straight to a day short of the one that was found.
			from = sign * max(sign*edge, sign*reading-day)
		}
	}
}
