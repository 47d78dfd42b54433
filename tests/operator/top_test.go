package operator

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/shardkeel/shardkeel/client/admin"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const hotPath = "/v1/cluster/hot"

func TestEveryWayToAnEntityCountsOnceAsHeat(t *testing.T) {
	c, g, w := start(t)
	// With one worker, the sends and the transaction's first entity are reached with no link.
	// A rate is a count over 5 to 6 seconds, so up to four calls can be told from it.
	want := map[string]int{"box/ann": 3, "box/bob": 4, "box/cid": 1, "office/": 1}
	harness.Eventually(t, "the calls are counted", func(context.Context) error {
		if cold := get[admin.HotList](t, g, hotPath); len(cold.Entities) > 0 {
			return fmt.Errorf("an attempt that was too slow has left %v", cold)
		}
		g.Command("box", "ann", "open", "").Want(t, http.StatusOK)
		g.Command("box", "bob", "open", "").Want(t, http.StatusOK)
		g.Command("box", "ann", "post", `{"to":"bob","n":1}`).Want(t, http.StatusOK)
		g.SingletonCommand("office", "mail", `{"to":"bob","n":1}`).Want(t, http.StatusOK)
		g.Transact([]string{`{"type":"box","id":"ann","method":"open"}`, `{"type":"box","id":"bob","method":"open"}`}).Want(t, http.StatusOK)
		async := g.Command("box", "cid", "open", "", "Prefer", "respond-async")
		g.Do(http.MethodGet, async.Header.Get("Location"), "", "Prefer", "wait=30").Want(t, http.StatusOK)
		got := map[string]int{}
		for first := true; !maps.Equal(got, want); first = false {
			hot := get[admin.HotList](t, g, hotPath).Entities
			if len(hot) == 0 && !first {
				return fmt.Errorf("got %v, want %v", got, want)
			}
			for _, e := range hot {
				got[e.Type+"/"+e.ID] = int(e.CallsPerSecond*6 + 0.1)
			}
		}
		return nil
	})

	other := c.WorkerFrom(probePackage)
	g.AwaitBalanced(w, other)
	uid := other.UID()
	other.Freeze()
	defer other.Thaw()
	if got := get[admin.HotList](t, g, hotPath).Unanswered; !slices.Contains(got, uid) {
		t.Errorf("%s is frozen, and the unanswered are %v", uid, got)
	}
}
