// Command walletworker hosts the wallets of the transactions benchmark.
package main

import sk "github.com/shardkeel/shardkeel"

type (
	walletID string
	money    struct {
		Cents int64 `json:"cents"`
	}
)

var errFunds = sk.Reject(409, "insufficient_funds", "the wallet does not hold that much")

func main() {
	wallet := sk.Entity[walletID, money]("wallet")
	sk.DefineCommand(wallet, "credit", func(_ *sk.Turn, w *money, in money) (money, error) {
		w.Cents += in.Cents
		return *w, nil
	}, sk.Public)
	sk.DefineCommand(wallet, "debit", func(_ *sk.Turn, w *money, in money) (money, error) {
		if w.Cents -= in.Cents; w.Cents < 0 {
			return money{}, errFunds
		}
		return *w, nil
	}, sk.Public)
	sk.DefineView(wallet, func(_ *sk.Turn, w *money) (money, error) { return *w, nil })
	sk.Main(func(app *sk.App) { app.Host(wallet) })
}
