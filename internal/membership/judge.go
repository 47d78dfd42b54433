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
	unbroken := gap <= missedBeats*j.interval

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
			s.silence += min(gap, missedBeats*j.interval)
		case unbroken:
			s = suspect{lastBeat, lateAfter(members)}
		default:
			s = suspect{lastBeat, 0}
		}
		suspects[uid] = s

		if s.silence >= m.Lease {
			verdicts = append(verdicts, verdict{m, lastBeat, "silent for a whole lease"})
		} else if s.silence >= missedBeats*m.Heartbeat && j.gone(uid, m.Heartbeat) {
			verdicts = append(verdicts, verdict{m, lastBeat, "missed heartbeats and closed its link"})
		}
	}
	j.suspects = suspects
	return verdicts
}
