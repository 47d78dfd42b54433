// Package singleton runs something on one member at a time, under a Redis lock.
//
// A lock names a member and has no timer of its own: it passes on as soon as
// its holder is down. A holder may therefore be deposed without knowing it yet.
// That is safe, because whatever it writes is conditional on the lock's token.
package singleton

import (
	"context"
	"log/slog"
	"time"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// standBack is how long a holder that resigned leaves the lock to the others.
const standBack = time.Second

// Run competes for the named lock on behalf of a member until ctx ends, and
// calls hold whenever it has it. hold's context ends when the lock is lost; to
// resign, hold returns an error. Where wanted is set, the member takes a free
// lock only if that returns true, and together with what it adds to the change.
func Run(ctx context.Context, w *membership.Watcher, name, uid string, wanted func(*membership.View, *record.ViewChange) bool, log *slog.Logger, hold func(context.Context, record.Lock) error) {
	log = log.With("lock", name)
	for ctx.Err() == nil {
		lock, ok := take(ctx, w, name, uid, wanted)
		if !ok {
			continue
		}
		log.Info("took a lock", "token", lock.Token)
		err := whileHeld(ctx, w, name, lock, hold)
		if err == nil || ctx.Err() != nil {
			continue
		}
		log.Warn("resigning a lock", "error", err)
		// Update fails only when ctx ends.
		_ = w.Update(ctx, func(v *membership.View, c *record.ViewChange) error {
			if v.Locks[name] == lock {
				c.PassLock(name, lock, "")
			}
			return nil
		})
		pause.For(ctx, standBack)
	}
}

// take waits for the lock to be free, and tries for it.
func take(ctx context.Context, w *membership.Watcher, name, uid string, wanted func(*membership.View, *record.ViewChange) bool) (record.Lock, bool) {
	free := func(v *membership.View, c *record.ViewChange) bool {
		return !v.Members[v.Locks[name].Holder].Live() && v.Members[uid].Live() && (wanted == nil || wanted(v, c))
	}
	if w.Await(ctx, func(v *membership.View) bool { return holds(v, name, uid) || free(v, new(record.ViewChange)) }) == nil {
		return record.Lock{}, false
	}
	err := w.Update(ctx, func(v *membership.View, c *record.ViewChange) error {
		var taking record.ViewChange
		if free(v, &taking) {
			taking.PassLock(name, v.Locks[name], uid)
			*c = taking
		}
		return nil
	})
	v := w.View()
	return v.Locks[name], err == nil && holds(v, name, uid)
}

func holds(v *membership.View, name, uid string) bool {
	return v.Locks[name].Holder == uid && v.Members[uid].Live()
}

// Stands reports whether, in v, the named lock is still held as l.
func Stands(v *membership.View, name string, l record.Lock) bool {
	return v.Locks[name] == l && holds(v, name, l.Holder)
}

func whileHeld(ctx context.Context, w *membership.Watcher, name string, lock record.Lock, hold func(context.Context, record.Lock) error) error {
	ctx, lose := context.WithCancel(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		defer lose()
		w.Await(ctx, func(v *membership.View) bool { return !Stands(v, name, lock) })
	}()
	defer func() {
		lose()
		<-watched
	}()
	return hold(ctx, lock)
}
