package testbed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A Node is one ZooKeeper server.
type Node struct {
	Addr    string
	TLSAddr string // with TLS

	dir     string
	command Command

	mu      sync.Mutex
	process *Process // nil while killed
	frozen  bool
}

// Kill is kill -9. The node keeps its data and its ports.
func (n *Node) Kill() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != nil {
		n.process.Kill()
	}
	n.process, n.frozen = nil, false
}

// Restart starts the node, after killing it if need be. It does not wait, since
// the node may need others to serve: see ZooKeeper.Ready.
func (n *Node) Restart() (err error) {
	n.Kill()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.process, err = launch(n.command)
	return err
}

// Wipe kills the node and destroys its data.
func (n *Node) Wipe() error {
	n.Kill()
	return os.RemoveAll(n.dataDir())
}

// Backup copies the node's data while it runs. restore kills the node, and puts the copy back.
func (n *Node) Backup(t T) (restore func() error) {
	data, backup := n.dataDir(), t.TempDir()
	n.Freeze()
	defer n.Thaw()
	Check(t, os.CopyFS(backup, os.DirFS(data)))
	return func() error { return errors.Join(n.Wipe(), os.CopyFS(data, os.DirFS(backup))) }
}

// dataDir is where ZooKeeper keeps its log and its snapshots.
func (n *Node) dataDir() string { return filepath.Join(n.dir, "version-2") }

// FillDisk makes the node's writes to files fail until it is restarted, as on a full
// disk. It limits the size of the node's files to zero with Linux's prlimit.
func (n *Node) FillDisk() error {
	if output, err := exec.Command("prlimit", "--fsize=0", "--pid", strconv.Itoa(n.Pid())).CombinedOutput(); err != nil {
		return fmt.Errorf("fill the disk of ZooKeeper, which needs Linux and prlimit: %w %s", err, output)
	}
	return nil
}

// Freeze stops the node with SIGSTOP: it accepts connections and says nothing.
func (n *Node) Freeze() { n.setFrozen(true, (*Process).Freeze) }

// Thaw undoes Freeze.
func (n *Node) Thaw() { n.setFrozen(false, (*Process).Thaw) }

func (n *Node) setFrozen(frozen bool, signal func(*Process)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != nil {
		n.frozen = frozen
		signal(n.process)
	}
}

// Pid is the id of the node's process. A node that has been killed has none, and Pid then panics.
func (n *Node) Pid() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process.Pid()
}

// awake returns the node's process, unless it is killed or frozen.
func (n *Node) awake() *Process {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.frozen {
		return nil
	}
	return n.process
}

// Monitor returns the numbers that the mntr command gives, such as
// zk_packets_received, zk_znode_count, zk_watch_count and
// zk_approximate_data_size. It adds "zxid", which counts transactions for as
// long as one leader lasts.
func (n *Node) Monitor(ctx context.Context) (map[string]float64, error) {
	report, err := n.ask(ctx, "mntr")
	if err != nil {
		return nil, err
	}
	figures := map[string]float64{}
	for line := range strings.Lines(report) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "\t")
		if number, err := strconv.ParseFloat(value, 64); err == nil {
			figures[name] = number
		}
	}
	zxid, err := strconv.ParseInt(n.status(ctx, "Zxid"), 0, 64)
	if err != nil || len(figures) == 0 {
		return nil, fmt.Errorf("ZooKeeper at %s is not serving", n.Addr)
	}
	figures["zxid"] = float64(zxid)
	return figures, nil
}

// mode is "leader", "follower" or "standalone", or empty if the node is not serving.
func (n *Node) mode(ctx context.Context) string { return n.status(ctx, "Mode") }

// status is one field of the srvr command's report, or empty.
func (n *Node) status(ctx context.Context, field string) string {
	report, _ := n.ask(ctx, "srvr")
	_, rest, _ := strings.Cut(report, "\n"+field+": ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

// ask sends one of ZooKeeper's four-letter commands.
func (n *Node) ask(ctx context.Context, command string) (string, error) {
	// A server that is starting up can accept a command and never answer it.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", n.Addr)
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	if _, err := io.WriteString(conn, command); err != nil {
		return "", err
	}
	report, err := io.ReadAll(conn)
	return string(report), err
}
