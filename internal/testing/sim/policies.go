package sim

import (
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/suspect"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// policies has sends and timers outlast the call timeout, fail more or less often than is usual, and put themselves off.
func (s *scene) policies() {
	for _, traits := range [][]trait{
		{patient, takes(ownTimeout * 3 / 4)}, // by then a usual handler is left behind
		{patient, does(fails)},
		{patient, does(despairs)},
		{does(despairs)},
		{patient, does(defers)},
		{does(defers)},
	} {
		root := s.job(viaKey, s.any(relays))
		if s.random.IntN(4) == 0 {
			root.then(viaTimer, root.to, traits...)
			s.locked(func() { s.entity(root.to).watched = true })
		} else {
			root.then(oneOf(s.random, viaSend, viaRequest), s.receiver(), traits...)
		}
		s.tasks.Go(func() { s.call(root) })
	}
}

// The rest is the ledger's part, and runs under the world's lock.

// checkRest takes a run as it starts. Under faults a delivery can still be on its way that left before
// the pause was stored, or left an owner that has been replaced. So there only checkRested can judge.
func checkRest(r *run) {
	if j := r.job; j.scene.calm && r.at.Before(j.resumes) {
		j.blame(OwnPolicy, "runs %v before the end of its stored pause", j.resumes.Sub(r.at))
	}
}

// checkRested takes a commit that stores the answer to a send. Its owner must not have asked during a stored pause.
func checkRested(j *job) {
	if j != nil && !j.cancelled && time.Now().Before(j.resumes) {
		j.blame(OwnPolicy, "was delivered at least %v before the end of its stored pause", time.Until(j.resumes))
	}
}

// storedAttempts takes what a message says of its attempts.
func (w *world) storedAttempts(j *job, m *record.Message) {
	if m.Failures > j.tries() {
		j.blame(OwnPolicy, "has used %d attempts in %d runs", m.Failures, j.tries())
	}
	if before := j.message; before != nil && m.Retry != before.Retry && m.Retry != 0 {
		checkRested(j)
		if m.Failures == before.Failures {
			w.storedPause(j, m)
		}
	}
}

// storedTimers takes an entity's meta.
func (w *world) storedTimers(at address, value []byte) {
	if !w.entity(at).watched {
		return
	}
	meta, err := record.DecodeMeta(value)
	if err != nil {
		panic(err) // nothing here damages what is stored
	}
	for _, timer := range meta.Timers {
		if j := w.jobs[timer.Name]; timer.Retry != 0 {
			j.resumes = time.UnixMilli(timer.Retry)
		}
	}
}

// storedPause takes the end of a pause that follows no failure, which some run since the last must have asked for.
func (w *world) storedPause(j *job, m *record.Message) {
	until := time.UnixMilli(m.Retry)
	if !slices.ContainsFunc(j.runs, func(r *run) bool { return !r.at.Before(j.resumes) && !r.at.Add(deferral).After(until) }) {
		j.blame(OwnPolicy, "is put off for less than it asked")
	}
	j.resumes, w.resting[m.Field()] = until, j
	w.result.Counts["stored pauses"]++
}

// checkAttempts holds a dead letter to the attempts that its handler is due.
func checkAttempts(j *job, letter *record.Message) {
	switch code := letter.Cause.Code; {
	case code == suspect.Code, code == "given_up":
	case j.does == despairs && letter.Failures > j.troubled+1:
		j.blame(OwnPolicy, "has had %d attempts, and its error is final", letter.Failures)
	case j.does == fails && j.patient && (letter.Failures != ownAttempts || j.tries() < ownAttempts):
		j.blame(OwnPolicy, "is a dead letter after %d attempts in %d runs, and is due %d", letter.Failures, j.tries(), ownAttempts)
	}
}
