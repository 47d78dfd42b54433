package entity

import (
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/room"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A busy entity cannot be evicted, and a turn decodes its state and input to many times their
// size. So an entity that is not small claims room twice: to stay in memory from its load until it
// is idle, and for each turn. It waits for either without a dispatcher's slot.
const (
	// Up to these sizes nothing is claimed, as the limits on calls and on handlers are enough.
	smallEntity = 1 << 10
	smallTurn   = 16 << 10

	// stopDepth is the room.Lane's depth for stop hooks. A handler of any depth may be waiting behind one.
	stopDepth = -1
	// aheadDepth is that for a turn which has no room at its own, and is ahead of a handler's call. Nothing waits for it.
	aheadDepth = -2
)

var (
	errNoMemory = call.Errorf(call.CodeBusy, "the entity's worker is working on as many large states and inputs as its memory limit allows; slow down and try again")
	errTooSlow  = call.Errorf(call.CodeBusy, "the entity is large, and has more calls waiting than it can handle by this one's deadline; slow down and try again")
	errMailbox  = call.Errorf(call.CodeBusy, "the calls that wait for the entity have its share of the worker's memory for inputs; slow down and try again")
)

// claims is what a busy entity has of the worker's budgets. The shard's lock guards it.
type claims struct {
	stay, turn *room.Claim
	turnDepth  int // of turn's lane
	// awaited is the one of those that the entity waits for, or nil. patience runs meanwhile.
	awaited  *room.Claim
	patience *time.Timer
	// took is how long its last large turn ran.
	took time.Duration
}

// The functions below are called under the shard's lock, unless they take it.

// roomToStay reports whether an entity whose size a load has told may be kept.
// Otherwise that load is let go, and another is made once there is room.
func (s *Shard) roomToStay(e *entity, bytes int) bool {
	if e.claims != nil {
		return e.claims.awaited == nil
	} else if bytes <= smallEntity {
		return true
	}
	claim, now := s.rt.loaded.Ask(s.laneOf(e.mailbox...), bytes, func(c *room.Claim) {
		s.granted(e, c, func() {
			s.fetch(e, telemetry.Span{})
			s.watchLoad(e)
		})
	})
	e.claims = &claims{stay: claim}
	if !now {
		s.await(e, claim)
	}
	return now
}

// watchLoad gives up an entity that has its room if Redis fails to load it. The
// shards of one master that is away could otherwise hold the room of all.
func (s *Shard) watchLoad(e *entity) {
	time.AfterFunc(s.rt.limits.CallTimeout/10, func() {
		var refused []*message
		s.mu.Lock()
		switch {
		case e.loaded || s.entities[e.id] != e:
		case refusal(s.journal.Admit()) == errStalled:
			refused = s.drop(e)
		default:
			s.watchLoad(e)
		}
		s.mu.Unlock()
		refuseAll(refused, errStalled)
	})
}

// roomForTurn reports whether the first message of the mailbox may run. Otherwise the entity gets a task once it may.
//
// A message must not hold the room of a depth beyond its own, since its handler's calls wait for that.
func (s *Shard) roomForTurn(e *entity) bool {
	if c := e.claims; c != nil && c.awaited != nil {
		return false
	}
	now := s.claimTurn(e)
	if c := e.claims; c != nil {
		c.stay.Surface(len(e.mailbox[0].env.Chain))
	}
	return now
}

func (s *Shard) claimTurn(e *entity) bool {
	first := e.mailbox[0].env
	bytes, depth := len(e.State)+first.InputBytes(), len(first.Chain)
	if c := e.claims; c != nil && c.turn != nil {
		if bytes <= c.turn.Bytes() && c.turnDepth <= depth {
			return true
		}
		e.releaseTurn() // the message that it was for has gone
	}
	if bytes <= smallTurn {
		return true
	}
	if e.claims == nil {
		e.claims = new(claims)
	}
	c, lane := e.claims, s.laneOf(e.mailbox...)
	ask := func(depth int) (now bool) {
		e.releaseTurn()
		c.turnDepth = depth
		c.turn, now = s.rt.turns.Ask(room.Lane{Owner: lane.Owner, Depth: depth, Background: lane.Background}, bytes, func(c *room.Claim) {
			// It has been through the dispatcher's queue, and others wait for what it now holds.
			s.granted(e, c, func() { s.typ.Dispatcher.Expedite(e) })
		})
		return now
	}
	switch {
	case ask(depth):
		return true
	case lane.Depth == depth:
		s.await(e, c.turn)
		return false
	case ask(aheadDepth):
		return true
	}
	// The handler that waits may hold what the first message needs, so its call goes ahead.
	e.releaseTurn()
	at := slices.IndexFunc(e.mailbox, func(m *message) bool { return len(m.env.Chain) == lane.Depth })
	deepest := e.mailbox[at]
	e.mailbox = slices.Insert(slices.Delete(e.mailbox, at, at+1), 0, deepest)
	return s.claimTurn(e)
}

// hasten takes an entity that waits for room, and a message that is about to join its mailbox.
func (s *Shard) hasten(e *entity, m *message) {
	if c := e.claims; c.awaited == c.turn && len(m.env.Chain) > c.turnDepth {
		e.releaseTurn()
		s.typ.Dispatcher.Resubmit(e) // to claim anew
	} else {
		c.awaited.Hasten(s.laneOf(m))
	}
}

// laneOf goes by the most urgent of an entity's messages, since that waits behind the others.
func (s *Shard) laneOf(messages ...*message) room.Lane {
	lane := room.Lane{Owner: s.typ.Name, Background: true}
	for _, m := range messages {
		lane.Depth, lane.Background = max(lane.Depth, len(m.env.Chain)), lane.Background && m.durable()
	}
	return lane
}

// await refuses the calls that wait for a claim for a tenth of the call timeout. A handler's
// call gets half of it, as its refusal fails a turn. Timers and sends keep their place.
func (s *Shard) await(e *entity, claim *room.Claim) {
	c, patience := e.claims, s.rt.limits.CallTimeout/10
	c.awaited = claim
	c.patience = time.AfterFunc(patience, func() {
		var refused []*message
		s.mu.Lock()
		if c.awaited == claim {
			now := s.rt.now()
			refused = e.takeCalls(func(m *message) bool {
				waited := now - m.arrived
				return waited >= 5*patience || waited >= patience && len(m.env.Chain) == 0
			})
			switch {
			case len(e.mailbox) > 0:
				c.patience.Reset(patience / 2)
			case e.loaded:
				e.queued = false
				s.betweenTurns(e)
			default:
				s.drop(e)
			}
		}
		s.mu.Unlock()
		refuseAll(refused, errNoMemory)
	})
}

// granted goes on with an entity, if it still waits for the claim. It takes the lock.
func (s *Shard) granted(e *entity, claim *room.Claim, goOn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := e.claims; c != nil && c.awaited == claim {
		c.stopWaiting()
		goOn()
	}
}

// afterLargeTurn gives back the turn's room. It also refuses the calls that would reach their
// deadlines in the mailbox, going by the faster of the last two turns. It takes the lock.
func (s *Shard) afterLargeTurn(e *entity, done *message) {
	var refused []*message
	s.mu.Lock()
	if c := e.claims; c != nil {
		now := time.Now()
		pace, ahead := min(c.took, now.Sub(done.began)), time.Duration(0)
		c.took = now.Sub(done.began)
		e.releaseTurn()
		refused = e.takeCalls(func(m *message) bool {
			if m.env.Method != done.env.Method {
				return false // its pace is not known
			}
			// The margin is for turns that get slower, so that a refusal comes early.
			late := ahead > 0 && ahead+pace > m.env.Deadline.Sub(now)/4*3
			if !late {
				ahead += pace
			}
			return late
		})
	}
	s.mu.Unlock()
	refuseAll(refused, errTooSlow)
}

// takeCalls takes some messages, but no timer or send, out of the mailbox for the caller to refuse.
func (e *entity) takeCalls(which func(*message) bool) (taken []*message) {
	e.mailbox = slices.DeleteFunc(e.mailbox, func(m *message) bool {
		if m.durable() || !which(m) {
			return false
		}
		m.stage, taken = answered, append(taken, m)
		return true
	})
	return taken
}

func (c *claims) stopWaiting() {
	if c.awaited != nil {
		c.patience.Stop()
		c.awaited = nil
	}
}

func (e *entity) releaseTurn() {
	if c := e.claims; c != nil && c.turn != nil {
		c.stopWaiting()
		c.turn.Release()
		c.turn = nil
	}
}

// releaseClaims takes an entity that is idle or gone.
func (e *entity) releaseClaims() {
	if c := e.claims; c != nil {
		c.stopWaiting()
		c.turn.Release()
		c.stay.Release()
		e.claims = nil
	}
}

// roomToStop claims room for a stop hook. granted is nil if the hook need not wait, and otherwise is closed
// when it may run. Until release, the state holds back the type's loads, or they could outrun the hooks.
func (s *Shard) roomToStop(state []byte) (granted <-chan struct{}, release func()) {
	if len(state) <= smallTurn {
		return nil, func() {}
	}
	repay, ready := s.rt.loaded.Owe(s.typ.Name, len(state)), make(chan struct{})
	claim, now := s.rt.turns.Ask(room.Lane{Owner: s.typ.Name, Depth: stopDepth}, len(state), func(*room.Claim) { close(ready) })
	if !now {
		granted = ready
	}
	return granted, func() {
		claim.Release()
		repay()
	}
}
