package metrics

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/shardcar/shardcar/internal/job"
)

const rulesFile = "../../manifests/monitoring/rules.yaml"

func scrape(t testing.TB, m *Metrics) string {
	t.Helper()
	reply := httptest.NewRecorder()
	m.Handler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if reply.Code != http.StatusOK {
		t.Fatal(reply.Body)
	}
	return reply.Body.String()
}

// busy has had a little of everything happen to it.
func busy() *Metrics {
	m := New("1.2.3", func() Snapshot {
		return Snapshot{Connected: true, Sessions: 2, ClockSkew: -1500 * time.Millisecond, Jobs: []JobGauges{
			{Name: "账单", Leader: true, Owned: 4, Open: 3, Held: 2, Overdue: 1, Causes: []string{"held"}},
			{Name: "expire", Tasks: true, Backlog: 9, OldestDue: 1500 * time.Millisecond},
		}}
	})
	m.Job("idle")
	j := m.Job("账单")
	j.Recorded(&job.Entry{Outcome: job.Succeeded, Started: 1000, Recorded: 2000}, 1)
	j.Recorded(&job.Entry{Outcome: job.Succeeded, Hook: job.AfterHook, Started: 2000, Recorded: 3000}, 1)
	j.Recorded(&job.Entry{Outcome: job.Failed, UnreadSignals: []string{"a", "b"}, Started: 1000, Recorded: 9_001_000}, 1)
	j.Recorded(&job.Entry{Outcome: job.Skipped, Items: job.Every(4), Recorded: 4000}, 40)
	j.Recorded(&job.Entry{Held: true, Started: 1000, Recorded: 5000}, 1)
	j.Started(20 * time.Millisecond)
	j.Retried()
	j.InstanceHookFailed()
	j.Overflow(7)
	return m
}

func TestAScrapeShowsWhatHappened(t *testing.T) {
	got := scrape(t, busy())
	for _, line := range []string{
		`build_info{version="1.2.3"} 1`, `ready 0`, `registry_connected 1`, `registry_sessions_total 2`, `clock_skew_seconds -1.5`,
		`job_leader{job_name="账单"} 1`, `job_app_up{job_name="账单"} 0`, `shards_owned{job_name="账单"} 4`,
		`runs_open{job_name="账单"} 3`, `runs_held{job_name="账单"} 2`, `runs_overdue{job_name="账单"} 1`,
		`runs_total{job_name="账单",outcome="succeeded"} 1`, `runs_total{job_name="账单",outcome="skipped"} 40`,
		`tasks_backlog{job_name="expire"} 9`, `tasks_oldest_due_seconds{job_name="expire"} 1.5`, `signals_unread_total{job_name="账单"} 2`,
		`runs_total{job_name="idle",outcome="failed"} 0`,
		`retries_total{job_name="账单"} 1`, `history_lost_total{job_name="账单"} 7`, `last_success_timestamp_seconds{job_name="账单"} 2`,
		`run_duration_seconds_bucket{job_name="账单",le="0.25"} 0`, `run_duration_seconds_bucket{job_name="账单",le="1"} 1`,
		`run_duration_seconds_bucket{job_name="账单",le="7200"} 1`, `run_duration_seconds_count{job_name="账单"} 2`,
		`run_duration_seconds_sum{job_name="账单"} 9001`, `run_lateness_seconds_bucket{job_name="账单",le="0.05"} 1`,
	} {
		if !strings.Contains(got, "\nshardcar_"+line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
	if strings.Contains(got, `seconds{job_name="idle"`) || strings.Contains(got, `_bucket{job_name="idle"`) {
		t.Error("a job that never ran has times")
	}
}

func TestOnlyAJobWithInstanceHooksCountsTheirFailuresFromZero(t *testing.T) {
	m := busy()
	m.Job("hooked").HasInstanceHooks()
	got := scrape(t, m)
	for series, want := range map[string]bool{`"hooked"} 0`: true, `"账单"} 1`: true, `"idle"`: false} {
		if strings.Contains(got, "\nshardcar_instance_hook_failures_total{job_name="+series) != want {
			t.Errorf("the series of %s: want %v", series, want)
		}
	}
}

func TestRulesAndDocsNameTheMetricsThatExist(t *testing.T) {
	const manual = "../../docs/monitoring.md"
	got, texts := scrape(t, busy()), map[string]string{}
	for _, file := range []string{rulesFile, manual} {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		texts[file] = string(data)
		for _, name := range regexp.MustCompile(`shardcar_\w+`).FindAllString(texts[file], -1) {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[{ ]`).MatchString(got) {
				t.Errorf("%s names %s, which does not exist", file, name)
			}
		}
	}
	for _, match := range regexp.MustCompile(`(?:# TYPE|alert:) ([Ss]hardcar\w+)`).FindAllStringSubmatch(got+texts[rulesFile], -1) {
		if !strings.Contains(texts[manual], "`"+match[1]+"`") {
			t.Errorf("%s does not explain %s", manual, match[1])
		}
	}
}

func BenchmarkScrapeOfTheMostJobs(b *testing.B) {
	var snapshot Snapshot
	m := New("dev", func() Snapshot { return snapshot })
	for i := range job.MaxJobs {
		name := fmt.Sprint("job-", i)
		snapshot.Jobs = append(snapshot.Jobs, JobGauges{Name: name})
		m.Job(name).Started(time.Millisecond)
		m.Job(name).Recorded(&job.Entry{Outcome: job.Succeeded, Started: 1, Recorded: 2}, 1)
	}
	b.ReportAllocs()
	for b.Loop() {
		b.ReportMetric(float64(strings.Count(scrape(b, m), "\nshardcar_")), "series")
	}
}
