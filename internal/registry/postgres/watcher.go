package postgres

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/shardcar/shardcar/internal/registry"
)

// An event is stored as one of these letters and a path.
const (
	nodeEvent     = "n"
	childrenEvent = "c"
)

const (
	// pollInterval bounds how late a change is seen that nobody announced, such as one by the SQL functions.
	pollInterval = 200 * time.Millisecond
	// busyInterval is the wait after a poll that found a watched change. It doubles with each that finds none.
	busyInterval = 25 * time.Millisecond
	// logSpan is less than the time for which shardcar.trim keeps changes.
	logSpan = 2 * time.Minute

	// maxListeners is the most sessions on a database that announce their commits. Each notification
	// wakes them all, so the cost grows with their square, and among more it delays what it should hasten.
	maxListeners = 40

	channel    = "shardcar"
	maxPayload = 7900
	manyEvents = "*" // the payload for more events than fit
)

// A watcher reads nodes and serves watches. Each of its statements polls the log of changes in the
// same snapshot as it reads, so a watch is told of exactly the changes that its read did not see.
type watcher struct {
	session *session
	link    *link
	queue   queue

	// These belong to run.
	roots    []string // of all that has been read
	snapshot snapshot
	polled   time.Time
	interval time.Duration
	hinted   bool // a watched event is known to be in the log

	mu        sync.Mutex
	interrupt func() // ends the present wait
	woken     bool
	watches   map[string]bool // by event; only run changes it
	own       []string        // the events of the session's commits
	outbox    outbox
}

// A snapshot says which transactions a poll saw.
type snapshot struct {
	horizon *int64
	open    []int64
	upSince *time.Time
	taken   time.Time
}

func newWatcher(s *session) *watcher {
	w := &watcher{session: s, link: newLink(s.registry), watches: map[string]bool{}, interval: pollInterval, interrupt: func() {}}
	w.queue.wake, w.link.prepare = w.wake, w.listen
	w.link.config.OnNotification = func(conn *pgconn.PgConn, n *pgconn.Notification) {
		if n.PID != conn.PID() {
			w.hint(strings.Split(n.Payload, "\n"))
		}
	}
	return w
}

// listen asks for notifications, unless a pooler would hand them to its other clients.
func (w *watcher) listen(ctx context.Context, conn *pgx.Conn) error {
	if w.link.pooled.Load() {
		return nil
	}
	_, err := conn.Exec(ctx, "LISTEN "+channel)
	return err
}

// announce tells the other sessions that they may want to poll.
func (w *watcher) announce(ctx context.Context, conn *pgx.Conn, events []string) error {
	if w.link.pooled.Load() {
		return nil
	}
	payload := strings.Join(events, "\n")
	if len(payload) > maxPayload {
		payload = manyEvents
	}
	_, err := conn.Exec(ctx, "SELECT pg_catalog.set_config('synchronous_commit', 'off', true), pg_catalog.pg_notify($1, $2) "+
		"WHERE (SELECT count(*) FROM shardcar.sessions) <= $3", channel, payload, maxListeners)
	return err
}

// committed takes the events of one of the session's own commits, and those of them that are pressing.
func (w *watcher) committed(events, pressing []string, announce bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.own = append(w.own, events...)
	sooner := announce && w.outbox.add(events, pressing)
	// A read that is under way may yet set a watch, but run looks at these events again after it.
	if sooner || slices.ContainsFunc(events, func(e string) bool { return w.watches[e] }) {
		w.woken = true
		w.interrupt()
	}
}

func (w *watcher) wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.woken = true
	w.interrupt()
}

// hint asks for a poll at once if one of the events is watched.
func (w *watcher) hint(events []string) {
	w.hinted = w.hinted || slices.ContainsFunc(events, func(e string) bool { return w.watches[e] || e == manyEvents })
}

func (w *watcher) run() {
	s := w.session
	for s.ctx.Err() == nil {
		w.mu.Lock()
		own, unannounced := w.own, w.outbox.take(time.Now())
		w.own, w.woken = nil, false
		w.mu.Unlock()

		w.hint(own)
		reads := w.queue.take()
		due := len(reads) > 0 || w.hinted || time.Since(w.polled) >= w.interval
		if due {
			w.queue.finish(reads, s.outcome(w.link, w.poll(s.ctx, reads)))
		}
		if len(unannounced) > 0 && !s.status.isDown(w.link) {
			// If this fails, the others poll anyway.
			_ = w.link.use(s.ctx, 0, func(ctx context.Context, conn *pgx.Conn) error { return w.announce(ctx, conn, unannounced) })
		}
		if !due && !w.hinted {
			w.wait()
		}
	}
}

// wait returns once there is something to do, or a notification has come.
func (w *watcher) wait() {
	w.mu.Lock()
	ctx, cancel := context.WithDeadline(w.session.ctx, w.outbox.before(w.polled.Add(w.interval)))
	defer cancel()
	w.interrupt = cancel
	if w.woken {
		cancel()
	}
	w.mu.Unlock()
	if conn := w.link.conn; conn == nil {
		<-ctx.Done()
	} else if err := conn.PgConn().WaitForNotification(ctx); err != nil && ctx.Err() == nil {
		w.link.drop()
		w.hinted = true // a notification may have been lost with it
	}
}

// poll serves reads, which may be none, and reports the events that are watched for.
func (w *watcher) poll(ctx context.Context, reads batch) error {
	for _, r := range reads {
		w.roots = addRoot(w.roots, r.get)
	}
	var now snapshot
	var events []string
	var xid *int64
	var at *time.Time
	var expiryDue bool
	w.hinted, w.polled = false, time.Now()
	err := w.link.read(ctx, 0, func(ctx context.Context, _ *pgx.Conn) error {
		return reads.query(ctx, w.link, w.session, "SELECT * FROM shardcar.read($1, $2, $3, $4, $5, $6, $7, $8, $9), shardcar.poll($10, $11, $12)",
			[]any{w.snapshot.horizon, w.snapshot.open, w.roots}, []any{&now.horizon, &now.open, &events, &xid, &at, &now.upSince, &expiryDue})
	})
	if err != nil {
		return err
	}
	w.session.proof.note(seen, xid, at)
	if expiryDue {
		signal(w.session.expiryDue)
	}
	// A server that has started again may give out the ids of transactions a second time.
	if before := w.snapshot; !sameTime(before.upSince, now.upSince) || time.Since(before.taken) > logSpan {
		events = slices.Sorted(maps.Keys(w.watches))
	}
	now.taken = w.polled
	w.snapshot = now
	w.mu.Lock()
	defer w.mu.Unlock()
	w.report(events)
	for _, r := range reads {
		if r.watch != "" && !r.leftOut && (r.found || r.list == "") {
			w.watches[r.watch] = true
		}
	}
	return nil
}

func (w *watcher) report(events []string) {
	w.interval = min(2*w.interval, pollInterval)
	for _, event := range events {
		if !w.watches[event] {
			continue
		}
		delete(w.watches, event)
		kind := registry.NodeChanged
		if strings.HasPrefix(event, childrenEvent) {
			kind = registry.ChildrenChanged
		}
		w.session.status.report(registry.Event{Kind: kind, Path: event[1:]})
		if w.link.pooled.Load() {
			w.interval = busyInterval
		}
	}
}

func sameTime(a, b *time.Time) bool { return a == b || a != nil && b != nil && a.Equal(*b) }
