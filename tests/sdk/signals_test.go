package sdk

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

// A gate stops handlers until it gets a value for each, or is closed.
type gate struct{ reached, open chan struct{} }

func newGate() gate { return gate{make(chan struct{}, 16), make(chan struct{})} }

func (g gate) pass(ctx context.Context) {
	g.reached <- struct{}{}
	select {
	case <-g.open:
	case <-ctx.Done():
	}
}

// inBackground starts a call, and delivers its error.
func inBackground[T any](call func() (T, error)) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := call()
		done <- err
	}()
	return done
}

func wantNext[T comparable](t *testing.T, from <-chan T, want T) {
	t.Helper()
	if got := receive(t, from); got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// wantSilence is for what must not happen, and so has no condition to wait for.
func wantSilence[T any](t *testing.T, from <-chan T, period time.Duration, complaint string) {
	t.Helper()
	select {
	case <-from:
		t.Fatal(complaint)
	case <-time.After(period):
	}
}

// stores matches the command that stores n in a tally.
func stores(n int64) func(redistest.Command) bool {
	state := fmt.Sprintf(`{"n":%d}`, n)
	return func(c redistest.Command) bool { return c.Contains(state) }
}
