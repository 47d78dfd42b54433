package dispatch

import (
	"syscall"
	"testing"
	"time"
)

func TestPinnedKeepsItsThread(t *testing.T) {
	s := newSet(t, Options{})
	owners, seen := map[int]*Dispatcher{}, make(chan int)
	for _, d := range []*Dispatcher{acquire(t, s, Spec{Pinned: true}), acquire(t, s, Spec{Pinned: true})} {
		for range 20 {
			d.Resubmit(Func(func(slot *Slot) {
				_ = Wait(Into(t.Context(), slot), func() { time.Sleep(time.Millisecond) })
				seen <- syscall.Gettid()
			}))
			owners[<-seen] = d
		}
	}
	if len(owners) != 2 {
		t.Errorf("two pinned dispatchers ran on %d threads", len(owners))
	}
}
