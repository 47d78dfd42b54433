package redis

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/storage/storagetest"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

func TestABatchWaitsOnce(t *testing.T) {
	t.Parallel()
	master := redistest.Real(t)
	replica, proxy := master.AddReplica(), master.Proxy()
	f := open(t, replica, proxy.URL)
	f.RequireReplica(slog.New(slog.DiscardHandler))
	batch := []storage.Commit{f.Own(0, 1), f.Own(1, 1), f.Own(2, 1)}
	f.States(batch[0]) // loads the script
	for i := range batch {
		batch[i].Writes = []record.Write{put("x", "1")}
	}
	waits := proxy.Inject(redistest.Rule{Match: func(c redistest.Command) bool { return c.Is("wait") }})
	f.Equal("the results", f.Commit(t.Context(), batch), make([]storage.Result, len(batch)))
	f.Equal("the WAITs", waits.Hits(), 1)
	for _, c := range batch {
		f.Equal("the replica's fence", f.do("HGET", c.Shard, "#fence"), c.After().Encode())
		f.Equal("what the confirmation leaves", f.do("HEXISTS", c.Shard, "#none"), int64(0))
	}
}

func TestNothingUnconfirmedIsAnswered(t *testing.T) {
	t.Parallel()
	w := redistest.Watch(t)
	var log bytes.Buffer
	f := open(t, w.Master, w.Master.URL)
	f.RequireReplica(slog.New(slog.NewTextHandler(&log, nil)))
	write := f.Own(1, 1)
	write.Writes = []record.Write{put("x", "1")}
	read := storage.Commit{Shard: write.Shard, Fence: write.After(), Loads: []string{"x"}}
	f.LocalStep(0, storage.LocalOp{Load: true}) // loads the script

	w.CutReplication()
	for _, step := range []struct {
		name string
		run  func() error
	}{
		{"a write", func() error { return f.Send(write).Err }},
		{"its repeat", func() error { return f.Send(write).Err }},
		{"a read of it", func() error { return f.Send(read).Err }},
		{"a new owner's claim", func() error { return f.Claim(2, 2).Err }},
		{"a claim that first reads the token", func() error { return f.Claim(1, 1).Err }},
		{"a local write", func() error { return f.LocalStep(0, storagetest.Swap("", "a.1")).Err }},
		{"a local load", func() error { return f.LocalStep(0, storage.LocalOp{Load: true}).Err }},
	} {
		// A new connection has no earlier write for WAIT to go by.
		f.do("CLIENT", "KILL", "TYPE", "normal")
		var err error
		f.Eventually(step.name+" to reach Redis", func() bool {
			err = step.run()
			return err == nil || errors.Is(err, storage.ErrNoReplica)
		})
		if err == nil {
			t.Fatalf("%s was answered without the replica", step.name)
		}
	}
	if !strings.Contains(log.String(), "SHARDKEEL_DURABILITY") {
		t.Errorf("the log does not name the setting: %s", &log)
	}

	w.Replication.Heal()
	f.Eventually("the repeat to be confirmed", func() bool { r := f.Send(write); return r.Err == nil && !r.Fenced })
	f.Equal("the state", f.States(read, "x"), []string{"1"})
	f.Equal("the replica's fence", w.Replica.MustDo("HGET", write.Shard, "#fence"), write.After().Encode())
}
