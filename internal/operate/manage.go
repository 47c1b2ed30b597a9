package operate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/config"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/workflow"
)

// An edit waits this long, looking this often, for the leader to put it in force.
const (
	editTimeout = 5 * time.Second
	editPoll    = 20 * time.Millisecond
)

// Edit implements api.Backend.
func (o *Operator) Edit(ctx context.Context, name string, settings map[string]string) (api.Receipt, error) {
	var def job.Definition
	var before *job.Plan
	var warning string
	event := o.newEvent(ctx, job.Order{Action: "edit"})
	_, err := o.carryOut(&order{event: event}, func(o *Operator) (api.Receipt, error) {
		return api.Receipt{}, o.Change(ctx, name, func(view *coord.View, s *job.Situation) (err error) {
			if def, warning, err = o.edited(ctx, name, view, settings); err != nil {
				return err
			}
			before = cmp.Or(before, s.Plan)
			if event.Changes = job.Changes(&view.Config().Definition, &def); len(event.Changes) == 0 {
				// Only this attempt goes without the event. After a conflict, the next may be a real change.
				if err := view.Attach(ctx, nil, s.Now); err != nil {
					return err
				}
			}
			tx := view.Begin()
			tx.SetConfig(view.Config().Edit(def, s.Now))
			return tx.Commit(ctx)
		})
	})
	if err != nil {
		return api.Receipt{}, err
	}

	receipt := api.Receipt{Message: "edited " + name + "; the change is stored, but not in force yet, and status shows what it waits for"}
	if s := o.awaitInForce(ctx, name, &def); s != nil {
		receipt.Message = "edited " + name + "; the change holds for runs that are asked for from now on"
		if fire := firstEditedFire(before, s); fire != 0 {
			receipt = api.Receipt{Message: fmt.Sprintf("edited %s; the change holds from the fire at %s", name, fire), ScheduledAt: fire.UTC()}
		}
	}
	receipt.Message += warning
	return receipt, nil
}

// firesPreviewed is how many fires the preview of an edit gives.
const firesPreviewed = 5

// PreviewEdit implements api.Backend.
func (o *Operator) PreviewEdit(ctx context.Context, name string, settings map[string]string) (receipt api.Receipt, err error) {
	err = o.Change(ctx, name, func(view *coord.View, s *job.Situation) error {
		def, warning, err := o.edited(ctx, name, view, settings)
		if err != nil {
			return err
		}
		receipt = api.Receipt{
			Message: "dry run, so nothing was changed: the settings are valid" + warning,
			DryRun:  &api.Preview{Definitions: []api.PreviewDefinition{}, NextFires: config.NextFires(&def, s.Now, firesPreviewed), TimeZone: def.TimeZone},
		}
		return nil
	})
	if err != nil {
		return api.Receipt{}, api.UnsentError{Err: err}
	}
	return receipt, nil
}

// edited gives the definition that some settings would make, or refuses them.
func (o *Operator) edited(ctx context.Context, name string, view *coord.View, settings map[string]string) (def job.Definition, warning string, err error) {
	if def, err = config.Edit(name, view.Config().Definition, settings); err != nil {
		return def, "", api.Errorf(api.Invalid, "%v", err)
	}
	if err := config.FitsZooKeeper(&def); err != nil && o.OnZooKeeper {
		return def, "", api.Errorf(api.Invalid, "max_tasks: %v", err)
	}
	warning, err = o.checkThen(ctx, name, def.Then)
	return def, warning, err
}

// checkThen refuses a THEN that makes a cycle, and warns of one that names no job.
func (o *Operator) checkThen(ctx context.Context, name string, then []string) (warning string, err error) {
	if len(then) == 0 {
		return "", nil
	}
	session, err := o.session()
	if err != nil {
		return "", err
	}
	if cycle, err := session.Namespace().Cycle(ctx, name, then); err != nil {
		return "", err
	} else if cycle != nil {
		return "", api.Errorf(api.Invalid, "then: makes a cycle: %s", strings.Join(cycle, " -> "))
	}
	registered, err := session.Namespace().Jobs(ctx)
	if i := slices.IndexFunc(then, func(name string) bool { return !slices.Contains(registered, name) }); i >= 0 {
		warning = fmt.Sprintf("; there is no job %q, so %s goes on firing and keeps the hand-overs until that job exists", then[i], name)
	}
	return warning, err
}

// awaitInForce returns the job's situation once its plan follows def, so that a
// trigger sent next runs under def. It returns nil if that does not happen soon.
func (o *Operator) awaitInForce(ctx context.Context, name string, def *job.Definition) (inForce *job.Situation) {
	ctx, cancel := context.WithTimeout(ctx, editTimeout)
	defer cancel()
	for {
		leaderless := false
		err := o.Change(ctx, name, func(view *coord.View, s *job.Situation) error {
			leaderless = len(view.Members.Roster().Members) == 0
			if s.Plan.Follows(def) && bytes.Equal(job.Marshal(s.Plan.Policy), job.Marshal(def.Policy)) {
				inForce = s
			}
			return nil
		})
		if inForce != nil || leaderless || err != nil || sleep(ctx, editPoll) != nil {
			return inForce
		}
	}
}

// firstEditedFire is the first fire that is sure to run under s.Plan, which an
// edit made out of before. It is zero if the job has no further scheduled fire.
func firstEditedFire(before *job.Plan, s *job.Situation) job.Time {
	newest := s.Plan.Newest()
	if newest.N != before.Newest().N && bytes.Equal(job.Marshal(before.Policy), job.Marshal(s.Plan.Policy)) {
		return s.Plan.NextFire(newest.After)
	}
	// A run has the policy under which it was claimed, which may be before its fire.
	return s.Plan.NextFire(max(newest.After, s.Now.Add(job.HeadStart)))
}

