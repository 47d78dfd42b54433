package history

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

// checkTransactions takes a history in which each entity is linearizable. It looks for one order
// of all calls to a group of entities, in which each transaction is a single step within its own time.
func checkTransactions(ops []Op, timeout time.Duration) (violations []Violation) {
	for _, entities := range groups(ops) {
		name := strings.Join(entities, ", ")
		calls := wholeCalls(ops, entities)
		switch verdict, search := porcupine.CheckOperationsVerbose(lengthsModel(len(entities)), calls, timeout); verdict {
		case porcupine.Ok:
		case porcupine.Illegal:
			violations = append(violations, Violation{StrictlySerializable, name, explainOrder(calls, search)})
		case porcupine.Unknown:
			violations = append(violations, Violation{Undecided, name, fmt.Sprint("no verdict within ", timeout)})
		}
	}
	return violations
}

// groups returns the sets of entities that transactions join, each sorted.
func groups(ops []Op) (all [][]string) {
	leaders, firsts := map[string]string{}, map[int64]string{}
	leader := func(entity string) string {
		for leaders[entity] != entity {
			entity = leaders[entity]
		}
		return entity
	}
	for _, op := range ops {
		if op.Transaction == 0 {
			continue
		}
		if _, known := leaders[op.Entity]; !known {
			leaders[op.Entity] = op.Entity
		}
		if _, known := firsts[op.Transaction]; !known {
			firsts[op.Transaction] = op.Entity
		}
		leaders[leader(op.Entity)] = leader(firsts[op.Transaction])
	}
	members := map[string][]string{}
	for _, entity := range slices.Sorted(maps.Keys(leaders)) {
		members[leader(entity)] = append(members[leader(entity)], entity)
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		all = append(all, members[name])
	}
	return all
}

// A part is what a call did to one entity. All lists of a linearizable entity
// are prefixes of its longest, so a length stands for a list.
type part struct {
	Op
	entity int
	// found is the length before the call.
	found int
	// unseen is for a write that no list of this entity shows. It found at least the longest.
	unseen bool
}

func lengthsModel(entities int) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return make([]int, entities) },
		Step: func(state, input, _ any) (bool, any) {
			lengths := slices.Clone(state.([]int))
			for _, p := range input.([]part) {
				if n := lengths[p.entity]; n < p.found || n > p.found && !p.unseen {
					return false, nil
				}
				if p.IsWrite() {
					lengths[p.entity]++
				}
			}
			return true, lengths
		},
		Equal: func(a, b any) bool { return slices.Equal(a.([]int), b.([]int)) },
	}
}

// wholeCalls is what porcupine judges of a group. As for one entity, it leaves out
// the calls that were not applied, and the unknown ones that no list shows.
func wholeCalls(ops []Op, entities []string) (calls []porcupine.Operation) {
	longest := make([][]int64, len(entities))
	for _, op := range ops {
		if e := slices.Index(entities, op.Entity); e >= 0 && op.Outcome == OK && len(op.List) > len(longest[e]) {
			longest[e] = op.List
		}
	}
	byCall := map[int64][]part{}
	for i, op := range ops {
		p := part{Op: op, entity: slices.Index(entities, op.Entity), found: len(op.List)}
		if p.entity < 0 || op.Outcome == NotApplied || op.Outcome == Unknown && !op.IsWrite() {
			continue
		}
		if op.IsWrite() {
			p.found = slices.Index(longest[p.entity], op.Value)
		}
		if p.found < 0 {
			p.found, p.unseen = len(longest[p.entity]), true
		}
		id := op.Transaction
		if id == 0 {
			id = int64(-1 - i)
		}
		byCall[id] = append(byCall[id], p)
	}
	for _, id := range slices.Sorted(maps.Keys(byCall)) {
		parts := byCall[id]
		if !slices.ContainsFunc(parts, func(p part) bool { return !p.unseen }) {
			continue
		}
		call := porcupine.Operation{ClientId: parts[0].Client, Input: parts, Call: int64(parts[0].Call), Return: int64(parts[0].Return)}
		if parts[0].Outcome == Unknown {
			call.Return = math.MaxInt64
		}
		calls = append(calls, call)
	}
	return calls
}

// explainOrder names the earliest call that the longest order leaves out.
func explainOrder(calls []porcupine.Operation, search porcupine.LinearizationInfo) string {
	var longest []int
	for _, order := range slices.Concat(search.PartialLinearizations()...) {
		if len(order) > len(longest) {
			longest = order
		}
	}
	var first []part
	for i, call := range calls {
		if parts := call.Input.([]part); !slices.Contains(longest, i) && (first == nil || parts[0].Call < first[0].Call) {
			first = parts
		}
	}
	detail := fmt.Sprintf("no order has more than %d of the %d calls", len(longest), len(calls))
	for _, p := range first {
		if p.unseen {
			detail += fmt.Sprintf("; %v never shows in %s", p.Op, p.Entity)
		} else {
			detail += fmt.Sprintf("; %v found %d values in %s", p.Op, p.found, p.Entity)
		}
	}
	return detail
}
