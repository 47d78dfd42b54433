package sim

import (
	"bytes"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// overdraft is how far a balance may fall below zero. All begin at zero, and so add up to that.
const overdraft = 100

// openWallets makes entities exist, since a transaction fails at the view of an absent one.
func (s *scene) openWallets(wallets ...address) []address {
	for _, at := range wallets {
		first := s.job(viaKey, at)
		s.tasks.Go(func() { s.call(first) })
	}
	s.tasks.Wait()
	return wallets
}

func (s *scene) shuffled(wallets []address) []address {
	wallets = slices.Clone(wallets)
	s.random.Shuffle(len(wallets), func(a, b int) { wallets[a], wallets[b] = wallets[b], wallets[a] })
	return wallets
}

// transfer has the first wallet pay each of the others. One may come twice.
func (s *scene) transfer(v via, wallets ...address) *transaction {
	t := s.transaction(v)
	payer := t.command(wallets[0])
	for _, at := range wallets[1:] {
		amount := 1 + s.random.IntN(overdraft/3)
		t.command(at).amount, payer.amount = amount, payer.amount-amount
	}
	return t
}

// survey views some wallets. Those of a total are all between which money moves.
func (s *scene) survey(total bool, wallets ...address) *transaction {
	t := s.transaction(viaCall)
	t.total = total
	for _, at := range wallets {
		t.view(at)
	}
	return t
}

// anyTransfer is between two or more of some wallets, in any order. It may also view others, and have effects at a sink.
func (s *scene) anyTransfer(v via, wallets []address, sink address) *transaction {
	wallets = s.shuffled(wallets)
	n := oneOf(s.random, 2, 2, 2, 3, 4)
	parties, others := wallets[:n:n], wallets[n:]
	if s.random.IntN(6) == 0 {
		parties = append(parties, parties[0])
	}
	t := s.transfer(v, parties...)
	odd := oneOf(s.random, t.steps...).job
	odd.does = oneOf(s.random, succeeds, succeeds, succeeds, succeeds, succeeds, rejects, wavers, stumbles, fails)
	if v == viaKey && odd.does == fails {
		odd.does = wavers // it would be sent for ever
	}
	s.addEffect(oneOf(s.random, t.steps...).job, sink)
	for _, at := range others[:s.random.IntN(len(others)+1)] {
		t.view(at)
	}
	return t
}

// addEffect may give a step a timer, a send or a cancel. A send takes its name from an earlier one, which that cancels.
func (s *scene) addEffect(j *job, sink address) {
	if j.to == theSingleton {
		return
	}
	switch s.random.IntN(8) {
	case 0:
		j.then(viaTimer, j.to, after(oneOf(s.random, 0, time.Second)))
	case 1:
		j.then(oneOf(s.random, viaSend, viaRequest), sink)
	case 2:
		j.then(viaSend, sink, named("reminder"), after(oneOf(s.random, 300*time.Millisecond, 2*time.Second)))
	case 3:
		j.cancelsSends = []string{"reminder"}
	case 4:
		j.passivates = true
	}
}

// transfers has several callers move money among a few wallets, beside surveys and single calls.
func (s *scene) transfers() {
	wallets, sink := s.openWallets(s.any(nodes), s.any(nodes), s.any(relays), s.any(relays), theSingleton), s.any(relays)
	const rounds = 8
	var callers [4][rounds]func()
	for c := range callers {
		for n := range rounds {
			callers[c][n] = s.anyVisit(wallets, sink)
		}
	}
	// The callers of a round begin together, so that they meet.
	for n := range rounds {
		for c := range callers {
			s.tasks.Go(callers[c][n])
		}
		s.dawdle(1500 * time.Millisecond)
		if n%2 == 1 {
			s.tasks.Wait()
		}
	}
}

// anyVisit returns what one caller does with some wallets.
func (s *scene) anyVisit(wallets []address, sink address) func() {
	var visit func()
	switch choice, some := s.random.IntN(8), s.shuffled(wallets); {
	case choice < 3:
		t := s.anyTransfer(viaCall, wallets, sink)
		visit = func() { s.transact(t) }
	case choice < 5:
		t := s.anyTransfer(viaKey, wallets, sink)
		visit = func() { s.transactTwice(t) }
	case choice < 6:
		look, t := s.survey(false, some[:2]...), s.transfer(oneOf(s.random, viaCall, viaKey), some[:2]...)
		visit = func() { s.transactIfUnchanged(look, t) }
	case choice < 7:
		// What it writes depends on what it only reads.
		t := s.survey(false, some[1:]...)
		t.command(some[0])
		visit = func() { s.transact(t) }
	default:
		j := s.job(viaCall, some[0])
		visit = func() { s.call(j) }
	}
	single, total := oneOf(s.random, wallets...), s.survey(true, s.shuffled(wallets)...)
	surveys := s.random.IntN(3) == 0
	return func() {
		visit()
		if surveys {
			s.transact(total)
		} else {
			s.read(single)
		}
	}
}

// transactTwice sends two copies of a keyed transaction at once.
func (s *scene) transactTwice(t *transaction) {
	copied := make(chan call.Reply, 1)
	go func() { copied <- s.transact(t) }()
	first, second := s.transact(t), <-copied
	s.locked(func() {
		if s.life.Err() == nil && (first.Code() != second.Code() || !bytes.Equal(first.Body, second.Body) || first.Err != nil && first.Err.Error() != second.Err.Error()) {
			t.blame(KeyedOnce, "has had two answers: %v %s and %v %s", first.Err, first.Body, second.Err, second.Body)
		}
	})
}

// transactIfUnchanged gives each step of a transaction the version that the same step of a survey has seen.
func (s *scene) transactIfUnchanged(look, t *transaction) {
	reply := s.transact(look)
	if reply.Err != nil || s.life.Err() != nil {
		return
	}
	s.locked(func() {
		for i, result := range decode[call.Results](reply.Body).Results {
			t.steps[i].ifMatch, t.steps[i].matches = result.Version, s.runs[decode[int](result.Result)]
		}
	})
	s.transact(t)
}

// orders has wallets start transfers in their own turns. Most ask for a reply.
func (s *scene) orders() {
	wallets, sink := s.openWallets(s.any(nodes), s.any(nodes), s.any(relays), s.any(relays)), s.any(relays)
	for range 4 {
		root := s.job(viaKey, oneOf(s.random, wallets...))
		for range 2 {
			root.start(s.anyTransfer(viaOrder, wallets, sink), s.random.IntN(4) > 0)
		}
		s.call(root)
		s.transact(s.survey(true, wallets...))
		s.dawdle(2 * time.Second)
	}
}

// deadlock has a handler of a transaction's last entity call the first, which is held by then.
func (s *scene) deadlock() {
	const lead, within = 50 * time.Millisecond, 1500 * time.Millisecond
	wallets := s.openWallets(s.any(nodes), s.any(relays))
	for range 3 {
		t, asker := s.transfer(viaKey, wallets...), s.job(viaKey, wallets[1])
		t.steps[0].job.takes = 2 * lead
		asker.then(viaAsk, wallets[0])
		began := time.Now()
		s.tasks.Go(func() { s.transact(t) })
		s.sleep(lead)
		s.call(asker)
		s.tasks.Wait()
		s.locked(func() {
			if took := time.Since(began); s.calm && took > within {
				t.blame(Progress, "and a handler's call have waited for each other for %v", took)
			}
		})
		s.dawdle(time.Second)
	}
}

// mergers deletes a wallet that has a timer in a transaction, which may make it anew and may be rejected.
func (s *scene) mergers() {
	for range 3 {
		wallets := s.shuffled([]address{s.any(nodes), s.any(relays)})
		first, t := s.job(viaKey, wallets[0]), s.transaction(oneOf(s.random, viaCall, viaKey))
		first.then(viaTimer, first.to, after(2*time.Second))
		t.delete(wallets[0])
		if s.random.IntN(2) == 0 {
			t.command(wallets[0]).then(viaTimer, wallets[0], after(time.Second))
		}
		t.command(wallets[1]).does = oneOf(s.random, succeeds, succeeds, rejects)
		s.call(first)
		s.dawdle(time.Second)
		s.transact(t)
		s.read(wallets[0])
	}
}

// jointPostings posts to accounts in transactions, which so have rows, hooks and index entries. Some of the accounts are new.
func (s *scene) jointPostings() {
	old, wallet := []*account{s.newAccount(s.any(accounts)), s.newAccount(s.any(accounts))}, s.any(relays)
	for range 6 {
		t := s.transaction(viaKey)
		t.post(s.posting(oneOf(s.random, old...), oneOf(s.random, keeps, keeps, clears)))
		second := oneOf(s.random, old...)
		if s.random.IntN(3) == 0 {
			second = s.newAccount(s.any(accounts))
		}
		t.post(s.posting(second, oneOf(s.random, keeps, keeps, keeps, refuses)))
		if s.random.IntN(2) == 0 {
			t.command(wallet)
		}
		s.transactTwice(t)
		s.audit(second)
		s.dawdle(time.Second)
	}
}

// longHolds has the last steps take their time, so that faults find entities held. One
// kind of intent makes an account, and the other cancels a send that falls due soon after the decision.
func (s *scene) longHolds() {
	const hold = time.Second
	sink := s.any(relays)
	for range 10 {
		opening, cancelling := s.transaction(viaCall), s.transaction(viaCall)
		for range 2 {
			opening.post(s.posting(s.newAccount(s.any(accounts)), keeps))
		}
		opening.command(s.any(relays)).takes = 3 * hold / 2
		set := s.job(viaCall, s.any(nodes))
		set.then(viaSend, sink, named("reminder"), after(hold+hold/5))
		cancelling.command(set.to).cancelsSends = []string{"reminder"}
		cancelling.command(s.any(relays)).takes = hold
		s.tasks.Go(func() { s.transact(opening) })
		s.tasks.Go(func() {
			s.call(set)
			s.transact(cancelling)
		})
		s.sleep(hold)
	}
}

// rushTransfers is a rush's part for transactions.
func (s *scene) rushTransfers() {
	wallets := []address{s.any(nodes), s.any(relays)}
	first, second := s.transfer(oneOf(s.random, viaCall, viaKey), wallets...), s.transfer(viaCall, s.shuffled(wallets)...)
	if s.random.IntN(2) == 0 {
		first.post(s.posting(s.newAccount(s.any(accounts)), keeps))
	}
	first.steps[0].job.does = oneOf(s.random, succeeds, succeeds, succeeds, wavers)
	second.steps[0].job.then(viaSend, wallets[1], named("reminder"), after(500*time.Millisecond))
	third := s.transfer(viaCall, second.steps[0].at, second.steps[1].at)
	third.steps[0].job.cancelsSends = []string{"reminder"}
	s.tasks.Go(func() { s.transact(first) })
	s.tasks.Go(func() {
		s.transact(second)
		s.transact(third)
	})
}

// transact sends a transaction: once if it has no key, and otherwise until it is answered. It judges the answer.
func (s *scene) transact(t *transaction) (reply call.Reply) {
	// An SDK's call has a key of the runtime's own, and one from outside has none.
	req := call.Request{Transaction: new(call.Transaction), External: t.external}
	s.locked(func() {
		t.begin()
		for _, step := range t.steps {
			req.Transaction.Steps = append(req.Transaction.Steps, step.encode())
		}
	})
	answered := true
	if t.via == viaKey {
		req.Key.Value = t.name
		reply, answered = s.insist(t.steps[0].at, req)
	} else {
		reply = s.attempt(t.steps[0].at, req)
	}
	if answered {
		s.locked(func() { t.answered(reply) })
	}
	return reply
}

func (p *step) encode() call.Step {
	encoded := call.Step{Type: p.at.typ, ID: p.at.id, IfMatch: p.ifMatch}
	if p.at == theSingleton {
		encoded.Type, encoded.Singleton = "", p.at.typ
	}
	switch {
	case p.posting != nil:
		encoded.Method, encoded.Input = "post", record.Line(p.posting.order)
	case p.job == nil:
		encoded.Method = call.ViewMethod
	case p.job.via == viaRemoval:
		encoded.Method = call.DeleteMethod
	default:
		encoded.Method, encoded.Input = "do", record.Line(p.job.input())
	}
	return encoded
}
