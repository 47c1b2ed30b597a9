package job

import (
	"bytes"
	"encoding/json"
)

// Marshal gives the stored form of one of this package's types. HTML is not
// escaped, so that limits on users' text mean what they say.
func Marshal(v any) []byte { return AppendJSON(nil, v) }

// AppendJSON is Marshal, appending to a slice.
func AppendJSON(to []byte, v any) []byte {
	buf := bytes.NewBuffer(to)
	encoder := json.NewEncoder(buf)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(err) // plain data, whose checkpoints were validated on the way in
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}
