package redis

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/storagetest"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

func TestTheLatestEpochNamesTheMaster(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c, f := &sentinelClient{life: t.Context(), known: make(chan struct{})}, storagetest.Fixture{T: t}
		c.hear("a:1", 0)
		first := c.term
		c.hear("a:1", 0)
		f.OK(first.Err())
		c.hear("b:1", 1)
		f.Equal("the deposed master's term", first.Err(), context.Canceled)
		c.hear("a:1", 0)
		f.Equal("the master after a stale answer", c.master, "b:1")
		time.Sleep(epochMemory)
		c.hear("c:1", 0)
		f.Equal("the master of Sentinels set up afresh", c.master, "c:1")
	})
}

func TestSentinelsThatFailAreWorkedAround(t *testing.T) {
	t.Parallel()
	w := redistest.Watch(t)
	answers := func(f fixture) func() bool {
		return func() bool { return f.Claim(0, 1).Err == nil }
	}

	misnamed := open(t, w.Master, strings.Replace(w.Master.URL, "=main", "=other", 1))
	misnamed.Eventually("the Sentinels' refusal to be passed on", func() bool {
		_, err := misnamed.Snapshot(t.Context())
		return err != nil && strings.Contains(err.Error(), "No such master")
	})

	// The last Sentinel knows the others from its start.
	f := open(t, w.Master, "redis+sentinel://"+w.Sentinels[2].Addr+"?master_name=main")
	c := via(f.Store).sentinels
	f.Eventually("the other Sentinels to be found", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.polled) == len(w.Sentinels)
	})

	w.Sentinels[0].Freeze()
	w.Sentinels[1].Kill()
	f = open(t, w.Master, w.Master.URL)
	f.Eventually("the master to be found through the one that is left", answers(f))
}
