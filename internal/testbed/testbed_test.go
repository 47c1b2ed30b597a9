package testbed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	switch os.Getenv("TESTBED_TEST_ROLE") {
	case "parent":
		child, err := launch(Command{Path: os.Args[0], Env: []string{"TESTBED_TEST_ROLE=child"}, Stderr: os.Stdout})
		if err == nil {
			<-child.Done()
		}
	case "child":
		if listener, err := net.Listen("tcp", os.Getenv("TESTBED_TEST_ADDR")); err == nil {
			fmt.Fprintln(os.Stderr, "listening")
			time.Sleep(2 * patience)
			listener.Close()
		}
	default:
		goleak.VerifyTestMain(m)
	}
}

func TestProcessGivesItsOutputAndStatus(t *testing.T) {
	t.Setenv("SHARDCAR_TOKEN", "from the developer's shell")
	p := StartProcess(t, Command{Path: "sh", Args: []string{"-c", `echo "$A$SHARDCAR_TOKEN"; echo two >&2; exit 3`}, Env: []string{"A=one"}})
	if status := p.Exit(t); status != 3 || p.Output() != "one\ntwo\n" || p.Running() {
		t.Errorf("status %d, output %q", status, p.Output())
	}
}

func TestProcessDiesWithAKilledParent(t *testing.T) {
	addr := FreeAddr(t)
	parent := StartProcess(t, Command{Path: os.Args[0], Env: []string{"TESTBED_TEST_ROLE=parent", "TESTBED_TEST_ADDR=" + addr}})
	Eventually(t, "the child listens", func() bool { return parent.Output() == "listening\n" })
	parent.Kill()
	Eventually(t, "the child is gone", func() bool { return refuses(addr) })
}

func refuses(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

func TestReservedPortsDiffer(t *testing.T) {
	seen := map[string]bool{}
	for range 500 { // enough that chance alone would repeat one
		seen[FreeAddr(t)] = true
	}
	if len(seen) != 500 {
		t.Errorf("500 reservations gave %d ports", len(seen))
	}
}

func TestMissingZooKeeperNamesTheRemedy(t *testing.T) {
	t.Setenv("ZOOKEEPER_HOME", t.TempDir())
	if err := Run(t.Context(), io.Discard, func(t T) { StartZooKeeper(t) }); err == nil || !strings.Contains(err.Error(), installCommand) {
		t.Errorf("got %v", err)
	}
}

func TestUntilNamesWhatNeverHappened(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Until(ctx, "pigs fly", func() bool { return false }); !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "pigs fly") {
		t.Errorf("got %v", err)
	}
}

func TestProxyFaults(t *testing.T) {
	listener, err := net.Listen("tcp", FreeAddr(t))
	Check(t, err)
	defer listener.Close()
	proxy := StartProxy(t, listener.Addr().String())
	var client, server net.Conn
	connect := func() {
		client, err = net.Dial("tcp", proxy.Addr)
		Check(t, err)
		server, err = listener.Accept()
		Check(t, err)
		for _, conn := range []net.Conn{client, server} {
			t.Cleanup(func() { conn.Close() })
		}
	}
	send := func(conn net.Conn, text string) {
		_, err := io.WriteString(conn, text)
		Check(t, err)
	}
	expect := func(conn net.Conn, want string, wantErr error) {
		t.Helper()
		wait := patience
		if errors.Is(wantErr, os.ErrDeadlineExceeded) {
			wait = 100 * time.Millisecond
		}
		Check(t, conn.SetReadDeadline(time.Now().Add(wait)))
		buffer := make([]byte, 64)
		if n, err := conn.Read(buffer); string(buffer[:n]) != want || !errors.Is(err, wantErr) {
			t.Fatalf("read %q (%v), want %q (%v)", buffer[:n], err, want, wantErr)
		}
	}

	connect()
	proxy.Blackhole()
	send(client, "delayed")
	client.Close()
	expect(server, "", os.ErrDeadlineExceeded)
	proxy.Heal()
	expect(server, "delayed", nil)
	expect(server, "", io.EOF)

	connect()
	proxy.DropReplies()
	send(client, "request")
	expect(server, "request", nil)
	send(server, "reply")
	expect(client, "", os.ErrDeadlineExceeded)
	proxy.Cut()
	expect(client, "", io.EOF)

	proxy.Refuse()
	if !refuses(proxy.Addr) {
		t.Error("the port is still open")
	}
	proxy.Heal()
	connect()
	send(server, "healed")
	expect(client, "healed", nil)
}
