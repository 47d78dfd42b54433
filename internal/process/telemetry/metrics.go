package telemetry

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

var (
	// From a turn in memory to the default call timeout, in seconds.
	timeBuckets = []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10}
	sizeBuckets = []float64{1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096}
)

// RegionStats is what a worker holds of one type.
type RegionStats struct {
	Type                    string
	Entities, Bytes, Shards int64
	DeadLetters             int64
	// Building counts its shards in which indexes are being built or removed.
	Building int64
	// Held counts its entities that transactions hold. The first has been since HeldSince, in Unix milliseconds.
	Held, HeldSince int64
	// Backlog counts the due sends of its entities, by destination type.
	Backlog map[string]int64
}

type metrics struct {
	labels *labels
	stats  *statsMetrics
	feeds  *feedMetrics

	attention *attentionMetric
	sockets   *socketMetrics

	calls, turns                                  metric.Int64ObservableCounter
	fenced, rollbacks, rows, runs, attempts       metric.Int64Counter
	loadMoves                                     metric.Int64Counter
	callTime, mailboxWait, batchSize, commitTime  metric.Float64Histogram
	timerLag, throttleWait                        metric.Float64Histogram
	entities, bytes, shards, backlog, deadLetters metric.Int64ObservableGauge
	building, held                                metric.Int64ObservableGauge
	heldFor                                       metric.Float64ObservableGauge

	mu      sync.Mutex
	regions []func() []RegionStats
}

func newMetrics(meter metric.Meter) (*metrics, error) {
	var errs []error
	counter := func(name, unit, meaning string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(meaning))
		errs = append(errs, err)
		return c
	}
	total := func(name, unit, meaning string) metric.Int64ObservableCounter {
		c, err := meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(meaning))
		errs = append(errs, err)
		return c
	}
	histogram := func(name, unit, meaning string, buckets []float64) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit(unit), metric.WithDescription(meaning),
			metric.WithExplicitBucketBoundaries(buckets...))
		errs = append(errs, err)
		return h
	}
	gauge := func(name, unit, meaning string) metric.Int64ObservableGauge {
		g, err := meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(meaning))
		errs = append(errs, err)
		return g
	}
	m := &metrics{
		labels:       newLabels(),
		calls:        total("shardkeel.calls", "{call}", "Calls ended, as their caller saw them."),
		callTime:     histogram("shardkeel.call.duration", "s", "Time from a call to its answer, at the caller.", timeBuckets),
		turns:        total("shardkeel.turns", "{call}", "Calls answered by this worker."),
		mailboxWait:  histogram("shardkeel.mailbox.wait", "s", "Time that a call waited for its turn.", timeBuckets),
		batchSize:    histogram("shardkeel.commit.batch_size", "{turn}", "Turns in one batch of commits.", sizeBuckets),
		commitTime:   histogram("shardkeel.commit.duration", "s", "Time that Redis took over one batch.", timeBuckets),
		fenced:       counter("shardkeel.commits.fenced", "{commit}", "Commits that the fence refused."),
		rollbacks:    counter("shardkeel.redis.rollbacks", "{rollback}", "Times that a shard found Redis gone back in time."),
		entities:     gauge("shardkeel.entities.active", "{entity}", "Entities in memory."),
		bytes:        gauge("shardkeel.entities.state", "By", "Encoded state in memory."),
		shards:       gauge("shardkeel.shards.owned", "{shard}", "Shards that this worker owns."),
		loadMoves:    counter("shardkeel.shards.load_moves", "{shard}", "Shards that this worker, as the shard manager, has moved for load."),
		timerLag:     histogram("shardkeel.timer.lag", "s", "Time from when a timer was due to its turn.", timeBuckets),
		throttleWait: histogram("shardkeel.throttle.wait", "s", "Time that a message waited in its routee for the service's limits.", timeBuckets),
		backlog:      gauge("shardkeel.backlog", "{message}", "Sends that are due and not yet delivered."),
		deadLetters:  gauge("shardkeel.dead_letters", "{message}", "Dead letters in this worker's shards."),
		rows:         counter("shardkeel.rows", "{row}", "Rows of tables, by what was done with them."),
		runs:         counter("shardkeel.workflow.runs", "{run}", "Runs of workflows that have started, been parked or ended."),
		attempts:     counter("shardkeel.workflow.attempts", "{attempt}", "Attempts at the steps of workflows, by how they ended."),
		building:     gauge("shardkeel.indexes.building", "{shard}", "This worker's shards in which indexes are being built or removed."),
		held:         gauge("shardkeel.entities.held", "{entity}", "Entities that a transaction holds."),
	}
	heldFor, err := meter.Float64ObservableGauge("shardkeel.entities.held_age", metric.WithUnit("s"), metric.WithDescription("How long the oldest of those has been held."))
	m.heldFor, errs = heldFor, append(errs, err)
	stats, err := newStatsMetrics(meter)
	m.stats, errs = stats, append(errs, err)
	m.feeds, err = newFeedMetrics(meter)
	errs = append(errs, err)
	m.attention, err = newAttentionMetric(meter)
	errs = append(errs, err)
	m.sockets, err = newSocketMetrics(meter)
	errs = append(errs, err)
	_, err = meter.RegisterCallback(m.observe, m.calls, m.turns, m.entities, m.bytes, m.shards, m.backlog, m.deadLetters, m.building, m.held, m.heldFor)
	return m, errors.Join(append(errs, err)...)
}

