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

	// A step that takes longer than the time between renewals has the next ones ask for lateRounds times
	// as long on top of the lock's life, so that a late Redis leaves time to renew it.
	lateRounds  = 4
	maxLateness = 20 * time.Second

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

// step takes a step with the lock, and returns until when the function may run, if the claim holds it.
// It sets the life that the claim's next step asks for.
func (b Background) step(ctx context.Context, step storage.LockStep, timed *storage.TimedClaim) (until time.Time, held bool, err error) {
	// Time is counted from before the request, so it runs out here before it does in Redis.
	asked := time.Now()
	until = asked.Add(b.TTL - b.TTL/windDown + (timed.TTL - b.TTL))
	held, err = b.Store.Timed(ctx, step, *timed)
	if took := time.Since(asked); err == nil && took > b.TTL/renewals {
		timed.TTL = b.TTL + lateRounds*min(took, maxLateness)
	} else if err == nil {
		timed.TTL = b.TTL
	}
	return until, held, err
}

func (b Background) once(ctx, process context.Context, timed storage.TimedClaim) (lapsed bool, err error) {
	var until time.Time
	for {
		// There must be time for a renewal that is as slow as the take was.
		asked, taken := time.Now(), false
		until, taken, _ = b.step(ctx, storage.Take, &timed)
		if taken && time.Until(until) > time.Since(asked)+b.TTL/renewals {
			break
		}
		if !pause.For(ctx, takeEvery) {
			return false, nil
		}
	}

	valid, lapse := context.WithCancel(ctx)
	defer lapse()
	expiry := time.AfterFunc(time.Until(until), lapse)
	defer expiry.Stop()
	renewing, stop := context.WithCancel(process)
	renewed := make(chan struct{})
	go func() {
		defer close(renewed)
		for pause.For(renewing, b.TTL/renewals) {
			if next, held, err := b.step(renewing, storage.Renew, &timed); held {
				expiry.Reset(time.Until(next))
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
