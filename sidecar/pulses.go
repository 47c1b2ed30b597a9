package sidecar

import (
	"maps"
	"sync"
	"time"

	"github.com/shardcar/shardcar/coord"
)

// pulses keeps the heartbeats of the 202 runs whose silence this process alone
// judges. An empty heartbeat of such a run need not be written for anyone else to
// see. It is enough to check that the last answer still holds.
type pulses struct {
	mu     sync.Mutex
	byCall map[string]pulse // by the hash of the call's secret
	swept  int              // how many were left when the stale ones were last dropped
}

// A pulse is the latest heartbeat of a call that was told to go on.
type pulse struct {
	key     heartbeatKey
	pin     coord.Pin
	at      time.Time
	checked time.Time // the pin held at some time after this
	timeout time.Duration
}

// stale reports whether the run may have been found silent.
func (p *pulse) stale() bool { return time.Since(p.at) >= p.timeout }

// stored takes note of a heartbeat that has been written. p.at must be from before the write.
func (ps *pulses) stored(p pulse) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.byCall == nil {
		ps.byCall = map[string]pulse{}
	}
	ps.byCall[p.key.hash()] = p
	if len(ps.byCall) > 2*ps.swept {
		maps.DeleteFunc(ps.byCall, func(_ string, p pulse) bool { return p.stale() })
		ps.swept = len(ps.byCall)
	}
}

// renew counts a heartbeat as heard, and returns what must be checked before it is
// answered. It refuses once the run may have been found silent, because only a
// write of the record can then keep the run from being sent again.
func (ps *pulses) renew(key heartbeatKey) (_ coord.Pin, ok bool) {
	hash := key.hash()
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.byCall[hash]
	if p.key != key || p.stale() {
		return coord.Pin{}, false
	}
	p.at = time.Now()
	ps.byCall[hash] = p
	return p.pin, true
}

// held takes note that the pin which renew gave has been checked.
func (ps *pulses) held(key heartbeatKey) {
	hash := key.hash()
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p := ps.byCall[hash]; p.key == key {
		p.checked = p.at
		ps.byCall[hash] = p
	}
}

// forget is for a call that has ended.
func (ps *pulses) forget(key heartbeatKey) {
	hash := key.hash()
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.byCall[hash].key == key {
		delete(ps.byCall, hash)
	}
}

// silence shortens the time for which a call's record has been unchanged to that since its latest heartbeat.
func (ps *pulses) silence(secret string, unchanged time.Duration) time.Duration {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p, ok := ps.byCall[secret]; ok {
		return min(unchanged, time.Since(p.at))
	}
	return unchanged
}

// covers reports whether a running task's heartbeats come here, and when one last found its row as it was read.
func (ps *pulses) covers(s *coord.StoredTask) (checked time.Time, ok bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p, ok := ps.byCall[s.Value.Run.Secret]
	return p.checked, ok && time.Since(p.checked) < p.timeout/2 && p.pin.Pins(s)
}
