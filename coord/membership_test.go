package coord

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
	"github.com/shardcar/shardcar/internal/registry/embedded"
)

// A failingCommits answers its first transactions with errs, and applies none of those.
type failingCommits struct {
	registry.Session
	errs []error
}

func (s *failingCommits) Commit(ctx context.Context, ops ...registry.Op) (time.Time, error) {
	if len(s.errs) == 0 {
		return s.Session.Commit(ctx, ops...)
	}
	err := s.errs[0]
	s.errs = s.errs[1:]
	return time.Time{}, err
}

func TestAMemberLeavesAlthoughAnotherJobsWriteIsRefusedAfterALostReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := startInstance(t, embedded.InMemory(), "a", declaration(1, ""))
		session := a.Session
		synctest.Wait()
		session.commits.conn = &failingCommits{session.conn, []error{
			registry.ErrDisconnected, &registry.OpError{Index: 1, Path: "/shop/other/plan", Err: registry.ErrBadVersion},
		}}
		must(t, a.Withdraw(t.Context()))
		v := session.Inspect("j")
		must(t, v.Refresh(t.Context()))
		if members := v.Members.Roster().Members; len(members) > 0 {
			t.Errorf("%s is still a member", members[0].ID)
		}
	})
}

func TestAJobThatIsRemovedInTheMiddleOfATurnIsNotWrittenTo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := startInstance(t, embedded.InMemory(), "a", declaration(1, "old"))
		decl := declaration(1, "new")
		decl.Overwrite = job.OverwriteAlways
		self := decl.Member()
		self.State = job.Ready
		must(t, a.writeSelf(t.Context(), self, now())) // as joining does
		must(t, Remove(t.Context(), a.Session.Inspect("j"), func() error { return nil }))
		if err := a.Publish(t.Context(), decl, self, now()); !errors.Is(err, ErrConflict) {
			t.Errorf("publishing gave %v, want a conflict", err)
		}
		tx := a.View.Begin()
		tx.Count(job.Tally{Children: 1})
		if err := tx.Commit(t.Context()); !errors.Is(err, ErrConflict) {
			t.Errorf("writing a row gave %v, want a conflict", err)
		}
		must(t, a.Update(t.Context(), decl, decl.Member))
		if a.State != Removed {
			t.Errorf("the state is %d, want Removed", a.State)
		}
	})
}
