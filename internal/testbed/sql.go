package testbed

import (
	"bytes"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// DatabasePassword is in every Database's DSN. It needs percent-encoding, as real ones do.
const DatabasePassword = "marker/p@ss"

// A Database is an empty database named shardcar, on a server of its own.
type Database struct {
	Addr string

	scheme  string
	server  Command
	halt    os.Signal // ends the server at once
	client  []string  // runs the SQL on its standard input
	process *Process
}

// StartMariaDB starts MariaDB for a test. Its defaults are the awkward ones:
// Latin-1, case-blind, and a time zone other than UTC.
func StartMariaDB(t T) *Database {
	t.Helper()
	dir, port := databaseHome(t)
	socket := "--socket=" + filepath.Join(dir, "socket")
	options := []string{"--no-defaults", "--tmpdir=" + dir, "--datadir=" + filepath.Join(dir, "data"), "--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=2"}
	if os.Geteuid() == 0 {
		options = append(options, "--user=root")
	}
	options = slices.Clip(options)
	find := func(name string) string { return findTool(t, name, "/usr/sbin", "mariadb-server") }
	runTool(t, Command{Path: find("mariadb-install-db"), Args: append(options, "--skip-test-db", "--auth-root-authentication-method=normal")})
	d := &Database{
		Addr:   port.Addr,
		scheme: "mysql",
		server: Command{Path: find("mariadbd"), Args: append(options, socket, "--bind-address="+loopback, "--port="+strconv.Itoa(port.Number),
			"--skip-name-resolve", "--character-set-server=latin1", "--default-time-zone=+08:00")},
		halt:   syscall.SIGKILL,
		client: []string{find("mariadb"), "--no-defaults", socket, "--user=root", "--default-character-set=utf8mb4", "--skip-column-names", "--raw", "--batch"},
	}
	d.Start(t)
	d.SQL(t, "CREATE DATABASE shardcar; CREATE USER shardcar IDENTIFIED BY '"+DatabasePassword+"'; GRANT ALL ON shardcar.* TO shardcar;")
	d.client = append(d.client, "shardcar")
	return d
}

// RequireTLS starts a MariaDB server again so that it takes only TLS over the
// network, and returns the file of its certificate.
func (d *Database) RequireTLS(t T) string {
	t.Helper()
	c, err := NewCertificate(t.TempDir())
	Check(t, err)
	d.Crash()
	d.server.Args = append(d.server.Args, "--ssl-cert="+c.CertFile, "--ssl-key="+c.KeyFile, "--require-secure-transport=ON")
	d.Start(t)
	return c.CertFile
}

// DSN is the value for SHARDCAR_HISTORY_DSN or SHARDCAR_POSTGRES_DSN.
func (d *Database) DSN() string { return d.DSNAt(d.Addr) }

// DSNAt is DSN by way of another address, such as a Proxy's.
func (d *Database) DSNAt(addr string) string {
	return (&url.URL{Scheme: d.scheme, User: url.UserPassword("shardcar", DatabasePassword), Host: addr, Path: "shardcar"}).String()
}

// Crash ends the server without warning. It keeps its data and its port.
func (d *Database) Crash() {
	d.process.Signal(d.halt)
	<-d.process.Done()
}

// Start undoes Crash, and waits until the server answers.
func (d *Database) Start(t T) {
	t.Helper()
	d.process = StartProcess(t, d.server)
	t.Cleanup(d.Crash)
	Eventually(t, d.scheme+" answers", func() bool {
		if !d.process.Running() {
			t.Fatalf("%s did not start", d.scheme)
		}
		_, err := d.run(t, "SELECT 1;")
		return err == nil
	})
}

// SQL runs a script in the server's own client, and returns the rows with tabs between columns.
func (d *Database) SQL(t T, script string) string {
	t.Helper()
	rows, err := d.run(t, script)
	Check(t, err)
	return rows
}

func (d *Database) run(t T, script string) (string, error) {
	var complaint bytes.Buffer
	client := exec.CommandContext(t.Context(), d.client[0], d.client[1:]...)
	client.Stdin, client.Stderr = strings.NewReader(script), &complaint
	rows, err := client.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", d.scheme, err, complaint.String())
	}
	return strings.TrimSuffix(string(rows), "\n"), nil
}

func databaseHome(t T) (string, *Port) {
	t.Helper()
	dir, guard, err := tempDir("shardcar-sql-")
	Check(t, err)
	t.Cleanup(guard.cleanUp)
	return dir, FreePort(t)
}

// findTool looks on the PATH, and then where Debian keeps the tool off it.
func findTool(t T, name, folders, debianPackage string) string {
	t.Helper()
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	found, _ := filepath.Glob(filepath.Join(folders, name))
	if len(found) == 0 {
		t.Fatalf("%s is not installed; run: sudo apt-get install %s", name, debianPackage)
	}
	return found[len(found)-1]
}

func runTool(t T, c Command) {
	t.Helper()
	if status := StartProcess(t, c).Exit(t); status != 0 {
		t.Fatalf("%s ended with status %d", c.Path, status)
	}
}
