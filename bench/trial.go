package main

import (
	"context"
	"fmt"
	"time"
)

// figure is a measurement beside its target.
type figure struct {
	event, what, measured, target string
	met                           bool
}

// trial is one run of an event.
type trial struct {
	*cluster
	options recoveryOptions
	event   event
	traffic *traffic
	// began is when the traffic was warm and the event started.
	began   time.Time
	figures []figure
}

// run puts the event under its traffic, and audits the counters afterwards.
func (t *trial) run(ctx context.Context) error {
	e := t.event
	if e.workers == 0 {
		return e.run(t, ctx)
	}
	if e.prepare != nil {
		if err := e.prepare(t, ctx); err != nil {
			return err
		}
	}
	if err := t.resize(ctx, e.workers); err != nil {
		return err
	}
	t.traffic = startTraffic(ctx, t.gateway.URL, e.name, e.traffic)
	defer t.traffic.finish()
	if err := t.traffic.awaitAnswers(ctx, time.Now()); err != nil {
		return err
	}
	t.began = time.Now()
	if err := e.run(t, ctx); err != nil {
		return err
	}
	calls := t.traffic.finish()
	values, err := t.traffic.values(ctx)
	if err != nil {
		return err
	}
	a := calls.audit(values)
	t.note("writes lost, repeated",
		fmt.Sprintf("%d, %d (sum %d; %d acknowledged, %d unknown)", a.lost, a.repeated, a.sum, a.acknowledged, a.unknown),
		"0, 0", a.lost == 0 && a.repeated == 0)
	t.none("calls hung or cut off", calls.where(func(c call) bool { return c.outcome == unanswered }), calls)
	return nil
}

// settled returns the calls that ended after a moment, once all that are now in
// flight are among them.
func (t *trial) settled(ctx context.Context, moment time.Time) (history, error) {
	err := t.traffic.awaitAnswers(ctx, time.Now())
	return t.traffic.since(moment), err
}

func (t *trial) note(what, measured, target string, met bool) {
	t.figures = append(t.figures, figure{event: t.event.name, what: what, measured: measured, target: target, met: met})
}

func (t *trial) within(what string, d, limit time.Duration) {
	t.note(what, millis(d), millis(limit), d <= limit)
}

// spread judges repeated measurements by their worst.
func (t *trial) spread(what string, times []time.Duration, limit time.Duration) {
	var worst time.Duration
	values := make([]float64, len(times))
	for i, d := range times {
		values[i], worst = float64(d), max(worst, d)
	}
	t.note(what, fmt.Sprintf("median %s, worst %s of %d", millis(time.Duration(median(values))), millis(worst), len(times)),
		millis(limit), worst <= limit)
}

// none expects no bad calls among some, and shows the first few that there are.
func (t *trial) none(what string, bad, among history) {
	t.note(what, fmt.Sprintf("%d of %d", len(bad), len(among)), "0", len(bad) == 0)
	for _, c := range bad[:min(3, len(bad))] {
		progress("%s: a call to shard %d, begun at %s, failed after %s: %s",
			t.event.name, c.shard, millis(c.start.Sub(t.began)), millis(c.end.Sub(c.start)), c.problem)
	}
}

func millis(d time.Duration) string {
	ms := float64(d) / float64(time.Millisecond)
	if ms < 10 {
		return fmt.Sprintf("%.1f ms", ms)
	}
	return fmt.Sprintf("%.0f ms", ms)
}
