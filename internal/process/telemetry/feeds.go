package telemetry

import (
	"context"
	"errors"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// FeedStats is how far one consumer is behind in some shards of one type. Those of one consumer and type are summed.
type FeedStats struct {
	Consumer, Type string
	Behind, Bytes  int64
}

// FeedEvent is something that has happened between a change feed and a consumer.
type FeedEvent string

// FeedTaken counts changes, FeedFailed batches, and the others shards.
const (
	FeedTaken   FeedEvent = "taken"
	FeedFailed  FeedEvent = "failed"
	FeedLapsed  FeedEvent = "lapsed"
	FeedRewound FeedEvent = "rewound"
)

type feedMetrics struct {
	events       metric.Int64Counter
	behind, kept metric.Int64ObservableGauge

	mu      sync.Mutex
	sources []func() []FeedStats
}

func newFeedMetrics(meter metric.Meter) (*feedMetrics, error) {
	m := new(feedMetrics)
	var errs [4]error
	m.events, errs[0] = meter.Int64Counter("shardkeel.consumer.events", metric.WithUnit("{event}"),
		metric.WithDescription("Changes that consumers have taken, batches that have failed, and shards in which they have lapsed or were rewound."))
	m.behind, errs[1] = meter.Int64ObservableGauge("shardkeel.consumer.behind", metric.WithUnit("{change}"),
		metric.WithDescription("Changes that a consumer has yet to take, and one for each shard whose snapshot has not ended."))
	m.kept, errs[2] = meter.Int64ObservableGauge("shardkeel.consumer.kept", metric.WithUnit("By"), metric.WithDescription("What Redis keeps of those changes."))
	_, errs[3] = meter.RegisterCallback(m.observe, m.behind, m.kept)
	return m, errors.Join(errs[:]...)
}

func (m *feedMetrics) observe(_ context.Context, o metric.Observer) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	sums := map[[2]string]FeedStats{}
	for _, stats := range m.sources {
		for _, s := range stats() {
			of := [2]string{s.Consumer, s.Type}
			sums[of] = FeedStats{s.Consumer, s.Type, sums[of].Behind + s.Behind, sums[of].Bytes + s.Bytes}
		}
	}
	for _, s := range sums {
		labels := metric.WithAttributes(attribute.String("consumer", s.Consumer), attribute.String("type", s.Type))
		o.ObserveInt64(m.behind, s.Behind, labels)
		o.ObserveInt64(m.kept, s.Bytes, labels)
	}
	return nil
}

// ObserveFeeds is ObserveRegions for a worker's change feeds.
func (t *Telemetry) ObserveFeeds(stats func() []FeedStats) {
	if m := t.metrics; m != nil {
		m.feeds.mu.Lock()
		defer m.feeds.mu.Unlock()
		m.feeds.sources = append(m.feeds.sources, stats)
	}
}

// Feed counts events of a consumer. Its labels need no limit, since workers declare them.
func (t *Telemetry) Feed(consumer, typ string, event FeedEvent, n int) {
	if m := t.metrics; m != nil {
		m.feeds.events.Add(context.Background(), int64(n),
			metric.WithAttributes(attribute.String("consumer", consumer), attribute.String("type", typ), attribute.String("event", string(event))))
	}
}
