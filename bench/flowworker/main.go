// Command flowworker hosts the workflows of the workflows benchmark, but for the market's checkout.
package main

import (
	"context"
	"runtime"
	"runtime/debug"
	"strconv"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

func main() {
	wait := sk.Workflow[int, int]("wait", sk.Public)
	wake := sk.Signal[int](wait, "wake", sk.Public)
	heap := sk.Entity[string, struct{}]("heap")
	sk.DefineCommand(heap, "collect", collect, sk.Public)

	sk.Main(func(app *sk.App) {
		app.Host(heap)
		sk.Workflow[int, int]("three", sk.Public).Handle(app, three)
		sk.Workflow[int, []int64]("long", sk.Public).Handle(app, long)
		wait.Handle(app, func(w *sk.Flow, n int) (int, error) {
			more, err := wake.Await(w, "wake", 30*24*time.Hour)
			return n + more, err
		})
	})
}

// three has each step add one, so that the result shows that all have run.
func three(w *sk.Flow, n int) (_ int, err error) {
	for _, step := range []string{"first", "second", "third"} {
		n, err = sk.Run(w, step, func(context.Context, sk.Attempt) (int, error) { return n + 1, nil })
		if err != nil {
			return 0, err
		}
	}
	return n, nil
}

// long returns the microseconds from the start of each step to that of the next, for which it makes one step more.
// The times are the steps' results, so a replay shows as a slow step and not as many fast ones.
func long(w *sk.Flow, steps int) (took []int64, _ error) {
	var last int64
	for i := range steps + 1 {
		now, err := sk.Run(w, strconv.Itoa(i), func(context.Context, sk.Attempt) (int64, error) { return time.Now().UnixMicro(), nil })
		if err != nil {
			return nil, err
		}
		if i > 0 {
			took = append(took, now-last)
		}
		last = now
	}
	return took, nil
}

// collect drops the garbage, of which a worker at rest would otherwise keep some for minutes.
func collect(*sk.Turn, *struct{}, sk.None) (sk.None, error) {
	runtime.GC() // a sync.Pool is empty only after two collections
	debug.FreeOSMemory()
	return sk.None{}, nil
}
