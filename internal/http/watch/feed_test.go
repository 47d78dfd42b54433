package watch

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// An owner has the events oldest+1 to latest, whose ids are their numbers.
type owner struct {
	mu             sync.Mutex
	oldest, latest int
	data           string
	err            *call.Error
	own, polls     int           // calls by viewers and by followers
	lag            time.Duration // of a follower's answers
	changed        chan struct{}

	authorizes bool
	absent     bool
	refusals   map[string]*call.Error // by caller
	delay      time.Duration          // of a viewer's answers
}

func (o *owner) mayRefuse(string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.authorizes
}

func newOwner() *owner { return &owner{data: "1", changed: make(chan struct{})} }

// change lets everything that can react to f do so.
func (o *owner) change(f func()) {
	o.mu.Lock()
	f()
	close(o.changed)
	o.changed = make(chan struct{})
	o.mu.Unlock()
	synctest.Wait()
}

func (o *owner) emit(n int) { o.change(func() { o.latest += n }) }

func (o *owner) wantCalls(t *testing.T, own, polls int) {
	t.Helper()
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.own != own || o.polls != polls {
		t.Errorf("viewers made %d calls and followers %d, want %d and %d", o.own, o.polls, own, polls)
	}
}

func (o *owner) Call(ctx context.Context, req *call.Request) call.Reply {
	o.mu.Lock()
	defer o.mu.Unlock()
	at, err := strconv.Atoi(req.Cursor)
	if req.External {
		o.own++
		refusal, delay := o.refusals[req.Caller+req.Claims], o.delay
		o.mu.Unlock()
		pause.For(ctx, delay)
		o.mu.Lock()
		if refusal != nil {
			return call.Reply{Err: refusal}
		}
	} else {
		o.polls++
	}
	if req.Wait {
		changed, lag, idle := o.changed, o.lag, at == o.latest && o.err == nil
		o.mu.Unlock()
		if idle {
			select {
			case <-changed:
			case <-time.After(time.Until(req.Deadline)):
			case <-ctx.Done():
			}
		}
		pause.For(ctx, lag)
		o.mu.Lock()
	}
	if o.err != nil {
		return call.Reply{Err: o.err}
	}
	var feed call.Feed
	if err != nil || at < o.oldest {
		feed = call.Feed{Fresh: true, View: []byte(strconv.Quote(req.Caller)), Cursor: strconv.Itoa(o.latest)}
	}
	for n := at + 1; !feed.Fresh && n <= min(o.latest, at+256); n++ {
		feed.Events = append(feed.Events, call.Event{ID: strconv.Itoa(n), Name: "e", Data: []byte(o.data)})
	}
	body, _ := json.Marshal(feed)
	if o.absent {
		return call.Reply{Body: body}
	}
	return call.Reply{Body: body, Version: "v"}
}

type reader struct {
	reading sync.Mutex
	text    strings.Builder
	stall   chan struct{} // if set, holds up writes until it is closed
	ended   chan error
}

func watch(t *testing.T, h *Hub, caller, cursor string, stall chan struct{}) *reader {
	return watchAs(t, h, holder{caller: caller}, cursor, stall)
}

func watchAs(t *testing.T, h *Hub, who holder, cursor string, stall chan struct{}) *reader {
	v, err := h.Open(t.Context(), call.Request{
		Type: "t", ID: "a", Kind: call.Watch, External: true, Caller: who.caller, Claims: who.claims, Cursor: cursor, Deadline: time.Now().Add(time.Second),
	}, true)
	if err != nil {
		t.Fatal(err)
	}
	r := &reader{stall: stall, ended: make(chan error, 1)}
	go func() {
		defer v.Close()
		r.ended <- v.Stream(t.Context(), func(frames [][]byte) error {
			if r.stall != nil {
				<-r.stall
			}
			r.reading.Lock()
			defer r.reading.Unlock()
			for _, f := range frames {
				r.text.Write(f)
			}
			return nil
		})
	}()
	synctest.Wait()
	return r
}

