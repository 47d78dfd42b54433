package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

const pollingTarget = 0.98

// top measures what it costs calls that the hottest entities and the memory are asked for each second.
func top(ctx context.Context, args []string) (err error) {
	flags := flag.NewFlagSet("top", flag.ExitOnError)
	size := flags.Int("size", 1_000_000, "how many small entities are stored beside one of 1 MB")
	rounds := flags.Int("rounds", 3, "how often each side is measured")
	duration := flags.Duration("duration", 80*time.Second, "how long each run lasts; a gateway measures a large cluster's memory about every 80 s")
	if err := parseFlags(flags, args); err != nil {
		return err
	} else if *size < 1 || *rounds < 1 || *duration < time.Second {
		return errors.New("-size and -rounds are at least 1, and -duration at least 1s")
	}
	s := &stage{name: "top", http: &http.Client{Timeout: patience}}
	if s.rig, err = newRig(ctx, "wrk"); err != nil {
		return err
	}
	defer func() { err = s.close(err) }()
	s.store = goredis.NewClient(&goredis.Options{Addr: s.redisAddr()})
	defer s.store.Close()
	counters, err := s.storeCrowd(ctx, *size)
	if err != nil {
		return err
	}
	w, err := newWrk(s.dir, 1)
	if err != nil {
		return err
	}

	var longest [2]time.Duration
	var seen polled
	side := func(i int, name string) contender {
		return contender{name, func(ctx context.Context) (sample, error) {
			if err := s.store.SlowLogReset(ctx).Err(); err != nil {
				return sample{}, err
			}
			polling, stop := context.WithCancel(ctx)
			ended := make(chan error, 1)
			if i == 0 {
				go func() { ended <- seen.poll(polling, s) }()
			} else {
				ended <- nil
			}
			result, err := counters.measure(ctx, w, scenarios[0], *duration)
			stop()
			err = errors.Join(err, <-ended)
			slow, unread := s.store.SlowLogGet(ctx, -1).Result()
			for _, command := range slow {
				longest[i] = max(longest[i], command.Duration)
			}
			return result, errors.Join(err, unread)
		}}
	}
	sides := []contender{side(0, "polled"), side(1, "not polled")}
	samples, err := alternate(ctx, "top", *rounds, sides...)
	if err = errors.Join(err, counters.audit(ctx)); err != nil {
		return err
	} else if seen.measurements == 0 {
		return errors.New("no report on the memory came; give a longer -duration")
	}
	var rows [][]string
	for i, side := range sides {
		rows = append(rows, []string{side.name, rateOf(samples[i]), latencyOf(samples[i]), fmt.Sprintf("%.1f", longest[i].Seconds()*1000)})
	}
	ratios, m := ratiosOf(samples[0], samples[1], sample.rate), seen.memory
	fmt.Printf("%s\n\n%s\nThe ratio is %s; %s.\n", machine(), markdown([]string{"", "calls/s", "p50, p99 (ms)", "longest Redis command (ms)"}, rows),
		ratioOf(ratios), verdictOn(fmt.Sprint("at least ", pollingTarget), median(ratios) >= pollingTarget))
	fmt.Printf("The memory was measured %d times, and the slowest answer took %.2f s. The last read %d of %d shards whole, and named %s first, with %d bytes.\n",
		seen.measurements, seen.slowest.Seconds(), m.WholeShards, m.Shards, m.Largest[0].ID, m.Largest[0].Bytes)
	return nil
}

// storeCrowd stores the entities, starts a cluster beside them, and has Redis log its commands of over 0.5 ms.
func (s *stage) storeCrowd(ctx context.Context, size int) (*target, error) {
	small := states(100)
	err := s.storeHeap(ctx, size+1, func(n int) (string, []record.Op) {
		if n < size {
			return small(n)
		}
		large := record.Entity{Version: "a.1", StateVersion: 1, State: []byte(`"` + strings.Repeat("x", 1_000_000) + `"`)}
		return "large", []record.Op{record.Put(record.EntityField("large"), large.Encode())}
	})
	if err != nil {
		return nil, err
	}
	c, err := newCluster(ctx, s.rig)
	if err == nil {
		err = c.add(ctx)
	}
	if err != nil {
		return nil, err
	}
	s.gateway = c.gateway
	counters := &target{name: "the cluster", url: c.gateway.URL}
	return counters, errors.Join(counters.seed(ctx, manyIDs), s.store.Do(ctx, "CONFIG", "SET", "slowlog-log-slower-than", 500, "slowlog-max-len", 1_000_000).Err())
}

// polled is what a console has seen.
type polled struct {
	memory       admin.Memory
	measurements int
	slowest      time.Duration
}

// poll asks for both reports each second, until ctx ends.
func (p *polled) poll(ctx context.Context, s *stage) error {
	base := s.gateway.AdminURL + "/v1/cluster/"
	for asking := context.WithoutCancel(ctx); ; {
		began := time.Now()
		var memory admin.Memory
		if err := errors.Join(s.call(asking, http.MethodGet, base+"memory", "", &memory), s.call(asking, http.MethodGet, base+"hot", "", new(admin.HotList))); err != nil {
			return err
		}
		if p.slowest = max(p.slowest, time.Since(began)); !memory.MeasuredAt.Equal(p.memory.MeasuredAt) {
			p.memory, p.measurements = memory, p.measurements+1
		}
		if !pause(ctx, time.Second) {
			return nil
		}
	}
}
