package worker

import (
	"context"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/changefeed"
	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/process/memory"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/router"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/feed"
)

func (w *Worker) newFeeds(budgets memory.Budgets) *changefeed.Feeds {
	feeds := changefeed.New(changefeed.Deps{
		View: func() *record.View {
			if v := w.watcher.View(); v != nil {
				return v.View
			}
			return nil
		},
		Ask: func(ctx context.Context, consumer, typ string, nearby bool, batch []byte) call.Reply {
			return w.Receptionist().AskConsumer(ctx, consumer, typ, nearby, batch, w.cfg.CallTimeout)
		},
		Claim: func(ctx context.Context, consumer, typ string, b *feed.Batch, patience time.Duration) map[int32]string {
			return w.Receptionist().ClaimShards(ctx, consumer, typ, b, patience)
		},
		Browser: w.deps.Storage, Store: w.deps.Storage, Retention: int64(w.cfg.FeedRetention), CacheBytes: budgets.Commits / 8,
		Cadence: w.deps.Cadence.Feeds, Telemetry: w.Telemetry(), Log: w.log, Broken: w.deps.Broken,
	})
	w.Telemetry().ObserveFeeds(feeds.Stats)
	w.Telemetry().ObserveFeeds(w.unfed)
	return feeds
}

// unfed counts as one change each type of the worker's consumers for which no owner can say how far it is behind.
func (w *Worker) unfed() (stats []telemetry.FeedStats) {
	v := w.watcher.View()
	for _, c := range w.spec.Consumers {
		for _, typ := range c.Types {
			if v == nil || v.WhyNoFeed(typ) != "" {
				stats = append(stats, telemetry.FeedStats{Consumer: c.Name, Type: typ, Behind: 1})
			}
		}
	}
	return stats
}

// subscribed reports whether v has each of the worker's consumers take all its types.
func (w *Worker) subscribed(v *membership.View) bool {
	return !slices.ContainsFunc(w.spec.Consumers, func(c router.Consumer) bool {
		known := v.Consumers[c.Name]
		return known == nil || slices.ContainsFunc(c.Types, func(typ string) bool { return !slices.Contains(known.Types(), typ) })
	})
}

// subscribe keeps the view's records of the member's consumers up with what their hosts declare, while it is up.
// It goes by levels, so it also repairs what Redis loses.
func (in *incarnation) subscribe(life context.Context) {
	decide := func(v *membership.View, c *record.ViewChange) error {
		for i := 0; i < len(in.spec.Consumers) && v.Members[in.uid].Is(record.Up); i++ {
			c.Subscribe(v.View, in.spec.Consumers[i].Name)
		}
		return nil
	}
	outdated := func(v *membership.View) bool {
		var c record.ViewChange
		return decide(v, &c) == nil && c.Len() > 0
	}
	for in.watcher.Await(life, outdated) != nil {
		if in.watcher.Update(life, decide) != nil { // life has ended
			return
		}
	}
}
