package sim

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// script is a kind of scene.
type script struct {
	name string
	play func(*scene)
	// timed says that in calm it holds its neighbours to a time.
	timed bool
}

var scripts = []script{
	{name: "plain", play: (*scene).plain},
	{name: "keyed", play: (*scene).keyed},
	{name: "delete", play: (*scene).deletion},
	{name: "expiry", play: (*scene).expiry},
	{name: "tree", play: (*scene).tree},
	{name: "chain", play: (*scene).chain},
	{name: "fan", play: (*scene).fan},
	{name: "stream", play: (*scene).stream},
	{name: "delayed", play: (*scene).delayed},
	{name: "cycle", play: (*scene).cycle},
	{name: "timers", play: (*scene).timers},
	{name: "viewer", play: (*scene).viewer},
	{name: "async", play: (*scene).async},
	{name: "letters", play: (*scene).deadLetters},
	{name: "ticks", play: (*scene).refusedTicks},
	{name: "killer", play: (*scene).killer},
	{name: "pool", play: (*scene).slowPool},
	{name: "leave", play: (*scene).leave},
	{name: "policies", play: (*scene).policies},
	{name: "ledgers", play: (*scene).ledgers},
	{name: "closures", play: (*scene).closures},
	{name: "indexes", play: (*scene).searches},
	{name: "transfers", play: (*scene).transfers},
	{name: "orders", play: (*scene).orders},
	{name: "mergers", play: (*scene).mergers},
	{name: "joint", play: (*scene).jointPostings},
	{name: "holds", play: (*scene).longHolds},
	{name: "checkouts", play: (*scene).checkouts},
	{name: "tallies", play: (*scene).tallies},
	{name: "fires", play: (*scene).fires},
	{name: "bulk", play: (*scene).bulkRetry},
	{name: "deadlock", play: (*scene).deadlock, timed: true},
	{name: "erasures", play: (*scene).erasures, timed: true},
	{name: "cancels", play: (*scene).cancels, timed: true},
	{name: "throttle", play: (*scene).throttled, timed: true},
	{name: "stuck", play: (*scene).stuckReceiver, timed: true},
	{name: "replies", play: (*scene).failingReplies, timed: true},
	{name: "hung", play: (*scene).hungHandler, timed: true},
	{name: "routee", play: (*scene).hungRoutee, timed: true},
	{name: "unloadable", play: (*scene).unloadable, timed: true},
	{name: "room", play: (*scene).room, timed: true},
}

func timedScripts() []script {
	return slices.DeleteFunc(slices.Clone(scripts), func(s script) bool { return !s.timed })
}

// plain has callers without keys write and read a few entities of every shape, and ask the pool.
func (s *scene) plain() {
	targets := []address{s.any(nodes), s.any(nodes), s.any(relays), s.any(caches), theSingleton}
	for range 4 {
		var jobs []*job
		for range 30 {
			jobs = append(jobs, s.job(viaCall, oneOf(s.random, targets...), does(oneOf(s.random, succeeds, succeeds, succeeds, succeeds, rejects, fails))))
		}
		routed := s.job(viaRouter, thePool)
		s.tasks.Go(func() {
			for _, j := range jobs {
				s.call(j)
				s.read(j.to)
				s.sleep(s.roll(0, 500*time.Millisecond))
			}
			s.call(routed)
		})
	}
}

// rushAhead is how long before its fault a rush begins.
const rushAhead = 10 * time.Millisecond

// rush is plain without pauses, so that calls are at every stage when a fault begins.
func (s *scene) rush() {
	targets := []address{s.any(nodes), s.any(nodes), s.any(relays), s.any(relays)}
	for range 6 {
		var jobs []*job
		for range 4 {
			jobs = append(jobs, s.job(viaCall, oneOf(s.random, targets...)))
		}
		s.tasks.Go(func() {
			for _, j := range jobs {
				s.call(j)
				s.read(j.to)
			}
		})
	}
	s.rushAccount()
	s.rushTransfers()
}

