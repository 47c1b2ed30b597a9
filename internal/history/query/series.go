package query

import (
	"fmt"
	"time"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/schedule"
)

// A series is one fire, and the later fires of a schedule up to a limit. They
// are computed when asked for, so its length costs nothing.
type series struct {
	history.Period
	cron, zone string
	schedule   *schedule.Schedule // may be nil if From is To
}

// atOrAfter returns the oldest fire not before t, or zero.
func (s *series) atOrAfter(t job.Time) job.Time {
	if t <= s.From {
		return s.From
	}
	if t <= s.To {
		if next := job.At(s.schedule.Next(instant(t - 1))); next <= s.To {
			return next
		}
	}
	return 0
}

// atOrBefore returns the newest fire not after t, or zero.
func (s *series) atOrBefore(t job.Time) job.Time {
	if t = min(t, s.To); t < s.From {
		return 0
	}
	if t == s.From {
		return t
	}
	return max(s.From, job.At(s.schedule.Prev(instant(t+1))))
}

// instant differs from Time.UTC in that zero is the year 1970.
func instant(t job.Time) time.Time { return time.UnixMilli(int64(t)).UTC() }

// schedules parses each expression and zone once.
type schedules map[[2]string]*schedule.Schedule

func (c schedules) parse(cron, zone string) (*schedule.Schedule, error) {
	key := [2]string{cron, zone}
	if c[key] == nil {
		parsed, err := schedule.Parse(cron, zone)
		if err != nil {
			return nil, fmt.Errorf("a stored schedule cannot be read: %w", err)
		}
		c[key] = parsed
	}
	return c[key], nil
}

// ofEntry gives the fires that e covers.
func (c schedules) ofEntry(e *job.Entry) (s series, err error) {
	s = series{Period: history.FiresOf(e), cron: e.Cron, zone: e.TimeZone}
	if s.To > s.From {
		s.schedule, err = c.parse(e.Cron, e.TimeZone)
	}
	return s, err
}

// ofRevisions gives the fires that each revision has had by now. It leaves out a revision that has had none.
func (c schedules) ofRevisions(revisions []job.Revision, now job.Time) (all []source, err error) {
	for _, revision := range revisions {
		if revision.Cron == "" {
			continue
		}
		parsed, err := c.parse(revision.Cron, revision.TimeZone)
		if err != nil {
			return nil, err
		}
		fires := history.Period{From: job.At(parsed.Next(instant(max(revision.After, revision.StartAt-1)))), To: min(revision.Until, now)}
		if fires.From != 0 && fires.From <= fires.To {
			all = append(all, source{series: series{fires, revision.Cron, revision.TimeZone, parsed}, scheduled: revision.Shards})
		}
	}
	return all, nil
}

// expected gives the fires that the schedule has had, and those that requests still want.
func (c schedules) expected(j *Job) ([]source, error) {
	all, err := c.ofRevisions(j.Revisions, j.Now)
	if err != nil || len(j.Revisions) == 0 {
		return nil, err
	}
	for _, t := range j.Pending {
		fires, err := c.ofEntry(&job.Entry{Fire: t.Fire, Until: t.Until, Cron: t.Cron, TimeZone: t.TimeZone})
		if err != nil {
			return nil, err
		}
		if t.Count == 0 {
			t.Count = j.today().Shards
		}
		all = append(all, source{series: fires, asked: t.Count})
	}
	return all, nil
}
