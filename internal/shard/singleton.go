package shard

import (
	"context"
	"sync"
	"time"

	"github.com/Masterminds/semver/v3"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/shard/placement"
	"github.com/shardkeel/shardkeel/internal/singleton"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/link"
)

// A singleton is a space of one shard whose assignment is a lock. The manager
// has no part in it: every host runs the planner on the same view, and the one
// that it names takes the lock, or gives it up.

// startTimeout bounds one attempt to start a singleton.
const startTimeout = 10 * time.Second

// heir returns the member that should have a singleton whose lock holder has,
// and whether that is a change.
func heir(v *membership.View, space *record.Space, holder string) (uid string, moves bool) {
	// With no account of time, a host is relieved as soon as it is unreachable.
	hosts := hostsByPrefix(v, func(m *record.Member) placement.Stance { return stance(m, m.Lease) }, space.Prefix)
	plan := placement.Plan(placement.Space{
		Name: space.Prefix, Hosts: hosts[space.Prefix], Shards: []placement.Shard{{Owner: holder}}, StateVersion: space.StateVersion,
	}, placement.Limits{})
	if len(plan) == 0 {
		return holder, false
	}
	return plan[0].To, true
}

// stance is what a member may do with shards, once it has been unreachable for so long.
func stance(m *record.Member, unreachable time.Duration) placement.Stance {
	switch {
	case m.Status == record.Leaving || m.Drained:
		return placement.Leaving
	case m.Unreachable && unreachable >= m.Lease:
		return placement.Relieved
	case m.Unreachable || m.Status != record.Up:
		return placement.Holding
	}
	return placement.Accepting
}

// hostsByPrefix lists the live hosts of each prefix, or only of one.
func hostsByPrefix(v *membership.View, stanceOf func(*record.Member) placement.Stance, only string) map[string][]placement.Host {
	hosts := map[string][]placement.Host{}
	for _, m := range v.Live() {
		// A member checks its version when it starts; nil counts as the lowest.
		version, _ := semver.NewVersion(m.Version)
		for _, t := range m.Types {
			if only == "" || t.Prefix == only {
				hosts[t.Prefix] = append(hosts[t.Prefix], placement.Host{UID: m.UID, Version: version, StateVersion: t.StateVersion, Stance: stanceOf(m)})
			}
		}
	}
	return hosts
}

// Reign stands for a singleton until ctx ends. Whenever this member has the
// lock, it starts the singleton, and then its background function as one of
// running. That may outlive ctx, for as long as the function ignores its own.
func (h *Host) Reign(ctx, process context.Context, t *entity.Type, ttl time.Duration, running *sync.WaitGroup) {
	name := record.SingletonLock(t.Prefix)
	wanted := func(v *membership.View, c *record.ViewChange) bool {
		space := v.Spaces[t.Prefix]
		if space == nil {
			return false
		}
		if t.StateVersion > space.StateVersion {
			c.RaiseStateVersion(space, t.StateVersion)
		}
		uid, _ := heir(v, space, "")
		return uid == h.uid
	}
	singleton.Run(ctx, h.Watcher, name, h.uid, wanted, h.Log, func(ctx context.Context, lock record.Lock) error {
		if h.start(ctx, t, lock.Token) && t.Background != nil {
			b := singleton.Background{Store: h.Store, Name: name, Lock: lock, TTL: ttl, Log: h.Log.With("singleton", t.Name), Run: t.Background}
			running.Go(func() { b.Keep(ctx, process) })
		}
		// The fence can end a tenure and begin another under the same lock.
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-h.regions[t.Prefix].opened:
				h.start(ctx, t, lock.Token)
			}
		}
	})
}

// start loads a singleton and runs its start hook, trying until ctx ends.
func (h *Host) start(ctx context.Context, t *entity.Type, epoch uint64) bool {
	for again := pause.Doubling(pauseAfterLoss, time.Second); ; {
		env := call.Envelope{Prefix: t.Prefix, Epoch: epoch, Request: call.Request{Kind: call.Start, Method: call.Start.Method(), Deadline: time.Now().Add(startTimeout)}}
		if reply, err := link.CallLocal(ctx, h, &env, time.Time{}); err == nil && reply.Err == nil {
			return true
		}
		if !pause.For(ctx, again.NextBackOff()) {
			return false
		}
	}
}
