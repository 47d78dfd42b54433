package history

import (
	"cmp"
	"fmt"
	"slices"
)

// explain names the guarantee that one entity's history breaks. Porcupine has
// already found that it breaks one, so this only words the failure.
func explain(ops []Op) (Guarantee, string) {
	writes := map[int64]Op{}
	var answers []Op
	for _, op := range ops {
		if op.IsWrite() {
			writes[op.Value] = op
		}
		if op.Outcome == OK {
			answers = append(answers, op)
		}
	}
	slices.SortFunc(answers, func(a, b Op) int { return cmp.Compare(a.Call, b.Call) })
	for _, op := range answers {
		if guarantee, detail := explainList(op, writes); guarantee != "" {
			return guarantee, detail
		}
	}
	for i, later := range answers {
		for _, earlier := range answers[:i] {
			if guarantee, detail := explainPair(earlier, later, answers[len(answers)-1]); guarantee != "" {
				return guarantee, detail
			}
		}
	}
	return OneWriter, "no order of the calls gives their answers"
}

// explainList looks for a value that has no right to be in the list that op got.
func explainList(op Op, writes map[int64]Op) (Guarantee, string) {
	for i, value := range op.List {
		write, known := writes[value]
		switch {
		case !known || write.Call > op.Return:
			return OneWriter, fmt.Sprintf("%v shows %d, which nobody had appended", op, value)
		case write.Discarded:
			return OneTurnOneCommit, fmt.Sprintf("%v shows the discarded turn of %v", op, write)
		case write.Outcome == NotApplied:
			return HonestErrors, fmt.Sprintf("%v shows %v, which was told %s", op, write, write.Detail)
		case slices.Contains(op.List[:i], value):
			return OneWriter, fmt.Sprintf("a repeated write: %v shows %v twice", op, write)
		}
	}
	return "", ""
}

// explainPair looks for a value that one answer has and a later one lacks. If
// the last answer of all lacks it too, it is lost, and not just overlooked.
func explainPair(earlier, later, last Op) (Guarantee, string) {
	if earlier.Return >= later.Call {
		return "", ""
	}
	for i, value := range earlier.List {
		switch {
		case i < len(later.List) && later.List[i] == value:
		case !slices.Contains(last.List, value):
			return NoAnswerBeforeCommit, fmt.Sprintf("a lost write: %v shows %d, which is gone in %v", earlier, value, later)
		case later.IsWrite():
			return OneWriter, fmt.Sprintf("a write to a stale state: %v lacks %d, which %v shows", later, value, earlier)
		default:
			return OneWriter, fmt.Sprintf("a stale read: %v lacks %d, which %v shows", later, value, earlier)
		}
	}
	return "", ""
}
