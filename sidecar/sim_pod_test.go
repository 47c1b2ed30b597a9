package sidecar

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardcar/shardcar/internal/config"
	"github.com/shardcar/shardcar/webhook"
)

// A pod is a name, a clock and an app, and one sidecar after another.
type pod struct {
	cluster *cluster
	name    string
	replica *replica
	clock   atomic.Int64 // how far it is ahead

	refusesCalls atomic.Bool               // but not probes
	fault        atomic.Pointer[behaviour] // if set, how this app treats every call

	mu      sync.Mutex
	latest  *instance
	app     context.Context // ends when the app dies
	killApp context.CancelFunc
}

// An instance is one sidecar process. It is its own transport to the app.
type instance struct {
	*process
	pod    *pod
	link   *link
	frozen outage

	alive   context.Context // ends with kill -9, or once the process has exited
	exit    context.CancelFunc
	sigterm context.CancelFunc
	exited  chan struct{}
}

// start runs a sidecar with the cluster's present settings.
func (p *pod) start() *instance {
	w := p.cluster
	cfg, err := config.Load(append(w.settings(), "SHARDCAR_INSTANCE="+p.name))
	if err != nil {
		panic(err)
	}
	l := &instance{pod: p, link: &link{ensemble: w.ensemble, replica: p.replica, random: w.random.fork()}, exited: make(chan struct{})}
	l.alive, l.exit = context.WithCancel(context.Background())
	running, sigterm := context.WithCancel(l.alive)
	l.sigterm = sigterm
	l.process = newProcess(cfg, environment{
		registry: l.link, client: webhook.New(webhook.Options{Transport: l, SigningKeys: [][]byte{[]byte("key")}}), callbackURL: "http://sidecar",
		wall: func() time.Time { return time.Now().Add(time.Duration(p.clock.Load())) },
	}, slog.New(slog.NewTextHandler(l, nil)))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.latest = l
	w.running.Go(func() {
		defer close(l.exited)
		defer l.exit()
		if err := l.run(running, nil, l.alive.Done()); err != nil {
			panic(err)
		}
	})
	return l
}

// current is the pod's sidecar, or nil if none is running.
func (p *pod) current() *instance {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.latest == nil || p.latest.alive.Err() != nil {
		return nil
	}
	return p.latest
}

func (p *pod) startApp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.app, p.killApp = context.WithCancel(p.cluster.ctx)
}

func (p *pod) stopApp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.killApp()
}

func (p *pod) appContext() context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.app
}

// kill is kill -9: the goroutines wind down, but nothing that they do gets out.
func (l *instance) kill() {
	l.link.down.begin()
	l.exit()
}

// stop is SIGTERM, and waits for the exit.
func (l *instance) stop() {
	l.sigterm()
	<-l.exited
}

// freeze is SIGSTOP, as the outside sees it.
func (l *instance) freeze() (thaw func()) {
	end, restore := l.frozen.begin(), l.link.cut(time.Hour)
	return func() {
		restore()
		end()
	}
}

// Write puts the sidecar's log into the timeline.
func (l *instance) Write(line []byte) (int, error) {
	if l.alive.Err() == nil {
		l.pod.cluster.note("%s: %s", l.pod.name, line[slices.Index(line, ' ')+1:len(line)-1])
	}
	return len(line), nil
}
