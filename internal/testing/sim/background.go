package sim

import "time"

// backgroundRun is one run of the singleton's function.
type backgroundRun struct {
	*process
	// pausesBefore is the process's count as it began, less any pause that was in force.
	pausesBefore int
}

// beginBackground holds a run to its guarantee, which a pause or a rollback lifts.
func (w *world) beginBackground(p *process, token uint64) *backgroundRun {
	own := &backgroundRun{p, p.pauses - p.paused}
	if !p.dead() && p.paused == 0 && !w.rolledBack {
		for other := range w.backgrounds {
			if !other.dead() && other.pauses == other.pausesBefore {
				w.fail(NoOverlap, "it has begun on %s, and still runs on %s", p.name, other.name)
			}
		}
		if token < w.lastToken {
			w.fail(NoOverlap, "it has begun on %s with the token %d, after %d", p.name, token, w.lastToken)
		}
		w.lastToken = token
	}
	p.checkUnpaused(theSingleton.typ, time.Now(), "the background function")
	w.backgrounds[own] = true
	w.result.Counts["background runs"]++
	return own
}
