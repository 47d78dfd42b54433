// Package client assembles a process's connection to a cluster: its view, its links,
// and the calls that go over them. A gateway, a worker and the SDK's Connect each have one.
package client

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/router"
	"github.com/shardkeel/shardkeel/internal/shard"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/link"
)

// flushTimeout bounds the export of the last telemetry when a process stops.
const flushTimeout = 2 * time.Second

// Spec is what a client is.
type Spec struct {
	Settings config.Client
	Identity Identity
	Log      *slog.Logger
	// Amend, if set, changes each request before Call looks at it.
	Amend func(*call.Request)
}

// Deps is what a client works with. It closes the storage and the telemetry when it stops.
type Deps struct {
	Storage storage.Store
	Network link.Network
	// Telemetry is nil for none.
	Telemetry *telemetry.Telemetry
	PingEvery time.Duration
}

// Client watches a cluster and calls its entities. It is not a member.
type Client struct {
	cfg          config.Client
	id           Identity
	amendRequest func(*call.Request)
	beforeCall   func(*call.Request)
	attention    attention
	log          *slog.Logger
	tel          *telemetry.Telemetry
	store        storage.Store
	watcher      *membership.Watcher
	links        *link.Pool
	caller       *shard.Caller
	receptionist *router.Receptionist

	memory memoryReports

	calls, inputBytes call.Shares
	stopping          context.Context // ends when StopCalling begins
	stop              context.CancelFunc
	// moreStats adds what only a worker has.
	moreStats atomic.Pointer[func(*admin.Stats)]
}

// Identity names a process in its telemetry. The name defaults to the host's.
type Identity struct{ Service, Version, Name string }

func (id Identity) name() string {
	host, _ := os.Hostname() // only a label
	return cmp.Or(id.Name, host)
}

// instance is unique, as several processes on one host must not share a series.
func (id Identity) instance() string { return id.name() + "-" + record.NewID() }

// New prepares a Client without waiting for the storage. Only Run releases
// what it holds, so it must be run.
func New(spec Spec, deps Deps) *Client {
	cfg, log, tel := spec.Settings, spec.Log, cmp.Or(deps.Telemetry, telemetry.Off())
	c := &Client{
		cfg: cfg, id: spec.Identity, amendRequest: spec.Amend, log: log, tel: tel, store: deps.Storage,
		calls: call.Shares{Limit: maxCalls}, inputBytes: call.Shares{Limit: maxInputBytes},
		links: link.NewPool(link.PoolOptions{Network: deps.Network, PingEvery: deps.PingEvery, PingTimeout: cfg.PingTimeout, Log: log}),
	}
	c.stopping, c.stop = context.WithCancel(context.Background())
	c.memory.census = storage.Census{Store: c.store, Budget: censusBudget}
	c.watcher = membership.NewWatcher(c.store, cfg.RefreshAssignmentsRetryInterval, tel, log)
	c.caller = shard.NewCaller(c.watcher, c.links, tel)
	c.receptionist = router.NewReceptionist(c.watcher, c.links, tel)
	tel.ObserveStats(c.Stats)
	return c
}

// Telemetry is where the process records.
func (c *Client) Telemetry() *telemetry.Telemetry { return c.tel }

// Ready is closed once the client has its first view of the cluster.
func (c *Client) Ready() <-chan struct{} { return c.watcher.Ready() }

// Waiting says why the stored format or Redis keeps the client from its first view, or is empty.
func (c *Client) Waiting() string { return c.watcher.Waiting() }

// Secret is the cluster's secret, or empty until a worker has joined and the client has seen that.
func (c *Client) Secret() string {
	if v := c.watcher.View(); v != nil {
		return v.Secret
	}
	return ""
}

// Watcher follows the cluster's view.
func (c *Client) Watcher() *membership.Watcher { return c.watcher }

// Links has a link to each live member.
func (c *Client) Links() *link.Pool { return c.links }

// Caller takes a call to its entity's owner, past the client's limits.
func (c *Client) Caller() *shard.Caller { return c.caller }

// Receptionist has the cluster's listings, and makes routers.
func (c *Client) Receptionist() *router.Receptionist { return c.receptionist }

// Run watches the cluster until ctx ends, and then waits up to the call timeout
// for the calls in flight. It fails if the stored format is not its own.
func (c *Client) Run(ctx context.Context) error {
	return c.Serve(ctx, func(ctx, background context.Context) error {
		<-ctx.Done()
		finish, cancel := context.WithTimeout(background, c.cfg.CallTimeout)
		defer cancel()
		c.StopCalling(finish)
		return nil
	})
}

// Serve is Run for a process with a stop of its own to see to: the client works
// until serve returns. The first context that serve gets ends with ctx; the
// second outlasts it, for draining. Both end if the client fails.
func (c *Client) Serve(ctx context.Context, serve func(ctx, background context.Context) error) error {
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var loops sync.WaitGroup
	var failure error
	loops.Go(func() {
		failure = c.watcher.Run(background)
		stop()
		cancel()
	})
	loops.Go(func() { c.keepLinks(background) })
	loops.Go(func() { c.receptionist.Run(background) })
	err := serve(ctx, background)

	stop()
	c.StopCalling(background)
	c.store.Close()
	loops.Wait()
	c.links.Close()
	flush, done := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer done()
	if err := c.tel.Shutdown(flush); err != nil {
		c.log.Warn("the last telemetry was not exported", "error", err)
	}
	if failure != nil {
		return failure
	}
	return err
}

// keepLinks keeps a link to every live member. A worker has one to itself too,
// which carries its own calls under SIMULATE_REMOTE.
func (c *Client) keepLinks(ctx context.Context) {
	c.watcher.Await(ctx, func(v *membership.View) bool {
		endpoints := map[string]link.Endpoint{}
		for uid, m := range v.Members {
			if m.Live() {
				endpoints[uid] = link.Endpoint{Address: m.Address, Mode: link.Mode(m.LinkTLS)}
			}
		}
		c.links.Keep(v.Secret, endpoints)
		return false
	})
}

// ReportAsGateway tells the cluster which members this process cannot reach,
// with a gateway's weight, until ctx ends.
func (c *Client) ReportAsGateway(ctx context.Context) {
	membership.Report(ctx, c.watcher, storage.Report{Observer: record.NewID(), Gateway: true}, c.cfg.UnhealthyReportInterval, c.links, c.log)
}
