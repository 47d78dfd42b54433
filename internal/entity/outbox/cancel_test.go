package outbox

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

var (
	pool        = record.Address{Type: "pool", Service: true}
	cancelledOK = call.Reply{Err: ErrCancelled, Receipt: call.Receipt{Final: true}}
)

// request hands in a request that is named after its number.
func (w *world) request(from string, to record.Address, n int, delay time.Duration) *record.Message {
	m := &record.Message{To: to, Method: "m", Input: record.Line(n), ReplyTo: "replied", Name: fmt.Sprint(n)}
	e := new(Edit)
	e.Keep(w.sender.Stamp(m, from, w.now, delay))
	w.hand(e)
	return m
}

// cancel does as a turn does whose owner then fails to withdraw the message. meanwhile runs between its read and its change.
func (w *world) cancel(m *record.Message, meanwhile func()) {
	w.outbox.Claim(w.now, m.ID)
	w.commit()
	var claimed []*record.Message
	for _, f := range w.data.Fields(m.Field()) {
		if stored, err := record.DecodeMessage(f.Value); err == nil && !stored.Done {
			claimed = append(claimed, stored)
		}
	}
	meanwhile()
	e := new(Edit)
	w.outbox.Cancel(e, m.From, []string{m.Name}, claimed)
	w.hand(e)
	w.commit()
	w.step(Released{m.ID})
}

func TestACancelledRequestIsAnsweredLongBeforeItIsDue(t *testing.T) {
	for _, to := range []record.Address{entity("b"), pool} {
		w := newWorld(t, 1, tiny)
		var heard []string
		w.answer = func(a *Attempt) (call.Reply, bool) {
			if a.Cancelled {
				return cancelledOK, true
			}
			heard = append(heard, replyIn(t, a.Message).Rejection.Code)
			return call.Reply{}, true
		}
		w.cancel(w.request("a", to, 0, 30*24*time.Hour), func() {})
		w.acquire()
		w.run(time.Minute)
		if left := len(w.data.Fields("m:")); len(heard) != 1 || heard[0] != ErrCancelled.Code || left+int(w.backlog()) != 0 {
			t.Errorf("to %v: the sender has heard %q, %d messages are left, and the backlog is %d", to, heard, left, w.backlog())
		}
	}
}

func TestALostWithdrawalPutsNoLaterMessageInDoubt(t *testing.T) {
	w := newWorld(t, 1, tiny)
	w.answer = func(a *Attempt) (call.Reply, bool) {
		if a.Suspect {
			t.Errorf("%s is suspected", a.Message.Entry())
		}
		if a.Cancelled {
			return lost, true
		}
		return call.Reply{}, true
	}
	w.cancel(w.request("a", entity("b"), 0, time.Hour), func() {})
	w.run(time.Minute)
	w.send("a", entity("c"), 1, 0)
	w.run(0)
}

func TestARequestThatMayHaveRunIsNotCalledCancelled(t *testing.T) {
	for acted, want := range map[bool]string{false: ErrCancelled.Code, true: call.CodeOutcomeUnknown} {
		w := newWorld(t, 1, tiny)
		var heard string
		w.answer = func(a *Attempt) (call.Reply, bool) {
			if a.Cancelled {
				return cancelledOK, true
			} else if a.To == pool {
				return call.Reply{Err: &call.Error{Status: 503, Code: call.CodeUnavailable, Acted: acted}}, true
			}
			heard = replyIn(t, a.Message).Rejection.Code
			return call.Reply{}, true
		}
		m := w.request("a", pool, 0, 0)
		w.run(time.Second)
		w.cancel(m, func() {})
		if w.run(time.Minute); heard != want {
			t.Errorf("acted %t: the sender has heard %q", acted, heard)
		}
	}
}

func replyIn(t *testing.T, m *record.Message) (reply ReplyInput) {
	if err := json.Unmarshal(m.Input, &reply); err != nil {
		t.Fatalf("%s is no reply: %v", m.Entry(), err)
	}
	return reply
}

