package zookeeper

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardcar/shardcar/internal/registry"
	"github.com/shardcar/shardcar/internal/registry/registrytest"
	"github.com/shardcar/shardcar/internal/testbed"
)

func TestAsDeployed(t *testing.T) {
	t.Parallel()
	suite{
		"TimeoutIsTheNegotiatedOne":          timeoutIsTheNegotiatedOne,
		"ChrootIsMadeByTheFirstCreateAlone":  chrootIsMadeByTheFirstCreateAlone,
		"OneGoodServerAmongBadOnesIsEnough":  oneGoodServerAmongBadOnesIsEnough,
		"NamesAreResolvedAtEachDial":         namesAreResolvedAtEachDial,
		"LateServerIsAwaitedWithOneWarning":  lateServerIsAwaitedWithOneWarning,
		"DigestMakesEveryNodePrivate":        digestMakesEveryNodePrivate,
		"ClientCertificateSharesItsNodes":    clientCertificateSharesItsNodes,
		"TLSMistakesAreNamed":                tlsMistakesAreNamed,
		"ListingOverAMegabyteIsRead":         listingOverAMegabyteIsRead,
		"ReplyPastTheLimitNamesItsNode":      replyPastTheLimitNamesItsNode,
		"LongChrootCannotOverflowTheRequest": longChrootCannotOverflowTheRequest,
	}.run(t, testbed.StartZooKeeperWith(t, testbed.ZooKeeperOptions{TLS: true}))
}

func timeoutIsTheNegotiatedOne(t *testing.T, z *testbed.ZooKeeper) {
	for asked, want := range map[time.Duration]time.Duration{0: 15 * time.Second, time.Minute: time.Minute, time.Hour: long} {
		if got := connect(t, Options{Servers: []string{z.Addr}, SessionTimeout: asked}).Timeout(); got != want {
			t.Errorf("asked for %v and got %v, want %v", asked, got, want)
		}
	}
}

func chrootIsMadeByTheFirstCreateAlone(t *testing.T, z *testbed.ZooKeeper) {
	options := fresh(z.Addr)
	top := options.Chroot
	options.Chroot += "/team/prod/"
	c, outside := connect(t, options), connect(t, Options{Servers: options.Servers, SessionTimeout: long})

	c.WantCallsFail(t.Context(), "/a", registry.ErrNoNode)
	if _, err := c.Commit(t.Context(), registry.Create("/a/b", nil)); !errors.Is(err, registry.ErrNoNode) {
		t.Errorf("a create with no parent: %v", err)
	}
	outside.WantCallsFail(t.Context(), top, registry.ErrNoNode)

	c.Must(registry.Create("/a", []byte("here")), registry.Create("/a/b", nil))
	c.Await(changed("/a"))
	outside.Want(top+"/team/prod/a", "here", 0)

	root := registry.Event{Kind: registry.ChildrenChanged, Path: "/"}
	c.Watch(root)
	outside.Must(registry.Create(top+"/team/prod/other", nil))
	c.Await(root)
}

func oneGoodServerAmongBadOnesIsEnough(t *testing.T, z *testbed.ZooKeeper) {
	proxy := testbed.StartProxy(t, z.Addr)
	r := New(fresh("gone.test", testbed.FreeAddr(t), impostor(t, ""), impostor(t, "\x00\x00\x00\x25stalls"),
		impostor(t, "HTTP/1.1 400 Bad Request\r\n"), proxy.Addr))
	var dns names
	dns.Store("127.0.0.1", "127.0.0.1")
	r.lookup = dns.lookup

	c := registrytest.Connect(t, r)
	c.Must(registry.CreateEphemeral("/mine", nil))
	proxy.Cut() // the way back leads past all the others
	c.Await(reconnected)
	c.Want("/mine", "", 0)
}

