package embedded

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
	"go.uber.org/goleak"

	"github.com/shardcar/shardcar/internal/registry"
	"github.com/shardcar/shardcar/internal/registry/registrytest"
	"github.com/shardcar/shardcar/internal/testbed"
)

const writerDir = "EMBEDDED_TEST_WRITER_DIR"

func TestMain(m *testing.M) {
	if dir := os.Getenv(writerDir); dir != "" {
		fmt.Println(writeUntilKilled(dir))
		os.Exit(1)
	}
	goleak.VerifyTestMain(m)
}

// writeUntilKilled counts in two nodes at once, and prints each acknowledged count.
func writeUntilKilled(dir string) error {
	ctx := context.Background()
	r, err := Open(dir)
	if err != nil {
		return err
	}
	s, err := r.Connect(ctx, func(registry.Event) {})
	if err != nil {
		return err
	}
	n, err := s.Get(ctx, "/left", false)
	if err == nil {
		_, err = s.Commit(ctx, registry.CreateEphemeral("/writer", nil))
	}
	for count := n.Version + 1; err == nil; count++ {
		data := []byte(strconv.Itoa(int(count)))
		if _, err = s.Commit(ctx, registry.Set("/left", data, count-1), registry.Set("/right", data, count-1)); err == nil {
			fmt.Println(s.ID(), count)
		}
	}
	return err
}

func TestKilledProcessLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := open(t, dir)
	registrytest.Connect(t, r).Must(registry.Create("/left", nil), registry.Create("/right", nil))
	closeRegistry(t, r)

	for round := range 3 {
		writer := testbed.StartProcess(t, testbed.Command{Path: os.Args[0], Env: []string{writerDir + "=" + dir}})
		testbed.Eventually(t, "the writer is at work", func() bool { return strings.Count(writer.Output(), "\n") > 5 })
		if round == 0 {
			wantRefusal(t, dir, dir+" is in use by another process")
		}
		writer.Kill()
		lines := strings.Split(strings.TrimSpace(writer.Output()), "\n")
		var id int64
		var acknowledged int32
		_, err := fmt.Sscan(lines[len(lines)-1], &id, &acknowledged)
		must(t, err)

		r := open(t, dir)
		c := registrytest.Connect(t, r)
		left, err := c.Get(t.Context(), "/left", false)
		if err != nil || left.Version < acknowledged || c.ID() <= id {
			t.Fatalf("session %d wrote %d; session %d reads %d (%v)", id, acknowledged, c.ID(), left.Version, err)
		}
		c.Want("/right", strconv.Itoa(int(left.Version)), left.Version)
		c.WantChildren("/", "left", "right")
		closeRegistry(t, r)
	}
}

func TestRestartKeepsNodesAndTheirOrder(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "new", "folder")
	r := open(t, dir)
	c := registrytest.Connect(t, r)
	c.Must(registry.Create("/a", nil), registry.Create("/a/b", nil), registry.Create("/a-b", nil), registry.Create("/a/gone", nil))
	c.Must(registry.Set("/a/b", []byte("kept"), 0), registry.Delete("/a/gone", 0), registry.Set("/", []byte("root"), 0))
	c.Must(registry.Delete("/a-b", 0), registry.CreateEphemeral("/a-b", nil))
	for range 5 { // the file hears nothing of these
		c = registrytest.Connect(t, r)
	}
	lastID := c.ID()
	c.Must(registry.CreateEphemeral("/newest", nil))
	kept, newest := c.Want("/a/b", "kept", 1), c.Want("/newest", "", 0)
	closeRegistry(t, r)
	c.Await(registry.Event{Kind: registry.Ended})
	c.WantCallsFail(t.Context(), "/a", registry.ErrSessionEnded)
	if _, err := r.Connect(t.Context(), func(registry.Event) {}); err == nil {
		t.Error("a closed registry gave a session")
	}

	c = registrytest.Connect(t, open(t, dir))
	if c.ID() <= lastID {
		t.Errorf("session %d follows session %d", c.ID(), lastID)
	}
	c.Want("/", "root", 1)
	c.WantChildren("/", "a")
	c.WantChildren("/a", "b")
	c.Must(registry.Create("/later", nil))
	if c.Want("/a/b", "kept", 1).Created != kept.Created || c.Want("/later", "", 0).Created <= newest.Created {
		t.Error("the order of creation did not survive")
	}
}

func TestOnlyPersistentChangesTouchTheFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := open(t, dir)
	registrytest.Connect(t, r).Must(registry.Create("/a", []byte("value")))
	before, err := os.ReadFile(filepath.Join(dir, fileName))
	must(t, err)

	c := registrytest.Connect(t, r)
	c.Must(registry.CreateEphemeral("/a/mine", nil), registry.CreateEphemeral("/a/brief", nil))
	c.Must(registry.Check("/a", 0), registry.Set("/a/mine", []byte("x"), 0), registry.Delete("/a/brief", 0))
	if _, err := c.Commit(t.Context(), registry.Set("/a", nil, 0), registry.Check("/a", 9)); err == nil {
		t.Error("a wrong version was accepted")
	}
	c.Close()
	if after, err := os.ReadFile(filepath.Join(dir, fileName)); err != nil || !bytes.Equal(before, after) {
		t.Errorf("the file changed (%v)", err)
	}
	if held := r.nodes["/a"].Data; held != nil {
		t.Errorf("%q is held in memory as well", held)
	}
}

