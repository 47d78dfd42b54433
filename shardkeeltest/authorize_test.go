package shardkeeltest_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

type (
	safeID string
	safe   struct {
		Owner string
		Ticks int
	}
)

var (
	safes    = sk.Entity[safeID, safe]("safe", sk.Deletable())
	giveSafe = sk.Command[string, sk.None](safes, "give", sk.Public)
	tickSafe = sk.Command[sk.None, sk.None](safes, "tick")
	viewSafe = sk.View[safe](safes)
)

func registerSafes(app *sk.App) {
	giveSafe.Handle(app, func(_ *sk.Turn, s *safe, to string) (sk.None, error) {
		s.Owner = to
		return sk.None{}, nil
	})
	tickSafe.Handle(app, func(_ *sk.Turn, s *safe, _ sk.None) (sk.None, error) {
		s.Ticks++
		return sk.None{}, nil
	})
	viewSafe.Handle(app, func(_ *sk.Turn, s *safe) (safe, error) { return *s, nil })
}

func TestATypeAuthorizesEachCallFromOutside(t *testing.T) {
	var asked []string
	shardkeeltest.Run(t, func(app *sk.App) {
		registerSafes(app)
		safes.Authorize(app, func(t *sk.Turn, s *safe, method string) error {
			if asked = append(asked, method); s.Owner != "" && s.Owner != t.Caller() {
				return sk.Reject(403, "forbidden", "it is not yours")
			}
			return nil
		})
	}, func(t *testing.T, k *shardkeeltest.Kit) {
		ctx, ann := t.Context(), k.As("ann")
		refused := func(what string, err error) {
			if e, ok := errors.AsType[*sk.Error](err); !ok || e.Status != 403 {
				t.Errorf("%s: got %v, want 403", what, err)
			}
		}
		if _, err := giveSafe.Call(ctx, ann, "s", "bob", sk.IdempotencyKey("first")); err != nil {
			t.Fatal(err)
		}
		_, err := giveSafe.Call(ctx, ann, "s", "cy", sk.IdempotencyKey("first"))
		refused("another input under a used key", err)
		_, err = giveSafe.Call(ctx, ann, "s", "cy", sk.IdempotencyKey("second"))
		refused("a command", err)
		_, err = viewSafe.Get(ctx, ann, "s")
		refused("the view", err)
		refused("a delete", safes.Delete(ctx, ann, "s"))
		if want := []string{"give", "give", "give", "view", "delete"}; !slices.Equal(asked, want) {
			t.Errorf("it was asked of %v, want %v", asked, want)
		}

		if _, err := giveSafe.Call(ctx, k.Cluster(), "s", "ann"); err != nil {
			t.Fatalf("a call from inside: %v", err)
		}
		if _, err := giveSafe.Call(ctx, ann, "s", "cy", sk.IdempotencyKey("second")); err != nil {
			t.Errorf("a key that was once refused: %v", err)
		}
	})
}

func TestTheStartHookRunsAgainAfterADelete(t *testing.T) {
	shardkeeltest.Run(t, func(app *sk.App) {
		registerSafes(app)
		safes.OnStart(app, func(t *sk.Turn, _ *safe) error {
			tickSafe.SetTimer(t, "tick", sk.After(time.Second), sk.None{})
			return nil
		})
	}, func(t *testing.T, k *shardkeeltest.Kit) {
		ctx, c := t.Context(), k.Cluster()
		_, first := giveSafe.Call(ctx, c, "s", "ann")
		deleted := safes.Delete(ctx, c, "s")
		_, second := giveSafe.Call(ctx, c, "s", "bob")
		k.Advance(2 * time.Second)
		got, err := viewSafe.Get(ctx, c, "s")
		if err := errors.Join(first, deleted, second, err); err != nil || got.Ticks != 1 {
			t.Errorf("got %+v and %v, want one tick", got, err)
		}
	})
}
