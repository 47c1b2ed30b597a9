package coord

import (
	"context"
	"slices"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// How far into a lane a census looks for a task that is not running, and in what steps.
const (
	censusDepth = 128
	censusStep  = 4
)

// A Census is the state of a task job's due work, as an onlooker finds it.
type Census struct {
	Backlog    int // tasks that are due or running
	Partitions [job.Partitions]job.Pace
	Damage     error
}

// Census looks at the head of every partition.
func (t Tasks) Census(ctx context.Context, now job.Time) (*Census, error) {
	lanes := make([]*laneCensus, 0, job.Partitions*len(followed))
	for partition := range job.Partitions {
		for _, section := range followed {
			if section.IsDue() || section == job.FollowUps {
				lanes = append(lanes, &laneCensus{partition: partition, section: section})
			}
		}
	}
	c := &Census{}
	if err := readEach(lanes, func(l *laneCensus) error { return l.take(ctx, t, now) }); err != nil {
		return nil, err
	}
	for _, l := range lanes {
		c.Partitions[l.partition].Join(l.pace)
		if l.section.IsDue() {
			c.Backlog += l.count
		}
		if c.Damage == nil {
			c.Damage = l.damage
		}
	}
	return c, nil
}

type laneCensus struct {
	partition int
	section   job.Section

	count  int
	pace   job.Pace
	damage error
}

func (l *laneCensus) take(ctx context.Context, t Tasks, now job.Time) error {
	prefix, index := lanePrefix(l.partition, l.section), &t.v.tables.index
	due := registry.Range{After: prefix, Before: prefix + formatTime(now+1)}
	keys, err := t.v.conn.Scan(ctx, index, due, censusDepth)
	l.count = len(keys)
	if err == nil && l.count == censusDepth {
		l.count, err = t.v.conn.Count(ctx, index, due)
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return !isEntry(key) })
	for chunk := range slices.Chunk(keys, censusStep) {
		if err != nil || l.pace.Oldest != 0 {
			break
		}
		var rows []string
		for _, key := range chunk {
			rows = append(rows, parseEntry(key).Row)
		}
		var tasks []*StoredTask
		tasks, err = t.Read(ctx, rows...)
		for _, s := range tasks {
			if s.Damage != nil {
				l.damage = s.Damage
			} else if s.Value != nil {
				l.pace.Join(s.Value.Pace(now))
			}
		}
	}
	return err
}
