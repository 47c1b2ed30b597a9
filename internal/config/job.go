package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/schedule"
)

// A draft is a Declaration whose paths have yet to be put under APP_URL.
type draft struct {
	job.Declaration
	path, beforePath, afterPath, assignPath string
	instanceBeforePath, instanceAfterPath   string
}

const (
	defaultRetryWait    = time.Second
	defaultRetryMaxWait = time.Minute
	maxAttempts         = 1_000_000
	maxDescription      = 4 << 10 // bytes
)

// editable completes a row whose value lives in the Definition.
func editable[V any](row setting[draft], parse func(string) (V, error), format func(V) string, place func(*draft) *V) setting[draft] {
	row.parse = field(parse, place)
	row.format = func(d *draft) string { return format(*place(d)) }
	return row
}

func textual[S ~string](row setting[draft], parse func(string) (S, error), place func(*draft) *S) setting[draft] {
	return editable(row, parse, func(s S) string { return string(s) }, place)
}

func number(row setting[draft], least, most int, place func(*draft) *int) setting[draft] {
	return editable(row, func(text string) (int, error) { return parseInt(text, least, most) }, strconv.Itoa, place)
}

func duration(row setting[draft], place func(*draft) *job.Duration) setting[draft] {
	parse := func(text string) (job.Duration, error) {
		d, err := anyDuration(text)
		return job.Duration(d), err
	}
	return editable(row, parse, func(d job.Duration) string {
		if d == 0 && row.def == "" {
			return ""
		}
		return formatDuration(d.D())
	}, place)
}

