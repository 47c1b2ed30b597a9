package operate

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/history/query"
	"github.com/shardcar/shardcar/internal/job"
)

// maxIDLength bounds the id of a request.
const maxIDLength = 128

// Act implements api.Backend.
func (o *Operator) Act(ctx context.Context, name string, verb api.Verb, a api.Action) (api.Receipt, error) {
	if err := checkFields(verb, &a); err != nil {
		return api.Receipt{}, err
	}
	ord := &order{inParts: verb == api.Resolve, resumes: verb == api.Resume, dry: a.DryRun}
	switch verb {
	case api.Trigger, api.Backfill, api.Rerun:
		a.ID = cmp.Or(a.ID, rand.Text())
		ord.repeatWith.ID = a.ID
	case api.Cancel, api.Resolve:
		ord.repeatWith.SeenAt = cmp.Or(a.SeenAt, job.At(time.Now()).UTC())
	}
	if !a.DryRun {
		ord.event = o.eventOf(ctx, verb, &a, api.TaskRef{})
	}
	ord.check = func(view *coord.View, s *job.Situation) error {
		if s.Plan.Policy.Tasks {
			return errTaskJob
		}
		if view.Upgrading() && verb != api.Trigger && verb != api.Pause && verb != api.Resume {
			return refuseUpgrading(ctx, name, verb, &a)
		}
		if view.Upgrading() && a.Input != nil {
			return api.Errorf(api.Conflict, "job %s is still run by the last release, which sends no input; wait until those instances have drained", name)
		}
		return o.checkSeen(ctx, name, verb, &a, view, s)
	}
	return o.carryOut(ord, func(o *Operator) (api.Receipt, error) {
		receipt, err := o.actOnShards(ctx, name, verb, a)
		if errors.Is(err, errTaskJob) {
			ord.check, ord.inParts = nil, true
			return o.actOnTasks(ctx, name, verb, a)
		}
		return receipt, err
	})
}

// refuseUpgrading points to the instances of the last release only for an order that they know.
func refuseUpgrading(ctx context.Context, name string, verb api.Verb, a *api.Action) error {
	closesPeriod := verb == api.Resolve && !a.From.IsZero()
	if a.DryRun || a.Again || closesPeriod || a.Definition+a.Children+a.Seen+api.SenderOf(ctx).Reason != "" || !a.SeenAt.IsZero() {
		return api.Errorf(api.Conflict, "job %s is still run by the last release, which does not know all the fields of this %s; wait until those instances have drained", name, verb)
	}
	return api.Errorf(api.Conflict, "job %s is still run by the last release, so send this %s to one of those instances, or wait until they have drained", name, verb)
}

func (o *Operator) actOnShards(ctx context.Context, name string, verb api.Verb, a api.Action) (api.Receipt, error) {
	switch verb {
	case api.Trigger, api.Backfill, api.Rerun:
		return o.ask(ctx, name, verb, a)
	case api.Pause, api.Resume:
		return o.pause(ctx, name, verb, a.Shards)
	case api.Cancel:
		return o.cancel(ctx, name, a)
	case api.Resolve:
		return o.resolve(ctx, name, a)
	default:
		return api.Receipt{}, api.Errorf(api.NotFound, "a job has no action %q", verb)
	}
}

// checkFields refuses what a verb would otherwise ignore: a pause "from" next
// week must not begin now.
func checkFields(verb api.Verb, a *api.Action) error {
	for _, field := range []struct {
		name  string
		given bool
		verbs []api.Verb
	}{
		{"scheduledAt", !a.At.IsZero(), []api.Verb{api.Rerun, api.Cancel, api.Resolve}},
		{"from or to", !a.From.IsZero() || !a.To.IsZero(), []api.Verb{api.Backfill, api.Rerun, api.Resolve}},
		{"outcome", a.Outcome != "", []api.Verb{api.Resolve}},
		{"definition", a.Definition != "", []api.Verb{api.Backfill, api.Rerun}},
		{"input", a.Input != nil, []api.Verb{api.Trigger}},
		{"children", a.Children != "", []api.Verb{api.Backfill, api.Rerun}},
		{"dryRun", a.DryRun, []api.Verb{api.Backfill, api.Rerun}},
		{"again", a.Again, []api.Verb{api.Backfill}},
		{"seen", a.Seen != "", []api.Verb{api.Rerun, api.Resolve}},
		{"seenAt", !a.SeenAt.IsZero(), []api.Verb{api.Cancel, api.Resolve}},
	} {
		if field.given && !slices.Contains(field.verbs, verb) {
			return api.Errorf(api.Invalid, "%s takes no %s", verb, field.name)
		}
	}
	// As a job.Time this instant is zero, which would select every fire.
	isEpoch := func(t time.Time) bool { return !t.IsZero() && job.At(t) == 0 }
	switch {
	case isEpoch(a.At):
		return api.Errorf(api.Invalid, "scheduledAt must be after the start of 1970")
	case isEpoch(a.To):
		return api.Errorf(api.Invalid, "to must be after the start of 1970")
	case isEpoch(a.SeenAt):
		return api.Errorf(api.Invalid, "seenAt must be after the start of 1970")
	case len(a.ID) > maxIDLength:
		return api.Errorf(api.Invalid, "id has %d bytes, and the limit is %d", len(a.ID), maxIDLength)
	case a.Definition != "" && a.Definition != "current":
		return api.Errorf(api.Invalid, `definition must be "current" or left out, not %q`, a.Definition)
	case a.Children != "" && a.Children != "again":
		return api.Errorf(api.Invalid, `children must be "again" or left out, not %q`, a.Children)
	case !a.At.IsZero() && (!a.From.IsZero() || !a.To.IsZero()):
		return api.Errorf(api.Invalid, "%s takes either scheduledAt or from and to, not both", verb)
	case a.Seen != "" && (a.At.IsZero() || len(a.Shards) == 0):
		return api.Errorf(api.Invalid, "seen is the state of certain runs, so it needs scheduledAt and shards")
	}
	return compactInput(a)
}

