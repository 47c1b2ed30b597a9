package coord

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/shardcar/shardcar/internal/job"
)

// format is the version of the nodes that this release writes.
const format = 2

// Nodes under a job, and the prefix of the session nodes beside the jobs.
const (
	configNode     = "config"
	controlNode    = "control"
	planNode       = "plan"
	instancesNode  = "instances"
	serversNode    = "servers"
	shardingNode   = "sharding"
	historyNode    = "history"
	parametersNode = "parameters"
	inputsNode     = "inputs"
	gateNode       = "gate"
	sessionPrefix  = "@session-"
)

// What an operator may type into a node, as with ElasticJob.
const (
	triggerWord  = "TRIGGER"
	disabledWord = "DISABLED"
	enabledWord  = "ENABLED"
)

// Errors that callers branch on.
var (
	// ErrConflict means that something read has since changed. The write may
	// even be the cause, if its reply was lost. Refresh, and decide again.
	ErrConflict = errors.New("the job changed meanwhile")
	// ErrNoJob means that the job is not registered, or is being removed.
	ErrNoJob = errors.New("no such job")
	// ErrDamaged marks a node that shardcar will neither use nor overwrite.
	ErrDamaged = errors.New("refusing node")
	// ErrNewerFormat marks an ErrDamaged that a newer shardcar wrote.
	ErrNewerFormat = errors.New("from a newer shardcar")
	// ErrFull means that a job has no room for more requests.
	ErrFull = errors.New("too many requests are waiting; let them finish, or cancel them for the whole job")
)

func damaged(path string, cause error) error { return fmt.Errorf("%w %s: %w", ErrDamaged, path, cause) }

// A namespace is the path of the node that holds the jobs.
type namespace string

func (n namespace) job(name string) tree { return tree(string(n) + "/" + name) }

// session is the node that exists for as long as the member id's session does.
func (n namespace) session(id string) string {
	return string(n) + "/" + sessionPrefix + strings.TrimPrefix(id, job.NameOf(id)+job.IDSeparator)
}

// A tree is the path of a job's node.
type tree string

func (t tree) path(names ...string) string { return string(t) + "/" + strings.Join(names, "/") }

func (t tree) record(item int) string {
	if item == job.GateItem {
		return t.path(shardingNode, gateNode)
	}
	return string(t) + "/" + shardingNode + "/" + strconv.Itoa(item)
}

// root is the value of a job's own node.
type root struct {
	Format   int  `json:"format"`
	Removing bool `json:"removing,omitempty"`
	// Salt goes into the hashes of a task job's keys.
	Salt string `json:"salt,omitempty"`
}

// Every value is a JSON object that begins with a checksum of its remainder.
// Without it, a slip of the hand could rewind a shard and run a month again.
const (
	sumPrefix = `{"sum":"`
	sumLength = len(sumPrefix + `12345678"`)
)

func encode(v any) []byte {
	data := job.AppendJSON(make([]byte, sumLength), v)
	if len(data) == sumLength+len("{}") {
		data = append(data[:sumLength], '}')
	} else {
		data[sumLength] = ','
	}
	appendSum(data[:0], data[sumLength:]) // into the room that was left for it
	return data
}

func appendSum(to, rest []byte) []byte {
	sum := binary.BigEndian.AppendUint32(make([]byte, 0, crc32.Size), crc32.ChecksumIEEE(rest))
	return append(hex.AppendEncode(append(to, sumPrefix...), sum), '"')
}

func decode[T any](data []byte) (*T, error) {
	if want := appendSum(make([]byte, 0, sumLength), data[min(len(data), sumLength):]); !bytes.HasPrefix(data, want) {
		if len(data) < sumLength || !bytes.HasPrefix(data, []byte(sumPrefix)) || !json.Valid(data) {
			return nil, errors.New("it is damaged; restore it, or remove the job with force")
		}
		return nil, fmt.Errorf("it was edited by hand; restore it, or if the edit is meant, begin it with %s", want)
	}
	v := new(T)
	if err := json.Unmarshal(data, v); err != nil {
		return nil, err
	}
	if p, ok := any(v).(interface{ Prepare() error }); ok {
		return v, p.Prepare()
	}
	return v, nil
}

func decodeRoot(data []byte) (*root, error) {
	var r root
	switch err := json.Unmarshal(data, &r); {
	case err != nil || r.Format == 0:
		return nil, errors.New("shardcar did not make it; if ElasticJob did, use another SHARDCAR_NAMESPACE and see shardcar import")
	case r.Format > format:
		return nil, fmt.Errorf("it has format %d, %w; this one knows format %d", r.Format, ErrNewerFormat, format)
	}
	if !bytes.HasPrefix(data, []byte(sumPrefix)) { // a removal needs this node too
		return nil, errors.New("it is damaged; restore it, or delete it and all below it in the registry")
	}
	return decode[root](data)
}

func isWord(data []byte, word string) bool {
	return strings.EqualFold(string(bytes.Trim(data, " \t\r\n\"'")), word)
}