func jobSettings() table[draft] {
	type row = setting[draft]
	return table[draft]{{
		key: "name", unset: "required",
		doc:   "The job's name. It may have letters of any script, digits, `.`, `_` and `-`.",
		parse: field(checked(job.ValidName), func(d *draft) *string { return &d.Name }),
	}, {
		key: "tasks", def: "false",
		doc:   "The job's runs are [tasks](tasks.md), which the app adds while it runs. To change this, `shardcar remove` the job first.",
		parse: field(parseBool, func(d *draft) *bool { return &d.Tasks }),
	}, editable(row{
		key: "max_tasks", unset: thousands(job.MaxTasksOnZooKeeper) + " on ZooKeeper, else " + thousands(job.MaxTasksElsewhere),
		doc: "How many tasks may be open. More get 429. Parents that wait have a separate limit of the same size. It is at most " + thousands(job.TaskLimitOnZooKeeper) + " on ZooKeeper.",
	}, optional(parseMaxTasks), formatLimit, func(d *draft) *int { return &d.MaxTasks }), editable(row{
		key: "task_retention", unset: "`" + formatDuration(job.DefaultTaskRetention) + "`", defFor: forTasks(formatDuration(job.DefaultTaskRetention)),
		doc: "How long an ended task keeps its key and result. Once more than `MAX_TASKS` have ended, successes go earlier.",
	}, parseRetention, func(d job.Duration) string { return formatDuration(d.D()) }, func(d *draft) *job.Duration { return &d.TaskRetention }), textual(row{
		key: "cron", unset: "runs only when triggered",
		doc: "The [schedule](schedules.md): Unix cron, Quartz cron, a word such as `@hourly`, or an interval such as `@every 90s`.",
	}, optional(parseCron), func(d *draft) *string { return &d.Cron }), textual(row{
		key: "time_zone", def: "UTC",
		doc: "The schedule's zone, such as `Europe/Berlin` or `GMT+08:00`. It is required if the variable `TZ` would give the job other fires than UTC. In a task job, it is the zone of cron tasks that name none.",
	}, parseZone, func(d *draft) *string { return &d.TimeZone }), {
		key:    "start_at",
		doc:    "The job does not fire before this time. Write `2027-01-15T02:00:00Z`, or `2027-01-15 02:00` or `2027-01-15` in the job's time zone.",
		parse:  parseStartAt,
		format: formatStartAt,
	}, number(row{
		key: "shards", def: "1", defFor: forTasks(strconv.Itoa(job.Partitions)),
		doc: "How many shards each fire has.",
	}, 1, job.MaxShards, func(d *draft) *int { return &d.Shards }), editable(row{
		key: "shard_parameters", traits: freeText | list | mapping, ifMeant: `use JSON, as in ["eu", "us"]`,
		doc: "A text for each shard, such as `0=eu,1=us`, which is sent as `shardingParameter`. If a value has commas, or looks like several items, use a JSON array or object.",
	}, parseShardParameters, formatShardParameters, func(d *draft) *map[int]string { return &d.ShardParameters }), textual(row{
		key: "parameter", traits: verbatim, ifMeant: "declare the job in a jobs file",
		doc: "A text that is sent to every shard as `jobParameter`.",
	}, anyText, func(d *draft) *string { return &d.Parameter }), textual(row{
		key: "description", traits: freeText,
		doc: "A text that `status` and the console show.",
	}, checked(validDescription), func(d *draft) *string { return &d.Description }), textual(row{
		key: "strategy", def: "sticky",
		doc: "How shards are spread over the instances. `sticky` spreads them evenly, with the fewest moves. `average`, `odevity` and `round_robin` are ElasticJob's. With `app`, [the app chooses](placement.md#your-own-strategy).",
	}, oneOf(job.Sticky, job.Average, job.Odevity, job.RoundRobin, job.App), func(d *draft) *job.Strategy { return &d.Strategy }), textual(row{
		key: "misfire", def: "latest",
		doc: "What to do about [missed fires](guarantees.md#missed-fires): `latest` (or `true`) runs the newest, `all` runs each in order, `skip` (or `false`) runs none.",
	}, parseMisfire, func(d *draft) *job.Misfire { return &d.Misfire }), duration(row{
		key: "catchup_window",
		doc: "Missed fires older than this are skipped.",
	}, func(d *draft) *job.Duration { return &d.CatchupWindow }), textual(row{
		key: "failover", def: "true",
		doc: "What to do when a call gets no answer: `true` sends the run again, `false` records `unknown`, and `hold` stops the shard until the app or an operator gives the outcome.",
	}, oneOf(job.FailoverResend, job.FailoverGiveUp, job.FailoverHold), func(d *draft) *job.Failover { return &d.Failover }), number(row{
		key: "max_attempts", def: "3", defFor: forTasks(strconv.Itoa(job.DefaultTaskAttempts)),
		doc: "How many calls may fail or time out before the run is `failed`. `0` is no limit.",
	}, 0, maxAttempts, func(d *draft) *int { return &d.MaxAttempts }), textual(row{
		key: "on_failure", def: "next",
		doc: "What to do after a failed run: `next` goes on to the shard's next fire, and `hold` stops the shard until an operator resolves it.",
	}, oneOf(job.OnFailureNext, job.OnFailureHold), func(d *draft) *job.OnFailure { return &d.OnFailure }), duration(row{
		key: "retry_wait", def: formatDuration(defaultRetryWait),
		doc: "The wait after the first failed call. It doubles each time, with jitter.",
	}, func(d *draft) *job.Duration { return &d.RetryWait }), duration(row{
		key: "retry_max_wait", def: formatDuration(defaultRetryMaxWait), defFor: forTasks(formatDuration(job.DefaultTaskRetryLimit)),
		doc: "The longest wait, `Retry-After` included. If you set only one of these two, the other gives way to it.",
	}, func(d *draft) *job.Duration { return &d.RetryMaxWait }), duration(row{
		key: "timeout", def: "1h",
		doc: "How long the app may take to answer one call. `0` is no limit.",
	}, func(d *draft) *job.Duration { return &d.Timeout }), duration(row{
		key: "heartbeat_timeout",
		doc: "When set, a 202 means \"still running\", for as long as heartbeats come this often.",
	}, func(d *draft) *job.Duration { return &d.HeartbeatTimeout }), number(row{
		key: "concurrency", def: "8",
		doc: "How many calls of this job may be open at once on one instance, 202 runs included.",
	}, 1, job.MaxShards, func(d *draft) *int { return &d.Concurrency }), editable(row{
		key: "cluster_concurrency",
		doc: "How many may be open at once on all instances together. See [limits](placement.md#limits).",
	}, optional(parseClusterConcurrency), formatLimit, func(d *draft) *int { return &d.ClusterConcurrency }), editable(row{
		key: "rate",
		doc: "How many calls of this job may start on all instances together, such as `5/s` or `100/1m`. They are evenly paced.",
	}, optional(parseRate), formatRate, func(d *draft) *job.Rate { return &d.Rate }), duration(row{
		key: "deadline",
		doc: "A run that has not succeeded this long after its time raises an alert and shows in `health`. It is not cancelled.",
	}, func(d *draft) *job.Duration { return &d.Deadline }), editable(row{
		key: "then", traits: list,
		doc: "Jobs to fire, with the same `scheduledAt`, once a fire has succeeded on every shard. Separate them with commas.",
	}, parseThen, func(names []string) string { return strings.Join(names, ",") }, func(d *draft) *[]string { return &d.Then }), {
		key: "path", def: "/shard", traits: address,
		doc:   "The handler's path, under `SHARDCAR_APP_URL`.",
		parse: field(parsePath, func(d *draft) *string { return &d.path }),
	}, {
		key: "url", traits: guarded,
		doc:   "A whole URL to call instead. Its host is then the one probed.",
		parse: field(checked(validURL), func(d *draft) *string { return &d.Target.URL }),
	}, {
		key: "method", unset: "`POST`",
		doc:   "The HTTP method, for [a handler that exists already](handlers.md#handlers-that-exist-already).",
		parse: field(optional(parseMethod), func(d *draft) *string { return &d.Target.Method }),
	}, {
		key: "body", unset: "the payload", traits: guarded | verbatim, ifMeant: "put it in the file that BODY_FILE names",
		doc:   "A fixed body. The shard is then named by the `shardingContext` header.",
		parse: field(func(text string) (*string, error) { return &text, nil }, func(d *draft) **string { return &d.Target.Body }),
	}, {
		key: "headers", traits: guarded | mapping,
		doc:   "More headers, as a JSON object.",
		parse: field(optional(parseHeaders), func(d *draft) *map[string]string { return &d.Target.Headers }),
	}, {
		key: "command", traits: guarded | freeText | list,
		doc:   "A [program to run](handlers.md#scripts) instead of calling the app. Write its words with a shell's quotes, or as a JSON array. No shell runs and nothing is expanded, so `>`, a pipe and a leading `NAME=value` are refused: use `sh -c` or `env`.",
		parse: field(optional(parseCommand), func(d *draft) *[]string { return &d.Target.Command }),
	}, {
		key: "before_path", traits: address,
		doc:   "A [hook](handlers.md#hooks-and-chains) that is called once for each fire, before any shard starts. If it fails, they are skipped.",
		parse: field(optional(parsePath), func(d *draft) *string { return &d.beforePath }),
	}, {
		key: "after_path", traits: address,
		doc:   "A hook that is called once for each fire, after all shards have ended, with their outcomes.",
		parse: field(optional(parsePath), func(d *draft) *string { return &d.afterPath }),
	}, {
		key: "instance_before_path", traits: address,
		doc:   "A hook that is called on each instance before its first shard of a fire. A failure stops no shard.",
		parse: field(optional(parsePath), func(d *draft) *string { return &d.instanceBeforePath }),
	}, {
		key: "instance_after_path", traits: address,
		doc:   "A hook that is called on each instance after its last shard of a fire.",
		parse: field(optional(parsePath), func(d *draft) *string { return &d.instanceAfterPath }),
	}, {
		key: "assign_path", traits: address,
		doc:   "The path at which the app chooses the shards' owners, with `STRATEGY=app`.",
		parse: field(optional(parsePath), func(d *draft) *string { return &d.assignPath }),
	}, {
		key: "disabled", def: "false",
		doc:   "This instance registers but takes no shards.",
		parse: field(parseBool, func(d *draft) *bool { return &d.Disabled }),
	}, {
		key: "overwrite", def: "auto",
		doc: "`auto`: a deploy that changes the declaration takes effect, and one that doesn't keeps an operator's edits. " +
			"`true`: the declaration wins at each start. `false`: what is stored wins.",
		parse: field(oneOf(job.OverwriteAuto, job.OverwriteAlways, job.OverwriteNever), func(d *draft) *job.Overwrite { return &d.Overwrite }),
	}}
}

