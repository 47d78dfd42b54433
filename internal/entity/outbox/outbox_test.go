package outbox

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// randomRun sends, answers, commits, withdraws and changes owner in a random order, and returns its trace.
func randomRun(t *testing.T, seed uint64) uint64 {
	w := newWorld(t, seed, tiny)
	r := w.random
	receivers := []record.Address{entity("a"), entity("b"), entity("stuck"), {Type: "pool", Service: true}, {Type: "keyed", ID: "k\t%09", Service: true}, {Type: "one", Singleton: true}}
	for i := range r.IntN(30) {
		receivers = append(receivers, entity(fmt.Sprint("r", i)))
	}
	senders := 1 + r.IntN(20)
	var sent []*record.Message
	taken, withdrawn, last := map[string]bool{}, map[string]bool{}, map[string]int{}
	faulty, stuck := true, true
	w.answer = func(a *Attempt) (call.Reply, bool) {
		m := a.Message
		switch {
		case a.To != m.To:
			t.Fatalf("seed %d: a message for %v went to %v", seed, m.To, a.To)
		case withdrawn[m.ID]:
			return call.Reply{Err: ErrGivenUp, Receipt: call.Receipt{Final: true, Failures: 1}}, true
		case stuck && m.To.ID == "stuck", faulty && r.IntN(4) == 0:
			return []call.Reply{away, busy, lost}[r.IntN(3)], true
		}
		if pair := fmt.Sprint(m.From, m.To); !taken[m.ID] && m.Due == 0 {
			if number(m) < last[pair] {
				t.Fatalf("seed %d: %s got %d after %d", seed, pair, number(m), last[pair])
			}
			last[pair] = number(m)
		}
		taken[m.ID] = true
		return call.Reply{}, true
	}
	for n := range 600 {
		switch pick := r.IntN(100); {
		case pick < 40:
			sent = append(sent, w.send(fmt.Sprint("s", r.IntN(senders)), receivers[r.IntN(len(receivers))], n, time.Duration(r.IntN(4)/3*r.IntN(2000))*time.Millisecond))
		case pick < 55:
			w.commit()
		case pick < 60:
			w.release()
		case pick < 85 && len(w.attempts) > 0:
			w.answerOne(r.IntN(len(w.attempts)))
		case pick < 96:
			w.now = w.now.Add(time.Duration(r.IntN(300)) * time.Millisecond)
			w.step(Tick{})
		case pick < 99 && len(sent) > 0:
			if m := sent[r.IntN(len(sent))]; !taken[m.ID] && !withdrawn[m.ID] {
				withdrawn[m.ID] = w.withdraw(m)
			}
		default:
			for w.commit() { // what was sent is durable, and the answers on their way are lost
			}
			w.now = w.now.Add(-time.Duration(r.IntN(2)) * time.Minute) // the next owner's clock may be behind
			w.acquire()
		}
	}
	faulty = false
	w.run(30 * time.Minute)
	var waiting int64
	for _, m := range sent {
		if !taken[m.ID] && !withdrawn[m.ID] {
			if waiting++; m.To.ID != "stuck" {
				t.Fatalf("seed %d: %s waits behind a receiver that is stuck", seed, m.Entry())
			}
		}
	}
	if w.backlog() != waiting {
		t.Fatalf("seed %d: the backlog is counted as %d, and is %d", seed, w.backlog(), waiting)
	}
	stuck = false
	w.run(time.Hour)
	for _, m := range sent {
		if taken[m.ID] == withdrawn[m.ID] {
			t.Fatalf("seed %d: %s is taken: %t, and withdrawn: %t", seed, m.Entry(), taken[m.ID], withdrawn[m.ID])
		}
	}
	if left := len(w.data.Fields("m:")) + len(w.peek(storage.Range{Place: record.Queue, Limit: 1}).Names); left > 0 || w.backlog() != 0 {
		t.Fatalf("seed %d: %d messages and entries are left, and the backlog is %d", seed, left, w.backlog())
	}
	return w.trace.Sum64()
}

// withdraw reports whether a message that no receiver has taken was withdrawn.
func (w *world) withdraw(m *record.Message) bool {
	w.outbox.Claim(w.now, m.ID)
	w.commit()
	if m.To.Service && w.outbox.OnItsWay(m) {
		w.step(Released{m.ID})
		return false
	}
	for w.commit() {
	}
	entry := string(m.Entry())
	queued := w.peek(storage.Range{Place: record.Queue, From: entry, Before: entry + "\x00", Limit: 1})
	w.step(Withdrawn{Message: m, Queued: len(queued.Names) > 0, Reply: call.Reply{Err: ErrGivenUp}, Seq: w.fence.Seq})
	w.commit()
	return true
}

