// Package gateway assembles a gateway: the HTTP APIs over a client of the cluster.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/http/auth"
	"github.com/shardkeel/shardkeel/internal/node/client"
	"github.com/shardkeel/shardkeel/internal/process/certs"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
)

// Gateway is a gateway that has its addresses.
type Gateway struct {
	// AlsoReady, if set before Run, is a further condition for /readyz.
	AlsoReady func() bool

	cfg           config.Gateway
	log           *slog.Logger
	client        *client.Client
	names         nameStore
	https         *certs.Source    // nil for plain HTTP
	public, admin *net.TCPListener // admin is nil where there is no admin address
}

// Listen takes the gateway's addresses. Only Run releases them, so it must be run.
func Listen(cfg config.Gateway, log *slog.Logger) (_ *Gateway, err error) {
	g := &Gateway{cfg: cfg, log: log}
	defer func() {
		for _, l := range []*net.TCPListener{g.public, g.admin} {
			if err != nil && l != nil {
				_ = l.Close() // err says what went wrong
			}
		}
	}()
	if g.https, err = certs.Open(cfg.HTTPSFiles(), log); err != nil {
		return nil, err
	}
	if g.public, err = listen(cfg, "SHARDKEEL_HTTP_ADDR", cfg.HTTPAddr); err != nil {
		return nil, err
	}
	if cfg.AdminAddr != "" {
		if g.admin, err = listen(cfg, "SHARDKEEL_ADMIN_ADDR", cfg.AdminAddr); err != nil {
			return nil, err
		}
	}
	spec := client.Spec{Settings: cfg.Client, Identity: client.Identity{Service: "shardkeel-gateway", Version: config.BuildVersion()}, Log: log}
	parts, err := client.OpenReal(context.Background(), spec)
	if err != nil {
		return nil, err
	}
	g.client, g.names = client.New(spec, parts.Deps()), parts.Redis
	return g, nil
}

// Telemetry is where the gateway records.
func (g *Gateway) Telemetry() *telemetry.Telemetry { return g.client.Telemetry() }

// Cluster is the cluster as the admin API shows it, for callers in this process.
func (g *Gateway) Cluster() httpapi.Cluster { return g.client }

// Routing is Cluster for the services.
func (g *Gateway) Routing() httpapi.Routing { return g.client }

// HTTPAddr is the address of the public API.
func (g *Gateway) HTTPAddr() string { return g.public.Addr().String() }

// AdminAddr is the address of the admin API, or empty.
func (g *Gateway) AdminAddr() string {
	if g.admin == nil {
		return ""
	}
	return g.admin.Addr().String()
}

// Run serves until ctx ends, and then ends its event streams and sockets, and finishes its other requests.
func (g *Gateway) Run(ctx context.Context) error { return g.client.Serve(ctx, g.serve) }

func (g *Gateway) serve(ctx, background context.Context) error {
	ctx, fail := context.WithCancel(ctx)
	defer fail()
	o := httpapi.Options{
		Caller: g.client, Finder: g.client, Routing: g.client, Cluster: g.client, Document: g.client.OpenAPI(), Authorizes: g.client.Authorizes,
		Telemetry: g.client.Telemetry(), Log: g.log, Keyring: auth.NewKeyring(g.cfg.APIKeys),
		Unready:      func() string { return g.unready(ctx) },
		MaxBodyBytes: int64(g.cfg.MaxBodyBytes), MaxBodyDepth: g.cfg.MaxBodyDepth, CallTimeout: g.cfg.CallTimeout,
		Serving: ctx, MaxStreams: g.cfg.MaxStreams, Sockets: new(httpapi.Sockets), MaxSockets: g.cfg.MaxSockets, Pprof: g.cfg.Pprof,
		JWT: verifier(g.cfg, g.log), TicketSecret: g.client.Secret, CORSOrigins: g.cfg.CORSOrigins,
		RateLimit: g.cfg.RateLimit, RateBurst: g.cfg.RateBurst, MaxInFlight: g.cfg.MaxInFlight, HostNames: g.cfg.AllowedHosts,
		Party: g.client.Party, Plan: g.client.Plan, Resolve: g.client.Resolve, OwnTimeout: g.client.OwnTimeout, Memory: httpapi.NewMemory(int64(g.cfg.MaxBodyBytes)),
	}

	var loops sync.WaitGroup
	if g.cfg.HasCredentials() {
		names := newKeyNames(g.names, o.Keyring, o.CallTimeout)
		o.IsKey = names.has
		loops.Go(func() { names.run(ctx, g.log) })
	}
	if g.cfg.APIKeysFile != "" {
		file := keysFile{cfg: g.cfg, ring: o.Keyring, exposed: beyondLoopback(g.public) || g.admin != nil && beyondLoopback(g.admin), log: g.log}
		loops.Go(func() { file.run(ctx) })
	}
	crowd := httpapi.NewCrowd(o)
	var servers []*http.Server
	failures := make([]error, 2)
	start := func(listener *net.TCPListener, handler http.Handler) {
		server, n := httpapi.NewServer(handler, o), len(servers)
		server.ErrorLog = certs.ErrorLog(g.log)
		if g.https != nil {
			crowd.Watch(server)
		}
		servers = append(servers, server)
		loops.Go(func() {
			if err := server.Serve(g.https.Listener(crowd.Listener(listener), handler)); !errors.Is(err, http.ErrServerClosed) {
				failures[n] = fmt.Errorf("serve on %s: %w", listener.Addr(), err)
				fail()
			}
		})
	}
	start(g.public, httpapi.Public(on(g.public, g.cfg.HTTPAddr, o)))
	if g.admin != nil {
		start(g.admin, httpapi.Admin(on(g.admin, g.cfg.AdminAddr, o)))
	}
	loops.Go(func() { g.client.ReportAsGateway(ctx) })
	loops.Go(func() { g.client.GaugeAttention(ctx) })
	g.log.Info("gateway listening", "http", g.HTTPAddr(), "admin", g.AdminAddr(), "tls", g.https != nil, "api_keys", len(g.cfg.APIKeys))

	<-ctx.Done()
	// The admin address goes last, so that it can say "not ready" meanwhile.
	drain, cancel := context.WithTimeout(background, g.cfg.DrainTimeout)
	defer cancel()
	// Half of the time is left for the calls of the last socket to go.
	loops.Go(func() { o.Sockets.Drain(drain, g.cfg.DrainTimeout/2) })
	for _, server := range servers {
		if err := server.Shutdown(drain); err != nil {
			g.log.Warn("cutting off the requests that outlasted the drain", "error", errors.Join(err, server.Close()))
		}
	}
	loops.Wait()
	return errors.Join(failures...)
}

func (g *Gateway) unready(ctx context.Context) (why string) {
	select {
	case <-g.client.Ready():
		if ctx.Err() == nil && (g.AlsoReady == nil || g.AlsoReady()) {
			return ""
		}
	default:
		why = g.client.Waiting()
	}
	return cmp.Or(why, "this gateway is starting or draining; wait, or use another")
}
