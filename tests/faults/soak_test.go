package faults

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/history"
)

var soakFor = flag.Duration("faults.soak", 0, "run TestSoak, with random faults for this long")

const (
	soakPackage = "github.com/shardkeel/shardkeel/tests/faults/soakworker"
	// Each round has its own ids and history, so judging one takes no longer as the run goes on.
	soakRound = 30 * time.Second
	// soakKeyTTL outlasts any fault, or a repeated call could rightly apply twice.
	soakKeyTTL  = 25 * time.Second
	soakClients = 8
	soakPause   = 150 * time.Millisecond // at most, between one client's calls
	soakCalm    = time.Second            // between faults
)

// A soak is a rig in which the elder and the second gateway meet every fault
// but death. So whatever they leak adds up.
type soak struct {
	*storm
	elder *worker

	rounds, calls, relays int
	injected              map[string]int
}

// TestSoak wants a clean history from a long run, and nothing left over after it.
func TestSoak(t *testing.T) {
	if *soakFor == 0 {
		t.Skip("runs only with -faults.soak, such as -faults.soak 20m -timeout 30m")
	}
	// With GOGC set a server keeps no headroom, which would count as heap.
	r := newRig(t, redistest.Real(t, redistest.AppendOnly()), "GOGC=100", "SHARDKEEL_PPROF=true",
		"SHARDKEEL_ENTITY_MAX_IDLE=1s", fmt.Sprint("SHARDKEEL_IDEMPOTENCY_TTL=", soakKeyTTL))
	r.program = soakPackage
	r.up(3).addNoise()
	s := &soak{storm: &storm{rig: r}, elder: r.workers[0], injected: map[string]int{}}

	// A calm round first opens the connections and fills the caches that are there to stay.
	s.round(func() { time.Sleep(5 * soakCalm) })
	before := s.levelsAtRest()
	for end := time.Now().Add(*soakFor); time.Now().Before(end); {
		s.round(func() {
			for next := time.Now().Add(min(soakRound, time.Until(end))); time.Now().Before(next) && !t.Failed(); time.Sleep(soakCalm) {
				f := faults[s.rand.IntN(len(faults))]
				s.injected[f.name]++
				s.survive(s.sparing(f))
			}
		})
	}
	total := 0
	for _, n := range s.injected {
		total += n
	}
	t.Logf("clean: %d faults of %d kinds, %d recorded calls, %d keyed calls with a timer and a send each, %d replays",
		total, len(s.injected), s.calls, s.relays, s.replays.Load())
	s.wantLevels(before)
}

// sparing returns the fault in a form that ends neither the elder nor the second gateway.
func (s *soak) sparing(f fault) fault {
	inject := f.inject
	switch {
	case f.name == "SIGKILL of a gateway":
		f.inject = func(r *rig) {
			// The load leaves first, since the port may go to another process.
			r.gateways[0].Swap(r.gateway(1)).Kill()
			r.startGateway(0)
		}
	case f.name == "SIGKILL of a worker", f.name == "SIGTERM of a worker":
		f.inject = func(r *rig) {
			r.workers = slices.DeleteFunc(r.workers, func(w *worker) bool { return w == s.elder })
			inject(r)
			r.workers = append(r.workers, s.elder)
		}
	case strings.HasPrefix(f.name, "the manager dies"):
		f.inject = func(r *rig) {
			for r.manager() == s.elder {
				uid := s.elder.UID()
				r.gateway(1).Down(uid)
				r.awaitRejoin(s.elder, uid)
				r.awaitService()
			}
			inject(r)
		}
	}
	return f
}

// round runs the load on new ids during trouble, judges it, and deletes what it wrote.
func (s *soak) round(trouble func()) {
	s.t.Helper()
	s.rounds++
	relayed := s.startPacedLoad()
	ids := map[string]bool{}
	func() {
		defer s.verify() // also after a fault that ends the test
		trouble()
		s.stopLoad()
		for _, op := range s.history.Ops() {
			if s.calls++; !ids[op.Entity] {
				ids[op.Entity] = true
				s.mustRead(s.gateway(1), op.Entity)
			}
		}
	}()
	s.awaitNo("x:", "m:", "d:")
	for id, want := range relayed {
		var got struct{ Values []int64 }
		s.get(harness.EntityPath("list", id)+"/read", &got)
		if slices.Sort(got.Values); !slices.Equal(got.Values, want) {
			s.t.Errorf("exactly once: %s is %v, want %v", id, got.Values, want)
		}
		ids[id] = true
	}
	if s.t.Failed() {
		s.t.FailNow()
	}
	for id := range ids {
		s.await("the delete of "+id, func() bool { return s.gateway(1).Delete("list", id).Status == http.StatusNoContent })
	}
	s.t.Logf("round %d is clean: %v", s.rounds, s.levels())
	s.history, s.era = history.NewRecorder(s.seed), fmt.Sprint("round", s.rounds)
}

// startPacedLoad is a light startLoad with keyed relays beside it. After
// stopLoad, relayed has the values that each of their lists must come to hold.
func (s *soak) startPacedLoad() (relayed map[string][]int64) {
	relayed = map[string][]int64{}
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	client := func(n int, call func(random *rand.Rand, anyID func(prefix string) string)) {
		random := rand.New(rand.NewPCG(s.seed, uint64(s.rounds<<8|n)))
		anyID := func(prefix string) string { return idIn(random.IntN(harness.QuickShards), s.era+prefix) }
		wg.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(time.Duration(random.Int64N(int64(soakPause)))) {
				call(random, anyID)
			}
		})
	}
	for n := 1; n <= soakClients; n++ {
		client(n, func(random *rand.Rand, anyID func(string) string) {
			switch g, id, roll := s.gateway(random.IntN(len(s.gateways))), anyID("load"), random.IntN(10); {
			case roll < 3:
				s.read(n, g, id)
			case roll == 3:
				s.append(n, g, id, "reject")
			default:
				s.append(n, g, id, "")
			}
		})
	}
	client(soakClients+1, func(_ *rand.Rand, anyID func(string) string) {
		s.relays++
		value, from, to, relay := int64(s.relays), anyID("from"), anyID("to"), s.keyed
		if value%5 == 0 {
			relay = s.twice
		}
		if resp := relay(fmt.Sprint("key-", value), "list", from, "relay", fmt.Sprintf(`{"value":%d,"to":%q}`, value, to)); resp.Status/100 != 2 {
			s.t.Errorf("got %v, want success", resp)
		}
		relayed[from], relayed[to] = append(relayed[from], value), append(relayed[to], value)
	})
	s.stopLoad = func() {
		cancel()
		wg.Wait()
	}
	return relayed
}

// awaitNo waits until no shard has a field with one of the prefixes.
func (s *soak) awaitNo(prefixes ...any) {
	s.t.Helper()
	for end := time.Now().Add(soakKeyTTL + 2*harness.Patience); ; time.Sleep(200 * time.Millisecond) {
		left := s.stored(prefixes...)
		if len(left) == 0 {
			return
		}
		if time.Now().After(end) {
			s.t.Errorf("%d fields are left in Redis, such as %q", len(left), left[:min(5, len(left))])
			return
		}
	}
}
