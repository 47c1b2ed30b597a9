package testbed

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
)

// T is the part of *testing.T that this package needs. A program gets one from Run.
type T interface {
	Context() context.Context
	Cleanup(func())
	TempDir() string
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
}

// Run calls f as the testing package calls a test, then cleans up, and returns
// the first failure. Unlike in a test, any goroutine may call Fatalf, and a
// failure ends the context, so that every wait ends too. A failure during the
// cleanup counts like any other.
func Run(ctx context.Context, log io.Writer, f func(T)) error {
	p := &program{log: log}
	p.failure, p.fail = context.WithCancelCause(ctx)
	defer p.fail(nil)
	var finish context.CancelFunc
	p.ctx, finish = context.WithCancel(p.failure)
	var running sync.WaitGroup
	running.Go(func() { f(p) })
	running.Wait()
	finish()
	for cleanup := p.takeCleanup(); cleanup != nil; cleanup = p.takeCleanup() {
		running.Go(cleanup)
		running.Wait()
	}
	return context.Cause(p.failure)
}

// A program is the T of Run.
type program struct {
	failure context.Context // ends at the first failure, which is its cause
	fail    context.CancelCauseFunc
	ctx     context.Context // also ends when the cleanup begins
	log     io.Writer

	mu       sync.Mutex
	cleanups []func()
}

func (p *program) Context() context.Context          { return p.ctx }
func (p *program) Helper()                           {}
func (p *program) Failed() bool                      { return p.failure.Err() != nil }
func (p *program) Logf(format string, args ...any)   { fmt.Fprintf(p.log, format+"\n", args...) }
func (p *program) Errorf(format string, args ...any) { p.fail(fmt.Errorf(format, args...)) }

func (p *program) Fatalf(format string, args ...any) {
	p.Errorf(format, args...)
	runtime.Goexit()
}

func (p *program) Cleanup(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, f)
}

// takeCleanup removes the newest cleanup and returns it, or nil if none is left.
func (p *program) takeCleanup() (f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.cleanups) - 1; last >= 0 {
		f, p.cleanups = p.cleanups[last], p.cleanups[:last]
	}
	return f
}

func (p *program) TempDir() string {
	dir, err := os.MkdirTemp("", "shardcar-")
	Check(p, err)
	p.Cleanup(func() { Check(p, os.RemoveAll(dir)) })
	return dir
}
