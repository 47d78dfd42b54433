package history

import (
	"slices"
	"testing"
	"time"
)

// lists has what a call gave, by entity.
type lists map[string][]int64

// whole makes a transaction, which reads if the value is zero. Its time of call names it.
func whole(value int64, from, to time.Duration, outcome Outcome, gave lists) (ops []Op) {
	for entity, list := range gave {
		ops = append(ops, Op{Transaction: int64(from), Entity: entity, Value: value, Call: from, Return: to, Result: Result{Outcome: outcome, List: list}})
	}
	return ops
}

func alone(entity string, value int64, from, to time.Duration, list ...int64) []Op {
	return []Op{{Entity: entity, Value: value, Call: from, Return: to, Result: Result{Outcome: OK, List: list}}}
}

func TestHistoriesThatAreLinearizableForEachEntity(t *testing.T) {
	both, lost := whole(1, 1, 100, OK, lists{"a": {1}, "b": {1}}), whole(1, 1, 2, Unknown, lists{"a": nil, "b": nil})
	for name, c := range map[string]struct {
		ops          []Op
		serializable bool
	}{
		"views before and after a transaction": {slices.Concat(both,
			whole(0, 2, 3, OK, lists{"a": {}, "b": {}}), whole(0, 4, 5, OK, lists{"a": {1}, "b": {1}})), true},
		"an unknown one that takes effect late": {slices.Concat(lost, alone("a", 0, 3, 4), alone("b", 0, 5, 6, 1), alone("a", 0, 7, 8, 1)), true},
		"an unknown one that never does":        {slices.Concat(lost, whole(0, 3, 4, OK, lists{"a": {}, "b": {}})), true},
		"an unknown one that is read in part":   {slices.Concat(lost, alone("b", 0, 3, 4), alone("a", 0, 5, 6, 1)), true},

		"a view of half a transaction":        {slices.Concat(both, whole(0, 2, 3, OK, lists{"a": {1}, "b": {}})), false},
		"one half read after the other":       {slices.Concat(both, alone("a", 0, 2, 3, 1), alone("b", 0, 4, 5)), false},
		"an unknown one with one half lost":   {slices.Concat(lost, alone("a", 0, 3, 4, 1), alone("b", 0, 5, 6)), false},
		"a write in the place of a lost half": {slices.Concat(lost, alone("a", 0, 3, 4, 1), alone("b", 2, 5, 6, 2)), false},
		"two transactions in two orders": {slices.Concat(
			whole(1, 1, 9, OK, lists{"a": {1}, "b": {2, 1}}), whole(2, 2, 9, OK, lists{"a": {1, 2}, "b": {2}})), false},
		"a cycle through three entities": {slices.Concat(whole(1, 1, 9, OK, lists{"a": {1}, "b": {2, 1}}),
			whole(2, 2, 9, OK, lists{"b": {2}, "c": {3, 2}}), whole(3, 3, 9, OK, lists{"c": {3}, "a": {1, 3}})), false},
		"a view that is serializable only against the clock": {slices.Concat(
			whole(0, 1, 9, OK, lists{"a": {}, "b": {2}}), alone("a", 1, 2, 3, 1), alone("b", 2, 4, 5, 2)), false},
	} {
		t.Run(name, func(t *testing.T) {
			if v := checkEntities(c.ops, time.Minute); len(v) > 0 {
				t.Fatalf("an entity is not linearizable: %v", v)
			}
			v := Check(c.ops, time.Minute)
			if c.serializable && len(v) > 0 || !c.serializable && (len(v) != 1 || v[0].Guarantee != StrictlySerializable) {
				t.Errorf("got %v; strictly serializable is %t", v, c.serializable)
			}
		})
	}
}

func TestASearchOfTransactionsThatDoesNotEndIsAViolation(t *testing.T) {
	// Each subset of the views is tried before the torn one is given up.
	ops := slices.Concat(whole(1, 1, 100, OK, lists{"a": {1}, "b": {1}}), whole(0, 2, 100, OK, lists{"a": {1}, "b": {}}))
	for i := range time.Duration(60) {
		ops = append(ops, whole(0, 3+i, 100, OK, lists{"a": {}, "b": {}})...)
	}
	if v := checkTransactions(ops, 10*time.Millisecond); len(v) != 1 || v[0].Guarantee != Undecided {
		t.Errorf("got %v, want no verdict", v)
	}
}
