// Package export is the file that shardcar export writes and shardcar restore reads.
//
// It is lines of JSON: a Header, any number of Records, and a last line with the
// SHA-256 of all the others. Line ends and a byte order mark do not count, so a file
// survives a terminal or an editor that changes only those.
package export

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	product = "shardcar"
	version = 1
	// maxLine fits the largest node, where a byte can take six as JSON.
	maxLine = 8 << 20
)

// A Header says what was exported.
type Header struct {
	Export    string    `json:"export"`
	Version   int       `json:"version"`
	Namespace string    `json:"namespace"`
	At        time.Time `json:"at"`
	Moved     bool      `json:"moved,omitempty"`
}

// A Record is a node or a row. Paths are relative to the namespace, and a parent comes before its children.
type Record struct {
	Path string `json:"path,omitempty"` // of the node, or of the row's table
	Key  string `json:"key,omitempty"`  // of a row
	Data []byte `json:"bytes,omitempty"`
	// Alerted makes this a mark, not a node: what the history at Path holds so far has been alerted on.
	Alerted bool `json:"alerted,omitempty"`
}

// A line is any but the first.
type line struct {
	Record
	Text string `json:"data,omitempty"` // in place of Data that is UTF-8
	// Void withdraws the lines from this number on, since what they hold changed while it was read.
	Void int    `json:"void,omitempty"`
	Sum  string `json:"sha256,omitempty"`
}

// A Writer writes an export. After an error it writes nothing, and every method returns that error.
type Writer struct {
	out    *bufio.Writer
	sum    hash.Hash
	buffer bytes.Buffer
	lines  int
	err    error
}

// NewWriter begins an export.
func NewWriter(out io.Writer, h Header) *Writer {
	w := &Writer{out: bufio.NewWriterSize(out, 64<<10), sum: sha256.New()}
	h.Export, h.Version = product, version
	_ = w.write(h)
	return w
}

func (w *Writer) write(v any) error {
	if w.err != nil {
		return w.err
	}
	w.buffer.Reset()
	encoder := json.NewEncoder(&w.buffer)
	encoder.SetEscapeHTML(false)
	if w.err = encoder.Encode(v); w.err == nil {
		w.lines++
		w.sum.Write(bytes.TrimSpace(w.buffer.Bytes()))
		_, w.err = w.out.Write(w.buffer.Bytes())
	}
	return w.err
}

// Add writes a record.
func (w *Writer) Add(r Record) error {
	l := line{Record: r}
	if utf8.Valid(r.Data) {
		l.Text, l.Data = string(r.Data), nil
	}
	return w.write(l)
}

// Mark names the place of the next record.
func (w *Writer) Mark() int { return w.lines + 1 }

// Void withdraws the records since a Mark.
func (w *Writer) Void(mark int) error { return w.write(line{Void: mark}) }

// Finish writes the last line, without which nothing can be restored.
func (w *Writer) Finish() error {
	if err := w.write(line{Sum: hex.EncodeToString(w.sum.Sum(nil))}); err != nil {
		return err
	}
	return w.out.Flush()
}

// A File is an export that has been found whole.
type File struct {
	Header
	in   io.ReadSeeker
	sum  string
	void [][2]int // ranges of lines
}

// Open reads all of an export, to see that it is whole.
func Open(in io.ReadSeeker) (*File, error) {
	f := &File{in: in}
	return f, f.scan(func(number int, l *line) error {
		if l.Void > 0 {
			f.void = append(f.void, [2]int{l.Void, number})
		}
		return nil
	})
}

// Each reads the records again, in order. It fails at the end if the file has changed since Open.
func (f *File) Each(do func(Record) error) error {
	return f.scan(func(number int, l *line) error {
		if slices.ContainsFunc(f.void, func(r [2]int) bool { return r[0] <= number && number <= r[1] }) {
			return nil
		}
		if l.Text != "" {
			l.Data = []byte(l.Text)
		}
		return do(l.Record)
	})
}

func (f *File) scan(do func(number int, l *line) error) error {
	if _, err := f.in.Seek(0, io.SeekStart); err != nil {
		return err
	}
	lines := bufio.NewScanner(transform.NewReader(f.in, unicode.BOMOverride(encoding.Nop.NewDecoder())))
	lines.Buffer(make([]byte, 64<<10), maxLine)
	sum, number, ended := sha256.New(), 0, false
	for lines.Scan() {
		text := bytes.TrimSpace(lines.Bytes())
		if len(text) == 0 {
			continue
		}
		var l line
		var err error
		switch number++; {
		case number == 1:
			err = f.readHeader(text)
		case ended:
			err = errors.New("it goes on after its last line; was standard error written to it too?")
		case json.Unmarshal(text, &l) != nil:
			err = fmt.Errorf("it is cut short or damaged at line %d", number)
		case l.Sum == "":
			err = do(number, &l)
		case l.Sum != hex.EncodeToString(sum.Sum(nil)) || f.sum != "" && l.Sum != f.sum:
			err = errors.New("it is damaged or was edited: its checksum does not match")
		default:
			f.sum, ended = l.Sum, true
		}
		sum.Write(text)
		if err != nil {
			return err
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("it is damaged, or no export: line %d is too long", number+1)
	case err != nil || ended:
		return err
	case number == 0:
		return errors.New("it is empty")
	}
	return fmt.Errorf("it is cut short after line %d; export again, and check that command's exit status", number)
}

func (f *File) readHeader(text []byte) error {
	switch err := json.Unmarshal(text, &f.Header); {
	case err != nil || f.Export != product:
		return errors.New("it was not written by shardcar export; if it is compressed, unpack it first")
	case f.Version != version:
		return fmt.Errorf("it has version %d, and this shardcar knows only version %d; upgrade shardcar", f.Version, version)
	}
	return nil
}
