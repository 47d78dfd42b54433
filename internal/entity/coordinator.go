package entity

import (
	"context"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/entity/txn"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage/commit"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// longestWord is the deadline of one try to tell a holder, or to ask a coordinator.
	longestWord = time.Second
	// A decision is told again after a pause between these.
	firstTellPause, lastTellPause = 5 * time.Millisecond, 250 * time.Millisecond
)

var (
	// errGivenUp is no caller's answer before its deadline, as the coordinator makes another attempt.
	errGivenUp  = call.Resendf("the transaction made way for calls that waited for its entities; try again")
	errUnderWay = call.Errorf(call.CodeUnavailable, "an earlier delivery of the transaction is still under way")
	errNoVote   = call.Resendf("the step's worker did not answer, so the transaction is undone; try again")
	// errNoVoteToSender has the sender take a stored transaction for a suspect, since the step may have ended its worker.
	errNoVoteToSender = call.Errorf(call.CodeOutcomeUnknown, "the step's worker did not answer")
	errUnindexed      = call.Errorf(call.CodeOutcomeUnknown,
		"the transaction has committed, but one of its entities has not confirmed that its indexes show that; repeat it only under the same idempotency key")
)

// gather takes a transaction whose record, if it has one, has been read. The message waits
// outside its mailbox until the other entities are held. The caller holds the lock.
func (s *Shard) gather(m *message) *call.Error {
	if s.refuses(m) {
		return errMoved
	} else if err := s.admit(m.env.ID); err != nil {
		return err
	}
	if m.durable() {
		if s.ledger.underWay[m.record] != nil {
			return errUnderWay
		}
		s.ledger.underWay[m.record] = m
	}
	s.hold(m)
	s.rt.errands.run(func() { s.coordinate(m) })
	return nil
}

// coordinate makes an attempt, up to the turn of its last entity.
func (s *Shard) coordinate(m *message) {
	x, parts := m.txn, m.env.Transaction.Parts
	goesOn := !s.isAnswered(m)
	lags := false
	if goesOn {
		x.failure = s.awaitLaggards(m)
		lags = x.failure.Err != nil
		goesOn = !lags && s.begin(m)
	}
	for n := 0; goesOn && n < len(parts)-1; n++ {
		goesOn = s.prepareHolder(m, n)
	}

	// Another copy may have got further, so a failure that is to be reported goes by the record too.
	answer := x.failure
	s.mu.Lock()
	mine := s.unhold(m)
	if mine && (answer.Err == nil || m.record != nil && !answer.Err.Resend && answer.Err != errNoVoteToSender && !lags) {
		if m.durable() {
			m.env.Deadline = time.Now().Add(s.rt.limits.CallTimeout)
			m.expiry.Reset(s.rt.limits.CallTimeout)
		}
		answer = call.Reply{Err: s.enqueue(m)}
	}
	s.mu.Unlock()
	if mine && answer.Err != nil {
		m.answer(answer)
	}
}

// isAnswered reports whether a message's record has an answer for it, which the last entity's turn then gives.
func (s *Shard) isAnswered(m *message) bool {
	if m.record == nil {
		return false
	} else if m.env.Key.Value != "" {
		m.txn.lasting = m.keyedID() // costly, so not under the lock
	}
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	_, found := m.record.Recall(now, &m.request)
	_, resting := m.request.Resting(now)
	return found || resting
}

// begin reports false for a message that has been given up.
func (s *Shard) begin(m *message) bool {
	x, env, now := m.txn, m.env, time.Now()
	steps := 0
	for _, part := range env.Transaction.Parts {
		steps += len(part.Steps)
	}
	x.results = make([]call.Result, steps)
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.stage != held {
		return false
	}
	// Each attempt gets twice the time of all before it, so a slow one ends however often it makes way.
	spent := 2 * env.Key.Age
	x.attempt = s.ledger.coordinator.Begin(now, s.newID(), env.ID, txn.Patience{
		ForHandlers: max(txn.AskEvery, spent), ForMessages: max(s.rt.limits.CallTimeout/5+env.Transaction.Timeout(), spent),
	})
	x.attempt.Next = env.Transaction.Parts[0].Member
	return true
}

