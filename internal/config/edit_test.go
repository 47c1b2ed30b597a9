package config

import (
	"testing"

	"github.com/shardcar/shardcar/internal/job"
)

// unusual has no editable setting at its default.
func unusual(t *testing.T) job.Definition {
	return load(t, "JOB_CRON=@daily", "JOB_TIME_ZONE=Asia/Tokyo", "JOB_START_AT=2027-01-15", "JOB_SHARDS=3", `JOB_SHARD_PARAMETERS=["a,b"," c"]`,
		"JOB_PARAMETER= p ", "JOB_DESCRIPTION=d", "JOB_STRATEGY=odevity", "JOB_MISFIRE=all", "JOB_CATCHUP_WINDOW=1h10m", "JOB_FAILOVER=hold",
		"JOB_MAX_ATTEMPTS=0", "JOB_ON_FAILURE=hold", "JOB_RETRY_WAIT=10ms", "JOB_RETRY_MAX_WAIT=1m10s", "JOB_TIMEOUT=0",
		"JOB_HEARTBEAT_TIMEOUT=10m", "JOB_CONCURRENCY=1", "JOB_THEN=a,b",
		"JOB_CLUSTER_CONCURRENCY=4", "JOB_RATE=100/m", "JOB_DEADLINE=2h").Jobs[0].Definition
}

func edit(t *testing.T, def job.Definition, settings map[string]string) job.Definition {
	t.Helper()
	edited, err := Edit("billing", def, settings)
	if err != nil {
		t.Fatal(err)
	}
	return edited
}

func TestSettingsCarryADefinitionThroughEdit(t *testing.T) {
	plain := load(t).Jobs[0].Definition
	equal(t, edit(t, plain, Settings(unusual(t))), unusual(t))

	empty := Settings(unusual(t))
	for key, text := range empty {
		if text == Settings(plain)[key] {
			t.Errorf("the test leaves %s at its default", key)
		}
		empty[key] = ""
	}
	equal(t, edit(t, unusual(t), empty), plain)
}

func TestEditChangesOnlyWhatItNamesAndSharesNoMemory(t *testing.T) {
	def, want := unusual(t), unusual(t)
	def.Before, want.Before, want.Shards = true, true, 9
	edited := edit(t, def, map[string]string{" Shards": "9 "})
	def.ShardParameters[0], def.Then[0] = "changed", "changed"
	equal(t, edited, want)
}

func TestEditSaysWhyItRefuses(t *testing.T) {
	for _, key := range []string{"URL", "url_file", "path", "method", "body", "headers", "command", "before_path", "after_path"} {
		_, err := Edit("billing", unusual(t), map[string]string{key: ""})
		mentions(t, err, key+": cannot be edited", "redirect")
	}
	_, err := Edit("billing", unusual(t), map[string]string{
		"name": "x", "disabled": "true", "overwrite": "true", "corn": "x", "shards": "1", "then": "billing", "timeout": "1s", "TIMEOUT": "2s", "retry_wait": "2m",
	})
	mentions(t, err, "8 problems", "identity", "shardcar disable", "own declaration", "did you mean cron?", "item 1 is beyond", "cycle", "twice", "must not be longer")
}

func TestAnIntervalWithASpaceInsideANumberIsRefusedOnlyWhenItIsNew(t *testing.T) {
	_, err := Load([]string{"SHARDCAR_JOB_NAME=billing", "SHARDCAR_JOB_CRON=@every 1 30s"})
	mentions(t, err, "SHARDCAR_JOB_CRON", "space inside a number", "@every 130s")
	stored := load(t, "JOB_CRON=@every 1 m 30 s").Jobs[0].Definition
	_, err = Edit("billing", stored, map[string]string{"cron": "@every 1 30s"})
	mentions(t, err, "cron", "space inside a number")

	stored.Cron = "@every 1 30s"
	stored = edit(t, stored, map[string]string{"shards": "2"})
	if fires := NextFires(&stored, 1, 1); len(fires) != 1 || fires[0].Unix() != 130 {
		t.Errorf("the stored job fires at %v", fires)
	}
}
