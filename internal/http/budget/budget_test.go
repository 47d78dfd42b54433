package budget

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const limit = 144 << 20

var answer = make([]byte, 4<<20)

// bubble also checks that the pool is empty at the end.
func bubble(t *testing.T, test func(t *testing.T, p *Pool, clients *sync.WaitGroup)) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool(limit)
		var clients sync.WaitGroup
		test(t, p, &clients)
		clients.Wait()
		time.Sleep(lookEvery)
		if p.used != 0 || p.reserved != 0 || len(p.holds)+len(p.sharers)+len(p.byCaller)+len(p.waiters) > 0 {
			t.Errorf("the pool still has %+v", p)
		}
	})
}

// download takes an answer at a rate in bytes a second, or with zero not at all. It reports whether all of it came.
func download(t *testing.T, p *Pool, caller string, repeatable bool, rate int) bool {
	const piece = 64 << 10
	h := &Hold{Pool: p, Caller: caller}
	defer h.Release()
	if repeatable && h.Fetch(t.Context(), &call.Request{}, 1, func() call.Reply { return call.Reply{Body: answer} }).Err != nil {
		return false
	}
	cut := make(chan struct{})
	h.Transfer(len(answer), func() { close(cut) })
	if used := p.Used(); used > limit {
		t.Errorf("%d bytes are held", used)
	}
	h.Moved(4 * piece) // the system's buffers take these
	for range len(answer) / piece {
		wait := time.Minute
		if rate > 0 {
			wait = piece * time.Second / time.Duration(rate)
		}
		select {
		case <-cut:
			return false
		case <-time.After(wait):
		}
		if rate == 0 || !h.Moved(piece) {
			return false
		}
	}
	return true
}

func TestThoseWhoDoNotReadLoseTheirPlaces(t *testing.T) {
	for _, repeatable := range []bool{true, false} {
		bubble(t, func(t *testing.T, p *Pool, clients *sync.WaitGroup) {
			clients.Go(func() {
				if !download(t, p, "", true, 512<<10) {
					t.Error("a slow reader was cut")
				}
			})
			time.Sleep(time.Second)
			for range 600 {
				clients.Go(func() { download(t, p, "", repeatable, 0) })
			}
			synctest.Wait()
			began := time.Now()
			if !download(t, p, "", true, 100<<20) || time.Since(began) > 2*patience {
				t.Errorf("a quick reader failed, or took %v", time.Since(began))
			}
		})
	}
}

func TestACrowdThatReadsIsServedInTurn(t *testing.T) {
	bubble(t, func(t *testing.T, p *Pool, clients *sync.WaitGroup) {
		for range 300 {
			clients.Go(func() {
				if !download(t, p, "", true, 8<<20) {
					t.Error("a reader failed")
				}
			})
		}
	})
}

func TestTheSlowestReaderIsServedWhileThereIsRoom(t *testing.T) {
	bubble(t, func(t *testing.T, p *Pool, clients *sync.WaitGroup) {
		for range limit * 2 / 3 / len(answer) {
			clients.Go(func() {
				if !download(t, p, "", true, 10<<10) {
					t.Error("a reader was cut")
				}
			})
			time.Sleep(time.Second)
		}
	})
}

func TestTheCallerWhoHoldsLeastGoesFirst(t *testing.T) {
	bubble(t, func(t *testing.T, p *Pool, clients *sync.WaitGroup) {
		var served atomic.Bool
		for i := range 600 {
			if i == 100 {
				clients.Go(func() { served.Store(download(t, p, "modest", true, 100<<20)) })
			}
			clients.Go(func() { download(t, p, "greedy", true, 0) })
			time.Sleep(time.Millisecond)
		}
		time.Sleep(patience)
		if !served.Load() {
			t.Error("it still waits")
		}
	})
}

func TestAStuckWorkerKeepsNoRoom(t *testing.T) {
	bubble(t, func(t *testing.T, p *Pool, _ *sync.WaitGroup) {
		stuck := &Hold{Pool: p}
		defer stuck.Release()
		stuck.Reserve(t.Context(), limit*2/3, time.Time{})
		if !download(t, p, "", true, 100<<20) {
			t.Error("a reader failed")
		}
	})
}

func TestASharedBufferCountsOnce(t *testing.T) {
	bubble(t, func(t *testing.T, p *Pool, _ *sync.WaitGroup) {
		for range 600 {
			h := &Hold{Pool: p}
			defer h.Release()
			h.TransferShared(answer, func() { t.Error("a viewer was cut") })
		}
		if used := p.Used(); used != int64(len(answer)) {
			t.Errorf("%d bytes are held", used)
		}
	})
}

func TestAFloodOfUnreadCommandsStarvesNoRead(t *testing.T) {
	bubble(t, func(t *testing.T, p *Pool, clients *sync.WaitGroup) {
		var served atomic.Bool
		for i := range 600 {
			if i == 100 {
				clients.Go(func() { served.Store(download(t, p, "", true, 100<<20)) })
			}
			clients.Go(func() { download(t, p, "", false, 0) })
			time.Sleep(5 * time.Millisecond) // so none is there long enough to fall due
		}
		if !served.Load() {
			t.Error("it still waits")
		}
	})
}
