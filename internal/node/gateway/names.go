package gateway

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/http/auth"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	namesPoll = 500 * time.Millisecond
	// A gateway announces its keys' names every announceEvery. One that none has
	// announced for forgetAfter is free again, which outlasts any restart.
	announceEvery = time.Minute
	forgetAfter   = time.Hour
)

var errNoNames = call.Errorf(call.CodeUnavailable, "this gateway has not reached Redis yet, and cannot tell a JWT's subject from an API key without it; try again")

type nameStore interface {
	KeyNames(context.Context) (map[string]time.Time, error)
	EditKeyNames(ctx context.Context, now time.Time, announce, forget []string) error
}

// keyNames shares the names of API keys among a cluster's gateways, so that a
// JWT's subject passes for no key, whichever gateway has that.
type keyNames struct {
	store nameStore
	keys  *auth.Keyring
	// patience is how long a caller waits for the first reading.
	patience time.Duration

	// read is closed once taken is set.
	read  chan struct{}
	taken atomic.Pointer[map[string]time.Time]
}

func newKeyNames(store nameStore, keys *auth.Keyring, patience time.Duration) *keyNames {
	return &keyNames{store: store, keys: keys, patience: patience, read: make(chan struct{})}
}

// run keeps the names current until ctx ends. While Redis is away, the last ones stand.
func (n *keyNames) run(ctx context.Context, log *slog.Logger) {
	for answering := time.Now(); ; {
		// After an outage, the other gateways get time to announce their names again.
		if err := n.exchange(ctx, time.Since(answering) > announceEvery); err != nil {
			answering = time.Now()
			log.Debug("could not share the names of the API keys", "error", err)
		}
		if !pause.For(ctx, namesPoll) {
			return
		}
	}
}

func (n *keyNames) exchange(ctx context.Context, forgets bool) error {
	taken, err := n.store.KeyNames(ctx)
	if err != nil {
		return err
	}
	if n.taken.Swap(&taken) == nil {
		close(n.read)
	}
	var announce, forget []string
	own := n.keys.Keys()
	if slices.ContainsFunc(own, func(key config.Key) bool { return time.Since(taken[key.Name]) > announceEvery }) {
		for _, key := range own {
			announce = append(announce, key.Name)
		}
	}
	for name, at := range taken {
		if forgets && time.Since(at) > forgetAfter && !own.HasName(name) {
			forget = append(forget, name)
		}
	}
	return n.store.EditKeyNames(ctx, time.Now(), announce, forget)
}

// has reports whether some gateway has a key of that name.
func (n *keyNames) has(ctx context.Context, name string) (bool, *call.Error) {
	if n.taken.Load() == nil {
		select {
		case <-n.read:
		case <-ctx.Done():
			return false, errNoNames
		case <-time.After(n.patience):
			return false, errNoNames
		}
	}
	_, has := (*n.taken.Load())[name]
	return has, nil
}