// keyed sends two copies of each call at once. Some ask another entity, and then fail once.
func (s *scene) keyed() {
	at, asked := s.any(nodes), s.any(relays)
	for range 12 {
		j := s.job(viaKey, oneOf(s.random, at, at, theSingleton), does(oneOf(s.random, succeeds, wavers, stumbles)))
		if j.to == at && j.does != wavers {
			j.then(viaAsk, asked)
		}
		copied := make(chan call.Reply, 1)
		s.tasks.Go(func() { copied <- s.call(j) })
		first, second := s.call(j), <-copied
		s.locked(func() {
			if s.life.Err() == nil && (first.Code() != second.Code() || !bytes.Equal(first.Body, second.Body)) {
				j.blame(KeyedOnce, "has had two answers: %s %s and %s %s", first.Code(), first.Body, second.Code(), second.Body)
			}
		})
		s.dawdle(time.Second)
	}
}

// deletion removes an entity that has a timer, a send and a request under way, and makes it anew.
func (s *scene) deletion() {
	at, other := s.any(nodes), s.any(relays)
	first := s.job(viaKey, at)
	first.then(viaTimer, at, after(2*time.Second))
	first.then(viaSend, other, after(2*time.Second))
	first.then(viaRequest, other, after(2*time.Second))
	s.call(first)
	s.dawdle(3 * time.Second)
	s.locked(func() { s.entity(at).deleting = true })
	_, answered := s.insist(at, call.Request{Kind: call.Delete, Method: call.DeleteMethod, Key: call.Key{Value: "delete"}})
	s.locked(func() {
		if e := s.entity(at); answered && e.head != nil {
			s.blame(NoEarlyAnswer, "the delete of %v is answered, and has not committed", at)
		}
		s.entity(at).deleting = false
	})
	s.read(at)
	s.call(s.job(viaKey, at))
}

// expiry lets an entity's time run out, which ends its timer too.
func (s *scene) expiry() {
	at := s.any(sessions)
	j := s.job(viaKey, at)
	j.then(viaTimer, at, after(time.Hour))
	s.call(j)
	s.until(j, "expired", func() bool { return s.entity(at).head == nil })
	s.read(at)
}

// tree makes effects of every kind, which make more.
func (s *scene) tree() {
	peers := []address{s.any(nodes), s.any(nodes), s.any(relays), s.any(relays)}
	asked := s.any(relays) // it asks no one, so no call waits for itself
	var grow func(j *job, depth int)
	grow = func(j *job, depth int) {
		for range 1 + s.random.IntN(3) {
			v, to := oneOf(s.random, viaSend, viaSend, viaRequest, viaRequest, viaTimer, viaAsk), oneOf(s.random, peers...)
			switch {
			case v == viaAsk:
				j.then(v, asked)
				continue
			case v == viaTimer:
				to = j.to
			case s.random.IntN(6) == 0:
				to = thePool
			case v == viaSend && s.random.IntN(6) == 0:
				to = theSingleton
			}
			child := j.then(v, to, after(oneOf(s.random, 0, 0, time.Second)), padded(oneOf(s.random, 0, 0, 0, 5000)),
				does(oneOf(s.random, succeeds, succeeds, succeeds, succeeds, succeeds, stumbles, wavers, rejects, fails, panics)))
			if depth > 0 && kinds[to.typ] != nil && (child.does == succeeds || child.does == stumbles) {
				grow(child, depth-1)
			}
		}
	}
	for range 4 {
		root := s.job(viaKey, oneOf(s.random, peers...))
		grow(root, 3)
		s.call(root)
		s.dawdle(2 * time.Second)
	}
}

// chain passes one message round a few entities, many times.
func (s *scene) chain() {
	peers := []address{s.any(nodes), s.any(relays), s.any(nodes)}
	root := s.job(viaKey, peers[0])
	for j, n := root, 1; n < 30; n++ {
		j = j.then(viaSend, peers[n%len(peers)], takes(100*time.Millisecond))
	}
	s.call(root)
}