// prepareHolder has the entity of one part run its steps, and reports whether the attempt goes on.
func (s *Shard) prepareHolder(m *message, n int) bool {
	x, part := m.txn, &m.env.Transaction.Parts[n]
	member, later := part.Member, m.env.Transaction.Parts[n+1:]
	reply := s.callMember(s.rt.life, member, s.prepareRequest(m, n))

	var tells []txn.Tell
	s.mu.Lock()
	c, err := &s.ledger.coordinator, reply.Err
	switch {
	case err == nil:
		for i, result := range reply.Vote.Results {
			x.results[part.Steps[i].Index] = result
		}
		tells, x.attempt.Next = c.Voted(x.attempt, member, reply.Vote), later[0].Member
		x.heldBytes += reply.Vote.Bytes
		if m.env.Key.Age == 0 && len(s.rt.laggards.among(later)) > 0 { // it has become one since this attempt began
			tells = append(tells, c.GiveUp(x.attempt)...)
		}
	case err.Code == call.CodeOutcomeUnknown && !err.Rejected && m.durable():
		tells, x.failure = c.Lost(x.attempt, member), call.Reply{Err: errNoVoteToSender}
	case err.Code == call.CodeOutcomeUnknown && !err.Rejected:
		tells, x.failure = c.Lost(x.attempt, member), call.Reply{Err: errNoVote.At(part.Steps[0].Index)}
	default:
		reply.Err = err.At(part.Steps[0].Index)
		tells, x.failure = c.GiveUp(x.attempt), reply
	}
	goesOn := c.Open(x.attempt)
	if !goesOn && x.failure.Err == nil {
		x.failure.Err = errGivenUp
	}
	s.mu.Unlock()
	s.tell(tells, m.serve.Context())
	return goesOn
}

func (s *Shard) prepareRequest(m *message, n int) *call.Request {
	env := m.env
	parts := env.Transaction.Parts[:n+1]
	if n > 0 {
		parts = slices.Clone(parts)
		for i := range n {
			parts[i].Steps = nil
		}
	}
	req := &call.Request{
		Kind: call.Prepare, External: env.External, Caller: env.Caller, Claims: env.Claims, Chain: env.Chain,
		Deadline: env.Deadline, Trace: m.serve.Context(), Baggage: env.Baggage,
		Transaction: &call.Transaction{Parts: parts, Attempt: m.txn.attempt.Name, Last: call.Member{Prefix: s.typ.Prefix, ID: env.ID}, Lasting: m.txn.lasting, HeldBytes: m.txn.heldBytes},
	}
	if m.durable() {
		// A part of a stored transaction is as a send: its handlers get their whole time, and an overrun is their failure.
		req.Delivery = env.Delivery
		req.Delivery.ID += "/" + strconv.Itoa(n)
		req.Deadline = time.Now().Add(2*s.rt.limits.CallTimeout + parts[n].Timeout + 2*overrunGrace)
	}
	return req
}

func (s *Shard) callMember(ctx context.Context, to call.Member, req *call.Request) call.Reply {
	req.Type, req.ByPrefix, req.ID, req.Singleton, req.Method = to.Prefix, true, to.ID, to.ID == "", req.Kind.Method()
	return s.rt.Courier(ctx, record.Address{}, req)
}

// transact is the turn of a transaction's last entity.
func (s *Shard) transact(e *entity, m *message) Change {
	x := m.txn
	if m.env.Transaction.NullsAreData {
		m.request.KeepNulls()
	}
	if failure := x.failure; failure.Err != nil {
		m.unrecorded, failure.Vote = failure.Vote != nil && failure.Vote.Unauthorized, nil
		return Change{Answer: failure}
	}
	s.mu.Lock()
	open := s.ledger.coordinator.Open(x.attempt)
	s.mu.Unlock()
	if !open && m.aborted == nil {
		m.unrecorded = true
		return failed(errGivenUp)
	}
	change, results := s.runSteps(e, m)
	if change.Answer.Err != nil {
		return change
	}
	for i, step := range m.env.Transaction.Own().Steps {
		x.results[step.Index] = results[i]
	}
	if err := checkResults(m, x.results); err != nil {
		return failed(err)
	}
	if change.Answer.Body = encodeResults(x.results); call.TooDeep(change.Answer.Body) {
		return failed(tooDeep("the list of the steps' results"))
	}
	return s.complete(m, change)
}

