package outbox

import (
	"maps"
	"slices"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// Paused says which messages get no place from now on: all of them if Sender is set, and otherwise those for entities of some Types.
// Receipts are dropped all the same.
type Paused struct {
	Sender bool
	Types  []string
}

func (in Paused) apply(o *Outbox) {
	o.paused = in
	for _, name := range slices.Sorted(maps.Keys(o.destinations)) {
		o.touch(o.destinations[name])
	}
}

func (in *Paused) holds(d *destination) bool {
	if !in.Sender && len(in.Types) == 0 {
		return false
	}
	e := record.Entry(d.prefix)
	to := e.To()
	return !e.Done() && (in.Sender || !to.Service && slices.Contains(in.Types, to.Type))
}
