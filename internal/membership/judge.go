package membership

import (
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// missedBeats is how many heartbeats a member must miss before its link is consulted.
const missedBeats = 2

// judge decides who is down. A wrong verdict costs a failover and nothing
// else, because the fence does not depend on it.
type judge struct {
	self     string
	interval time.Duration
	gone     func(uid string, patience time.Duration) bool

	lastOwnBeat time.Time
	suspects    map[string]suspect
	// late has how long its last two heartbeats took to be answered, or zero for one that kept the rhythm.
	late [2]time.Duration
}

// answered notes how long a heartbeat took. It comes just before observe.
func (j *judge) answered(took time.Duration) {
	if took <= j.interval {
		took = 0
	}
	j.late = [2]time.Duration{took, j.late[0]}
}

type suspect struct {
	lastBeat int64
	// silence is only that during which the judge's own heartbeats succeeded,
	// so neither a Redis outage nor a pause of the judge downs anybody.
	silence time.Duration
}

type verdict struct {
	member   *record.Member
	lastBeat int64
	reason   string
}

// lateAfter is the silence at which the quickest member has missed its beats.
func lateAfter(members map[string]*record.Member) time.Duration {
	late := time.Minute
	for _, m := range members {
		if m.Live() {
			late = min(late, missedBeats*m.Heartbeat)
		}
	}
	return late
}

// observe takes the answer to a successful heartbeat: the members that have
// been silent for lateAfter, each with the time of its last.
func (j *judge) observe(now time.Time, members map[string]*record.Member, late map[string]int64) []verdict {
	gap := now.Sub(j.lastOwnBeat)
	j.lastOwnBeat = now
	// A late Redis spaces everybody's heartbeats. Two late answers in a row are that, and not an
	// outage, so their time counts. One is enough for giving the others as much time as they need.
	usualGap := missedBeats*j.interval + min(j.late[0], j.late[1])
	lateness := max(j.late[0], j.late[1])
	unbroken, listedAfter := gap <= usualGap, lateAfter(members)

	var verdicts []verdict
	suspects := make(map[string]suspect, len(late))
	for uid, lastBeat := range late {
		m := members[uid]
		if !m.Live() || uid == j.self {
			continue
		}
		s, known := j.suspects[uid]
		switch {
		case known && s.lastBeat == lastBeat:
			s.silence += min(gap, usualGap)
		case unbroken:
			s = suspect{lastBeat, listedAfter}
		default:
			s = suspect{lastBeat, 0}
		}
		suspects[uid] = s

		// A member that needs a new connection loses several round trips.
		if s.silence >= m.Lease+3*lateness {
			verdicts = append(verdicts, verdict{m, lastBeat, "silent for a whole lease"})
		} else if s.silence >= missedBeats*m.Heartbeat+3*lateness/2 && j.gone(uid, m.Heartbeat) {
			verdicts = append(verdicts, verdict{m, lastBeat, "missed heartbeats and closed its link"})
		}
	}
	j.suspects = suspects
	return verdicts
}
