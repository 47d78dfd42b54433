package shardkeel_test

import (
	"context"
	"fmt"
	"log"

	sk "github.com/shardkeel/shardkeel"
)

// A watcher sees how many seats are sold, and then each sale.
func ExampleType_Watch() {
	show := sk.Entity[string, []int]("show")
	sold := sk.Event[int](show, "sold")
	taken := sk.DefineView(show, func(_ *sk.Turn, seats *[]int) (int, error) { return len(*seats), nil })
	sell := sk.DefineCommand(show, "sell", sk.NoResult(func(t *sk.Turn, seats *[]int, seat int) error {
		*seats = append(*seats, seat)
		sold.Emit(t, seat)
		return nil
	}))
	cluster, stop := runWorker(func(app *sk.App) { app.Host(show) })
	defer stop()

	ctx := context.Background()
	for update, err := range show.Watch(ctx, cluster, "gala", "") {
		if err != nil {
			log.Fatal(err)
		}
		if n, ok := taken.Of(update); ok {
			fmt.Println(n, "seats are taken")
			if _, err := sell.Call(ctx, cluster, "gala", 7); err != nil {
				log.Fatal(err)
			}
		} else if seat, ok := sold.Of(update); ok {
			fmt.Println("seat", seat, "is sold")
			break
		}
	}
	// Output:
	// 0 seats are taken
	// seat 7 is sold
}
