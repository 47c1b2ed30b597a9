package job

import (
	"slices"
	"strings"
)

// IDSeparator stands between an instance's name and its session in a member's id.
const IDSeparator = "@-@"

// NameOf is the instance name in a member's id.
func NameOf(id string) string {
	if i := strings.LastIndex(id, IDSeparator); i >= 0 {
		return id[:i]
	}
	return id
}

// A Member is one session of one instance, registered for a job.
type Member struct {
	ID    string      `json:"-"`
	State MemberState `json:"state"`

	Declared string `json:"declared"`         // the Digest of its declaration
	Shards   int    `json:"shards,omitempty"` // of that declaration, for status
	Cron     string `json:"cron,omitempty"`
	Defers   bool   `json:"defers,omitempty"` // OVERWRITE=false
	Hooks    Hooks  `json:"hooks,omitzero"`
	Label    string `json:"label,omitempty"`
	Release  string `json:"release,omitempty"` // of shardcar

	// Lived is a time that its process is known to have run for.
	Lived Duration `json:"lived,omitempty"`
	// Twin is the newest member of the same name. Naming it proves that this one was not replaced by it.
	Twin   string    `json:"twin,omitempty"`
	Calls  CallState `json:"calls,omitempty"`
	Reason string    `json:"reason,omitempty"` // for State, or else for Calls
}

// Hooks says which hooks an instance has a URL for.
type Hooks struct {
	Before bool `json:"before,omitempty"`
	After  bool `json:"after,omitempty"`
}

func (h Hooks) has(hook Hook) bool {
	return (hook != BeforeHook || h.Before) && (hook != AfterHook || h.After)
}

// MemberState says whether a member can take shards, and if not, why.
type MemberState string

// The states that a member gives itself.
const (
	Ready    MemberState = "ready"
	Draining MemberState = "draining"
	AppDown  MemberState = "app down"
	Skewed   MemberState = "clock skewed"
	Disabled MemberState = "disabled"
	Damaged  MemberState = "found a damaged node" // stops the job on every member
)

// Condition is what an instance knows of its own ability to run a job.
type Condition struct {
	Draining, Damaged, Disabled, Skewed bool
	AppDown                             bool
}

// State is what the instance tells the other members.
func (c Condition) State() MemberState {
	switch {
	case c.Draining:
		return Draining
	case c.Damaged:
		return Damaged
	case c.Disabled:
		return Disabled
	case c.Skewed:
		return Skewed
	case c.AppDown:
		return AppDown
	}
	return Ready
}

// Member is how an instance with this declaration registers.
func (d *Declaration) Member() Member {
	return Member{Declared: d.Digest(), Shards: d.Shards, Cron: d.Cron, Defers: d.Overwrite == OverwriteNever, Hooks: Hooks{d.Before, d.After}}
}

// Adopts reports whether the member self should store its declaration as the
// job's config. starting is true the first time that a process asks.
//
// A changed declaration is adopted when the first member that has it starts, and
// otherwise only once no member has the adopted one. So a rollout and a rollback both
// end with one definition, and an old instance that restarts beside other old ones changes nothing.
func (d *Declaration) Adopts(config *Config, roster Roster, self *Member, starting bool) bool {
	switch {
	case d.Overwrite == OverwriteNever:
		return false
	case d.Overwrite == OverwriteAlways && starting:
		return config.Declared != self.Declared || config.Definition.Digest() != self.Declared
	case config.Declared == self.Declared:
		return false
	}
	members := slices.DeleteFunc(slices.Clone(roster.Members), func(m Member) bool { return m.ID != self.ID && roster.replaced(&m) })
	me := slices.IndexFunc(members, func(m Member) bool { return m.ID == self.ID })
	if me < 0 {
		return false
	}
	// Only older members count, or two that start together would each leave it to the other.
	if starting && !slices.ContainsFunc(members[:me], func(m Member) bool { return m.Declared == self.Declared }) {
		return true
	}
	return !slices.ContainsFunc(members, func(m Member) bool { return m.Declared == config.Declared }) &&
		me == slices.IndexFunc(members, func(m Member) bool { return m.mayAdopt() })
}

func (m *Member) mayAdopt() bool { return !m.Defers && m.State != Draining }
