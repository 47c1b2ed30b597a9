package metrics

import "github.com/prometheus/client_golang/prometheus"

// jobLabel is not "job", which Prometheus sets to the name of the scrape.
const jobLabel = "job_name"

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("shardcar_"+name, help, labels, nil)
}

var (
	buildInfo  = describe("build_info", "Always 1, with the version as a label.", "version")
	ready      = describe("ready", "Whether this instance can take shards.")
	connected  = describe("registry_connected", "Whether this instance is in touch with the registry.")
	unwritable = describe("registry_unwritable", "Whether the registry is refusing this instance's writes.")
	dropped    = describe("log_lines_dropped_total", "Log lines that were dropped because nobody read the log.")
	sessions   = describe("registry_sessions_total", "Registry sessions opened.")
	inboxKept  = describe("inbox_kept", "Calls of the SQL functions that cannot be applied. One instance counts them.")
	clockSkew  = describe("clock_skew_seconds", "How far this instance's clock is from the registry's.")

	leader  = describe("job_leader", "Whether this instance leads the job.", jobLabel)
	appUp   = describe("job_app_up", "Whether the job's app answers this instance.", jobLabel)
	damaged = describe("job_damaged", "Whether a node that cannot be read has stopped the job.", jobLabel)
	cause   = describe("job_cause", "1 for each cause that this instance sees, by the code that status gives it.", jobLabel, "cause")
	owned   = describe("shards_owned", "Shards assigned to this instance.", jobLabel)
	open    = describe("runs_open", "Runs on this instance's shards that have started and not ended.", jobLabel)
	held    = describe("runs_held", "Runs that park one of this instance's shards until they are resolved.", jobLabel)
	overdue = describe("runs_overdue", "Shards whose run is overdue because no instance can take it. Only the leader counts them.", jobLabel)

	backlog   = describe("tasks_backlog", "Tasks that are due or running. The sum over all instances is the job's.", jobLabel)
	oldestDue = describe("tasks_oldest_due_seconds", "How long the oldest due task has waited to start. The greatest of all instances is the job's.", jobLabel)
	unread    = describe("signals_unread_total", "Signals that a run held when it ended.", jobLabel)

	runs        = describe("runs_total", "Outcomes recorded by this instance.", jobLabel, "outcome")
	failedHooks = describe("instance_hook_failures_total", "Failed calls of INSTANCE_BEFORE_PATH and INSTANCE_AFTER_PATH.", jobLabel)
	retries     = describe("retries_total", "Calls that repeated an earlier one.", jobLabel)
	lost        = describe("history_lost_total", "Entries dropped before the history database had them.", jobLabel)
	lastSuccess = describe("last_success_timestamp_seconds", "When this instance last recorded a success.", jobLabel)
	lateness    = describe("run_lateness_seconds", "From a scheduled run's time to its first call.", jobLabel)
	duration    = describe("run_duration_seconds", "From a run's first call to its outcome.", jobLabel)
)

type collector struct {
	metrics  *Metrics
	version  string
	snapshot func() Snapshot
}

// Describe says nothing, which spares a scrape the registry's check of each series against it.
func (*collector) Describe(chan<- *prometheus.Desc) {}

func (c *collector) Collect(ch chan<- prometheus.Metric) {
	out, now := sink(ch), c.snapshot()
	out.gauge(buildInfo, 1, c.version)
	out.flag(ready, now.Ready)
	out.flag(connected, now.Connected)
	out.flag(unwritable, now.Unwritable)
	out.counter(dropped, now.DroppedLogLines)
	out.counter(sessions, now.Sessions)
	out.gauge(inboxKept, float64(now.InboxKept))
	out.gauge(clockSkew, now.ClockSkew.Seconds())
	for _, j := range now.Jobs {
		out.flag(leader, j.Leader, j.Name)
		out.flag(appUp, j.AppUp, j.Name)
		out.flag(damaged, j.Damaged, j.Name)
		out.gauge(owned, float64(j.Owned), j.Name)
		out.gauge(open, float64(j.Open), j.Name)
		out.gauge(held, float64(j.Held), j.Name)
		out.gauge(overdue, float64(j.Overdue), j.Name)
		if j.Tasks {
			out.gauge(backlog, float64(j.Backlog), j.Name)
			out.gauge(oldestDue, max(j.OldestDue, 0).Seconds(), j.Name)
		}
		for _, code := range j.Causes {
			out.gauge(cause, 1, j.Name, code)
		}
	}
	for name, j := range c.metrics.counts() {
		// Counters are there from zero, or increase() would miss the first failure.
		for i, outcome := range outcomes {
			out.counter(runs, j.runs[i], name, string(outcome))
		}
		out.counter(retries, j.retries, name)
		if j.hasHooks || j.failedHooks > 0 {
			out.counter(failedHooks, j.failedHooks, name)
		}
		out.counter(lost, j.lost, name)
		out.counter(unread, j.unreadSignals, name)
		if j.lastSuccess != 0 {
			out.gauge(lastSuccess, float64(j.lastSuccess)/1000, name)
		}
		out.histogram(lateness, &latenessBounds, &j.lateness, name)
		out.histogram(duration, &durationBounds, &j.duration, name)
	}
}

type sink chan<- prometheus.Metric

func (s sink) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func (s sink) flag(desc *prometheus.Desc, set bool, labels ...string) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(desc, value, labels...)
}

func (s sink) counter(desc *prometheus.Desc, value int, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
}

// histogram leaves out an empty one: most of many jobs never run on a given instance.
func (s sink) histogram(desc *prometheus.Desc, bounds *[buckets]float64, h *histogram, labels ...string) {
	if h.within == [buckets + 1]uint64{} {
		return
	}
	var count uint64
	cumulative := make(map[float64]uint64, buckets)
	for i, bound := range bounds {
		count += h.within[i]
		cumulative[bound] = count
	}
	s <- prometheus.MustNewConstHistogram(desc, count+h.within[buckets], h.sum, cumulative, labels...)
}
