package main

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	mathrand "math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	walletPackage = "github.com/shardkeel/shardkeel/bench/walletworker"
	// openingCents is more than any run can take from one wallet.
	openingCents = 1_000_000_000
	flowTarget   = time.Second
)

//go:embed transfers.lua
var transfersScript string

var transactionScenarios = map[string]func(*stage, context.Context) error{
	"transfers": (*stage).transfers,
	"kill":      (*stage).killAmidTransfers,
}

// transactions measures transfers between two wallets. It fails if a target is missed.
func transactions(ctx context.Context, args []string) error {
	var o effectsOptions
	flags := flag.NewFlagSet("go run ./bench transactions", flag.ExitOnError)
	list := flags.String("scenario", "transfers,kill", "which scenarios to run, comma-separated")
	flags.IntVar(&o.rounds, "rounds", 5, "how often each side of a ratio is measured, and how many workers are killed")
	flags.DurationVar(&o.duration, "duration", 3*time.Second, "the length of one measurement, in whole seconds")
	flags.BoolVar(&o.peers, "peers", false, "also measure PostgreSQL, whose server must be installed")
	switch err := o.parse(flags, args); {
	case err != nil:
		return err
	case o.rounds < 1:
		return errors.New("-rounds must be at least 1")
	}
	return playAll(ctx, transactionScenarios, *list, o)
}

// bank is a service that has wallets.
type bank service

// openBank starts a gateway and two workers.
func (s *stage) openBank(ctx context.Context) (*cluster, bank, error) {
	c, err := newCluster(ctx, s.rig)
	if err != nil {
		return nil, bank{}, err
	}
	if c.workerSpec, err = s.build(ctx, "the worker", walletPackage); err == nil {
		err = c.resize(ctx, 2)
	}
	return c, bank{"Shardkeel", c.gateway.URL}, err
}

func (b bank) wallet(n int) string { return b.url + "/v1/entities/wallet/" + strconv.Itoa(n) }

func (s *stage) fund(ctx context.Context, b bank, wallets int) error {
	return each(ctx, wallets, func(ctx context.Context, n int) error {
		return s.call(ctx, http.MethodPost, b.wallet(n)+"/credit", fmt.Sprintf(`{"cents":%d}`, openingCents), &struct{}{})
	})
}

// auditBank requires that money has moved, and that none is made or lost. It asks again, since transfers may still be in flight.
func (s *stage) auditBank(ctx context.Context, b bank, wallets int) error {
	return await(ctx, func(ctx context.Context) error {
		var sum, moved atomic.Int64
		err := each(ctx, wallets, func(ctx context.Context, n int) error {
			var wallet struct{ Cents int64 }
			err := s.call(ctx, http.MethodGet, b.wallet(n), "", &wallet)
			sum.Add(wallet.Cents - openingCents)
			moved.Add(max(wallet.Cents-openingCents, 0))
			return err
		})
		if err == nil && (sum.Load() != 0 || moved.Load() == 0) {
			return fmt.Errorf("the wallets of %s are off by %d cents, and %d have moved", b.name, sum.Load(), moved.Load())
		}
		return err
	})
}

