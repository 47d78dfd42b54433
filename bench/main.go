// Command bench measures the real programs. Run it from the checkout:
//
//	go run ./bench [benchmark] [flags]
//
// The default is throughput; docs/performance.md describes them all.
// They need redis-server on the PATH, throughput, sizing, effects, sockets, tables, transactions, workflows, top and feed also wrk, feed also PostgreSQL, and use only loopback.
package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/internal/process/program"
)

const defaultBenchmark = "throughput"

// benchmarks each parse their own flags.
var benchmarks = map[string]func(ctx context.Context, args []string) error{
	defaultBenchmark: throughput,
	"recovery":       recovery,
	"dispatchers":    dispatchers,
	"overload":       overload,
	"effects":        effects,
	"sockets":        sockets,
	"tables":         tables,
	"transactions":   transactions,
	"workflows":      workflows,
	"feed":           changeFeed,
	"backup":         backup,
	"listings":       listings,
	"failover":       failover,
	"sentinel":       sentinel,
	"sizing":         sizing,
	"conditions":     conditions,
	"memory":         memory,
	"trouble":        trouble,
	"scale":          scale,
	"growth":         growth,
	"neighbours":     neighbours,
	"skew":           skew,
	"top":            top,
}

func main() {
	ctx, stop := program.Context()
	err := run(ctx, os.Args[1:])
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	name := defaultBenchmark
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		name, args = args[0], args[1:]
	}
	benchmark, ok := benchmarks[name]
	if !ok {
		return fmt.Errorf("there is no benchmark %q; use %s", name, strings.Join(slices.Sorted(maps.Keys(benchmarks)), ", "))
	}
	return benchmark(ctx, args)
}

// progress goes to standard error, so that standard output is the report alone.
func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
