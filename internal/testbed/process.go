package testbed

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A Command describes a child process.
type Command struct {
	Path string
	Args []string
	Env  []string // NAME=value, on top of this process's environment less its SHARDCAR_* names
	Dir  string   // empty: this process's
	// Stderr, if set, gets the standard error, which is then no part of the output.
	Stderr *os.File
}

// A Process is a child that cannot outlive this one, even after kill -9. What
// it started in its own process group goes with it.
type Process struct {
	cmd    *exec.Cmd
	output *tail
	done   chan struct{}
}

func launch(c Command) (*Process, error) {
	guard, err := atExit("kill -9 0")
	if err != nil {
		return nil, err
	}
	p := &Process{cmd: exec.Command(c.Path, c.Args...), output: new(tail), done: make(chan struct{})}
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SHARDCAR_") })
	p.cmd.Env = slices.Concat(inherited, c.Env)
	p.cmd.Dir = c.Dir
	p.cmd.Stdout, p.cmd.Stderr = p.output, p.output
	if c.Stderr != nil {
		p.cmd.Stderr = c.Stderr
	}
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.cmd.Process.Pid}
	p.cmd.WaitDelay = time.Second // for its own children, which may keep the output open
	if err := p.cmd.Start(); err != nil {
		guard.cleanUp()
		return nil, fmt.Errorf("start %s: %w", c.Path, err)
	}
	go func() {
		defer close(p.done)
		_ = p.cmd.Wait() // the status is in ProcessState
		guard.cleanUp()
	}()
	return p, nil
}

// StartProcess starts a command, and shows its output if t fails.
func StartProcess(t T, c Command) *Process {
	t.Helper()
	p, err := launch(c)
	Check(t, err)
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("output of %s (pid %d):\n%s", c.Path, p.Pid(), p.outputEnd())
		}
	})
	return p
}

// Pid is the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Output is what it has written to stdout and stderr: at least the last 4 MiB.
func (p *Process) Output() string { return p.output.String() }

// Done is closed once the process has ended and its output is complete.
func (p *Process) Done() <-chan struct{} { return p.done }

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Freeze stops the process with SIGSTOP.
func (p *Process) Freeze() { p.Signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (p *Process) Thaw() { p.Signal(syscall.SIGCONT) }

// Kill is kill -9, and waits for the end.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Exit waits for the exit status, which is -1 if a signal ended the process.
// It fails t if the process keeps running.
func (p *Process) Exit(t T) int {
	t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		t.Fatalf("%s did not exit", p.cmd.Path)
	}
	return p.cmd.ProcessState.ExitCode()
}

// outputEnd is as much of the output as belongs in a failure's message.
func (p *Process) outputEnd() string {
	output := p.Output()
	return output[max(0, len(output)-16<<10):]
}

// A tail keeps the end of a stream.
type tail struct {
	mu   sync.Mutex
	kept []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const keep = 4 << 20
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.kept = append(t.kept, p...); len(t.kept) > 2*keep {
		t.kept = slices.Delete(t.kept, 0, len(t.kept)-keep)
	}
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.kept)
}

// A guard is a shell, leading a process group of its own, that runs a script
// once a pipe from this process closes. The kernel closes it however this
// process ends, on macOS as on Linux.
type guard struct {
	cmd  *exec.Cmd
	pipe io.Closer
}

func atExit(script string, args ...string) (*guard, error) {
	// An orphaned group with a frozen member is sent SIGHUP.
	cmd := exec.Command("/bin/sh", append([]string{"-c", "trap '' HUP; read -r _; " + script, "testbed"}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start a shell to clean up: %w", err)
	}
	return &guard{cmd, pipe}, nil
}

// cleanUp runs the script now.
func (g *guard) cleanUp() {
	_ = g.pipe.Close()
	_ = g.cmd.Wait() // the script may kill its own shell
}

// tempDir makes a folder that is removed when its guard cleans up.
func tempDir(pattern string) (string, *guard, error) {
	dir, err := os.MkdirTemp("", pattern)
	if err != nil {
		return "", nil, err
	}
	g, err := atExit(`rm -rf -- "$1"`, dir)
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(dir))
	}
	return dir, g, nil
}
