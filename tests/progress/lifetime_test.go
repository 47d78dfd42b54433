package progress

import (
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

func TestACommandThatFindsItsEntityExpiredRunsTheStartHook(t *testing.T) {
	a := newApp(sk.TTL(time.Second))
	a.jobs["slow"] = func(*sk.Turn, int) error { time.Sleep(2 * time.Second); return nil }
	shardkeeltest.Run(t, func(app *sk.App) {
		a.register(app)
		a.node.OnStart(app, func(_ *sk.Turn, n *int) error {
			if *n == 0 {
				*n = 100
			}
			return nil
		})
	}, func(t *testing.T, k *shardkeeltest.Kit) {
		a.T, a.Kit = t, k
		go func() { _ = a.try("a", "slow", 0) }()
		a.Settle()
		a.do("a", "", 0) // waits in the mailbox, ahead of the wake for the expiry
		a.want("a", 101)
	})
}

func TestARequestWhoseFailedRunMadeACallCanBeGivenUp(t *testing.T) {
	a := newApp()
	a.jobs["request"] = func(t *sk.Turn, _ int) error { a.work.Request(t, "b", job{Do: "pay"}, a.replied); return nil }
	a.jobs["pay"] = func(t *sk.Turn, _ int) error {
		_, _ = a.work.Ask(t, "bank", job{})
		return errBroken
	}
	a.run(t, sk.Config{}, func() {
		a.do("a", "request", 0)
		a.GiveUp(a.Waiting()[0])
		if len(a.DeadLetters()) != 1 {
			a.Error("it has no letter")
		}
	})
}
