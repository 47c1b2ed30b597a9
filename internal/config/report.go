package config

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/shardcar/shardcar/internal/clip"
)

// A source is the settings of the process, or of one job, as they were typed.
type source struct {
	values map[string]*value // by key; one that is empty is left out
	prefix string            // of its variables; empty in a jobs file or an edit
	place  string            // "jobs.yaml:3: " in a jobs file
}

func newSource(prefix, place string) *source {
	return &source{values: map[string]*value{}, prefix: prefix, place: place}
}

// spell names key as this source's author would.
func (s *source) spell(key string) string {
	if s.prefix == "" {
		return key
	}
	return s.prefix + strings.ToUpper(key)
}

func (s *source) has(key string) bool { return s.values[key] != nil }

// valid reports whether none of keys was refused. A rule that spans settings
// asks first, so that one mistake makes one problem.
func (s *source) valid(keys ...string) bool {
	for _, key := range keys {
		if s.has(key) && s.values[key].bad {
			return false
		}
	}
	return true
}

// at returns key's value, or something to blame for its absence.
func (s *source) at(key string) *value {
	if s.has(key) {
		return s.values[key]
	}
	return &value{where: s.place + s.spell(key), hidden: true}
}

// A value is one setting as it was typed.
type value struct {
	where  string // the variable, or the file, line and key
	text   string
	hidden bool
	bad    bool // was refused
}

func (v *value) String() string {
	if v.hidden {
		return v.where
	}
	return v.where + "=" + quote(v.text)
}

// quote makes users' text short and safe for a terminal.
func quote(text string) string { return strconv.Quote(clip.Middle(text, 200)) }

// A report gathers everything that is wrong, so that one start shows it all.
type report struct {
	problems []string
	warnings []string
	files    *files // that the settings are read from
}

// maxProblems is where a report stops growing, so that a file full of mistakes is refused quickly.
const maxProblems = 100

func (r *report) full() bool { return len(r.problems) >= maxProblems }

func (r *report) refuse(v *value, format string, args ...any) {
	v.bad = true
	if !r.full() {
		r.problems = append(r.problems, v.String()+": "+fmt.Sprintf(format, args...))
	}
}

func (r *report) warn(v *value, format string, args ...any) {
	r.warnings = append(r.warnings, v.String()+": "+fmt.Sprintf(format, args...))
}

// err includes the warnings, since a misspelt name is often a problem's cause.
func (r *report) err() error {
	if len(r.problems) == 0 {
		return nil
	}
	text := r.problems[0]
	if len(r.problems) > 1 {
		text = fmt.Sprintf("%d problems in the settings:\n  %s", len(r.problems), strings.Join(r.problems, "\n  "))
	}
	if r.full() {
		text += "\n  There may be more."
	}
	for _, warning := range r.warnings[:min(len(r.warnings), maxProblems)] {
		text += "\n  warning: " + warning
	}
	return errors.New(text)
}

// nearest returns the key that a person who typed this most likely meant.
func nearest(typed string, keys []string) (best string) {
	typed = strings.ToLower(fmt.Sprintf("%.64s", typed))
	least, meant := math.MaxInt, synonym(typed)
	for _, key := range keys {
		distance := 2 * levenshtein.ComputeDistance(typed, key)
		switch {
		case meant == key:
			distance = 1
		case strings.Contains("_"+typed+"_", "_"+key+"_"): // as in API_TOKEN
			distance = min(distance, 5)
		}
		if distance < least {
			best, least = key, distance
		}
	}
	return best
}

// synonym knows what other schedulers call a setting.
func synonym(key string) string {
	switch strings.NewReplacer("_", "", "-", "").Replace(key) {
	case "schedule":
		return "cron"
	case "tz", "zone", "timezone":
		return "time_zone"
	case "shardingtotalcount", "shardcount", "count":
		return "shards"
	case "shardingitemparameters":
		return "shard_parameters"
	case "retries", "maxretries":
		return "max_attempts"
	case "cmd", "script":
		return "command"
	case "zk", "zookeeper", "zkhosts", "zookeeperservers", "serverlists":
		return "zk_servers"
	case "dsn", "postgres", "postgresurl", "postgresqldsn", "pgdsn", "databaseurl":
		return "postgres_dsn"
	case "port":
		return "listen"
	}
	return ""
}
