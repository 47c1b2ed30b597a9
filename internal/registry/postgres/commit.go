package postgres

import (
	"cmp"
	"context"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/shardcar/shardcar/internal/registry"
)

const (
	// timePerEntry is added to a commit's patience, for a server that is very busy.
	timePerEntry = time.Millisecond
	// maxTurns bounds a commit's advisory locks, of which a server has only some thousands.
	maxTurns = 32
	// siblingLocks is how many locks all parents share, for the same reason.
	siblingLocks = 128
)

// Commit implements registry.Session.
func (s *session) Commit(ctx context.Context, ops ...registry.Op) (time.Time, error) {
	if err := cmp.Or(s.usable(ctx), registry.CheckSize(ops, 0)); err != nil {
		return time.Time{}, err
	}
	p := newPlan(ops)
	for start := time.Now(); ; {
		got, err := await(ctx, s, func() (reply, error) { return s.commit(ctx, p) })
		// Losing a race for a lock or a new path changes nothing, and the next attempt sees how the race ended.
		raced := slices.Contains([]string{lockTimeout, deadlock, uniqueViolation}, code(err))
		switch {
		case raced && time.Since(start) < s.registry.patience():
			continue
		case rolledBack(err):
			return time.Time{}, unwritable(err)
		case err != nil:
			return time.Time{}, err
		case got.refused:
			if refusal := p.firstRefusal(ops); refusal != nil {
				return time.Time{}, refusal
			}
			continue // what the server refused has changed again since
		case p.hasSet:
			return got.at, nil
		default:
			return time.Time{}, nil
		}
	}
}

// await lets a caller leave when its context ends. The call itself goes on, since to interrupt it would cost the connection.
func await[T any](ctx context.Context, s *session, call func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	case <-s.ctx.Done():
		return none, registry.ErrSessionEnded
	}
}

type reply struct {
	at      time.Time
	refused bool // the plan's entries say what was found
}

// commit makes one attempt, unless the caller has left before its turn.
func (s *session) commit(caller context.Context, p *plan) (reply, error) {
	var xid *int64
	var at *time.Time
	var versions, belows []int32
	var ephemeral []bool
	var sent time.Time
	columns := p.columns()
	err := s.writes.use(s.ctx, time.Duration(len(p.entries))*timePerEntry, func(ctx context.Context, _ *pgx.Conn) error {
		if caller.Err() != nil {
			return nil
		}
		sent = time.Now()
		err := s.writes.queryRow(ctx, "CALL shardcar.commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)",
			append(s.arguments(s.registry.lockWait()), columns...)...).Scan(&xid, &at, &versions, &ephemeral, &belows)
		if err == nil {
			s.proof.note(made, xid, at)
		}
		return err
	})
	err = s.outcome(s.writes, err)
	switch {
	case err != nil:
		return reply{}, err
	case sent.IsZero():
		return reply{}, caller.Err()
	case versions != nil || p.refusal != nil:
		for i, e := range p.entries {
			e.found = state{versions[i], ephemeral[i], belows[i]}
		}
		return reply{refused: true}, nil
	}
	s.status.confirm(sent)
	if at == nil {
		return reply{}, nil
	}
	s.watcher.committed(p.events, p.pressing(), !p.isHeartbeat())
	return reply{at: *at}, nil
}

// isHeartbeat reports whether the plan only overwrites one node beside the jobs, as the renewal
// of a lease does. That is not worth waking every sidecar for, so watchers learn of it by polling.
func (p *plan) isHeartbeat() bool {
	if len(p.entries) != 1 {
		return false
	}
	e := p.entries[0]
	return e.action == actUpdate && e.expected == registry.AnyVersion && strings.Count(e.path, "/") == 2
}

// pressing gives an event for each node that the plan changes, unless it only makes a persistent
// one. Most of those are history, for which nobody waits.
func (p *plan) pressing() (events []string) {
	for _, e := range p.entries {
		if !e.row && e.action != 0 && e.action != actInsertNode {
			events = append(events, nodeEvent+e.path)
		}
	}
	return events
}

// columns gives the arguments of shardcar.commit from turns on.
func (p *plan) columns() []any {
	n := len(p.entries)
	parents, names, datas := make([]string, n), make([]string, n), make([][]byte, n)
	locks, actions := make([]int16, n), make([]int16, n)
	expected, belows, versions := make([]int32, n), make([]int32, n), make([]int32, n)
	roots := []string{}
	for i, e := range p.entries {
		roots = addRoot(roots, e.path)
		parents[i], names[i], datas[i] = e.parent, e.name, e.data
		locks[i], actions[i] = e.lock, e.action
		expected[i], belows[i], versions[i] = e.expected, e.below, e.version
	}
	for _, event := range p.events {
		roots = addRoot(roots, event[1:])
	}
	return []any{p.turns(), p.siblings(), p.refusal != nil, parents, names, locks, expected, belows, actions, versions, datas, roots, append([]string{}, p.events...)}
}

// turns gives the advisory locks that make checks and writes of a node wait in one line. Each is
// a hash of the path, and a last bit that is set for a write. The nodes that many check at once,
// such as a job's plan, are nearest the root, so a large commit leaves the others out.
func (p *plan) turns() []int32 {
	var nodes []*entry
	for _, e := range p.entries {
		if !e.row && e.lock > forKeyShare {
			nodes = append(nodes, e)
		}
	}
	slices.SortStableFunc(nodes, func(a, b *entry) int { return strings.Count(a.path, "/") - strings.Count(b.path, "/") })
	turns := []int32{}
	for _, e := range nodes[:min(len(nodes), maxTurns)] {
		turn := int32(crc32.ChecksumIEEE([]byte(e.path))>>2) << 1
		if e.lock > forShare {
			turn++
		}
		turns = append(turns, turn)
	}
	slices.Sort(turns)
	slices.Reverse(turns) // of two with one hash, the write comes first
	return turns
}

// siblings gives the advisory locks of the parents under which the plan creates nodes.
func (p *plan) siblings() []int32 {
	locks := []int32{}
	for _, e := range p.entries {
		if e.action&actInsertNode != 0 {
			locks = append(locks, int32(crc32.ChecksumIEEE([]byte(e.parent))%siblingLocks))
		}
	}
	slices.Sort(locks)
	return slices.Compact(locks)
}

// addRoot adds the first part of a path to a list, if it is not there yet.
func addRoot(roots []string, path string) []string {
	if root, _, _ := strings.Cut(path[1:], "/"); !slices.Contains(roots, root) {
		return append(roots, root)
	}
	return roots
}
