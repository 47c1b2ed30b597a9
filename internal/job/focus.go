package job

import "slices"

// A Focus says which members' nodes an instance reads and watches. If each read
// them all, the cost of a fleet would grow with its square. So the leader does,
// and says in the plan what the others need to know.
type Focus struct {
	All bool

	// Otherwise it reads the members of its own name, and these.
	Leader, Damaged string
	Heir            bool // the Favourite of all members, which takes over a job that has no leader
}

// A Follower is what an instance's Focus depends on, beside the plan and the members that it has read.
type Follower struct {
	ID       string
	Heir     string // as of the last listing
	NeedsAll bool
	Failing  bool // its calls are, so it must know whether another member's work
}

// Includes reports whether the follower reads the member id.
func (f Focus) Includes(self *Follower, id string) bool {
	return f.All || id == f.Leader || id == f.Damaged || (f.Heir && id == self.Heir) || NameOf(id) == NameOf(self.ID)
}

// Next is the focus to read with, given the roster that was read with f. Once it
// is f itself, the roster has all that the instance needs. p may be nil.
func (f Focus) Next(self *Follower, r Roster, p *Plan) Focus {
	if p == nil {
		return Focus{All: true}
	}
	next := Focus{Leader: p.Leader, Damaged: p.Damaged}
	switch {
	case self.NeedsAll || p.Leader == self.ID || slices.Contains(p.Asked, self.ID):
		next.All = true
	case f.Leader != p.Leader: // nothing is known of this leader yet
	case r.HasLeader(p):
		next.All = self.Failing && !r.works(p.Leader, p)
	case f.All || self.Failing || (f.Heir && (self.Heir == self.ID || !r.works(self.Heir, p))):
		next.All = true
	case NameOf(p.Leader) == NameOf(self.ID): // the heir cannot tell that this instance has replaced the leader
		next.All = true
	default:
		next.Heir = true
	}
	return next
}

// works reports whether id is a member in good standing, whose calls succeed.
func (r Roster) works(id string, p *Plan) bool {
	m := r.Find(id)
	if m == nil || m.Calls != CallsFine {
		return false
	}
	state, _ := r.Standing(m, p)
	return state == Ready
}

// inform puts in p what the other members would otherwise have to read the whole roster for.
func (p *Plan) inform(w *Wanted) {
	p.Damaged, p.Asked = "", nil
	carried, adopter := false, ""
	for _, m := range w.Roster.Members {
		if m.State == Damaged && p.Damaged == "" {
			p.Damaged = m.ID
		}
		if w.Roster.replaced(&m) {
			p.Asked = appendRecent(p.Asked, keptCrashes, m.ID) // if it is alive, it answers by setting its Twin
			continue
		}
		carried = carried || m.Declared == w.Declared
		if adopter == "" && m.mayAdopt() {
			adopter = m.ID
		}
	}
	if !carried && adopter != "" {
		p.Asked = append(p.Asked, adopter)
	}
}
