package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/shardcar/shardcar/internal/job"
)

const maxRate = 100_000 // calls in a second

var errRate = errors.New("must be calls and a period, such as 5/s, 100/1m or 1000/h")

func parseRate(text string) (job.Rate, error) {
	calls, period, _ := strings.Cut(strings.ToLower(text), "/")
	calls, period = strings.TrimSpace(calls), strings.TrimSpace(period)
	n, err := parseInt(calls, 1, 1_000_000_000)
	if err != nil || period == "" {
		return job.Rate{}, errRate
	}
	switch period {
	case "s", "sec", "second", "m", "min", "minute", "h", "hr", "hour", "d", "day":
		period = "1" + period[:1]
	}
	per, err := parseDuration(period, time.Second, maxDuration)
	switch {
	case err != nil:
		return job.Rate{}, fmt.Errorf("%w, and the period must be at least 1s", errRate)
	case float64(n)/per.Seconds() > maxRate:
		return job.Rate{}, errors.New("is over the limit of " + thousands(maxRate) + " calls a second")
	}
	return job.Rate{Calls: n, Per: job.Duration(per)}, nil
}

func formatRate(r job.Rate) string {
	if r.Calls == 0 {
		return ""
	}
	return strconv.Itoa(r.Calls) + "/" + formatDuration(r.Per.D())
}

func parseClusterConcurrency(text string) (int, error) { return parseInt(text, 1, job.MaxShards) }

// checkPlacement refuses one half of the app's own strategy without the other.
func (d *draft) checkPlacement(src *source, r *report) {
	switch {
	case !src.valid("strategy", "assign_path") || d.Tasks:
	case d.Strategy == job.App && d.assignPath == "":
		r.refuse(src.at("strategy"), "needs %s, where the app deals the shards", src.spell("assign_path"))
	case d.Strategy != job.App && d.assignPath != "":
		r.refuse(src.at("assign_path"), "is only called with %s=app", src.spell("strategy"))
	}
}
