package api

import (
	"context"
	"time"

	"github.com/shardcar/shardcar/internal/access"
	"github.com/shardcar/shardcar/internal/job"
)

// A Caller is who a request's token says has made it.
type Caller struct {
	Name string      `json:"name"`
	Role access.Role `json:"role"`
}

// A Sender is who gives an order, and why.
type Sender struct {
	Name   string // of the token
	Reason string
}

type senderKey struct{}

// WithSender gives the context in which a Backend carries out an order of s.
func WithSender(ctx context.Context, s Sender) context.Context {
	return context.WithValue(ctx, senderKey{}, s)
}

// SenderOf is the Sender that WithSender put in ctx, if any.
func SenderOf(ctx context.Context) Sender {
	s, _ := ctx.Value(senderKey{}).(Sender)
	return s
}

// An EventList is a page of a job's events, newest first.
type EventList struct {
	Events  []Event `json:"events"`
	Next    string  `json:"next"` // empty on the last page
	Warning string  `json:"warning,omitempty"`
}

// An Event is an order, an edit or an adopted deploy.
type Event struct {
	At     time.Time `json:"at"`
	By     string    `json:"by"`
	Action string    `json:"action"`
	Reason string    `json:"reason"`
	Via    string    `json:"via"` // the instance that took the order, or was deployed

	// These are the order's own fields.
	ID          string    `json:"id,omitempty"`
	Shards      string    `json:"shards,omitempty"`
	ScheduledAt time.Time `json:"scheduledAt,omitzero"`
	From        time.Time `json:"from,omitzero"`
	To          time.Time `json:"to,omitzero"`
	Outcome     string    `json:"outcome,omitempty"`
	Definition  string    `json:"definition,omitempty"`
	Again       bool      `json:"again,omitempty"`
	Children    string    `json:"children,omitempty"`
	Instance    string    `json:"instance,omitempty"`
	Key         string    `json:"key,omitempty"`
	Parent      string    `json:"parent,omitempty"`
	Signal      string    `json:"signal,omitempty"`

	Runs     int                   `json:"runs,omitempty"`
	Changes  map[string]job.Change `json:"changes,omitempty"`
	Replaced []string              `json:"replaced,omitempty"` // the edited settings that a deploy replaced
}