func (m *metrics) observe(_ context.Context, o metric.Observer) error {
	for _, t := range m.labels.tallies() {
		if n := t.calls.Load(); n > 0 {
			o.ObserveInt64(m.calls, n, t.labels)
		}
		if n := t.turns.Load(); n > 0 {
			o.ObserveInt64(m.turns, n, t.labels)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	sums, backlogs, ages := map[string]RegionStats{}, map[string]int64{}, map[string]time.Duration{}
	for _, stats := range m.regions {
		for _, r := range stats() {
			sum := sums[r.Type]
			sum.Type, sum.Entities, sum.Bytes, sum.Shards = r.Type, sum.Entities+r.Entities, sum.Bytes+r.Bytes, sum.Shards+r.Shards
			sum.DeadLetters, sum.Building, sum.Held = sum.DeadLetters+r.DeadLetters, sum.Building+r.Building, sum.Held+r.Held
			if r.Held > 0 {
				ages[r.Type] = max(ages[r.Type], time.Since(time.UnixMilli(r.HeldSince)))
			}
			sums[r.Type] = sum
			for destination, n := range r.Backlog {
				backlogs[destination] += n
			}
		}
	}
	for _, r := range sums {
		typ := metric.WithAttributes(attribute.String("type", r.Type))
		o.ObserveInt64(m.entities, r.Entities, typ)
		o.ObserveInt64(m.bytes, r.Bytes, typ)
		o.ObserveInt64(m.shards, r.Shards, typ)
		o.ObserveInt64(m.deadLetters, r.DeadLetters, typ)
		o.ObserveInt64(m.building, r.Building, typ)
		o.ObserveInt64(m.held, r.Held, typ)
		o.ObserveFloat64(m.heldFor, ages[r.Type].Seconds(), typ)
	}
	for destination, n := range backlogs {
		o.ObserveInt64(m.backlog, n, metric.WithAttributes(attribute.String("destination", destination)))
	}
	return nil
}

// Call records a call at the caller's side: a gateway or a Go client.
func (t *Telemetry) Call(typ, method, code string, took time.Duration) {
	if m := t.metrics; m != nil {
		tally, record := m.labels.ofCall(typ, method, code)
		tally.calls.Add(1)
		if !call.Waits(method) {
			m.callTime.Record(context.Background(), took.Seconds(), record...)
		}
	}
}

// Turn records a call that a worker answered, and the time since its arrival.
func (t *Telemetry) Turn(typ, method, code string, took time.Duration) {
	t.totals.count(method, code, took)
	if m := t.metrics; m != nil {
		tally, _ := m.labels.ofCall(typ, method, code)
		tally.turns.Add(1)
	}
}

// MailboxWait records how long a call to a hosted type waited for its turn.
func (t *Telemetry) MailboxWait(typ string, d time.Duration) {
	if m := t.metrics; m != nil {
		m.mailboxWait.Record(context.Background(), d.Seconds(), m.labels.ofType(typ)...)
	}
}

// TimerLag records how late a timer of a hosted type ran.
func (t *Telemetry) TimerLag(typ string, d time.Duration) {
	if m := t.metrics; m != nil {
		m.timerLag.Record(context.Background(), d.Seconds(), m.labels.ofType(typ)...)
	}
}

// RowEvent is what was done with a row.
type RowEvent string

// A row is swept after its entity or its table was removed as a whole.
const (
	RowsRead    RowEvent = "read"
	RowsWritten RowEvent = "written"
	RowsExpired RowEvent = "expired"
	RowsSwept   RowEvent = "swept"
)

// Rows counts rows of a hosted type.
func (t *Telemetry) Rows(typ string, event RowEvent, n int) {
	if m := t.metrics; m != nil && n > 0 {
		m.rows.Add(context.Background(), int64(n), m.labels.ofEvent(typ, string(event))...)
	}
}

// Run counts a workflow's run that has started, been parked or ended. The event is "started", or its status.
func (t *Telemetry) Run(typ, event string) {
	if m := t.metrics; m != nil {
		m.runs.Add(context.Background(), 1, m.labels.ofEvent(typ, event)...)
	}
}

// Attempt counts an attempt at a workflow's step, by how it has ended.
func (t *Telemetry) Attempt(typ, event string) {
	if m := t.metrics; m != nil {
		m.attempts.Add(context.Background(), 1, m.labels.ofEvent(typ, event)...)
	}
}

// ThrottleWait records how long a message waited for its service's limits.
func (t *Telemetry) ThrottleWait(service string, d time.Duration) {
	if m := t.metrics; m != nil {
		m.throttleWait.Record(context.Background(), d.Seconds(), m.labels.ofType(service)...)
	}
}

// Batch records the size of a batch of commits and the time that it took.
func (t *Telemetry) Batch(turns int, took time.Duration) {
	if m := t.metrics; m != nil {
		m.batchSize.Record(context.Background(), float64(turns))
		m.commitTime.Record(context.Background(), took.Seconds())
	}
}

// Fenced records a commit that the fence refused.
func (t *Telemetry) Fenced() {
	if m := t.metrics; m != nil {
		m.fenced.Add(context.Background(), 1)
	}
}

// Rollback records that Redis went back in time.
func (t *Telemetry) Rollback() {
	if m := t.metrics; m != nil {
		m.rollbacks.Add(context.Background(), 1)
	}
}

// MovedForLoad counts shards that the shard manager has taken from a worker that was too busy.
func (t *Telemetry) MovedForLoad(shards int) {
	if m := t.metrics; m != nil {
		m.loadMoves.Add(context.Background(), int64(shards))
	}
}

// ObserveRegions adds a worker to the sources of the gauges. stats is called at
// each scrape and export.
func (t *Telemetry) ObserveRegions(stats func() []RegionStats) {
	if m := t.metrics; m != nil {
		m.mu.Lock()
		m.regions = append(m.regions, stats)
		m.mu.Unlock()
		// An alert on an increase misses the first event of a series that
		// begins at one, and these are rare.
		m.fenced.Add(context.Background(), 0)
		m.rollbacks.Add(context.Background(), 0)
		m.loadMoves.Add(context.Background(), 0)
	}
}
