package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/shardcar/shardcar/internal/job"
)

const probeTimeout = 3 * time.Second

var errProbeTimeout = fmt.Errorf("no answer within %v", probeTimeout)

// Probe says within a few seconds why target cannot take calls, or nil if it
// can: its HealthURL answers 2xx, or without one a connection can be made as for
// a call, with its proxy and its TLS handshake. A script's program need only
// exist. The error holds no secret.
func (c *Client) Probe(ctx context.Context, target *job.Target) error {
	if len(target.Command) > 0 {
		return findProgram(target.Command[0])
	}
	ctx, cancel := context.WithTimeoutCause(ctx, probeTimeout, errProbeTimeout)
	defer cancel()

	var err error
	transport := c.transportFor(target, "")
	if target.HealthURL != "" {
		err = c.checkHealth(ctx, transport, target.HealthURL)
	} else {
		err = c.connect(ctx, transport, target.URL)
	}
	if err == nil {
		return nil
	}
	return publishableError(cmp.Or(context.Cause(ctx), err), target)
}

func (c *Client) checkHealth(ctx context.Context, transport http.RoundTripper, address string) error {
	status, err := c.fetchStatus(ctx, transport, http.MethodGet, address)
	if err == nil && status/100 != 2 {
		return fmt.Errorf("its health check answered %s", statusLine(status))
	}
	return err
}

func (c *Client) connect(ctx context.Context, transport http.RoundTripper, address string) error {
	parsed, err := url.Parse(address)
	if err != nil {
		return errors.New("the job's URL is not valid")
	}
	network, ok := transport.(*http.Transport)
	if !ok {
		// It asks for the root, because the job's own path might run the job.
		_, err = c.fetchStatus(ctx, transport, http.MethodHead, parsed.Scheme+"://"+parsed.Host+"/")
		return err
	}
	port := "80"
	if parsed.Scheme == "https" {
		port = "443"
	}
	if proxy := network.Proxy; proxy != nil {
		// NewClientConn would ask about the host alone, but NO_PROXY may name a port.
		network = network.Clone()
		network.Proxy = func(*http.Request) (*url.URL, error) { return proxy(&http.Request{URL: parsed}) }
	}
	conn, err := network.NewClientConn(ctx, parsed.Scheme, net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), port)))
	if err != nil {
		return err
	}
	return conn.Close()
}

func (c *Client) fetchStatus(ctx context.Context, transport http.RoundTripper, method, address string) (int, error) {
	request, err := c.newEmptyRequest(ctx, method, address)
	if err != nil {
		return 0, err
	}
	request.Close = true // an idle connection would occupy an app with a single thread
	response, err := withoutRedirects(transport).Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	return response.StatusCode, nil
}
