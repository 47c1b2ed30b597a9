// Package alert tells people, through a URL or by e-mail, of runs that need them.
package alert

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/shardcar/shardcar/internal/job"
)

// Options configure a Sender.
type Options struct {
	Receivers
	Namespace string
	Instance  string
	Log       *slog.Logger
}

// Receivers say where messages go.
type Receivers struct {
	URL            string // secret; empty: nothing is posted
	Format         string // json, slack, dingtalk or wecom; empty: json
	DingTalkSecret string // signs each post; empty: none is signed
	Keyword        string // starts each message
	Mail           Mail
}

// flushFor is how long a message may still take once the sidecar stops.
const flushFor = 2 * time.Second

// A Sender groups alerts into messages. Its methods never block, and what it holds
// is bounded however long a receiver is down.
type Sender struct {
	namespace, instance string
	log                 *slog.Logger
	receivers           atomic.Pointer[Receivers]
	client              *retryablehttp.Client
	// Each receiver has a queue of its own, so one that is down neither delays the other nor makes it hear twice.
	posts, mails *queue
}

// New returns a Sender, which sends nothing until Run.
func New(options Options) *Sender {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	s := &Sender{namespace: options.Namespace, instance: options.Instance, log: options.Log}
	s.SetReceivers(options.Receivers)
	s.client = newClient(func() string { return s.receivers.Load().Format })
	s.posts, s.mails = newQueue("SHARDCAR_ALERT_URL", s.post), newQueue("SHARDCAR_SMTP_SERVER", s.mail)
	s.mails.pause = mailPause
	return s
}

// SetReceivers applies from the next message on, which is how a secret is rotated.
func (s *Sender) SetReceivers(r Receivers) { s.receivers.Store(&r) }

// Runs reports those of the entries that are failed, unknown or held.
func (s *Sender) Runs(_ context.Context, name string, entries []job.Entry) {
	var all []*alert
	for i := range entries {
		if e := &entries[i]; e.Held || e.Outcome == job.Failed || e.Outcome == job.Unknown {
			all = append(all, runAlert(s.namespace, name, e))
		}
	}
	s.add(all...)
}

// Overdue reports that runs have been due since a time, with nobody to run them.
func (s *Sender) Overdue(name string, since job.Time, why string) {
	s.add(&alert{Job: name, Kind: overdue, Count: 1, From: since.UTC(), To: since.UTC(), Reason: why})
}

// Cause reports that a job's work is held up. The code is the cause's stable name,
// and the message explains it. Call it once, when the cause appears.
func (s *Sender) Cause(name, code, message string) {
	s.add(&alert{Job: name, Kind: heldUp, Cause: code, Count: 1, Reason: message})
}

// Overflow reports entries that the history database will never have.
func (s *Sender) Overflow(name string, lost int) {
	s.add(&alert{Job: name, Kind: overflow, Count: lost})
}

func (s *Sender) add(all ...*alert) {
	to := s.receivers.Load()
	if to.URL != "" {
		s.posts.add(all)
	}
	if to.Mail.Server != "" {
		s.mails.add(all)
	}
}

// Run sends messages until ctx ends, and then what is left, for two seconds at most.
func (s *Sender) Run(ctx context.Context) {
	defer s.client.HTTPClient.CloseIdleConnections()
	// A message under way when ctx ends has the same grace. Starting it again could double it.
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var grace, queues sync.WaitGroup
	defer grace.Wait()
	defer cancel()
	grace.Go(func() {
		<-ctx.Done()
		select {
		case <-time.After(flushFor):
			cancel()
		case <-sending.Done():
		}
	})
	for _, q := range []*queue{s.posts, s.mails} {
		queues.Go(func() {
			for ctx.Err() == nil {
				q.gather(ctx)
				if s.flush(sending, q) {
					q.rest(ctx)
				}
			}
			s.flush(sending, q)
		})
	}
	queues.Wait()
}

// flush sends what q holds, and reports whether there was anything. If the
// receiver may yet recover, it joins the next message.
func (s *Sender) flush(ctx context.Context, q *queue) bool {
	taken := q.take()
	if len(taken) == 0 {
		return false
	}
	to := s.receivers.Load()
	m := taken.message(s.namespace, s.instance, to.Keyword)
	switch f := q.deliver(ctx, to, m); {
	case f == nil:
	case f.temporary && ctx.Err() == nil:
		s.log.Warn("an alert was not delivered to "+q.setting+", and will be tried again", "error", f)
		q.add(taken.sorted())
	default:
		s.log.Error("an alert was not delivered to "+q.setting, "error", f, "alert", m.Summary)
	}
	return true
}
