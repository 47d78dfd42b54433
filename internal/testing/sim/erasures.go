package sim

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// market is a scene's customers and shops.
type market struct {
	*scene
	clientele []*customer
	shops     []address
	// written has all its notes. The script's goroutine makes them before any is called.
	written []*note
}

// erasures has a few customers live and be erased, again and again, while they deal with shops, a pool and each other.
func (s *scene) erasures() {
	m := &market{scene: s, shops: []address{s.any(shops), s.any(shops)}}
	for _, forced := range []bool{false, true, s.random.IntN(2) == 0} {
		c := &customer{address: s.any(customers), scene: s, forced: forced}
		c.shard = s.store.ShardKey(customers, record.ShardOf(c.id, s.limits.Shards))
		s.locked(func() { s.customers[c.address] = c })
		m.clientele = append(m.clientele, c)
	}
	var stories []func()
	var returns []*note
	for _, c := range m.clientele {
		lives := []func(){m.story(c), m.story(c)}
		stories = append(stories, func() {
			for _, live := range lives {
				live()
			}
		})
		returns = append(returns, m.note(viaKey, address{}, c.address))
	}
	for _, shop := range m.shops {
		stories = append(stories, m.trade(shop))
	}
	var telling sync.WaitGroup
	for _, story := range append(stories, m.retryLetters) {
		telling.Go(story)
	}
	telling.Wait()

	// What is far off ends only by an erasure. This last one must end after a rollback too.
	m.awaitEnds(func(n *note) bool { return n.delay < time.Hour })
	for i, c := range m.clientele {
		telling.Go(func() {
			m.erase(s.world.life, c)
			m.deliver(returns[i])
		})
	}
	telling.Wait()
	m.awaitEnds(func(*note) bool { return true })
}

func (m *market) awaitEnds(which func(*note) bool) {
	for g, missing := range map[Guarantee]func(*note) string{ErasureSpares: (*note).lost, OneReply: (*note).unanswered} {
		m.await(m.life, g, func() string {
			if i := slices.IndexFunc(m.written, func(n *note) bool { return which(n) && missing(n) != "" }); i >= 0 {
				return missing(m.written[i])
			}
			return ""
		})
	}
}

func (m *market) note(v via, from, to address) *note {
	n := &note{scene: m.scene, via: v, from: from, to: to}
	m.locked(func() {
		n.number, m.notes = len(m.notes), append(m.notes, n)
		if c := m.customers[to]; c != nil && v != viaReply {
			n.secret = m.newSecret(c)
		}
	})
	m.written = append(m.written, n)
	if v == viaRequest || v == viaOrder {
		n.reply = m.note(viaReply, from, from)
		n.reply.request = n
	}
	return n
}

// then adds an effect to a note, and returns that.
func (m *market) then(n *note, v via, to address) *note {
	child := m.note(v, n.to, to)
	n.children = append(n.children, child)
	return child
}

// far is a delay that only an erasure ends. A rollback could undo that.
func (m *market) far() time.Duration {
	if m.hasRollback() {
		return 10 * time.Second
	}
	return time.Hour
}

// deal adds a send, a request or a transaction to a note.
func (m *market) deal(root *note) {
	others := slices.Clone(m.shops)
	for _, c := range m.clientele {
		others = append(others, c.address, c.address)
	}
	m.random.Shuffle(len(others), func(a, b int) { others[a], others[b] = others[b], others[a] })
	others = slices.Compact(slices.DeleteFunc(others, func(at address) bool { return at == root.to }))

	var n *note
	switch v := oneOf(m.random, viaSend, viaSend, viaRequest, viaRequest, viaOrder); {
	case v == viaOrder:
		n = m.then(root, v, address{})
		n.steps = []*note{m.note(viaStep, root.to, others[0]), m.note(viaStep, root.to, others[1])}
		n.steps[0].order, n.steps[1].order = n, n
	case root.to.typ == customers && m.random.IntN(4) == 0:
		n = m.then(root, v, thePool)
	default:
		n = m.then(root, v, others[0])
	}
	last := n.parts()[len(n.parts())-1]
	last.does = oneOf(m.random, succeeds, succeeds, succeeds, rejects, fails)
	last.takes = oneOf(m.random, 0, 0, 100*time.Millisecond)
	n.delay = oneOf(m.random, 0, 0, 0, between(m.random, 0, 2*time.Second))
	// An erasure without force would wait for it.
	sender := slices.IndexFunc(m.clientele, func(c *customer) bool { return c.address == root.to })
	if m.random.IntN(5) == 0 && (sender < 0 && last.to.typ == customers || sender >= 0 && m.clientele[sender].forced) {
		n.delay = m.far()
	}
}

// trade returns a shop's story.
func (m *market) trade(shop address) func() {
	var roots []*note
	for range 8 {
		root := m.note(viaKey, address{}, shop)
		m.deal(root)
		m.deal(root)
		roots = append(roots, root)
	}
	return func() {
		for _, root := range roots {
			m.deliver(root)
			m.sleep(m.roll(0, time.Second))
		}
	}
}

