package remote

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// transactionSpec is a transaction that a handler starts, as it would a send.
type transactionSpec struct {
	Steps stepList `json:"steps"`
	deliverySpec
}

type stepList []stepSpec

func (l *stepList) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	return decodeList(dec, (*[]stepSpec)(l), call.MaxSteps)
}

type stepSpec struct {
	Type      string         `json:"type"`
	Singleton string         `json:"singleton"`
	ID        string         `json:"id"`
	Method    string         `json:"method"`
	Input     jsontext.Value `json:"input"`
	IfMatch   *string        `json:"if_match"`
}

func (s transactionSpec) start(t effector, typ *typeSpec) error {
	m, err := s.blank(typ)
	if err != nil {
		return err
	}
	steps, err := convertSteps(s.Steps, typ)
	if err != nil {
		return err
	}
	// It is told as the handler's failure, so it must not pass for a step of the transaction that the handler may be in.
	if refusal := call.CheckSteps(steps); refusal != nil && refusal.Step != nil {
		return fmt.Errorf("steps[%d]: %s", *refusal.Step, refusal.Detail)
	} else if refusal != nil {
		return errors.New(refusal.Detail)
	}
	t.Transact(steps, m, millis(s.Delay))
	return nil
}

// convertSteps knows the methods of one type, which may be a zero one.
func convertSteps(specs []stepSpec, typ *typeSpec) (steps []call.Step, err error) {
	steps = make([]call.Step, len(specs))
	for i, spec := range specs {
		if steps[i], err = spec.step(typ); err != nil {
			return nil, fmt.Errorf("steps[%d]: %w", i, err)
		}
	}
	return steps, nil
}

// step refuses what could never run, and would hold up the sends behind it.
func (s stepSpec) step(typ *typeSpec) (call.Step, error) {
	step := call.Step{Type: s.Type, ID: s.ID, Singleton: s.Singleton, Method: s.Method}
	takesInput := s.Method != call.ViewMethod && s.Method != call.DeleteMethod
	switch {
	case !call.ValidName(step.Name()) || !call.ValidName(s.Method):
		return step, fmt.Errorf("the names of its type or singleton and of its method must match %s", call.NamePattern)
	case s.Method == call.EventsMethod:
		return step, errors.New("a transaction cannot follow events")
	case step.Name() == typ.Name && !typ.hasStep(s.Method):
		return step, fmt.Errorf("%q is not a method of %q", s.Method, typ.Name)
	case !takesInput && given(s.Input):
		return step, fmt.Errorf("a %s takes no input", s.Method)
	case s.IfMatch != nil && *s.IfMatch == "":
		return step, errors.New("its if_match is empty; give a version or *, or leave it out")
	}
	if takesInput {
		step.Input = orEmpty(s.Input)
	}
	if s.IfMatch != nil {
		step.IfMatch = *s.IfMatch
	}
	return step, nil
}

func (t *typeSpec) hasStep(method string) bool {
	return t.Methods[method] != nil || method == call.ViewMethod && t.View != nil || method == call.DeleteMethod && t.Deletable
}
