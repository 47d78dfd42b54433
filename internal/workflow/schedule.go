package workflow

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/entity/timers"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/workflow/run"
)

const tickMethod = "tick"

// Schedule starts a run at each time of a cron expression. The run's id is its name and that time.
type Schedule struct {
	Name, Cron string
	Input      json.RawMessage
}

func (s Schedule) check() error {
	if !call.ValidName(s.Name) {
		return fmt.Errorf("the name must match %s", call.NamePattern)
	} else if err := run.CheckPayload("its input", s.Input); err != nil {
		return err
	}
	_, err := timers.NextCron(s.Cron, time.Now())
	return err
}

// scheduleType is a singleton with a timer for each schedule.
func (w *workflow) scheduleType() *entity.Type {
	name, nothing := flow.ScheduleType(w.Name), []byte("{}")
	declare := func(t *entity.Turn, _ []byte) (state, _ []byte, _ error) {
		for _, s := range w.Schedules {
			t.SetTimer(record.Timer{Name: s.Name, Method: tickMethod, Cron: s.Cron, Input: nothing})
		}
		return nothing, nil, nil
	}
	tick := func(t *entity.Turn, _ []byte) (state, result []byte, _ error) {
		timer, due := t.Tick()
		if i := slices.IndexFunc(w.Schedules, func(s Schedule) bool { return s.Name == timer }); i >= 0 {
			to := record.Address{Type: w.typ, ID: timer + "-" + due.Format("20060102T150405.999Z")}
			t.Send(&record.Message{To: to, Method: flow.Start, Input: w.Schedules[i].Input}, 0)
		} else {
			t.CancelTimer(timer) // a deploy has removed it
		}
		return nothing, nothing, nil
	}
	return &entity.Type{
		Name: name, Prefix: name, Role: w.Role, Shape: record.Singleton, StateVersion: 1, OnStart: declare,
		Methods: map[string]entity.Method{tickMethod: {Kind: call.Command, Run: tick}},
	}
}
