package telemetry

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

type socketMetrics struct {
	open, watches metric.Int64UpDownCounter
	closed        metric.Int64Counter
}

func newSocketMetrics(meter metric.Meter) (*socketMetrics, error) {
	m := new(socketMetrics)
	var errs [3]error
	m.open, errs[0] = meter.Int64UpDownCounter("shardkeel.sockets.open", metric.WithUnit("{socket}"), metric.WithDescription("WebSockets that this gateway has open."))
	m.watches, errs[1] = meter.Int64UpDownCounter("shardkeel.sockets.watches", metric.WithUnit("{watch}"), metric.WithDescription("Watches on those."))
	m.closed, errs[2] = meter.Int64Counter("shardkeel.sockets.closed", metric.WithUnit("{socket}"), metric.WithDescription("WebSockets that have ended, by cause."))
	return m, errors.Join(errs[:]...)
}

// SocketOpened counts a WebSocket, until SocketClosed.
func (t *Telemetry) SocketOpened() {
	if m := t.metrics; m != nil {
		m.sockets.open.Add(context.Background(), 1)
	}
}

// SocketClosed counts the end of one, for one of a few causes.
func (t *Telemetry) SocketClosed(cause string) {
	if m := t.metrics; m != nil {
		m.sockets.open.Add(context.Background(), -1)
		m.sockets.closed.Add(context.Background(), 1, metric.WithAttributes(attribute.String("cause", cause)))
	}
}

// SocketWatches changes the number of watches on WebSockets.
func (t *Telemetry) SocketWatches(change int64) {
	if m := t.metrics; m != nil {
		m.sockets.watches.Add(context.Background(), change)
	}
}
