package job

import (
	"maps"
	"slices"
	"time"

	"github.com/shardcar/shardcar/internal/clip"
)

// CallState says how a member's calls to its app are going.
//
//	       all fail             the runs succeed elsewhere
//	Fine ------------> Suspected -------------------------> OnTrial <----+
//	 ^                  |     ^                               |          | a rest
//	 |  the runs fail   |     +------- its one shard fails ---+          |
//	 +----- Shared <----+                 and succeeds elsewhere --> SetAside
//	    elsewhere too
//
// A success leads back to Fine from every state.
type CallState string

// The call states.
const (
	CallsFine      CallState = ""
	CallsSuspected CallState = "suspected" // its shards go to others, to find out whose fault it is
	CallsShared    CallState = "shared"    // the fault is not this instance's, so it keeps its shards
	CallsSetAside  CallState = "set aside"
	CallsOnTrial   CallState = "on trial" // it has one shard
)

const (
	// manyShards is how many shards must fail in a row to outweigh the successes before them.
	manyShards = 3
	// manyCalls is how many calls must fail in a row in an app that fails now and then.
	// It counts as such for unsteadyFor after a failure that a success followed.
	manyCalls   = 6
	unsteadyFor = 10 * time.Minute
	// maxWatched bounds the failed runs that are followed to other instances.
	maxWatched = 16
	// proofNeeded is how many of them must succeed there. One may be chance.
	proofNeeded = 2

	sharedFor = time.Minute
	minRest   = 30 * time.Second
	maxRest   = 10 * time.Minute
)

// A Suspicion decides whether an instance's app is at fault for its failing
// calls. The only proof is that the same work succeeds on another instance.
type Suspicion struct {
	State CallState
	Until Time // when CallsSuspected, CallsShared or CallsSetAside ends, at the latest

	failed     map[int]failure // by item, since the last success
	cleared    map[int]bool    // shards that fail on other instances too
	newestFire Time            // that the last success here belonged to
	streak     int             // calls that have failed since the last success
	unsteady   Time            // until when the app counts as failing now and then
	proof      int
	tried      bool // it has been on trial since its runs succeeded elsewhere
	trialFrom  Time
	rest       time.Duration
	lastError  string
}

type failure struct {
	fence    int64
	fire, at Time
}

// Answered takes the answer to one of this instance's calls. run is the call's run as it was claimed.
func (s *Suspicion) Answered(c *Call, run *Run, a *Answer, now Time) {
	switch {
	case a.Kind == Done || a.Kind == Continue || a.Kind == Accepted:
		if s.streak > 0 {
			s.unsteady = now.Add(unsteadyFor)
		}
		*s = Suspicion{newestFire: s.newestFire, unsteady: s.unsteady}
		if a.Kind != Continue {
			s.newestFire = c.ScheduledAt
		}
	case !a.blamesTheApp() || s.State == CallsSetAside:
	case s.State == CallsOnTrial && c.Fence < int64(s.trialFrom): // it was open before, so it is not the trial's
	case s.cleared[c.Item] || slices.ContainsFunc(run.Setbacks, func(b Setback) bool { return b.Instance != c.Instance && b.Status != 0 }):
	case len(s.failed) < maxWatched:
		s.streak++
		if s.failed == nil {
			s.failed = map[int]failure{}
		}
		s.failed[c.Item], s.lastError = failure{c.Fence, c.ScheduledAt, now}, clip.Middle(a.Text, maxSetbackText)
	}
}

// blamesTheApp is false of an app that works, and only refuses a run or asks for time.
func (a *Answer) blamesTheApp() bool {
	return a.Kind == TimedOut || a.Kind == Broken || (a.Kind == Retry && !slices.Contains([]int{408, 425, 429}, a.Status))
}

// Recount forgets the failures of shards that no longer exist, which no instance will try again.
func (s *Suspicion) Recount(count int) {
	maps.DeleteFunc(s.failed, func(item int, _ failure) bool { return item >= count })
}

// Follows reports whether item's failure counts against the instance.
func (s *Suspicion) Follows(item int) bool {
	_, failed := s.failed[item]
	return failed
}

// Idle reports whether Review has nothing to do.
func (s *Suspicion) Idle() bool { return s.State == CallsFine && len(s.failed) == 0 }

