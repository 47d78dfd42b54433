package shardkeel_test

import (
	"context"
	"fmt"
	"log"

	"github.com/alicebob/miniredis/v2"

	sk "github.com/shardkeel/shardkeel"
)

// A pool of four routees counts words. Rendezvous sends each word to one routee,
// which therefore needs no lock.
func ExampleService() {
	type counts map[string]int
	words := sk.Service[counts]("words", sk.Rendezvous)
	count := sk.Message[string, int](words, "count")

	redis, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	defer redis.Close()
	app := sk.NewApp(sk.Config{RedisURL: "redis://" + redis.Addr(), LogLevel: "error"})
	count.Handle(app, func(_ *sk.Delivery, c *counts, word string) (int, error) {
		(*c)[word]++
		return (*c)[word], nil
	})
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- app.Run(ctx) }()

	pool, err := words.StartPool(ctx, app, sk.PoolConfig{
		Size:   4,
		Router: []sk.RouterOption{sk.KeyBy(count, func(word string) string { return word })},
	}, func(int) (*counts, error) { return &counts{}, nil })
	if err != nil {
		log.Fatal(err)
	}
	for _, word := range []string{"keel", "shard", "keel"} {
		n, err := count.Ask(ctx, pool.Router(), word)
		fmt.Println(word, n, err)
	}
	stop()
	fmt.Println(<-done)
	// Output:
	// keel 1 <nil>
	// shard 1 <nil>
	// keel 2 <nil>
	// <nil>
}
