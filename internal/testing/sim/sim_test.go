package sim

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	firstSeed = flag.Uint64("sim.seed", 1, "the first seed")
	seeds     = flag.Uint64("sim.seeds", 8, "how many seeds to run")
	onlyScene = flag.String("sim.scene", "", "play only the scene of this name")
	runFor    = flag.Duration("sim.for", 0, "run further seeds until this much real time has passed")
	failures  = flag.Int64("sim.failures", 1, "stop once this many seeds have failed")
	replays   = flag.Int("sim.replays", 0, "run each seed this many times more, and report how far the runs agree")
)

func TestSimulation(t *testing.T) {
	var (
		began     = time.Now()
		taken     atomic.Uint64
		failed    atomic.Int64
		runners   sync.WaitGroup
		mu        sync.Mutex
		runs      int
		simulated time.Duration
		counts    = map[string]int{}
	)
	for range runtime.GOMAXPROCS(0) {
		runners.Go(func() {
			for n := taken.Add(1) - 1; failed.Load() < *failures && (n < *seeds || time.Since(began) < *runFor); n = taken.Add(1) - 1 {
				t.Run(fmt.Sprint("seed=", *firstSeed+n), func(t *testing.T) {
					result := mustHold(t, *firstSeed+n)
					if t.Failed() {
						failed.Add(1)
					}
					mu.Lock()
					defer mu.Unlock()
					runs, simulated = runs+1, simulated+result.Simulated
					for name, count := range result.Counts {
						counts[name] += count
					}
				})
			}
		})
	}
	runners.Wait()
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%8d %s", counts[name], name)
	}
	took := time.Since(began)
	t.Logf("%d seeds simulated %v in %v: %.1f cluster-hours a minute", runs, simulated.Round(time.Second), took.Round(time.Second), simulated.Hours()/took.Minutes())
}

// mustHold runs a seed. If that breaks a guarantee, it saves the log.
func mustHold(t *testing.T, seed uint64) Result {
	if *onlyScene != "" && !slices.ContainsFunc(scripts, func(s script) bool { return s.name == *onlyScene }) {
		t.Fatalf("scripts.go has no scene %q", *onlyScene)
	}
	var log bytes.Buffer
	result := Run(t, Options{Seed: seed, Scene: *onlyScene, Log: &log})
	if result.Violation != nil {
		path := filepath.Join(os.TempDir(), fmt.Sprintf("shardkeel-sim-%d.log", seed))
		t.Errorf("%v\nthe log is %s; run it again with -sim.seed=%d -sim.seeds=1 -count=10", result.Violation, path, seed)
		if err := os.WriteFile(path, log.Bytes(), 0o600); err != nil {
			t.Error(err)
		}
	}
	return result
}

func TestTheSimulationFailsWithoutTheFence(t *testing.T) {
	for seed := range uint64(20) {
		if v := Run(t, Options{Seed: seed, Unfenced: true, Log: new(bytes.Buffer)}).Violation; v != nil {
			t.Log(v)
			return
		}
	}
	t.Error("the store took every commit, and the simulation found nothing")
}

// The plan must be the same in every run of a seed. The rest is only measured.
func TestReplay(t *testing.T) {
	if *replays == 0 {
		t.Skip("needs -sim.replays")
	}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		first := mustHold(t, seed)
		for range *replays {
			again := mustHold(t, seed)
			if !slices.Equal(first.Plan, again.Plan) {
				t.Errorf("seed %d has had two plans", seed)
			}
			same := 0
			for same < min(len(first.Effects), len(again.Effects)) && first.Effects[same] == again.Effects[same] {
				same++
			}
			t.Logf("seed %d: the first %d of %d effects are the same", seed, same, len(first.Effects))
		}
	}
}
