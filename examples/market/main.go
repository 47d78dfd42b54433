// Command market is a shop's whole back end in one worker. It needs nothing but Redis.
package main

import sk "github.com/shardkeel/shardkeel"

func main() { sk.Main(host) }

func host(app *sk.App) { app.Host(Wallet, Order, Stock) }