// Remove implements api.Backend. It works on a damaged job too.
func (o *Operator) Remove(ctx context.Context, name string, force bool) (api.Receipt, error) {
	ord := &order{advice: "see whether the job is still listed; if it is, send the same request again"}
	return o.carryOut(ord, func(o *Operator) (api.Receipt, error) {
		err := o.withView(name, func(session *coord.Session, view *coord.View) error {
			err := view.Refresh(ctx)
			if err == nil && !force {
				err = refuseIfInUse(ctx, view)
			}
			// A job that is half removed reads as missing, and its removal must be finished.
			if err != nil && !errors.Is(err, coord.ErrNoJob) {
				return err
			}
			err = coord.Remove(ctx, view, func() error {
				if view.Plan() == nil || view.Control() == nil {
					return nil
				}
				worker := workflow.Worker{Session: session, Recorded: o.Recorded}
				if err := worker.Abandon(ctx, view); !errors.Is(err, coord.ErrDamaged) {
					return err
				}
				return nil // removal is the last way to be rid of damage
			})
			ord.inDoubt = !errors.Is(err, coord.ErrNoJob) && !errors.Is(err, coord.ErrDamaged)
			return err
		})
		return api.Receipt{Message: "removed " + name + " and its history; a sidecar that declares it registers it afresh at its next start"}, err
	})
}

func refuseIfInUse(ctx context.Context, view *coord.View) error {
	if live := view.Members.Roster().Members; len(live) > 0 {
		return api.Errorf(api.Conflict, `job %s is in use: it is declared by %s, such as %s; take it out of their settings first, or ask with "force": true`,
			view.Name(), plural(len(live), "live instance"), job.NameOf(live[0].ID))
	}
	tally, err := view.Tally(ctx)
	if err != nil {
		return err
	}
	if open := int(tally.Open + tally.Waiting); open > 0 {
		return api.Errorf(api.Conflict, `job %s has %s that will never run if it is removed; cancel each first, or ask with "force": true`, view.Name(), plural(open, "task"))
	}
	return nil
}

// Dump implements api.Backend.
func (o *Operator) Dump(ctx context.Context, name string, w io.Writer) error {
	return o.withView(name, func(_ *coord.Session, view *coord.View) error { return coord.Dump(ctx, view, w) })
}

// Instance implements api.Backend. instance is a name, or one member's id.
func (o *Operator) Instance(ctx context.Context, name, instance string, verb api.Verb) (api.Receipt, error) {
	ord := &order{event: o.newEvent(ctx, job.Order{Action: string(verb), Instance: instance})}
	if verb == api.Shutdown {
		ord.advice = "see whether the job's status still lists the instance; if it does, send the same request again"
	}
	return o.carryOut(ord, func(o *Operator) (api.Receipt, error) { return o.changeInstance(ctx, name, instance, verb) })
}

func (o *Operator) changeInstance(ctx context.Context, name, instance string, verb api.Verb) (api.Receipt, error) {
	server := job.NameOf(instance)
	if err := job.ValidInstance(server); err != nil {
		return api.Receipt{}, api.Errorf(api.Invalid, "instance name %q: %v", server, err)
	}
	var message string
	err := o.Change(ctx, name, func(view *coord.View, _ *job.Situation) error {
		members := slices.DeleteFunc(slices.Clone(view.Members.Roster().Members), func(m job.Member) bool { return m.ID != instance && job.NameOf(m.ID) != instance })
		disabled := slices.Contains(view.Members.Disabled(), server)
		if len(members) == 0 && (!disabled || verb == api.Shutdown) {
			if message != "" {
				return nil // the first attempt worked, and only its reply was lost
			}
			return api.Errorf(api.NotFound, "job %s has no instance %q; it has: %s", name, instance, strings.Join(names(view.Members.Roster().Members), ", "))
		}
		tx := view.Begin()
		switch verb {
		case api.Disable:
			tx.Disable(server, true)
			message = "disabled %s for %s: its open calls finish, and " + fateOfShards(view.Members.Roster(), func(m job.Member) bool { return job.NameOf(m.ID) == server })
		case api.Enable:
			if !disabled && members[0].State == job.Disabled {
				return api.Errorf(api.Conflict, "instance %s is disabled by its own DISABLED setting, which only its deploy can change", server)
			}
			tx.Disable(server, false)
			message = "enabled %s for %s"
		case api.Shutdown:
			tx.Dismiss(members)
			message = "shut %s down for %s until it restarts: its open calls finish, and " + fateOfShards(view.Members.Roster(), func(m job.Member) bool { return slices.Contains(members, m) })
		default:
			return api.Errorf(api.NotFound, "an instance has no action %q", verb)
		}
		return tx.Commit(ctx)
	})
	if err != nil {
		return api.Receipt{}, err
	}
	return api.Receipt{Message: fmt.Sprintf(message, server, name)}, nil
}

// fateOfShards says what becomes of the shards of the members that leave.
func fateOfShards(roster job.Roster, leaves func(job.Member) bool) string {
	if slices.ContainsFunc(roster.Members, func(m job.Member) bool { return m.State == job.Ready && !leaves(m) }) {
		return "its shards move"
	}
	return "no other instance is ready, so the job stops until one is"
}

func names(members []job.Member) []string {
	list := make([]string, len(members))
	for i, m := range members {
		list[i] = job.NameOf(m.ID)
	}
	return list
}
