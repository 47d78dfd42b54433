package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// sizing measures what an entity costs Redis in memory, and a write in CPU.
func sizing(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("go run ./bench sizing", flag.ExitOnError)
	entities := flags.Int("entities", 10_000, "how many entities of each size are stored")
	duration := flags.Duration("duration", 3*time.Second, "the length of one load, in whole seconds")
	if err := parseFlags(flags, args); err != nil {
		return err
	}
	switch {
	case *entities < 1 || *duration <= 0 || *duration%time.Second != 0:
		return errors.New("use -entities of 1 or more, and a -duration of whole seconds")
	}
	s := &stage{name: "sizing"}
	err := s.play(ctx, func(s *stage, ctx context.Context) error {
		// A small hash is packed, and would flatter a cluster of real size.
		if err := s.store.ConfigSet(ctx, "hash-max-listpack-entries", "0").Err(); err != nil {
			return err
		}
		url, err := s.startCluster(ctx)
		if err != nil {
			return err
		}
		if err := s.costOfWrites(ctx, url, *duration); err != nil {
			return err
		}
		return s.costOfStates(ctx, url, *entities)
	})
	if err != nil {
		return err
	}
	fmt.Println(machine())
	for _, f := range s.figures {
		fmt.Printf("%-36s %s\n", f.what, f.measured)
	}
	return nil
}

func (s *stage) costOfWrites(ctx context.Context, url string, d time.Duration) error {
	counters := &target{name: "shardkeel", url: url}
	if err := counters.seed(ctx, manyIDs); err != nil {
		return err
	}
	w, err := newWrk(s.dir, 1)
	if err != nil {
		return err
	}
	idle, err := s.redisCPU(ctx, func() error { time.Sleep(d); return nil })
	if err != nil {
		return err
	}
	s.tell("idle, a gateway and a worker", fmt.Sprintf("%.1f%% of a core", 100*idle.Seconds()/d.Seconds()))
	keyed := scenarios[0]
	keyed.title, keyed.keyed = "keyed "+keyed.title, true
	for _, load := range append([]scenario{keyed}, scenarios...) {
		var result sample
		cpu, err := s.redisCPU(ctx, func() (err error) {
			result, err = counters.measure(ctx, w, load, d)
			return err
		})
		if err != nil {
			return err
		}
		s.tell(load.title, fmt.Sprintf("%.1f µs of Redis CPU each, at %.0f a second", cpu.Seconds()*1e6/float64(result.Requests), result.rate()))
	}
	return counters.audit(ctx)
}

func (s *stage) costOfStates(ctx context.Context, url string, entities int) error {
	for round, size := range []int{20, 100, 1000, 10_000} {
		before, err := s.dataBytes(ctx)
		if err != nil {
			return err
		}
		state := `"` + strings.Repeat("x", size-2) + `"`
		cpu, err := s.redisCPU(ctx, func() error {
			return each(ctx, entities, func(ctx context.Context, i int) error {
				// The id is as long as a UUID.
				return s.call(ctx, http.MethodPost, fmt.Sprintf("%s/v1/entities/document/%d%035d/put", url, round, i), state, new(string))
			})
		})
		if err != nil {
			return err
		}
		after, err := s.dataBytes(ctx)
		if err != nil {
			return err
		}
		s.tell(fmt.Sprintf("a state of %d bytes", size), fmt.Sprintf("%d bytes in Redis; %.1f µs of Redis CPU to create",
			(after-before)/int64(entities), cpu.Seconds()*1e6/float64(entities)))
	}
	return nil
}

// redisCPU is the time that Redis's main thread, which is its limit, computes during work.
func (s *stage) redisCPU(ctx context.Context, work func() error) (time.Duration, error) {
	read := func() (time.Duration, error) {
		text, err := s.store.Info(ctx, "cpu").Bytes()
		if err != nil {
			return 0, err
		}
		user, userErr := strconv.ParseFloat(find(`used_cpu_user_main_thread:(\S+)`, text), 64)
		system, systemErr := strconv.ParseFloat(find(`used_cpu_sys_main_thread:(\S+)`, text), 64)
		if userErr != nil || systemErr != nil {
			return 0, errors.New("this Redis does not report its main thread's CPU; run the benchmark on Linux")
		}
		return time.Duration((user + system) * float64(time.Second)), nil
	}
	before, err := read()
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	after, err := read()
	return after - before, err
}
