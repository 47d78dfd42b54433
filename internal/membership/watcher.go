package membership

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// catchUp is how long a writer waits to see its own change in the view, if Redis answers at once.
const catchUp = time.Second

// Store is what membership needs of the storage.
type Store interface {
	storage.Views
	storage.Leases
	storage.Peeker
}

// Watcher follows the cluster's view, and changes it.
type Watcher struct {
	store Store
	retry time.Duration
	tel   *telemetry.Telemetry
	log   *slog.Logger

	// Upgrade, if set before Run, converts a cluster of format 1. Without it the watcher waits for that.
	Upgrade Upgrade

	view atomic.Pointer[View]
	// waiting is why the stored format keeps the watcher from a view, or nil.
	waiting atomic.Pointer[string]
	// refused is the error that Redis has answered a read or a change of the view with, until one passes.
	refused atomic.Pointer[storage.ServerError]
	ready   chan struct{}
}

// NewWatcher returns a Watcher that waits retry after a failed read.
func NewWatcher(s Store, retry time.Duration, tel *telemetry.Telemetry, log *slog.Logger) *Watcher {
	return &Watcher{store: s, retry: retry, tel: tel, log: log, ready: make(chan struct{})}
}

// Ready is closed once there is a view.
func (w *Watcher) Ready() <-chan struct{} { return w.ready }

// View returns the latest view, or nil before Ready.
func (w *Watcher) View() *View { return w.view.Load() }

// Waiting says why the stored format or Redis's answers keep the process from being ready, or is empty. It names no address.
func (w *Watcher) Waiting() string {
	if why := w.waiting.Load(); why != nil {
		return *why
	}
	if refused := w.refused.Load(); refused != nil {
		return "Redis refuses this process's requests with " + refused.Code + "; " + fixOf(refused)
	}
	return ""
}

func fixOf(refused *storage.ServerError) string {
	return cmp.Or(refused.Fix, `see the log, and run "shardkeel doctor"`)
}

// note takes the outcome of a request that is tried until it passes, and logs each new kind of refusal.
func (w *Watcher) note(err error) {
	refused, _ := errors.AsType[*storage.ServerError](err)
	before := w.refused.Swap(refused)
	if refused != nil && (before == nil || before.Code != refused.Code) {
		w.log.Warn("Redis refuses a request, which will be tried again", "code", refused.Code, "fix", fixOf(refused), "error", err)
	}
}

// Run follows the cluster until ctx ends or the store is closed, or fails on a
// stored format or an address that it cannot use. While Redis is away the last view stands.
func (w *Watcher) Run(ctx context.Context) error {
	outdated := w.ready
	var failingSince time.Time
	for {
		var next *record.View
		var err error
		current := w.View()
		if current == nil || !failingSince.IsZero() {
			// What answers after a failure may be another Redis, or an older one.
			next, err = w.store.Snapshot(ctx)
		} else {
			next, err = w.store.Follow(ctx, current.View)
		}

		if format := new(record.FormatError); errors.As(err, &format) || errors.Is(err, storage.ErrWrongAddress) {
			return err
		}
		if ctx.Err() != nil || w.store.Closed() {
			return nil
		}
		if old, is := errors.AsType[*record.UpgradeError](err); is {
			failingSince = cmp.Or(failingSince, time.Now())
			if err := w.awaitUpgrade(ctx, old); err != nil {
				return err
			}
			continue
		}
		if err != nil {
			if failingSince.IsZero() {
				failingSince = time.Now()
				w.log.Warn("waiting for Redis", "error", err)
			}
			w.note(err)
			pause.For(ctx, w.retry)
			continue
		}
		w.waiting.Store(nil)
		broke := !failingSince.IsZero()
		if broke {
			w.note(nil)
			w.log.Info("Redis answers", "after", time.Since(failingSince).Round(time.Millisecond).String())
			failingSince = time.Time{}
		}
		if current != nil && next == current.View {
			continue
		}
		if current != nil && next.Seq < current.Seq {
			broke = true
			w.tel.Rollback()
			w.log.Error("Redis went back in time and lost changes to the cluster's view", "seen", current.Seq, "found", next.Seq)
		}
		previous := outdated
		outdated = make(chan struct{})
		v := newView(next, current, outdated)
		if broke {
			v.Breaks++
		}
		w.view.Store(v)
		close(previous)
	}
}

// Await returns the first view that satisfies ok, or nil if ctx ends first.
func (w *Watcher) Await(ctx context.Context, ok func(*View) bool) *View {
	for changed := w.Ready(); ; {
		if v := w.View(); v != nil {
			if ok(v) {
				return v
			}
			changed = v.Outdated
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

// Send tries a change once, and does not wait for the view.
func (w *Watcher) Send(ctx context.Context, c *record.ViewChange) (applied bool, err error) {
	applied, _, err = w.store.Apply(ctx, c)
	return applied, err
}

// Apply tries a change once. Applied or not, it then waits for the view to show
// why, so that the caller's next decision is not made on the same old one.
func (w *Watcher) Apply(ctx context.Context, c *record.ViewChange) (applied bool, err error) {
	before, began := w.View(), time.Now()
	applied, seq, err := w.store.Apply(ctx, c)
	w.note(err)
	if err != nil {
		return false, err
	}
	// The stream's reader may be two round trips behind.
	ctx, cancel := context.WithTimeout(ctx, catchUp+2*time.Since(began))
	defer cancel()
	w.Await(ctx, func(v *View) bool {
		if seq < before.Seq { // Redis went back in time, and the view is about to
			return v != before
		}
		return v.Seq >= seq
	})
	return applied, nil
}

// Update makes the change that decide derives from the latest view, deciding
// again after a conflict or a failure. It ends when the change is applied, when
// decide makes none or fails, or with ctx.
func (w *Watcher) Update(ctx context.Context, decide func(*View, *record.ViewChange) error) error {
	var cause error
	for ctx.Err() == nil {
		v := w.Await(ctx, func(*View) bool { return true })
		if v == nil {
			break
		}
		var c record.ViewChange
		if err := decide(v, &c); err != nil || c.Len() == 0 {
			return err
		}
		applied, err := w.Apply(ctx, &c)
		if applied {
			return nil
		}
		cause = err
		if err != nil || w.View() == v {
			pause.For(ctx, w.retry)
		}
	}
	return errors.Join(ctx.Err(), cause)
}

// Amend changes a live member's standing. It does nothing to one that is down
// or unknown, since down is final.
func (w *Watcher) Amend(ctx context.Context, uid string, amend func(*record.Standing)) error {
	return w.Update(ctx, func(v *View, c *record.ViewChange) error {
		if m := v.Members[uid]; m.Live() {
			to := m.Standing
			if amend(&to); to != m.Standing {
				c.SetStanding(m, to)
			}
		}
		return nil
	})
}
