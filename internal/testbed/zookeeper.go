package testbed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// MaxSessionTimeout is the longest that a testbed ZooKeeper grants. The shortest
// is two ticks.
const MaxSessionTimeout = 2 * time.Minute

// installCommand installs ZooKeeper and Java, or says how to on this system.
const installCommand = "scripts/need.sh zookeeper"

// ZooKeeperOptions vary a ZooKeeper from the zero value, which is one server
// that starts quickly and syncs nothing.
type ZooKeeperOptions struct {
	Nodes   int           // default 1
	Tick    time.Duration // default 200ms
	Fsync   bool          // sync the log before each reply, as in production
	HeapMiB int           // default 256
	FullJIT bool          // the optimising compiler: slower to start, right for benchmarks
	TLS     bool          // also serve TLS, demanding a client certificate
	Config  string        // more lines for zoo.cfg
}

// A ZooKeeper is a server or an ensemble on loopback.
type ZooKeeper struct {
	Addr        string // every node's Addr, joined by commas
	Nodes       []*Node
	Certificate *Certificate // with TLS
}

// StartZooKeeper starts one server.
func StartZooKeeper(t T) *ZooKeeper {
	t.Helper()
	return StartZooKeeperWith(t, ZooKeeperOptions{})
}

// StartZooKeeperWith starts ZooKeeper from ZOOKEEPER_HOME or Debian's package, and
// waits until it serves.
func StartZooKeeperWith(t T, options ZooKeeperOptions) *ZooKeeper {
	t.Helper()
	java, err := javaCommand(options)
	Check(t, err)
	dir, guard, err := tempDir("shardcar-zookeeper-")
	Check(t, err)
	t.Cleanup(guard.cleanUp)
	z := new(ZooKeeper)
	Check(t, z.configure(t, dir, java, options))
	for _, n := range z.Nodes {
		t.Cleanup(n.Kill)
		Check(t, n.Restart())
	}
	Check(t, z.Ready(t.Context()))
	return z
}

// Ready waits until every node that is neither killed nor frozen serves clients.
func (z *ZooKeeper) Ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, n := range z.Nodes {
		p := n.awake()
		if p == nil {
			continue
		}
		err := Until(ctx, n.Addr+" serves", func() bool { return !p.Running() || n.mode(ctx) != "" })
		if err == nil && !p.Running() {
			err = fmt.Errorf("%s has exited", n.Addr)
		}
		if err != nil {
			return fmt.Errorf("%w\n%s", err, p.outputEnd())
		}
	}
	return nil
}

// Leader waits until a node leads, or stands alone, and returns it.
func (z *ZooKeeper) Leader(ctx context.Context) (*Node, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var leader int
	err := Until(ctx, "ZooKeeper has a leader", func() bool {
		leader = slices.IndexFunc(z.Nodes, func(n *Node) bool {
			return n.awake() != nil && slices.Contains([]string{"leader", "standalone"}, n.mode(ctx))
		})
		return leader >= 0
	})
	if err != nil {
		return nil, err
	}
	return z.Nodes[leader], nil
}

