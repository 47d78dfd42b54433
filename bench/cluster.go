package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

// patience bounds every wait for the cluster. It is far beyond any target.
const patience = 30 * time.Second

// cluster is a gateway and a changing set of workers on a rig.
type cluster struct {
	*rig
	gateway *proc.Gateway
	// workers are those running, oldest first.
	workers []*proc.Worker
	// workerSpec is what the next worker starts from.
	workerSpec proc.Spec
	started    int
}

func newCluster(ctx context.Context, r *rig) (*cluster, error) {
	return newClusterOf(ctx, r, proc.WorkerPackage)
}

// newClusterOf gives env to every program.
func newClusterOf(ctx context.Context, r *rig, workerPackage string, env ...string) (*cluster, error) {
	c := &cluster{rig: r}
	spec, err := r.build(ctx, "the gateway", proc.GatewayPackage)
	if err != nil {
		return nil, err
	}
	if c.workerSpec, err = r.build(ctx, "the worker", workerPackage); err != nil {
		return nil, err
	}
	spec.Env, c.workerSpec.Env = append(spec.Env, env...), append(c.workerSpec.Env, env...)
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if c.gateway, err = proc.StartGateway(ctx, spec); err != nil {
		return nil, err
	}
	r.processes = append(r.processes, c.gateway.Process)
	return c, nil
}

// set gives a setting to the workers started from now on.
func (c *cluster) set(name, value string) {
	c.workerSpec.Env = append(c.workerSpec.Env, "SHARDKEEL_"+name+"="+value)
}

// add starts a worker and waits until it is up.
func (c *cluster) add(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	c.started++
	spec := c.workerSpec
	spec.Name = fmt.Sprint("worker ", c.started)
	w, err := proc.StartWorker(ctx, spec)
	if err != nil {
		return err
	}
	c.processes, c.workers = append(c.processes, w.Process), append(c.workers, w)
	_, err = w.UID(ctx)
	return err
}

// stopOldest ends a worker with SIGTERM. The oldest is usually the manager's.
func (c *cluster) stopOldest(ctx context.Context) error { return c.stop(ctx, c.workers[0]) }

func (c *cluster) stop(ctx context.Context, w *proc.Worker) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	c.forget(w)
	code, err := w.Term(ctx)
	if err == nil && code != 0 {
		err = fmt.Errorf("%s exited with %d after SIGTERM", w.Name, code)
	}
	return err
}

func (c *cluster) forget(w *proc.Worker) {
	c.workers = slices.DeleteFunc(c.workers, func(other *proc.Worker) bool { return other == w })
}

// resize starts or stops workers until there are n, and waits for even shares.
func (c *cluster) resize(ctx context.Context, n int) error {
	for len(c.workers) != n {
		step := c.add
		if len(c.workers) > n {
			step = c.stopOldest
		}
		if err := step(ctx); err != nil {
			return err
		}
	}
	return await(ctx, func(ctx context.Context) error {
		uids, err := c.uids(ctx)
		if err != nil {
			return err
		}
		return c.gateway.Balanced(ctx, uids...)
	})
}

// uids returns the workers' latest UIDs, in the order of c.workers.
func (c *cluster) uids(ctx context.Context) ([]string, error) {
	uids := make([]string, len(c.workers))
	for i, w := range c.workers {
		var err error
		if uids[i], err = w.UID(ctx); err != nil {
			return nil, err
		}
	}
	return uids, nil
}

func (c *cluster) managerUID(ctx context.Context) (string, error) {
	options, err := redis.ParseURL(c.redisURL)
	if err != nil {
		return "", err
	}
	client := redis.NewClient(options)
	defer client.Close()
	var lock struct{ Holder string }
	text, err := client.HGet(ctx, "shardkeel:{control}:view", "lock/shard-manager").Bytes()
	if err == nil {
		err = json.Unmarshal(text, &lock)
	}
	if err != nil {
		return "", fmt.Errorf("read the shard manager's lock: %w", err)
	}
	return lock.Holder, nil
}

// victim is a worker about to fail.
type victim struct {
	*proc.Worker
	// owned says which of the counters' shards it has.
	owned map[int]bool
}

func (v victim) owns(shard int) bool  { return v.owned[shard] }
func (v victim) lacks(shard int) bool { return !v.owned[shard] }

// pick returns the manager's worker, or else the oldest of the others.
func (c *cluster) pick(ctx context.Context, manager bool) (victim, error) {
	holder, err := c.managerUID(ctx)
	if err != nil {
		return victim{}, err
	}
	uids, err := c.uids(ctx)
	if err != nil {
		return victim{}, err
	}
	if !slices.Contains(uids, holder) {
		return victim{}, fmt.Errorf("the shard manager is %q, not one of %v", holder, uids)
	}
	i := slices.IndexFunc(uids, func(uid string) bool { return (uid == holder) == manager })
	v := victim{Worker: c.workers[i], owned: map[int]bool{}}
	shards, err := c.gateway.Shards(ctx, "counter")
	for _, s := range shards {
		if s.Owner == uids[i] {
			v.owned[s.Shard] = true
		}
	}
	if err == nil && len(v.owned) == 0 {
		err = fmt.Errorf("%s owns no shard", v.Name)
	}
	return v, err
}

// epochs holds the epoch of every shard of every sharded type, by type and number.
type epochs map[string]uint64

func (c *cluster) epochs(ctx context.Context) (epochs, error) {
	types, err := c.gateway.Types(ctx)
	if err != nil {
		return nil, err
	}
	all := epochs{}
	for _, typ := range types {
		shards, err := c.gateway.Shards(ctx, typ.Name)
		if err != nil {
			return nil, err
		}
		for _, s := range shards {
			all[fmt.Sprint(typ.Name, "/", s.Shard)] = s.Epoch
		}
	}
	return all, nil
}

// movesSince counts assignments: each raises its shard's epoch by one.
func (e epochs) movesSince(before epochs) (moves uint64) {
	for shard, was := range before {
		// An epoch that fell is no less a change of assignment.
		moves += max(e[shard], was) - min(e[shard], was)
	}
	return moves
}

// await polls seldom, because the checks share their cores with what is measured.
func await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if !pause(ctx, 200*time.Millisecond) {
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		}
	}
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
