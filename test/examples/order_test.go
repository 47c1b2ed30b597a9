//go:build full

package examples_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/shardcar/shardcar/internal/testbed"
	"github.com/shardcar/shardcar/test/rig"
)

func TestTheOrderExamplesUndoAllThatMayHaveBeenDone(t *testing.T) {
	for program, story := range map[string]string{"python3": "python/tasks/order.py", "node": "node/tasks/order.js"} {
		t.Run(program, func(t *testing.T) {
			o := startOrders(t, program, story)
			const (
				add    = `task add order %s --input {"to":"Lisbon"} --wait`
				undone = "the order was undone"
			)

			o.lose("charge")
			o.fails(fmt.Sprintf(add, "a"), undone, "reserve charge recall refund release")

			o.lose("ship")
			o.fails(fmt.Sprintf(add, "b"), undone, "reserve charge ship recall refund release")
			o.fails("task rerun order b --wait", undone, "")
			o.lose("b") // so the rerun's first step comes with the source "failover"
			o.fails("task rerun order b --wait", undone, "")
			o.fails("task rerun fulfil ship --wait --parent "+o.app.Calls(func(c rig.Call) bool { return c.Key == "b" })[0].RunID, "given up", "")

			o.lose("ship", "recall")
			o.fails(fmt.Sprintf(add, "c"), "rerun to finish undoing", "reserve charge ship recall")
			o.fails("task rerun order c --wait", undone, "recall refund release")
		})
	}
}

// orders stands between a sidecar and an example's handlers, and loses some of their answers.
type orders struct {
	t        *testing.T
	pod      *rig.Pod
	app      *rig.App
	handlers string // their URL

	mu   sync.Mutex
	lost map[string]bool // the keys whose next answer is lost
	done []string        // the actions that the example has carried out
}

func startOrders(t *testing.T, program, story string) *orders {
	// The example starts as usual, but its first command only prints where its handlers are, and never ends.
	bin := t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\n[ $# = 0 ] && exec '%s'\necho \"handlers: $SHARDCAR_APP_URL\"\nexec sleep 600\n", testbed.Build(t))
	testbed.Check(t, os.WriteFile(filepath.Join(bin, "shardcar"), []byte(script), 0o700))
	example := testbed.StartProcess(t, testbed.Command{
		Path: program, Args: []string{exampleDir(t, story)},
		Env: []string{"PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH"), "TMPDIR=" + bin},
	})
	printed := regexp.MustCompile(`handlers: (.+)\n`)
	testbed.Eventually(t, "the example serves its handlers", func() bool { return printed.MatchString(example.Output()) })

	c := rig.NewCluster(t, "", "JOB_0_NAME=order", "JOB_0_TASKS=true", "JOB_1_NAME=fulfil", "JOB_1_TASKS=true", "JOB_1_FAILOVER=false")
	c.Embed()
	o := &orders{t: t, app: c.App, handlers: printed.FindStringSubmatch(example.Output())[1], lost: map[string]bool{}}
	c.App.Answer(o.forward)
	o.pod = c.Start("a")
	return o
}

func (o *orders) forward(c rig.Call) (int, string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	status, body, err := rig.Try(o.t.Context(), http.MethodPost, o.handlers, c.Body)
	if c.Job == "fulfil" && status == http.StatusOK {
		o.done = append(o.done, c.Key)
	}
	if err != nil || o.lost[c.Key] {
		delete(o.lost, c.Key)
		return rig.BreakOff, ""
	}
	return status, body
}

func (o *orders) lose(keys ...string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, key := range keys {
		o.lost[key] = true
	}
}

// fails runs a command that must fail with these words, after exactly these actions.
func (o *orders) fails(command, says, actions string) {
	o.t.Helper()
	status, stdout, stderr := o.pod.Shardcar(strings.Fields(command)...)
	o.mu.Lock()
	defer o.mu.Unlock()
	if done := strings.Join(o.done, " "); status != 1 || !strings.Contains(stdout+stderr, says) || done != actions {
		o.t.Errorf("%s ended with status %d after %q, want 1 and %q after %q", command, status, done, says, actions)
	}
	o.done = nil
}
