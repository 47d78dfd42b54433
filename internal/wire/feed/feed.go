// Package feed is what a change feed stores for each turn, and what owners and consumers say to each other.
package feed

//go:generate protoc --go_out=. --go_opt=paths=source_relative feed.proto

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

const (
	// DefaultTimeout is how long a consumer has for a batch.
	DefaultTimeout = 30 * time.Second
	// MaxTypes is how many types one consumer may take.
	MaxTypes = 256
	// MaxChangeBytes is the size beyond which a turn's rows and events go on in another change.
	MaxChangeBytes = 8 << 20

	servicePrefix = "consumer:"
	maxPlaceBytes = 512
)

// Service is the name under which a consumer's routees are listed. No service can have it.
func Service(consumer string) string { return servicePrefix + consumer }

// IsService reports whether Service has made a name.
func IsService(name string) bool { return strings.HasPrefix(name, servicePrefix) }

// Declaration is a consumer as a worker hosts it.
type Declaration struct {
	Name  string   `json:"name"`
	Types []string `json:"types"`
	// FromNow says that it starts with no snapshot.
	FromNow bool `json:"from_now,omitempty"`
	// Place names where this host writes.
	Place string `json:"place,omitempty"`
}

// Check returns what is wrong with the declaration, or nil.
func (d Declaration) Check() error {
	var faults []error
	fault := func(format string, args ...any) {
		faults = append(faults, fmt.Errorf("consumer %.80q: %s", d.Name, fmt.Sprintf(format, args...)))
	}
	if !call.ValidName(d.Name) {
		fault("its name must match %s", call.NamePattern)
	}
	if len(d.Place) > maxPlaceBytes {
		fault("the name of the place where it writes has %d bytes, and the limit is %d", len(d.Place), maxPlaceBytes)
	}
	if len(d.Types) == 0 || len(d.Types) > MaxTypes {
		fault("it has %d types; give it 1 to %d", len(d.Types), MaxTypes)
	}
	for i, typ := range d.Types[:min(len(d.Types), MaxTypes)] {
		if !call.ValidName(typ) {
			fault("%.80q cannot be a type, whose name matches %s", typ, call.NamePattern)
		} else if slices.Index(d.Types, typ) < i {
			fault("it has the type %q twice; keep one", typ)
		}
	}
	return errors.Join(faults...)
}

// Encode returns a message's bytes. Its texts must be UTF-8, as ids, names and keys are.
func Encode(m proto.Message) []byte {
	encoded, err := proto.Marshal(m)
	if err != nil {
		panic(err)
	}
	return encoded
}

// Decode reads one change.
func Decode(encoded []byte) (*Change, error) {
	c := new(Change)
	return c, proto.Unmarshal(encoded, c)
}

// Decoded returns the part's changes.
func (p *Part) Decoded() ([]Change, error) {
	changes := make([]Change, len(p.Changes))
	for i, encoded := range p.Changes {
		if err := proto.Unmarshal(encoded, &changes[i]); err != nil {
			return nil, fmt.Errorf("a change of shard %d is damaged: %w", p.Shard, err)
		}
	}
	return changes, nil
}

// Split returns the change as one or more, of which none is much over MaxChangeBytes unless it has only a state.
func (c *Change) Split() []*Change {
	if len(c.Tables)+len(c.Events) == 0 || proto.Size(c) <= MaxChangeBytes {
		return []*Change{c}
	}
	tables, events, trimmed := c.Tables, c.Events, c.Trimmed
	c.Tables, c.Events, c.Trimmed = nil, nil, 0
	pieces, size := []*Change{c}, len(c.State)
	withRoom := func(m proto.Message) *Change {
		n := proto.Size(m)
		if size += n; size > MaxChangeBytes {
			pieces, size = append(pieces, &Change{Id: c.Id, Time: c.Time, Transaction: c.Transaction}), n
		}
		return pieces[len(pieces)-1]
	}
	for _, t := range tables {
		if t.Cleared {
			last := pieces[len(pieces)-1]
			last.Tables = append(last.Tables, &Table{Name: t.Name, Key: t.Key, Cleared: true})
		}
		for _, row := range t.Rows {
			withRoom(row).AddRow(t.Name, t.Key, row)
		}
	}
	for _, event := range events {
		piece := withRoom(event)
		piece.Events = append(piece.Events, event)
	}
	pieces[len(pieces)-1].Trimmed = trimmed
	return pieces
}

// AddRow puts a row in the change's last table, or in a new one if that is another.
func (c *Change) AddRow(table, shape string, row *Row) {
	if n := len(c.Tables); n == 0 || c.Tables[n-1].Name != table {
		c.Tables = append(c.Tables, &Table{Name: table, Key: shape})
	}
	last := c.Tables[len(c.Tables)-1]
	last.Rows = append(last.Rows, row)
}

// KeyJSON returns a row's key as the REST API shows it. Where the table's form of key does not describe that, it is a list of the parts.
func (t *Table) KeyJSON(row *Row) (json.RawMessage, error) {
	var shape key.Shape
	_ = shape.UnmarshalText([]byte(t.Key)) // it takes any text
	parts, err := key.Values(row.Key)
	if err != nil {
		return nil, fmt.Errorf("a row of table %q: %w", t.Name, err)
	} else if len(parts) != len(shape) {
		return json.Marshal(parts)
	}
	return shape.JSON(row.Key)
}