func TestReadersSeeTheOldValueUntilTheNewIsPublished(t *testing.T) {
	t.Parallel()
	r := open(t, t.TempDir())
	c := registrytest.Connect(t, r)
	c.Must(registry.Create("/a", []byte("old")), registry.Create("/b", []byte("doomed")))

	d := r.newDraft()
	must(t, d.add(nil, 0, []registry.Op{registry.Set("/a", []byte("new"), 0), registry.Delete("/b", 0)}))
	must(t, r.save(d))
	c.Want("/a", "old", 0)
	c.Want("/b", "doomed", 0)
	r.publish(d)
	c.Want("/a", "new", 1)
}

// If only the last sync fails, the file holds a write that no reader was shown.
func TestWriteThatFailedAfterReachingTheFileIsInDoubtAndThenUndone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := open(t, dir)
	c := registrytest.Connect(t, r)
	c.Must(registry.Create("/a", []byte("old")))

	must(t, r.keepInMemory([]string{"/a"}))
	must(t, r.file.write(r.serial+1, nil, []string{"/a", "/big"}, func(string) (registry.Node, bool) { return registry.Node{Version: 7}, true }))
	r.file.db.MaxSize = 256 << 10
	_, err := c.Commit(t.Context(), registry.Set("/a", []byte("new"), 0), registry.Create("/big", make([]byte, 900_000)))
	if !errors.Is(err, registry.ErrDisconnected) || errors.Is(err, registry.ErrUnwritable) {
		t.Fatalf("got %v", err)
	}
	c.Want("/a", "old", 0)

	c.Must(registry.Create("/b", nil))
	closeRegistry(t, r)
	c = registrytest.Connect(t, open(t, dir))
	c.Want("/a", "old", 0)
	c.WantChildren("/", "a", "b")
}

// formatOne writes a file byte by byte as format 1 has it, then applies edit.
func formatOne(t *testing.T, edit func(*bbolt.Tx) error) (dir string) {
	dir = t.TempDir()
	db, err := bbolt.Open(filepath.Join(dir, "registry.db"), 0o600, nil)
	must(t, err)
	must(t, db.Update(func(tx *bbolt.Tx) error {
		meta, err := tx.CreateBucket([]byte("meta"))
		must(t, err)
		nodes, err := tx.CreateBucket([]byte("nodes"))
		must(t, err)
		return errors.Join(meta.Put([]byte("format"), []byte("1")), meta.SetSequence(300),
			nodes.Put([]byte("/a"), []byte("\x00\x00\x00\x02"+"\x00\x00\x00\x00\x00\x00\x01\x01"+"data")), edit(tx))
	}))
	must(t, db.Close())
	return dir
}

func TestFormatOneOpens(t *testing.T) {
	t.Parallel()
	c := registrytest.Connect(t, open(t, formatOne(t, func(*bbolt.Tx) error { return nil })))
	if created := c.Want("/a", "data", 2).Created; created != 257 || c.ID() <= 300 {
		t.Errorf("created at %d, in a session %d", created, c.ID())
	}
}

func TestUnreadableFileIsRefusedByNameAndLeftAlone(t *testing.T) {
	t.Parallel()
	put := func(bucket, key, value string) func(*bbolt.Tx) error {
		return func(tx *bbolt.Tx) error { return tx.Bucket([]byte(bucket)).Put([]byte(key), []byte(value)) }
	}
	garbage := t.TempDir()
	must(t, os.WriteFile(filepath.Join(garbage, fileName), bytes.Repeat([]byte("text "), 9000), 0o600))
	for want, dir := range map[string]string{
		`has format "3", and this shardcar reads up to format 2`: formatOne(t, put("meta", "format", "3")),
		"its format and its rows do not agree":                   formatOne(t, put("meta", "format", "2")),
		"not hold a shardcar registry":                           formatOne(t, func(tx *bbolt.Tx) error { return tx.DeleteBucket([]byte("meta")) }),
		`node "/b" is cut short`:                                 formatOne(t, put("nodes", "/b", "short")),
		`"/no/parent" is cut short or has no parent`:             formatOne(t, put("nodes", "/no/parent", "long enough to pass")),
		"is damaged (invalid database)":                          garbage,
	} {
		before, err := os.ReadFile(filepath.Join(dir, fileName))
		must(t, err)
		wantRefusal(t, dir, want)
		if after, err := os.ReadFile(filepath.Join(dir, fileName)); err != nil || !bytes.Equal(before, after) {
			t.Errorf("%s: the file changed (%v)", want, err)
		}
	}
	wantRefusal(t, filepath.Join(garbage, fileName), "SHARDCAR_DATA_DIR")
}

func wantRefusal(t *testing.T, dir, want string) {
	t.Helper()
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
