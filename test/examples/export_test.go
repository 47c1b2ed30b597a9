//go:build full

package examples_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/testbed"
	"github.com/shardcar/shardcar/test/rig"
)

const (
	exportPages = 100
	exportRows  = exportPages * 100
	appKey      = "the key that the app knows"
)

func signingSecret(key string) string {
	return "whsec_" + base64.StdEncoding.EncodeToString([]byte(key))
}

// An export is one shard's run of the export example, on two pods.
type export struct {
	*cluster
	data string
}

func startExport(t *testing.T, sidecarKey string) export {
	return startExportOf(t, sidecarKey, exportPages)
}

func startExportOf(t *testing.T, sidecarKey string, pages int) export {
	need(t, "node", "nodejs npm")
	dir, data := exampleDir(t, "node/export"), t.TempDir()
	if _, err := os.Stat(filepath.Join(dir, "node_modules")); err != nil {
		t.Fatalf("%v: run `npm ci --prefix examples/node/export`", err)
	}
	c := startCluster(t, 2, 1, func(address string) testbed.Command {
		return testbed.Command{Path: "node", Args: []string{"app.js"}, Dir: dir, Env: append(listening(address),
			"DATA_DIR="+data, "HEARTBEAT_TIMEOUT_SECONDS=8", "PAGES="+strconv.Itoa(pages), "SIGNING_SECRET="+signingSecret(appKey))}
	}, "JOB_HEARTBEAT_TIMEOUT=8s", "SIGNING_SECRET="+signingSecret(sidecarKey))
	c.live().Do("trigger", rig.Job)
	return export{c, data}
}

// underWay waits for a stored checkpoint, and gives its page and the pod at work.
func (e export) underWay() (worker *pod, page int) {
	var checkpoint struct{ Page int }
	e.live().AwaitStatus(rig.Job, "a checkpoint is stored", func(status api.JobStatus) bool {
		shards := status.Shards
		if len(shards) == 0 || shards[0].Run == nil || json.Unmarshal(shards[0].Run.Checkpoint, &checkpoint) != nil {
			return false
		}
		worker = e.pods[slices.IndexFunc(e.pods, func(p *pod) bool { return p.Name == shards[0].Run.Instance })]
		return checkpoint.Page > 0
	})
	return worker, checkpoint.Page
}

// logged gives the pages at which the apps logged event, in ascending order.
func (e export) logged(event string) (pages []int) {
	pattern := regexp.MustCompile(event + ` at page (\d+)`)
	for _, p := range e.pods {
		for _, match := range pattern.FindAllStringSubmatch(p.app.Output(), -1) {
			page, _ := strconv.Atoi(match[1])
			pages = append(pages, page)
		}
	}
	slices.Sort(pages)
	return pages
}

// wantEveryRowOnce waits for the run to succeed and checks its files.
func (e export) wantEveryRowOnce() api.Run {
	e.T.Helper()
	run := e.wantRuns(1, job.Succeeded)[0]
	var got, want strings.Builder
	files, _ := filepath.Glob(filepath.Join(e.data, run.RunID, "*.csv"))
	for _, file := range files {
		rows, err := os.ReadFile(file)
		if err != nil {
			e.T.Fatalf("%v", err)
		}
		got.Write(rows)
	}
	for row := range exportRows {
		fmt.Fprintf(&want, "0,%d\n", row)
	}
	if got.String() != want.String() || run.Result != fmt.Sprintf(`{"rows":%d}`, exportRows) {
		e.T.Errorf("%d files with %d rows and the result %s, want %d rows in order", len(files), strings.Count(got.String(), "\n"), run.Result, exportRows)
	}
	return run
}

func TestExportOutlivesARestartOfItsSidecar(t *testing.T) {
	e := startExport(t, appKey)
	worker, _ := e.underWay()
	worker.Kill()
	worker.Relaunch()
	e.wantEveryRowOnce()
	if starts := e.logged("starting"); len(starts) != 1 {
		t.Errorf("want one call, got starts at pages %v", starts)
	}
}

func TestExportMovesAtADrainAndRepeatsNoPage(t *testing.T) {
	e := startExport(t, appKey)
	worker, _ := e.underWay()
	if _, err := worker.API.Drain(t.Context(), ""); err != nil {
		t.Fatal(err)
	}
	worker.Kill() // as the pod ends after its drain
	run := e.wantEveryRowOnce()
	if starts, stops := e.logged("starting"), e.logged("told to stop"); len(stops) != 1 || !slices.Equal(starts, []int{0, stops[0]}) || run.Instance == worker.Name {
		t.Errorf("started at pages %v, stopped at %v, moved from %s to %s", starts, stops, worker.Name, run.Instance)
	}
}

func TestExportResumesFromItsCheckpointWhenItsAppIsKilled(t *testing.T) {
	e := startExport(t, appKey)
	worker, page := e.underWay()
	worker.app.Kill()
	e.wantEveryRowOnce()
	if starts := e.logged("starting"); len(starts) != 2 || starts[1] < page {
		t.Errorf("started at pages %v, with a checkpoint at %d", starts, page)
	}
}

func TestExportOutlivesAnOutageOfZooKeeper(t *testing.T) {
	e := startExport(t, appKey)
	_, page := e.underWay()
	e.zookeeper.Nodes[0].Kill()
	testbed.Eventually(t, "the app has stopped or written its last page", func() bool {
		files, _ := filepath.Glob(filepath.Join(e.data, "*", "*.csv"))
		return len(files) == exportPages || len(e.logged("told to stop")) > 0
	})
	if err := e.zookeeper.Nodes[0].Restart(); err != nil {
		t.Fatal(err)
	}
	e.wantEveryRowOnce()
	if starts := e.logged("starting"); len(starts) > 1 && starts[1] < page {
		t.Errorf("started at pages %v, with a checkpoint at %d", starts, page)
	}
}

func TestExportRefusesACallSignedWithAnotherKey(t *testing.T) {
	e := startExport(t, "a key that the app has never seen")
	if run := e.wantRuns(1, job.Failed)[0]; run.Status != http.StatusUnauthorized || len(e.logged("starting")) > 0 {
		t.Errorf("%+v", run)
	}
}
