package jsondoc

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// The ways in which Patch fails on well-formed JSON.
var (
	ErrMalformed = errors.New("the patch is malformed")
	ErrConflict  = errors.New("the patch does not fit the document")
	ErrTooLarge  = errors.New("the patch is too costly")
)

const (
	// A patch may copy this many bytes in all, or the document's size if that
	// is more. Forty operations that each double a document fit in 2 KiB.
	copyBudget = 4 << 20
	// And this many values, or one for each byte of the document and the patch.
	// A value of two bytes takes twenty times that in memory.
	cloneBudget = 1 << 17
	// A patch may shift this many array elements and test this many bytes in
	// all. A short operation can cost as much as the document is long.
	workBudget = 64 << 20
	// A patch may not deepen a document beyond this. One that is deeper already
	// stays open to patches, so that it can be made smaller.
	maxDepth = 1000
	// parsedDepth is the depth of the deepest JSON that can be read.
	parsedDepth = 10_000
)

// Patch applies a JSON Patch, wholly or not at all. Both arguments are single
// JSON values. An error names the operation, counting from 0.
func Patch(document, patch []byte) ([]byte, error) {
	operations, err := parseOperations(patch)
	if err != nil {
		return nil, err
	}
	root, err := parse(document)
	if err != nil {
		return nil, err
	}
	_, depthBefore := measure(root, parsedDepth)
	limit := max(maxDepth, depthBefore)
	e := editor{
		root: root, workLeft: workBudget,
		copyLeft: max(copyBudget, len(document)), cloneLeft: max(cloneBudget, len(document)+len(patch)),
	}
	for i, op := range operations {
		err := e.apply(op)
		switch {
		case e.copyLeft < 0 || e.cloneLeft < 0 || e.workLeft < 0:
			return nil, fmt.Errorf("%w: operation %d (%s %.200q) goes beyond what one patch may copy, shift or test; split the patch",
				ErrTooLarge, i, op.name, op.path)
		case err != nil:
			return nil, fmt.Errorf("%w: operation %d (%s %.200q): %w", ErrConflict, i, op.name, op.path, err)
		}
	}
	size, depth := measure(e.root, limit)
	if depth > limit {
		return nil, fmt.Errorf("%w: the document would be more than %d levels deep", ErrTooLarge, limit)
	}
	return appendJSON(make([]byte, 0, size), e.root), nil
}

type operation struct {
	name       string
	path, from jsontext.Pointer
	value      value
}

func parseOperations(patch []byte) ([]operation, error) {
	v, err := parse(patch)
	if err != nil {
		return nil, err
	}
	list, ok := v.(*array)
	if !ok {
		return nil, fmt.Errorf("%w: send an array of operations", ErrMalformed)
	}
	var operations []operation
	for i, item := range list.items {
		op, err := parseOperation(item)
		if err != nil {
			return nil, fmt.Errorf("%w: operation %d: %w", ErrMalformed, i, err)
		}
		operations = append(operations, op)
	}
	return operations, nil
}

// parseOperation ignores the members that an operation does not define, as the
// RFC demands.
func parseOperation(v value) (op operation, err error) {
	o, ok := v.(*object)
	if !ok {
		return op, errors.New("it must be an object")
	}
	if op.name, err = textMember(o, "op"); err != nil {
		return op, err
	}
	if op.path, err = pointerMember(o, "path"); err != nil {
		return op, err
	}
	switch op.name {
	case "remove":
	case "add", "replace", "test":
		if op.value = o.get("value"); op.value == nil {
			err = fmt.Errorf(`%s needs a "value"`, op.name)
		}
	case "move", "copy":
		op.from, err = pointerMember(o, "from")
		if err == nil && op.name == "move" && op.from != op.path && op.from.Contains(op.path) {
			err = errors.New("a value cannot move into itself")
		}
	default:
		err = fmt.Errorf(`"op" is %.40q; use add, remove, replace, move, copy or test`, op.name)
	}
	return op, err
}

func textMember(o *object, name string) (string, error) {
	if s, ok := o.get(name).(scalar); ok {
		if text, ok := s.text(); ok {
			return text, nil
		}
	}
	return "", fmt.Errorf("it needs the string %q", name)
}

