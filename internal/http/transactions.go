package httpapi

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const transactionsPath = "/v1/transactions"

// sentStep is a call.Step as it arrives.
type sentStep struct {
	Type      string         `json:"type"`
	ID        string         `json:"id"`
	Singleton string         `json:"singleton"`
	Method    string         `json:"method"`
	Input     jsontext.Value `json:"input"`
	IfMatch   *string        `json:"if_match"`
}

var rejectUnknown = json.RejectUnknownMembers(true)

func transact(x *exchange) *call.Error {
	if err := x.prepare(call.Transact, call.Transact.Method()); err != nil {
		return err
	} else if x.req.IfMatch != nil || x.req.IfNoneMatch != nil {
		return call.Errorf(call.CodeInvalidRequest, `a transaction has no one version for If-Match or If-None-Match; give a step "if_match"`)
	}
	body, err := x.readJSON()
	if err != nil {
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](json.Unmarshal(body, new(jsontext.Value))); ok && !errors.Is(syntax, io.ErrUnexpectedEOF) {
			return atStep(err, syntax.JSONPointer)
		}
		return err
	}
	steps, err := decodeSteps(body)
	if err == nil {
		err = x.plan(steps)
	}
	if err != nil {
		return err
	}
	return x.forward()
}

func decodeSteps(body []byte) ([]call.Step, *call.Error) {
	var sent struct {
		Steps []sentStep `json:"steps"`
	}
	if err := json.Unmarshal(body, &sent, rejectUnknown); err != nil && body != nil {
		return nil, stepsError(err)
	}
	steps := make([]call.Step, len(sent.Steps))
	for i, s := range sent.Steps {
		steps[i] = call.Step{Type: s.Type, ID: s.ID, Singleton: s.Singleton, Method: s.Method}
		if s.Input.Kind() != 'n' {
			steps[i].Input = []byte(s.Input)
		}
		if steps[i].Input != nil && (s.Method == call.ViewMethod || s.Method == call.DeleteMethod) {
			return nil, call.Errorf(call.CodeInvalidRequest, `a %s takes no "input"; leave it out`, s.Method).At(i)
		}
		if s.IfMatch == nil {
			continue
		} else if *s.IfMatch == "" {
			// Most likely a script's unset variable, which must not lift the condition.
			return nil, call.Errorf(call.CodeInvalidRequest, `"if_match" is empty; send a version, an ETag or *, or leave it out`).At(i)
		}
		steps[i].IfMatch = parseVersion(*s.IfMatch)
	}
	return steps, call.CheckSteps(steps)
}

// parseVersion takes a version as a transaction's result has it, or as an ETag.
func parseVersion(text string) string {
	if tags, err := parseCondition("if_match", []string{text}); err == nil && len(tags) == 1 {
		return tags[0]
	} else if !couldBeVersion(text) {
		return noVersion
	}
	return text
}

// stepsError says where a body that is JSON is no transaction.
func stepsError(err error) *call.Error {
	const form = `send {"steps":[{"type","id","method","input","if_match"}]}, where all but "input" are strings and "singleton" can replace "type" and "id"`
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok || semantic.JSONPointer == "" {
		return call.Errorf(call.CodeInvalidRequest, "the body is no transaction; %s", form)
	}
	fault, path := "has a value of another kind", slices.Collect(semantic.JSONPointer.Tokens())
	if errors.Is(err, json.ErrUnknownName) {
		fault = "is unknown"
	}
	return atStep(call.Errorf(call.CodeInvalidRequest, "the field %.120q %s; %s", strings.Join(path, "."), fault, form), semantic.JSONPointer)
}

// atStep names the step in which a place in the body lies, if any.
func atStep(refusal *call.Error, at jsontext.Pointer) *call.Error {
	if path := slices.Collect(at.Tokens()); len(path) > 1 && path[0] == "steps" {
		if step, err := strconv.Atoi(path[1]); err == nil {
			return refusal.At(step)
		}
	}
	return refusal
}

// plan gives x.req its steps, if the caller has for each the scope that it would need alone.
func (x *exchange) plan(steps []call.Step) *call.Error {
	// Only the catalog tells a query from a command, and a caller who may do neither must learn nothing from that.
	for i := range steps {
		step := &steps[i]
		if !x.mayRun(config.ScopeRead, step) && !x.mayRun(config.ScopeWrite, step) {
			return x.refuseStep(scopeOf(step.Method == call.ViewMethod), i)
		}
	}
	x.req.Transaction = &call.Transaction{Steps: steps}
	if err := x.opts.Plan(&x.req); err != nil {
		return err
	}
	for _, part := range x.req.Transaction.Parts {
		for _, step := range part.Steps {
			if scope := scopeOf(step.Kind.Reads()); !x.mayRun(scope, &step) {
				return x.refuseStep(scope, step.Index)
			}
		}
	}
	return nil
}

func scopeOf(reads bool) config.Scope {
	if reads {
		return config.ScopeRead
	}
	return config.ScopeWrite
}

func (x *exchange) mayRun(scope config.Scope, step *call.Step) bool {
	return x.may(x.opts, scope, step.Name(), step.ID, step.Method)
}

func (x *exchange) refuseStep(scope config.Scope, step int) *call.Error {
	x.lacks = scope
	return forbidden("this token lacks the scope " + x.scopeName(x.opts, scope) + " for the step's name, id and method; use one that covers every step").At(step)
}
