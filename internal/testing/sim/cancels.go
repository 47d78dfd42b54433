package sim

import (
	"net/http"
	"strconv"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const cancelledCode = "cancelled"

// cancels has a few entities cancel their sends, in every way and at every stage.
func (s *scene) cancels() {
	for range 3 {
		set, later := s.namedSends(s.any(nodes))
		pauses := []time.Duration{oneOf(s.random, 0, 100*time.Millisecond), between(s.random, 0, time.Second)}
		s.tasks.Go(func() {
			s.call(set)
			for i, j := range later {
				s.sleep(pauses[i%len(pauses)])
				s.call(j)
			}
		})
	}
	s.cancelBehind()
}

// receiver returns a new entity, or the pool.
func (s *scene) receiver() address { return oneOf(s.random, s.any(relays), s.any(nodes), thePool) }

// namedSends returns a turn that makes sends, and the later ones that cancel some of them or fail to.
func (s *scene) namedSends(at address) (set *job, later []*job) {
	set = s.job(viaKey, at)
	cancel, reuse := s.job(viaKey, at), s.job(viaKey, at)
	undone := s.job(viaCall, at, does(oneOf(s.random, rejects, fails)))
	send := func(from *job, name string) {
		from.then(oneOf(s.random, viaSend, viaRequest), s.receiver(), named(name),
			after(oneOf(s.random, 0, 0, 100*time.Millisecond, time.Second, 4*time.Second)), takes(oneOf(s.random, 0, 0, 400*time.Millisecond)),
			does(oneOf(s.random, succeeds, succeeds, succeeds, stumbles, fails, rejects, defers)))
	}
	for i := range 5 {
		name := strconv.Itoa(i)
		send(set, name)
		switch by := oneOf(s.random, set, cancel, cancel, cancel, reuse, undone); {
		case by == reuse, by != cancel && s.random.IntN(2) == 0:
			send(by, name)
		default:
			by.cancelsSends = append(by.cancelsSends, name)
		}
	}
	// This one must end, and be answered, long before it is due. A rollback would leave it uncancelled.
	if s.random.IntN(2) == 0 && (s.calm || !s.hasRollback()) {
		set.then(viaRequest, s.receiver(), named("far"), after(time.Hour))
		cancel.cancelsSends = append(cancel.cancelsSends, "far")
	}
	later = []*job{cancel, reuse, undone}
	s.random.Shuffle(len(later), func(a, b int) { later[a], later[b] = later[b], later[a] })
	return set, later
}

// cancelBehind cancels sends that are due, and wait behind one that is stuck. One between them stays.
func (s *scene) cancelBehind() {
	at, to := s.any(nodes), s.receiver()
	set, cancel := s.job(viaKey, at), s.job(viaKey, at)
	first := set.then(viaSend, to, does(waits))
	if !to.isPool() && s.random.IntN(2) == 0 {
		first.does, first.sendName = hangs, "first"
	}
	set.then(viaSend, to, named("send")).behind = first
	set.then(viaSend, to, named("kept"))
	set.then(viaRequest, to, named("request")).behind = first
	cancel.cancelsSends = []string{"first", "send", "request"}
	s.call(set)
	s.dawdle(300 * time.Millisecond)
	s.call(cancel)
}

// The rest is the ledger's part, and runs under the world's lock.

type sendName struct {
	sender address
	name   string
}

// takeNames takes what a turn that has committed does with the names of its entity's sends.
func (w *world) takeNames(turn *job) {
	for _, child := range turn.children {
		if child.sendName != "" {
			w.cancelSend(turn, child.sendName)
			w.names[sendName{turn.to, child.sendName}] = child
		}
	}
	for _, name := range turn.cancelsSends {
		w.cancelSend(turn, name)
	}
}

// cancelSend frees a send from having to take effect, and stops it if it cannot have begun. A request is still owed its reply.
func (w *world) cancelSend(turn *job, name string) {
	j := w.names[sendName{turn.to, name}]
	delete(w.names, sendName{turn.to, name})
	if j == nil {
		return
	}
	j.cancelled, j.owed = true, false
	switch {
	case j.parent == turn:
		j.stopped = "the turn that sent it cancelled it"
	case time.Now().Before(j.due):
		j.stopped = "it was cancelled before it was due"
	case w.heldBack(j):
		j.stopped = "it was cancelled behind a send that waited"
	default:
		w.result.Counts["cancel: it may have begun"]++
		return
	}
	w.result.Counts["cancel: "+j.stopped]++
}

// heldBack reports whether no owner can have got to a send. An earlier owner would not know of its cancel.
func (w *world) heldBack(j *job) bool {
	first := j.behind
	return first != nil && first.does == waits && first.effects+first.troubled == 0 && j.scene.holding.Err() == nil &&
		j.tenure == w.tenure && first.message != nil && !w.unlucky(first.message)
}

// checkCancelledReply judges a reply that says that a request was cancelled, or may have been.
func checkCancelledReply(request *job, refusal *sk.Rejection) {
	request.scene.result.Counts["reply to a cancelled request: "+refusal.Code]++
	switch {
	case !request.cancelled:
		request.blame(OneReply, "is answered with %s, and no cancel of it has committed", refusal.Code)
	case refusal.Code == call.CodeOutcomeUnknown && request.to.isPool() && !request.scene.calm: // an attempt may have been lost
	case refusal.Code != cancelledCode || refusal.Status != http.StatusGone:
		request.blame(OneReply, "is cancelled, and answered with %d %s", refusal.Status, refusal.Code)
	case !request.to.isPool():
		request.bar(HonestErrors, "its reply said that it was cancelled")
	case request.tries() > 0:
		request.blame(HonestErrors, "has run, although its reply says that it was cancelled")
	default:
		request.stopped = "its reply said that it was cancelled"
	}
}
