package job

import (
	"cmp"
	"reflect"
	"slices"
	"time"
)

const (
	// turnLength is how long an instance keeps an odd slot while another waits for one.
	turnLength = time.Second
	// startsAtOnce is how much of the rate one reservation takes, unless the registry is slow.
	// turnAhead is at least how much earlier than the others the instance whose turn it is may make one.
	startsAtOnce = 200 * time.Millisecond
	turnAhead    = 100 * time.Millisecond
	// maxStartsAhead is further than any reservation reaches, so one beyond it is from a clock that has stepped.
	maxStartsAhead = time.Minute
)

// A Rate is so many calls in a period. The zero Rate is no limit.
type Rate struct {
	Calls int      `json:"calls"`
	Per   Duration `json:"per"`
}

// Slack is how late a call may start. One that is later waits for another time.
func (r Rate) Slack() time.Duration {
	return min(r.Per.D()*3/100, max(r.Per.D()/time.Duration(2*r.Calls), 30*time.Millisecond))
}

// Interval is the time between calls. It leaves room for the Slack and for uneven
// delivery, so that no period has more than Calls.
func (r Rate) Interval() time.Duration { return (r.Per.D() + r.Slack()*5/3) / time.Duration(r.Calls) }

// Limited reports whether the job's calls need Permits.
func (p *Policy) Limited() bool { return p.ClusterConcurrency > 0 || p.Rate.Calls > 0 }

// CallsOutliveLease reports whether an instance that is cut off may leave the job's calls open.
// It may if no other instance can take their runs, or their slots of CLUSTER_CONCURRENCY.
func (p *Policy) CallsOutliveLease() bool {
	return p.Failover == FailoverHold && p.ClusterConcurrency == 0
}

// Permits is how a job's instances share CLUSTER_CONCURRENCY and RATE. Each writes
// its own part, and every write is versioned, so none takes what another has.
// Its times are on the registry's clock.
type Permits struct {
	Members   []Permit `json:"members,omitempty"`
	LastStart int64    `json:"lastStart,omitempty"` // the newest that is reserved, in Unix microseconds
	HeldUntil Time     `json:"heldUntil,omitempty"` // by a 429's Retry-After
}

// A Permit is one session's part.
type Permit struct {
	ID    string   `json:"id"`
	Has   int      `json:"has,omitempty"` // slots
	Wants int      `json:"wants,omitempty"`
	Turn  Time     `json:"turn,omitempty"`  // the oldest gets an odd slot first
	Full  Time     `json:"full,omitempty"`  // since when it has had its odd slot
	Paced Time     `json:"paced,omitempty"` // since when it has waited for start times; zero if it wants none
	Lead  Duration `json:"lead,omitempty"`  // its Need's, when it began to wait
}

// A Need is what one instance brings to the Permits.
type Need struct {
	ID     string
	Wants  int // slots that it could use
	Using  int // slots that it cannot give up yet
	Starts int // start times that it could use
	// Lead is how long it takes from reserving a start time to being able to call.
	Lead      time.Duration
	Booked    Time // until when it needs its slots for start times that it has reserved
	HoldUntil Time
	Gone      []string // sessions whose calls have all ended or been taken over
}

// Has is the slots of the session id.
func (p *Permits) Has(id string) int { return p.permit(id).Has }

// Lists reports whether the session id has or wants anything. The others leave it its due for as long as it lives.
func (p *Permits) Lists(id string) bool { return p.permit(id) != Permit{ID: id} }

func (p *Permits) permit(id string) Permit {
	if i := slices.IndexFunc(p.Members, func(m Permit) bool { return m.ID == id }); i >= 0 {
		return p.Members[i]
	}
	return Permit{ID: id}
}

// others is the permits of the other sessions that still count.
func (p *Permits) others(n *Need) []Permit {
	return slices.DeleteFunc(slices.Clone(p.Members), func(m Permit) bool { return m.ID == n.ID || slices.Contains(n.Gone, m.ID) })
}

// Share is how many slots are the instance's due. It must start no call beyond
// those before it counts what it is Using.
func (p *Permits) Share(limit int, n *Need, now Time) int {
	share, _ := p.share(limit, n, now)
	return share
}

