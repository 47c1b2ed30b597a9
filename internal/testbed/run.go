package testbed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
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
// failure ends the context, so that every wait ends too. A failure after f has
// returned, as in a cleanup, is ignored, so f itself must make every check.
func Run(ctx context.Context, log io.Writer, f func(T)) error {
	p := &program{log: log}
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	var running sync.WaitGroup
	running.Go(func() { f(p) })
	running.Wait()
	p.cancel(errFinished)
	p.mu.Lock()
	cleanups := p.cleanups
	p.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		running.Go(cleanup)
		running.Wait()
	}
	if !p.Failed() {
		return nil
	}
	return context.Cause(p.ctx)
}

var errFinished = errors.New("the run has finished")

// A program is the T of Run.
type program struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	log    io.Writer

	mu       sync.Mutex
	cleanups []func()
}

func (p *program) Context() context.Context          { return p.ctx }
func (p *program) Helper()                           {}
func (p *program) Logf(format string, args ...any)   { fmt.Fprintf(p.log, format+"\n", args...) }
func (p *program) Errorf(format string, args ...any) { p.cancel(fmt.Errorf(format, args...)) }

func (p *program) Fatalf(format string, args ...any) {
	p.Errorf(format, args...)
	runtime.Goexit()
}

func (p *program) Failed() bool {
	return p.ctx.Err() != nil && !errors.Is(context.Cause(p.ctx), errFinished)
}

func (p *program) Cleanup(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, f)
}

func (p *program) TempDir() string {
	dir, err := os.MkdirTemp("", "shardcar-")
	Check(p, err)
	p.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