// checkResults holds the results of a transaction's steps together to the limit of one.
func checkResults(m *message, results []call.Result) *call.Error {
	const frame = 64
	bytes, limit := 0, resultLimit(m)
	for _, r := range results {
		bytes += len(r.Result) + frame
	}
	if bytes > limit {
		return call.Errorf(call.CodeTooLarge, "the steps' results have about %d bytes together, and the limit is %d; ask for less", bytes, limit)
	}
	return nil
}

// encodeResults writes call.Results. A handler's JSON stays as it is, and a version needs no escape.
func encodeResults(results []call.Result) []byte {
	body := append(make([]byte, 0, 16+80*len(results)), `{"results":[`...)
	for _, r := range results {
		if len(r.Result) == 0 {
			r.Result = []byte("{}")
		}
		body = append(append(body, `{"result":`...), r.Result...)
		if r.Version != "" {
			body = append(append(append(body, `,"version":"`...), r.Version...), '"')
		}
		body = append(body, '}', ',')
	}
	return append(body[:len(body)-1], ']', '}')
}

// stageTransaction is apply for a message that carries a transaction or a part. The caller holds the lock.
func (s *Shard) stageTransaction(now time.Time, e *entity, m *message, change Change) (staged, *call.Error) {
	x, c := m.txn, &s.ledger.coordinator
	if change.Answer.Err != nil || m.unrecorded {
		s.tell(c.GiveUp(x.attempt), m.serve.Context())
		return s.apply(e, change), nil
	} else if x.hold == nil && !c.Open(x.attempt) {
		return staged{}, errGivenUp
	}
	// Intents and decisions are small beside what they carry, and soon gone. So a full Redis still serves reads and deletes.
	if x.hold != nil || x.attempt.Writes() {
		if err := s.refuse(e.id, upkeep); err != nil {
			return staged{}, err
		}
	}
	if x.hold != nil {
		return s.take(now, e, x.hold)
	}
	st, answer := s.apply(e, change), ""
	st.fed.Transaction = x.attempt.Name
	if m.record != nil {
		answer = m.record.Field
	}
	st.Ops, x.decided = append(st.Ops, c.Decide(now, x.attempt, answer)...), true
	s.rt.check(c)
	return st, nil
}

// committed follows the last entity's commit. It lets the answer out, unless that must wait for some holder's indexes.
func (s *Shard) committed(m *message) {
	var tells []txn.Tell
	l, answer := s.ledger, m.result
	s.mu.Lock()
	if m.txn.decided {
		tells = l.coordinator.Durable(m.txn.attempt)
	}
	waits := s.awaitsIndexes(m)
	if waits && (s.entities == nil || l.outwaited) {
		waits, answer = false, call.Reply{Err: errUnindexed}
	} else if waits {
		m.stage, l.confirming[m] = confirming, struct{}{}
		m.expiry.Reset(time.Until(m.env.Deadline))
		s.unsettled++
	}
	s.mu.Unlock()
	s.tell(tells, m.serve.Context())
	if !waits {
		m.answer(answer)
	}
}

// The two functions below are called under the lock.

func (s *Shard) awaitsIndexes(m *message) bool {
	if c := &s.ledger.coordinator; m.txn.decided {
		return c.Awaits(m.txn.attempt)
	} else if m.result.Replayed && m.result.Err == nil {
		return c.ReplayAwaits(m.record.Field)
	}
	return false
}