func (p *Permits) share(limit int, n *Need, now Time) (share int, me Permit) {
	all, me := p.others(n), p.permit(n.ID)
	if me.Wants == 0 || (me.Full != 0 && now.Sub(me.Full).Abs() >= turnLength && now >= n.Booked) {
		me.Turn, me.Full = now, 0
	}
	me.Wants = n.Wants
	all = append(all, me)
	slices.SortFunc(all, func(a, b Permit) int { return cmp.Or(cmp.Compare(a.Turn, b.Turn), cmp.Compare(a.ID, b.ID)) })
	// Slots are dealt in rounds, to each that wants more.
	for round := 0; limit > 0 && round < me.Wants; round++ {
		for _, m := range all {
			if m.Wants > round && limit > 0 {
				limit--
				if m.ID == me.ID {
					share++
				}
			}
		}
	}
	return share, me
}

// A Grant is what an instance may do once Permits are stored.
type Grant struct {
	Permits *Permits    // nil if nothing has to be stored
	Starts  []time.Time // on the registry's clock
	Again   time.Time   // when to ask again if nothing changes; zero for never
}

// Grant gives up what the instance no longer needs, and takes what is free of its due.
func (p *Permits) Grant(policy *Policy, n *Need, now time.Time) (g Grant) {
	next := &Permits{Members: p.others(n), LastStart: p.LastStart, HeldUntil: max(p.HeldUntil, n.HoldUntil)}
	before := p.permit(n.ID)
	me := Permit{ID: n.ID, Paced: before.Paced, Lead: before.Lead}
	if limit := policy.ClusterConcurrency; limit > 0 && max(n.Wants, n.Using) > 0 {
		share, mine := p.share(limit, n, At(now))
		free, outdoes := limit, false
		for _, m := range next.Members {
			free, outdoes = free-m.Has, outdoes || m.Has < min(m.Wants, share)
		}
		me.Wants, me.Turn, me.Has = mine.Wants, mine.Turn, max(min(share, free), n.Using)
		if outdoes && me.Has >= share {
			me.Full = cmp.Or(mine.Full, At(now))
			g.Again = max(me.Full.Add(turnLength), n.Booked).UTC()
		}
	}
	// A turn that is over lasts only for the start times that are already reserved.
	if policy.Rate.Calls == 0 || n.Starts == 0 || (me.Full != 0 && At(now).Sub(me.Full) >= turnLength) {
		me.Paced, me.Lead = 0, 0
	} else {
		next.reserve(policy.Rate, n, &me, now, &g)
	}
	if me != (Permit{ID: n.ID}) {
		next.Members = append(next.Members, me)
	}
	slices.SortFunc(next.Members, func(a, b Permit) int { return cmp.Compare(a.ID, b.ID) })
	if len(next.Members) == 0 {
		next.Members = nil
	}
	if !reflect.DeepEqual(next, p) {
		g.Permits = next
	}
	return g
}

// reserve takes the next start times, if they are near. The instance that has
// waited longest may take them first, and any other once they would go unused.
func (p *Permits) reserve(rate Rate, n *Need, me *Permit, now time.Time, g *Grant) {
	last := time.UnixMicro(p.LastStart)
	if last.Sub(now) > maxStartsAhead {
		last, p.LastStart = now, now.UnixMicro()
	}
	first := slices.MaxFunc([]time.Time{last.Add(rate.Interval()), p.HeldUntil.UTC(), now.Add(n.Lead)}, time.Time.Compare)
	lead := n.Lead
	if waited := cmp.Or(me.Paced, At(now)); !slices.ContainsFunc(p.Members, func(m Permit) bool { return m.Paced != 0 && m.Paced <= waited }) {
		for _, m := range p.Members { // a slow instance reserves early, and would otherwise always be first
			lead = max(lead, m.Lead.D())
		}
		lead += max(turnAhead, lead) // time to lose one race
	}
	if from := first.Add(-lead); from.After(now) {
		if me.Paced == 0 {
			me.Paced, me.Lead = At(now), Duration(n.Lead)
		}
		if g.Again.IsZero() || from.Before(g.Again) {
			g.Again = from
		}
		return
	}
	for at := first; len(g.Starts) < n.Starts && at.Sub(first) < max(startsAtOnce, n.Lead*3/2); at = at.Add(rate.Interval()) {
		g.Starts, p.LastStart = append(g.Starts, at), at.UnixMicro()+1
	}
	me.Paced, me.Lead = 0, 0
}