// story returns that of one life of a customer, up to the repeats of its calls after its erasure.
func (m *market) story(c *customer) func() {
	first, second := m.note(viaKey, address{}, c.address), m.note(viaKey, address{}, c.address)
	m.then(first, viaTicks, c.address).delay = 700 * time.Millisecond
	m.then(first, viaTimer, c.address).does = rejects
	m.then(first, viaTimer, c.address).delay = m.far()
	m.then(second, viaSend, c.address).delay = oneOf(m.random, 0, m.far())
	for _, root := range []*note{first, first, second, second} {
		m.deal(root)
	}
	async := m.note(viaAsync, c.address, c.address)
	async.does, async.delay = oneOf(m.random, succeeds, succeeds, rejects, fails), oneOf(m.random, 0, 0, m.far())
	end, lasts := m.ending(c), oneOf(m.random, 0, between(m.random, 0, 2*time.Second))
	return func() {
		began := time.Now()
		m.deliver(first)
		accepted := m.deliver(async)
		m.deliver(second)
		m.sleep(lasts)
		var before int
		m.locked(func() { before = c.ended })
		end()
		m.await(m.life, ErasuresEnd, func() string {
			if c.ended == before {
				return "no erasure of " + c.String() + " has ended"
			}
			return ""
		})
		if time.Since(began) > keyTTL/2 {
			return
		}
		m.checkErased(first, m.deliver(first))
		if accepted.Err == nil && accepted.Body != nil {
			status, _ := m.insist(c.address, own(call.Status, decode[map[string]string](accepted.Body)["message_id"]))
			m.checkErased(async, status)
		}
	}
}

// ending returns what erases a customer: an operator, or its own handler for a call, an async command, a timer, a send or a request.
func (m *market) ending(c *customer) func() {
	var root, last *note
	switch v := oneOf(m.random, viaCall, viaCall, viaCall, viaKey, viaKey, viaAsync, viaTimer, viaSend, viaRequest); v {
	case viaCall:
		return func() { m.erase(m.life, c) }
	case viaKey, viaAsync:
		root = m.note(v, c.address, c.address)
		last = root
	case viaTimer:
		root = m.note(viaKey, address{}, c.address)
		last = m.then(root, v, c.address)
	default:
		root = m.note(viaKey, address{}, m.shops[0])
		last = m.then(root, v, c.address)
	}
	last.erases, last.forced = true, c.forced
	farewell := m.then(last, oneOf(m.random, viaSend, viaSend, viaRequest), m.shops[1])
	if farewell.delay = oneOf(m.random, 0, 50*time.Millisecond, time.Second); farewell.reply != nil {
		farewell.reply.droppable = true
	}
	return func() {
		m.deliver(root)
		var died bool
		m.await(m.life, ErasuresEnd, func() string {
			if died = last.dead; last.effects == 0 && !died {
				return last.String() + " has not erased its entity"
			}
			return ""
		})
		if died { // faults have failed every attempt
			m.erase(m.life, c)
		}
	}
}

// deliver calls a note under its key until it is answered.
func (m *market) deliver(n *note) call.Reply {
	req := call.Request{Kind: call.Command, Method: "take", Input: record.Line(memo{Note: n.number, Theirs: n.secret}), External: true, Key: call.Key{Value: n.name()}}
	if n.via == viaAsync {
		req.Async, req.Delay = true, n.delay
	}
	began, c, ended := time.Now(), (*customer)(nil), 0
	m.locked(func() {
		if c = m.customers[n.to]; c != nil {
			ended = c.ended
		}
	})
	reply, answered := m.insist(n.to, req)
	m.locked(func() {
		switch {
		case !answered || req.Async:
		case reply.Err != nil && reply.Err.Outcome() == call.NotApplied:
			n.bar("its caller was told " + reply.Code())
		case n.effects == 0:
			n.blame(NoEarlyAnswer, "is answered with %s, and has not committed", reply.Code())
		case n.erases && c.ended == ended && time.Since(began) < callTimeout*9/10:
			n.blame(ErasureRemoves, "is answered before its deadline, and its erasure has not ended")
		}
	})
	return reply
}

// checkErased judges the answer to a repeat of a call, or to a look at a status, from before an erasure.
func (m *market) checkErased(n *note, reply call.Reply) {
	m.locked(func() {
		if m.life.Err() == nil && reply.Code() != call.CodeErased {
			n.blame(ErasureRemoves, "is answered with %s %s after the erasure", reply.Code(), reply.Body)
		}
	})
}

// erase is an operator who asks until an erasure is acknowledged.
func (m *market) erase(ctx context.Context, c *customer) {
	for done := false; !done && ctx.Err() == nil; sleep(ctx, m.roll(0, 300*time.Millisecond)) {
		var before int
		m.locked(func() { before = c.ended })
		_, err := m.operator().Erase(ctx, admin.Target{Type: c.typ, ID: c.id}, c.forced)
		m.locked(func() {
			switch done = err == nil; {
			case done && c.ended == before:
				m.blame(ErasureRemoves, "an erasure of %v is acknowledged, and none has ended", c.address)
			case done:
				m.result.Counts["erasure: acknowledged to an operator"]++
			case time.Now().After(m.deadline):
				m.fail(ErasuresEnd, "the erasure of %v is still answered with %v", c.address, err)
			}
		})
	}
}

// retryLetters is an operator who retries those of the scene, whatever is being erased.
func (m *market) retryLetters() {
	for range 12 {
		m.sleep(m.roll(0, 1500*time.Millisecond))
		from := append(slices.Clone(m.shops), m.clientele[0].address, m.clientele[1].address, m.clientele[2].address)
		m.retryAll(from[m.roll(0, time.Duration(len(from)-1))])
	}
}
