package config

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shardcar/shardcar/internal/job"
)

// maxEphemeralPaths bounds a session's ephemeral nodes. ZooKeeper deletes them in
// one transaction, and one that passes 1 MB takes the ensemble down.
const maxEphemeralPaths = 512 << 10

// declareAll reads each job, then checks the rules that span them.
func declareAll(sources []*source, p *process, r *report) []job.Declaration {
	if len(sources) > job.MaxJobs {
		r.problems = append(r.problems, tooManyJobs(len(sources)))
		return nil
	}
	var (
		jobs     []job.Declaration
		settings = jobSettings()
		origins  = map[string]*source{}
		zone     = newHostZone(p.tz)
		paths    int
	)
	for _, src := range sources {
		if r.full() {
			return nil
		}
		var d draft
		settings.apply(&d, src, r)
		d.checkDefinition(src, r)
		d.checkTaskTarget(p, src, r)
		d.checkPlacement(src, r)
		d.completeTarget(p, src, r)
		d.checkCall(p, src, r)
		d.checkFires(src, r)
		zone.check(&d, src, r)
		switch {
		case !src.has("name"):
			r.refuse(src.at("name"), "is required: every job needs a name")
		case origins[d.Name] != nil:
			r.refuse(src.at("name"), "another job has this name: see %s", origins[d.Name].at("name").where)
		case src.valid("name"):
			jobs, origins[d.Name] = append(jobs, d.Declaration), src
			paths += len(fmt.Sprintf("%s/%s/%s/instances/%s@-@%016x", p.ZooKeeper.Chroot, p.Namespace, d.Name, p.Instance, 0))
		}
	}
	checkChains(jobs, origins, r)
	if paths > maxEphemeralPaths && p.ZooKeeper.Servers != nil {
		r.problems = append(r.problems, fmt.Sprintf("the ephemeral paths of these jobs take %s bytes, over the limit of %d KiB that ZooKeeper can "+
			"safely delete at once; shorten the names of the namespace, the instance or the jobs, or split the jobs between sidecars",
			thousands(paths), maxEphemeralPaths>>10))
	}
	return jobs
}

func tooManyJobs(n int) string {
	return fmt.Sprintf("%s jobs are declared, over the limit of %s jobs a sidecar", thousands(n), thousands(job.MaxJobs))
}

// checkDefinition applies the rules that span a Definition's settings.
func (d *draft) checkDefinition(src *source, r *report) {
	d.checkKind(src, r)
	if d.Tasks && d.Strategy == job.App {
		r.refuse(src.at("strategy"), "cannot be app in a task job, whose keys are spread over all instances")
	}
	checkParameters(&d.Shape, src, r)
	usualMaxWait := defaultRetryMaxWait
	if d.Tasks {
		usualMaxWait = job.DefaultTaskRetryLimit
	}
	switch {
	case d.RetryWait <= d.RetryMaxWait || !src.valid("retry_wait", "retry_max_wait"):
	case !src.has("retry_max_wait") && d.RetryMaxWait.D() == usualMaxWait:
		d.RetryMaxWait = d.RetryWait
	case !src.has("retry_wait") && d.RetryWait.D() == defaultRetryWait:
		d.RetryWait = d.RetryMaxWait
	default:
		r.refuse(src.at("retry_wait"), "must not be longer than %s, which is %s", src.spell("retry_max_wait"), formatDuration(d.RetryMaxWait.D()))
	}
}

// checkCall refuses a job whose handler would not learn which shard to run.
func (d *draft) checkCall(p *process, src *source, r *report) {
	key := "body"
	if !src.has(key) {
		key = "method"
	}
	if src.has(key) && src.valid(key, "parameter", "shard_parameters") && p.rules.ContextFits != nil && !p.rules.ContextFits(&d.Declaration, p.Instance) {
		r.refuse(src.at(key), "makes the job rely on the shardingContext header, but its parameters take the request's headers past the limit of 8,192 bytes; shorten them")
	}
}

func (d *draft) checkFires(src *source, r *report) {
	if d.Cron != "" && src.valid("cron", "time_zone") && len(NextFires(&d.Definition, job.At(time.Now()), 1)) == 0 {
		r.warn(src.at("cron"), "never fires from now on, so the job runs only when triggered")
	}
}

// checkChains walks THEN depth first, looking for cycles and for task jobs, which have no fires.
func checkChains(jobs []job.Declaration, origins map[string]*source, r *report) {
	byName := make(map[string]*job.Declaration, len(jobs))
	for i := range jobs {
		byName[jobs[i].Name] = &jobs[i]
	}
	var (
		path   []string
		onPath = map[string]bool{} // false: walked already
		walk   func(name string)
	)
	walk = func(name string) {
		if _, seen := onPath[name]; seen {
			return
		}
		path, onPath[name] = append(path, name), true
		for _, next := range byName[name].Then {
			switch src := origins[name]; {
			case origins[next] == nil:
				r.warn(src.at("then"), "no job %s is declared here; another service in the namespace must declare it", quote(next))
			case byName[next].Tasks && src.valid("then"):
				r.refuse(src.at("then"), "%s is a task job, which has no fires; let a run spawn its tasks instead", quote(next))
			case !onPath[next]:
				walk(next)
			case src.valid("then"):
				refuseCycle(src, path[slices.Index(path, next):], r)
			}
		}
		path, onPath[name] = path[:len(path)-1], false
	}
	for i := range jobs {
		walk(jobs[i].Name)
	}
}

func refuseCycle(src *source, cycle []string, r *report) {
	r.refuse(src.at("then"), "makes a cycle, which would never end: %s -> %s", strings.Join(cycle, " -> "), cycle[0])
}