// takeConfirming returns some of the messages that wait for indexes, which are now the caller's to answer.
func (s *Shard) takeConfirming(which func(*message) bool) (taken []*message) {
	for m := range s.ledger.confirming {
		if which(m) {
			delete(s.ledger.confirming, m)
			m.stage, taken = answered, append(taken, m)
			s.unsettled--
		}
	}
	s.noteDrained()
	return taken
}

// stepCoordinator changes what answers may be waiting for, and lets those out that need not any more. It takes the lock.
func (s *Shard) stepCoordinator(step func(*txn.Coordinator)) {
	s.mu.Lock()
	step(&s.ledger.coordinator)
	s.rt.check(&s.ledger.coordinator)
	ready := s.takeConfirming(func(m *message) bool { return !s.awaitsIndexes(m) })
	s.mu.Unlock()
	for _, m := range ready {
		m.answer(m.result)
	}
}

// endAttempt follows a transaction's message to its answer. It takes the lock.
func (s *Shard) endAttempt(m *message, r call.Reply) {
	if r.Err != nil || r.Replayed || m.durable() {
		s.mu.Lock()
		if s.ledger.underWay[m.record] == m {
			delete(s.ledger.underWay, m.record)
		}
		s.tell(s.ledger.coordinator.GiveUp(m.txn.attempt), m.serve.Context())
		s.mu.Unlock()
	}
	if r.Err != errGivenUp {
		m.reply(r)
		return
	}
	again := *m.env
	again.Key.Age += s.rt.now() - m.arrived
	if m.durable() {
		again.Deadline = time.Now().Add(s.rt.limits.CallTimeout)
	} else if !time.Now().Before(again.Deadline) {
		m.reply(r)
		return
	}
	s.Serve(&again, m.reply)
}

// tell does not block.
func (s *Shard) tell(tells []txn.Tell, parent trace.SpanContext) {
	for i := range tells {
		s.rt.errands.run(func() { s.keepTelling(&tells[i], parent) })
	}
}

// keepTelling traces only its first try. That outlasts this tenure, since a ruling is true whoever owns the shard by now.
func (s *Shard) keepTelling(t *txn.Tell, parent trace.SpanContext) {
	for again := pause.Doubling(firstTellPause, lastTellPause); ; parent = (trace.SpanContext{}) {
		reply := s.callMember(s.rt.life, t.To, &call.Request{Kind: call.Settle, Ruling: &t.Ruling, Deadline: time.Now().Add(longestWord), Trace: parent})
		if t.Decision != "" && reply.Err == nil {
			s.stepCoordinator(func(c *txn.Coordinator) { s.spend(c.Confirmed(*t)) })
		}
		if t.Decision == "" || reply.Err == nil || !pause.For(s.ctx, again.NextBackOff()) {
			return
		}
	}
}

// rule answers a holder that asks. It takes the lock.
func (s *Shard) rule(env *call.Envelope, reply func(call.Reply)) {
	s.mu.Lock()
	attempt := s.ledger.coordinator.Find(env.Ruling.Attempt)
	goesOn, tells := s.ledger.coordinator.Inquired(time.Now(), *env.Ruling)
	if attempt != nil && !goesOn && env.Ruling.Urgency == call.MessageWaits {
		s.rt.laggards.add(attempt.Next)
	}
	s.mu.Unlock()
	s.tell(tells, env.Trace)
	if goesOn {
		reply(call.Reply{Verdict: call.Undecided})
		return
	} else if err := s.refuse(env.ID, upkeep); err != nil {
		reply(call.Reply{Err: err})
		return
	}
	// A commit that Redis has refused can still land until another has been written, and may hold the decision.
	s.journal.Submit(commit.Part{Floor: s.ledger.journal.Seq() + 1}, nil)
	go func() {
		stored, refusal := s.readField(env, record.DecisionField(env.ID, env.Ruling.Attempt))
		if refusal != nil {
			reply(call.Reply{Err: refusal})
		} else if verdict, err := txn.Judge(stored, env.Ruling.Intent); err != nil {
			reply(call.Reply{Err: errDamaged})
		} else {
			reply(call.Reply{Verdict: verdict})
		}
	}()
}
