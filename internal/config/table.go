package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A setting is one row of a table: all that is known about one key.
type setting[T any] struct {
	key    string // as the jobs file spells it
	def    string // parsed when no value is given
	unset  string // for the reference page: what having no value and no def means
	doc    string
	traits trait
	// defFor, if set, gives a default that depends on the rows above. Where it gives none, def applies.
	defFor func(*T) string
	// ifMeant is set where a variable with quotes around it, or a comment after it, is
	// refused. It says how to give a value that really has them.
	ifMeant string
	// parse stores text, which is empty if there is neither a value nor a def. Its
	// error is the rule that was broken, and quotes nothing that may be secret.
	parse func(into *T, text string) error
	// format is parse's inverse. Exactly the settings that can be edited have one.
	format func(*T) string
}

type trait uint

const (
	secret   trait = 1 << iota // never shown
	fromFile                   // may be given as a file, in the same key with _FILE
	address                    // not shown if it may hold a password or a query
	filePath                   // not shown unless it looks like a path
	verbatim                   // like freeText, and outer spaces count too
	freeText                   // quotes and a # may be part of the value, so they are never removed
	list                       // the jobs file may give a list, which parse gets as JSON
	mapping                    // likewise a map

	guarded = secret | fromFile
)

func (s *setting[T]) is(t trait) bool { return s.traits&t != 0 }

const (
	fileSuffix   = "_file"
	maxValueFile = 1 << 20
)

// A table's settings are parsed in order, so a row may use those above it.
type table[T any] []setting[T]

// find returns the row of key, which may end in _file.
func (t table[T]) find(key string) *setting[T] {
	for i := range t {
		if rest, ok := strings.CutPrefix(key, t[i].key); ok && (rest == "" || rest == fileSuffix && t[i].is(fromFile)) {
			return &t[i]
		}
	}
	return nil
}

func (t table[T]) keys() []string {
	var keys []string
	for _, s := range t {
		keys = append(keys, s.key)
		if s.is(fromFile) {
			keys = append(keys, s.key+fileSuffix)
		}
	}
	return keys
}

func (t table[T]) only(keys ...string) table[T] {
	return slices.DeleteFunc(slices.Clone(t), func(s setting[T]) bool { return !slices.Contains(keys, s.key) })
}

// apply parses every setting of src, or its default, and reports what is wrong.
func (t table[T]) apply(into *T, src *source, r *report) {
	for i := range t {
		s := &t[i]
		v := s.read(src, r)
		if v == nil || v.bad {
			def := s.def
			if s.defFor != nil {
				def = cmp.Or(s.defFor(into), def)
			}
			_ = s.parse(into, def) // a test parses every default
			continue
		}
		if !utf8.ValidString(v.text) {
			r.refuse(v, "must be UTF-8 text")
		} else if err := s.parse(into, v.text); err != nil {
			r.refuse(v, "%v", err)
		}
	}
}

// read settles which value src has for s, if any, and leaves it under s.key.
func (s *setting[T]) read(src *source, r *report) *value {
	v, path := src.values[s.key], src.values[s.key+fileSuffix]
	if v != nil {
		v.hidden = s.hides(v.text)
		if !s.clean(v, src, r) {
			delete(src.values, s.key)
			v = nil
		}
	}
	switch {
	case path == nil || !s.is(fromFile):
		return v
	case v != nil:
		r.refuse(v, "cannot be set together with %s", src.spell(s.key+fileSuffix))
		return v
	}
	data, err := r.files.read(tidy(path.text), maxValueFile, true)
	text := trim(string(data))
	switch {
	case err != nil:
		path.hidden = !looksLikePath(path.text)
		r.refuse(path, "%v", err)
	case s.is(verbatim):
		text = strings.TrimRight(string(data), "\r\n")
	case text == "":
		r.refuse(path, "the file is empty")
	}
	v = &value{where: path.String() + ", in that file", text: text, hidden: true, bad: path.bad}
	src.values[s.key] = v
	return v
}

// hides reports whether messages must leave out text, which was given for s.
func (s *setting[T]) hides(text string) bool {
	return s.is(secret) ||
		s.is(address) && strings.ContainsAny(text, "@?#") ||
		s.is(filePath) && !looksLikePath(text) ||
		strings.Contains(text, "PRIVATE KEY") // wherever it was pasted by mistake
}

var usualPath = regexp.MustCompile(`^(?:[.~]*/[\w./-]*|[\w./-]+\.ya?ml)$`)

// looksLikePath tells a file's name from its contents, which people give in its place by mistake.
func looksLikePath(text string) bool { return usualPath.MatchString(tidy(text)) }

// clean removes from v what cannot be meant, refuses what may or may not be, and
// reports whether a value is left.
func (s *setting[T]) clean(v *value, src *source, r *report) bool {
	if s.ifMeant != "" && src.prefix != "" {
		if err := checkLeftovers(v.text); err != nil {
			r.refuse(v, "%v. If that is part of the value, %s", err, s.ifMeant)
		}
	}
	switch {
	case s.is(verbatim):
		return true
	case s.is(freeText):
		v.text = trim(v.text)
	default:
		v.text = tidy(v.text)
	}
	return v.text != "" || v.bad
}

// readText reads a file as UTF-8, or as its byte order mark says.
func readText(path string, limit int64) ([]byte, error) {
	data, err := readFile(path, limit)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return data, err
}

// readFile's errors leave the path out, since a secret may have been given in its place.
func readFile(path string, limit int64) ([]byte, error) {
	var data []byte
	f, err := os.Open(path)
	if err == nil {
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, limit+1))
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the file: %w", err)
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("the file is over the limit of %d MiB", limit>>20)
	}
	return data, nil
}
