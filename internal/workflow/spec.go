// Package workflow runs workflows. A run is an entity: its journal is a table, its waits are a timer, its calls
// are sends, and the list of runs is an index. Package run decides that entity's turns.
//
// The workflow's function runs beside the entity, in a Flow, on the worker that owns its shard. A Flow
// holds nothing that must last. It asks for turns, hears of every turn as that is applied, and starts an
// attempt only once the turn that allows it is durable. So it can be dropped at any moment, and the next replays the journal.
package workflow

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/entity/suspect"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/router/throttle"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

const (
	defaultKeep        = 7 * 24 * time.Hour
	longestKeep        = 10 * 366 * 24 * time.Hour
	defaultStepsAtOnce = 128
	maxStepsAtOnce     = 4096
	// A worker has so many runs of a workflow in memory for each step that it runs at once, up to maxFlows. The others wait in the index.
	flowsPerStep, maxFlows = 32, 16384
	// replayBytes bounds the journals that are being replayed, per workflow and worker.
	replayBytes = 4 * flow.MaxJournalBytes
)

// Spec is a workflow as a worker hosts it.
type Spec struct {
	Name string
	// Public gives its start, status, events and cancel their routes.
	Public bool
	// Where one of these four is zero, the default holds.
	Role        string
	Shards      int
	Keep        time.Duration
	StepsAtOnce int

	Function Function
	Input    Payload
	Signals  map[string]Signal
	// Result is a self-contained JSON Schema, and Events is one with a property for each event. Nil means any JSON.
	Result, Events json.RawMessage
	// Authorize, if set, runs before every call from the REST API, and refuses it with an error.
	Authorize func(*entity.Turn, Access) error
	Schedules []Schedule
}

// Payload describes the input of a run or of a signal.
type Payload struct {
	// Check decodes one in a turn, and does nothing else. See entity.Turn.Stored.
	Check  func(t *entity.Turn, input []byte) *call.Error
	Schema json.RawMessage
}

// Signal is one that a workflow declares.
type Signal struct {
	Payload
	Public bool
}

// Access is a call that an authorization judges.
type Access struct {
	// Method is "start", "cancel", "view", "events" or a signal's name.
	Method string
	// Starter is the caller that started the run. Input is that of this start, or else the run's. An absent run has neither.
	Starter string
	Input   json.RawMessage
}

// Function is a workflow's, or the undo of a step, which has no input. It may be ended by runtime.Goexit in any method of its Flow.
type Function func(f *Flow, input []byte) Outcome

// Outcome is how a Function has returned.
type Outcome struct {
	// Result is the run's, or with Continue the input of its continuation.
	Result   json.RawMessage
	Continue bool
	// Problem is set for a failure, and is shown to callers. Cause is for operators, and Step names the step whose error it is, if any.
	Problem     *call.Cause
	Cause, Step string
}

// Shown is a step's error as the problem of a run. The text of a failure may name what callers must not see.
func Shown(step string, c *call.Cause) *call.Cause {
	if c.Status < http.StatusInternalServerError {
		return c
	}
	return &call.Cause{Status: http.StatusInternalServerError, Code: flow.CodeStepFailed, Detail: fmt.Sprintf("the step %q has failed; the run's history has the cause", step)}
}

// Check returns what is wrong with the settings.
func (s *Spec) Check() (faults []string) {
	must := func(holds bool, format string, args ...any) {
		if !holds {
			faults = append(faults, fmt.Sprintf(format, args...))
		}
	}
	must(call.ValidName(s.Name), "the name must match %s", call.NamePattern)
	must(s.Role == "" || call.ValidName(s.Role), "the role %q must match %s", s.Role, call.NamePattern)
	must(s.Shards >= 0, "it has %d shards; make that positive, or leave it out", s.Shards)
	must(s.Keep == 0 || s.Keep >= time.Second && s.Keep <= longestKeep, "it keeps ended runs for %v; make that a second to ten years", s.Keep)
	must(s.StepsAtOnce >= 0 && s.StepsAtOnce <= maxStepsAtOnce, "it runs %d steps at once; make that 1 to %d", s.StepsAtOnce, maxStepsAtOnce)
	seen := map[string]bool{}
	for _, schedule := range s.Schedules {
		err := schedule.check()
		must(err == nil, "schedule %q: %v", schedule.Name, err)
		must(!seen[schedule.Name], "schedule %q is declared twice; keep one", schedule.Name)
		seen[schedule.Name] = true
	}
	return faults
}

// Env is what a worker gives its workflows. It must be filled in before a shard opens.
type Env struct {
	Throttle  *throttle.Gate
	Suspects  *suspect.Watch
	Telemetry *telemetry.Telemetry
	Log       *slog.Logger
	// A step has Timeout and Retry, unless it has its own. In a hand-off it gets StopTimeout more.
	Timeout, StopTimeout time.Duration
	Retry                call.Retrying
	// Names and Broken are those of entity.Deps.
	Names  func(typ string) record.Names
	Broken func(error)
	// Crash, if set, is asked when a step has been done and not recorded, and again when it has been. If
	// it says so, the run loses all that it has in memory, as it would with its process.
	Crash func(workflow, id, step string, recorded bool) bool
}

// workflow is a Spec in one worker.
type workflow struct {
	*Spec
	env *Env
	typ string

	// places has an element for each Flow, and slots one for each attempt.
	places, slots chan struct{}
	// contended counts the shards that wait for a place.
	contended atomic.Int32
	replaying *semaphore.Weighted
	// names has some of those under which this code has made a call or run a function, and named counts them.
	names sync.Map
	named atomic.Int32
}

// Types returns the entity types that make up the workflow. The Env may be nil if they are only to be described.
func (s *Spec) Types(env *Env) []*entity.Type {
	steps := cmp.Or(min(max(s.StepsAtOnce, 0), maxStepsAtOnce), defaultStepsAtOnce) // also for a Spec that fails its Check
	w := &workflow{
		Spec: s, env: env, typ: flow.Type(s.Name), replaying: semaphore.NewWeighted(replayBytes),
		places: make(chan struct{}, min(flowsPerStep*steps, maxFlows)), slots: make(chan struct{}, steps),
	}
	if len(s.Schedules) == 0 {
		return []*entity.Type{w.runType()}
	}
	return []*entity.Type{w.runType(), w.scheduleType()}
}
