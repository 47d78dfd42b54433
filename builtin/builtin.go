// Package builtin holds the stock entity types, singleton and service. A Go
// program calls them through the contracts here, and a worker hosts them with
// [Register].
//
// The types are written on the public SDK alone. Their states are unexported,
// which is what entitles them to their reserved names.
package builtin

import (
	"maps"
	"slices"

	sk "github.com/shardkeel/shardkeel"
)

var hosts = map[string]func(*sk.App){
	Counter.Name():   hostCounter,
	Document.Name():  hostDocument,
	Echo.Name():      hostEcho,
	Lock.Name():      hostLock,
	RateLimit.Name(): hostRateLimit,
	Sequence.Name():  hostSequence,
}

// Register makes app host the built-in types that its Builtins setting
// (SHARDKEEL_BUILTINS) names, which by default is all of them.
func Register(app *sk.App) {
	cfg, err := app.Config()
	if err != nil {
		return // Run reports a bad setting
	}
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		if slices.Contains(cfg.Builtins, "all") || slices.Contains(cfg.Builtins, name) {
			hosts[name](app)
		}
	}
}
