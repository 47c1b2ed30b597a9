package admin

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/schedule"
)

// A givenTime is a time in a request. Its value may depend on the job's zone.
type givenTime struct {
	name, text string
	local      bool
	into       *time.Time
}

// lostPlus finds an offset's plus sign that a query's decoding turned into a space.
var lostPlus = regexp.MustCompile(`(:\d\d(?:\.\d+)?) +(\d\d(?::?\d\d)?)$`)

// queryTime reads a time in the query, if it is there. Its value is set by settleTimes.
func (r *request) queryTime(name string, into *time.Time) {
	if text := r.text(name); text != "" {
		r.addTime(name, lostPlus.ReplaceAllString(text, "$1+$2"), into)
	}
}

func (r *request) addTime(name, text string, into *time.Time) {
	period, err := schedule.ParsePeriod(text, time.Now(), time.UTC)
	if err != nil {
		r.refuse("%s %.80q %v", name, text, err)
	}
	r.times = append(r.times, givenTime{name, text, period.Local, into})
}

// settleTimes checks the request, and gives its times their values. It asks for
// the job's zone only if one of them has no offset.
func (j jobs) settleTimes(ctx context.Context, r *request) error {
	if err := r.check(); err != nil {
		return err
	}
	zone, now := time.UTC, time.Now()
	if slices.ContainsFunc(r.times, func(t givenTime) bool { return t.local }) {
		status, err := j.backend.Job(ctx, r.job, api.ShardQuery{Page: api.Page{Limit: 1}})
		if err == nil {
			zone, err = api.ZoneOf(&status.JobSummary)
		}
		if err != nil {
			return api.UnsentError{Err: err}
		}
	}
	var from time.Time
	for _, t := range r.times {
		period, _ := schedule.ParsePeriod(t.text, now, zone) // addTime has checked it
		*t.into = period.First
		switch t.name {
		case "from":
			from = period.First
		case "to":
			*t.into = period.Last
			if period.Last.Before(from) {
				return api.Errorf(api.Invalid, "from (%v) is after to (%v)", job.At(from), job.At(period.Last))
			}
		}
	}
	return nil
}
