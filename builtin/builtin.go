// Package builtin holds the stock entity types, singleton and service. A Go
// program calls them through the contracts here, and a worker hosts them with
// [Register].
//
// The types are written on the public SDK alone. Their states are unexported,
// which is what entitles them to their reserved names.
package builtin

import (
	"fmt"
	"maps"
	"slices"
	"strings"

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
func Register(app *sk.App) error {
	cfg, err := app.Config()
	if err != nil {
		return err
	}
	known := slices.Sorted(maps.Keys(hosts))
	names := cfg.Builtins
	switch names[0] {
	case "all":
		names = known
	case "none":
		names = nil
	}
	for _, name := range names {
		if hosts[name] == nil {
			return fmt.Errorf("SHARDKEEL_BUILTINS=%q is not valid: use all, none, or some of %s",
				strings.Join(names, ","), strings.Join(known, ", "))
		}
	}
	for _, name := range names {
		hosts[name](app)
	}
	return nil
}