// want checks what has come since the last look.
func (r *reader) want(t *testing.T, want string) {
	t.Helper()
	synctest.Wait()
	r.reading.Lock()
	defer r.reading.Unlock()
	if got := r.text.String(); got != want {
		t.Fatalf("got %d bytes, %.200q, want %d, %.200q", len(got), got, len(want), want)
	}
	r.text.Reset()
}

func shown(name string, id int, caller string) string {
	return fmt.Sprintf("id: %d\nevent: %s\ndata: %q\n\n", id, name, caller)
}

func (o *owner) run(from, to int) string {
	var b strings.Builder
	for n := from; n <= to; n++ {
		fmt.Fprintf(&b, "id: %d\nevent: e\ndata: %s\n\n", n, o.data)
	}
	return b.String()
}

// bubble also checks that a hub without viewers holds nothing.
func bubble(t *testing.T, test func(t *testing.T, o *owner, h *Hub)) {
	synctest.Test(t, func(t *testing.T) {
		o := newOwner()
		h := NewHub(o, o.mayRefuse, 1000)
		t.Cleanup(func() {
			synctest.Wait()
			if !h.places.Idle() || !h.entities.Idle() || h.Answers.Used() != 0 || len(h.topics) != 0 || h.ringBytes.Load() != 0 {
				t.Errorf("streams, or %d topics, or %d bytes are left", len(h.topics), h.ringBytes.Load()+h.Answers.Used())
			}
		})
		test(t, o, h)
	})
}

func TestViewersShareOneFollower(t *testing.T) {
	bubble(t, func(t *testing.T, o *owner, h *Hub) {
		var readers []*reader
		for range 100 {
			readers = append(readers, watch(t, h, "ann", "", nil))
		}
		for range 10 {
			o.emit(3)
		}
		for _, r := range readers {
			r.want(t, shown("view", 0, "ann")+o.run(1, 30))
		}
		o.wantCalls(t, 100, 11)

		time.Sleep(pollTimeout + time.Second)
		readers[0].want(t, ": keep-alive\n\n: keep-alive\n\n")
		if held := h.ringBytes.Load(); held != 0 {
			t.Errorf("a quiet entity holds %d bytes", held)
		}
		o.emit(1)
		readers[0].want(t, o.run(31, 31))
		o.wantCalls(t, 100, 13)
	})
}

func TestAViewerBehindTheRingCatchesUp(t *testing.T) {
	for _, c := range []struct{ events, size int }{{3000, 1}, {600, 3000}} {
		bubble(t, func(t *testing.T, o *owner, h *Hub) {
			o.data = strings.Repeat("1", c.size)
			stall := make(chan struct{})
			slow, quick := watch(t, h, "", "", stall), watch(t, h, "", "0", nil)
			o.emit(c.events)
			quick.want(t, o.run(1, c.events))
			if held := h.ringBytes.Load(); held > maxRingBytes || held >= int64(len(o.run(1, c.events))) {
				t.Errorf("the ring holds %d bytes", held)
			}
			close(stall)
			slow.want(t, shown("view", 0, "")+o.run(1, c.events))

			o.change(func() { o.own, o.polls, o.latest = 0, 0, o.latest+1 })
			slow.want(t, o.run(c.events+1, c.events+1))
			o.wantCalls(t, 0, 1)
		})
	}
}

func TestAViewerAheadOfTheRingSeesNothingTwice(t *testing.T) {
	bubble(t, func(t *testing.T, o *owner, h *Hub) {
		o.lag = time.Second
		first := watch(t, h, "", "0", nil)
		o.emit(5)
		second := watch(t, h, "", "", nil)
		o.emit(5)
		time.Sleep(2 * time.Second)
		first.want(t, o.run(1, 10))
		second.want(t, shown("view", 5, "")+o.run(6, 10))
		o.wantCalls(t, 4, 2)

		o.emit(1)
		time.Sleep(2 * time.Second)
		second.want(t, o.run(11, 11))
		o.wantCalls(t, 4, 3)
	})
}

