package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage"
)

// A plain URL may lead to a cluster. If that lists its slots or redirects, a client of the whole cluster
// is the way. If the address serves every slot and shows no more, as some services' one endpoint
// does, it is enough to keep each call within a slot: the keys are the same in every topology.

// sampledSlots is how many slots, evenly spread, an address is asked for, to see whether it redirects.
const sampledSlots = 512

// ErrClusterNode says that a plain URL leads to a server that takes a cluster's clients.
var ErrClusterNode = fmt.Errorf("%w: it is one node of a Redis Cluster; begin it with redis+cluster:// or rediss+cluster://", storage.ErrWrongAddress)

// errHiddenMasters is for a store that waits for replicas. WAIT names no key, so
// behind one endpoint it may be answered by another master than the one that took the write.
var errHiddenMasters = fmt.Errorf("%w: a cluster is behind this one endpoint, so no replica can be made to confirm a write; %s", storage.ErrWrongAddress, HiddenMastersAdvice)

// HiddenMastersAdvice is what to do about an endpoint that hides a cluster, where replicas would be waited for.
const HiddenMastersAdvice = "if its nodes can be reached, use redis+cluster://; else set SHARDKEEL_DURABILITY=primary, which leaves it to the provider whether a failover loses writes"

// HidesCluster reports whether a URL that names no cluster has been found to lead to one.
//
//go:noinline
func (s *Store) HidesCluster() bool { return s.sliced.Load() && via(s).masters == nil }

// perCall is how many shards one script call may have, if the caller allows it most.
func (s *Store) perCall(most int) int {
	if s.sliced.Load() {
		return 1
	}
	return most
}

// mustSlice reports whether a call was refused for its several slots, and then none has several any more.
// That finds a cluster that checkEndpoint could not, such as a database that is sharded while in use.
func (s *Store) mustSlice(cmds []*redis.Cmd) bool {
	crossed := slices.ContainsFunc(cmds, func(cmd *redis.Cmd) bool { return crossesSlots(cmd.Err()) })
	if crossed {
		s.sliced.Store(true)
	}
	return crossed
}

// crossesSlots allows for Redis Enterprise, which puts ERR before the code.
func crossesSlots(err error) bool { return err != nil && strings.Contains(err.Error(), "CROSSSLOT") }

// checkEndpoint fails with storage.ErrWrongAddress if this store cannot work with what is behind a plain URL.
func (s *Store) checkEndpoint(ctx context.Context) error {
	return cmp.Or(s.findEndpoint(ctx), s.checkConfirmable())
}

func (s *Store) checkConfirmable() error {
	if via(s).confirmer != nil && s.HidesCluster() {
		return errHiddenMasters
	}
	return nil
}

// explainView is Explained for a read of the view. A plain URL that is redirected only later stays so until its connections are gone.
func (s *Store) explainView(err error) error {
	if via(s).masters == nil && redis.HasErrorPrefix(err, "MOVED") {
		return ErrClusterNode
	}
	return Explained(err)
}

// findEndpoint asks nothing more once it has passed.
func (s *Store) findEndpoint(ctx context.Context) error {
	server, plain := via(s).control.(*redis.Client)
	if !plain || via(s).sentinels != nil || s.endpointChecked.Load() {
		return nil
	}
	// INFO cannot tell: it may be denied, and a proxy may say that there is no cluster. These keys are absent.
	key := func(n int) string { return s.keys.none(slotTag(n * slotCount / sampledSlots)) }
	err := server.XRead(ctx, &redis.XReadArgs{Streams: []string{key(0), key(sampledSlots / 2), "0", "0"}, Block: -1}).Err()
	if crossesSlots(err) || elsewhere(err) {
		s.sliced.Store(true)
		// Where this is refused, as by a proxy or an ACL, the keys below tell.
		if slots, _ := server.ClusterSlots(ctx).Result(); len(slots) > 0 { //nolint:staticcheck // a cluster's client needs this very command
			return ErrClusterNode
		}
		pipe := server.Pipeline()
		for n := range sampledSlots {
			pipe.HGet(ctx, key(n), "#none")
		}
		var cmds []redis.Cmder
		cmds, err = pipe.Exec(ctx)
		if slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return redis.HasErrorPrefix(cmd.Err(), "MOVED") }) {
			return ErrClusterNode
		}
	}
	if err == nil || errors.Is(err, redis.Nil) {
		s.endpointChecked.Store(true)
	} else if !hidden(err) && !elsewhere(err) {
		return err
	}
	return nil
}
