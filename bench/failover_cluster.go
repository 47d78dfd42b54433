package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

const (
	clusterMasters = 3
	clusterSlots   = 16384
)

// redisCluster starts three masters with a replica each. The one to fail holds
// the control keys, or does not.
func redisCluster(control bool) func(context.Context, *rig) (master, replica redisNode, err error) {
	return func(ctx context.Context, r *rig) (master, replica redisNode, err error) {
		var nodes []redisNode
		defer func() {
			for _, n := range nodes {
				if n != master && n != replica {
					_ = n.client.Close()
				}
			}
		}()
		for range 2 * clusterMasters {
			n, err := r.addClusterNode(ctx, nodes)
			if err != nil {
				return master, replica, err
			}
			nodes = append(nodes, n)
		}
		for i, n := range nodes[clusterMasters:] {
			id := nodes[i].client.ClusterMyID(ctx).Val()
			err = errors.Join(err, n.awaitText(ctx, "OK", "cluster", "replicate", id))
		}
		for i, n := range nodes[clusterMasters:] {
			err = errors.Join(err, n.awaitText(ctx, "master_link_status:up", "info", "replication"))
			for _, other := range nodes {
				err = errors.Join(err, other.awaitText(ctx, "slave "+nodes[i].client.ClusterMyID(ctx).Val(), "cluster", "nodes"),
					other.awaitText(ctx, "cluster_state:ok", "cluster", "info"))
			}
		}
		r.redisURL = "redis+cluster://" + nodes[0].client.Options().Addr
		victim := int(nodes[0].client.ClusterKeySlot(ctx, "{control}").Val()) * clusterMasters / clusterSlots
		if !control {
			victim = (victim + 1) % clusterMasters
		}
		return nodes[victim], nodes[clusterMasters+victim], err
	}
}

// addClusterNode starts a node that the others meet. The first few get the slots.
func (r *rig) addClusterNode(ctx context.Context, others []redisNode) (n redisNode, err error) {
	var ports [2]string // for clients and for the bus
	var listeners []net.Listener
	for i := range ports {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return n, err
		}
		listeners, ports[i] = append(listeners, l), strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
	}
	for _, l := range listeners {
		_ = l.Close()
	}
	dir, err := os.MkdirTemp(r.dir, "node-")
	if err != nil {
		return n, err
	}
	i := len(others)
	_, err = r.start(ctx, `Ready to accept connections`, proc.Spec{Name: fmt.Sprint("redis-server ", i), Path: "redis-server", Dir: dir, Args: []string{
		"--bind", "127.0.0.1", "--port", ports[0], "--save", "", "--appendonly", "yes", "--repl-diskless-sync-delay", "0",
		"--cluster-enabled", "yes", "--cluster-port", ports[1], "--cluster-node-timeout", "2000",
	}})
	if err != nil {
		return n, err
	}
	n = redisNode{r.processes[len(r.processes)-1], redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + ports[0], Protocol: 2})}
	err = n.client.Do(ctx, "cluster", "set-config-epoch", i+1).Err()
	if i < clusterMasters {
		err = errors.Join(err, n.client.Do(ctx, "cluster", "addslotsrange", i*clusterSlots/clusterMasters, (i+1)*clusterSlots/clusterMasters-1).Err())
	}
	for _, other := range others {
		err = errors.Join(err, other.client.Do(ctx, "cluster", "meet", "127.0.0.1", ports[0], ports[1]).Err())
	}
	return n, err
}
