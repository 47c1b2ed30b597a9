package coord

import (
	"context"
	"strconv"
	"strings"
	"sync"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// A job's tally is the row totalRow plus a row for each transaction since, whose
// key says how that changed the counts. So the counts are exact, and writers never
// conflict over them. Whoever finds many such rows folds them into the total.
const (
	totalRow   = "total"
	changeMark = "c"
	foldEvery  = 128
	maxFolded  = 4 * foldEvery
)

// A StoredTally is a job's counts at one moment.
type StoredTally struct {
	job.Tally
	total   row[job.Tally]
	changes []string
}

func tallyKey(tag string, n *job.Tally) string {
	key := []byte(changeMark + tag)
	for _, field := range n.Fields() {
		key = append(key, '_')
		if *field != 0 {
			key = strconv.AppendInt(key, *field, 36)
		}
	}
	return string(key)
}

func parseTallyKey(key string) (n job.Tally) {
	texts := strings.Split(key, "_")[1:]
	for i, field := range n.Fields() {
		if i < len(texts) {
			*field, _ = strconv.ParseInt(texts[i], 36, 64) // empty is zero
		}
	}
	return n
}

// Tally reads the job's counts.
func (v *View) Tally(ctx context.Context) (*StoredTally, error) {
	s, err := v.readTally(ctx)
	if err == nil && len(s.changes) > 2*foldEvery {
		v.foldSoon()
	}
	return s, err
}

func (v *View) readTally(ctx context.Context) (*StoredTally, error) {
	table := &v.tables.tally
	total, err := readRow[job.Tally](ctx, v.conn, table, totalRow)
	for err == nil {
		s := &StoredTally{total: total}
		if s.changes, err = v.conn.Scan(ctx, table, registry.Prefix(changeMark), allRows); err != nil {
			break
		}
		// A fold in between would have hidden some of the changes.
		if total, err = readRow[job.Tally](ctx, v.conn, table, totalRow); err == nil && total.version == s.total.version && total.size == s.total.size {
			s.Tally = s.sum(s.changes)
			return s, nil
		}
	}
	return nil, err
}

func (s *StoredTally) sum(changes []string) (n job.Tally) {
	if s.total.Value != nil {
		n = *s.total.Value
	}
	for _, key := range changes {
		n.Add(parseTallyKey(key), 1)
	}
	return n
}

// Fold adds the folding of a tally to the transaction. Of two transactions that fold
// the same tally only one succeeds, so a limit that was checked against it holds.
func (t *Tx) Fold(s *StoredTally) {
	table, folded := &t.v.tables.tally, s.changes[:min(len(s.changes), maxFolded)]
	t.addRow(s.total.put(table, totalRow, encode(s.sum(folded))))
	for _, key := range folded {
		t.add(table.Delete(key, registry.AnyVersion), nil)
	}
}

// foldSoon folds the tally in the background. That may well fail, since any other instance can do it too.
func (v *View) foldSoon() {
	own := newView(v.shared, v.name, nil)
	own.root = v.root
	v.commits.tallies.start(v.name, func() {
		ctx := v.commits.session
		if s, err := own.readTally(ctx); err == nil && len(s.changes) > 0 {
			tx := own.Begin()
			tx.Fold(s)
			_ = tx.Commit(ctx)
		}
	})
}

// Count adds to the job's tally what does not follow from its tasks.
func (t *Tx) Count(n job.Tally) {
	t.tally.Add(n, 1)
	t.checkJob()
}

// tallyWrites counts a session's changes of each job's tally.
type tallyWrites struct {
	mu      sync.Mutex
	byJob   map[string]int
	folding sync.Map // the names of jobs
}

// start runs a job's fold, unless one is under way. It ends with the session.
func (w *tallyWrites) start(name string, fold func()) {
	if _, busy := w.folding.LoadOrStore(name, true); !busy {
		go func() {
			defer w.folding.Delete(name)
			fold()
		}()
	}
}

// wrote reports whether it is this writer's turn to fold.
func (w *tallyWrites) wrote(name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byJob == nil {
		w.byJob = map[string]int{}
	}
	w.byJob[name] = (w.byJob[name] + 1) % foldEvery
	return w.byJob[name] == 0
}
