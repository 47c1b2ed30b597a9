package operate

import (
	"context"
	"slices"
	"strings"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/api"
	"github.com/shardcar/shardcar/internal/job"
)

// Bounds on one page of tasks.
const (
	searchedPerTask = 200 // rows looked at, for each task that is asked for
	maxSearched     = 20_000
	maxPageBytes    = 4 << 20
)

// A cursor is the name of a row, or begins with one of these. No row's name has a dot.
const (
	inIndex   = "i." // then a section and a position in it
	pastIndex = "k." // then a row: the search is for what the index has left out
)

// A taskPage gathers the tasks of one answer.
type taskPage struct {
	api.TaskList
	limit, bytes int
}

func newTaskPage(limit int) taskPage {
	return taskPage{TaskList: api.TaskList{Tasks: []api.Task{}}, limit: limit}
}

// mostSearched is how many rows may be looked at to fill the page.
func (p *taskPage) mostSearched() int { return min(searchedPerTask*p.limit, maxSearched) }

// add reports whether there was room for the task.
func (p *taskPage) add(s *job.Situation, t *coord.StoredTask) bool {
	if len(p.Tasks) >= p.limit || p.bytes > maxPageBytes {
		return false
	}
	p.Tasks, p.bytes = append(p.Tasks, describeTask(s, t.Value)), p.bytes+t.Size()
	return true
}

// sectionsOf lists the sections of the index that hold the tasks in a state, and reports whether they hold them all.
func sectionsOf(state api.TaskState) (sections []job.Section, all bool) {
	active := []job.Section{job.FollowUps}
	for priority := job.FirstPriority; priority <= job.LastPriority; priority++ {
		active = append(active, job.SectionOf(priority))
	}
	switch state {
	case api.TaskOpen:
		return slices.Concat([]job.Section{job.HeldTasks}, active, []job.Section{job.Awaiting}), true
	case api.TaskHeld:
		return []job.Section{job.HeldTasks, job.FollowUps}, true
	case api.TaskScheduled, api.TaskRunning:
		return active, true
	case api.TaskWaiting:
		return append([]job.Section{job.Awaiting}, active...), true
	case api.TaskState(job.Failed), api.TaskState(job.Unknown): // those that were resolved are elsewhere
		return []job.Section{job.EndedBadly, job.FailedChild}, false
	case api.TaskState(job.Succeeded), api.TaskState(job.Skipped), api.TaskState(job.Cancelled): // children that are kept are elsewhere
		return []job.Section{job.EndedWell}, false
	case api.TaskUnsuccessful:
		return []job.Section{job.HeldTasks, job.EndedBadly, job.FailedChild}, false
	}
	return nil, false
}

// A taskSearch fills one page. It goes by the index where that helps, and otherwise by key.
type taskSearch struct {
	taskPage
	job      *job.Situation
	view     *coord.View
	query    *api.TaskQuery
	sections []job.Section // as sectionsOf gives them
	indexed  bool          // they hold all that is wanted
}

// Tasks implements api.TaskBackend.
func (o *TaskOperator) Tasks(ctx context.Context, name string, q api.TaskQuery) (list api.TaskList, err error) {
	err = o.ChangeRun(ctx, name, func(view *coord.View, s *job.Situation) error {
		if err := needsTasks(s); err != nil {
			return err
		}
		search := taskSearch{taskPage: newTaskPage(q.Limit), job: s, view: view, query: &q}
		search.sections, search.indexed = sectionsOf(q.State)
		err := search.run(ctx)
		list = search.TaskList
		return err
	})
	return list, err
}

func (s *taskSearch) run(ctx context.Context) error {
	cursor := s.query.Cursor
	if rest, ok := strings.CutPrefix(cursor, inIndex); ok && rest != "" && slices.Contains(s.sections, job.Section(rest[:1])) {
		return s.byIndex(ctx, job.Section(rest[:1]), rest[1:])
	}
	switch row, past := strings.CutPrefix(cursor, pastIndex); {
	case row != "" && !coord.IsRow(row):
		return api.Errorf(api.Invalid, "cursor %.64q is not one that this list gave", cursor)
	case past:
		return s.byKey(ctx, pastIndex, row)
	case row != "":
		return s.byKey(ctx, "", row)
	}
	if helps, err := s.indexHelps(ctx); err != nil {
		return err
	} else if helps {
		return s.byIndex(ctx, s.sections[0], "")
	}
	return s.byKey(ctx, "", "")
}

