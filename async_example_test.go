package shardkeel_test

import (
	"context"
	"fmt"
	"log"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

func ExampleCommandMethod_Start() {
	ctx := context.Background()
	cluster, err := sk.Connect(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = cluster.Close() }()

	deposit, err := Deposit.Start(ctx, cluster, "alice", Money{Cents: 100})
	if err != nil {
		log.Fatal(err)
	}
	total, err := deposit.Wait(ctx)
	fmt.Println(total.Cents, err)
}

// One program schedules a payment, and another calls it off.
func ExampleCommandMethod_Started() {
	ctx := context.Background()
	cluster, err := sk.Connect(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = cluster.Close() }()

	rent, err := Withdraw.Start(ctx, cluster, "alice", Money{Cents: 900}, sk.Delay(24*time.Hour), sk.IdempotencyKey("rent-may"))
	if err != nil {
		log.Fatal(err)
	}
	saved := rent.MessageID()

	fmt.Println(Withdraw.Started(cluster, "alice", saved).Cancel(ctx))
}
