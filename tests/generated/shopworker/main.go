// Command shopworker hosts types and workflows with the shapes that client generators find hard.
package main

import (
	"context"
	"encoding/json"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/program"
)

type (
	cartID  string
	shelfID string
)

type line struct {
	SKU   string            `json:"sku"`
	Cents int64             `json:"cents"`
	Count uint8             `json:"count,omitempty"`
	Stock uint64            `json:"stock,omitempty"`
	Note  *string           `json:"note"`
	At    time.Time         `json:"at,omitzero"`
	Photo []byte            `json:"photo,omitempty"`
	Tags  map[string]string `json:"tags,omitempty"`
	Extra json.RawMessage   `json:"extra,omitempty"`
	Parts []line            `json:"parts,omitempty"`
	Gift  *line             `json:"gift,omitempty"` // ogen cannot read a null here
	Maker *maker            `json:"maker"`
}

type maker struct {
	Name string `json:"name"`
}

type state struct {
	Lines []line `json:"lines"`
	// A maker is there with null and without.
	First maker `json:"first"`
}

type filter struct {
	SKUs []string `json:"sku"`
	Min  int64    `json:"min,omitempty"`
	ID   *string  `json:"id"`
}

// The names of the first two parts are those of an index's own parameters too.
type lineKey struct {
	Order string    `json:"order"`
	From  int64     `json:"from"`
	At    time.Time `json:"at"`
	Paid  bool      `json:"paid"`
}

func lineEntries(id cartID, s *state) (entries []sk.Entry[lineKey, line]) {
	for _, l := range s.Lines {
		for _, paid := range []bool{false, true} {
			entries = append(entries, sk.Entry[lineKey, line]{Key: lineKey{string(id), l.Cents, time.Unix(1e9, 0), paid}, Value: l})
		}
	}
	return entries
}

func nothing[K, V any](cartID, *state) []sk.Entry[K, V] { return nil }

var (
	cart  = sk.Entity[cartID, state]("cart", sk.Deletable())
	add   = sk.Command[line, line](cart, "add_line", sk.Public, sk.Rejects(sk.Reject(410, "sold_out", "none is left"), sk.ErrNotFound))
	find  = sk.Query[filter, []line](cart, "find", sk.Public)
	audit = sk.Command[sk.None, sk.None](cart, "audit")
	view  = sk.View[state](cart)
	added = sk.Event[line](cart, "added")

	_ = sk.Index(cart, "lines", lineEntries, sk.Public)
	_ = sk.Index(cart, "mine", nothing[string, sk.None], sk.Public, sk.ByCaller())
	_ = sk.Index(cart, "due", nothing[time.Time, json.RawMessage], sk.Public)
	_ = sk.Index(cart, "makers", nothing[int, *maker], sk.Public)
	_ = sk.Index(cart, "secret", nothing[int, int])

	// Nothing but its index is public.
	shelf = sk.Entity[shelfID, state]("shelf")
	_     = sk.DefineCommand(shelf, "dust", sk.Bare(func(*sk.Turn, *state) error { return nil }))
	_     = sk.Index(shelf, "sizes", func(shelfID, *state) []sk.Entry[int, []string] { return nil }, sk.Public)

	// It has the name of a type.
	buy     = sk.Workflow[line, line]("cart", sk.Public)
	approve = sk.Signal[maker](buy, "approve", sk.Public)
	_       = sk.Signal[sk.None](buy, "nudge", sk.Public)
	_       = sk.Signal[sk.None](buy, "secret")
	_       = sk.WorkflowEvent[line](buy, "packed")

	anything = sk.Workflow[json.RawMessage, *maker]("anything", sk.Public)
)

func main() {
	program.Main("shopworker", "The worker of the generated clients' tests.", config.Help(config.Worker{}), func(ctx context.Context) error {
		app := sk.NewApp()
		app.Host(shelf)
		add.Handle(app, func(t *sk.Turn, s *state, in line) (line, error) {
			if in.Cents < 0 {
				return line{}, sk.Reject(409, "negative_price", "a price is at least 0")
			}
			s.Lines = append(s.Lines, in)
			added.Emit(t, in)
			return in, nil
		})
		find.Handle(app, func(_ *sk.Turn, s *state, in filter) (found []line, _ error) {
			for _, sku := range in.SKUs {
				for _, l := range s.Lines {
					if l.SKU == sku && l.Cents >= in.Min {
						found = append(found, l)
					}
				}
			}
			return found, nil
		})
		audit.Handle(app, func(*sk.Turn, *state, sk.None) (sk.None, error) { return sk.None{}, nil })
		view.Handle(app, func(_ *sk.Turn, s *state) (state, error) { return *s, nil })
		buy.Handle(app, func(w *sk.Flow, in line) (line, error) {
			by, err := approve.Await(w, "approval", time.Hour)
			in.Maker = &by
			return in, err
		})
		anything.Handle(app, func(*sk.Flow, json.RawMessage) (*maker, error) { return nil, nil })
		return app.Run(ctx)
	})
}
