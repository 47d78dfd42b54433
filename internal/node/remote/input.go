package remote

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// maxDepth leaves the records that wrap a value well inside what decoders take.
	maxDepth = 1000
	// The validator computes with exact fractions, which for 1e999999 is slow.
	maxNumberBytes    = 1000
	maxExponentDigits = 3
)

// scan checks that data is one unambiguous JSON value of a bounded depth.
func scan(data []byte, boundNumbers bool) error {
	dec := jsontext.NewDecoder(bytes.NewBuffer(data))
	for {
		token, err := dec.ReadToken()
		if err != nil {
			return fmt.Errorf("it is not valid JSON: %w", err)
		}
		if boundNumbers && token.Kind() == '0' {
			number := strings.ToLower(token.String())
			if _, exponent, _ := strings.Cut(number, "e"); len(number) > maxNumberBytes || len(strings.TrimLeft(exponent, "+-0")) > maxExponentDigits {
				return fmt.Errorf("the number at %.100q has too many digits or too large an exponent", dec.StackPointer())
			}
		}
		if depth := dec.StackDepth(); depth > maxDepth {
			return fmt.Errorf("it is nested deeper than %d levels", maxDepth)
		} else if depth == 0 {
			break
		}
	}
	end := dec.InputOffset()
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return fmt.Errorf("there is text after the JSON, which ends at byte %d", end)
	}
	return nil
}

// compile returns nil for no schema.
func compile(schema jsontext.Value) (*jsonschema.Schema, error) {
	if len(schema) == 0 {
		return nil, nil
	}
	if schema.Kind() != '{' {
		return nil, errors.New("a schema is a JSON object")
	}
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err != nil {
		return nil, err
	}
	const name = "manifest:///schema"
	c := jsonschema.NewCompiler()
	c.DefaultDraft(jsonschema.Draft2020)
	// With no loader for any scheme, a $ref can reach neither a file nor the network.
	c.UseLoader(jsonschema.SchemeURLLoader{})
	if err := c.AddResource(name, doc); err != nil {
		return nil, err
	}
	return c.Compile(name)
}

// inputSchema checks a method's input. The zero one takes any JSON.
type inputSchema struct{ compiled *jsonschema.Schema }

// read returns an input as the endpoint gets it. One that was stored is not held
// to the schema, since another version may have written it.
func (s inputSchema) read(input []byte, stored bool) (jsontext.Value, *call.Error) {
	if len(bytes.TrimSpace(input)) == 0 {
		input = []byte("{}")
	}
	if stored {
		if err := s.checkStored(input); err != nil {
			return nil, call.Errorf(call.CodeInvalidInput, "the stored input is refused: %.400s", err)
		}
		return input, nil
	}
	err := scan(input, s.compiled != nil)
	if err == nil && s.compiled != nil {
		err = s.validate(input)
	}
	if err != nil {
		return nil, call.Errorf(call.CodeInvalidInput, "the input is refused: %.400s", err)
	}
	return input, nil
}

func (s inputSchema) check(input []byte) *call.Error {
	_, err := s.read(input, false)
	return err
}

// validate reports the first fault only, as there may be one for every element.
func (s inputSchema) validate(input []byte) error {
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(input))
	if err != nil {
		return err
	}
	err = s.compiled.Validate(doc)
	fault, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	for len(fault.Causes) > 0 {
		fault = fault.Causes[0]
	}
	return plainly(fault)
}

// plainly rewords the faults whose numbers the library would round and print as powers of ten.
func plainly(fault *jsonschema.ValidationError) error {
	var bound string
	var limit *big.Rat
	switch k := fault.ErrorKind.(type) {
	case *kind.Minimum:
		bound, limit = "at least", k.Want
	case *kind.Maximum:
		bound, limit = "at most", k.Want
	case *kind.ExclusiveMinimum:
		bound, limit = "more than", k.Want
	case *kind.ExclusiveMaximum:
		bound, limit = "less than", k.Want
	default:
		return errors.New(strings.TrimPrefix(fault.Error(), "at '': "))
	}
	digits, _ := limit.FloatPrec()
	return fmt.Errorf("at '/%s': the number must be %s %s", strings.Join(fault.InstanceLocation, "/"), bound, limit.FloatString(digits))
}

// fromQuery makes an object of a query string, taking each parameter's type from the schema.
func (s inputSchema) fromQuery(query []byte) ([]byte, *call.Error) {
	parameters, err := url.ParseQuery(string(query))
	if err != nil {
		return nil, call.Errorf(call.CodeInvalidInput, "the query string cannot be read: %v", err)
	}
	object := map[string]any{}
	for name, texts := range parameters {
		var property *jsonschema.Schema
		if root := resolve(s.compiled); root != nil {
			property = resolve(root.Properties[name])
		}
		switch {
		case strings.HasPrefix(name, "_"): // the gateway's own
		case takes(property, "array"):
			items := make([]any, len(texts))
			for i, text := range texts {
				items[i] = scalar(resolve(property.Items2020), text)
			}
			object[name] = items
		case len(texts) > 1:
			return nil, call.Errorf(call.CodeInvalidInput, "parameter %.80q is given %d times; give it once", name, len(texts))
		default:
			object[name] = scalar(property, texts[0])
		}
	}
	input, err := json.Marshal(object, json.Deterministic(true))
	if err != nil {
		return nil, call.Errorf(call.CodeInvalidInput, "the query string is not valid UTF-8; encode it as UTF-8 before percent-encoding it")
	}
	return input, nil
}

// resolve follows references to the schema that names a type. They may form a cycle.
func resolve(s *jsonschema.Schema) *jsonschema.Schema {
	for hops := 0; s != nil && s.Types == nil && s.Ref != nil && hops < 16; hops++ {
		s = s.Ref
	}
	return s
}

func takes(s *jsonschema.Schema, typ string) bool {
	return s != nil && s.Types != nil && slices.Contains(s.Types.ToStrings(), typ)
}

// scalar leaves text that is not of its type a string, for the validator to name.
func scalar(s *jsonschema.Schema, text string) any {
	v := jsontext.Value(text)
	number := v.Kind() == '0' && v.IsValid() && (takes(s, "integer") || takes(s, "number"))
	if number || (text == "true" || text == "false") && takes(s, "boolean") {
		return v
	}
	return text
}
