package typescript

import "encoding/json"

// document has the parts of an OpenAPI document that the types are made from.
type document struct {
	OpenAPI    string
	Paths      map[string]pathItem
	Components struct{ Schemas map[string]*schema }
}

type pathItem struct{ Get, Post, Delete *operation }

type operation struct {
	Parameters  []parameter
	RequestBody body
	Responses   map[string]body
	Events      struct{ Schema string } `json:"x-events"`
}

type parameter struct {
	Ref      string `json:"$ref"`
	In, Name string
	Required bool
	Schema   *schema
}

type body struct {
	Required bool
	Content  map[string]struct{ Schema *schema }
}

func (b body) schema() *schema { return b.Content["application/json"].Schema }

func (op *operation) result() *schema { return op.Responses["200"].schema() }

// has reports whether the operation takes one of the document's shared parameters.
func (op *operation) has(name string) bool {
	for _, p := range op.Parameters {
		if p.Ref == "#/components/parameters/"+name {
			return true
		}
	}
	return false
}

// A schema that is nil, or has no type, allows any JSON.
type schema struct {
	Ref                       string `json:"$ref"`
	Type, Format, Description string
	Nullable                  bool
	Enum                      []any
	Minimum, Maximum          *float64
	Items                     *schema
	Properties                map[string]*schema
	Required                  []string
	AdditionalProperties      additional
}

// additional is what an object allows beside its properties: nothing, anything, or the values of a schema.
type additional struct {
	forbidden bool
	values    *schema
}

func (a *additional) UnmarshalJSON(text []byte) error {
	if text[0] == '{' {
		return json.Unmarshal(text, &a.values)
	}
	a.forbidden = string(text) == "false"
	return nil
}
