// Package openapi builds the typed document: openapi.yaml with a path for each
// public method, index, workflow and signal.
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
	"github.com/shardkeel/shardkeel/internal/wire/key"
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
	Workflow  Family = "workflow"
)

// Description is the public methods of a type or a service, and a type's public indexes,
// without its name.
type Description struct {
	Family Family `json:"family"`
	// Local says that a type takes no idempotency key and no asynchronous command.
	Local bool `json:"local,omitempty"`
	// Keyed says that a service is routed by key alone.
	Keyed   bool              `json:"keyed,omitempty"`
	Methods map[string]Method `json:"methods"`
	Indexes map[string]Index  `json:"indexes,omitempty"`
}

// Index is one version of a public index. A Value that is nil allows any JSON.
type Index struct {
	Version int       `json:"version"`
	Key     key.Shape `json:"key"`
	// ByCaller says that the key's first part is always the caller's name.
	ByCaller bool            `json:"by_caller,omitempty"`
	Value    json.RawMessage `json:"value,omitempty"`
}

// AddIndex describes an index, unless d has that version of it or a later one.
func (d *Description) AddIndex(name string, x Index) {
	if known, have := d.Indexes[name]; have && known.Version >= x.Version {
		return
	}
	if d.Indexes == nil {
		d.Indexes = map[string]Index{}
	}
	x.Value = validOrNil(x.Value)
	d.Indexes[name] = x
}

func (d Description) empty() bool { return len(d.Methods) == 0 && len(d.Indexes) == 0 }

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
	return Method{kind, validOrNil(input), validOrNil(output), rejections}
}

func validOrNil(schema json.RawMessage) json.RawMessage {
	if !json.Valid(schema) {
		return nil
	}
	return schema
}

// Encode returns the text to publish, which is empty if nothing is public.
func (d Description) Encode() (string, error) {
	if d.empty() {
		return "", nil
	}
	text, err := json.Marshal(d)
	if err != nil {
		return "", fmt.Errorf("encode the schemas: %w", err)
	}
	if len(text) > MaxDescriptionBytes {
		return "", fmt.Errorf("the schemas of its public methods and indexes take %d bytes, and the limit is %d; make fewer of them public, or leave large parts as raw JSON",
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
			all = Description{Family: d.Family, Local: d.Local, Methods: map[string]Method{}}
		}
		all.Keyed = all.Keyed || d.Keyed
		for name, m := range d.Methods {
			if _, have := all.Methods[name]; !have {
				all.Methods[name] = m
			}
		}
		for name, x := range d.Indexes {
			all.AddIndex(name, x)
		}
	}
	return all
}
