// Command gateway is Shardkeel's stateless REST gateway.
package main

import (
	"context"
	"os"

	"github.com/shardkeel/shardkeel/internal/node/gateway"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/program"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage/redis"
)

func main() {
	program.Main("gateway", "A Shardkeel gateway takes each REST call to the worker that owns its entity.", config.Help(config.Gateway{}), run)
}

func run(ctx context.Context) error {
	env := config.Environ()
	cfg, err := config.LoadGateway(env)
	if err != nil {
		return err
	}
	log := telemetry.NewLogger(os.Stderr, cfg.LogLevel, cfg.LogFormat)
	env.WarnUnknown(log)
	telemetry.AdoptSDKLog(log)
	redis.AdoptClientLog(log)
	program.CapGarbage()
	g, err := gateway.Listen(cfg, log)
	if err != nil {
		return err
	}
	return g.Run(ctx)
}
