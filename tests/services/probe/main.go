// Command probe is a worker that hosts only services, whose routees tell who they are.
package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/tests/services/contract"
)

type routee = contract.Routee

var log = slog.New(slog.NewJSONHandler(os.Stderr, nil))

func main() {
	app := sk.NewApp()
	host(app)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := app.Run(ctx)
	stop()
	if err != nil {
		log.Error("the probe failed", "error", err)
		os.Exit(1)
	}
}

func host(app *sk.App) {
	contract.Who.Handle(app, who)
	contract.KeyedWho.Handle(app, who)
	contract.HiddenWho.Handle(app, who)
	contract.Mark.Handle(app, func(_ *sk.Delivery, r *routee, _ sk.None) (sk.None, error) {
		r.Marks++
		return sk.None{}, nil
	})
	contract.Quit.Handle(app, func(d *sk.Delivery, r *routee, _ sk.None) (routee, error) {
		d.Stop()
		return who(d, r, contract.Question{})
	})
	contract.Hang.Handle(app, func(d *sk.Delivery, _ *routee, _ sk.None) (sk.None, error) {
		log.Info("hanging")
		<-d.Context().Done()
		return sk.None{}, nil
	})
	contract.Relay.Handle(app, func(d *sk.Delivery, _ *routee, _ sk.None) (routee, error) {
		router, err := contract.Hidden.Router(d.Context(), app.Cluster(), sk.PreferLocal)
		if err != nil {
			return routee{}, err
		}
		defer router.Close()
		return contract.HiddenWho.Ask(d.Context(), router, contract.Question{})
	})

	pool := sk.PoolConfig{Size: contract.PoolSize}
	create := func(int) (*routee, error) { return &routee{Node: os.Getenv("SHARDKEEL_NODE_NAME")}, nil }
	contract.Plain.Pool(app, pool, create)
	contract.Keyed.Pool(app, pool, create)
	contract.Hidden.Pool(app, pool, create)
}

func who(d *sk.Delivery, r *routee, _ contract.Question) (routee, error) {
	r.Path = d.Path()
	return *r, nil
}