func TestANewRingWakesTheViewersThatFoundNone(t *testing.T) {
	bubble(t, func(t *testing.T, o *owner, h *Hub) {
		topic, place, err := h.join(address{typ: "t", id: "a"}, "")
		if err != nil {
			t.Fatal(err)
		}
		defer h.leave(topic, place)
		_, _, _, changed := topic.after("0")
		o.emit(1)
		watch(t, h, "", "", nil) // its ring begins after that event
		select {
		case <-changed:
		default:
			t.Error("a viewer that lacks the event sleeps on")
		}
	})
}

func TestAViewerGetsNoEventFromBeforeItsView(t *testing.T) {
	bubble(t, func(t *testing.T, o *owner, h *Hub) {
		first := watch(t, h, "", "0", nil)
		o.emit(2)
		first.want(t, o.run(1, 2))
		o.mu.Lock()
		o.latest = 0 // deleted, and the follower has not heard
		o.mu.Unlock()
		watch(t, h, "", "", nil).want(t, shown("view", 0, ""))
	})
}

func TestEachViewerIsResetWithItsOwnView(t *testing.T) {
	bubble(t, func(t *testing.T, o *owner, h *Hub) {
		readers := map[string]*reader{"ann": watch(t, h, "ann", "0", nil), "bob": watch(t, h, "bob", "0", nil)}
		o.change(func() { o.oldest, o.latest = 5, 9 })
		o.emit(1)
		time.Sleep(time.Second)
		for caller, r := range readers {
			r.want(t, shown("reset", 9, caller)+o.run(10, 10))
		}
	})
}

func TestAStreamOutlastsAnOutageButNotARefusal(t *testing.T) {
	bubble(t, func(t *testing.T, o *owner, h *Hub) {
		r := watch(t, h, "", "0", nil)
		o.change(func() { o.err = call.Errorf(call.CodeUnavailable, "no owner") })
		time.Sleep(10 * time.Second)
		o.change(func() {
			if o.polls > 20 {
				t.Errorf("the follower made %d calls in 10 s", o.polls)
			}
			o.err, o.latest = nil, 2
		})
		time.Sleep(lastPause)
		r.want(t, o.run(1, 2))

		refusal := call.Errorf(call.CodeUnknownType, "gone")
		o.change(func() { o.err = refusal })
		if err := <-r.ended; err.Error() != refusal.Error() {
			t.Errorf("the stream ended with %v", err)
		}
	})
}

func TestTextCannotBreakAFrame(t *testing.T) {
	got := frame(call.Event{ID: "1\n\nid: 2", Name: "a\rdata: b", Data: []byte("{\r\n\n\"a\":\"\\n\"}\n")})
	if want := "id: 1id: 2\nevent: adata: b\ndata: {\"a\":\"\\n\"}\n\n"; string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLargeEventsPassFullRings(t *testing.T) {
	bubble(t, func(t *testing.T, o *owner, h *Hub) {
		o.data = strings.Repeat("1", 32<<10)
		r := watch(t, h, "", "0", nil)
		h.ringBytes.Add(mostAllRingBytes) // those of other entities
		defer h.ringBytes.Add(-mostAllRingBytes)
		o.emit(3)
		r.want(t, o.run(1, 3))
		if kept := h.ringBytes.Load() - mostAllRingBytes; kept > leastRingBytes {
			t.Errorf("the ring keeps %d bytes", kept)
		}
	})
}

func TestOneCallerCannotTakeEveryStream(t *testing.T) {
	h := NewHub(nil, nil, 100)
	for i := range 101 {
		if _, _, err := h.join(address{id: strconv.Itoa(i)}, "greedy"); (err == nil) != (i < 100) {
			t.Fatalf("stream %d: %v", i, err)
		}
	}
	if _, _, err := h.join(address{}, "modest"); err != nil {
		t.Error(err)
	}
}