func TestRandomRunsKeepCancelsAndPauses(t *testing.T) {
	for seed := range uint64(*seeds) {
		randomCancels(t, seed)
	}
}

// randomCancels has requests put off and cancelled, among commits and changes of owner.
func randomCancels(t *testing.T, seed uint64) {
	w := newWorld(t, seed, tiny)
	r := w.random
	var sent []*record.Message
	// These are by message id. ran has those that a receiver has taken, and resumes the ends of their pauses.
	cancelled, ran, resumes := map[string]bool{}, map[string]bool{}, map[string]time.Time{}
	replies := map[string]map[string]bool{}
	// left has the attempts that were on their way when a cancel was made.
	left := map[*Attempt]bool{}
	w.answer = func(a *Attempt) (call.Reply, bool) {
		switch m := a.Message; {
		case m.Method == "replied":
			reply := replyIn(t, m)
			replies[reply.MessageID][m.ID] = true
			if refusal := reply.Rejection; refusal != nil && (!cancelled[reply.MessageID] || refusal.Code == ErrCancelled.Code && ran[reply.MessageID]) {
				t.Fatalf("seed %d: %s is answered with %s", seed, reply.MessageID, refusal.Code)
			}
		case a.Cancelled && (m.To.Service || !ran[m.ID]):
			return cancelledOK, true
		case ran[m.ID]: // its receipt answers
		case cancelled[m.ID] && !left[a]:
			t.Fatalf("seed %d: %s has left after its cancel", seed, m.Entry())
		case w.now.Before(resumes[m.ID]):
			t.Fatalf("seed %d: %s has come %v early", seed, m.Entry(), resumes[m.ID].Sub(w.now))
		case r.IntN(3) == 0:
			pause := time.Duration(1+r.IntN(200)) * time.Second
			resumes[m.ID] = w.now.Add(pause)
			return call.Reply{Err: call.Later(pause)}, true
		default:
			ran[m.ID] = true
		}
		return call.Reply{}, true
	}
	answerAny := func() {
		if len(w.attempts) > 0 {
			w.answerOne(r.IntN(len(w.attempts)))
		}
	}
	for n := range 300 {
		switch pick := r.IntN(100); {
		case pick < 20:
			to := []record.Address{entity("a"), entity("b"), pool}[r.IntN(3)]
			m := w.request(fmt.Sprint("s", r.IntN(6)), to, n, []time.Duration{0, 0, time.Second, time.Minute}[r.IntN(4)])
			sent, replies[m.ID] = append(sent, m), map[string]bool{}
		case pick < 40:
			w.release()
		case pick < 70:
			answerAny()
		case pick < 85:
			w.now = w.now.Add(time.Duration(r.IntN(3000)) * time.Millisecond)
			w.step(Tick{})
		case pick < 97 && len(sent) > 0:
			if m := sent[max(0, len(sent)-1-r.IntN(8))]; !cancelled[m.ID] {
				for _, a := range w.attempts {
					left[a] = left[a] || a.Message != nil && a.Message.ID == m.ID
				}
				cancelled[m.ID] = true
				w.cancel(m, answerAny)
			}
		default:
			for w.commit() {
			}
			w.acquire()
		}
	}
	w.run(24 * time.Hour)
	for _, m := range sent {
		if len(replies[m.ID]) != 1 || !ran[m.ID] && !cancelled[m.ID] {
			t.Fatalf("seed %d: %s has had %d replies, and has run: %t", seed, m.Entry(), len(replies[m.ID]), ran[m.ID])
		}
	}
	if fields := w.data.Fields(""); len(fields) > 0 || w.backlog() != 0 || w.outbox.Claims() != 0 {
		t.Fatalf("seed %d: the backlog is %d, there are %d claims, and the store has %q", seed, w.backlog(), w.outbox.Claims(), fields)
	}
}
