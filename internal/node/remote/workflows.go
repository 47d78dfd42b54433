package remote

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/workflow"
)

const maxSchedules = 64

var errJudging = call.Errorf(call.CodeBusy, "too many calls wait to be judged by this workflow's endpoint; slow down and try again")

// workflowSpec is a workflow in a manifest.
type workflowSpec struct {
	Name        string                 `json:"name"`
	Public      bool                   `json:"public"`
	Input       jsontext.Value         `json:"input"`
	Output      jsontext.Value         `json:"output"`
	Signals     map[string]*signalSpec `json:"signals"`
	Events      []string               `json:"events"`
	Authorize   bool                   `json:"authorize"`
	Keep        int64                  `json:"keep_ms"`
	StepsAtOnce int                    `json:"steps_at_once"`
	Shards      int                    `json:"shards"`
	Schedules   []scheduleSpec         `json:"schedules"`

	schema inputSchema
	// settings has what needs no endpoint.
	settings workflow.Spec
}

type signalSpec struct {
	Public bool           `json:"public"`
	Input  jsontext.Value `json:"input"`

	schema inputSchema
}

type scheduleSpec struct {
	Name  string         `json:"name"`
	Cron  string         `json:"cron"`
	Zone  *string        `json:"zone"`
	Input jsontext.Value `json:"input"`
}

// prepare checks the workflow, and compiles its schemas.
func (w *workflowSpec) prepare() (err error) {
	switch {
	case w.Keep < 0 || w.Keep > maxMillis:
		return fmt.Errorf("keep_ms is %d; make it a second to ten years", w.Keep)
	case w.Shards < 0 || w.Shards > maxShards:
		return fmt.Errorf("shards is %d; make it 1 to %d", w.Shards, maxShards)
	case len(w.Signals) > maxMethods || len(w.Schedules) > maxSchedules:
		return fmt.Errorf("it has %d signals and %d schedules; declare at most %d and %d", len(w.Signals), len(w.Schedules), maxMethods, maxSchedules)
	}
	if w.schema, err = prepareMethod(w.Name, w.Input, w.Output); err != nil {
		return err
	}
	for name, s := range w.Signals {
		if s == nil || !flow.ValidSignal(name) {
			return fmt.Errorf("signal %.80q must be an object, and its name must match %s and be none of start, cancel, view, events and delete", name, call.NamePattern)
		} else if s.schema, err = prepareMethod(name, s.Input, nil); err != nil {
			return fmt.Errorf("signal %q: %w", name, err)
		}
	}
	w.settings = workflow.Spec{Name: w.Name, Public: w.Public, Shards: w.Shards, Keep: millis(w.Keep), StepsAtOnce: w.StepsAtOnce, Result: compact(w.Output)}
	if err := errors.Join(w.prepareEvents(), w.prepareSchedules()); err != nil {
		return err
	} else if faults := w.settings.Check(); len(faults) > 0 {
		return fmt.Errorf("%.400s", strings.Join(faults, "; "))
	}
	return nil
}

func (w *workflowSpec) prepareEvents() error {
	properties := map[string]struct{}{}
	for _, name := range w.Events {
		if !flow.ValidEvent(name) {
			return fmt.Errorf("the name of event %.80q must match %s, and be none of view, reset and status", name, call.NamePattern)
		}
		properties[name] = struct{}{}
	}
	if len(properties) > 0 {
		w.settings.Events, _ = json.Marshal(map[string]any{"type": "object", "properties": properties}, json.Deterministic(true)) // plain data
	}
	return nil
}

func (w *workflowSpec) prepareSchedules() error {
	for _, s := range w.Schedules {
		input := orEmpty(s.Input)
		cron, err := timerSpec{Cron: &s.Cron, Zone: s.Zone}.expression()
		if refusal := w.schema.check(input); refusal != nil {
			err = errors.New(refusal.Detail)
		}
		if err != nil {
			return fmt.Errorf("schedule %.80q: %w", s.Name, err)
		}
		w.settings.Schedules = append(w.settings.Schedules, workflow.Schedule{Name: s.Name, Cron: cron, Input: input})
	}
	return nil
}

// workflow describes a manifest's workflow to the runtime. Its steps may be limited by the services.
func (e *endpoint) workflow(declared *workflowSpec, services []*serviceSpec) *workflow.Spec {
	hosted := &hostedWorkflow{endpoint: e, spec: declared, services: services}
	spec := declared.settings
	spec.Function, spec.Input, spec.Signals = hosted.execute, e.payload(declared.schema, declared.Input), map[string]workflow.Signal{}
	for name, s := range declared.Signals {
		spec.Signals[name] = workflow.Signal{Payload: e.payload(s.schema, s.Input), Public: s.Public}
	}
	if declared.Authorize {
		spec.Authorize = hosted.authorize
	}
	return &spec
}

func (e *endpoint) payload(schema inputSchema, text jsontext.Value) workflow.Payload {
	return workflow.Payload{Schema: compact(text), Check: func(t *entity.Turn, input []byte) *call.Error {
		_, refusal := e.readInput(t.SteadyContext(), schema, input, t.Stored)
		return refusal
	}}
}

// hostedWorkflow is a workflowSpec in one member.
type hostedWorkflow struct {
	*endpoint
	spec     *workflowSpec
	services []*serviceSpec
	restarts restarts
}

func (h *hostedWorkflow) service(name string) *serviceSpec {
	if i := slices.IndexFunc(h.services, func(s *serviceSpec) bool { return s.Name == name }); i >= 0 {
		return h.services[i]
	}
	return nil
}

// authorize runs on the default dispatcher, as all of a run's turns do. It lends its slot, so a slow endpoint holds up no other type.
func (h *hostedWorkflow) authorize(t *entity.Turn, a workflow.Access) error {
	ctx := t.Context()
	posted := turn{
		Kind: kindAuthorizeWorkflow, Type: h.spec.Name, ID: t.ID, Method: a.Method, Input: jsontext.Value(a.Input), Exists: new(t.Exists()),
		Caller: t.Caller(), Claims: claims(t.Claims()), Time: stamp(t.Now()), Starter: a.Starter,
	}
	var refusal error = errJudging
	_ = dispatch.Wait(ctx, func() { // with too many waiters that refusal stands
		if h.judging.Acquire(ctx, 1) == nil {
			defer h.judging.Release(1)
			refusal = verdict(h.post(ctx, posted, terms{}))
		}
	})
	return refusal
}
