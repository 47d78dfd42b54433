package telemetry

import (
	"testing"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

func someStats(health string) func() admin.Stats {
	pressure := admin.Pressure{Health: health, Running: 1, Queued: 2, Started: 3, Rejected: 4, WaitSeconds: 0.25}
	return func() admin.Stats {
		return admin.Stats{
			Routers:     admin.RouterStats{Groups: 1, RoutedMessages: 5, Selections: map[string]int64{"random": 6}},
			Pools:       []admin.PoolStats{{Service: "echo", Name: "p", Dispatcher: "cpu", Routees: 4, Pressure: pressure}},
			Dispatchers: []admin.DispatcherStats{{Name: "cpu", Concurrency: 2, Waiting: 7, Pressure: pressure}},
		}
	}
}

func TestStatsOfSeveralSourcesAreSummed(t *testing.T) {
	tel, _ := start(t)
	tel.ObserveStats(someStats(admin.Overloaded))
	tel.ObserveStats(someStats(admin.Saturated))
	wantAll(t, scrape(t, tel),
		`shardkeel_router_groups 2`,
		`shardkeel_router_messages_total 10`,
		`shardkeel_router_selections_total{strategy="random"} 12`,
		`shardkeel_pool_routees{dispatcher="cpu",pool="p",service="echo"} 8`,
		`shardkeel_pool_rejected_total{dispatcher="cpu",pool="p",service="echo"} 8`,
		`shardkeel_dispatcher_waiting{dispatcher="cpu",pinned="false"} 14`,
		`shardkeel_dispatcher_wait_seconds_total{dispatcher="cpu",pinned="false"} 0.5`,
		`shardkeel_dispatcher_health{dispatcher="cpu",pinned="false"} 2`)
}