// transfers compares them with the reference's plain writes.
func (s *stage) transfers(ctx context.Context) error {
	_, own, err := s.openBank(ctx)
	if err != nil {
		return err
	}
	banks := []bank{own}
	if s.options.peers {
		peers, stop, err := s.startPostgresPeers(ctx,
			postgresPeer{"PostgreSQL, own transaction", "postgres-transaction"}, postgresPeer{"PostgreSQL, stored function", "postgres-function"})
		defer stop()
		if err != nil {
			return err
		}
		for _, p := range peers {
			banks = append(banks, bank(p))
		}
	}
	reference := &target{name: "the reference"}
	if reference.url, err = s.startReference(ctx); err != nil {
		return err
	}
	adds, err := newWrk(s.dir, 1)
	moves, more := newWrkOf(filepath.Join(s.dir, "transfers.lua"), transfersScript, 1)
	moves.timeout, err = 10*time.Second, errors.Join(err, more, reference.seed(ctx, manyIDs))
	for _, b := range banks {
		err = errors.Join(err, s.fund(ctx, b, manyIDs))
	}
	if err != nil {
		return err
	}

	for _, spread := range []struct {
		name   string
		target float64
	}{{"evenly", 0.35}, {"zipf", 0.2}} {
		sides := []contender{{reference.name, func(ctx context.Context) (sample, error) {
			return reference.measure(ctx, adds, scenarios[0], s.options.duration)
		}}}
		for _, b := range banks {
			sides = append(sides, contender{b.name, func(ctx context.Context) (sample, error) {
				return moves.runWith(ctx, b.url, scenarios[0].connections, s.options.duration, strconv.Itoa(manyIDs), spread.name)
			}})
		}
		samples, err := alternate(ctx, spread.name, s.options.rounds+1, sides...)
		if err != nil {
			return err
		}
		for i, b := range banks {
			with := samples[i+1][1:] // the first round warms up
			ratios := ratiosOf(with, samples[0][1:], sample.rate)
			measured := fmt.Sprintf("%s: %s a second; p50 and p99 %s ms", ratioOf(ratios), rateOf(with), latencyOf(with))
			if b == own {
				s.note(spread.name+", "+b.name, measured, fmt.Sprint(spread.target), median(ratios) >= spread.target)
			} else {
				s.tell(spread.name+", "+b.name, measured)
			}
		}
	}
	for _, b := range banks {
		err = errors.Join(err, s.auditBank(ctx, b, manyIDs))
	}
	return errors.Join(err, reference.audit(ctx))
}

// killAmidTransfers uses few wallets, so that transfers soon meet any that stays held.
// Each worker has holders and coordinators, and the oldest is also the shard manager.
func (s *stage) killAmidTransfers(ctx context.Context) error {
	const wallets = 64
	c, b, err := s.openBank(ctx)
	if err == nil {
		err = s.fund(ctx, b, wallets)
	}
	var waits []time.Duration
	for round := 0; round < s.options.rounds && err == nil; round++ {
		victim := c.workers[round%2]
		var longest time.Duration
		longest, err = s.longestTransfer(ctx, b, wallets, func() {
			c.forget(victim)
			victim.Kill()
		})
		waits, err = append(waits, longest), errors.Join(err, c.resize(ctx, 2))
	}
	if err != nil {
		return err
	}
	slices.Sort(waits)
	worst := waits[len(waits)-1]
	s.note("the longest transfer round a SIGKILL", fmt.Sprintf("median %s, worst %s of %d", millis(waits[len(waits)/2]), millis(worst), len(waits)),
		millis(flowTarget), worst <= flowTarget)
	return s.auditBank(ctx, b, wallets)
}

// longestTransfer makes keyed transfers from a second before an event until two after it. Each must succeed.
func (s *stage) longestTransfer(ctx context.Context, b bank, wallets int, event func()) (longest time.Duration, _ error) {
	const step = `{"type":"wallet","id":"%d","method":"%s","input":{"cents":1}}`
	var mu sync.Mutex
	until := time.Now().Add(3 * time.Second)
	happened := make(chan struct{})
	time.AfterFunc(time.Second, func() {
		defer close(happened)
		event()
	})
	err := each(ctx, 16, func(ctx context.Context, _ int) error {
		for began := time.Now(); began.Before(until); began = time.Now() {
			pair := mathrand.Perm(wallets)
			body := fmt.Sprintf(`{"steps":[`+step+","+step+"]}", pair[0], "debit", pair[1], "credit")
			req, err := http.NewRequestWithContext(ctx, http.MethodPost, b.url+"/v1/transactions", strings.NewReader(body))
			if err != nil {
				return err
			}
			req.Header.Set("Idempotency-Key", rand.Text())
			if err := s.do(req, &struct{}{}); err != nil {
				return err
			}
			mu.Lock()
			longest = max(longest, time.Since(began))
			mu.Unlock()
		}
		return nil
	})
	<-happened
	return longest, err
}