// Watched is the shards whose records Review needs up to date.
func (s *Suspicion) Watched() []int {
	if s.State != CallsSuspected {
		return nil
	}
	return slices.Sorted(maps.Keys(s.failed))
}

// ExpectRetries is for a task job, where a run that is not tried again has no next
// fire to prove anything by. Once all that failed are such, Review waits no longer.
func (s *Suspicion) ExpectRetries(record func(item int) *Record, now Time) {
	if s.State == CallsSuspected && !slices.ContainsFunc(s.Watched(), func(item int) bool {
		rec := record(item)
		return rec != nil && rec.Run != nil && rec.Run.Attempt > 0 && rec.Run.State != Held
	}) {
		s.Until = now
	}
}

// Review moves on to the next state, if it is time to. self is the instance's
// member id, and busy says that it has calls whose answers are still to come.
func (s *Suspicion) Review(self string, roster Roster, record func(item int) *Record, busy bool, now Time) {
	othersWork := slices.ContainsFunc(roster.Members, func(m Member) bool {
		return m.ID != self && m.State == Ready && m.Calls == CallsFine && !roster.replaced(&m)
	})
	switch {
	case s.State == CallsSetAside && now >= s.Until:
		s.State, s.proof, s.cleared = CallsOnTrial, proofNeeded-1, nil
	case s.State == CallsSetAside:
	case s.State == CallsSuspected && othersWork:
		s.weigh(NameOf(self), record, now)
	case s.State != CallsSuspected && !s.allFail(busy, now):
		if s.State == CallsShared && now >= s.Until {
			s.State, s.cleared = CallsFine, nil
		}
	case othersWork:
		s.State, s.Until = CallsSuspected, now.Add(maxRest) // its shards may have no more runs
	default:
		s.share(now)
	}
}

// allFail reports whether the failures speak against the instance, and not
// against a shard or two that fail while the rest of their fire succeeds.
func (s *Suspicion) allFail(busy bool, now Time) bool {
	if now < s.unsteady && s.streak < manyCalls {
		return false
	}
	return len(s.failed) >= manyShards ||
		(!busy && slices.ContainsFunc(slices.Collect(maps.Values(s.failed)), func(f failure) bool { return f.fire > s.newestFire }))
}

// weigh looks at what has become of the failed runs on other instances.
func (s *Suspicion) weigh(name string, record func(int) *Record, now Time) {
	for item, f := range s.failed {
		switch rec := record(item); {
		case rec == nil || rec.Fence <= f.fence:
			continue
		case rec.Ended > f.at && rec.Last == Succeeded && (rec.Run == nil || rec.Run.Fire > f.fire):
			s.proof++
		case rec.Run == nil || (rec.Run.LastSetback().At > f.at && rec.Run.LastSetback().Instance != name):
			if s.cleared == nil {
				s.cleared = map[int]bool{}
			}
			s.cleared[item] = true
		default:
			continue
		}
		delete(s.failed, item)
	}
	switch {
	case !s.tried && s.proof >= proofNeeded, len(s.failed) > 0 && now >= s.Until:
		// A fault that all shared may have ended meanwhile, so one more call must fail here.
		s.State, s.proof, s.failed, s.cleared, s.tried = CallsOnTrial, proofNeeded-1, nil, nil, true
		s.trialFrom = now
	case s.proof >= proofNeeded:
		s.rest = min(max(2*s.rest, minRest), maxRest)
		s.State, s.Until, s.failed = CallsSetAside, now.Add(s.rest), nil
	case len(s.failed) > 0:
	case s.proof > 0:
		s.State, s.cleared = CallsFine, nil
	default:
		s.share(now)
	}
}

func (s *Suspicion) share(now Time) {
	s.State, s.Until, s.failed, s.proof, s.tried = CallsShared, now.Add(sharedFor), nil, 0, false
}

// Reason explains the state to an operator.
func (s *Suspicion) Reason() string {
	switch s.State {
	case CallsSuspected:
		return "its calls fail, so other instances are trying its shards; the last error: " + s.lastError
	case CallsSetAside:
		return "its calls failed and the same runs succeeded on other instances, so it has no shards until " + s.Until.String() + "; the last error: " + s.lastError
	case CallsOnTrial:
		return "its calls failed, so it has one shard until a call succeeds; the last error: " + s.lastError
	default:
		return ""
	}
}
