package coord

import (
	"context"
	"slices"
	"strings"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/registry"
)

// MayBeginWith reports whether a row could be that of a key with this prefix.
func MayBeginWith(row, prefix string) bool { return strings.HasPrefix(row, escapeKey(prefix)) }

// Position orders the entries of one section over all partitions: by time, and then by row.
func (e Entry) Position() string { return formatTime(e.At) + e.Row }

// Earliest lists some entries of a section in the order of their positions, from after
// one position up to a time. It may give fewer than limit. next is where to go on, and is empty at the end.
func (t Tasks) Earliest(ctx context.Context, section job.Section, after string, until job.Time, limit int) (entries []Entry, next string, err error) {
	// Keys are dealt evenly, so twice a partition's share is nearly always enough.
	share := 2*limit/job.Partitions + 4
	var lanes [job.Partitions][]string
	err = readEach(slices.Collect(job.Every(job.Partitions).All()), func(partition int) (err error) {
		prefix := lanePrefix(partition, section)
		r := registry.Range{After: prefix + after, Before: prefix + formatTime(until) + "~"}
		lanes[partition], err = t.v.conn.Scan(ctx, &t.v.tables.index, r, share)
		return err
	})
	var keys []string
	for _, lane := range lanes {
		// Past the end of a lane that was cut short, entries would be missing.
		keys = append(keys, lane...)
		if len(lane) == share && (next == "" || lane[share-1][lanePrefixLength:] < next) {
			next = lane[share-1][lanePrefixLength:]
		}
	}
	slices.SortFunc(keys, func(a, b string) int { return strings.Compare(a[lanePrefixLength:], b[lanePrefixLength:]) })
	for _, key := range keys {
		switch {
		case next != "" && key[lanePrefixLength:] > next:
			return entries, next, err
		case len(entries) == limit:
			return entries, entries[limit-1].Position(), err
		case isEntry(key):
			entries = append(entries, parseEntry(key))
		}
	}
	return entries, next, err
}
