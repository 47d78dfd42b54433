package memory_test

import (
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/memory"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/storage/storagetest"
)

// The tests of the Redis driver also compare the two on random requests.
func TestDriver(t *testing.T) {
	storagetest.Run(t, func() storagetest.Cluster {
		data := memory.New()
		return storagetest.Cluster{
			Connect: func(t *testing.T) storage.Store {
				s := data.Connect()
				t.Cleanup(s.Close)
				return s
			},
			Wipe: data.Checkpoint(),
		}
	})
}

func TestACheckpointIsKeptFromLaterCommits(t *testing.T) {
	data := memory.New()
	f := storagetest.Fixture{T: t, S: data.Connect()}
	c := f.Own(0, 1)
	f.Pass(&c, storagetest.Put("x", "1"))
	rollBack := data.Checkpoint()

	later := c
	later.Writes, later.Ops = []record.Write{storagetest.Put("x", "2")}, []record.Op{record.Schedule("x:x", 5), record.Append("entry"), record.List("row")}
	read := c
	read.Ranges = []storage.Range{{Place: record.Due, Max: 9, Limit: 1}, {Place: record.Queue, Limit: 1}, {Place: record.Order, Limit: 1}}
	for range 2 {
		f.Equal("a later commit", f.Send(later), storage.Result{})
		rollBack()
		f.Equal("the state", f.States(c, "x"), []string{"1"})
		f.Equal("the sorted sets", f.Send(read).Ranged, make([]storage.Ranged, 3))
	}
}
