package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"
)

const (
	// The alarms fall due one a millisecond, each on an entity of its own.
	alarms     = 10_000
	lateTarget = 50 * time.Millisecond
	// alarmLead is time enough to set the alarms, and for their entities to be passivated.
	alarmLead = 5 * time.Second
	// idleTolerance allows for periodic commands that fall just inside or outside a count.
	idleTolerance = 1.2
)

// timers measures how late timers run while many more are pending.
func (s *stage) timers(ctx context.Context) error {
	if err := s.openRooms(ctx, "SHARDKEEL_ENTITY_MAX_IDLE=1s"); err != nil {
		return err
	}
	rooms := max(1, s.options.pending/s.options.perEntity)
	before, err := s.dataBytes(ctx)
	if err != nil {
		return err
	}
	if err := s.fill(ctx, rooms, s.options.perEntity); err != nil {
		return err
	}
	after, err := s.dataBytes(ctx)
	if err != nil {
		return err
	}
	pending := rooms * s.options.perEntity
	s.tell("Redis memory for a timer, with its share of the entity", fmt.Sprint((after-before)/int64(pending), " bytes"))

	first := time.Now().Add(alarmLead).Truncate(time.Millisecond)
	due := func(room int) time.Time { return first.Add(time.Duration(room) * time.Millisecond) }
	err = s.command(ctx, alarms, "alarm", func(room int) string { return fmt.Sprintf(`{"at":%q}`, due(room).Format(time.RFC3339Nano)) })
	if err != nil {
		return err
	}
	if time.Now().After(first) {
		return errors.New("the first alarm was due before the last was set; run this on an idle machine")
	}
	pause(ctx, time.Until(due(alarms))+time.Second)
	late := make([]time.Duration, alarms)
	err = each(ctx, alarms, func(ctx context.Context, room int) error {
		return await(ctx, func(ctx context.Context) error {
			var got struct {
				Rings int
				Late  time.Duration
			}
			err := s.call(ctx, http.MethodGet, s.roomURL(room), "", &got)
			if late[room] = got.Late; err == nil && (got.Rings != 1 || got.Late < 0) {
				err = fmt.Errorf("the alarm of room %d rang %d times, %s late", room, got.Rings, got.Late)
			}
			return err
		})
	})
	if err != nil {
		return err
	}
	p99, summary := percentiles(late)
	s.note(fmt.Sprintf("lateness with %d pending and 1000 due a second", pending), summary, "p99 "+millis(lateTarget), p99 < lateTarget)
	return nil
}

// idleLoad counts Redis's commands while nobody calls, in ever larger clusters.
func (s *stage) idleLoad(ctx context.Context) error {
	rooms := max(1, s.options.pending/s.options.perEntity)
	var rates []float64
	for _, c := range []struct{ shards, rooms, timers int }{{16, 0, 0}, {2048, 0, 0}, {2048, rooms, 0}, {2048, rooms, s.options.perEntity}} {
		var err error
		if c.rooms == 0 {
			err = s.openRooms(ctx, fmt.Sprint("SHARDKEEL_SHARDS=", c.shards))
		} else {
			err = s.fill(ctx, c.rooms, c.timers)
		}
		if err != nil {
			return err
		}
		pause(ctx, 2*time.Second)
		rate, err := s.commandRate(ctx, func() error { pause(ctx, 3*time.Second); return nil })
		if err != nil {
			return err
		}
		rates = append(rates, rate)
		s.tell(fmt.Sprintf("%d shards, %d entities, %d timers", c.shards, c.rooms, c.rooms*c.timers), fmt.Sprintf("%.0f commands a second", rate))
	}
	growth := slices.Max(rates) / rates[0]
	s.note("the most, to the smallest cluster's", fmt.Sprintf("%.2f", growth), fmt.Sprint(idleTolerance), growth <= idleTolerance)
	return nil
}

// commandRate is how many commands Redis runs in a second while work does, with those that scripts run.
func (s *stage) commandRate(ctx context.Context, work func() error) (float64, error) {
	before, err := s.info(ctx, "total_commands_processed")
	if err != nil {
		return 0, err
	}
	began := time.Now()
	if err := work(); err != nil {
		return 0, err
	}
	after, err := s.info(ctx, "total_commands_processed")
	// The first INFO is among them.
	return float64(after-before-1) / time.Since(began).Seconds(), err
}
