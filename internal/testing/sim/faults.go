package sim

import (
	"context"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// weather is the faults that are in force, other than a process's own. The numbers count overlapping faults.
type weather struct {
	// parted has the pairs of processes that no frame passes between, both ways round.
	parted                         map[[2]*process]int
	away, full, refusing, unsteady int
	// pausing counts the faults that want a type paused, and sights has what each worker knows of that.
	pausing int
	sights  map[*process]*sight
	// lateCopies counts the requests that have yet to reach the store, and may after their fault has ended.
	lateCopies int
	// changed is closed and replaced when a fault begins or ends.
	changed chan struct{}
	// streams ends when all links are reset.
	streams      context.Context
	resetStreams context.CancelFunc
	rolledBack   bool
}

func newWeather() weather {
	c := weather{parted: map[[2]*process]int{}, sights: map[*process]*sight{}, changed: make(chan struct{})}
	c.streams, c.resetStreams = context.WithCancel(context.Background())
	return c
}

// strike is one fault's part of the plan.
type strike struct {
	*world
	slot, gateway int
	lasts         time.Duration
}

type fault struct {
	name   string
	inject func(strike)
}

var faults = []fault{
	{"crash", func(s strike) { s.change(func() { s.slots[s.slot].crash(false) }) }},
	{"lost machine", func(s strike) { s.change(func() { s.slots[s.slot].crash(true) }) }},
	{"crash of all", func(s strike) {
		s.change(func() {
			for _, p := range s.slots {
				p.crash(false)
			}
		})
	}},
	{"pause", func(s strike) {
		p := s.victim()
		s.during(func(n int) { p.paused, p.pauses = p.paused+n, p.pauses+1 })
	}},
	{"worker cut from the store", func(s strike) {
		p := s.victim()
		s.during(func(n int) { p.cutOff += n })
	}},
	{"gateway cut from the store", func(s strike) { s.during(func(n int) { s.clients[s.gateway].cutOff += n }) }},
	{"partition", func(s strike) { s.part(s.worker(s.slot + 1)) }},
	{"isolation", func(s strike) {
		s.part(s.worker(s.slot+1), s.worker(s.slot+2), s.clients[0].process, s.clients[1].process)
	}},
	{"reset links", func(s strike) {
		s.locked(func() {
			s.resetStreams()
			s.streams, s.resetStreams = context.WithCancel(context.Background())
		})
	}},
	{"lost, late and doubled requests", func(s strike) { s.during(func(n int) { s.unsteady += n }) }},
	{"store away", func(s strike) { s.during(func(n int) { s.away += n }) }},
	{"store full", func(s strike) { s.during(func(n int) { s.full += n }) }},
	{"store refuses writes", func(s strike) { s.during(func(n int) { s.refusing += n }) }},
	{"store at its limit, with late copies", func(s strike) { s.flicker(&s.full) }},
	{"store refuses writes now and then, with late copies", func(s strike) { s.flicker(&s.refusing) }},
	{"deposed owner", strike.depose},
	{"owner replaced before it hears of its commit", strike.replaceUnheard},
	{"deploy", strike.deploy},
	{"mirror away", func(s strike) { s.during(func(n int) { s.sinkAway += n }) }},
	{"mirror restored from a dump", strike.restoreMirror},
	{"mirror paused", strike.steerMirror},
	{"type paused", strike.pauseType},
}

// injectFaults returns when the storm is over, and all its faults and their rushes have ended.
// Each comes at least once. One seed in four also has a rollback.
func (w *world) injectFaults(random *rand.Rand) {
	var striking sync.WaitGroup
	defer striking.Wait()
	add := func(f fault, at time.Duration) {
		s := strike{w, random.IntN(workers), random.IntN(gateways), between(random, 200*time.Millisecond, 2*leaseTTL)}
		w.plan("%s at %v for %v, worker %d, gateway %d", f.name, at, s.lasts, s.slot, s.gateway)
		// The other scenes seldom have several calls under way at the very moment of a fault.
		rush := w.newScene(script{name: "rush", play: (*scene).rush})
		striking.Go(func() {
			if w.sleep(at - rushAhead) {
				rush.play()
			}
		})
		striking.Go(func() {
			if w.sleep(at) {
				w.log.Info("fault: "+f.name, "worker", s.victim().name, "lasts", s.lasts)
				w.locked(func() { w.result.Counts["fault: "+f.name]++ })
				f.inject(s)
			}
		})
	}
	for _, f := range faults {
		add(f, between(random, 0, stormTime))
	}
	for range random.IntN(len(faults) / 2) {
		add(oneOf(random, faults...), between(random, 0, stormTime))
	}
	if w.hasRollback() {
		add(fault{"rollback", strike.rollBack}, between(random, 0, stormTime/2))
	}
}

func (w *world) hasRollback() bool { return w.Seed%4 == 3 }

func (w *world) worker(slot int) (p *process) {
	w.locked(func() { p = w.slots[slot%workers] })
	return p
}

func (s strike) victim() *process { return s.worker(s.slot) }

// change changes the weather, and wakes those that wait for that.
func (w *world) change(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
	close(w.changed)
	w.changed = make(chan struct{})
}

// pass waits until open holds under the lock. It reports false if ctx ends first.
func (w *world) pass(ctx context.Context, open func() bool) bool {
	for {
		w.mu.Lock()
		passes, changed := open(), w.changed
		w.mu.Unlock()
		if passes {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// during adds one to some counts, and takes it off again when the fault ends.
func (s strike) during(count func(n int)) {
	s.change(func() { count(1) })
	s.sleep(s.lasts)
	s.change(func() { count(-1) })
}

// flicker has a refusal come and go while requests are doubled, so that a copy of a refused commit can land.
func (s strike) flicker(refusal *int) {
	s.change(func() { s.unsteady++ })
	defer s.change(func() { s.unsteady-- })
	for range 4 {
		s.lasts = s.roll(time.Millisecond, time.Second)
		s.during(func(n int) { *refusal += n })
		s.sleep(s.roll(100*time.Millisecond, 400*time.Millisecond))
	}
}

// crash is called under the lock.
func (p *process) crash(silent bool) {
	if !p.dead() {
		p.silent = silent
		p.kill()
	}
}

func (s strike) part(others ...*process) {
	p := s.victim()
	s.during(func(n int) {
		for _, other := range others {
			s.parted[[2]*process{p, other}] += n
			s.parted[[2]*process{other, p}] += n
		}
	})
}

// depose marks a worker down, while neither it nor one gateway hears of changes to the view.
// Both go on as before, so only the fence stands between two owners.
func (s strike) depose() {
	p, deaf := s.victim(), s.clients[s.gateway]
	s.running.Go(func() { s.markDown(p) })
	s.during(func(n int) { p.deaf, deaf.deaf = p.deaf+n, deaf.deaf+n })
}

// replaceUnheard loses the answers to a worker's commits, and marks it down while their callers still wait.
// One gateway is not told, so it keeps its link, and hears what the worker makes of that.
func (s strike) replaceUnheard() {
	p, deaf := s.victim(), s.clients[s.gateway]
	s.running.Go(func() {
		s.sleep(callTimeout / 10)
		s.markDown(p)
	})
	s.lasts = callTimeout / 2
	s.during(func(n int) { p.unheard, deaf.deaf = p.unheard+n, deaf.deaf+n })
}

// markDown does as an operator would, through the gateway that the fault spares.
func (s strike) markDown(p *process) {
	watcher := s.clients[(s.gateway+1)%gateways].Watcher()
	ctx, cancel := context.WithTimeout(s.life, callTimeout)
	defer cancel()
	for _, m := range watcher.View().Live() {
		if m.Name == p.name {
			_ = watcher.Amend(ctx, m.UID, func(to *record.Standing) { to.Status = record.Down }) // another fault may be in the way
		}
	}
}

// deploy stops each worker in turn, in good order. Their successors have a higher version, and may have other indexes.
func (s strike) deploy() {
	s.locked(func() { s.version, s.code = s.version+1, s.dice.IntN(len(codes)) })
	for slot := range workers {
		p := s.worker(slot)
		p.stop()
		<-p.alive.Done()
		s.sleep(s.lasts / 2)
	}
}

// rollBack loses what the store has taken lately, as a failover to a replica that lags does.
func (s strike) rollBack() {
	var restore, restoreRegister func()
	var clock int
	heads := map[address]*run{}
	var fences map[record.ShardKey]record.Fence
	s.locked(func() {
		restore, fences, clock = s.data.Checkpoint(), maps.Clone(s.fences), s.clock
		restoreRegister = s.checkpointRegister()
		for at, e := range s.entities {
			heads[at] = e.head
		}
	})
	s.sleep(s.lasts / 2)
	s.change(func() {
		restore()
		restoreRegister()
		s.fences, s.rolledBack = fences, true
		for at, e := range s.entities {
			s.setHead(e, heads[at])
		}
		s.rollBackAccounts(clock)
		s.rollBackSecrets()
		for _, sc := range s.scenes {
			if sc.begun {
				sc.forsake()
			}
		}
		s.away++
	})
	s.sleep(100 * time.Millisecond)
	s.change(func() { s.away-- })
}
