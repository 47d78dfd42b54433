package shardkeel_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/alicebob/miniredis/v2"

	sk "github.com/shardkeel/shardkeel"
)

// runWorker starts a worker on a Redis in this process, and waits until it is up.
func runWorker(declare func(*sk.App)) (cluster *sk.Cluster, stop func()) {
	redis, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	app := sk.NewApp(sk.Config{RedisURL: "redis://" + redis.Addr(), Shards: 4, LogLevel: "error"})
	declare(app)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- app.Run(ctx) }()
	if err := app.WaitUp(ctx); err != nil {
		log.Fatal(err)
	}
	return app.Cluster(), func() {
		cancel()
		if err := <-done; err != nil {
			log.Fatal(err)
		}
		redis.Close()
	}
}

// A payment is reported twice, and credited once.
func ExampleIdempotencyKey() {
	cluster, stop := runWorker(hostWallet)
	defer stop()

	for range 2 {
		total, err := Deposit.Call(context.Background(), cluster, "alice", Money{Cents: 100}, sk.IdempotencyKey("payment-17"))
		fmt.Println(total.Cents, err)
	}
	// Output:
	// 100 <nil>
	// 100 <nil>
}

// A seat is held, and freed again unless the timer is cancelled.
func ExampleCommandMethod_SetTimer() {
	type Seat struct{ Holder string }
	seat := sk.Entity[string, Seat]("seat")
	hold, lapse := sk.Command[string, sk.None](seat, "hold"), sk.Command[sk.None, sk.None](seat, "lapse")

	lapsed := make(chan string, 1)
	cluster, stop := runWorker(func(app *sk.App) {
		hold.Handle(app, func(t *sk.Turn, s *Seat, holder string) (sk.None, error) {
			s.Holder = holder
			lapse.SetTimer(t, "hold", sk.After(10*time.Millisecond), sk.None{})
			return sk.None{}, nil
		})
		lapse.Handle(app, func(t *sk.Turn, s *Seat, _ sk.None) (sk.None, error) {
			lapsed <- s.Holder + " has lost " + seat.ID(t)
			s.Holder = ""
			return sk.None{}, nil
		})
	})
	defer stop()

	if _, err := hold.Call(context.Background(), cluster, "12A", "alice"); err != nil {
		panic(err)
	}
	fmt.Println(<-lapsed)
	// Output: alice has lost 12A
}

// An order charges a wallet, and hears how that went.
func ExampleCommandMethod_Request() {
	type Order struct{ Status string }
	order := sk.Entity[string, Order]("order")
	place := sk.Command[Money, sk.None](order, "place")
	charged := sk.Command[sk.Reply[Money, Money], sk.None](order, "charged")

	settled := make(chan string, 1)
	cluster, stop := runWorker(func(app *sk.App) {
		hostWallet(app)
		place.Handle(app, func(t *sk.Turn, o *Order, price Money) (sk.None, error) {
			o.Status = "charging"
			Withdraw.Request(t, "alice", price, charged)
			return sk.None{}, nil
		})
		charged.Handle(app, func(_ *sk.Turn, o *Order, r sk.Reply[Money, Money]) (sk.None, error) {
			if o.Status = "paid"; r.Rejection != nil {
				o.Status = r.Rejection.Code
			}
			settled <- o.Status
			return sk.None{}, nil
		})
	})
	defer stop()

	if _, err := place.Call(context.Background(), cluster, "17", Money{Cents: 250}); err != nil {
		panic(err)
	}
	fmt.Println(<-settled)
	// Output: insufficient_funds
}

// A handler leaves outside I/O to a pool, which gets it only once the turn has committed.
func ExampleMessageMethod_Send() {
	user, mailer := sk.Entity[string, bool]("user"), sk.Service[sk.None]("mailer")
	signUp, mail := sk.Command[sk.None, sk.None](user, "sign_up"), sk.Message[string, sk.None](mailer, "mail")

	outbox := make(chan string, 1)
	cluster, stop := runWorker(func(app *sk.App) {
		signUp.Handle(app, func(t *sk.Turn, member *bool, _ sk.None) (sk.None, error) {
			*member = true
			mail.Send(t, "Welcome, "+user.ID(t))
			return sk.None{}, nil
		})
		mail.Handle(app, func(_ *sk.Delivery, _ *sk.None, text string) (sk.None, error) {
			outbox <- text // A real provider would get the delivery's MessageID too, to drop duplicates.
			return sk.None{}, nil
		})
		mailer.Pool(app, sk.PoolConfig{Size: 2}, func(int) (*sk.None, error) { return new(sk.None), nil })
	})
	defer stop()

	if _, err := signUp.Call(context.Background(), cluster, "alice", sk.None{}); err != nil {
		panic(err)
	}
	fmt.Println(<-outbox)
	// Output: Welcome, alice
}

// Whoever follows an auction's event stream sees each bid that was committed.
func ExampleEvent() {
	auction := sk.Entity[string, Money]("auction", sk.TTL(7*24*time.Hour))
	bid, raised := sk.Command[Money, Money](auction, "bid", sk.Public), sk.Event[Money](auction, "raised")

	cluster, stop := runWorker(func(app *sk.App) {
		bid.Handle(app, func(t *sk.Turn, highest *Money, offer Money) (Money, error) {
			if offer.Cents > highest.Cents {
				*highest = offer
				raised.Emit(t, offer)
			}
			return *highest, nil
		})
	})
	defer stop()

	fmt.Println(bid.Call(context.Background(), cluster, "vase", Money{Cents: 500}))
	// Output: {500} <nil>
}
