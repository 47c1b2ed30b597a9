package job

import (
	"reflect"
	"strings"
)

// A Config is the definition that is wanted. The leader brings the Plan in line with it.
type Config struct {
	Definition Definition `json:"definition"`
	// Declared is the Digest of the declaration that was last adopted. An
	// operator's edit leaves it alone, which is how the edit outlives a restart.
	Declared string `json:"declared"`
	// Base is that declaration, while edits make Definition differ from it.
	Base    *Definition `json:"base,omitempty"`
	Changed Time        `json:"changed,omitempty"`
}

// Prepare checks a decoded Config.
func (c *Config) Prepare() error { return c.Definition.check() }

// Edit is c after an operator has changed the definition to def.
func (c *Config) Edit(def Definition, now Time) *Config {
	next := &Config{Definition: def, Declared: c.Declared, Changed: max(now, c.Changed+1)}
	if def.Digest() != c.Declared {
		next.Base = c.base()
	}
	return next
}

// base is the declaration that was last adopted, or nil if format 1 did not keep it.
func (c *Config) base() *Definition {
	if c.Base == nil && c.Definition.Digest() == c.Declared {
		return &c.Definition
	}
	return c.Base
}

// Adopt is c after a deploy of d, with the stored names of the edited settings
// that the deploy replaces. Under OVERWRITE=auto those are only the ones that it changes.
func (c *Config) Adopt(d *Declaration, now Time) (next *Config, replaced []string) {
	next = &Config{Definition: d.Definition, Declared: d.Digest(), Changed: max(now, c.Changed+1)}
	base := c.base()
	stored, merged := reflect.ValueOf(&c.Definition).Elem(), reflect.ValueOf(&next.Definition).Elem()
	for _, field := range reflect.VisibleFields(stored.Type()) {
		same := func(a, b reflect.Value) bool {
			a, b = a.FieldByIndex(field.Index), b.FieldByIndex(field.Index)
			return reflect.DeepEqual(a.Interface(), b.Interface()) || (isEmpty(a) && isEmpty(b))
		}
		switch {
		case field.Anonymous || same(stored, merged):
		case base != nil && same(stored, reflect.ValueOf(base).Elem()): // it was not edited
		case base != nil && same(merged, reflect.ValueOf(base).Elem()) && d.Overwrite == OverwriteAuto:
			merged.FieldByIndex(field.Index).Set(stored.FieldByIndex(field.Index))
			next.Base = &d.Definition
		default:
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			replaced = append(replaced, name)
		}
	}
	return next, replaced
}

// isEmpty is true of an empty list or map, which is nil once it has been stored.
func isEmpty(v reflect.Value) bool {
	return (v.Kind() == reflect.Map || v.Kind() == reflect.Slice) && v.Len() == 0
}
