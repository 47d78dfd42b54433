package shardkeeltest_test

import (
	"errors"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

func TestATenantHasSeveralUsers(t *testing.T) {
	shardkeeltest.Run(t, func(app *sk.App) {
		registerSafes(app)
		safes.Authorize(app, func(t *sk.Turn, _ *safe, _ string) error {
			if c := t.Claims(); !c.Has("tenant", "acme") || c.String("sub") != t.Caller() {
				return sk.Reject(403, "forbidden", "it is another tenant's")
			}
			return nil
		})
	}, func(t *testing.T, k *shardkeeltest.Kit) {
		for _, c := range []struct {
			who      string
			cluster  *sk.Cluster
			admitted bool
		}{
			{"ann of acme", k.AsUser("ann", map[string]any{"tenant": "acme"}), true},
			{"bob of two tenants", k.AsUser("bob", map[string]any{"tenant": []string{"zenith", "acme"}}), true},
			{"ann of acme2", k.AsUser("ann", map[string]any{"tenant": "acme2"}), false},
			{"ann of none", k.AsUser("ann", nil), false},
			{"the key ann", k.As("ann"), false},
		} {
			_, err := giveSafe.Call(t.Context(), c.cluster, "s", "cy")
			refusal, _ := errors.AsType[*sk.Error](err)
			if c.admitted && err != nil || !c.admitted && (refusal == nil || refusal.Status != 403) {
				t.Errorf("%s: got %v", c.who, err)
			}
		}
	})
}
