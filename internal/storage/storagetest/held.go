package storagetest

import (
	"strings"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// An intent may be what creates its entity, so it is loaded without a state too.
func testLoadsOfHeldEntities(f Fixture) {
	c, x, free := f.Own(0, 1), Put("x", "1"), Put("free", "2")
	large := []byte(strings.Repeat("i", 200))
	f.Pass(&c, x, free)
	f.apply(&c, record.Put(record.IntentField("x"), large), record.Put(record.IntentField("new"), []byte("small")))
	load := func(budget int, ids ...string) []storage.Loaded {
		look := c
		look.Budget, look.Loads = budget, ids
		return f.Send(look).Loaded
	}
	f.Equal("the loads", load(0, "x", "new", "free"), []storage.Loaded{{Entity: x.Entity, Intent: large}, {Intent: []byte("small")}, {Entity: free.Entity}})
	f.Equal("a load whose intent is over the budget", load(100, "x"),
		[]storage.Loaded{{Deferral: storage.Deferral{Deferred: true, Size: len(x.Encode()) + len(large)}}})

	f.apply(&c, record.Delete(record.IntentField("x")))
	f.Equal("a load after the intent's removal", load(100, "x"), []storage.Loaded{{Entity: x.Entity}})
}
