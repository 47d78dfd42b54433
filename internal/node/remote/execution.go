package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/workflow"
)

const (
	// While its endpoint is away, a run asks again after a pause between these.
	firstPause, lastPause = 50 * time.Millisecond, 10 * time.Second
	// restartPause lets a deploy get on before a run is replayed.
	restartPause = 250 * time.Millisecond
	// maxRestarts in a row park a run.
	maxRestarts = 8
)

// execution stands in for a workflow's function during one workflow.Flow. It posts the run's ended steps, and the endpoint
// replays the function over them and lists what that did. The execution does the same to the Flow, from where it had got to,
// so the Flow judges a remote function exactly as it does one in Go. Only the Flow's goroutine uses it.
type execution struct {
	*hostedWorkflow
	flow  *workflow.Flow
	input []byte
	// applied are the actions that the Flow has had: the function's, and then those of the undo that is running.
	applied []fingerprint
	// returnedAt is how many of those are the function's, once it has returned. undoing names the undo's step.
	returnedAt int
	undoing    string
	// futures has the steps that have been issued, and unseen those of them whose end is not in the journal.
	futures, unseen map[string]*workflow.Future
	journal         journal
	// disagree counts a restart, once however many replies call for it. Any goroutine may use it.
	disagree func()
}

// execute is the workflow.Function.
func (h *hostedWorkflow) execute(f *workflow.Flow, input []byte) workflow.Outcome {
	x := &execution{hostedWorkflow: h, flow: f, input: input, futures: map[string]*workflow.Future{}, unseen: map[string]*workflow.Future{}}
	key := f.Key()
	x.disagree = sync.OnceFunc(func() { h.restarts.add(key) })
	if err := h.spec.schema.checkStored(input); err != nil {
		f.Fault(flow.ParkMisfit, "", "the run's input does not fit the manifest: %.400s", err)
	}
	if h.restarts.spent(key) {
		x.nonsense("", fmt.Errorf("the function has made other steps in each of %d replays; let it depend on nothing but its input and its steps", maxRestarts))
	}
	out := x.follow()
	x.returnedAt = len(x.applied)
	return out
}

// undo returns the workflow.Function that takes a step back.
func (x *execution) undo(step string) workflow.Function {
	return func(*workflow.Flow, []byte) workflow.Outcome {
		begin := record.Line(map[string]string{"op": opUndoing, "name": step})
		x.undoing, x.applied = step, append(x.applied[:x.returnedAt], fingerprintOf(begin))
		return x.follow()
	}
}

// follow goes on until the function, or the undo, has returned.
func (x *execution) follow() workflow.Outcome {
	// moved says that the last reply was for more than a key, which each replay asks for anew.
	for moved := false; ; {
		r, had := x.replay(), len(x.applied)
		if len(r.Did) < had || !slices.EqualFunc(x.applied, r.Did[:had], fingerprint.matches) {
			// Other code has answered. Only a replay from the start can tell whether it fits the run.
			x.disagree()
			x.flow.Pause(restartPause)
			x.flow.Restart()
		} else if moved {
			x.restarts.clear(x.flow.Key())
		}
		for i, text := range r.Did[had:] {
			a, err := parseAction(text)
			if err == nil {
				x.journal.did += len(text)
				x.checkRoom(a.Name)
				err = operations[a.Op].apply(x, a)
			}
			if err != nil {
				x.nonsense(a.Name, fmt.Errorf("did[%d]: %w", had+i, err))
			}
			x.applied = append(x.applied, fingerprintOf(text))
			moved = a.Op != opKey
		}
		if !r.Waits {
			return x.outcome(r)
		} else if len(r.Did) == had {
			x.nonsense("", errors.New("the reply waits, and has done nothing that the turn has no answer to"))
		}
	}
}

// nonsense parks the run, and does not return.
func (x *execution) nonsense(step string, err error) {
	x.flow.Fault(flow.ParkBug, step, "%v", err)
}

// replay has the endpoint run the function, and waits out any outage.
func (x *execution) replay() *replayed {
	x.catchUp()
	x.checkRoom("")
	posted := x.snapshot()
	for backoff := pause.Doubling(firstPause, lastPause); ; {
		var r *replayed
		var err error
		x.flow.Block(func(ctx context.Context) { r, err = x.postReplay(ctx, posted) })
		if err == nil {
			return r
		} else if own, is := errors.AsType[*call.Error](err); !is || !own.Away {
			x.nonsense("", err)
		}
		x.flow.Pause(backoff.NextBackOff())
	}
}

