package config

import (
	"maps"
	"slices"
	"strings"
)

// tryAttempts is MAX_ATTEMPTS in a try, for a task job that leaves it unset. The usual default would take hours.
const tryAttempts = 3

// A TryJob is the job that a try declares if the settings name none.
type TryJob struct {
	Name  string
	Tasks bool
}

// LoadForTry is Load for a sidecar that only calls its app. It neither reads nor
// checks the settings of registries, databases and alerts. Listen is empty unless
// the app must find the sidecar at a certain address, which listen may give.
func (rules Rules) LoadForTry(environ []string, listen string, fallback TryJob) (*Config, error) {
	var r report
	env := readEnviron(environ, &r)
	src, kept := env.process, []string{"namespace", "instance", "label", "app_url", "app_health_path", "signing_secret", "jobs_file"}
	if listen != "" {
		src.values["listen"] = &value{where: "--listen", text: listen}
		delete(src.values, "pod_listen")
	}
	fixed := listen != "" || src.has("callback_url")
	if fixed {
		kept = append(kept, "listen", "pod_listen", "callback_url", "token", "tokens_file")
	}
	maps.DeleteFunc(src.values, func(key string, _ *value) bool {
		return !slices.Contains(kept, key) && !slices.Contains(kept, strings.TrimSuffix(key, fileSuffix))
	})
	src.values["embedded"] = &value{text: "true"}
	p := loadProcess(env, rules, &r)

	sources := env.jobs
	switch {
	case p.jobsFile != "":
		sources = append(sources, readJobsFile(p.jobsFile, &r)...)
	case len(sources) == 0:
		sources = []*source{newSource(jobPrefix, "")}
		fallthrough
	case len(sources) == 1 && !sources[0].has("name"):
		sources[0].values["name"] = &value{where: "JOB", text: fallback.Name}
		if fallback.Tasks && !sources[0].has("tasks") {
			sources[0].values["tasks"] = &value{where: "--key", text: "true"}
		}
	}
	p.Jobs = declareAll(sources, p, &r)
	if len(sources) == 0 && len(r.problems) == 0 {
		r.problems = append(r.problems, noJobs)
	}
	if err := r.err(); err != nil {
		return nil, err
	}
	for i := range p.Jobs {
		if p.Jobs[i].Tasks && !sources[i].has("max_attempts") {
			p.Jobs[i].MaxAttempts = tryAttempts
		}
	}
	p.Warnings = r.warnings
	if !fixed {
		p.Listen = ""
	}
	return &p.Config, nil
}
