package shardkeeltest

import (
	"cmp"
	"slices"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// Held settles, and returns the entities that transactions hold, by type and id. Unless a step is blocked, there are none.
func (k *Kit) Held() (held []Address) {
	k.Settle()
	for _, f := range k.data.Fields(record.IntentField("")) {
		at := locate(f.Shard, f.Name)
		held = append(held, Address{k.names[at.prefix], at.id})
	}
	slices.SortFunc(held, func(a, b Address) int { return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.ID, b.ID)) })
	return held
}
