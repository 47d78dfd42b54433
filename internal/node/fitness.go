package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage/redis"
	"github.com/shardkeel/shardkeel/internal/tool/doctor"
)

const (
	// inspectTimeout is how long a silent master delays a start, and the wait before it is asked again.
	inspectTimeout = time.Second
	// reinspectEvery spaces the later checks, which find a changed setting or a promoted replica's own.
	reinspectEvery = 10 * time.Second
)

// setDurability tells the store who must have a write before it is acknowledged.
func (w *Worker) setDurability() {
	if !w.alone {
		w.watcher.Upgrade = w.store.(*redis.Store).Upgrade()
		doctor.SetDurability(w.store.(*redis.Store), w.cfg.Durability, w.log)
	}
}

// fitness is what a worker has found out about the masters so far.
type fitness struct {
	*Worker
	// warned and accepted hold addresses. A master is accepted once something keeps its data.
	warned, accepted map[string]bool
	// started says that every master has been accepted once. From then on the store
	// itself holds back the writes to one that loses its protection.
	started bool
}

// checkRedis refuses a Redis that can evict Shardkeel's keys, or that nothing
// keeps. One silent master must not keep a worker from the shards of the others,
// so the checks go on until ctx ends, and a later refusal stops the worker.
func (w *Worker) checkRedis(ctx, background context.Context, loops *sync.WaitGroup) error {
	if w.alone {
		return nil
	}
	loops.Go(func() { w.store.(*redis.Store).TidyExports(background) })
	f := &fitness{Worker: w, warned: map[string]bool{}, accepted: map[string]bool{}}
	unfit, silent := f.judge(ctx)
	if unfit != nil || ctx.Err() != nil {
		return unfit
	}
	if silent != nil {
		w.log.Warn("could not check Redis's settings yet; starting all the same", "error", silent)
	}
	// A worker that fails to join returns with ctx still live, and waits for this loop.
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(background, cancel)
	loops.Go(func() {
		for unfit == nil && pause.For(ctx, f.pause()) {
			unfit, _ = f.judge(ctx)
		}
		if unfit != nil {
			w.log.Error("Redis is unfit to hold the data, so this worker stops", "error", unfit)
			w.tasks.mu.Lock()
			defer w.tasks.mu.Unlock()
			w.tasks.failure = errors.Join(w.tasks.failure, unfit)
			w.tasks.stopWorker()
		}
	})
	return nil
}

func (f *fitness) pause() time.Duration {
	if f.started {
		return reinspectEvery
	}
	return inspectTimeout
}

// judge asks every master once.
func (f *fitness) judge(ctx context.Context) (unfit, silent error) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	masters, silent := f.store.(*redis.Store).Health(ctx, false)
	unfit = f.store.(*redis.Store).CheckCommands(ctx)
	undecided := false
	for _, m := range masters {
		if silent = errors.Join(silent, m.Err); m.Err != nil {
			continue
		}
		for _, finding := range doctor.AtStart(m) {
			unfit = errors.Join(unfit, finding.Err())
			throwaway := finding.Check == "persistence" && f.cfg.Durability == config.DurabilityNone
			if finding.Level == doctor.Warn && !f.warned[m.Address] && !throwaway {
				f.log.Warn("Redis may lose data", "check", finding.Check, "server", finding.Subject, "cause", finding.Detail, "fix", finding.Fix)
			}
		}
		f.warned[m.Address] = true
		switch {
		case f.started || f.accepted[m.Address]:
		case m.Protection == redis.Unproven && f.cfg.Durability == config.DurabilityAuto:
			// Its replica may be synchronizing, or be none. Nothing is acknowledged meanwhile.
			undecided = true
		default:
			unfit = errors.Join(unfit, doctor.Refusal(m, f.cfg.Durability))
			f.accepted[m.Address] = true
		}
	}
	f.started = f.started || silent == nil && !undecided
	return unfit, silent
}
