package shardkeel_test

import (
	"context"
	"fmt"

	sk "github.com/shardkeel/shardkeel"
)

func ExampleTransact() {
	type money struct {
		Cents int64 `json:"cents"`
	}
	var (
		purse  = sk.Entity[string, money]("purse")
		debit  = sk.Command[money, money](purse, "debit")
		credit = sk.Command[money, money](purse, "credit")
	)
	ctx := context.Background()
	cluster, err := sk.Connect(ctx)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer cluster.Close()

	from, to := debit.Step("ann", money{30}), credit.Step("bob", money{30})
	done, err := sk.Transact(ctx, cluster, []sk.Step{from, to}, sk.IdempotencyKey("rent-may"))
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println("ann has", from.Result(done).Cents)
}
