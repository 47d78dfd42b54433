package sdk

import (
	"context"
	"sync"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// stuck starts a tally of one shard, whose entity "slow" stays in a turn until
// release is called.
func stuck(t *testing.T, options ...sk.TypeOption) (y tally, c *sk.Cluster, release func()) {
	t.Helper()
	app := sk.NewApp(newConfig(t))
	y = hostTally(app, "tally", append(options, sk.Shards(1))...)
	entered, gate, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	block := sk.Command[sk.None, sk.None](y.Type, "block")
	block.Handle(app, func(*sk.Turn, *tallyState, sk.None) (sk.None, error) {
		close(entered)
		<-gate
		return sk.None{}, nil
	})
	start(t, app)

	go func() {
		_, err := block.Call(context.Background(), app.Cluster(), "slow", sk.None{})
		done <- err
	}()
	release = sync.OnceFunc(func() {
		close(gate)
		if err := receive(t, done); err != nil {
			t.Errorf("the slow call: %v", err)
		}
	})
	t.Cleanup(release)
	receive(t, entered)
	return y, app.Cluster(), release
}

func TestSlowEntityDoesNotHoldUpItsShard(t *testing.T) {
	y, c, _ := stuck(t)
	for n := range int64(20) {
		y.mustAdd(t, c, "quick", 1, n+1)
	}
}

func TestFullMailboxIsBusy(t *testing.T) {
	const size, calls = 3, 8
	y, c, release := stuck(t, sk.MailboxSize(size))
	results := make(chan error, calls)
	for range calls {
		go func() {
			_, err := y.add.Call(t.Context(), c, "slow", 1)
			results <- err
		}()
	}
	for range calls - size {
		wantError(t, receive(t, results), 429, "busy")
	}
	release()
	for range size {
		if err := receive(t, results); err != nil {
			t.Error(err)
		}
	}
	y.mustAdd(t, c, "slow", 0, size)
}

func TestCallPastItsDeadlineNeverRuns(t *testing.T) {
	y, c, release := stuck(t)
	ctx := within(t, 50*time.Millisecond)
	if _, err := y.add.Call(ctx, c, "slow", 1); err == nil {
		t.Error("the call overtook a running turn")
	}
	<-ctx.Done()
	release()
	y.mustAdd(t, c, "slow", 0, 0)
}
