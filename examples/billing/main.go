// Command billing is a worker that meters tenants' usage, and charges their cards each month.
package main

import (
	"net/http"
	"os"

	sk "github.com/shardkeel/shardkeel"
)

func main() {
	provider := Provider{URL: os.Getenv("CARDS_URL"), Secret: os.Getenv("CARDS_SECRET"), Client: http.DefaultClient}
	sk.Main(provider.Register)
}

// Register gives app all that it hosts.
func (p Provider) Register(app *sk.App) {
	app.Host(Entrance, Tenant, Email)
	Entrance.Authorize(app, func(t *sk.Turn, _ *sk.None, method string) error { return authorize(t, Entrance.ID(t), method) })
	Tenant.Authorize(app, func(t *sk.Turn, _ *Account, method string) error { return authorize(t, Tenant.ID(t), method) })
	Dunning.Handle(app, dunning)
	Due.Authorize(app, onlyFinance)
	Cards.Pool(app, sk.PoolConfig{Size: 100, Dispatcher: sk.NewDispatcher("cards", 100, 100)}, func(int) (*Provider, error) { return &p, nil })
	sk.Webhook(app, "cards", p.receive, sk.WebhookLimits{PerSecond: 1000})
}
