package registry

import "context"

// A Reader is the part of a Session that reads one node or one page at a time.
type Reader interface {
	Get(ctx context.Context, path string, watch bool) (Node, error)
	Children(ctx context.Context, path string, watch bool) ([]string, error)
	Row(ctx context.Context, t *Table, key string) (Node, error)
	Scan(ctx context.Context, t *Table, r Range, limit int) ([]string, error)
}

// A Snapshotter is a Session that can show the registry as it was at one moment.
type Snapshotter interface {
	// Snapshot calls f with a Reader that sees no later commit, and sets no watch.
	Snapshot(ctx context.Context, f func(Reader) error) error
}
