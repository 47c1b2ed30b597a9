package alert

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/shardcar/shardcar/internal/history"
	"github.com/shardcar/shardcar/internal/job"
)

// A kind is what happened.
type kind string

const (
	held     kind = "held"
	failed   kind = "failed"
	unknown  kind = "unknown"
	overdue  kind = "overdue"
	overflow kind = "overflow"
	heldUp   kind = "held_up"
)

// An alert is all of one kind that has happened to one job, with one example.
type alert struct {
	Job    string     `json:"job"`
	Kind   kind       `json:"kind"`
	Cause  string     `json:"cause,omitempty"` // the stable code of why work is held up
	Count  int        `json:"count"`
	Shards job.Set    `json:"shards,omitempty"`
	Hooks  []job.Hook `json:"hooks,omitempty"`
	Keys   []string   `json:"keys,omitempty"` // of the first few tasks
	From   time.Time  `json:"from,omitzero"`  // the oldest and newest fire
	To     time.Time  `json:"to,omitzero"`
	RunID  string     `json:"runId,omitempty"`
	Reason string     `json:"reason,omitempty"`
}

func runAlert(namespace, name string, e *job.Entry) *alert {
	n := &alert{Job: name, Kind: failed, Count: 1, From: e.Fire.UTC(), To: e.Fire.UTC(), Reason: e.Reason}
	if e.Held {
		n.Kind = held
	} else if e.Outcome == job.Unknown {
		n.Kind = unknown
	}
	switch {
	case history.IsTask(e):
		n.Keys = []string{e.Key}
	case e.Hook != "":
		n.Hooks = []job.Hook{e.Hook}
	default:
		n.Shards = job.SetOf(e.Item)
	}
	n.RunID = history.RunID(namespace, name, e)
	return n
}

type topic struct {
	job   string
	kind  kind
	cause string
}

// A digest grows with the jobs and their shards, never with the runs.
type digest map[topic]*alert

func (d digest) add(all []*alert) {
	shards := map[topic][]job.Set{} // joined once, not for each of thousands
	for _, n := range all {
		t := topic{n.Job, n.Kind, n.Cause}
		shards[t] = append(shards[t], n.Shards)
		if d[t] == nil {
			d[t] = n
		} else {
			d[t].absorb(n)
		}
	}
	for t, sets := range shards {
		d[t].Shards = d[t].Shards.Union(slices.Concat(sets...))
	}
}

// absorb adds all of other but its shards.
func (n *alert) absorb(other *alert) {
	n.Count += other.Count
	for _, hook := range other.Hooks {
		if !slices.Contains(n.Hooks, hook) {
			n.Hooks = append(n.Hooks, hook)
		}
	}
	for _, key := range other.Keys {
		if len(n.Keys) < maxKeys && !slices.Contains(n.Keys, key) {
			n.Keys = append(n.Keys, key)
		}
	}
	if other.From.Before(n.From) {
		n.From = other.From
	}
	if other.To.After(n.To) {
		n.To = other.To
	}
}

// sorted puts first what most needs a person, in case the message is cut short.
func (d digest) sorted() []*alert {
	order := []kind{held, heldUp, overdue, failed, unknown, overflow}
	return slices.SortedFunc(maps.Values(d), func(a, b *alert) int {
		return cmp.Or(slices.Index(order, a.Kind)-slices.Index(order, b.Kind), cmp.Compare(a.Job, b.Job), cmp.Compare(a.Cause, b.Cause))
	})
}
