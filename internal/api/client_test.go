package api

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

// The commands' tests drive every route through this client and the real handlers.

func serve(t *testing.T, handler http.HandlerFunc) (port string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	_, port, _ = net.SplitHostPort(server.Listener.Addr().String())
	return port
}

func newClient(t *testing.T, addr string) *Client {
	t.Helper()
	client, err := NewClient(addr, "t0ken")
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestEveryInterfaceMeansLoopback(t *testing.T) {
	for addr, want := range map[string]string{
		":1": "http://127.0.0.1:1", "0.0.0.0:1": "http://127.0.0.1:1", "[::]:1": "http://127.0.0.1:1",
		"pod:1": "http://pod:1", "HTTPS://gateway/cron": "https://gateway/cron",
	} {
		if got := newClient(t, addr).base.String(); got != want {
			t.Errorf("%q leads to %s, want %s", addr, got, want)
		}
	}
}

func TestTheTokenFollowsNoProxyOrRedirect(t *testing.T) {
	var strayed atomic.Bool
	elsewhere := "http://127.0.0.1:" + serve(t, func(http.ResponseWriter, *http.Request) { strayed.Store(true) })
	t.Setenv("HTTP_PROXY", elsewhere)
	port := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, elsewhere, http.StatusTemporaryRedirect)
	})
	// In capitals, net/http does not exempt the name from the proxy.
	err := newClient(t, "LOCALHOST:"+port).Health(t.Context())
	if strayed.Load() || err == nil || !strings.Contains(err.Error(), "307") {
		t.Errorf("strayed: %v; error: %v", strayed.Load(), err)
	}
}

func TestAnotherServerIsNotTakenForASidecar(t *testing.T) {
	port := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>")) })
	if _, err := newClient(t, ":"+port).Drain(t.Context(), ""); err == nil || !strings.Contains(err.Error(), "not a sidecar's") {
		t.Errorf("error: %v", err)
	}
}
