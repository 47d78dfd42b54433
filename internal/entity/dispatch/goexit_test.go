package dispatch

import (
	"context"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
)

func TestATaskMayEndItsGoroutine(t *testing.T) {
	exits := map[string]func(context.Context){
		"holding its slot": func(context.Context) { runtime.Goexit() },
		"while it waits":   func(ctx context.Context) { _ = Wait(ctx, runtime.Goexit) },
	}
	for name, exit := range exits {
		for _, spec := range []Spec{{Name: "one", Concurrency: 1, Queue: 2}, {Pinned: true}} {
			synctest.Test(t, func(t *testing.T) {
				d, gate := acquire(t, newSet(t, Options{}), spec), make(chan struct{})
				var ran []string
				submit(t, d, func(ctx context.Context) {
					defer d.Resubmit(Func(func(*Slot) { ran = append(ran, "resubmitted") }))
					<-gate
					exit(ctx)
				})
				submit(t, d, func(context.Context) { ran = append(ran, "queued") })
				close(gate)
				want(t, d, 0, 0, 0)
				submit(t, d, func(context.Context) { ran = append(ran, "later") })
				if !slices.Equal(ran, []string{"queued", "resubmitted", "later"}) {
					t.Errorf("%s, on %+v: ran %v", name, spec, ran)
				}
			})
		}
	}
}
