package watch

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// promised is the time after which a refused caller gets nothing.
const promised = 5 * time.Second

var errRefused = call.Errorf(call.CodeForbidden, "not yours")

func (o *owner) refuse(caller string, err *call.Error) {
	o.change(func() { o.authorizes, o.refusals = true, map[string]*call.Error{caller: err} })
}

func (r *reader) wantRefused(t *testing.T) {
	t.Helper()
	r.want(t, "")
	select {
	case err := <-r.ended:
		if !errors.Is(err, errRefused) {
			t.Errorf("the stream ended with %v", err)
		}
	default:
		t.Error("the stream goes on")
	}
}

func TestARefusedCallerGetsNothingMore(t *testing.T) {
	// A type can also be given its Authorize while the stream is open.
	for _, fromTheStart := range []bool{true, false} {
		bubble(t, func(t *testing.T, o *owner, h *Hub) {
			o.authorizes = fromTheStart
			ann, bob := watch(t, h, "ann", "0", nil), watch(t, h, "bob", "0", nil)
			time.Sleep(promised)
			o.emit(1)
			ann.want(t, o.run(1, 1))
			o.refuse("ann", errRefused)
			time.Sleep(promised)
			o.emit(1)
			ann.wantRefused(t)
			bob.want(t, o.run(1, 2))
		})
	}
}

func TestConsentToAnAbsentEntityIsNoneToWhatAnotherCreates(t *testing.T) {
	bubble(t, func(t *testing.T, o *owner, h *Hub) {
		o.authorizes, o.absent = true, true
		ann, bob := watch(t, h, "ann", "0", nil), watch(t, h, "bob", "0", nil)
		o.emit(1) // as by a turn that stores nothing
		bob.want(t, o.run(1, 1))
		o.change(func() { o.absent = false })
		o.refuse("bob", errRefused)
		time.Sleep(permitLife / 4)
		o.emit(1)
		bob.wantRefused(t)
		ann.want(t, o.run(1, 2))
	})
}

func TestConsentToOneTokenIsNoneToAnotherOfItsSubject(t *testing.T) {
	bubble(t, func(t *testing.T, o *owner, h *Hub) {
		o.authorizes = true
		guest, staff := holder{"ann", `{"role":"guest"}`}, holder{"ann", `{"role":"staff"}`}
		refused := watchAs(t, h, guest, "0", nil)
		o.refuse(guest.caller+guest.claims, errRefused)
		time.Sleep(promised)
		admitted := watchAs(t, h, staff, "0", nil)
		o.emit(1)
		refused.wantRefused(t)
		admitted.want(t, o.run(1, 1))
	})
}

func TestChecksAreSharedAndMadeOnlyForEvents(t *testing.T) {
	bubble(t, func(t *testing.T, o *owner, h *Hub) {
		o.authorizes = true
		var last *reader
		for i := range 100 {
			last = watch(t, h, []string{"ann", "bob"}[i%2], "0", nil)
		}
		time.Sleep(keepAliveInterval + time.Second)
		o.wantCalls(t, 100, 1)
		for range 10 {
			o.emit(1)
			time.Sleep(permitLife / 5)
		}
		last.want(t, string(keepAlive[0])+o.run(1, 10))
		o.wantCalls(t, 100+2*2, 11)
	})
}

func TestEventsAreHeldWhileTheEntityCannotBeAsked(t *testing.T) {
	bubble(t, func(t *testing.T, o *owner, h *Hub) {
		r := watch(t, h, "ann", "0", nil)
		o.refuse("ann", call.Errorf(call.CodeUnavailable, "no owner"))
		time.Sleep(promised)
		o.emit(3)
		time.Sleep(keepAliveInterval)
		o.emit(2)
		r.want(t, string(keepAlive[0]))
		o.refuse("ann", nil)
		time.Sleep(lastPause)
		r.want(t, o.run(1, 5))
	})
}

func TestAConsentThatComesLateIsWorthNothing(t *testing.T) {
	bubble(t, func(t *testing.T, o *owner, h *Hub) {
		r := watch(t, h, "ann", "0", nil)
		time.Sleep(promised)
		o.change(func() { o.authorizes, o.delay = true, permitLife })
		o.emit(1)
		o.refuse("ann", errRefused)
		time.Sleep(2 * permitLife)
		r.wantRefused(t)
	})
}

func TestASlowReaderOfTheHistoryIsCutOff(t *testing.T) {
	bubble(t, func(t *testing.T, o *owner, h *Hub) {
		o.data, o.latest = strings.Repeat("1", maxWriteBytes/2), 10
		stall := make(chan struct{})
		r := watch(t, h, "ann", "0", stall)
		o.refuse("ann", errRefused)
		time.Sleep(promised)
		close(stall)
		r.want(t, o.run(1, 1)) // the write that was under way
		r.wantRefused(t)
	})
}
