package config

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/schedule"
)

// Edit returns def, the definition of the job called name, with settings
// applied. Their keys are the jobs file's, in any case, and an empty value
// restores the default. The result shares no memory with def.
func Edit(name string, def job.Definition, settings map[string]string) (job.Definition, error) {
	var (
		r     report
		keys  []string
		src   = newSource("", "")
		known = jobSettings()
	)
	for _, typed := range slices.Sorted(maps.Keys(settings)) {
		key := strings.ToLower(strings.TrimSpace(typed))
		at := &value{where: plain(typed), hidden: true}
		switch s := known.find(key); {
		case s == nil:
			best := nearest(key, slices.Sorted(maps.Keys(Settings(def))))
			r.refuse(at, "no such setting; did you mean %s?", best)
		case s.format == nil:
			r.refuse(at, "cannot be edited: %s", whyFixed(s.key))
		case slices.Contains(keys, key):
			r.refuse(at, "is given twice")
		default:
			keys = append(keys, key)
			if strings.TrimSpace(settings[typed]) != "" {
				src.values[key] = &value{where: key, text: settings[typed]}
			}
		}
	}

	d := draft{Declaration: job.Declaration{Name: name, Definition: def}}
	d.ShardParameters, d.Then = maps.Clone(def.ShardParameters), slices.Clone(def.Then)
	known.only(keys...).apply(&d, src, &r)
	d.checkDefinition(src, &r)
	if src.has("cron") && src.valid("cron", "time_zone", "start_at") && len(NextFires(&d.Definition, job.At(time.Now()), 1)) == 0 {
		r.refuse(src.at("cron"), "never fires from now on; for a job that runs only when triggered, leave it empty")
	}
	if slices.Contains(d.Then, name) {
		refuseCycle(src, []string{name}, &r)
	}
	if err := r.err(); err != nil {
		return job.Definition{}, err
	}
	return d.Definition, nil
}

// NextFires gives up to n of def's fires after now.
func NextFires(def *job.Definition, now job.Time, n int) (fires []time.Time) {
	s, err := schedule.Parse(def.Cron, def.TimeZone)
	if def.Cron == "" || err != nil {
		return nil
	}
	for at := s.Next(max(now, def.StartAt-1).UTC()); !at.IsZero() && len(fires) < n; at = s.Next(at) {
		fires = append(fires, at)
	}
	return fires
}

func whyFixed(key string) string {
	switch key {
	case "name":
		return "it is the job's identity; declare a new job, and remove this one"
	case "tasks":
		return "a job cannot change between tasks and a schedule; declare a new job, or use `shardcar remove JOB --force` and then deploy"
	case "disabled":
		return "it belongs to one instance; use `shardcar disable JOB INSTANCE` or `shardcar pause JOB`"
	case "overwrite":
		return "it belongs to each instance's own declaration; change that and deploy"
	}
	return "what a sidecar calls or runs comes only from its own environment or jobs file, so that nobody can redirect it; change that and deploy"
}

// Settings returns every setting of def that can be edited, as Edit takes it.
// One that has no value is empty. Those of the other kind of job are left out.
func Settings(def job.Definition) map[string]string {
	d := draft{Declaration: job.Declaration{Definition: def}}
	settings := map[string]string{}
	for _, s := range jobSettings() {
		if s.format != nil && d.whyNotForKind(s.key) == "" {
			settings[s.key] = s.format(&d)
		}
	}
	return settings
}
