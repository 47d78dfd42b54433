package sim

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

// scene is one playing of a script, on entities of its own. They share shards with those of other scenes.
type scene struct {
	*world
	script script
	name   string
	// random is for the script's own goroutine, so the jobs follow from the seed.
	random *rand.Rand
	// home is the shard in which near finds ids.
	home, ids int
	// calm says that there are no faults and no other scenes, so delays can be judged.
	calm bool
	// life ends when the scene should stop, and holding when its handlers should stop hanging.
	life, holding context.Context
	end, letGo    context.CancelFunc
	tasks         sync.WaitGroup

	jobs         []*job
	transactions []*transaction
	// views has its single reads, and firstRun is the number of the first run of any scene since it began.
	views    []*operation
	firstRun int
	// forsaken says that the store has lost writes since the scene began.
	begun, over, forsaken bool
}

func (w *world) newScene(script script) *scene {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := &scene{world: w, script: script, name: fmt.Sprint(script.name, len(w.scenes)), random: w.random(uint64(100 + len(w.scenes)))}
	s.home = s.random.IntN(w.limits.Shards)
	s.life, s.end = context.WithCancel(w.life)
	s.holding, s.letGo = context.WithCancel(s.life)
	w.scenes = append(w.scenes, s)
	return s
}

// play returns when everything that the script has had accepted has ended.
func (s *scene) play() {
	s.log.Info("scene begins", "scene", s.name)
	s.locked(func() { s.begun, s.firstRun = true, len(s.runs) })
	s.script.play(s)
	s.tasks.Wait()
	s.letGo()
	s.await(s.life, AllOrNothing, s.torn)
	s.await(s.life, Progress, func() string {
		for _, j := range s.jobs {
			if j.owed {
				return fmt.Sprintf("%v has not ended, after %d runs", j, len(j.runs))
			}
		}
		return ""
	})
	s.locked(func() {
		s.over = true
		if !s.forsaken {
			s.result.Counts["scene: "+s.script.name]++
		}
	})
	s.end()
	s.log.Info("scene ends", "scene", s.name)
}

// forsake is called under the lock.
func (s *scene) forsake() {
	s.forsaken, s.over = true, true
	s.end()
}

// blame is called under the lock.
func (s *scene) blame(g Guarantee, format string, args ...any) {
	if !s.forsaken {
		s.fail(g, format, args...)
	}
}

// any returns a new entity of a type, and near one in the scene's home shard.
func (s *scene) any(typ string) address {
	s.ids++
	return address{typ, s.name + "-" + strconv.Itoa(s.ids)}
}

func (s *scene) near(typ string) address {
	for {
		if at := s.any(typ); record.ShardOf(at.id, s.limits.Shards) == s.home {
			return at
		}
	}
}

func (s *scene) job(v via, to address, traits ...trait) *job {
	s.mu.Lock()
	defer s.mu.Unlock()
	j := &job{name: fmt.Sprint(s.name, ".", len(s.jobs)), scene: s, to: to, via: v, messageIDs: map[string]bool{}, letters: map[string]*record.Message{}}
	for _, t := range traits {
		t(j)
	}
	s.jobs, s.world.jobs[j.name] = append(s.jobs, j), j
	return j
}

func (s *scene) sleep(d time.Duration) bool { return sleep(s.life, d) }

// dawdle waits for up to some time.
func (s *scene) dawdle(most time.Duration) { s.sleep(between(s.random, 0, most)) }

// until waits for a condition on a job, which it reads under the lock.
func (s *scene) until(j *job, what string, holds func() bool) bool {
	return s.await(s.life, Progress, func() string {
		if holds() {
			return ""
		}
		return fmt.Sprintf("%v has not %s", j, what)
	})
}

// attempt sends a request once, through either gateway, and holds it to its deadline.
func (s *scene) attempt(to address, req call.Request) (reply call.Reply) {
	req.Type, req.ID, req.Singleton, req.Deadline = to.typ, to.id, to == theSingleton, time.Now().Add(callTimeout)
	deadline, g := req.Deadline, s.clients[s.roll(0, gateways-1)]
	if to == thePool {
		ctx, cancel := context.WithDeadline(s.life, deadline)
		defer cancel()
		reply = g.Route(ctx, &call.Routed{Service: to.typ, Method: req.Method, Input: req.Input}).Reply
	} else {
		reply = g.Call(s.life, &req)
	}
	s.locked(func() {
		s.result.Counts["answer: "+reply.Code()]++
		if late := time.Since(deadline); late > 10*time.Millisecond {
			s.fail(Bounded, "a call to %v has ended %v after its deadline", to, late)
		}
	})
	return reply
}

