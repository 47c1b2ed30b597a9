package job

import "fmt"

// A Capacity is how much a job may store.
type Capacity struct {
	Tasks int64
	Bytes int64 // zero: no limit
}

// Capacity is that of a job with this policy. small is set on ZooKeeper, which holds everything in memory.
func (p *Policy) Capacity(small bool) Capacity {
	switch {
	case small && p.MaxTasks == 0:
		return Capacity{MaxTasksOnZooKeeper, TaskBytesOnZooKeeper}
	case small:
		return Capacity{int64(min(p.MaxTasks, TaskLimitOnZooKeeper)), TaskBytesOnZooKeeper}
	case p.MaxTasks == 0:
		return Capacity{Tasks: MaxTasksElsewhere}
	}
	return Capacity{Tasks: int64(p.MaxTasks)}
}

// Refuses says why more tasks do not fit beside those of t, or returns nil.
// Children are let in however many parents wait, or neither could ever end.
func (c Capacity) Refuses(t, more Tally, children bool) error {
	switch {
	case more.Open <= 0:
	case t.Open+more.Open > c.Tasks:
		return fmt.Errorf("it would have more than %d tasks that have not ended, which is its MAX_TASKS", c.Tasks)
	case !children && t.Waiting >= c.Tasks:
		return fmt.Errorf("it has %d parents that are waiting, and MAX_TASKS is %d", t.Waiting, c.Tasks)
	case c.Bytes > 0 && t.OpenBytes+more.OpenBytes > c.Bytes && (!children || t.Open+more.Open > 1):
		return fmt.Errorf("its tasks that have not ended take %d MiB, and the limit on ZooKeeper is %d MiB", t.OpenBytes>>20, c.Bytes>>20)
	}
	return nil
}

// Excess is how many ended tasks must be forgotten before their time.
func (c Capacity) Excess(t Tally) int64 {
	excess := t.Ended - c.Tasks
	if c.Bytes > 0 && t.EndedBytes > c.Bytes && t.Ended > 0 {
		excess = max(excess, 1+(t.EndedBytes-c.Bytes)/max(1, t.EndedBytes/t.Ended))
	}
	return max(0, excess)
}

// Crowded reports whether a job's runs have so many children that those of runs
// which succeeded must go early. c is the registry's default, since one run may have MaxChildren.
func (c Capacity) Crowded(t Tally) bool {
	return t.Children > 2*c.Tasks || (c.Bytes > 0 && t.ChildBytes > c.Bytes)
}

// RefusesChildren says why a run can have no more children while ended ones take so many bytes, or is empty.
func (c Capacity) RefusesChildren(bytes int64) string {
	if c.Bytes == 0 || bytes <= 2*c.Bytes {
		return ""
	}
	return fmt.Sprintf("children that have ended take %d MiB, and the limit on ZooKeeper is %d MiB", bytes>>20, 2*c.Bytes>>20)
}
