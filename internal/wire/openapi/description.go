// Package openapi builds the typed document: openapi.yaml with a path for each
// public method.
//
// A worker publishes a Description of each type and service. A gateway builds
// the document from those of the cluster, and a worker from its own, with the
// same code. Descriptions may come from other languages and later versions, so
// what is malformed in one is left untyped and never fails the document.
package openapi

import (
	"encoding/json"
	"fmt"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// MaxDescriptionBytes bounds one description, which every process keeps in its view.
const MaxDescriptionBytes = 256 << 10

// Family says under which routes something is served.
type Family string

// The families.
const (
	Entity    Family = "entity"
	Singleton Family = "singleton"
	Service   Family = "service"
)

// Description is the public methods of a type or a service, without its name.
type Description struct {
	Family Family `json:"family"`
	// Local says that a type takes no idempotency key and no asynchronous command.
	Local bool `json:"local,omitempty"`
	// Keyed says that a service is routed by key alone.
	Keyed   bool              `json:"keyed,omitempty"`
	Methods map[string]Method `json:"methods"`
}

// Method is one public method. A schema that is nil allows any JSON. The Output
// of the events has a property for each event.
type Method struct {
	Kind       call.Kind       `json:"kind"`
	Input      json.RawMessage `json:"input,omitempty"`
	Output     json.RawMessage `json:"output,omitempty"`
	Rejections []call.Cause    `json:"rejections,omitempty"`
}

// NewMethod returns a Method without those of the schemas that are not JSON.
func NewMethod(kind call.Kind, input, output json.RawMessage, rejections ...call.Cause) Method {
	valid := func(schema json.RawMessage) json.RawMessage {
		if !json.Valid(schema) {
			return nil
		}
		return schema
	}
	return Method{kind, valid(input), valid(output), rejections}
}

// Encode returns the text to publish, which is empty if nothing is public.
func (d Description) Encode() (string, error) {
	if len(d.Methods) == 0 {
		return "", nil
	}
	text, err := json.Marshal(d)
	if err != nil {
		return "", fmt.Errorf("encode the schemas: %w", err)
	}
	if len(text) > MaxDescriptionBytes {
		return "", fmt.Errorf("the schemas of its public methods take %d bytes, and the limit is %d; make fewer methods public, or leave large parts as raw JSON",
			len(text), MaxDescriptionBytes)
	}
	return string(text), nil
}

// Published is a type or a service with its encoded descriptions. There are
// several during a rolling update, and then the first that has a method describes it.
type Published struct {
	Name    string
	Service bool
	Texts   []string
}

func (p Published) String() string {
	if p.Service {
		return fmt.Sprintf("service %q", p.Name)
	}
	return fmt.Sprintf("type %q", p.Name)
}

// merged is the union of the descriptions that can be read.
func (p Published) merged() Description {
	var all Description
	for _, text := range p.Texts {
		var d Description
		if len(text) > MaxDescriptionBytes || json.Unmarshal([]byte(text), &d) != nil {
			continue
		}
		if all.Methods == nil {
			all = d
			continue
		}
		all.Keyed = all.Keyed || d.Keyed
		for name, m := range d.Methods {
			if _, have := all.Methods[name]; !have {
				all.Methods[name] = m
			}
		}
	}
	return all
}