func TestRandomRunsDeliverAllInOrder(t *testing.T) {
	for seed := range uint64(*seeds) {
		randomRun(t, seed)
	}
}

var seeds = flag.Int("seeds", 20, "how many random runs to make")

func TestARunReplaysExactlyFromItsSeed(t *testing.T) {
	first := randomRun(t, 7)
	if again := randomRun(t, 7); again != first {
		t.Errorf("the traces are %x and %x", first, again)
	}
	if other := randomRun(t, 8); other == first {
		t.Error("another seed has the same trace")
	}
}

func TestAWaitingMessageIsWrittenOnceAndReadOnce(t *testing.T) {
	w := newWorld(t, 1, roomy)
	var got []int
	w.answer = func(a *Attempt) (call.Reply, bool) {
		got = append(got, number(a.Message))
		return call.Reply{}, true
	}
	for n := range 1000 {
		w.send("a", entity("a"), n, time.Minute+time.Duration(n%2)*time.Second)
	}
	w.run(time.Hour)
	if len(got) != 1000 || !slices.IsSorted(got[:500]) || !slices.IsSorted(got[500:]) || got[499] != 998 {
		t.Fatalf("%d arrived, or not by their times: %v", len(got), got)
	}
	for field, puts := range w.puts {
		if puts != 2 || w.reads[field] > 1 { // the second marks it done
			t.Fatalf("%q was written %d times and read %d times", field, puts, w.reads[field])
		}
	}
}

func TestANeighbourDoesNotWaitForAFullWindow(t *testing.T) {
	for name, stuck := range map[string]func(n int) (from, to string){
		"one sender":   func(n int) (string, string) { return "hog", fmt.Sprint("r", n) },
		"one receiver": func(n int) (string, string) { return fmt.Sprint("s", n), "stuck" },
		"one pair":     func(int) (string, string) { return "hog", "stuck" },
	} {
		t.Run(name, func(t *testing.T) {
			limits := roomy
			limits.Window = 256
			w, arrived := newWorld(t, 1, limits), false
			w.answer = func(a *Attempt) (call.Reply, bool) {
				if a.Message.From == "neighbour" {
					arrived = true
					return call.Reply{}, true
				}
				return call.Reply{Err: call.Errorf(call.CodeHandlerFailed, "no"), Receipt: call.Receipt{Failures: 6, Pause: 64 * time.Second}}, a.To.ID != "stuck"
			}
			for n := range 1000 {
				from, to := stuck(n)
				w.send(from, entity(to), n, 0)
			}
			w.run(time.Second)
			m := w.sender.Stamp(&record.Message{To: entity("zed")}, "neighbour", w.now, 0)
			if err := w.outbox.Admit([]*record.Message{m}); err != nil {
				t.Errorf("the neighbour is refused: %v", err)
			}
			from, to := stuck(0)
			if w.outbox.Admit([]*record.Message{w.sender.Stamp(&record.Message{To: entity(to)}, from, w.now, 0)}) == nil && name == "one pair" {
				t.Error("the hog is admitted")
			}
			w.send("neighbour", entity("zed"), 0, 0)
			w.run(0)
			if !arrived {
				t.Error("the neighbour's send waits")
			}
		})
	}
}

func TestAdmissionEndsWhateverTheShape(t *testing.T) {
	for name, pair := range map[string]func(n int) (from, to string){
		"fan-out": func(n int) (string, string) { return "hog", fmt.Sprint("r", n) },
		"fan-in":  func(n int) (string, string) { return fmt.Sprint("s", n), "r" },
		"pairs":   func(n int) (string, string) { return fmt.Sprint("s", n), fmt.Sprint("r", n) },
	} {
		w := newWorld(t, 1, tiny)
		for n := range 300 {
			from, to := pair(n)
			if w.outbox.Admit([]*record.Message{{From: from, To: entity(to), Order: "now"}}) == nil {
				w.send(from, entity(to), n, 0)
				w.commit()
			}
		}
		if w.backlog() != 100 {
			t.Errorf("%s: %d were admitted, with a limit of 100", name, w.backlog())
		}
	}
}

