package remote

import (
	stdjson "encoding/json"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

const (
	// Every step costs a post of all before it, so a remote run's limits are far below those of one in Go.
	maxPostedSteps, maxPostedBytes = 2000, 4 << 20
	// unwindRoom multiplies both for a run that is cancelled or has failed, so that one which has reached them can be undone.
	unwindRoom = 4
)

// journal is what an endpoint is told of a run's steps.
type journal struct {
	// steps has an entry for each that has ended, and keys the key of each that the function has asked that of.
	steps, keys members
	// did is the bytes of the actions so far, with their inputs, which each reply repeats.
	did int
}

type entry struct {
	Result stdjson.RawMessage `json:"result,omitempty"`
	Error  *call.Cause        `json:"error,omitempty"`
}

// members are those of a JSON object. Their text only grows, so attempts on other goroutines can share what it was earlier.
type members struct {
	text  []byte
	names map[string]bool
}

// add keeps the first value that a name has had.
func (m *members) add(name string, value any) {
	if m.names[name] {
		return
	} else if m.names == nil {
		m.names = map[string]bool{}
	} else {
		m.text = append(m.text, ',')
	}
	m.names[name] = true
	m.text = append(append(append(m.text, record.Line(name)...), ':'), record.Line(value)...)
}

// catchUp adds every step that has ended, so that the function gets as far as it can in one post.
func (x *execution) catchUp() {
	for name, step := range x.flow.Recorded() {
		x.journal.steps.add(name, entry{step.Result, step.Error})
	}
	for name, fut := range x.unseen {
		if step := x.flow.Ended(fut); step != nil {
			x.journal.steps.add(name, entry{step.Result, step.Error})
			delete(x.unseen, name)
		}
	}
}

// checkRoom parks a run that has outgrown a post, or will soon outgrow a reply.
func (x *execution) checkRoom(step string) {
	steps, bytes := max(len(x.journal.steps.names), len(x.futures)), max(len(x.journal.steps.text), x.journal.did)
	switch {
	case steps <= maxPostedSteps && bytes <= maxPostedBytes:
	case !x.flow.Unwinding():
		x.flow.Fault(flow.ParkTooLarge, step,
			"the run has passed the %d steps or %d bytes of results, or of inputs, that go to and from an endpoint; cancel it, and have the function continue as a new run before that", maxPostedSteps, maxPostedBytes)
	case steps > unwindRoom*maxPostedSteps || bytes > unwindRoom*maxPostedBytes:
		x.flow.Fault(flow.ParkTooLarge, step, "the run is too large to be posted to its endpoint, even to be undone; kill it")
	}
}

// snapshot is a run as it is posted. It is not changed once made.
type snapshot struct {
	workflow, id, starter, seed, undoing string
	input, steps, keys                   []byte
}

// postedRun is the part of a turn that a function is replayed over.
type postedRun struct {
	Seed    string         `json:"seed"`
	Steps   jsontext.Value `json:"steps"`
	Keys    jsontext.Value `json:"keys"`
	Undoing string         `json:"undoing,omitempty"`
	Attempt *postedAttempt `json:"attempt,omitzero"`
}

func (x *execution) snapshot() snapshot {
	return snapshot{
		workflow: x.spec.Name, id: x.flow.ID(), starter: x.flow.Starter(), seed: record.Digest("random", x.flow.Key()), undoing: x.undoing,
		input: x.input, steps: x.journal.steps.text, keys: x.journal.keys.text,
	}
}

func (s snapshot) size() int64 { return int64(len(s.input) + len(s.steps) + len(s.keys)) }

func (s snapshot) turn(kind string) turn {
	object := func(members []byte) []byte { return slices.Concat([]byte("{"), members, []byte("}")) }
	return turn{
		Kind: kind, Type: s.workflow, ID: s.id, Input: s.input, Starter: s.starter, Time: stamp(time.Now()),
		Run: &postedRun{Seed: s.seed, Steps: object(s.steps), Keys: object(s.keys), Undoing: s.undoing},
	}
}
