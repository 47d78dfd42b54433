package redis

import (
	"errors"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

func TestAReplicaAnswersNoQueryOfAnIndex(t *testing.T) {
	t.Parallel()
	master := redistest.Real(t)
	replica := master.AddReplica()
	f, stale := openCluster(t, master, master.URL, "c"), openCluster(t, replica, replica.URL, "c")
	look := storage.IndexLook{Shards: []record.ShardKey{f.ShardKey("p", 0)}, Range: storage.Range{Place: record.Order}}
	f.OK(f.Acquire(t.Context(), "w", []storage.Claim{{Shard: look.Shards[0], Upkeep: "1 a"}})[0].Err)
	f.Eventually("the replica to have the shard", func() bool { return stale.do("EXISTS", look.Shards[0]) == int64(1) })
	if reads, err := stale.ReadIndex(t.Context(), "a", []storage.IndexLook{look}); err == nil {
		t.Fatalf("a replica answered: %+v", reads)
	}

	// A master that takes no writes still has every one that it has acknowledged.
	for _, setting := range []string{"maxmemory", "min-replicas-to-write"} {
		f.do("CONFIG", "SET", setting, 2)
		reads, err := f.ReadIndex(t.Context(), "a", []storage.IndexLook{look})
		f.OK(err)
		f.Equal("the master's answer under "+setting, reads, []storage.IndexRead{{Whole: true}})
		f.do("CONFIG", "SET", setting, 0)
	}
}

func TestEachDeniedCommandIsNamed(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	f := open(t, server, server.URL)
	for _, denied := range []string{"zrangebylex", "zrevrangebylex", "zlexcount", "zrevrangebylex zlexcount"} {
		for command := range strings.FieldsSeq(denied) {
			f.do("ACL", "SETUSER", "default", "-"+command)
		}
		advice := "add +" + strings.ReplaceAll(denied, " ", " +") + " to its ACL rule"
		if err := f.CheckCommands(t.Context()); !errors.Is(err, ErrDenied) || !strings.Contains(err.Error(), advice) {
			t.Errorf("without %s: got %v", denied, err)
		}
		f.do("ACL", "SETUSER", "default", "+@all")
	}
	f.OK(f.tryCommands(t.Context()))
}
