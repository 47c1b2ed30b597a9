package webhook

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/shardcar/shardcar/internal/job"
)

const (
	// maxKept is how much of the start of an output is held in memory, and so the longest step.
	maxKept = job.MaxRequest
	// maxKeptEnd is how much of its end is.
	maxKeptEnd = 4 * job.MaxResult
	// searchOverlap is how much of the earlier writes is searched again with a
	// new one, so that a "continue" is found when it is split between them.
	searchOverlap = 256
)

// An output is the body of a reply, or what a script printed. It can be of any
// length: only its two ends are kept, and the rest is searched as it passes.
type output struct {
	start, end []byte // end is empty until start is full
	recent     []byte // the last searchOverlap bytes
	found      bool   // continuePattern matched
}

func outputOf(data []byte) *output {
	var o output
	_, _ = o.Write(data)
	return &o
}

func (o *output) Write(data []byte) (int, error) {
	if o.recent == nil {
		o.recent = append(make([]byte, 0, len(data)+2), '\n') // the output starts a line
	}
	o.recent = append(o.recent[:copy(o.recent, o.recent[max(len(o.recent)-searchOverlap, 0):])], data...)
	o.found = o.found || setsContinue(o.recent)

	n := min(len(data), maxKept-len(o.start))
	o.start, o.end = append(o.start, data[:n]...), append(o.end, data[n:]...)
	if len(o.end) > 2*maxKeptEnd {
		o.end = slices.Delete(o.end, 0, len(o.end)-maxKeptEnd)
	}
	return len(data), nil
}

// whole reports whether the output is at most maxKept bytes long.
func (o *output) whole() bool { return len(o.end) == 0 }

// text gives what is kept, without a byte order mark or space around it.
func (o *output) text() []byte {
	return bytes.TrimSpace(withoutBOM(append(slices.Clip(o.start), o.end...)))
}

// decode turns a body into UTF-8 from the charset that its reply declares. One that is
// UTF-8 already stays, since many servers declare ISO-8859-1 whatever they send.
func (o *output) decode(header http.Header) {
	if o.isUTF8() || header.Get("Content-Encoding") != "" {
		return
	}
	_, parameters, _ := mime.ParseMediaType(header.Get("Content-Type"))
	if charset, err := htmlindex.Get(parameters["charset"]); err == nil && charset != unicode.UTF8 {
		for _, part := range []*[]byte{&o.start, &o.end} {
			*part, _, _ = transform.Bytes(unicode.BOMOverride(charset.NewDecoder()), *part) // these decoders return no error
		}
	}
}

// isUTF8 reports whether the output is text in UTF-8. ASCII in UTF-16 is valid UTF-8 too, but has NULs.
func (o *output) isUTF8() bool {
	start := o.start
	if !o.whole() {
		start = bytes.TrimRight(start, string(utf8.RuneError)) // the cut may have broken a letter
	}
	return utf8.Valid(start) && bytes.IndexByte(start, 0) < 0
}

func withoutBOM(data []byte) []byte {
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // these decoders return no error
	return data
}

// copyFrom writes all of body to the output. Most replies are tiny, so it
// spares them the 32 KiB that io.Copy would allocate.
func (o *output) copyFrom(body io.Reader) error {
	const small = 512
	_, err := io.CopyN(o, body, small)
	if err == nil {
		_, err = io.Copy(o, body)
	} else if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
