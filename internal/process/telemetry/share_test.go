package telemetry_test

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/process/telemetry"
)

func TestSharedMetricsAreSummedAtOneAddress(t *testing.T) {
	gateway, err := telemetry.Start(t.Context(), telemetry.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = gateway.Shutdown(t.Context()) }()
	for range 3 {
		worker, err := telemetry.Start(gateway.ShareMetrics(t.Context()), telemetry.Options{})
		if err != nil {
			t.Fatal(err)
		}
		worker.ObserveRegions(func() []telemetry.RegionStats { return []telemetry.RegionStats{{Type: "cart", Shards: 7}} })
	}
	page := httptest.NewRecorder()
	gateway.MetricsHandler().ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), "GET", "/metrics", nil))
	if !strings.Contains(page.Body.String(), `{type="cart"} 21`) {
		t.Errorf("no sum of the workers' shards in:\n%s", page.Body)
	}
}