// fan spreads to many times the backlog's limit within one shard, and gathers in one entity.
func (s *scene) fan() {
	root, tally := s.job(viaKey, s.near(nodes)), s.any(nodes)
	hub := root.then(viaSend, s.near(nodes))
	for range 4 {
		branch := hub.then(viaSend, s.near(nodes))
		for range s.limits.Backlog + 2 {
			branch.then(viaSend, s.near(nodes)).then(viaSend, tally)
		}
	}
	s.call(root)
}

// stream has a few senders send to one receiver, a few messages in each turn.
func (s *scene) stream() {
	senders, receiver := []address{s.any(nodes), s.any(nodes)}, s.any(relays)
	for range 20 {
		j := s.job(viaKey, oneOf(s.random, senders...))
		for range 1 + s.random.IntN(2) {
			j.then(viaSend, receiver, takes(oneOf(s.random, 0, 50*time.Millisecond)))
		}
		s.call(j)
		s.dawdle(500 * time.Millisecond)
	}
}

// delayed has more sends of one pair fall due than the backlog's limit, and not in the order of their sending.
func (s *scene) delayed() {
	root, receiver := s.job(viaKey, s.any(nodes)), s.any(relays)
	for range 40 {
		root.then(viaSend, receiver, after(3*time.Second+time.Duration(s.random.IntN(20))*10*time.Millisecond), takes(50*time.Millisecond))
	}
	s.call(root)
}

// cycle doubles for ever, unless the runtime ends it. The store does not drain before that.
func (s *scene) cycle() {
	a := s.any(relays)
	root := s.job(viaKey, a)
	there := root.then(viaSend, oneOf(s.random, a, s.any(relays)), takes(20*time.Millisecond))
	back := there.then(viaSend, a, takes(20*time.Millisecond))
	there.cyclic, back.cyclic = true, true
	there.children, back.children = []*job{back, back}, []*job{there, there}
	s.call(root)
	s.until(there, "been cut off", func() bool { return there.deaths+back.deaths > 0 })
}

// timers sets more on one entity than one page holds, and cancels some of them about when they are due.
func (s *scene) timers() {
	at := s.any(nodes)
	set, cancel, stop := s.job(viaKey, at), s.job(viaKey, at), s.job(viaKey, at)
	for range oneOf(s.random, 10, 150) {
		timer := set.then(viaTimer, at, after(between(s.random, time.Second, 3*time.Second).Round(500*time.Millisecond)))
		if s.random.IntN(3) == 0 {
			cancel.cancels = append(cancel.cancels, timer)
		}
	}
	ticks := set.then(viaTicks, at, after(700*time.Millisecond))
	stop.cancels = []*job{ticks}
	s.call(set)
	s.dawdle(3 * time.Second)
	s.call(cancel)
	s.until(ticks, "run five times", func() bool { return ticks.effects >= 5 })
	s.call(stop)
	s.sleep(2 * ticks.delay)
}

// viewer follows an entity's events while it is written.
func (s *scene) viewer() {
	at := s.any(nodes)
	s.call(s.job(viaKey, at))
	var jobs []*job
	for range 20 {
		jobs = append(jobs, s.job(viaKey, at))
	}
	s.tasks.Go(func() {
		for _, j := range jobs {
			s.call(j)
			s.sleep(s.roll(0, 600*time.Millisecond))
		}
	})
	var cursor string
	for seen, done := 0, false; !done; {
		reply, answered := s.insist(at, call.Request{Kind: call.Watch, Method: call.EventsMethod, Cursor: cursor, Wait: true})
		if !answered {
			return
		}
		feed := decode[call.Feed](reply.Body)
		s.locked(func() {
			seen = s.follow(at, seen, feed)
			cursor, done = feed.Cursor, seen != 0 && s.runs[seen].job == jobs[len(jobs)-1]
			if time.Now().After(s.deadline) {
				s.blame(EventsInOrder, "the viewer of %v has not seen the last event", at)
			}
		})
	}
}