// postReplay waits for room for as long as the shard stays.
func (h *hostedWorkflow) postReplay(ctx context.Context, s snapshot) (r *replayed, _ error) {
	if err := h.replaying.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer h.replaying.Release(1)
	release, err := h.journals.take(ctx, s.size())
	if err != nil {
		return nil, err
	}
	defer release()
	err = h.postFor(ctx, s.turn(kindWorkflow), terms{}, func(data []byte) (err error) {
		r, err = parseReplayed(data)
		return err
	})
	return r, err
}

// outcome is how the function has returned.
func (x *execution) outcome(r *replayed) workflow.Outcome {
	switch {
	case r.Bug != nil:
		x.nonsense("", errors.New("the endpoint says: "+clip(*r.Bug)))
	case r.Continue != nil && x.undoing != "":
		x.nonsense(x.undoing, errors.New("an undo cannot continue as a new run"))
	case r.Continue != nil:
		return workflow.Outcome{Result: orEmpty(r.Continue.Input), Continue: true}
	case r.Rejection == nil && r.Failure == nil:
		return workflow.Outcome{Result: compact(r.Result)}
	}
	out := workflow.Outcome{Step: r.Step, Problem: call.Errorf(call.CodeHandlerFailed, "the run has failed; its history has the cause").Cause()}
	if r.Step != "" {
		c := x.errorOf(r.Step)
		out.Problem = workflow.Shown(r.Step, &call.Cause{Status: c.Status, Code: c.Code, Detail: c.Detail})
	}
	if c := r.Rejection; c != nil {
		out.Problem, out.Cause = c, c.Code+": "+c.Detail
	} else {
		out.Cause = r.Failure.Detail
	}
	return out
}

func (x *execution) errorOf(step string) *call.Cause {
	var entry *flow.Step
	if fut := x.futures[step]; fut != nil {
		entry = x.flow.Ended(fut)
	}
	if entry == nil || entry.Error == nil {
		x.nonsense("", fmt.Errorf("the reply blames the step %.200q, which has given the function no error", step))
	}
	return entry.Error
}

// replayed is the reply to a turn of the kind workflow.
type replayed struct {
	// Did is decoded one action at a time, since most have been applied already.
	Did actionList `json:"did"`

	// It has one of these six.
	Waits     bool           `json:"waits"`
	Result    jsontext.Value `json:"result"`
	Rejection *call.Cause    `json:"rejection"`
	Failure   *failure       `json:"failure"`
	Bug       *string        `json:"bug"`
	Continue  *struct {
		Input jsontext.Value `json:"input"`
	} `json:"continue"`

	// Step is the one whose error has led to the rejection or the failure.
	Step string `json:"step"`
}

func parseReplayed(data []byte) (*replayed, error) {
	r := new(replayed)
	if err := decodeReply(data, r); err != nil {
		return nil, err
	}
	switch others := count(r.Waits, r.Rejection != nil, r.Failure != nil, r.Bug != nil, r.Continue != nil); {
	case others == 0 && len(r.Result) == 0, others > 1, others == 1 && given(r.Result):
		return nil, errors.New("the endpoint's reply must have exactly one of waits, result, rejection, failure, continue and bug")
	case r.Step != "" && r.Rejection == nil && r.Failure == nil:
		return nil, errors.New("the endpoint's reply has a step, which goes only with a rejection or a failure")
	case r.Rejection != nil:
		return r, checkRejection(*r.Rejection)
	}
	return r, nil
}

// restarts counts, by a run's key, how often in a row the endpoint has disagreed with its own last reply.
// A deploy does that now and then. A function that names its steps by chance would make new ones for ever.
type restarts struct {
	mu     sync.Mutex
	counts map[string]int
}

func (r *restarts) add(key string) {
	const remembered = 8192 // twice the runs that are in memory at once
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counts == nil || len(r.counts) >= remembered {
		r.counts = map[string]int{}
	}
	r.counts[key]++
}

func (r *restarts) clear(key string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.counts, key)
}

// spent reports whether the run has had its restarts, and then gives it new ones.
func (r *restarts) spent(key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	spent := r.counts[key] >= maxRestarts
	if spent {
		delete(r.counts, key)
	}
	return spent
}
