//go:build full

package examples_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shardcar/shardcar/internal/testbed"
)

func TestTheTaskExamplesTellTheirStories(t *testing.T) {
	bin := t.TempDir()
	testbed.Check(t, os.Symlink(testbed.Build(t), filepath.Join(bin, "shardcar")))
	for _, language := range []struct{ folder, program, suffix, debian string }{
		{"python", "python3", ".py", "python3"},
		{"node", "node", ".js", "nodejs"},
	} {
		need(t, language.program, language.debian)
		for story, printed := range map[string]map[string]int{
			"expire": {`{"order":"cancelled"}`: 1, "Order 7 is paid, and order 8 is cancelled.": 1},
			"billing": {
				"4997 succeeded, 3 failed": 1, "4500000}": 1, "Done: 1 succeeded.": 1,
				"The rerun charged tenant-13, tenant-2500, tenant-4999. There are 5000 payments.": 1,
			},
			"order": {
				"order-7: reserve\norder-7: charge\norder-7: ship\n": 1, `Done: succeeded: {"shipped":true}`: 1, "order-7: refund": 0,
				"order-8: charge": 1, "order-8: refund": 1, "order-8: release": 1, "order-8: ship": 0, "Done: failed": 1,
			},
			"approval": {
				"mail for expense-7": 1, "a signal, since": 1, `{"decision":"approved","by":"ada"}`: 1, "Unread signals": 0,
				"mail for expense-8, day-2": 1, `{"decision":"expired"}`: 1,
			},
		} {
			t.Run(language.folder+"/"+story, func(t *testing.T) {
				temp := t.TempDir()
				output := mustRun(t, testbed.Command{
					Path: language.program, Args: []string{exampleDir(t, language.folder+"/tasks/"+story+language.suffix)},
					Env: []string{"PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH"), "TMPDIR=" + temp},
				})
				output = strings.ReplaceAll(output, "waiting for a signal", "") // --wait shows progress as often as it sees some
				for text, want := range printed {
					if got := strings.Count(output, text); got != want {
						t.Errorf("%q was printed %d times, want %d", text, got, want)
					}
				}
				if left, _ := os.ReadDir(temp); len(left) > 0 {
					t.Errorf("files were left: %v", left)
				}
			})
		}
	}
}

func TestATaskExampleEndsIfItsSidecarIsKilledAtTheStart(t *testing.T) {
	bin := t.TempDir()
	testbed.Check(t, os.WriteFile(filepath.Join(bin, "shardcar"), []byte("#!/bin/sh\nkill -9 $$\n"), 0o700))
	for program, story := range map[string]string{"python3": "python/tasks/expire.py", "node": "node/tasks/expire.js"} {
		p := testbed.StartProcess(t, testbed.Command{
			Path: program, Args: []string{exampleDir(t, story)},
			Env: []string{"PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH")},
		})
		if status := p.Exit(t); status != 1 || !strings.Contains(p.Output(), "the sidecar did not start") {
			t.Errorf("%s ended with status %d", story, status)
		}
	}
}