// parseCron gives expressions that differ only in spaces and case one spelling.
func parseCron(text string) (string, error) {
	if _, err := schedule.ParseNew(text, "UTC"); err != nil {
		return "", err
	}
	text = strings.Join(strings.Fields(text), " ")
	if strings.HasPrefix(text, "@") {
		return strings.ToLower(text), nil
	}
	return strings.ToUpper(text), nil
}

func parseZone(text string) (string, error) {
	zone, err := schedule.Zone(text)
	if err != nil {
		return "", err
	}
	return zone.String(), nil
}

func parseStartAt(d *draft, text string) error {
	zone, _ := schedule.Zone(d.TimeZone) // a wrong zone is reported in its own row
	t, err := optional(func(text string) (time.Time, error) { return schedule.ParseTime(text, cmp.Or(zone, time.UTC)) })(text)
	if !t.IsZero() && t.Unix() < 0 {
		return errors.New("must not be before 1970")
	}
	d.StartAt = job.At(t)
	return err
}

func formatStartAt(d *draft) string {
	if d.StartAt == 0 {
		return ""
	}
	return d.StartAt.String()
}

func validDescription(text string) error {
	if len(text) > maxDescription {
		return fmt.Errorf("is over the limit of %d KiB", maxDescription>>10)
	}
	return nil
}

func parseMisfire(text string) (job.Misfire, error) {
	switch word(text) {
	case "true":
		return job.MisfireLatest, nil
	case "false":
		return job.MisfireSkip, nil
	}
	return parseChoice(text, job.MisfireLatest, job.MisfireAll, job.MisfireSkip)
}

func parseThen(text string) ([]string, error) {
	names, err := parseList(text, func(text string) ([]string, error) { return fields(text), nil })
	if err != nil || len(names) == 0 {
		return nil, err
	}
	for _, name := range names {
		if err := job.ValidName(name); err != nil {
			return nil, fmt.Errorf("%s is no job's name: a name %w", quote(name), err)
		}
	}
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > maxThen {
		return nil, errors.New("is over the limit of " + thousands(maxThen) + " jobs")
	}
	return names, nil
}

// maxThen bounds the transaction that closes a fire, which writes to each of those jobs.
const maxThen = 100