func namesAreResolvedAtEachDial(t *testing.T, z *testbed.ZooKeeper) {
	proxy := testbed.StartProxy(t, z.Addr)
	_, port, _ := net.SplitHostPort(proxy.Addr)
	r := New(fresh("zk.test:" + port))
	var dns names
	dns.Store("zk.test", "::1 127.0.0.1") // only one of them listens
	r.lookup = dns.lookup
	c := registrytest.Connect(t, r)

	dns.Delete("zk.test")
	proxy.Cut()
	testbed.Eventually(t, "the name is missed", func() bool { return strings.Contains(r.outage.String(), "no such host") })
	dns.Store("zk.test", "127.0.0.1")
	c.Await(reconnected)
}

func lateServerIsAwaitedWithOneWarning(t *testing.T, z *testbed.ZooKeeper) {
	proxy := testbed.StartProxy(t, z.Addr)
	proxy.Refuse()
	var log journal
	options := fresh(proxy.Addr)
	options.Log, options.Digest = log.logger(), "billing:marker-secret"
	r := New(options)
	var dials atomic.Int32
	r.lookup = func(_ context.Context, host string) ([]string, error) {
		if dials.Add(1) == 6 {
			proxy.Heal()
		}
		return []string{host}, nil
	}
	registrytest.Connect(t, r).Must(registry.Create("/a", nil))

	testbed.Eventually(t, "the log has good news", func() bool { return strings.Contains(log.String(), "reached ZooKeeper") })
	text := log.String()
	if strings.Count(text, "\n") != 2 || !strings.Contains(text, "connection refused") || strings.Contains(text, "marker-secret") {
		t.Errorf("the log is:\n%s", text)
	}
}

func digestMakesEveryNodePrivate(t *testing.T, z *testbed.ZooKeeper) {
	proxy := testbed.StartProxy(t, z.Addr)
	options := fresh(proxy.Addr)
	options.Digest = "billing:pass:word"
	owner := connect(t, options)
	owner.Must(registry.Create("/a", []byte("private")), registry.CreateEphemeral("/a/mine", nil))

	for _, digest := range []string{"", "billing:wrong"} {
		options := options.via(z.Addr)
		options.Digest = digest
		stranger := connect(t, options)
		for _, path := range []string{"/", "/a", "/a/mine"} {
			stranger.WantCallsFail(t.Context(), path, registry.ErrNoAuth)
		}
		options.Chroot += "/below"
		_, err := connect(t, options).Commit(t.Context(), registry.Create("/b", nil))
		if !errors.Is(err, registry.ErrNoAuth) || !strings.Contains(err.Error(), "create the chroot") {
			t.Errorf("a chroot beneath a private node: %v", err)
		}
	}

	proxy.Cut()
	owner.Await(reconnected)
	owner.Want("/a", "private", 0)
}

// An ACL that the client had hashed with SHA-1 would lock the owner out of its nodes here.
func TestDigestWorksWithTheServersOwnHash(t *testing.T) {
	t.Parallel()
	z := testbed.StartZooKeeperWith(t, testbed.ZooKeeperOptions{Config: "DigestAuthenticationProvider.digestAlg=SHA-256"})
	digestMakesEveryNodePrivate(t, z)
}

// The manual warns of this, which is how ZooKeeper's auth scheme works.
func clientCertificateSharesItsNodes(t *testing.T, z *testbed.ZooKeeper) {
	options := fresh(z.Nodes[0].TLSAddr)
	options.Digest, options.TLS = "billing:secret", z.Certificate.Client
	connect(t, options).Must(registry.Create("/a", []byte("private")))
	options.Digest = ""
	connect(t, options).Want("/a", "private", 0)
	options.TLS = nil
	connect(t, options.via(z.Addr)).WantCallsFail(t.Context(), "/a", registry.ErrNoAuth)
}

