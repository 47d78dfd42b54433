package sim

import (
	"strings"

	"github.com/shardkeel/shardkeel/internal/entity/suspect"
	"github.com/shardkeel/shardkeel/internal/entity/timers"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// This is the ledger's part for dead letters. All of it runs under the world's lock.

// died takes a new dead letter.
func (w *world) died(m *record.Message) {
	j := w.jobOf(m)
	j.letters[m.Field()], w.letters[m.Field()] = m, j
	j.deaths++
	w.log.Info("dead letter", "job", j.name, "id", m.ID, "cause", m.Cause.Code)
	w.result.Counts["dead letter: "+m.Cause.Code]++
	if j.stopped != "" || m.Cause.Code == cancelledCode {
		j.blame(CancelledSend, "is cancelled, and yet a dead letter: %s", m.Cause.Code)
	}
	checkAttempts(j, m)
	if !w.mayDie(j, m) {
		j.blame(Progress, "is a dead letter through no fault of its own: %s: %s", m.Cause.Code, m.Cause.Detail)
	}
	if j.via == viaTicks && len(j.letters) > timers.MaxLetters {
		j.blame(Bounded, "has %d dead letters", len(j.letters))
	}
	if j.to.isPool() || j.repeats() || j.retried {
		j.owed = false
	} else {
		j.bar(j.via.once, "it became a dead letter")
	}
}

func (w *world) mayDie(j *job, m *record.Message) bool {
	switch m.Cause.Code {
	case rejection:
		return j.reply == nil
	case call.CodeCallCycle:
		return j.cyclic
	case "given_up":
		return j.withdrawn
	case "sender_gone":
		return j.barred != nil
	case suspect.Code:
		return j.does == kills || w.unlucky(m)
	}
	switch j.does {
	case fails, panics, despairs, hangs:
		return true
	case stumbles:
		return j.troubled+1 >= j.attempts()
	default:
		return j.troubled >= j.attempts()
	}
}

// unlucky reports whether three workers have ended while they had marked a message, which
// no one can tell from its own doing. A job that kills must not be enough for that.
func (w *world) unlucky(m *record.Message) bool {
	id, _, _ := strings.Cut(m.ID, ".") // a tick is marked by its timer's id
	ended, killed := 0, 0
	for _, p := range w.processes {
		if stands, was := p.marked[id]; was && p.dead() {
			ended++
			if p.killed && stands {
				killed++
			}
		}
	}
	return ended >= 3 && killed < 3
}
