// Command market is a shop's whole back end in one worker. It needs nothing but Redis.
package main

import (
	"os"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/postgres"
)

func main() { sk.Main(host) }

func host(app *sk.App) {
	app.Host(Wallet, Order, Stock, Room)
	Checkout.Handle(app, Cards(os.Getenv("MARKET_CARDS_URL")).checkout)
	postgres.Register(app)
}
