package shardkeel_test

import (
	"context"
	"fmt"
	"log"

	"github.com/alicebob/miniredis/v2"

	sk "github.com/shardkeel/shardkeel"
)

// A singleton hands out ticket numbers. Its background function starts without a
// message, on one worker at a time, and reaches the state as any caller does.
func ExampleSingleton() {
	type tickets struct{ Last int64 }
	ticketManager := sk.Singleton[tickets]("tickets")
	next := sk.SingletonCommand[sk.None, int64](ticketManager, "next")

	redis, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	defer redis.Close()
	app := sk.NewApp(sk.Config{RedisURL: "redis://" + redis.Addr(), LogLevel: "error"})
	next.Handle(app, func(_ *sk.Turn, s *tickets, _ sk.None) (int64, error) {
		s.Last++
		return s.Last, nil
	})
	drawn := make(chan int64, 1)
	ticketManager.Background(app, func(b *sk.Background) error {
		n, err := next.Call(b.Context(), b.Cluster(), sk.None{})
		if err != nil {
			return err // The function is run again, after a pause.
		}
		drawn <- n
		return nil
	})
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- app.Run(ctx) }()

	fmt.Println("the background function drew", <-drawn)
	fmt.Println(next.Call(ctx, app.Cluster(), sk.None{}))
	stop()
	fmt.Println(<-done)
	// Output:
	// the background function drew 1
	// 2 <nil>
	// <nil>
}
