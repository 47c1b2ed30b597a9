package history

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// EndOfTime is later than every fire. It leaves room for arithmetic, as job.Never does not.
const EndOfTime job.Time = 1 << 53

// A Bookmark is the data of the history's parent node: what one leader leaves
// for the next, and what readers must know about batches that are gone.
type Bookmark struct {
	// Alerted is the Node.Created of the newest batch that was alerted on.
	Alerted int64 `json:"alerted,omitempty"`
	// The batches written up to Archived are in the archive, provided that the
	// hashes of their names still have this Sum. One that was committed late spoils it.
	Archived job.Time `json:"archived,omitempty"`
	Sum      uint64   `json:"sum,omitempty,string"`

	// Pruned bounds all fires that have lost an entry.
	Pruned Period `json:"fires,omitzero"`
	// Ended is, for a task job, when the newest entry that has been dropped was recorded.
	Ended job.Time `json:"ended,omitempty"`
	// Asked marks, more exactly, the fires that have lost an entry which a trigger made.
	Asked Marks `json:"asked,omitempty"`
	// Lost marks the gaps that were pruned, until an operator resolves them.
	Lost Marks `json:"lost,omitempty"`
	// Doubts mark entries that were dropped before the archive had them, and may
	// have replaced entries that it does have.
	Doubts Marks `json:"doubts,omitempty"`
	// PrunedTrigger is the newest trigger that has lost an entry, and
	// FailedTrigger the newest that has lost one which was no success.
	PrunedTrigger int64 `json:"prunedTrigger,omitempty"`
	FailedTrigger int64 `json:"failedTrigger,omitempty"`
	// Foreign bounds the fires for which the archive has outcomes that this registry never had.
	Foreign Period `json:"foreign,omitzero"`

	Version int32 `json:"-"` // of the node
	Damage  error `json:"-"` // names the node
}

// A Mark stands for entries that are gone.
type Mark struct {
	Period
	Written  job.Time `json:"written,omitempty"`  // the newest of them
	Runs     int      `json:"runs,omitempty"`     // in Bookmark.Lost
	Archived bool     `json:"archived,omitempty"` // the archive has them all
}

// Marks are few, however much is pruned.
type Marks []Mark

// With adds a mark, and leaves ms as it is. Past a limit, the two nearest marks become one.
func (ms Marks) With(m Mark) Marks {
	const most = 32
	ms = append(slices.Clone(ms), m)
	slices.SortFunc(ms, func(a, b Mark) int { return cmp.Compare(a.From, b.From) })
	for len(ms) > 1 {
		i := 1
		for j := 2; j < len(ms); j++ {
			if ms[j].From-ms[j-1].To < ms[i].From-ms[i-1].To {
				i = j
			}
		}
		a, b := ms[i-1], ms[i]
		if len(ms) <= most && !a.Overlaps(b.Period) {
			break
		}
		ms = slices.Replace(ms, i-1, i+1, Mark{a.Join(b.Period), max(a.Written, b.Written), a.Runs + b.Runs, a.Archived && b.Archived})
	}
	return ms
}

// Bookmark reads the bookmark. One that is damaged says that anything may have been pruned.
func (s Store) Bookmark(ctx context.Context) (Bookmark, error) {
	node, err := s.Session.Get(ctx, s.Dir, false)
	if err != nil {
		return Bookmark{}, fmt.Errorf("read %s: %w", s.Dir, err)
	}
	var stored struct {
		Bookmark
		UpTo job.Time `json:"pruned"` // format 1 knew only the newest fire that was pruned
	}
	if len(node.Data) > 0 {
		if err := json.Unmarshal(node.Data, &stored); err != nil {
			stored.Bookmark, stored.UpTo = Bookmark{Damage: fmt.Errorf("node %s cannot be read: %w", s.Dir, err)}, EndOfTime
		}
	}
	stored.Version = node.Version
	if stored.UpTo > 0 {
		stored.Pruned, stored.Ended = Period{1, stored.UpTo}, stored.UpTo
		stored.Asked = Marks{{Period: stored.Pruned, Archived: true}}
	}
	return stored.Bookmark, nil
}

// Commit writes the bookmark along with ops, unless somebody has written it since
// it was read, and returns it with its new version. A damaged bookmark is left as it is.
func (s Store) Commit(ctx context.Context, mark Bookmark, ops ...registry.Op) (Bookmark, error) {
	op := registry.Check(s.Dir, mark.Version)
	if mark.Damage == nil {
		op = registry.Set(s.Dir, job.Marshal(mark), mark.Version)
		mark.Version++
	}
	if _, err := s.Session.Commit(ctx, append([]registry.Op{op}, ops...)...); err != nil {
		return mark, fmt.Errorf("update %s: %w", s.Dir, err)
	}
	return mark, nil
}
