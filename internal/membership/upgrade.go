package membership

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/store"
)

// upgradePoll is how often a process that waits for an upgrade looks again.
const upgradePoll = 200 * time.Millisecond

// Waiting says why the stored format keeps the process from being ready, or is empty.
func (w *Watcher) Waiting() string {
	if why := w.waiting.Load(); why != nil {
		return *why
	}
	return ""
}

// awaitUpgrade takes the upgrade a step further, or waits a while for others to. It
// fails only if the upgrade cannot be made.
func (w *Watcher) awaitUpgrade(ctx context.Context, found *store.UpgradeError) error {
	why, pause := found.Error(), upgradePoll
	var failure error
	if w.Upgrade != nil {
		var members []string
		members, failure = w.Upgrade.Step(ctx)
		switch {
		case errors.Is(failure, store.ErrOldImport):
			return failure
		case failure != nil:
			pause = w.retry
		case len(members) > 0:
			why += "; these still have a lease: " + strings.Join(members, ", ")
		default:
			pause = 0
		}
	}
	if failure != nil && ctx.Err() == nil {
		w.log.Warn("a step of the upgrade failed, and will be taken again", "error", failure)
	}
	if why != w.Waiting() {
		w.waiting.Store(&why)
		w.log.Warn("waiting for the upgrade of the stored format", "reason", why)
	}
	Sleep(ctx, pause)
	return nil
}
