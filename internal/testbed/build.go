package testbed

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// A build is a binary, and the guard that removes it when this process ends.
type build struct {
	path  string
	guard *guard
}

var buildOnce = sync.OnceValues(func() (build, error) {
	root, err := Root()
	if err != nil {
		return build{}, err
	}
	dir, guard, err := tempDir("shardcar-build-")
	if err != nil {
		return build{}, err
	}
	path := filepath.Join(dir, "shardcar")
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./cmd/shardcar")
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		guard.cleanUp()
		return build{}, fmt.Errorf("build shardcar: %w\n%s", err, output)
	}
	noteSources(root)
	return build{path, guard}, nil
})

// Build returns the path of shardcar, built from this checkout once per
// process. TESTBED_BINARY names one to use instead.
func Build(t T) string {
	t.Helper()
	if named := os.Getenv("TESTBED_BINARY"); named != "" {
		path, err := filepath.Abs(named)
		Check(t, err)
		return path
	}
	b, err := buildOnce()
	Check(t, err)
	return b.path
}

// Root returns the top folder of the checkout that holds the working directory.
func Root() (string, error) {
	output, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("find the checkout: %w", err)
	}
	return strings.TrimSpace(string(output)), nil
}

// noteSources lists the checkout's folders. Go's test cache tracks what a test
// opens but not what its children do, and would replay a pass after an edit.
func noteSources(root string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules") {
			return filepath.SkipDir
		}
		return nil
	})
}
