package operate

import (
	"cmp"
	"context"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/access"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/clip"
	"github.com/shardcar/shardcar/internal/job"
)

// eventsAtOnce bounds a page of events, each of which is a read.
const eventsAtOnce = 500

// newEvent begins the event of an order from the sender in ctx.
func (o *Operator) newEvent(ctx context.Context, asked job.Order) *coord.PendingEvent {
	sender := api.SenderOf(ctx)
	asked.By, asked.Reason, asked.Shards = cmp.Or(sender.Name, access.Anonymous), sender.Reason, clip.Middle(asked.Shards, job.MaxText)
	return &coord.PendingEvent{Event: job.Event{Order: asked, Via: o.Name}}
}

// taskEvent is nil for a request without a sender, as an app's usually is.
func (o *Operator) taskEvent(ctx context.Context, asked job.Order, ref api.TaskRef) *coord.PendingEvent {
	if api.SenderOf(ctx) == (api.Sender{}) {
		return nil
	}
	asked.Key, asked.Parent = ref.Key, ref.Parent
	return o.newEvent(ctx, asked)
}

func (o *Operator) eventOf(ctx context.Context, verb api.Verb, a *api.Action, task api.TaskRef) *coord.PendingEvent {
	event := o.newEvent(ctx, job.Order{
		Action: string(verb), ID: a.ID, Shards: a.Shards.String(), Fire: job.At(a.At), From: job.At(a.From), To: job.At(a.To),
		Outcome: a.Outcome, Definition: a.Definition, Again: a.Again, Children: a.Children, Key: task.Key, Parent: task.Parent,
	})
	event.Seen = job.At(a.SeenAt)
	return event
}

// Events implements api.Backend.
func (o *Operator) Events(ctx context.Context, name string, page api.Page) (list api.EventList, err error) {
	err = o.withView(name, func(_ *coord.Session, view *coord.View) error {
		events, next, damaged, err := view.Events(ctx, page.Cursor, min(cmp.Or(page.Limit, eventsAtOnce), eventsAtOnce))
		list.Next = next
		if damaged > 0 {
			list.Warning = "left out " + plural(damaged, "damaged event")
		}
		for _, e := range events {
			list.Events = append(list.Events, api.Event{
				At: e.At.UTC(), By: e.By, Action: e.Action, Reason: e.Reason, Via: e.Via,
				ID: e.ID, Shards: e.Shards, ScheduledAt: e.Fire.UTC(), From: e.From.UTC(), To: e.To.UTC(), Outcome: e.Outcome,
				Definition: e.Definition, Again: e.Again, Children: e.Children, Instance: e.Instance, Key: e.Key, Parent: e.Parent,
				Signal: e.Signal, Runs: e.Runs, Changes: e.Changes, Replaced: e.Replaced,
			})
		}
		return err
	})
	return list, err
}
