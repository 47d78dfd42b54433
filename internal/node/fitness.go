package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/config"
	"github.com/shardkeel/shardkeel/internal/doctor"
	"github.com/shardkeel/shardkeel/internal/membership"
)

// inspectTimeout is how long a silent master delays a start, and the wait before it is asked again.
const inspectTimeout = time.Second

// setDurability tells the store who must have a write before it is acknowledged.
func (w *Worker) setDurability() {
	if w.cfg.Durability == config.DurabilityReplica && !w.alone {
		w.store.RequireReplica(w.log)
	}
}

// checkRedis refuses a Redis that can evict Shardkeel's keys. One silent master
// must not keep a worker from the shards of the others, so it is asked again
// until background ends; a bad answer from it is by then only logged.
func (w *Worker) checkRedis(ctx, background context.Context, loops *sync.WaitGroup) error {
	if w.alone {
		return nil
	}
	judged := map[string]bool{}
	unfit, silent := w.judgeMasters(ctx, judged)
	if unfit != nil || silent == nil || ctx.Err() != nil {
		return unfit
	}
	w.log.Warn("could not check Redis's settings yet; starting all the same", "error", silent)
	loops.Go(func() {
		for silent != nil && membership.Sleep(background, inspectTimeout) {
			var late error
			if late, silent = w.judgeMasters(background, judged); late != nil {
				w.log.Error("Redis can evict Shardkeel's keys", "error", late)
			}
		}
	})
	return nil
}

// judgeMasters judges those that are not in judged, and adds them to it.
func (w *Worker) judgeMasters(ctx context.Context, judged map[string]bool) (unfit, silent error) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	masters, silent := w.store.Health(ctx, false)
	for _, m := range masters {
		if silent = errors.Join(silent, m.Err); m.Err != nil || judged[m.Address] {
			continue
		}
		judged[m.Address] = true
		for _, f := range doctor.AtStart(m) {
			if unfit = errors.Join(unfit, f.Err()); f.Level == doctor.Warn {
				w.log.Warn("Redis may lose data", "check", f.Check, "server", f.Subject, "cause", f.Detail, "fix", f.Fix)
			}
		}
	}
	return unfit, silent
}
