package config

import (
	"bytes"
	"log/slog"
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestEnvironAndWith(t *testing.T) {
	t.Setenv(Prefix+"NODE_NAME", "a=b")
	e := Environ()
	if got := e.With("NODE_NAME", "c")[Prefix+"NODE_NAME"]; got != "c" || e[Prefix+"NODE_NAME"] != "a=b" {
		t.Errorf("the copy has %q and the original %q", got, e[Prefix+"NODE_NAME"])
	}
	if got := Env(nil).With("SHARDS", "4"); !maps.Equal(got, envOf("SHARDS=4")) {
		t.Errorf("With on a nil Env = %v", got)
	}
}

func TestOverride(t *testing.T) {
	type code struct {
		RedisURL string        `env:"REDIS_URL"`
		Name     string        `env:"NODE_NAME"`
		Roles    []string      `env:"ROLES"`
		Shards   int           `env:"SHARDS"`
		Bytes    int64         `env:"MAX_STATE_BYTES"`
		Rate     float64       `env:"REBALANCE_RATE"`
		Remote   bool          `env:"SIMULATE_REMOTE"`
		Lease    time.Duration `env:"LEASE_TTL"`
		Log      *slog.Logger
	}
	e := envOf("REDIS_URL_FILE=absent", "NODE_NAME=kept", "SHARDS=bad")
	before := maps.Clone(e)
	got := e.Override(code{
		RedisURL: "redis://db", Roles: []string{"a", "b"}, Shards: 8, Bytes: 4096,
		Rate: 0.5, Remote: true, Lease: 90 * time.Second, Log: slog.Default(),
	})
	want := envOf("REDIS_URL=redis://db", "NODE_NAME=kept", "ROLES=a,b", "SHARDS=8", "MAX_STATE_BYTES=4096",
		"REBALANCE_RATE=0.5", "SIMULATE_REMOTE=true", "LEASE_TTL=1m30s")
	if !maps.Equal(got, want) || !maps.Equal(e, before) {
		t.Errorf("Override = %v, want %v; the original is now %v", got, want, e)
	}
	mustLoadWorker(t, got)

	// A bare 5 in Go is five nanoseconds.
	_, err := LoadWorker(Env{}.Override(&code{Lease: 5}))
	wantError(t, err, `LEASE_TTL="5ns"`)
}

func warnings(e Env) string {
	var out bytes.Buffer
	e.WarnUnknown(slog.New(slog.NewTextHandler(&out, nil)))
	return out.String()
}

func TestUnknownVariableNamesTheNearest(t *testing.T) {
	for name, want := range map[string]string{
		"REDIS_URI":   "REDIS_URL",
		"LEASE_TLL":   "LEASE_TTL",
		"HEARTBEAT":   "HEARTBEAT_INTERVAL",
		"log_level":   "LOG_LEVEL",
		"HTTP_PORT":   "HTTP_ADDR",
		"SHARDS_FILE": "SHARDS",
	} {
		got := warnings(envOf(name + "=hunter2"))
		if !strings.Contains(got, "name="+Prefix+name+" nearest="+Prefix+want+"\n") || strings.Contains(got, "hunter2") {
			t.Errorf("%s: want %s and no value in %q", name, want, got)
		}
	}
}

func TestKnownAndInjectedVariablesPass(t *testing.T) {
	e := envOf("HTTP_ADDR=:1", "SHARDS=1", "REDIS_URL_FILE=f",
		"SERVICE_HOST=10.0.0.1", "SERVICE_PORT=80", "GATEWAY_SERVICE_PORT_HTTP=80", "PORT=tcp://10.0.0.1:80",
		"REDIS_PORT=tcp://10.0.0.2:6379", "PORT_80_TCP=tcp://10.0.0.1:80", "GATEWAY_PORT_80_TCP_ADDR=10.0.0.1")
	e["HOME"] = "/"
	if got := warnings(e); got != "" {
		t.Error(got)
	}
}

func TestDispatcherSizes(t *testing.T) {
	code := struct {
		Sizes map[string]int `env:"DISPATCHER_SIZES"`
	}{map[string]int{"storage": 64, "cpu": 4}}
	for _, e := range []Env{Env{}.With("DISPATCHER_SIZES", " Storage: 64, cpu:4,"), Env{}.Override(code)} {
		if w, err := LoadWorker(e); err != nil || !reflect.DeepEqual(w.DispatcherSizes, code.Sizes) {
			t.Errorf("%v gave %v, %v", e, w.DispatcherSizes, err)
		}
	}
	for _, bad := range []string{"cpu", "cpu:0", "cpu:x", "cpu:1,cpu:2", "control:4", "mail:4"} {
		if _, err := LoadWorker(Env{}.With("DISPATCHER_SIZES", bad)); err == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}
