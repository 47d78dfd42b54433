package shardkeeltest

import (
	"cmp"
	"context"
	"slices"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/node/client"
	"github.com/shardkeel/shardkeel/internal/node/worker"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// defaultShards is small, since every shard costs a test time to start.
	defaultShards = 4
	// seldom is the period of all that ticks for the sake of other processes. So the worker
	// is idle between turns, and the clock can leap. Twelve leases must fit in a Duration.
	seldom = 20 * 365 * 24 * time.Hour
)

// assembly is an option that gives the SDK an Assembly.
type assembly struct {
	sk.Config
	worker.Assembly
}

// assembled returns the options for a worker, or for a client that calls as a gateway does for caller.
func (k *Kit) assembled(caller string) []sk.Option { return k.assembledWith(caller, "") }

// assembledWith is assembled for a caller that has claims.
func (k *Kit) assembledWith(caller, claims string) []sk.Option {
	own := worker.Assembly{Env: config.Env{}, Worker: k.newWorker, Client: func(_ context.Context, spec client.Spec) (*client.Client, error) {
		spec.Amend = func(r *call.Request) { r.External, r.Caller, r.Claims = true, caller, claims }
		return client.New(spec, client.Deps{Storage: k.data.Connect(), Network: k.net.At("client"), PingEvery: seldom}), nil
	}}
	return append([]sk.Option{assembly{Assembly: own}}, k.options...)
}

// newWorker gives the worker the roles of its types, unless the test has set some.
func (k *Kit) newWorker(_ context.Context, spec worker.Spec) (_ *worker.Worker, err error) {
	cfg := &spec.Settings
	cfg.HeartbeatInterval, cfg.LeaseTTL, cfg.UnhealthyReportInterval, cfg.RebalanceInterval = seldom, seldom, seldom, seldom
	cfg.Shards, cfg.SimulateRemote = cmp.Or(cfg.Shards, defaultShards), false
	if len(cfg.Roles) == 0 {
		for _, t := range spec.Types {
			cfg.Roles = append(cfg.Roles, t.Role)
		}
		for _, w := range spec.Workflows {
			cfg.Roles = append(cfg.Roles, w.Role)
		}
		cfg.Roles = slices.DeleteFunc(cfg.Roles, func(role string) bool { return role == "" })
	}
	k.worker, err = worker.New(spec, worker.Deps{
		Storage: k.data.Connect(), Network: k.net.At("memory"), FakeClock: true, Crash: k.crashHook(),
		Cadence: worker.Cadence{Ping: seldom, Review: seldom, AddressCheck: seldom},
	})
	return k.worker, err
}
