package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

// sentinelFault is one scenario of the Sentinel benchmark.
type sentinelFault struct {
	name, durability string
	// frozen takes one Sentinel along, as the loss of a machine would.
	frozen bool
	// rolledBack first cuts replication, and then replaces the shard manager's worker.
	rolledBack bool
}

var sentinelFaults = []sentinelFault{
	{name: "kill", durability: "auto"},
	{name: "freeze", durability: "auto", frozen: true},
	{name: "kill-rollback", durability: "primary", rolledBack: true},
	{name: "freeze-rollback", durability: "primary", frozen: true, rolledBack: true},
	{name: "kill-replica", durability: "replica"},
}

// sentinel measures how soon calls succeed after Sentinels have promoted a replica.
func sentinel(ctx context.Context, args []string) (err error) {
	flags := flag.NewFlagSet("go run ./bench sentinel", flag.ExitOnError)
	only := flags.String("scenario", "", "which scenarios to run, comma-separated (default all)")
	if err := parseFlags(flags, args); err != nil {
		return err
	}
	chosen := sentinelFaults
	if *only != "" {
		chosen = nil
		for name := range strings.SplitSeq(*only, ",") {
			i := slices.IndexFunc(sentinelFaults, func(l sentinelFault) bool { return l.name == name })
			if i < 0 {
				return fmt.Errorf("there is no scenario %q; docs/performance.md lists them", name)
			}
			chosen = append(chosen, sentinelFaults[i])
		}
	}

	programs, err := newRig(ctx)
	if err != nil {
		return err
	}
	defer func() { err = programs.close(err) }()
	gateway, err := programs.build(ctx, "the gateway", proc.GatewayPackage)
	if err != nil {
		return err
	}
	worker, err := programs.build(ctx, "the worker", proc.WorkerPackage)
	if err != nil {
		return err
	}
	var figures []figure
	for _, loss := range chosen {
		progress("running %s", loss.name)
		more, err := loss.run(ctx, gateway, worker)
		if figures = append(figures, more...); err != nil {
			return judge(figures, fmt.Errorf("%s: %w", loss.name, err))
		}
	}
	return judge(figures, nil)
}

func (l sentinelFault) run(ctx context.Context, gateway, worker proc.Spec) (figures []figure, err error) {
	r, err := newRig(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = r.close(err) }()
	w := &watchedRedis{rig: r}
	defer w.closeClients()
	replicas := 1
	if l.durability == "replica" {
		replicas = 2 // one to promote, and one to confirm afterwards
	}
	if err := w.watch(ctx, replicas); err != nil {
		return nil, err
	}
	gateway.Env, worker.Env = []string{"SHARDKEEL_REDIS_URL=" + w.url}, []string{"SHARDKEEL_REDIS_URL=" + w.url}
	t := &trial{cluster: &cluster{rig: r, workerSpec: worker}, event: event{name: l.name}}
	t.set("DURABILITY", l.durability)
	t.set("REBALANCE_RATE", "1")
	starting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if t.gateway, err = proc.StartGateway(starting, gateway); err != nil {
		return nil, err
	}
	r.processes = append(r.processes, t.gateway.Process)
	if err := t.resize(ctx, 3); err != nil {
		return nil, err
	}
	t.traffic = startTraffic(ctx, t.gateway.URL, l.name, steady)
	defer t.traffic.finish()
	if err := errors.Join(t.traffic.awaitAnswers(ctx, time.Now()), w.awaitAcquaintance(ctx)); err != nil {
		return nil, err
	}
	err = l.strike(ctx, t, w)
	return t.figures, err
}

func (l sentinelFault) strike(ctx context.Context, t *trial, w *watchedRedis) error {
	if l.rolledBack {
		v, err := t.pick(ctx, true)
		if err = errors.Join(err, w.cutReplication(ctx)); err != nil {
			return err
		}
		v.Kill()
		t.forget(v.Worker)
		if err := t.resize(ctx, 3); err != nil {
			return err
		}
	}
	struck := time.Now()
	if !l.frozen {
		w.redis.Kill()
	} else if err := errors.Join(w.redis.Freeze(), w.firstSentinel.Freeze()); err != nil {
		return err
	}
	promoted, err := w.awaitPromotion(ctx)
	if err != nil {
		return err
	}
	calls, err := t.settled(ctx, promoted)
	if err != nil {
		return err
	}
	t.note("Redis promotes the replica", millis(promoted.Sub(struck)), "", true)
	t.within("every id answers after that", calls.answeredAgain(promoted).Sub(promoted), promotionTarget)

	calls = t.traffic.finish()
	values, err := t.traffic.values(ctx)
	if err != nil {
		return err
	}
	a, target := calls.audit(values), ""
	if l.durability != "primary" {
		target = "0, 0"
	}
	t.note("writes lost, repeated", fmt.Sprintf("%d, %d (%d acknowledged, %d unknown)", a.lost, a.repeated, a.acknowledged, a.unknown),
		target, a.lost == 0 && a.repeated == 0)
	return nil
}

