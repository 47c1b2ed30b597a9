package zookeeper

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/shardcar/shardcar/internal/registry"
)

// ZooKeeper 3.6 can read many nodes in one request, which costs both ends a small part of
// what as many requests would. The library lacks that request. So it is given a Create of
// multiReadPath, whose data is the request's body. The link sends that body under the right
// opcode, and hands the reply's body back as the name of the created node.
const (
	multiReadPath = "/no such node/multi-read"
	// readsPerRequest keeps the reply within maxReply unless the rows are very large.
	readsPerRequest = 128

	opcodeCreate      = 1
	opcodeMultiRead   = 22
	codeUnimplemented = -6
	idOffset          = 4
	statSize          = 68
	statVersionOffset = 32
)

// Rows implements registry.BatchReader.
func (s *session) Rows(ctx context.Context, t *registry.Table, keys []string) ([]*registry.Node, error) {
	rows := make([]*registry.Node, len(keys))
	err := pipeline(ctx, (len(keys)+readsPerRequest-1)/readsPerRequest, func(ctx context.Context, i int) error {
		from, to := i*readsPerRequest, min((i+1)*readsPerRequest, len(keys))
		return s.readRows(ctx, t, keys[from:to], rows[from:to])
	})
	return rows, err
}

func (s *session) readRows(ctx context.Context, t *registry.Table, keys []string, rows []*registry.Node) error {
	invalid := func(key string) bool { return !t.Allows(key) }
	if len(keys) > 1 && !s.registry.lacksMultiRead.Load() && !slices.ContainsFunc(keys, invalid) {
		var body []byte
		for _, key := range keys {
			name := s.registry.absolute(rowPath(t, key))
			body = binary.BigEndian.AppendUint32(appendOpHeader(body, opcodeGetData, 0), uint32(len(name)))
			body = append(append(body, name...), 0) // with no watch
		}
		reply, err := call(ctx, s, func() (string, error) {
			return s.conn.Create(multiReadPath, appendOpHeader(body, -1, 1), zk.FlagPersistent, nil)
		})
		if err == nil {
			return s.decodeRows(reply, rows)
		}
		if !errors.Is(err, registry.ErrTooLarge) && !s.registry.lacksMultiRead.Load() {
			return err
		}
	}
	found, err := registry.RowsOneByOne(ctx, s, t, keys)
	copy(rows, found)
	return err
}

// appendOpHeader adds what comes before each op, and after the last.
func appendOpHeader(body []byte, opcode int32, done byte) []byte {
	return append(binary.BigEndian.AppendUint32(body, uint32(opcode)), done, 0xff, 0xff, 0xff, 0xff)
}

// decodeRows reads a reply. For each op it has a header, and then either an error
// code, or the data's length, the data and the node's stat.
func (s *session) decodeRows(reply string, rows []*registry.Node) error {
	const headerSize = 9
	int32At := func(offset int) int32 { return int32(binary.BigEndian.Uint32([]byte(reply[offset : offset+4]))) }
	for i := range rows {
		if len(reply) < headerSize+4 {
			return errBadReply
		}
		opcode, number := int32At(0), int(int32At(headerSize))
		reply = reply[headerSize+4:]
		switch size := max(number, 0); {
		case opcode == opcodeGetData && len(reply) >= size+statSize:
			rows[i] = &registry.Node{Data: []byte(reply[:size]), Version: int32At(size + statVersionOffset)}
			reply = reply[size+statSize:]
		case opcode != -1:
			return errBadReply
		case number == codeNoAuth:
			return errACL
		case number != codeNoNode:
			return s.translate(errors.New(code(number)))
		}
	}
	return nil
}

// asMultiRead returns the packet to send in place of one of the library's.
func (l *link) asMultiRead(packet []byte) []byte {
	const dataOffset = pathOffset + len(multiReadPath) + lengthSize
	if len(packet) < dataOffset || binary.BigEndian.Uint32(packet[opcodeOffset:]) != opcodeCreate ||
		string(packet[pathOffset:dataOffset-lengthSize]) != multiReadPath {
		return packet
	}
	id, size := binary.BigEndian.Uint32(packet[idOffset:]), binary.BigEndian.Uint32(packet[dataOffset-lengthSize:])
	l.multiReads.Store(id, true)
	header := binary.BigEndian.AppendUint32(nil, size+8)
	header = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(header, id), l.session.registry.opcodeMultiRead)
	return append(header, packet[dataOffset:dataOffset+int(size)]...)
}

// wrapMultiRead makes the body of the reply that has this header into a string.
func (l *link) wrapMultiRead(header []byte) error {
	if int32(binary.BigEndian.Uint32(header[errorOffset:])) == codeUnimplemented {
		l.session.registry.lacksMultiRead.Store(true) // an older server, which now also hangs up
	}
	size := binary.BigEndian.Uint32(header)
	wrapper := binary.BigEndian.AppendUint32(bytes.Clone(header), size+lengthSize-replyHeaderSize)
	binary.BigEndian.PutUint32(wrapper, size+lengthSize)
	l.packet = io.LimitedReader{R: io.MultiReader(bytes.NewReader(wrapper), l.reader), N: l.packet.N + lengthSize}
	_, err := l.reader.Discard(replyHeaderSize)
	return err
}