// indexHelps is false where one page can look at every key that could match.
func (s *taskSearch) indexHelps(ctx context.Context) (bool, error) {
	if len(s.sections) == 0 || (s.indexed && s.query.Prefix == "") {
		return len(s.sections) > 0, nil
	}
	tally, err := s.view.Tally(ctx)
	if err != nil || int(tally.Open+tally.Waiting+tally.Ended+tally.Kept) < s.mostSearched() {
		return false, err
	}
	if s.query.Prefix == "" {
		return true, nil
	}
	rows, err := s.view.Tasks().Rows(ctx, s.query.Prefix, "", s.mostSearched())
	return len(rows) == s.mostSearched(), err
}

func (s *taskSearch) selects(t *job.Task) bool {
	q := s.query
	return t != nil && !t.Expired(&s.job.Plan.Policy, s.job.Now) && strings.HasPrefix(t.Key, q.Prefix) &&
		(q.Parent == "" || t.ParentID() == q.Parent) && q.State.Selects(stateOf(t, s.job.Now))
}

// take adds the wanted tasks among rows, and counts the rows that it dealt with before the page was full.
func (s *taskSearch) take(ctx context.Context, rows []string, wanted func(*coord.StoredTask) bool) (n int, _ error) {
	for chunk := range slices.Chunk(rows, recordsAtOnce) {
		read, err := s.view.Tasks().Read(ctx, chunk...)
		if err != nil {
			return n, err
		}
		for _, t := range read {
			if s.selects(t.Value) && wanted(t) && !s.add(s.job, t) {
				return n, nil
			}
			n++
		}
	}
	return n, nil
}

// byKey goes on after a row. kind is pastIndex, or empty.
func (s *taskSearch) byKey(ctx context.Context, kind, after string) error {
	most := s.mostSearched()
	if s.query.State == "" && s.query.Parent == "" {
		most = s.limit + 1
	}
	rows, err := s.view.Tasks().Rows(ctx, s.query.Prefix, after, most)
	if err != nil {
		return err
	}
	n, err := s.take(ctx, rows, func(t *coord.StoredTask) bool {
		return kind == "" || !slices.Contains(s.sections, t.Value.Place.Section)
	})
	if n > 0 && (n < len(rows) || n == most) {
		s.Next = kind + rows[n-1]
	}
	return err
}

// byIndex goes on after a position in one of the sections, and then through those that follow it.
func (s *taskSearch) byIndex(ctx context.Context, first job.Section, after string) error {
	until := job.Never
	if s.query.State == api.TaskRunning {
		until = s.job.Now.Add(job.TaskHeadStart)
	}
	seen := map[string]bool{} // a task may move while the index is read
	once := func(t *coord.StoredTask) (isNew bool) {
		isNew, seen[t.Row] = !seen[t.Row], true
		return isNew
	}
	left := s.mostSearched()
	for _, section := range s.sections[slices.Index(s.sections, first):] {
		for step, more := s.limit+1, true; more; step *= 4 {
			s.Next = inIndex + string(section) + after
			entries, next, err := s.view.Tasks().Earliest(ctx, section, after, until, min(step, left))
			if err != nil {
				return err
			}
			left -= len(entries)
			entries = slices.DeleteFunc(entries, func(e coord.Entry) bool { return !coord.MayBeginWith(e.Row, s.query.Prefix) })
			rows := make([]string, len(entries))
			for i, e := range entries {
				rows[i] = e.Row
			}
			n, err := s.take(ctx, rows, once)
			if n > 0 {
				s.Next = inIndex + string(section) + entries[n-1].Position()
			}
			if err != nil || n < len(rows) {
				return err
			}
			after, more = next, next != ""
			if left == 0 && more {
				s.Next = inIndex + string(section) + next
				return nil
			}
			left = max(left, 1)
		}
	}
	s.Next = ""
	if !s.indexed {
		s.Next = pastIndex
	}
	return nil
}