// watchedRedis adds replicas and three Sentinels to a rig's Redis.
type watchedRedis struct {
	*rig
	url                 string
	master              *redis.Client
	replicas, sentinels []*redis.Client
	firstSentinel       *proc.Process
}

func (w *watchedRedis) watch(ctx context.Context, replicas int) error {
	addr := strings.TrimPrefix(w.redisURL, "redis://")
	master := strings.Replace(addr, ":", " ", 1)
	w.master = redis.NewClient(&redis.Options{Addr: addr})
	if err := w.master.ConfigSet(ctx, "repl-diskless-sync", "no").Err(); err != nil {
		return err
	}
	for range replicas {
		replica, err := w.launch(ctx, "Finished with success", "appendonly yes\nreplicaof "+master)
		if err != nil {
			return err
		}
		w.replicas = append(w.replicas, replica)
	}
	var addrs []string
	for i := range 3 {
		config := "sentinel monitor main " + master + " 2\nsentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 3000"
		s, err := w.launch(ctx, `\+monitor master`, config, "--sentinel")
		if err != nil {
			return err
		}
		if i == 0 {
			w.firstSentinel = w.processes[len(w.processes)-1]
		}
		w.sentinels, addrs = append(w.sentinels, s), append(addrs, s.Options().Addr)
	}
	w.url = "redis+sentinel://" + addrs[0] + "?master_name=main&addr=" + strings.Join(addrs[1:], "&addr=")
	return nil
}

// launch starts one more redis-server, and returns a client of it.
func (w *watchedRedis) launch(ctx context.Context, ready, config string, args ...string) (*redis.Client, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	_ = l.Close()
	host, port, _ := net.SplitHostPort(l.Addr().String())
	dir := filepath.Join(w.dir, port)
	file := filepath.Join(dir, "redis.conf")
	if err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(file, fmt.Appendf(nil, "bind %s\nport %s\n%s\n", host, port, config), 0o600)); err != nil {
		return nil, err
	}
	if _, err := w.start(ctx, ready, proc.Spec{Name: "redis-server " + port, Path: "redis-server", Dir: dir, Args: append([]string{file}, args...)}); err != nil {
		return nil, err
	}
	return redis.NewClient(&redis.Options{Addr: l.Addr().String()}), nil
}

func (w *watchedRedis) closeClients() {
	for _, c := range slices.Concat(w.replicas, w.sentinels, []*redis.Client{w.master}) {
		_ = c.Close()
	}
}

func (w *watchedRedis) awaitAcquaintance(ctx context.Context) error {
	want := fmt.Sprintf("slaves=%d,sentinels=%d", len(w.replicas), len(w.sentinels))
	return await(ctx, func(ctx context.Context) error {
		for _, s := range w.sentinels {
			if info := s.Info(ctx, "sentinel").Val(); !strings.Contains(info, want) {
				return fmt.Errorf("a Sentinel does not have %s: %s", want, info)
			}
		}
		return nil
	})
}

func (w *watchedRedis) cutReplication(ctx context.Context) error {
	return errors.Join(w.master.Do(ctx, "acl", "setuser", "default", "-psync", "-sync").Err(), w.master.ClientKillByFilter(ctx, "type", "replica").Err())
}

// awaitPromotion returns the last moment at which no replica was a master.
func (w *watchedRedis) awaitPromotion(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for before := time.Now(); pause(ctx, 10*time.Millisecond); {
		asked := time.Now()
		for _, replica := range w.replicas {
			if strings.Contains(replica.Info(ctx, "replication").Val(), "role:master") {
				return before, nil
			}
		}
		before = asked
	}
	return time.Time{}, fmt.Errorf("wait for a promotion: %w", ctx.Err())
}