// configure gives each node its ports, its folder and its zoo.cfg.
func (z *ZooKeeper) configure(t T, dir string, java Command, options ZooKeeperOptions) (err error) {
	const client, secure, quorum, election = 0, 1, 2, 3
	ports := make([][4]*Port, max(options.Nodes, 1))
	for i := range ports {
		ports[i] = [4]*Port{FreePort(t), FreePort(t), FreePort(t), FreePort(t)}
	}

	var members strings.Builder
	if len(ports) > 1 {
		for i, p := range ports {
			fmt.Fprintf(&members, "server.%d=%s:%d\n", i+1, p[quorum].Addr, p[election].Number)
		}
	}
	shared := settings(options) + members.String() + options.Config + "\n"
	if options.TLS {
		if z.Certificate, err = NewCertificate(dir); err != nil {
			return err
		}
		shared += "serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory\n" +
			"ssl.keyStore.location=" + z.Certificate.keyStore + "\nssl.trustStore.location=" + z.Certificate.CertFile + "\n"
	}

	var addrs []string
	for i, p := range ports {
		id := strconv.Itoa(i + 1)
		n := &Node{Addr: p[client].Addr, dir: filepath.Join(dir, id), command: java}
		config := shared + fmt.Sprintf("dataDir=%s\nclientPortAddress=%s\nclientPort=%d\n", n.dir, loopback, p[client].Number)
		if options.TLS {
			n.TLSAddr = p[secure].Addr
			config += fmt.Sprintf("secureClientPortAddress=%s\nsecureClientPort=%d\n", loopback, p[secure].Number)
		}
		configFile := filepath.Join(n.dir, "zoo.cfg")
		n.command.Args = append(slices.Clone(java.Args), configFile)
		z.Nodes, addrs = append(z.Nodes, n), append(addrs, n.Addr)
		err = errors.Join(err, os.Mkdir(n.dir, 0o700),
			os.WriteFile(configFile, []byte(config), 0o600), os.WriteFile(filepath.Join(n.dir, "myid"), []byte(id), 0o600))
	}
	z.Addr = strings.Join(addrs, ",")
	return err
}

// settings is the part of zoo.cfg that names no port or file.
func settings(options ZooKeeperOptions) string {
	tick := cmp.Or(options.Tick, 200*time.Millisecond)
	config := fmt.Sprintf("tickTime=%d\ninitLimit=%d\nsyncLimit=%d\nmaxSessionTimeout=%d\n",
		tick.Milliseconds(), max(10, int(10*time.Second/tick)), max(5, int(5*time.Second/tick)), MaxSessionTimeout.Milliseconds())
	config += "admin.enableServer=false\nmaxClientCnxns=0\n4lw.commands.whitelist=*\n"
	if !options.Fsync {
		config += "forceSync=no\npreAllocSize=1024\n"
	}
	return config
}

// javaCommand runs a server, once the path of a zoo.cfg is added.
func javaCommand(options ZooKeeperOptions) (Command, error) {
	classes, err := classPath()
	if err != nil {
		return Command{}, err
	}
	java, err := exec.LookPath("java")
	if err != nil {
		return Command{}, fmt.Errorf("ZooKeeper needs java on the PATH; run: %s", installCommand)
	}
	args := []string{
		"-cp", classes, fmt.Sprintf("-Xmx%dm", cmp.Or(options.HeapMiB, 256)), "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-Djava.net.preferIPv4Stack=true", "-Dzookeeper.jmx.log4j.disable=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
	}
	if !options.FullJIT {
		args = append(args, "-XX:TieredStopAtLevel=1")
	}
	return Command{Path: java, Args: append(args, "org.apache.zookeeper.server.quorum.QuorumPeerMain")}, nil
}

func classPath() (string, error) {
	if home := os.Getenv("ZOOKEEPER_HOME"); home != "" {
		// Apache's archive, Homebrew's prefix, and a plain folder of jars.
		for _, folder := range []string{"lib", "libexec", "."} {
			if jars, _ := filepath.Glob(filepath.Join(home, folder, "zookeeper*.jar")); len(jars) > 0 {
				return filepath.Join(home, folder, "*") + ":" + filepath.Join(home, "conf"), nil
			}
		}
		return "", fmt.Errorf("ZOOKEEPER_HOME is %s, which holds no zookeeper*.jar; unset it and run: %s", home, installCommand)
	}
	const debian = "/usr/share/java/"
	if _, err := os.Stat(debian + "zookeeper.jar"); err != nil {
		return "", fmt.Errorf("ZooKeeper is not installed and ZOOKEEPER_HOME is not set; run: %s", installCommand)
	}
	// The jar's manifest names the rest, except for what logs and TLS need.
	return debian + "zookeeper.jar:" + debian + "slf4j-simple.jar:" + debian + "netty-codec.jar", nil
}
