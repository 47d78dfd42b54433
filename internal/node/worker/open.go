package worker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/shardkeel/shardkeel/internal/node/client"
	"github.com/shardkeel/shardkeel/internal/process/memory"
	"github.com/shardkeel/shardkeel/internal/tool/doctor"
)

// Open is New over Redis and TCP, with the link's and the admin address of the settings.
func Open(ctx context.Context, spec Spec) (*Worker, error) {
	listener, err := net.Listen("tcp", spec.Settings.LinkAddr)
	if err != nil {
		return nil, fmt.Errorf("listen on SHARDKEEL_LINK_ADDR: %w", err)
	}
	var opened atomic.Pointer[Worker]
	adminAddr, stopAdmin, err := ServeAdmin(spec.Settings, spec.Log, opened.Load)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	w, err := OpenOn(ctx, spec, listener)
	if err != nil {
		stopAdmin()
		return nil, err
	}
	opened.Store(w)
	w.releases = append(w.releases, stopAdmin)
	spec.Log.Info("worker listening", "link", listener.Addr().String(), "admin", adminAddr)
	return w, nil
}

// OpenOn is Open for a process that keeps its ports, and serves its health, for
// one Worker after another. It sees to the closing of the listener.
func OpenOn(ctx context.Context, spec Spec, listener net.Listener) (*Worker, error) {
	cfg := spec.Settings
	parts, err := client.OpenReal(ctx, spec.client())
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	parts.TCP.Listener, parts.TCP.Advertise, parts.TCP.RedisHost = listener, cfg.AdvertiseAddr, hostOf(cfg.RedisURL)
	doctor.SetDurability(parts.Redis, cfg.Durability, spec.Log)
	limit := memory.Adopt()
	logBudgets(spec, limit)
	w, err := New(spec, Deps{
		Storage: parts.Redis, Network: parts.TCP, Cadence: UsualCadence(), Telemetry: parts.Telemetry,
		Upgrade: parts.Redis.Upgrade(), Steward: newFitness(parts.Redis, cfg.Durability, spec.Log), Memory: limit,
	})
	if err != nil {
		parts.Redis.Close()
		return nil, errors.Join(err, listener.Close(), parts.Telemetry.Shutdown(ctx))
	}
	// A worker that fails before it serves has not closed the listener.
	w.releases = append(w.releases, func() { _ = listener.Close() })
	return w, nil
}

func logBudgets(spec Spec, limit memory.Limit) {
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	b, from := spec.budgets(limit), "none"
	if limit.Bytes > 0 {
		from = size(limit.Bytes) + " from " + limit.Source
	}
	spec.Log.Info("memory budgets", "limit", from, "active_entities", b.Entities, "active_bytes", size(b.States),
		"loaded", size(b.Loaded), "turns", size(b.Turns), "inputs", size(b.Inputs), "routees", size(b.Routees),
		"commits", size(b.Commits), "replies", size(b.Replies))
}

func hostOf(redisURL string) string {
	if u, err := url.Parse(redisURL); err == nil && u.Hostname() != "" {
		return u.Hostname()
	}
	return "localhost"
}
