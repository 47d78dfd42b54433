package gateway

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/http/auth"
	"github.com/shardkeel/shardkeel/internal/process/config"
)

type fakeNames struct {
	sync.Mutex
	names map[string]time.Time
	away  bool
}

func (f *fakeNames) KeyNames(context.Context) (map[string]time.Time, error) {
	f.Lock()
	defer f.Unlock()
	if f.away {
		return nil, errors.New("away")
	}
	return maps.Clone(f.names), nil
}

func (f *fakeNames) EditKeyNames(_ context.Context, now time.Time, announce, forget []string) error {
	f.Lock()
	defer f.Unlock()
	for _, name := range announce {
		f.names[name] = now
	}
	for _, name := range forget {
		delete(f.names, name)
	}
	return nil
}

func (f *fakeNames) setAway(away bool) {
	f.Lock()
	defer f.Unlock()
	f.away = away
}

func TestAKeysNameIsTakenWhileAnyGatewayHasIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, log := &fakeNames{names: map[string]time.Time{}, away: true}, slog.New(slog.DiscardHandler)
		keyless := newKeyNames(store, auth.NewKeyring(nil), time.Second)
		go keyless.run(t.Context(), log)
		if _, err := keyless.has(t.Context(), "billing"); err == nil {
			t.Error("it judged a name before it had read any")
		}
		after := func(wait time.Duration, want bool) {
			t.Helper()
			time.Sleep(wait)
			synctest.Wait() // for the polls that are due at this very moment
			if got, err := keyless.has(t.Context(), "billing"); got != want || err != nil {
				t.Fatalf("got %v, %v", got, err)
			}
		}
		store.setAway(false)
		after(0, false)

		keyed, stop := context.WithCancel(t.Context())
		ring := auth.NewKeyring(config.Keys{{Name: "shop"}})
		go newKeyNames(store, ring, time.Second).run(keyed, log)
		after(time.Second, false)
		ring.Replace(config.Keys{{Name: "billing"}})
		after(3*namesPoll, true)
		after(2*forgetAfter, true)
		store.setAway(true)
		after(2*forgetAfter, true)
		stop()
		store.setAway(false)
		after(announceEvery/2, true)
		after(announceEvery, false)
	})
}
