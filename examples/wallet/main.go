// Command wallet is a worker that hosts the wallets of package bank.
package main

import (
	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/examples/wallet/bank"
)

func main() {
	sk.Main(bank.Register)
}
