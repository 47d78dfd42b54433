package telemetry

import (
	"context"
	"errors"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

type attentionMetric struct {
	gauge  metric.Int64ObservableGauge
	source atomic.Pointer[func() []admin.Concern]
}

func newAttentionMetric(meter metric.Meter) (*attentionMetric, error) {
	m := new(attentionMetric)
	var errs [2]error
	m.gauge, errs[0] = meter.Int64ObservableGauge("shardkeel.attention", metric.WithUnit("{thing}"),
		metric.WithDescription("Shards, entities, messages, runs or changes that need an operator, as a gateway has last found them."))
	_, errs[1] = meter.RegisterCallback(m.observe, m.gauge)
	return m, errors.Join(errs[:]...)
}

func (m *attentionMetric) observe(_ context.Context, o metric.Observer) error {
	source := m.source.Load()
	if source == nil {
		return nil
	}
	// Each kind has a series even while all is well, so that a missing gauge is not taken for health.
	sums := map[[2]string]int64{}
	for _, kind := range admin.ConcernKinds {
		sums[[2]string{kind, ""}] = 0
	}
	for _, c := range (*source)() {
		sums[[2]string{c.Kind, c.Name}] += max(c.Count, 1)
	}
	for of, sum := range sums {
		o.ObserveInt64(m.gauge, sum, metric.WithAttributes(attribute.String("kind", of[0]), attribute.String("name", of[1])))
	}
	return nil
}

// ObserveAttention has each collection of metrics call concerns, which must not block.
func (t *Telemetry) ObserveAttention(concerns func() []admin.Concern) {
	if m := t.metrics; m != nil {
		m.attention.source.Store(&concerns)
	}
}