// insist repeats a request until it has an answer that another try would not change, or the scene ends.
func (s *scene) insist(to address, req call.Request) (reply call.Reply, answered bool) {
	for s.life.Err() == nil {
		reply = s.attempt(to, req)
		switch code := reply.Code(); code {
		case "ok", rejection, call.CodeNotFound, call.CodeAlreadyStarted, call.CodePreconditionFailed, call.CodeErased, flow.CodeAlreadyEnded:
			return reply, true
		default:
			s.locked(func() {
				if time.Now().After(s.deadline) {
					s.blame(Progress, "%s of %v is still answered with %v", req.Method, to, reply.Err)
				}
			})
		}
		s.sleep(s.roll(50*time.Millisecond, 500*time.Millisecond))
	}
	return reply, false
}

func (j *job) request() call.Request {
	req := call.Request{Kind: call.Command, Method: "do", Input: record.Line(j.input()), External: true}
	if j.via == viaKey || j.via == viaAsync {
		req.Key.Value = j.name
	}
	return req
}

// now returns the ledger's clock.
func (s *scene) now() (clock int) {
	s.locked(func() { clock = s.clock })
	return clock
}

// call sends a job: once if it has no key, and otherwise until it is answered. It judges the answer.
func (s *scene) call(j *job) (reply call.Reply) {
	began, answered := s.now(), true
	s.locked(func() { j.began = cmp.Or(j.began, s.tick()) })
	if j.via == viaKey {
		reply, answered = s.insist(j.to, j.request())
	} else {
		reply = s.attempt(j.to, j.request())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch err := reply.Err; {
	case !answered:
	case err == nil:
		j.ended = cmp.Or(j.ended, s.tick())
		if r := s.runs[decode[int](reply.Body)]; r.job != j || !r.committed {
			j.blame(NoEarlyAnswer, "is answered with a result that has not committed")
		}
	case err.Code == rejection && j.via == viaKey:
		j.bar(KeyedOnce, "a copy was rejected")
		s.saw(j.to, decode[int]([]byte(err.Detail)), 0)
	case err.Code == rejection && j.to != thePool:
		j.bar(HonestErrors, "it was rejected")
		s.saw(j.to, decode[int]([]byte(err.Detail)), began)
	case err.Outcome() == call.NotApplied:
		j.bar(HonestErrors, "its caller was told "+err.Code)
	}
	return reply
}

// read asks for an entity's view once, and judges the answer.
func (s *scene) read(at address) {
	began, view := s.now(), &operation{name: "a view of " + at.String()}
	s.locked(func() { view.began = s.tick() })
	reply := s.attempt(at, call.Request{Kind: call.View, Method: call.ViewMethod, External: true})
	s.mu.Lock()
	defer s.mu.Unlock()
	if reply.Err == nil {
		seen := decode[int](reply.Body)
		s.saw(at, seen, began)
		view.ended, view.reads = s.tick(), []version{{at, seen}}
		s.views = append(s.views, view)
	} else if reply.Err.Code == call.CodeNotFound {
		s.saw(at, 0, began)
	}
}

// saw checks that an entity had a state in the store at some moment since a time. The caller holds the lock.
func (s *scene) saw(at address, number, since int) {
	switch e, r := s.entity(at), s.runs[number]; {
	case r != nil && !r.committed:
		s.blame(NoEarlyAnswer, "an answer shows the state that %v made, which has not committed", r.job)
	case r == nil && e.head != nil && e.absentUntil <= since:
		s.blame(OneWriter, "a stale read: %v is said to be absent", at)
	case r != nil && r.until != 0 && r.until <= since:
		s.blame(OneWriter, "a stale read: %v shows the state that %v made", at, r.job)
	}
}

// own returns a request of one of the runtime's own kinds.
func own(kind call.Kind, target string) call.Request {
	return call.Request{Kind: kind, Method: kind.Method(), Target: target}
}