func tlsMistakesAreNamed(t *testing.T, z *testbed.ZooKeeper) {
	options := fresh(z.Nodes[0].TLSAddr)
	_ = whyNot(t, options, "TLS")

	options.TLS = z.Certificate.Client.Clone()
	options.TLS.RootCAs = x509.NewCertPool()
	_ = whyNot(t, options, "unknown authority")

	options.TLS = z.Certificate.Client.Clone()
	options.TLS.ServerName = "other.test"
	_ = whyNot(t, options, "not other.test")

	options.TLS = z.Certificate.Client.Clone()
	options.TLS.Certificates = nil
	_ = whyNot(t, options, "certificate")

	options.TLS = z.Certificate.Client
	_ = whyNot(t, options.via(z.Addr), "TLS handshake")
}

func longChrootCannotOverflowTheRequest(t *testing.T, z *testbed.ZooKeeper) {
	options := fresh(z.Addr)
	options.Chroot += strings.Repeat("x", 1000)
	c := connect(t, options)
	ops := slices.Repeat([]registry.Op{registry.Check("/a", 0)}, 3000)
	if _, err := c.Commit(t.Context(), ops...); !errors.Is(err, registry.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
	c.Must(registry.Create("/a", nil))
	c.Must(ops[:850]...)
	if events := c.Events(); len(events) > 0 {
		t.Errorf("the connection was disturbed: %+v", events)
	}
}

func listingOverAMegabyteIsRead(t *testing.T, z *testbed.ZooKeeper) {
	c := connect(t, fresh(z.Addr))
	c.Must(registry.Create("/history", nil))
	var names []string
	var creates []registry.Op
	for i := range 20_000 {
		names = append(names, fmt.Sprintf("%070d", i))
		creates = append(creates, registry.Create("/history/"+names[i], nil))
	}
	for ops := range slices.Chunk(creates, 2500) {
		c.Must(ops...)
	}
	c.WantChildren("/history", names...)
	if events := c.Events(); len(events) > 0 {
		t.Errorf("the connection was disturbed: %+v", events)
	}
}

func replyPastTheLimitNamesItsNode(t *testing.T, z *testbed.ZooKeeper) {
	r := New(fresh(z.Addr))
	r.maxReply = 50_000
	c := registrytest.Connect(t, r)
	connect(t, r.options).Must(registry.Create("/small", []byte("value")), registry.Create("/big", make([]byte, 500_000)),
		registry.Create("/big/"+strings.Repeat("x", 60_000), nil))

	var calls sync.WaitGroup
	for range 10 {
		calls.Go(func() {
			_, getErr := c.Get(t.Context(), "/big", false)
			_, listErr := c.Children(t.Context(), "/big", false)
			for _, err := range []error{getErr, listErr} {
				if !errors.Is(err, registry.ErrTooLarge) || !strings.HasPrefix(err.Error(), "/big: ") {
					t.Errorf("got %v", err)
				}
			}
			if n, err := c.Get(t.Context(), "/small", false); err != nil || string(n.Data) != "value" {
				t.Errorf("beside it: %q, %v", n.Data, err)
			}
		})
	}
	calls.Wait()
	if events := c.Events(); len(events) > 0 {
		t.Errorf("the connection was disturbed: %+v", events)
	}
}

func TestConnectSaysWhatIsWrongWithEachServer(t *testing.T) {
	t.Parallel()
	closed, silent, web := testbed.FreeAddr(t), impostor(t, ""), impostor(t, "HTTP/1.1 400 Bad Request\r\n")
	err := whyNot(t, fresh(closed, silent, web), "no answer within")
	for _, want := range []string{closed + ": dial tcp", silent + ": no answer within", web + ": what answered is not ZooKeeper"} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%q lacks %q", err, want)
		}
	}
}

func TestHopelessOptionsFailAtOnce(t *testing.T) {
	t.Parallel()
	addr := testbed.FreeAddr(t)
	for want, options := range map[string]Options{
		"no ZooKeeper server":    {},
		`/app" is not host:port`: {Servers: []string{addr + "/app"}},
		`":2181" is not`:         {Servers: []string{""}},
		"not user:password":      {Servers: []string{addr}, Digest: "marker-secret"},
	} {
		_, err := New(options).Connect(t.Context(), func(registry.Event) {})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "marker-secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
