package telemetry

import (
	"context"
	"errors"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

// A series is a metric that is read from admin.Stats at each scrape.
type series struct {
	name, unit, meaning string
	counts              bool // a counter, not a gauge
}

// statsSeries lists every name that reading.add writes.
func statsSeries() []series {
	all := []series{
		{"router.groups", "{router}", "Group routers that are open.", false},
		{"router.pools", "{pool}", "Pools that are open.", false},
		{"router.routees", "{routee}", "Routees in this process.", false},
		{"router.groups_created", "{router}", "Group routers created.", true},
		{"router.pools_created", "{pool}", "Pools created.", true},
		{"router.messages", "{message}", "Messages routed.", true},
		{"router.broadcast_deliveries", "{message}", "Messages that broadcasts delivered.", true},
		{"router.unavailable", "{selection}", "Selections that found no routee.", true},
		{"router.listing_updates", "{update}", "Changes of a listing that routers took up.", true},
		{"router.selections", "{selection}", "Selections, by strategy.", true},
		{"pool.routees", "{routee}", "Routees of the pool.", false},
		{"dispatcher.concurrency", "{task}", "The most that the dispatcher runs at once.", false},
		{"dispatcher.queue_limit", "{task}", "The most that the dispatcher queues.", false},
		{"dispatcher.waiting", "{task}", "Handlers that have given up their slot.", false},
	}
	for _, of := range []string{"pool", "dispatcher"} {
		all = append(all,
			series{of + ".health", "", "0 is healthy, 1 saturated and 2 overloaded.", false},
			series{of + ".running", "{task}", "Work that is running.", false},
			series{of + ".queued", "{task}", "Work that is waiting to run.", false},
			series{of + ".started", "{task}", "Work started.", true},
			series{of + ".rejected", "{task}", "Work refused at a limit.", true},
			series{of + ".wait", "s", "Time that started work spent queued.", true},
		)
	}
	return all
}

// statsMetrics exports the sum of its sources.
type statsMetrics struct {
	instruments map[string]metric.Float64Observable

	mu      sync.Mutex
	sources []func() admin.Stats
}

func newStatsMetrics(meter metric.Meter) (*statsMetrics, error) {
	m := &statsMetrics{instruments: map[string]metric.Float64Observable{}}
	var all []metric.Observable
	var errs []error
	for _, s := range statsSeries() {
		var err error
		name, unit, meaning := "shardkeel."+s.name, metric.WithUnit(s.unit), metric.WithDescription(s.meaning)
		if s.counts {
			m.instruments[s.name], err = meter.Float64ObservableCounter(name, unit, meaning)
		} else {
			m.instruments[s.name], err = meter.Float64ObservableGauge(name, unit, meaning)
		}
		all, errs = append(all, m.instruments[s.name]), append(errs, err)
	}
	_, err := meter.RegisterCallback(m.observe, all...)
	return m, errors.Join(append(errs, err)...)
}

func (m *statsMetrics) observe(_ context.Context, o metric.Observer) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := reading{}
	for _, stats := range m.sources {
		r.add(stats())
	}
	for at, value := range r {
		o.ObserveFloat64(m.instruments[at.name], value, metric.WithAttributeSet(at.labels))
	}
	return nil
}

type point struct {
	name   string
	labels attribute.Set
}

type reading map[point]float64

func (r reading) add(s admin.Stats) {
	r.sum("router.", attribute.NewSet(), map[string]int64{
		"groups": s.Routers.Groups, "pools": s.Routers.Pools, "routees": s.Routers.Routees,
		"groups_created": s.Routers.GroupsCreated, "pools_created": s.Routers.PoolsCreated,
		"messages": s.Routers.RoutedMessages, "broadcast_deliveries": s.Routers.BroadcastDeliveries,
		"unavailable": s.Routers.Unavailable, "listing_updates": s.Routers.ListingUpdates,
	})
	for strategy, n := range s.Routers.Selections {
		r[point{"router.selections", attribute.NewSet(attribute.String("strategy", strategy))}] += float64(n)
	}
	for _, p := range s.Pools {
		labels := attribute.NewSet(attribute.String("service", p.Service), attribute.String("pool", p.Name), attribute.String("dispatcher", p.Dispatcher))
		r[point{"pool.routees", labels}] += float64(p.Routees)
		r.addPressure("pool.", labels, p.Pressure)
	}
	for _, d := range s.Dispatchers {
		labels := attribute.NewSet(attribute.String("dispatcher", d.Name), attribute.Bool("pinned", d.Pinned))
		r.sum("dispatcher.", labels, map[string]int64{"concurrency": d.Concurrency, "queue_limit": d.QueueLimit, "waiting": d.Waiting})
		r.addPressure("dispatcher.", labels, d.Pressure)
	}
}

var healthLevels = map[string]float64{admin.Healthy: 0, admin.Saturated: 1, admin.Overloaded: 2}

func (r reading) addPressure(prefix string, labels attribute.Set, p admin.Pressure) {
	r.sum(prefix, labels, map[string]int64{"running": p.Running, "queued": p.Queued, "started": p.Started, "rejected": p.Rejected})
	r[point{prefix + "wait", labels}] += p.WaitSeconds
	health := point{prefix + "health", labels}
	r[health] = max(r[health], healthLevels[p.Health])
}

func (r reading) sum(prefix string, labels attribute.Set, figures map[string]int64) {
	for name, n := range figures {
		r[point{prefix + name, labels}] += float64(n)
	}
}

// ObserveStats adds a source of the metrics of routers, pools and dispatchers.
// stats is called at each scrape and export. Sources are summed, and a health is
// the worst among them.
func (t *Telemetry) ObserveStats(stats func() admin.Stats) {
	if m := t.metrics; m != nil {
		m.stats.mu.Lock()
		defer m.stats.mu.Unlock()
		m.stats.sources = append(m.stats.sources, stats)
	}
}
