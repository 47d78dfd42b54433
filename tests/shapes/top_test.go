package shapes

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/shardkeel/shardkeel/client/admin"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestLocalRegionsHaveHeatAndOnlyPersistentOnesMemory(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	g := c.Gateway()
	c.WorkerFrom(probePackage)
	c.Settle()
	read := func(report string, into any) {
		if err := json.Unmarshal([]byte(g.AdminAPI.Do(http.MethodGet, "/v1/cluster/"+report, "").Want(t, http.StatusOK).Body), into); err != nil {
			t.Fatal(err)
		}
	}
	for _, typ := range []string{"scratch", "kept"} {
		harness.Eventually(t, "the heat of "+typ, func(context.Context) error {
			g.Command(typ, "a", "add", "").Want(t, http.StatusOK)
			var hot admin.HotList
			if read("hot", &hot); !slices.ContainsFunc(hot.Entities, func(e admin.HotEntity) bool { return e.Type == typ && e.ID == "a" }) {
				return fmt.Errorf("got %+v", hot)
			}
			return nil
		})
	}
	var m admin.Memory
	if read("memory", &m); m.Sampled || len(m.Largest) != 1 || m.Largest[0].Type != "kept" {
		t.Errorf("got %+v", m)
	}
}
