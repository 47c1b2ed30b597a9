package job

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Bounds on what a plan remembers of crashes.
const (
	crashMemory = 30 * time.Minute
	keptCrashes = 64
	maxTrial    = 10 * time.Minute
)

// A Roster is a job's members, oldest first. A member that does not lead has only those in its Focus.
type Roster struct {
	Members []Member
	Timeout time.Duration // of a session
}

// A Crash says that an instance went away without a drain. While others are in
// good standing, that instance gets no shards until it has stayed up for Trial.
type Crash struct {
	ID    string   `json:"id"`
	At    Time     `json:"at"`
	Trial Duration `json:"trial"` // doubles with each crash
}

// The states that the others see in a member which calls itself Ready.
const (
	Replaced MemberState = "replaced"  // its instance has started again, so it is dead
	OnTrial  MemberState = "on trial"  // it is being tried again with care
	SetAside MemberState = "set aside" // its calls fail, and the same runs succeed elsewhere
)

// Find returns the member with this id, or nil.
func (r Roster) Find(id string) *Member {
	if i := slices.IndexFunc(r.Members, func(m Member) bool { return m.ID == id }); i >= 0 {
		return &r.Members[i]
	}
	return nil
}

// Any reports whether some member has given itself this state.
func (r Roster) Any(state MemberState) bool {
	return slices.ContainsFunc(r.Members, func(m Member) bool { return m.State == state })
}

// MayAct reports whether the member id may act on the shards that p gives it.
func (r Roster) MayAct(id string, p *Plan) bool {
	m := r.Find(id)
	if m == nil || m.State != Ready || r.Any(Damaged) {
		return false
	}
	// One that has just come under suspicion uses up no more attempts while the leader moves its shards.
	if m.Calls == CallsSuspected && slices.Contains(p.Members, id) {
		takers, _ := r.takers(p)
		return slices.ContainsFunc(takers, func(t Member) bool { return t.ID == id })
	}
	return true
}

// SameApp reports whether a call's holder had the app of the member id: it is
// that member, or an earlier session of its instance.
func (r Roster) SameApp(id, holder string) bool {
	return holder == id || (NameOf(holder) == NameOf(id) && !r.alive(holder))
}

// alive reports whether id is a member that has not been replaced.
func (r Roster) alive(id string) bool {
	m := r.Find(id)
	return m != nil && !r.replaced(m)
}

// Twin is the newest member that has the name of id and is newer than it, or empty.
func (r Roster) Twin(id string) string {
	name := NameOf(id)
	for i := len(r.Members) - 1; i >= 0 && r.Members[i].ID != id; i-- {
		if other := r.Members[i].ID; strings.HasPrefix(other, name) && NameOf(other) == name {
			return other
		}
	}
	return ""
}

// replaced reports whether m is the session of a process that has since been started again.
func (r Roster) replaced(m *Member) bool {
	twin := r.Twin(m.ID)
	return twin != "" && twin != m.Twin
}

// Trial is how long the instance of a member id must have stayed up before it gets shards.
func (p *Plan) Trial(id string) Duration {
	if i := slices.IndexFunc(p.Crashes, func(c Crash) bool { return NameOf(c.ID) == NameOf(id) }); i >= 0 {
		return p.Crashes[i].Trial
	}
	return 0
}

// Standing is m's state as the others see it, with the reason.
func (r Roster) Standing(m *Member, p *Plan) (MemberState, string) {
	switch {
	case r.replaced(m):
		return Replaced, "its instance has started again"
	case m.State != Ready:
	case m.Calls == CallsSetAside:
		return SetAside, m.Reason
	case m.Lived < p.Trial(m.ID):
		return OnTrial, fmt.Sprintf("it went away without a drain, so while others are ready it gets no shards until it has stayed up for %s", p.Trial(m.ID).D())
	case m.Calls == CallsOnTrial:
		return OnTrial, m.Reason
	}
	return m.State, m.Reason
}

// takers is the members that the shards are dealt to: those in good standing,
// or else the best that are left. tried get one shard each, to see if they work.
func (r Roster) takers(p *Plan) (takers, tried []Member) {
	var good, restarted, failing []Member
	for _, m := range r.Members {
		switch {
		case m.State != Ready || r.replaced(&m):
		case m.Calls == CallsSuspected || m.Calls == CallsSetAside:
			failing = append(failing, m)
		case m.Lived < p.Trial(m.ID):
			restarted = append(restarted, m)
		case m.Calls == CallsOnTrial:
			tried = append(tried, m)
		default:
			good = append(good, m)
		}
	}
	if len(good) > 0 {
		return good, tried
	}
	if untried := slices.Concat(restarted, tried); len(untried) > 0 {
		return untried, nil
	}
	return failing, nil
}

// crashes brings p's list up to date. A member that had shards and is gone or
// replaced has crashed, since one that drains leaves the plan first.
func (r Roster) crashes(p *Plan, dismissed []string, now Time) []Crash {
	var crashes []Crash
	for _, c := range p.Crashes {
		if now.Sub(c.At) < crashMemory && !r.alive(c.ID) {
			crashes = append(crashes, c)
		}
	}
	note := func(id string, trial time.Duration) {
		others := slices.DeleteFunc(crashes, func(c Crash) bool { return NameOf(c.ID) == NameOf(id) })
		crashes = appendRecent(others, keptCrashes, Crash{id, now, Duration(min(max(trial, r.Timeout), maxTrial))})
	}
	for _, id := range p.Members {
		if !r.alive(id) && !slices.Contains(dismissed, id) {
			note(id, 2*p.Trial(id).D())
		}
	}
	for _, m := range r.Members {
		if m.State == Ready && r.replaced(&m) && (&Plan{Crashes: crashes}).Trial(m.ID) == 0 {
			note(m.ID, 0)
		}
	}
	return crashes
}