// follow judges what a viewer gets after it has seen a state, and returns the state that it has seen now.
func (s *scene) follow(at address, seen int, feed call.Feed) int {
	if feed.Fresh && (seen != 0 || feed.View == nil) {
		s.blame(EventsInOrder, "the viewer of %v is reset, although its history reaches back", at)
	} else if feed.Fresh {
		seen = decode[int](feed.View)
		s.saw(at, seen, 0)
	}
	for _, event := range feed.Events {
		r := s.runs[decode[int](event.Data)]
		if r.base != seen {
			r.job.blame(EventsInOrder, "has its event shown after a gap, or twice")
		}
		seen = r.number
		s.saw(at, seen, 0)
	}
	return seen
}

// async stores commands to run later, withdraws some of them about when they are due, and reads how each has ended.
func (s *scene) async() {
	at := s.any(nodes)
	for range 8 {
		j := s.job(viaAsync, at, does(oneOf(s.random, succeeds, succeeds, succeeds, rejects, fails)), after(oneOf(s.random, 0, time.Second)), takes(100*time.Millisecond))
		withdrawal, wait := oneOf(s.random, 0, call.Cancel, call.Cancel, call.GiveUpSend), between(s.random, 0, j.delay+j.takes)
		s.tasks.Go(func() { s.command(j, withdrawal, wait) })
		s.dawdle(time.Second)
	}
}

func (s *scene) command(j *job, withdrawal call.Kind, wait time.Duration) {
	req := j.request()
	req.Async, req.Delay = true, j.delay
	reply, answered := s.insist(j.to, req)
	if !answered {
		return
	}
	id := decode[map[string]string](reply.Body)["message_id"]
	s.locked(func() {
		j.withdrawn = withdrawal != 0
		if j.stored.IsZero() {
			j.blame(NoEarlyAnswer, "is accepted, and not stored")
		}
	})
	if withdrawal != 0 && s.sleep(wait) {
		if reply, answered = s.insist(j.to, own(withdrawal, id)); answered && reply.Err == nil {
			s.locked(func() { j.bar(HonestErrors, "it was withdrawn") })
		}
	}
	status := own(call.Status, id)
	status.Wait = true
	for pending := true; pending; {
		if reply, answered = s.insist(j.to, status); !answered {
			return
		}
		s.locked(func() { pending = s.judgeStatus(j, reply) })
	}
}

func (s *scene) judgeStatus(j *job, reply call.Reply) (pending bool) {
	if reply.Err != nil {
		j.blame(HonestErrors, "has no status: %v", reply.Err)
		return false
	}
	switch status := decode[call.Progress](reply.Body); status.Status {
	case call.Pending:
		if time.Now().After(s.deadline) {
			j.blame(Progress, "is still pending")
		}
		return true
	case call.Done:
		if j.effects != 1 || decode[int](status.Result) != j.effect.number {
			j.blame(NoEarlyAnswer, "is said to be done with a result that has not committed")
		}
	default:
		j.bar(HonestErrors, "its status was "+status.Status)
	}
	return false
}

// deadLetters has sends and a timer die, mends their handlers, and retries or discards them.
func (s *scene) deadLetters() {
	at := s.any(nodes)
	root := s.job(viaKey, at)
	root.then(viaSend, s.any(relays), does(fails)).then(viaSend, at)
	root.then(viaSend, s.any(nodes), does(rejects))
	root.then(viaSend, thePool, does(fails))
	root.then(viaTimer, at, does(fails))
	s.call(root)
	for _, j := range root.children {
		kind := oneOf(s.random, call.Retry, call.Retry, call.Discard)
		var letter *record.Message
		if !s.until(j, "died", func() bool { return len(j.letters) > 0 }) {
			return
		}
		s.locked(func() {
			letter = slices.Collect(maps.Values(j.letters))[0]
			if kind == call.Retry {
				j.does, j.barred, j.owed = succeeds, nil, true
			}
		})
		s.insist(at, own(kind, letter.ID))
		s.until(j, "lost its letter", func() bool { return j.letters[letter.Field()] == nil })
	}
}