func pointerMember(o *object, name string) (jsontext.Pointer, error) {
	text, err := textMember(o, name)
	if err == nil && !jsontext.Pointer(text).IsValid() {
		err = fmt.Errorf(`%q must be empty or start with "/", and have "~" only in "~0" and "~1"`, name)
	}
	return jsontext.Pointer(text), err
}

// An editor holds a document while a patch is applied. Once a budget is
// negative the document is abandoned.
type editor struct {
	root                          value
	copyLeft, cloneLeft, workLeft int
}

func (e *editor) apply(op operation) error {
	if op.name == "add" {
		return e.put(op.path, op.value, true)
	}
	source := op.path
	if op.name == "move" || op.name == "copy" {
		source = op.from
	}
	v, err := e.get(source)
	if err != nil {
		return err
	}
	switch op.name {
	case "remove":
		return e.remove(op.path)
	case "replace":
		return e.put(op.path, op.value, false)
	case "move":
		if op.from == op.path {
			return nil
		}
		if err := e.remove(op.from); err != nil {
			return err
		}
		return e.put(op.path, v, true)
	case "copy":
		size, depth := measure(v, parsedDepth)
		if depth > parsedDepth {
			e.cloneLeft = -1
			return nil
		}
		e.copyLeft, e.cloneLeft = e.copyLeft-size, e.cloneLeft-count(v)
		if e.copyLeft < 0 || e.cloneLeft < 0 {
			return nil
		}
		return e.put(op.path, clone(v), true)
	}
	size, _ := measure(v, parsedDepth)
	e.workLeft -= size
	if !equal(v, op.value) {
		return errors.New("the value differs")
	}
	return nil
}

func (e *editor) get(path jsontext.Pointer) (value, error) {
	v := e.root
	for token := range path.Tokens() {
		var child value
		switch parent := v.(type) {
		case *object:
			child = parent.get(token)
		case *array:
			if i, ok := arrayIndex(token, len(parent.items)-1); ok {
				child = parent.items[i]
			}
		}
		if v = child; v == nil {
			return nil, fmt.Errorf("there is no value at %.200q", path)
		}
	}
	return v, nil
}

// put stores v at path. In an array it inserts, or else overwrites an element
// that is known to exist.
func (e *editor) put(path jsontext.Pointer, v value, insert bool) error {
	if path == "" {
		e.root = v
		return nil
	}
	parent, err := e.get(path.Parent())
	if err != nil {
		return err
	}
	token := path.LastToken()
	switch parent := parent.(type) {
	case *object:
		key, _ := jsontext.AppendQuote(nil, token) // It came from valid JSON.
		parent.set(member{scalar(key), token, v})
	case *array:
		i, ok := arrayIndex(token, len(parent.items))
		switch {
		case token == "-":
			parent.items = append(parent.items, v)
		case !ok:
			return fmt.Errorf(`the index must be "-" or from 0 to %d, with no leading zero`, len(parent.items))
		case insert:
			e.workLeft -= len(parent.items) - i
			parent.items = slices.Insert(parent.items, i, v)
		default:
			parent.items[i] = v
		}
	default:
		return fmt.Errorf("the value at %.200q is neither an object nor an array", path.Parent())
	}
	return nil
}

// remove takes out a value that is known to exist.
func (e *editor) remove(path jsontext.Pointer) error {
	if path == "" {
		return errors.New("that would leave no document; delete the entity instead")
	}
	parent, err := e.get(path.Parent())
	switch parent := parent.(type) {
	case *object:
		parent.remove(path.LastToken())
	case *array:
		i, _ := arrayIndex(path.LastToken(), len(parent.items))
		e.workLeft -= len(parent.items) - i
		parent.items = slices.Delete(parent.items, i, i+1)
	}
	return err
}

// arrayIndex reads an index of at most last, which has no sign or leading zero.
func arrayIndex(token string, last int) (int, bool) {
	i, err := strconv.Atoi(token)
	return i, err == nil && i <= last && (token == "0" || !strings.ContainsAny(token[:1], "+-0"))
}
