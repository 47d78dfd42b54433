package shardkeel

import (
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

// Stats describes the routers, pools and dispatchers of one process.
type Stats struct {
	// Groups counts the open routers, those of pools included.
	Groups int64
	// Routees counts this worker's own, in pools or not.
	Routees     int64
	Pools       []PoolStats
	Dispatchers []DispatcherStats

	// The rest count from the start of the process.

	GroupsCreated, PoolsCreated int64
	// RoutedMessages counts a broadcast once, and BroadcastDeliveries each routee that it reached.
	RoutedMessages, BroadcastDeliveries int64
	// UnavailableSelections counts the sends that found no routee.
	UnavailableSelections int64
	ListingUpdates        int64
	Selections            map[Strategy]int64
}

// Health says how a dispatcher or a pool takes new work.
type Health string

const (
	// Healthy means that it starts at once.
	Healthy Health = admin.Healthy
	// Saturated means that it waits.
	Saturated Health = admin.Saturated
	// Overloaded means that it is refused.
	Overloaded Health = admin.Overloaded
)

// Pressure is how busy a dispatcher or a pool is.
type Pressure struct {
	Health          Health
	Running, Queued int64
	// Started, Rejected and Waited are totals. Waited over Started is the mean time in the queue.
	Started, Rejected int64
	Waited            time.Duration
}

// PoolStats describes one pool.
type PoolStats struct {
	Service, Name, Dispatcher string
	Routees                   int64
	Pressure
}

// DispatcherStats describes one dispatcher, or the pinned ones of one owner.
type DispatcherStats struct {
	Name                    string
	Pinned                  bool
	Concurrency, QueueLimit int64
	// Waiting counts the handlers that have given up their slot for a call.
	Waiting int64
	Pressure
}

// Stats describes this process. It is zero until an App runs.
func (c *Cluster) Stats() Stats {
	if !isClosed(c.started) {
		return Stats{}
	}
	from := c.client.Stats()
	r := from.Routers
	s := Stats{
		Groups: r.Groups, Routees: r.Routees, GroupsCreated: r.GroupsCreated, PoolsCreated: r.PoolsCreated,
		RoutedMessages: r.RoutedMessages, BroadcastDeliveries: r.BroadcastDeliveries,
		UnavailableSelections: r.Unavailable, ListingUpdates: r.ListingUpdates, Selections: map[Strategy]int64{},
	}
	for strategy, n := range r.Selections {
		s.Selections[Strategy(strategy)] = n
	}
	for _, p := range from.Pools {
		s.Pools = append(s.Pools, PoolStats{p.Service, p.Name, p.Dispatcher, p.Routees, pressure(p.Pressure)})
	}
	for _, d := range from.Dispatchers {
		s.Dispatchers = append(s.Dispatchers, DispatcherStats{d.Name, d.Pinned, d.Concurrency, d.QueueLimit, d.Waiting, pressure(d.Pressure)})
	}
	return s
}

func pressure(p admin.Pressure) Pressure {
	return Pressure{Health(p.Health), p.Running, p.Queued, p.Started, p.Rejected, time.Duration(p.WaitSeconds * float64(time.Second))}
}
