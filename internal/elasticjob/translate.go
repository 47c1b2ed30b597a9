package elasticjob

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/schedule"
)

// A translation is one job on its way from ElasticJob's settings to shardcar's.
//
// A boolean that is absent is false, in the starter and in both stored forms.
// The Java builder's other defaults matter nowhere, since it stores every value.
type translation struct {
	original
	newName string
	lines   []line
	handler *errorHandler // nil if it sent nothing
}

// A line is one setting of the jobs file.
type line struct {
	key     string
	value   any  // a string, int, bool, []string or map
	comment bool // shown, but not in force
}

func translate(o original, name string, options Options) *translation {
	t := &translation{original: o, newName: name}
	t.set("name", name)
	if job.ValidName(o.name) != nil { // one that was only taken has its note already
		t.disable("it is renamed from %q, which shardcar does not allow. Check that its handler takes the new jobName.", o.name)
	}
	description := t.settings.take("description") // not worth disabling a job for
	t.notes.remark(description)
	t.set("description", strings.TrimSpace(description.text))
	t.schedule(options)
	t.shards()
	t.policy()
	t.target()
	t.listeners()
	t.extras()
	t.handler = t.errorHandler()
	disabled := t.flag("disabled")
	t.notes.leftOver(t.settings)
	t.validate()
	if t.unsafe {
		t.notes.add(`To enable it, deal with each note that begins with "Disabled", and remove the line "disabled: true" from the file. ` +
			"Every deploy, also while it is disabled, needs a start_at after the last fire that ElasticJob runs.")
	}
	if disabled || t.unsafe {
		t.set("disabled", true)
	}
	return t
}

func (t *translation) set(key string, value any) {
	if value != "" {
		t.lines = append(t.lines, line{key: key, value: value})
	}
}

// text takes a setting as it was written.
func (t *translation) text(key string) string {
	s := t.settings.take(key)
	t.notes.remarkQuotes(s)
	s.notePlaceholders(t.disable)
	return s.text
}

func (t *translation) word(key string) string { return strings.TrimSpace(t.text(key)) }

func (t *translation) flag(key string) bool { return t.parseFlag(key, t.word(key)) }

func (t *translation) parseFlag(key, text string) bool {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true
	case "false", "no", "off", "0", "":
	default:
		t.disable("%s %q is neither true nor false.", key, text)
	}
	return false
}

// javaZone is the offsets that java.util.TimeZone understands.
var javaZone = regexp.MustCompile(`^GMT([+-]([01]?\d|2[0-3])(:?[0-5]\d)?)?$`)

func (t *translation) schedule(options Options) {
	cron, zone := t.word("cron"), t.word("timeZone")
	if cron == "" {
		t.notes.add("It has no cron, so it runs only on shardcar trigger JOB.")
	} else if n := len(strings.Fields(cron)); n == 5 {
		t.disable("cron %q has five fields, which Quartz refuses and shardcar reads as Unix cron, minutes first.", cron)
	}
	switch {
	case zone == "" && options.Zone == "" && dependsOnZone(cron, options.Now):
		t.disable("its fires depend on the JVM's time zone, which is unknown. Set time_zone, or import with --zone.")
	case strings.HasPrefix(zone, "GMT") && !javaZone.MatchString(zone) && !strings.Contains(zone, "${"):
		t.notes.add("timeZone %q means nothing to Java, which used GMT.", zone)
		zone = "GMT"
	}
	t.set("cron", cron) // with six fields or seven it is Quartz here too, weekday numbers included
	t.set("time_zone", cmp.Or(zone, options.Zone))

	startAt := options.StartAt
	if t.live && cron != "" && !startAt.After(options.Now) {
		// Fires that come while a job is disabled are owed, and ElasticJob will have run them.
		startAt = time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC)
		t.disable("ElasticJob still runs this job, so both would fire. Its start_at is 2099 until you replace it. " +
			"Stop the job there, or import with a --start-at in the future.")
	} else if t.live {
		t.notes.add("ElasticJob still runs this job. Stop it there before it starts here, or both will run it.")
	}
	if !startAt.IsZero() {
		t.set("start_at", startAt.Format(time.RFC3339Nano)) // with its offset, so jobs of all zones start together
	}
}

// dependsOnZone reports whether cron has other fires in some zone than in UTC.
// Every zone is a multiple of 15 minutes from UTC. A cron that does not notice
// Nepal's 5:45 repeats every 15 minutes, and so notices no other zone either.
func dependsOnZone(cron string, now time.Time) bool {
	s, err := schedule.Parse(cron, "")
	return err == nil && s.DiffersIn(time.FixedZone("", (5*60+45)*60), now)
}

func (t *translation) shards() {
	text := t.word("shardingTotalCount")
	count, err := strconv.Atoi(text)
	switch {
	case text == "":
		t.disable("shardingTotalCount is missing. Set shards.")
	case err != nil:
		t.set("shards", text)
	default:
		t.set("shards", count)
	}

	text = t.text("shardingItemParameters")
	if parameters, err := splitParameters(text, cmp.Or(count, job.MaxShards), &t.notes); err != nil {
		t.disable("shardingItemParameters: %v.", err)
		t.lines = append(t.lines, line{key: "shard_parameters", value: text, comment: true})
	} else if len(parameters) > 0 {
		t.set("shard_parameters", parameters)
	}
	t.set("parameter", t.text("jobParameter"))
	strategy := t.strategy()
	t.set("strategy", string(strategy))
	if strategy == job.App {
		t.set("assign_path", "/assign")
	}
}

