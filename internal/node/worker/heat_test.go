package worker

import (
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func TestAFewCallsShowUntilTheyAreOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHeat()
		time.Sleep(time.Hour)
		h.count("cart", "a", 3)
		h.count("order", "a", 1)
		want := []admin.HotEntity{{Type: "cart", ID: "a", CallsPerSecond: 0.6}, {Type: "order", ID: "a", CallsPerSecond: 0.2}}
		for second := range heatSeconds {
			if got := h.hottest(); !slices.Equal(got, want) {
				t.Fatalf("after %d s: %v", second, got)
			}
			time.Sleep(time.Second)
		}
		if got := h.hottest(); len(got) != 0 {
			t.Errorf("these have cooled: %v", got)
		}
	})
}

func TestAHotEntityIsFoundAmongManyAndGivesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, others := newHeat(), 0
		// The second has a thousandth of the calls, and follows one that had half.
		for _, hot := range []struct {
			id   string
			rate int
		}{{"first", 20_000}, {"second", 20}} {
			for range 100 * 8 {
				time.Sleep(10 * time.Millisecond)
				for range 200 {
					if others++; others%(20_000/hot.rate) == 0 {
						h.count("cart", hot.id, 1)
					}
					h.count("cart", strconv.Itoa(others), 1)
				}
			}
			got, rate := h.hottest(), float64(hot.rate)
			if len(got) != admin.MaxTop || got[0].ID != hot.id || got[0].CallsPerSecond < 0.95*rate || got[0].CallsPerSecond > 1.05*rate {
				t.Errorf("want %v, got %v of %d", hot, got[0], len(got))
			}
			if got[1].CallsPerSecond > 0.2 {
				t.Errorf("one call is reported as %v", got[1])
			}
		}
	})
}

func TestCountingAllocatesNothing(t *testing.T) {
	h, ids := newHeat(), manyIDs()
	if n := testing.AllocsPerRun(1, func() { // after one run that is not counted
		for _, id := range ids {
			h.count("cart", id, 1)
		}
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestWhatIsACall(t *testing.T) {
	steps := &call.Transaction{Parts: []call.Part{{Steps: make([]call.Step, 5)}, {Steps: make([]call.Step, 2)}}}
	for name, c := range map[string]struct {
		req  call.Request
		want int
	}{
		"a view":                      {call.Request{Kind: call.View}, 1},
		"a send":                      {call.Request{Kind: call.Command, Delivery: call.Delivery{ID: "m"}}, 1},
		"an async command":            {call.Request{Kind: call.Command, Async: true}, 1},
		"an async command's delivery": {call.Request{Kind: call.Command, Delivery: call.Delivery{ID: "m"}, Target: "m"}, 0},
		"a transaction's own steps":   {call.Request{Kind: call.Prepare, Transaction: steps}, 2},
		"a transaction with no parts": {call.Request{Kind: call.Transact, Transaction: &call.Transaction{}}, 0},
		"the end of a transaction":    {call.Request{Kind: call.Settle}, 0},
		"the end of a receipt":        {call.Request{Kind: call.Forget}, 0},
		"a read of events":            {call.Request{Kind: call.Watch}, 0},
		"a wait for a run":            {call.Request{Kind: call.Query, Wait: true}, 0},
	} {
		if got := callsIn(&c.req); got != c.want {
			t.Errorf("%s is %d calls, want %d", name, got, c.want)
		}
	}
}

func manyIDs() []string {
	ids := make([]string, 1<<16)
	for i := range ids {
		ids[i] = "customer-" + strconv.Itoa(1_000_000+i)
	}
	return ids
}

// BenchmarkHeat gives what counting adds to a call, and what a report costs.
func BenchmarkHeat(b *testing.B) {
	h, ids := newHeat(), manyIDs()
	for _, n := range []int{1, len(ids)} {
		b.Run(strconv.Itoa(n)+" ids", func(b *testing.B) {
			b.ReportAllocs()
			var starts atomic.Int64
			b.RunParallel(func(pb *testing.PB) {
				req := call.Request{Kind: call.Command}
				for i := int(starts.Add(7919)); pb.Next(); i++ {
					req.ID = ids[i&(n-1)]
					h.countRequest("cart", &req)
				}
			})
		})
	}
	b.Run("report", func(b *testing.B) {
		for b.Loop() {
			h.hottest()
		}
	})
}
