package operate

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// events reads all pages, and gives the actions too.
func (f *fixture) events() (all []api.Event, actions string) {
	for cursor, more := "", true; more; more = cursor != "" {
		page, err := f.Events(f.t.Context(), "j", api.Page{Limit: 300, Cursor: cursor})
		f.must(err)
		all, cursor = append(all, page.Events...), page.Next
	}
	for _, e := range all {
		actions += e.Action + " "
	}
	return all, strings.TrimSpace(actions)
}

func TestAnOrderAndItsEventAreOneTransactionWhoseReplyMayBeLost(t *testing.T) {
	act := func(verb api.Verb) func(*fixture) (api.Receipt, error) {
		return func(f *fixture) (api.Receipt, error) { return f.act(verb, api.Action{}) }
	}
	for action, order := range map[string]func(*fixture) (api.Receipt, error){
		"trigger": act(api.Trigger), "pause": act(api.Pause), "cancel": act(api.Cancel), "resolve": act(api.Resolve),
		"edit": func(f *fixture) (api.Receipt, error) {
			return f.Edit(f.t.Context(), "j", map[string]string{"timeout": "1m"})
		},
		"disable":  func(f *fixture) (api.Receipt, error) { return f.Instance(f.t.Context(), "j", "pod", api.Disable) },
		"shutdown": func(f *fixture) (api.Receipt, error) { return f.Instance(f.t.Context(), "j", "pod", api.Shutdown) },
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			f.setRun(0, job.Run{Origin: job.Origin{Fire: job.At(time.Now())}, State: job.Held, Outcome: job.Failed})
			var first []registry.Op
			f.inject(func(ops []registry.Op, call func() error) error {
				if err := call(); err != nil || first != nil || ops == nil {
					return err
				}
				first = ops
				return registry.ErrDisconnected
			})
			_, err := order(f)
			f.must(err)
			writes := slices.DeleteFunc(slices.Clone(first), func(op registry.Op) bool { return op.Kind == registry.OpCheck })
			together := len(writes) > 1 && slices.ContainsFunc(writes, func(op registry.Op) bool { return strings.Contains(op.Path, "/events/") })
			if _, actions := f.events(); actions != action || !together {
				t.Errorf("%s made the events %q, and its first transaction was %v", action, actions, first)
			}
		})
	}
}

func TestARepeatedOrRefusedOrderMakesNoEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		do := func(verb api.Verb, a api.Action) {
			_, err := f.act(verb, a)
			f.must(err)
			time.Sleep(time.Second)
		}
		seenAt := time.Now()
		do(api.Cancel, api.Action{})
		for range 2 {
			do(api.Cancel, api.Action{SeenAt: seenAt})
		}
		for range 2 {
			do(api.Pause, api.Action{})
			do(api.Trigger, api.Action{ID: "a"})
			_, err := f.Edit(t.Context(), "j", map[string]string{"max_attempts": "7"})
			f.must(err)
		}
		do(api.Resume, api.Action{})
		do(api.Pause, api.Action{})
		do(api.Cancel, api.Action{})
		_, err := f.act(api.Pause, api.Action{Shards: job.SetOf(9)})
		f.failure(err, api.NotDone, "no shard 9")
		all, actions := f.events()
		if actions != "cancel pause resume edit trigger pause cancel" || fmt.Sprint(all[3].Changes) != "map[max_attempts:{3 7}]" {
			t.Errorf("got %+v", all)
		}
	})
}

func TestTheLogIsBoundedAndTriggersPushNoPauseOutOfIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		_, err := f.act(api.Pause, api.Action{})
		f.must(err)
		session, err := f.store.Connect(t.Context(), func(registry.Event) {})
		f.must(err)
		defer session.Close()
		var old []registry.Op // of triggers after the pause, and damaged too
		for i := range job.MaxEvents {
			old = append(old, (&registry.Table{Path: "/shop/j/events"}).Create(fmt.Sprintf("v%09dr1", i), []byte("?")))
		}
		_, err = session.Commit(t.Context(), old...)
		f.must(err)
		for range 3 {
			_, err := f.act(api.Trigger, api.Action{})
			f.must(err)
		}
		rows, err := session.Count(t.Context(), old[0].Table, registry.Range{})
		f.must(err)
		if _, actions := f.events(); actions != "trigger trigger trigger pause" || rows != job.MaxEvents+1 {
			t.Errorf("got %q, in %d rows", actions, rows)
		}
	})
}

func TestAnEditThatAConflictMakesARealChangeHasItsEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.inject(func(ops []registry.Op, call func() error) error {
			if ops != nil {
				f.heal()
				other := Operator{Session: func() *coord.Session { return f.leader }}
				_, err := other.Edit(t.Context(), "j", map[string]string{"max_attempts": "7"})
				f.must(err)
			}
			return call()
		})
		_, err := f.Edit(t.Context(), "j", map[string]string{"max_attempts": "3"}) // which is the default
		f.must(err)
		if all, actions := f.events(); actions != "edit edit" || fmt.Sprint(all[0].Changes) != "map[max_attempts:{7 3}]" {
			t.Errorf("got %+v", all)
		}
	})
}
