package lifecycle

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestTheLinkSecretIsMadeOnceAndShownNowhere(t *testing.T) {
	c := newCluster(t, set("LOG_LEVEL", "debug"), set("CLUSTER_NAME", "c"))
	stored := func() string { return fmt.Sprint(c.Redis.MustDo("HGET", "c:{control}:view", "secret")) }
	first := c.grow(1)[0]
	secret := stored()
	if len(secret) != 26 {
		t.Fatalf("the secret is %q, want 128 bits in base 32", secret)
	}
	c.add("a", "", 1)
	first.Kill()
	second := c.grow(1)[0]
	c.add("a", "", 2)
	if stored() != secret {
		t.Error("a later worker replaced the secret")
	}

	for where, text := range map[string]string{
		"the logs":    first.Output() + second.Output() + c.g.Output(),
		"the members": c.g.AdminAPI.Do(http.MethodGet, "/v1/cluster/members", "").Want(t, http.StatusOK).Body,
	} {
		if strings.Contains(text, secret) {
			t.Errorf("the secret is in %s", where)
		}
	}
}