// compactInput holds a trigger's input against the limit. An input of null is none.
func compactInput(a *api.Action) error {
	if a.Input == nil {
		return nil
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, a.Input); err != nil {
		return api.Errorf(api.Invalid, "input is not JSON: %v", err)
	}
	if compact.Len() > job.MaxInput {
		return api.Errorf(api.TooLarge, "input has %d bytes of JSON, and the limit is %d KiB", compact.Len(), job.MaxInput>>10)
	}
	a.Input = compact.Bytes()
	if compact.String() == "null" {
		a.Input = nil
	}
	return nil
}

// namesFires reports whether an action is limited to one fire or to a period.
func namesFires(a *api.Action) bool { return !a.At.IsZero() || !a.From.IsZero() || !a.To.IsZero() }

// periodOf selects the fires and the shards that an action names.
func periodOf(a *api.Action) query.Filter {
	return query.Filter{From: job.At(cmp.Or(a.At, a.From)), To: job.At(cmp.Or(a.At, a.To)), Shards: a.Shards}
}

func within(period query.Filter, fire job.Time) bool {
	return period.From <= fire && fire <= cmp.Or(period.To, job.Never)
}

func checkShards(shards job.Set, count int) error {
	if beyond := shards.Without(job.Every(count)); len(beyond) > 0 {
		return api.Errorf(api.Invalid, "there is no shard %s: the job has shards %s", beyond, job.Every(count))
	}
	return nil
}

func (o *Operator) pause(ctx context.Context, name string, verb api.Verb, shards job.Set) (api.Receipt, error) {
	err := o.Change(ctx, name, func(view *coord.View, s *job.Situation) error {
		count, change := s.Plan.RecordsNeeded(), s.Control.Resume
		if verb == api.Pause {
			change = s.Control.Pause
		}
		if err := checkShards(shards, count); err != nil {
			return err
		}
		tx := view.Begin()
		tx.SetControl(change(shards, count, s.Now))
		return tx.Commit(ctx)
	})
	if verb == api.Pause {
		if err == nil {
			// A fire that is already claimed may yet be sent. None is, once this returns.
			err = translate(sleep(ctx, job.HeadStart))
		}
		return api.Receipt{Message: "paused " + subject(name, shards) + ": fires that come are skipped until a resume, open runs finish, and runs that are due but not sent wait for the resume"}, err
	}
	return api.Receipt{Message: "resumed " + subject(name, shards) + ": runs that waited go now, and then the next fire"}, err
}

// moveRuns applies decide to the open runs that an action selects, and counts
// those that it takes up. A shard is decided about only while it has the call
// that it had at first: a run that was sent again and held again is another case.
func (o *Operator) moveRuns(ctx context.Context, name string, a api.Action, decide func(*job.Situation, int, *job.Record) (job.Move, bool)) (int, error) {
	taken := map[int]int64{}
	err := o.Change(ctx, name, func(view *coord.View, s *job.Situation) error {
		if err := checkShards(a.Shards, max(s.Plan.Records, s.Plan.RecordsNeeded())); err != nil {
			return err
		}
		if err := view.Records.LoadAll(ctx); err != nil {
			return err
		}
		return o.inBatches(ctx, name, view, func(item int, rec *job.Record) (m job.Move) {
			if rec.Run == nil || !a.Shards.Selects(item) || (!a.At.IsZero() && rec.Run.Fire != job.At(a.At)) {
				return m
			}
			if fence, again := taken[item]; again && fence != rec.Fence && rec.Run.State == job.Held {
				return m
			}
			if decided, ok := decide(s, item, rec); ok {
				m, taken[item] = decided, rec.Fence
			}
			return m
		})
	})
	return len(taken), err
}

// inBatches stores what decide makes of each loaded record, in as many transactions as that takes.
func (o *Operator) inBatches(ctx context.Context, name string, view *coord.View, decide func(item int, rec *job.Record) job.Move) error {
	for item := job.GateItem; item < view.Plan().Records; {
		tx := view.Begin()
		for ; item < view.Plan().Records && !tx.Full(); item++ {
			if rec := view.Records.Get(item); rec != nil {
				if m := decide(item, rec); m.Changed {
					tx.Settle(&m)
				}
			}
		}
		if err := tx.Commit(ctx); err != nil {
			return err
		}
		o.Recorded(name, tx.Entries())
	}
	return nil
}

func subject(name string, shards job.Set) string {
	if len(shards) == 0 {
		return name
	}
	return shardList(shards) + " of " + name
}

func shardList(shards job.Set) string {
	if shards.Len() == 1 {
		return "shard " + shards.String()
	}
	return "shards " + shards.String()
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
