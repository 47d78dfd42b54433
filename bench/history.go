package main

import "time"

type outcome int

const (
	acknowledged outcome = iota
	notApplied
	unknown
	// unanswered calls hung or lost their connection. They too may have been applied.
	unanswered
)

// call is one attempt to add 1 to the counter in a shard.
type call struct {
	shard      int
	start, end time.Time
	outcome    outcome
	value      int64  // if acknowledged
	problem    string // otherwise
}

// history is a set of calls, and the figures that follow from it.
type history []call

func (h history) where(keep func(call) bool) history {
	var kept history
	for _, c := range h {
		if keep(c) {
			kept = append(kept, c)
		}
	}
	return kept
}

func (h history) on(shards func(int) bool) history {
	return h.where(func(c call) bool { return shards(c.shard) })
}

func (h history) failed() history {
	return h.where(func(c call) bool { return c.outcome != acknowledged })
}

func (h history) slowest() (d time.Duration) {
	for _, c := range h {
		d = max(d, c.end.Sub(c.start))
	}
	return d
}

// firstAnswers says when each shard first acknowledged a call begun after a
// moment. An earlier call proves nothing: its reply may have been on its way.
func (h history) firstAnswers(moment time.Time) map[int]time.Time {
	first := map[int]time.Time{}
	for _, c := range h {
		if c.outcome != acknowledged || c.start.Before(moment) {
			continue
		}
		if end, ok := first[c.shard]; !ok || c.end.Before(end) {
			first[c.shard] = c.end
		}
	}
	return first
}

// answeredAgain is the last of the firstAnswers.
func (h history) answeredAgain(moment time.Time) time.Time {
	last := moment
	for _, end := range h.firstAnswers(moment) {
		if end.After(last) {
			last = end
		}
	}
	return last
}

// account compares calls with the counters' final values.
type account struct {
	sum, acknowledged, unknown int64
	lost, repeated             int64
}

// audit judges each counter alone, so that a loss on one cannot cancel a repeat
// on another. Two calls that were told the same value also show a loss, which
// an unknown call could otherwise cover.
func (h history) audit(values []int64) account {
	type counter struct {
		acknowledged, unknown int64
		told                  map[int64]bool
	}
	counters := make([]counter, len(values))
	for i := range counters {
		counters[i].told = map[int64]bool{}
	}
	for _, c := range h {
		switch n := &counters[c.shard]; c.outcome {
		case acknowledged:
			n.acknowledged++
			n.told[c.value] = true
		case unknown, unanswered:
			n.unknown++
		case notApplied:
		}
	}
	var a account
	for i, n := range counters {
		a.sum += values[i]
		a.acknowledged += n.acknowledged
		a.unknown += n.unknown
		a.lost += max(n.acknowledged-values[i], n.acknowledged-int64(len(n.told)))
		a.repeated += max(0, values[i]-n.acknowledged-n.unknown)
	}
	return a
}
