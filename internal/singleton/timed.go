package singleton

import (
	"context"
	"log/slog"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/guard"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

const (
	// takeEvery is how often a holder asks for a timed lock that another still has.
	takeEvery = 50 * time.Millisecond
	// A timed lock is renewed this many times in its life. The function's context
	// ends a 1/windDown part of that life before it can lapse.
	renewals = 10
	windDown = 5

	firstRestart = 100 * time.Millisecond
	lastRestart  = 10 * time.Second
)

// Background is a function whose effects no fence covers, and so must not run
// in two places. It runs under a second, timed lock, which is released only
// after it has returned.
type Background struct {
	Store storage.Locks
	// Name and Lock are those of the lock that the caller holds.
	Name string
	Lock record.Lock
	TTL  time.Duration
	Log  *slog.Logger
	Run  func(ctx context.Context, token uint64) error
}

// Keep runs the function, and again after a failure or a lapse, until it
// returns nil or ctx ends. The timed lock is renewed for as long as the
// function runs, even after ctx has ended, unless process ends.
func (b Background) Keep(ctx, process context.Context) {
	for restart := pause.Doubling(firstRestart, lastRestart); ctx.Err() == nil; {
		began, timed := time.Now(), storage.TimedClaim{Name: b.Name, Run: record.NewID(), Under: b.Lock, TTL: b.TTL}
		lapsed, err := b.once(ctx, process, timed)
		// Also after a take that got no answer. Left in place, the lock would keep
		// the next run waiting until it lapsed.
		for {
			if _, err := b.Store.Timed(process, storage.Release, timed); err == nil || !pause.For(ctx, takeEvery) {
				break
			}
		}
		if ctx.Err() != nil || err == nil && !lapsed {
			return
		}
		if time.Since(began) > lastRestart {
			restart.Reset()
		}
		wait := restart.NextBackOff()
		if lapsed {
			b.Log.Warn("a background function was stopped, as its lock could not be renewed; it will start again")
		} else {
			b.Log.Error("a background function failed, and will start again", "error", err, "after", wait.String())
		}
		pause.For(ctx, wait)
	}
}

func (b Background) once(ctx, process context.Context, timed storage.TimedClaim) (lapsed bool, err error) {
	// Time is counted from before each request, so it runs out here before it does in Redis.
	left := func(asked time.Time) time.Duration { return b.TTL - b.TTL/windDown - time.Since(asked) }
	var asked time.Time
	for {
		asked = time.Now()
		if taken, _ := b.Store.Timed(ctx, storage.Take, timed); taken && left(asked) > 0 {
			break
		}
		if !pause.For(ctx, takeEvery) {
			return false, nil
		}
	}

	valid, lapse := context.WithCancel(ctx)
	defer lapse()
	expiry := time.AfterFunc(left(asked), lapse)
	defer expiry.Stop()
	renewing, stop := context.WithCancel(process)
	renewed := make(chan struct{})
	go func() {
		defer close(renewed)
		for pause.For(renewing, b.TTL/renewals) {
			asked := time.Now()
			if held, err := b.Store.Timed(renewing, storage.Renew, timed); held {
				expiry.Reset(left(asked))
			} else if err == nil {
				lapse()
			}
		}
	}()
	err = guard.Call(func() error { return b.Run(valid, b.Lock.Token) })
	lapsed = valid.Err() != nil
	stop()
	<-renewed
	return lapsed, err
}
