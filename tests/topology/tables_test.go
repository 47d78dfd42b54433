package topology

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const bookPackage = "github.com/shardkeel/shardkeel/tests/faults/bookworker"

func bookShard(shard int) string { return fmt.Sprintf("shardkeel:{book:%d}", shard) }

func idIn(shard int, prefix string) string {
	for n := 0; ; n++ {
		if id := fmt.Sprint(prefix, "-", n); harness.ShardOf(id, harness.QuickShards) == shard {
			return id
		}
	}
}

// library is a load that writes a book in each of some shards, scans them, and looks them up in the index.
type library struct {
	t       *testing.T
	g       *harness.Gateway
	ctx     context.Context
	clients sync.WaitGroup
	// written is each shard's last acknowledged line, and found the last that the index has shown.
	written, found [harness.QuickShards]atomic.Int64
}

// ask repeats a request that a moving slot or shard has kept waiting. It reports whether there is an answer.
func (l *library) ask(into any, method, path, body string, headers ...string) bool {
	for ; l.ctx.Err() == nil; time.Sleep(30 * time.Millisecond) {
		switch r := l.g.Do(method, path, body, headers...); {
		case r.Status == http.StatusOK && json.Unmarshal([]byte(r.Body), into) == nil:
			return true
		case r.Status != http.StatusServiceUnavailable && r.Status != http.StatusGatewayTimeout && r.Problem.Code != call.CodeUnknownIndex:
			l.t.Errorf("honest errors: no fault explains %v", r)
			return false
		}
	}
	return false
}

func (l *library) start(shard int) {
	id := idIn(shard, "book")
	path := harness.EntityPath("book", id)
	l.clients.Go(func() {
		for n := int64(1); ; n++ {
			var got int64
			var last [][2]int64
			if !l.ask(&got, http.MethodPost, path+"/write", fmt.Sprint(-n), "Idempotency-Key", fmt.Sprint(n)) ||
				!l.ask(&last, http.MethodGet, fmt.Sprint(path, "/lines?after=", max(n-5, 0)), "") {
				return
			}
			var want [][2]int64
			for line := max(n-4, 1); line <= n; line++ {
				want = append(want, [2]int64{line, -line})
			}
			if got != n || !slices.Equal(last, want) {
				l.t.Errorf("write %d of %s got the line %d, and the book ends in %v", n, id, got, last)
				return
			}
			l.written[shard].Store(n)
			time.Sleep(30 * time.Millisecond) // the load's pace
		}
	})
	l.clients.Go(func() {
		for ; ; time.Sleep(50 * time.Millisecond) {
			var page struct {
				Items []struct{ Key struct{ N int64 } }
			}
			n := l.written[shard].Load()
			if !l.ask(&page, http.MethodGet, "/v1/indexes/book/latest?book="+id, "") {
				return
			} else if n > 0 && (len(page.Items) != 1 || page.Items[0].Key.N < n) {
				l.t.Errorf("after line %d of %s the index has %v", n, id, page.Items)
				return
			}
			l.found[shard].Store(n)
		}
	})
}

// await waits until written or found has passed what is written now, in each of the shards.
func (l *library) await(progress *[harness.QuickShards]atomic.Int64, shards ...int) {
	l.t.Helper()
	var from [harness.QuickShards]int64
	for _, shard := range shards {
		from[shard] = l.written[shard].Load()
	}
	harness.Eventually(l.t, "more lines", func(context.Context) error {
		for _, shard := range shards {
			if progress[shard].Load() < from[shard]+3 {
				return fmt.Errorf("shard %d has too few", shard)
			}
		}
		return nil
	})
}

func TestClusterSlotsMigrateUnderTablesAndIndexes(t *testing.T) {
	onlyInCI(t)
	// The first shard stays, the second has rows, the third is being built, and the fourth is empty.
	const still, busy, unbuilt, empty, gatedBooks = 0, 1, 2, 3, 10
	nodes, gate := redistest.Masters(t), filepath.Join(t.TempDir(), "gate")
	c := harness.New(t, nodes.Server(), harness.Quick("BOOK_GATE="+gate)...)
	g, old := c.Gateway(), c.WorkerFrom(bookPackage, "BOOK_INDEX=off")
	c.Settle()
	ctx, cancel := context.WithCancel(t.Context())
	l := &library{t: t, g: g, ctx: ctx}
	defer l.clients.Wait()
	defer cancel()
	l.start(still)
	l.start(busy)
	for n := range gatedBooks {
		l.ask(new(any), http.MethodPost, harness.EntityPath("book", idIn(unbuilt, fmt.Sprint("gated", n)))+"/set", "1")
	}
	migrate := func(shard int, hasOrder int64, begin func()) {
		t.Helper()
		home, begun := nodes.Home(bookShard(shard)), sync.OnceFunc(begin)
		from, to := nodes.Masters[home], nodes.Masters[(home+1)%3]
		if got := from.MustDo("EXISTS", bookShard(shard)+":order"); got != hasOrder {
			t.Fatalf("shard %d has %v orders before it moves, want %d", shard, got, hasOrder)
		}
		nodes.Migrate(bookShard(shard), from, to, func() {
			begun()
			to.MustDo("SCRIPT", "FLUSH")
			l.await(&l.written, still)
			if shard != unbuilt {
				l.await(&l.found, still) // queries do not wait for the slot
			}
		})
		l.await(&l.found, still, busy)
	}

	if err := os.WriteFile(gate, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	c.WorkerFrom(bookPackage).UID()
	old.Term()
	c.Settle()
	harness.Eventually(t, "a build that waits at the gate", func(context.Context) error {
		if build, _ := c.Redis.Do("HGET", bookShard(unbuilt), "#build"); build == nil {
			return fmt.Errorf("shard %d has none", unbuilt)
		}
		return nil
	})
	migrate(unbuilt, 0, func() { _ = os.Remove(gate) }) // or else the index never answers
	migrate(busy, 1, func() {})
	migrate(empty, 0, func() { l.start(empty) })
	l.await(&l.found, empty)
	g.Do(http.MethodGet, "/v1/indexes/book/latest/_count", "").WantBody(t, fmt.Sprintf(`{"count":%d}`, gatedBooks+3))
}