func TestPressureGoesBackAlongAChainAndEndsACycle(t *testing.T) {
	w := newWorld(t, 1, tiny)
	behind := []string{"node/c"}
	w.answer = func(*Attempt) (call.Reply, bool) {
		return call.Reply{Err: busy.Err, Receipt: call.Receipt{Behind: behind}}, true
	}
	sends := []*record.Message{{To: entity("c")}, {To: entity("c")}}
	pass := func(id string, trail uint64, sends []*record.Message) call.Reply {
		return w.outbox.Pass(w.now, Relay{ID: id, Name: "node/" + id, Method: "m", Delivery: call.Delivery{Trail: trail}, Sends: sends})
	}
	fill := func(n int) {
		for range n {
			w.send("b", entity("c"), 0, 0)
		}
		w.run(10 * time.Second)
	}
	fill(199)
	if r := pass("b", 0, sends); r.Err != nil {
		t.Fatalf("beyond the limit, and not far: %v", r.Err)
	}
	fill(1)
	if r := pass("b", 0, sends); !slices.Equal(r.Receipt.Behind, []string{"node/b", "node/c"}) || r.Receipt.Final {
		t.Fatalf("far beyond its share: %+v", r)
	}
	if r := pass("neighbour", 0, sends); r.Err != nil {
		t.Fatalf("the neighbour: %v", r.Err)
	}
	behind = []string{"node/c", "node/b"}
	fill(0)
	returning := Extend(0, "node/b", "m")
	if first, single := pass("b", 0, sends), pass("b", returning, sends[:1]); first.Err != nil || single.Err != nil {
		t.Fatalf("in a cycle, one that is new here got %v, and one that does not multiply %v", first.Err, single.Err)
	}
	if r := pass("b", returning, sends); r.Err != nil {
		t.Fatalf("before the cycle has grown: %v", r.Err)
	}
	fill(100)
	if r := pass("b", returning, sends); r.Code() != call.CodeCallCycle || !r.Receipt.Final {
		t.Fatalf("one that multiplies: %+v", r)
	}
}

func TestADamagedMessageBecomesALetterAndHoldsUpNone(t *testing.T) {
	w, arrived := newWorld(t, 1, tiny), 0
	w.answer = func(*Attempt) (call.Reply, bool) { arrived++; return call.Reply{}, true }
	damaged := w.send("a", entity("b"), 0, time.Second)
	w.send("a", entity("b"), 1, time.Second)
	w.hand(&Edit{Ops: []record.Op{record.Put(damaged.Field(), []byte("{"))}})
	w.run(time.Minute)
	if letters := w.data.Fields("d:"); arrived != 1 || len(letters) != 1 || string(letters[0].Value) != "{" || w.backlog() != 0 {
		t.Errorf("%d arrived, the backlog is %d, and the letters are %q", arrived, w.backlog(), letters)
	}
}

func TestTalliesAreBoundedAndKeepTheLargest(t *testing.T) {
	var counts tallies
	counts.add("hog", tally{messages: 50})
	for n := range 3 * maxTallies {
		counts.add(strconv.Itoa(n), tally{messages: 1})
	}
	if len(counts.byName) > maxTallies || counts.byName["hog"].messages != 50 || counts.named != int64(len(counts.byName))+49 {
		t.Errorf("%d names, with %d messages, of which %d are the hog's", len(counts.byName), counts.named, counts.byName["hog"].messages)
	}
}

func TestAFanOutDoesNotWaitBehindALargerOneThatIsStuck(t *testing.T) {
	for _, hog := range []string{"fails", "hangs", "hangs with large inputs"} {
		for _, moved := range []bool{false, true} {
			limits := roomy
			limits.Window = 256
			w, arrived := newWorld(t, 1, limits), 0
			away := true
			w.answer = func(a *Attempt) (call.Reply, bool) {
				if a.Message.From == "hog" {
					return call.Reply{Err: call.Errorf(call.CodeHandlerFailed, "no"), Receipt: call.Receipt{Failures: 6, Pause: 64 * time.Second}}, hog == "fails"
				} else if !away {
					arrived++
				}
				return call.Reply{}, !away
			}
			for n := range 600 {
				m, e := w.sender.Stamp(&record.Message{To: entity(fmt.Sprint("r", n))}, "hog", w.now, 0), new(Edit)
				if hog == "hangs with large inputs" && n < 8 {
					m.Input = record.Line(strings.Repeat("x", MaxInputBytes-2))
				}
				e.Keep(m)
				w.hand(e)
			}
			w.run(time.Second)
			for n := range 120 {
				w.send("neighbour", entity(fmt.Sprint("z", n%100)), n, 0)
			}
			w.run(0)
			if moved {
				w.acquire()
			}
			away = false
			if w.run(0); arrived != 120 {
				t.Errorf("the hog %s, the shard has moved: %t; %d of 120 have arrived", hog, moved, arrived)
			}
		}
	}
}
