package webhook

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/shardcar/shardcar/internal/job"
)

const (
	connectTimeout = 5 * time.Second
	// idleTimeout is below the keep-alive of common servers (gunicorn's is 2s),
	// so that a call does not use a connection which the app is just closing.
	idleTimeout     = 1500 * time.Millisecond
	maxIdleConns    = 1024
	maxReplyHeaders = 256 << 10
)

func newTransport(proxy func(*http.Request) (*url.URL, error)) *http.Transport {
	// HTTP/2 has rules of its own for sending a request again.
	var http1 http.Protocols
	http1.SetHTTP1(true)
	dialer := &net.Dialer{Timeout: connectTimeout}
	return &http.Transport{
		Protocols: &http1,
		Proxy:     proxy,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return &countingConn{Conn: conn}, nil
		},
		TLSHandshakeTimeout:    connectTimeout,
		IdleConnTimeout:        idleTimeout,
		MaxIdleConnsPerHost:    maxIdleConns,
		MaxResponseHeaderBytes: maxReplyHeaders,
	}
}

// transportFor gives the way to a target's URL, or to one of its hooks, which
// are always in the app.
func (c *Client) transportFor(target *job.Target, hook job.Hook) http.RoundTripper {
	if target.External && hook == "" {
		return c.external
	}
	return c.direct
}

// withoutRedirects gives a client that returns a redirect as the reply. Unlike
// a bare transport, it logs in with the user and the password of a URL.
func withoutRedirects(transport http.RoundTripper) *http.Client {
	return &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// proxyFromEnvironment is like http.ProxyFromEnvironment, but knows more ways
// to write this machine's own address.
func proxyFromEnvironment() func(*http.Request) (*url.URL, error) {
	proxy := httpproxy.FromEnvironment().ProxyFunc()
	return func(request *http.Request) (*url.URL, error) {
		host := strings.ToLower(strings.TrimSuffix(request.URL.Hostname(), "."))
		if strings.HasSuffix("."+host, ".localhost") || net.ParseIP(host).IsUnspecified() {
			return nil, nil
		}
		return proxy(request.URL)
	}
}

// keepDestination makes a proxy forward the request to its URL. If the job has
// its own Host header, net/http would give the proxy that name instead.
func keepDestination(transport http.RoundTripper, request *http.Request) {
	network, ok := transport.(*http.Transport)
	if !ok || network.Proxy == nil || request.URL.Scheme != "http" || request.Host == request.URL.Host {
		return
	}
	if proxy, _ := network.Proxy(request); proxy != nil && strings.HasPrefix(proxy.Scheme, "http") {
		request.URL.Opaque = "//" + request.URL.Host + request.URL.EscapedPath()
	}
}

// A countingConn counts the writes that may have sent something. If a request
// leaves the count as it was, the app has seen nothing of that request.
type countingConn struct {
	net.Conn
	writes atomic.Int64
}

func (c *countingConn) Write(data []byte) (int, error) {
	c.writes.Add(1) // first, so that a write in progress counts
	n, err := c.Conn.Write(data)
	if n == 0 {
		c.writes.Add(-1)
	}
	return n, err
}
