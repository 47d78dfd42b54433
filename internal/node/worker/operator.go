package worker

import (
	"context"
	"slices"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// figures answers a request for statistics.
func (w *Worker) figures(req *call.Request) any {
	switch req.Method {
	case admin.HotMethod:
		return admin.HotList{Entities: w.heat.hottest()}
	case admin.AskFailures:
		return w.failures.Recent()
	case admin.ForgetFailures:
		w.failures.Forget(req.Target, req.ID)
		return nil
	case admin.AskConcerns:
		concerns := w.runtime.Concerns()
		explained := slices.ContainsFunc(concerns, func(c admin.Concern) bool { return c.Kind == admin.CannotCommit })
		if err := w.trouble(); err != nil && !explained {
			concerns = append(concerns, admin.Concern{Kind: admin.WorkerAway, Name: w.cfg.NodeName, Count: 1, Detail: err.Error()})
		}
		return concerns
	default:
		return w.Stats()
	}
}

// followView tells the shards of the consumers and the pauses in each view, until ctx ends.
func (w *Worker) followView(ctx context.Context) {
	w.watcher.Await(ctx, func(*membership.View) bool {
		w.feeds.Follow()
		w.runtime.FollowPauses()
		return false
	})
}

func (w *Worker) pausedTypes() []string {
	if v := w.watcher.View(); v != nil {
		return v.PausedTypes()
	}
	return nil
}

// unlessPaused returns a singleton's background function that does not run while its type is paused. A pause ends its context.
func (w *Worker) unlessPaused(prefix string, run func(context.Context, uint64) error) func(context.Context, uint64) error {
	paused := func(v *membership.View) bool {
		_, is := v.Pauses[prefix]
		return is
	}
	return func(ctx context.Context, token uint64) error {
		for w.watcher.Await(ctx, func(v *membership.View) bool { return !paused(v) }) != nil {
			running, stop := context.WithCancel(ctx)
			defer stop()
			go func() {
				w.watcher.Await(running, paused)
				stop()
			}()
			if err := run(running, token); running.Err() == nil || ctx.Err() != nil {
				return err
			}
		}
		return ctx.Err()
	}
}
