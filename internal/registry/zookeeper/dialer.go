package zookeeper

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// The least time from one pass over the servers to the next. It is short while
	// there is a session to save, which lasts no longer than the session timeout.
	rejoinInterval = 50 * time.Millisecond
	searchInterval = 300 * time.Millisecond

	// A server gets minStepTimeout for each step of connecting, and a second more
	// after each pass that timed out, so a slow network works in the end.
	minStepTimeout = time.Second
	maxStepTimeout = 10 * time.Second
)

// A dialer chooses and reaches the servers for one session. It is the library's
// HostProvider, Dialer and Logger; all but Printf are called on one goroutine.
type dialer struct {
	session *session

	servers     []string
	attempts    int
	offset      int // where to begin among the addresses of a name
	passAt      time.Time
	stepTimeout time.Duration
	rejoin      bool  // there has been a session
	worked      bool  // this attempt got one
	link        *link // the latest

	mu     sync.Mutex
	reason error // the first thing that went wrong in this attempt
}

// Init takes the servers, which the library has shuffled.
func (d *dialer) Init(servers []string) error {
	d.servers, d.stepTimeout, d.offset = servers, minStepTimeout, rand.N(1<<16)
	return nil
}

func (d *dialer) Len() int { return len(d.servers) }

// Next records how the last attempt went, and names the next server. Its second
// result makes the library sleep a second, but is also the only place where the
// library notices that it is closed; so it is true only once the network is stopped.
func (d *dialer) Next() (server string, retryStart bool) {
	d.mu.Lock()
	reason := d.reason
	d.reason = nil
	d.mu.Unlock()
	if d.session.network.Err() != nil {
		return d.server(), true
	}
	outage := d.session.registry.outage
	if d.worked {
		outage.lost(d.server(), cmp.Or(reason, io.EOF))
	} else if reason != nil {
		outage.failed(d.server(), reason)
	}
	d.worked = false
	d.attempts++
	return d.server(), false
}

func (d *dialer) server() string { return d.servers[d.attempts%len(d.servers)] }

// Connected follows each successful handshake.
func (d *dialer) Connected() {
	d.rejoin, d.worked, d.stepTimeout = true, true, minStepTimeout
	d.session.registry.outage.over(d.server())
}

// Printf takes the library's log, which is the only place where it says why a
// connection failed.
func (d *dialer) Printf(_ string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, arg := range args {
		if err, ok := arg.(error); ok && d.reason == nil {
			d.reason = err
		}
	}
}

// dial refuses once the network is stopped, which is what keeps the library from
// opening another session and sending it the requests queued for this one.
func (d *dialer) dial(_, server string, _ time.Duration) (net.Conn, error) {
	d.closeLink()
	d.waitForNextPass()
	if err := d.session.network.Err(); err != nil {
		return nil, err
	}
	stepTimeout := d.stepTimeout
	socket, stream, err := d.reach(server, stepTimeout)
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		d.extendTimeout()
		return nil, fmt.Errorf("no answer within %v: %w", stepTimeout.Round(time.Second), err)
	}
	if err != nil {
		return nil, err
	}
	d.link = newLink(d.session, socket, stream, stepTimeout)
	return d.link, nil
}

// closeLink closes the latest link, which the library does not always do.
func (d *dialer) closeLink() {
	if d.link == nil {
		return
	}
	if d.link.handshakeTimedOut() {
		d.extendTimeout()
	}
	_ = d.link.Close()
	d.link = nil
}

func (d *dialer) extendTimeout() {
	d.stepTimeout = min(d.stepTimeout+time.Second/time.Duration(len(d.servers)), maxStepTimeout)
}

func (d *dialer) waitForNextPass() {
	if d.attempts%len(d.servers) != 0 {
		return
	}
	interval := searchInterval
	if d.rejoin {
		interval = rejoinInterval
	}
	pause(d.session.network, interval-time.Since(d.passAt))
	d.passAt = time.Now()
	d.offset++
}

// reach returns a socket to the server, and the stream to speak on it.
func (d *dialer) reach(server string, stepTimeout time.Duration) (socket, stream net.Conn, err error) {
	host, port, _ := net.SplitHostPort(server) // Connect has checked it
	if socket, err = d.connect(host, port, stepTimeout); err != nil {
		return nil, nil, err
	}
	config := d.session.registry.tls.Load().Clone()
	if config == nil {
		return socket, socket, nil
	}
	if config.ServerName == "" {
		config.ServerName = host
	}
	ctx, cancel := context.WithTimeout(d.session.network, stepTimeout)
	defer cancel()
	secure := tls.Client(socket, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, nil, fmt.Errorf("TLS handshake: %w", err)
	}
	return socket, secure, nil
}

// connect tries each address of a host. It begins one further on with each pass,
// since one name may stand for a whole ensemble whose first member accepts
// connections without serving.
func (d *dialer) connect(host, port string, stepTimeout time.Duration) (socket net.Conn, err error) {
	ctx, cancel := context.WithTimeout(d.session.network, stepTimeout)
	defer cancel()
	addresses, err := d.session.registry.lookup(ctx, host)
	if err != nil {
		return nil, err
	}
	slices.Sort(addresses)
	for i := range addresses {
		address := net.JoinHostPort(addresses[(d.offset+i)%len(addresses)], port)
		if socket, err = (&net.Dialer{Timeout: stepTimeout}).DialContext(d.session.network, "tcp", address); err == nil {
			break
		}
	}
	return socket, err
}