// builtInPackage matches where 2.x has its own strategies and handlers, also after its move to io.elasticjob.
var builtInPackage = regexp.MustCompile(`^(com\.dangdang\.ddframe\.job|io\.elasticjob)(\.lite)?\.(api\.strategy|executor\.handler)\.impl\.`)

func (t *translation) strategy() job.Strategy {
	name := cmp.Or(t.word("jobShardingStrategyType"), t.word("jobShardingStrategyClass"))
	switch relax(builtInPackage.ReplaceAllString(name, "")) {
	case "", "avgallocation", "averageallocationjobshardingstrategy":
		return job.Average
	case "odevity", "odevitysortbynamejobshardingstrategy":
		return job.Odevity
	case "roundrobin", "rotateserverbynamejobshardingstrategy":
		return job.RoundRobin
	case "singleshardingbalance":
		t.notes.add("The sharding strategy %s becomes sticky, which also spreads one-shard jobs over the instances.", name)
		return job.Sticky
	}
	t.disable("have the app deal the shards as %s did, on POST /assign. If any even spread will do, set strategy to sticky and remove assign_path.", name)
	return job.App
}

// listeners become hooks. The job is disabled since the app has yet to serve
// them, and its shards would run without an instance hook that is missing.
func (t *translation) listeners() {
	classes := func(key string) string {
		found := t.settings.takeAll(key)
		for _, each := range found {
			each.notePlaceholders(t.disable)
		}
		return strings.Join(found.list(), ", ")
	}
	each, once, either := classes("listener"), classes("distributedListener"), classes("jobListenerTypes")
	if once != "" {
		t.set("before_path", "/before")
		t.set("after_path", "/after")
		t.disable("have the app run the listener %s on POST /before and /after, which are called once per fire in the cluster.", once)
	}
	if each != "" || either != "" {
		t.set("instance_before_path", "/instance-before")
		t.set("instance_after_path", "/instance-after")
	}
	if each != "" {
		t.disable("have the app run the listener %s on POST /instance-before and /instance-after.", each)
	}
	if either != "" {
		t.disable("jobListenerTypes %s: have the app run them on POST /instance-before and /instance-after. "+
			"One that extends AbstractDistributeOnceElasticJobListener belongs in before_path and after_path instead.", either)
	}
}

func (t *translation) policy() {
	misfire := job.MisfireSkip
	if t.flag("misfire") {
		misfire = job.MisfireLatest
	}
	t.set("misfire", string(misfire))

	failover := t.flag("failover")
	t.set("failover", failover)
	switch monitor := t.word("monitorExecution"); {
	case t.parseFlag("monitorExecution", monitor):
	case failover:
		t.disable("failover needed monitorExecution, which was off. Here a run may be sent twice, so check the handler or set failover to false.")
	case monitor != "":
		t.notes.add("monitorExecution cannot be turned off: every run is recorded.")
	}
	t.set("max_attempts", 1)

	pool := cmp.Or(t.word("jobExecutorThreadPoolSizeProviderType"), t.word("jobExecutorServiceHandlerType"),
		t.custom("jobProperties.executor_service_handler"))
	switch relax(pool) {
	case "":
	case "singlethread":
		t.set("concurrency", 1)
	case "cpu":
		t.notes.add("The thread pool CPU has no equivalent. Set concurrency, which is 8 by default.")
	default:
		t.disable("the size of the thread pool %s is unknown. Set concurrency, which is 8 by default.", pool)
	}

	if overwrite := t.word("overwrite"); t.parseFlag("overwrite", overwrite) {
		t.set("overwrite", true)
	} else if overwrite != "" {
		t.notes.add("overwrite is left at auto, so that changes to this file take effect. With false, what is stored always wins.")
	}
}

// custom takes the name of a 2.1.5 handler class, unless it is the built-in one.
func (t *translation) custom(key string) string {
	class := t.word(key)
	if strings.HasPrefix(builtInPackage.ReplaceAllString(class, "."), ".Default") {
		return ""
	}
	return class
}

// extras names the settings that have no line in a jobs file.
func (t *translation) extras() {
	note, disable := t.notes.add, t.disable
	for _, extra := range []struct {
		report           func(format string, args ...any)
		key, off, advice string
	}{
		{note, "maxTimeDiffSeconds", "-1", "set SHARDCAR_MAX_CLOCK_SKEW, for all jobs"},
		{note, "reconcileIntervalMinutes", "0", "set SHARDCAR_RECONCILE_INTERVAL, for all jobs, if 1m does not suit"},
		{note, "monitorPort", "-1", "shardcar dump JOB needs no port"},
		{note, "jobBootstrapBeanName", "", "instead of calling the bean, POST /v1/jobs/JOB/trigger"},
		{disable, "label", "", "declare the job only on the instances that should run it, or give them a SHARDCAR_LABEL for strategy app to go by"},
		{disable, "staticSharding", "false", "check that a shard may move when its instance goes, or have strategy app leave it out until that is back"},
		{disable, "props.streaming.process", "false", streamingAdvice},
		{disable, "streamingProcess", "false", streamingAdvice},
	} {
		if text := strings.Join(t.settings.takeAll(extra.key).list(), ", "); text != "" && !strings.EqualFold(text, extra.off) {
			extra.report("%s %s: %s.", extra.key, text, extra.advice)
		}
	}
	if t.settings.takeAll("jobExtraConfigurations").keys() != "" {
		t.notes.add("It has an event trace: set SHARDCAR_HISTORY_DSN to keep the history in a database.")
	}
}

const streamingAdvice = `have the handler answer {"continue": true} for as long as it finds data`

func (n *notes) leftOver(s settings) {
	if keys := s.keys(); keys != "" {
		n.add("Not carried over: %s.", keys)
	}
}
