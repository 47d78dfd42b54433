package codec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// maxEcho bounds how much of the caller's own text an error repeats.
const maxEcho = 120

func clip(text string) string {
	if len(text) <= maxEcho {
		return text
	}
	return strings.ToValidUTF8(text[:maxEcho], "") + "…"
}

// subject names a place in the input: `field "lines.0.sku"`.
func subject(at jsontext.Pointer) string {
	if at == "" {
		return "the input"
	}
	var path []string
	for token := range at.Tokens() {
		path = append(path, token)
	}
	return fmt.Sprintf("field %q", clip(strings.Join(path, ".")))
}

// pathText joins a path. Of a long one it keeps the end, which names the field.
func pathText(path []string) string {
	text := strings.Join(path, ".")
	if len(text) <= maxEcho {
		return text
	}
	return "…" + strings.ToValidUTF8(text[len(text)-maxEcho:], "")
}

func reversed(path []string) []string {
	path = slices.Clone(path)
	slices.Reverse(path)
	return path
}

func describe(raw jsontext.Value) string {
	switch raw.Kind() { //nolint:exhaustive // Numbers and literals speak for themselves.
	case '{':
		return "an object"
	case '[':
		return "an array"
	case '"':
		return "the string " + clip(string(raw))
	}
	return clip(string(raw))
}

func (s *shape) wants() string {
	switch s := s.deref(); s.form { //nolint:exhaustive // The other forms take anything, or are refused at start-up.
	case formBool:
		return "true or false"
	case formInt, formUint:
		return "an integer"
	case formFloat, formNumber:
		return "a number"
	case formString, formText:
		if s.typ == timeType {
			return `an RFC 3339 time such as "2030-01-31T12:00:00Z"`
		}
		return "a string"
	case formBytes:
		return "a base64 string"
	case formList:
		return "an array"
	case formMap, formStruct:
		return "an object"
	}
	return "a JSON value"
}

// wantsNumber says what is wrong with a number that the shape cannot hold.
func (s *shape) wantsNumber(number []byte) string {
	unused := 64 - s.typ.Bits()
	switch {
	case s.form == formFloat:
		return fmt.Sprintf("a number that fits a %d-bit float", s.typ.Bits())
	case bytes.ContainsAny(number, ".eE"):
		return "an integer with no fraction or exponent"
	case s.form == formUint:
		return fmt.Sprintf("an integer from 0 to %d", uint64(math.MaxUint64)>>unused)
	}
	return fmt.Sprintf("an integer from %d to %d", int64(math.MinInt64)>>unused, int64(math.MaxInt64)>>unused)
}

// hint says what to send in place of an unknown field.
func (s *shape) hint(unknown string) string {
	if len(s.fields) == 0 {
		return "none is expected here"
	}
	names := make([]string, len(s.fields))
	for i, f := range s.fields {
		if strings.EqualFold(f.name, unknown) {
			return fmt.Sprintf("names are case-sensitive, so write %q", f.name)
		}
		names[i] = strconv.Quote(f.name)
	}
	return "the known ones are " + strings.Join(names, ", ")
}

// syntaxError words the tokenizer's errors, and returns others as they are.
func syntaxError(err error, size int) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the input is not valid JSON: it ends early, at byte %d", size)
	case !ok:
		return err
	case errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Errorf("%s appears twice, again at byte %d; send it once", subject(syntax.JSONPointer), syntax.ByteOffset)
	}
	return fmt.Errorf("the input is not valid JSON at byte %d: %s", syntax.ByteOffset, clip(syntax.Err.Error()))
}

// valueError words what only decoding finds: a bad time, bad base64, a bad map
// key, or the complaint of a type that decodes itself.
func valueError(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && errors.Is(err, jsontext.ErrDuplicateName) {
		return syntaxError(syntax, 0) // Two spellings of one map key.
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok || semantic.GoType == nil {
		return fmt.Errorf("the input is not valid: %s", clip(err.Error()))
	}
	return (&shape{typ: semantic.GoType, form: formOf(semantic.GoType)}).refusal(subject(semantic.JSONPointer), semantic.Err)
}

// refusal passes on the reason only where the type's own code gave it, because
// the libraries' reasons speak of Go.
func (s *shape) refusal(subject string, reason error) error {
	if reason != nil && s.typ != timeType && unmarshalsItself(s.typ) {
		return fmt.Errorf("%s is not valid: %s", subject, clip(reason.Error()))
	}
	if s.form == formPointer {
		return fmt.Errorf("%s is not valid", subject)
	}
	return fmt.Errorf("%s is not valid: expected %s", subject, s.wants())
}
