package entity

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

var seedFlag = flag.Uint64("seed", 0, "the seed of the random test; it fixes the choices, but not the scheduling")

// logged is one call of the random test. A command's input is a unique mark.
type logged struct {
	*pending
	id, mark string
}

func TestRandomRaces(t *testing.T) {
	for range 6 {
		seed := *seedFlag
		if seed == 0 {
			seed = rand.Uint64()
		}
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			run(t, func(r *rig) { race(r, seed) })
		})
	}
}

// Durations are whole milliseconds, so that many events fall on one instant and race.
func ms(rng *rand.Rand, below int) time.Duration {
	return time.Duration(rng.IntN(below)) * time.Millisecond
}

func race(r *rig, seed uint64) {
	slowly := func(h Handler) Handler {
		return func(t *Turn, state []byte) ([]byte, []byte, error) {
			time.Sleep(time.Duration(len(state)%5) * time.Millisecond)
			return h(t, state)
		}
	}
	r.rt.limits.Entities = 3
	r.typ.MaxIdle, r.typ.StopTimeout = 2*time.Millisecond, 3*time.Millisecond
	r.typ.Methods["slow"] = Method{Kind: call.Command, Run: slowly(appendInput)}
	if seed%2 == 0 {
		r.typ.OnStart, r.typ.OnStop = appending("<"), slowly(appending(">"))
	}
	var owner atomic.Pointer[Shard]
	owner.Store(r.shard)

	var wg sync.WaitGroup
	records := make([][]logged, 4)
	for client := range records {
		wg.Go(func() {
			rng := rand.New(rand.NewPCG(seed, uint64(client)+1))
			methods := []string{"add", "add", "add", "slow", "slow", "get", "reject", "fail"}
			for i := range 120 {
				time.Sleep(ms(rng, 4))
				id, method, mark := fmt.Sprint(rng.IntN(5)), methods[rng.IntN(len(methods))], ""
				if method != "get" {
					mark = fmt.Sprintf("(%d.%d)", client, i)
				}
				records[client] = append(records[client], logged{r.serve(owner.Load(), id, method, mark, within(ms(rng, 12))), id, mark})
			}
		})
	}
	wg.Go(func() {
		rng := rand.New(rand.NewPCG(seed, 0))
		for range 20 {
			time.Sleep(ms(rng, 12))
			old, pause := owner.Load(), ms(rng, 6)
			r.store.set(fault(rng.IntN(4)))
			time.Sleep(ms(rng, 3))
			switch rng.IntN(5) {
			case 0:
				ctx, cancel := context.WithTimeout(r.t.Context(), pause)
				old.Drain(ctx)
				cancel()
			case 1:
				wg.Go(func() { old.Drain(r.t.Context()) })
				time.Sleep(pause)
				old.Close()
			case 2:
				old.Close()
			case 3: // the old owner goes on serving for a while
				r.store.acquire("main")
				r.store.set(healthy)
				time.Sleep(pause)
				wg.Go(old.Close)
			default:
				r.store.set(healthy)
				continue
			}
			owner.Store(r.open("main"))
			r.store.set(healthy)
		}
	})
	wg.Wait()

	// Passivation alone must empty the last shard.
	pass(time.Second)
	r.resident()
	if entities, bytes := r.rt.entities.Load(), r.rt.bytes.Load(); entities != 0 || bytes != 0 {
		r.t.Errorf("%d entities and %d bytes are counted with none resident", entities, bytes)
	}
	for _, client := range records {
		for _, c := range client {
			c.judge(string(r.store.get(c.id).State))
		}
	}
}

func (c logged) judge(final string) {
	got, times := c.reply(), 0
	if c.mark != "" {
		times = strings.Count(final, c.mark)
	}
	// An absent entity shows its start hook's change, which is never stored alone.
	seen := strings.TrimPrefix(string(got.Body), "<")
	switch {
	case times > 1:
		c.t.Errorf("exactly once: %s was applied %d times", c.mark, times)
	case got.Err != nil:
		if times > 0 && got.Err.Outcome() == call.NotApplied {
			c.t.Errorf("honest errors: %s was applied, but got %v", c.mark, got.Err)
		}
	case c.mark != "" && times == 0, !strings.HasPrefix(strings.TrimPrefix(final, "<"), seen):
		c.t.Errorf("no answer before its commit: %s saw %q, but the state ended as %q", c.mark, got.Body, final)
	}
}
