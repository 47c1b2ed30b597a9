package job

import (
	"encoding/json"
	"strings"
	"unicode"

	"github.com/shardcar/shardcar/internal/clip"
)

// Limits on a job's log of events.
const (
	MaxEvents = 1_000 // of routine ones, and as many of the others
	MaxReason = 1_000 // bytes
)

// An Event says who ordered, edited or deployed what.
type Event struct {
	At      Time   `json:"at"`
	Via     string `json:"via"` // the instance that took the order, or was deployed
	Order   `json:"order"`
	Runs    int               `json:"runs,omitempty"` // that it asked for, where that is known beforehand
	Changes map[string]Change `json:"changes,omitempty"`
	// Replaced names the edited settings that a deploy has replaced.
	Replaced []string `json:"replaced,omitempty"`
	// Seen is the time at which the sender of a cancel or resolve looked, if it was given.
	Seen Time `json:"-"`
}

// An Order is what was asked, and by whom. Text that can be long is clipped.
type Order struct {
	By         string `json:"by"`
	Action     string `json:"action"`
	Reason     string `json:"reason,omitempty"`
	ID         string `json:"id,omitempty"`
	Shards     string `json:"shards,omitempty"`
	Fire       Time   `json:"fire,omitempty"`
	From       Time   `json:"from,omitempty"`
	To         Time   `json:"to,omitempty"`
	Outcome    string `json:"outcome,omitempty"`
	Definition string `json:"definition,omitempty"`
	Again      bool   `json:"again,omitempty"`
	Children   string `json:"children,omitempty"`
	Instance   string `json:"instance,omitempty"`
	Key        string `json:"key,omitempty"`
	Parent     string `json:"parent,omitempty"`
	Signal     string `json:"signal,omitempty"`
}

// A Change is a setting's value before and after.
type Change struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// Routine reports whether programs may give such an order all day. Those events
// are counted apart, so that they cannot push a pause or an edit out of the log.
func (e *Event) Routine() bool {
	return e.Action == "trigger" || e.Action == "signal" || (e.Key != "" && e.Action != "rerun" && e.Action != "resolve")
}

// Repeats reports whether e is an order sent again that already has an event among recent, newest first.
func (e *Event) Repeats(recent []*Event) bool {
	switched := map[string]string{"pause": "resume", "resume": "pause", "disable": "enable", "enable": "disable"}[e.Action]
	for _, earlier := range recent {
		switch {
		case switched != "" && earlier.Action == switched && earlier.Instance == e.Instance:
			return false
		case earlier.Order == e.Order && (switched != "" || e.ID != "" || e.Seen != 0 && earlier.At >= e.Seen):
			return true
		}
	}
	return false
}

// Changes gives the settings in which two definitions differ, by their keys in a jobs file.
func Changes(before, after *Definition) map[string]Change {
	var from, to map[string]json.RawMessage
	_ = json.Unmarshal(Marshal(before), &from) // both are objects
	_ = json.Unmarshal(Marshal(after), &to)
	changes := map[string]Change{}
	for _, side := range []map[string]json.RawMessage{from, to} {
		for name := range side {
			if string(from[name]) != string(to[name]) {
				changes[SettingKey(name)] = Change{settingText(name, from[name]), settingText(name, to[name])}
			}
		}
	}
	return changes
}

// SettingKey turns the stored name of a setting into its key in a jobs file.
func SettingKey(stored string) string {
	var key strings.Builder
	for _, c := range stored {
		if unicode.IsUpper(c) {
			key.WriteByte('_')
		}
		key.WriteRune(unicode.ToLower(c))
	}
	return key.String()
}

func settingText(name string, value json.RawMessage) (text string) {
	var start Time
	if name == "startAt" && json.Unmarshal(value, &start) == nil {
		return start.String()
	}
	if json.Unmarshal(value, &text) != nil {
		text = string(value)
	}
	return clip.Middle(text, MaxText)
}
