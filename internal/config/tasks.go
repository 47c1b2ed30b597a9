package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardcar/shardcar/internal/job"
)

const mostTasks = 1_000_000_000

// forTasks makes a default that only a task job has.
func forTasks(def string) func(*draft) string {
	return func(d *draft) string {
		if d.Tasks {
			return def
		}
		return ""
	}
}

// parseMaxTasks also takes the number as the manual prints it, with commas.
func parseMaxTasks(text string) (int, error) {
	if n, err := parseInt(strings.ReplaceAll(text, ",", ""), 1, mostTasks); err == nil && thousands(n) == text {
		return n, nil
	}
	return parseInt(text, 1, mostTasks)
}

func formatLimit(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

func parseRetention(text string) (job.Duration, error) {
	d, err := parseDuration(text, time.Second, maxDuration)
	return job.Duration(d), err
}

// whyNotForKind says why a job of d's kind, with tasks or with a schedule, has no use for a setting. Empty: it has.
func (d *draft) whyNotForKind(key string) string {
	if !d.Tasks {
		if key == "max_tasks" || key == "task_retention" {
			return "it limits tasks"
		}
		return ""
	}
	switch key {
	case "cron", "start_at":
		return `each task has its own time, from "at", "after" or "cron" in its request`
	case "shards", "shard_parameters", "assign_path":
		return "each task is a shard of its own, with its own input, and all instances share them"
	case "before_path", "after_path", "instance_before_path", "instance_after_path", "then":
		return "a task job has no fires to surround or follow; let a task spawn the other work as its children"
	case "body":
		return "the body is the payload, which carries the task's key and input"
	}
	return ""
}

// checkKind refuses the settings that belong to the other kind of job.
func (d *draft) checkKind(src *source, r *report) {
	for _, key := range []string{
		"max_tasks", "task_retention", "cron", "start_at", "shards", "shard_parameters", "before_path", "after_path", "then", "body",
		"assign_path", "instance_before_path", "instance_after_path",
	} {
		switch why := d.whyNotForKind(key); {
		case why == "" || !src.has(key) || !src.valid(key, "tasks"):
		case d.Tasks:
			r.refuse(src.at(key), "cannot be set in a job with %s=true: %s", src.spell("tasks"), why)
		default:
			r.refuse(src.at(key), "needs a job with %s=true: %s", src.spell("tasks"), why)
		}
	}
}

// checkTaskTarget applies the rules of a task job that depend on what it calls, and on the registry.
func (d *draft) checkTaskTarget(p *process, src *source, r *report) {
	if !d.Tasks {
		return
	}
	if !slices.Contains([]string{"", "POST", "PUT", "PATCH"}, d.Target.Method) {
		r.refuse(src.at("method"), "must be POST, PUT or PATCH in a job with %s=true: the body carries the task's key and input", src.spell("tasks"))
	}
	if err := FitsZooKeeper(&d.Definition); err != nil && p.ZooKeeper.Servers != nil {
		r.refuse(src.at("max_tasks"), "%v", err)
	}
}

// FitsZooKeeper says what is wrong with def's MAX_TASKS where the registry is ZooKeeper.
func FitsZooKeeper(def *job.Definition) error {
	if def.MaxTasks > job.TaskLimitOnZooKeeper {
		return fmt.Errorf("must be at most %s on ZooKeeper, which holds every task in memory; use PostgreSQL for more", thousands(job.TaskLimitOnZooKeeper))
	}
	return nil
}
