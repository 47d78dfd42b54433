package redis

import (
	"errors"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

// Each run of a server hashes in its own way, so a bare cursor would skip about a quarter of the ids.
func TestAWalkThatOutlivesItsServerMissesNoID(t *testing.T) {
	t.Parallel()
	for name, rules := range map[string][]string{"with INFO": {"+@all"}, "without INFO": {"+@all", "-info"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Real(t, redistest.AppendOnly(), redistest.Args(append([]string{"--user", "walker", "on", ">p", "~*"}, rules...)...))
			f := open(t, server, "redis://walker:p@"+server.Addr)
			c := f.Own(0, 1)
			ids, whole := f.Fill(&c, 1000), 0
			f.Equal("an undisturbed walk", f.Walked(c.Shard, func(steps int) { whole = steps }), ids)
			if whole < 8 {
				t.Fatalf("a walk takes only %d steps", whole)
			}
			// Without INFO a walk is two scans, so the restart comes in the first and then in the second.
			for _, at := range []int{whole / 4, whole * 3 / 4} {
				f.Equal("a walk across a restart", f.Walked(c.Shard, func(steps int) {
					if steps == at {
						server.Restart()
						f.Eventually("the server", func() bool { return f.Send(c).Err == nil })
					}
				}), ids)
			}
		})
	}
}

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
