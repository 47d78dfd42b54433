package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

// promotionTarget counts from the moment at which the replica calls itself a master.
const promotionTarget = 2 * time.Second

// redisNode is a redis-server that a failover scenario started.
type redisNode struct {
	process *proc.Process
	client  *redis.Client
}

// masterLoss is one scenario of the failover benchmark.
type masterLoss struct {
	name string
	// start starts a Redis, sets the rig's URL, and returns the master that is to fail and its replica.
	start func(context.Context, *rig) (master, replica redisNode, err error)
	// rollBack cuts replication, and then has a worker join and take its shards.
	freeze, rollBack bool
}

var masterLosses = []masterLoss{
	{name: "cluster-kill", start: redisCluster(false)},
	{name: "cluster-freeze", start: redisCluster(false), freeze: true},
	{name: "cluster-kill-rollback", start: redisCluster(true), rollBack: true},
	{name: "cluster-freeze-rollback", start: redisCluster(true), freeze: true, rollBack: true},
}

// failover measures how soon after Redis's own promotion every shard answers again.
func failover(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("go run ./bench failover", flag.ExitOnError)
	prefix := flags.String("scenario", "", "run only the scenarios whose names begin with this")
	if err := parseFlags(flags, args); err != nil {
		return err
	}
	r, err := newRig(ctx)
	if err != nil {
		return err
	}
	var figures []figure
	var names []string
	for _, loss := range masterLosses {
		if names = append(names, loss.name); err != nil || !strings.HasPrefix(loss.name, *prefix) {
			continue
		}
		for _, p := range r.processes {
			p.Kill()
		}
		t := trial{event: event{name: loss.name}}
		if err = loss.run(ctx, r, &t); err != nil {
			err = fmt.Errorf("%s: %w", loss.name, err)
		}
		figures = append(figures, t.figures...)
	}
	if err == nil && len(figures) == 0 {
		err = fmt.Errorf("no scenario begins with %q; use %s", *prefix, strings.Join(names, ", "))
	}
	return judge(figures, r.close(err))
}

func (l masterLoss) run(ctx context.Context, r *rig, t *trial) error {
	master, replica, err := l.start(ctx, r)
	if err != nil {
		return err
	}
	defer func() { _, _ = master.client.Close(), replica.client.Close() }()
	if t.cluster, err = newCluster(ctx, r); err != nil {
		return err
	}
	t.set("REBALANCE_RATE", "1")
	if l.rollBack {
		t.set("DURABILITY", "primary") // the default acknowledges nothing that could be rolled back
	}
	if err := t.resize(ctx, 2); err != nil {
		return err
	}
	t.traffic = startTraffic(ctx, t.gateway.URL, l.name, steady)
	defer t.traffic.finish()
	if l.rollBack {
		err := errors.Join(replica.client.Do(ctx, "config", "set", "masteruser", "nobody", "masterauth", "wrong").Err(),
			master.client.ClientKillByFilter(ctx, "type", "replica").Err(), t.resize(ctx, 3))
		if err != nil {
			return err
		}
	}
	if err := t.traffic.awaitAnswers(ctx, time.Now()); err != nil {
		return err
	}

	failed := time.Now()
	if !l.freeze {
		master.process.Kill()
	} else if err := master.process.Freeze(); err != nil {
		return err
	}
	if err := replica.awaitText(ctx, "role:master", "info", "replication"); err != nil {
		return err
	}
	promoted := time.Now()
	calls, err := t.settled(ctx, promoted)
	if err != nil {
		return err
	}
	t.note("Redis promotes the replica", millis(promoted.Sub(failed)), "", true)
	t.within("every id answers, after that", calls.answeredAgain(promoted).Sub(promoted), promotionTarget)
	return nil
}

// awaitText waits until the answer to a command contains text.
func (n redisNode) awaitText(ctx context.Context, text string, command ...any) error {
	return await(ctx, func(ctx context.Context) error {
		answer, err := n.client.Do(ctx, command...).Text()
		if err == nil && !strings.Contains(answer, text) {
			err = fmt.Errorf("%s does not say %q", n.process.Name, text)
		}
		return err
	})
}
