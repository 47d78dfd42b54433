package membership

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// Links tells what a process's links have seen of the members.
type Links interface {
	// Gone reports whether the member's process looks dead, and not just slow.
	Gone(uid string, patience time.Duration) bool
	// Failing lists the members that do not answer pings.
	Failing() []string
}

// ErrDown says that the worker's UID has ended. It must join anew.
var ErrDown = errors.New("the member is down")

// Heartbeat renews a member's lease each interval, and marks the dead down. It
// returns ErrDown when the lease is gone, and nil when ctx ends.
func Heartbeat(ctx context.Context, w *Watcher, uid string, interval time.Duration, links Links, log *slog.Logger) error {
	j := judge{self: uid, interval: interval, gone: links.Gone}
	tick := time.NewTicker(interval)
	defer tick.Stop()
	// Verdicts are written beside the heartbeats, which must not wait for them.
	var writing sync.WaitGroup
	defer writing.Wait()
	verdicts := make(chan []verdict)
	defer close(verdicts)
	writing.Go(func() {
		for list := range verdicts {
			markDown(ctx, w, list, log)
		}
	})
	for {
		began := time.Now()
		late, err := w.store.Beat(ctx, uid, lateAfter(w.View().Members))
		switch {
		case errors.Is(err, storage.ErrNoLease):
			return ErrDown
		case err != nil:
			log.Debug("a heartbeat failed", "error", err)
		default:
			j.answered(time.Since(began))
			if list := j.observe(time.Now(), w.View().Members, late); len(list) > 0 {
				select {
				case verdicts <- list:
				default: // the next heartbeat judges again
				}
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		}
	}
}

func markDown(ctx context.Context, w *Watcher, verdicts []verdict, log *slog.Logger) {
	// Each judge has them in an order of its own, so many deaths are written side by side.
	for _, d := range verdicts {
		if !w.View().Members[d.member.UID].Live() {
			continue
		}
		var c record.ViewChange
		c.DownSilent(d.member, d.lastBeat)
		// After a failure or a conflict, the next heartbeat judges again.
		if applied, _ := w.Send(ctx, &c); applied {
			log.Warn("marked a member down", "member", d.member.UID, "name", d.member.Name, "reason", d.reason)
		}
	}
}
