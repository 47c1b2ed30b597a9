package sidecar

import (
	"log/slog"
	"testing"
	"time"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/history/prune"
	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/job/jobtest"
	"github.com/shardcar/shardcar/internal/registry/embedded"
	"github.com/shardcar/shardcar/internal/source"
)

func TestACallOutlivesTheLeaseOnlyIfNeitherItsRunNorItsSlotCanGoToAnother(t *testing.T) {
	session, err := coord.Open(t.Context(), coord.Options{
		Registry: embedded.InMemory(), Namespace: "shop", Instance: "a", Wall: time.Now, Pruner: prune.New(prune.Options{}), Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	for _, c := range []struct {
		failover job.Failover
		limit    int
		want     bool
	}{
		{job.FailoverHold, 0, true},
		{job.FailoverHold, 2, false},
		{job.FailoverResend, 0, false},
	} {
		s := jobtest.New(t, func(d *job.Definition) { d.Failover, d.ClusterConcurrency = c.failover, c.limit })
		s.Now = jobtest.Sec(10)
		m := s.Next(0, &s.Rec, s.Since, source.For(s.Plan, 0))
		rd, shard := round{Situation: &s.Situation, r: &runner{services: &services{}, log: &jobLog{}}, m: &coord.Membership{Session: session}}, tracked{}
		rd.claimRun(&shard, &m, job.Address{})
		if got := shard.call.OutlivesLease; got != c.want {
			t.Errorf("with FAILOVER=%s and CLUSTER_CONCURRENCY=%d, the call outlives the lease: %v", c.failover, c.limit, got)
		}
	}
}
