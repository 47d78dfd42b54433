package history

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// Guarantee names what a history broke, as docs/guarantees.md does.
type Guarantee string

// The guarantees that a history can show to be broken.
const (
	OneWriter            Guarantee = "one writer"
	OneTurnOneCommit     Guarantee = "one turn, one commit"
	NoAnswerBeforeCommit Guarantee = "no answer before its commit"
	HonestErrors         Guarantee = "honest errors"
	StrictlySerializable Guarantee = "strictly serializable"
	// Undecided says that the search ran out of time, which proves nothing and so fails.
	Undecided Guarantee = "undecided"
)

// Violation is the first thing found wrong with one entity, or with a group of them.
type Violation struct {
	Guarantee Guarantee
	Entity    string
	Detail    string
}

func (v Violation) String() string {
	return fmt.Sprintf("%s: entity %q: %s", v.Guarantee, v.Entity, v.Detail)
}

// Check returns a violation for each entity whose history is not linearizable,
// or was not found to be within the timeout. If there is none, it does the same
// for each group of entities that transactions join, and strict serializability.
func Check(ops []Op, timeout time.Duration) []Violation {
	if violations := checkEntities(ops, timeout); len(violations) > 0 {
		return violations
	}
	return checkTransactions(ops, timeout)
}

func checkEntities(ops []Op, timeout time.Duration) []Violation {
	byEntity := map[string][]Op{}
	for _, op := range ops {
		byEntity[op.Entity] = append(byEntity[op.Entity], op)
	}
	var violations []Violation
	for _, entity := range slices.Sorted(maps.Keys(byEntity)) {
		switch porcupine.CheckOperationsTimeout(listModel, operations(byEntity[entity]), timeout) {
		case porcupine.Ok:
		case porcupine.Illegal:
			guarantee, detail := explain(byEntity[entity])
			violations = append(violations, Violation{guarantee, entity, detail})
		case porcupine.Unknown:
			violations = append(violations, Violation{Undecided, entity, fmt.Sprint("no verdict within ", timeout)})
		}
	}
	return violations
}

// listModel takes the value appended, or zero for a read, and gives the list.
var listModel = porcupine.Model{
	Init: func() any { return []int64(nil) },
	Step: func(state, input, output any) (bool, any) {
		before, value, after := state.([]int64), input.(int64), output.([]int64)
		if value == 0 {
			return slices.Equal(before, after), before
		}
		n := len(before)
		return len(after) == n+1 && after[n] == value && slices.Equal(before, after[:n]), after
	},
	Equal: func(a, b any) bool { return slices.Equal(a.([]int64), b.([]int64)) },
}

// operations is what porcupine judges of one entity. A call that was not
// applied is left out, so nothing can account for a list that shows it.
//
// Each open-ended unknown write would double the search. One that no list
// shows can always be put last, so it is left out too. One that a list shows
// can only have given that list up to itself, which pins its place.
func operations(ops []Op) []porcupine.Operation {
	gave := map[int64][]int64{}
	for _, op := range ops {
		if op.Outcome != OK {
			continue
		}
		for i, value := range op.List {
			if gave[value] == nil {
				gave[value] = op.List[:i+1]
			}
		}
	}
	var judged []porcupine.Operation
	for _, op := range ops {
		o := porcupine.Operation{ClientId: op.Client, Input: op.Value, Output: op.List, Call: int64(op.Call), Return: int64(op.Return)}
		switch {
		case op.Outcome == OK:
		case op.Outcome == Unknown && op.IsWrite() && gave[op.Value] != nil:
			// It may take effect long after its caller gave up.
			o.Output, o.Return = gave[op.Value], math.MaxInt64
		default:
			continue
		}
		judged = append(judged, o)
	}
	return judged
}
