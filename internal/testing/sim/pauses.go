package sim

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

// pausable has what an operator pauses. The empty name stands for all.
var pausable = []string{"", "", nodes, nodes, relays, relays, sessions, accounts, customers, shops, tills, theSingleton.typ, "checkout", "checkout", "parcel", "tally"}

// sight is what one worker knows of the types that are paused.
type sight struct {
	// since has the time from which it has known of each. That is zero for those in its first view.
	since map[string]time.Time
	// ended is when its process has, or zero.
	ended time.Time
}

// pauseType leaves the end of its pause to resumeTypes.
func (s strike) pauseType() {
	var typ string
	s.locked(func() { typ = oneOf(s.dice, pausable...) })
	s.running.Go(func() { s.setPaused(typ, true) })
	s.during(func(n int) { s.pausing += n })
}

func (w *world) setPaused(typ string, paused bool) {
	ctx, cancel := context.WithTimeout(w.life, callTimeout)
	defer cancel()
	err := w.operator().SetPaused(ctx, typ, paused, "sim") // another fault may be in the way
	w.log.Info("an operator pauses or resumes", "type", typ, "paused", paused, "error", err)
}

// resumeTypes keeps ending the pauses that no fault wants, since one may land late or come back with a rollback.
func (w *world) resumeTypes() {
	for w.sleep(500 * time.Millisecond) {
		var paused []string
		w.locked(func() {
			if w.pausing == 0 {
				paused = w.clients[0].Watcher().View().PausedTypes()
			}
		})
		if len(paused) == 1 {
			w.setPaused(paused[0], false)
		} else if len(paused) > 1 {
			w.setPaused("", false)
		}
	}
}

// watchPauses follows a worker's own view, until its process ends.
func (p *process) watchPauses(watcher *membership.Watcher) {
	w := p.world
	watcher.Await(p.alive, func(v *membership.View) bool {
		paused := v.PausedTypes()
		w.locked(func() {
			var now time.Time
			if w.sights[p] == nil {
				w.sights[p] = &sight{since: map[string]time.Time{}}
			} else {
				now = time.Now()
			}
			since := w.sights[p].since
			maps.DeleteFunc(since, func(typ string, _ time.Time) bool { return !slices.Contains(paused, typ) })
			for _, typ := range paused {
				if _, knew := since[typ]; !knew {
					since[typ] = now
					w.result.Counts["pause: seen by a worker"]++
				}
			}
		})
		return false
	})
	w.locked(func() {
		if s := w.sights[p]; s != nil {
			s.ended = time.Now()
		}
	})
}

// The rest runs under the world's lock.

func (w *world) storedPauses() []string {
	v, _ := w.store.Snapshot(w.life) // this connection is never closed
	return v.PausedTypes()
}

// heeds reports whether a worker has known of a type's pause from before some time until now.
// A resume of this very instant may have reached its shards and not yet its sight, so its view is asked too.
func (p *process) heeds(typ string, from time.Time) bool {
	s := p.world.sights[p]
	if s == nil {
		return false
	}
	since, knows := s.since[typ]
	return knows && since.Before(from) && (!s.ended.IsZero() || slices.Contains(p.worker.Watcher().View().PausedTypes(), typ))
}

// checkUnpaused takes the start of something that a worker begins by itself, such as a tick.
func (p *process) checkUnpaused(typ string, began time.Time, what any) {
	if !p.dead() && p.heeds(typ, began) {
		p.world.fail(PausesHold, "%s has begun %v, and has known before that %s is paused", p.name, what, typ)
	}
}

// checkDelivery takes the start of a message's handler. Its sender's owner has begun the delivery,
// at some time since the message was stored. So it is judged if every worker since then has known.
func (w *world) checkDelivery(what any, stored time.Time, types ...string) {
	if stored.IsZero() || w.rolledBack {
		return
	}
	for _, typ := range types {
		known := true
		for p, s := range w.sights {
			known = known && (!s.ended.IsZero() && s.ended.Before(stored) || p.heeds(typ, stored))
		}
		if known {
			w.fail(PausesHold, "%v is delivered, and every worker has known since before it was sent that %s is paused", what, typ)
		}
	}
}

func (p *process) checkJobPaused(r *run) {
	switch j := r.job; {
	case j.via.timed && !j.fired && j.deaths == 0: // a letter comes back as a send
		p.checkUnpaused(j.to.typ, r.at, j)
	case j.via == viaAsync:
		p.world.checkDelivery(j, j.stored, j.to.typ)
	case j.via.sent:
		p.world.checkDelivery(j, j.stored, j.to.typ, j.parent.to.typ)
	case j.order() != nil:
		p.world.checkDelivery(j, j.order().stored, j.to.typ, j.order().parent.to.typ)
	}
}

func (p *process) checkNotePaused(n *note, began time.Time) {
	switch {
	case n.via.timed && n.round == 0:
		p.checkUnpaused(n.to.typ, began, n)
	case n.order != nil:
		p.world.checkDelivery(n, n.order.stored, n.to.typ, n.from.typ)
	default:
		p.world.checkDelivery(n, n.stored, n.to.typ, n.from.typ)
	}
}

// checkStepPaused takes the start of an attempt. That was under way from the turn that allowed it, whose commit may have taken long.
func (p *process) checkStepPaused(run, step, key string) {
	p.checkUnpaused(flow.Type("checkout"), p.world.allowedAfter[key], "the step "+step+" of "+run)
}
