//go:build full

package ship

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/shardcar/shardcar/internal/testbed"
	"github.com/shardcar/shardcar/test/rig"
)

// Compiling for another platform takes minutes, so that is left to make test-release.
var allPlatforms = flag.Bool("all-platforms", false, "build the archives and the image for other platforms too")

func TestAnUnpackedArchiveRunsAJob(t *testing.T) {
	dist, home := t.TempDir(), t.TempDir()
	platforms, env := []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}, []string(nil)
	if !*allPlatforms {
		platforms = []string{runtime.GOOS + "/" + runtime.GOARCH}
		env = []string{"PLATFORMS=" + platforms[0]}
	}
	run(t, env, "make", "dist", "VERSION=v1.2.3", "DIST="+dist)
	sums, err := os.ReadFile(filepath.Join(dist, "SHA256SUMS"))
	testbed.Check(t, err)

	for _, platform := range platforms {
		system, arch, _ := strings.Cut(platform, "/")
		name := fmt.Sprintf("shardcar_v1.2.3_%s_%s", system, arch)
		path := filepath.Join(dist, name+".tar.gz")
		archive, err := os.ReadFile(path)
		testbed.Check(t, err)
		expectText(t, string(sums), fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name))

		run(t, nil, "tar", "-x", "-f", path, "-C", home)
		expectStatic(t, filepath.Join(home, name, "shardcar"), system, arch)
	}

	binary := filepath.Join(home, fmt.Sprintf("shardcar_v1.2.3_%s_%s", runtime.GOOS, runtime.GOARCH), "shardcar")
	expectText(t, run(t, nil, binary, "version"), "v1.2.3")
	expectText(t, run(t, nil, binary, "--version"), "shardcar v1.2.3")
	if code, _ := os.ReadFile(binary); bytes.Contains(code, []byte("text/template.(*state).evalField")) {
		t.Error("the binary can execute templates, so the linker has kept every unused method, and each sidecar takes 4 MiB more")
	}
	for _, link := range all(`\]\(([^):#]+)[)#]`, rig.ReadPage(t, "README.md").Prose) {
		if _, err := os.Stat(filepath.Join(filepath.Dir(binary), link)); err != nil {
			t.Errorf("the archive's README links to %s, which the archive lacks", link)
		}
	}
	expectToRunAlone(t, binary)
	run(t, nil, "python3", filepath.Join(filepath.Dir(binary), "examples/python/tasks/expire.py"))
}

func TestABinaryInstalledFromACloneOutlivesTheClone(t *testing.T) {
	checkout, err := filepath.Abs(root)
	testbed.Check(t, err)
	clone, bin := t.TempDir(), t.TempDir()
	run(t, nil, "git", "clone", "--quiet", "file://"+checkout, clone)
	run(t, []string{"GOBIN=" + bin}, "go", "-C", clone, "install", "./cmd/shardcar")
	testbed.Check(t, os.RemoveAll(clone))
	expectToRunAlone(t, filepath.Join(bin, "shardcar"))
}

func expectToRunAlone(t *testing.T, binary string) {
	t.Helper()
	expectToRunAJob(t, func(settings []string) *testbed.Process {
		return testbed.StartProcess(t, testbed.Command{Path: binary, Env: settings, Dir: t.TempDir()})
	})
}

func expectStatic(t *testing.T, binary, system, arch string) {
	t.Helper()
	info := run(t, nil, "go", "version", "-m", binary)
	for _, setting := range []string{"CGO_ENABLED=0", "GOOS=" + system, "GOARCH=" + arch} {
		expectText(t, info, setting)
	}
}
