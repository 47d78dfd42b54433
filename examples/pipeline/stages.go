package main

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

const (
	codeInvalid = "invalid_event"
	maxSteps    = 10_000
	// stepsPerAsk keeps an ask well inside reclaimAfter, however long the job is.
	stepsPerAsk = 4
	stepTime    = 50 * time.Millisecond
)

// Entry is a stream entry. Among the entries of one key, IDs only grow.
type Entry struct {
	ID   string `json:"id"`
	Key  string `json:"key"`
	Body string `json:"body"`
}

// Event is a valid entry. One with steps also starts a job.
type Event struct {
	ID    string `json:"id"`
	Key   string `json:"key"`
	Text  string `json:"text"`
	Steps int    `json:"steps"`
}

// No routee keeps anything in memory that its successor would need.
type (
	validatorActor  struct{}
	normalizerActor struct{}
	persisterActor  struct{ db store }
	indexerActor    struct{ db store }
	targetActor     struct{ db store }
	jobActor        struct{ db store }
)

var (
	validators  = sk.Service[validatorActor]("validate", sk.RoundRobin)
	normalizers = sk.Service[normalizerActor]("normalize", sk.RoundRobin)
	persisters  = sk.Service[persisterActor]("persist", sk.Rendezvous)
	indexers    = sk.Service[indexerActor]("search", sk.RoundRobin)
	targets     = sk.Service[targetActor]("target", sk.Rendezvous)
	jobs        = sk.Service[jobActor]("jobs", sk.Rendezvous)

	validate  = sk.Message[Entry, Event](validators, "validate")
	normalize = sk.Message[Event, Event](normalizers, "normalize")
	persist   = sk.Message[Event, sk.None](persisters, "persist")
	index     = sk.Message[Event, sk.None](indexers, "index")
	dispatch  = sk.Message[Event, sk.None](targets, "dispatch")
	advance   = sk.Message[Entry, bool](jobs, "advance")

	// A slow index must not take the slots of persistence.
	searchDispatcher = sk.NewDispatcher("search", 2, 64)
)

func hostStages(app *sk.App, db store) {
	on := func(d sk.Dispatcher) sk.PoolConfig { return sk.PoolConfig{Size: 2, Dispatcher: d} }

	validators.Pool(app, on(sk.IngestDispatcher), nil)
	validate.Handle(app, func(_ *sk.Delivery, _ *validatorActor, in Entry) (Event, error) {
		return parse(in)
	})

	normalizers.Pool(app, on(sk.CPUDispatcher), nil)
	normalize.Handle(app, func(_ *sk.Delivery, _ *normalizerActor, e Event) (Event, error) {
		e.Text = strings.Join(strings.Fields(strings.ToLower(e.Text)), " ")
		return e, nil
	})

	persisters.Pool(app, on(sk.StorageDispatcher), each(persisterActor{db}))
	persist.Handle(app, func(d *sk.Delivery, a *persisterActor, e Event) (sk.None, error) {
		return sk.None{}, a.db.persist(d.Context(), e)
	})

	indexers.Pool(app, on(searchDispatcher), each(indexerActor{db}))
	index.Handle(app, func(d *sk.Delivery, a *indexerActor, e Event) (sk.None, error) {
		return sk.None{}, a.db.index(d.Context(), e)
	})

	targets.Pool(app, on(sk.TargetDispatcher), each(targetActor{db}))
	dispatch.Handle(app, func(d *sk.Delivery, a *targetActor, e Event) (sk.None, error) {
		return sk.None{}, a.db.dispatch(d.Context(), e)
	})

	jobs.Pool(app, on(sk.JobsDispatcher), each(jobActor{db}))
	advance.Handle(app, advanceJob)
}

var (
	persistByKey  = sk.KeyBy(persist, func(e Event) string { return e.Key })
	dispatchByKey = sk.KeyBy(dispatch, func(e Event) string { return e.Key })
	advanceByKey  = sk.KeyBy(advance, func(e Entry) string { return e.Key })
)

// each is a factory that gives each routee its own copy of actor.
func each[S any](actor S) func(int) (*S, error) {
	return func(int) (*S, error) { return new(actor), nil }
}

func parse(in Entry) (Event, error) {
	var e Event
	switch err := json.Unmarshal([]byte(in.Body), &e); {
	case err != nil:
		return e, invalid("the body is not an event in JSON")
	case in.Key == "" || strings.TrimSpace(e.Text) == "":
		return e, invalid("an event needs a key and a text")
	case e.Steps < 0 || e.Steps > maxSteps:
		return e, invalid("steps is out of range")
	}
	e.ID, e.Key = in.ID, in.Key
	return e, nil
}

func invalid(why string) error { return sk.Reject(http.StatusUnprocessableEntity, codeInvalid, why) }

// advanceJob runs a few steps from the job's checkpoint, and reports whether
// that was the end. A step whose checkpoint is lost to a crash runs again.
func advanceJob(d *sk.Delivery, a *jobActor, in Entry) (done bool, err error) {
	ctx := d.Context()
	var job Event
	if err := json.Unmarshal([]byte(in.Body), &job); err != nil {
		return false, invalid("the body is not a job in JSON")
	}
	step, err := a.db.stepsDone(ctx, job)
	if err != nil {
		return false, err
	}
	for end := min(step+stepsPerAsk, job.Steps); step < end; step++ {
		sleep(ctx, stepTime) // The real work goes here.
		if err := a.db.checkpoint(ctx, job, step); err != nil {
			return false, err
		}
	}
	return step >= job.Steps, nil
}
