package config

import (
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// envOf takes NAME=value pairs without the prefix.
func envOf(pairs ...string) Env {
	e := Env{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		e[Prefix+name] = value
	}
	return e
}

func mustLoadWorker(t *testing.T, e Env) Worker {
	t.Helper()
	w, err := LoadWorker(e)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error lacks %q: %v", part, err)
		}
	}
}

func TestDefaults(t *testing.T) {
	// Only the Env that is passed counts, and an empty value is no value.
	t.Setenv(Prefix+"CLUSTER_NAME", "from-the-process")
	e := envOf("LOG_FORMAT=json", "LEASE_TTL= ", "SHARDS=")
	host, _ := os.Hostname()
	client := Client{
		Common:      Common{RedisURL: "redis://127.0.0.1:6379", ClusterName: "shardkeel", LogFormat: "json"},
		PingTimeout: time.Second, UnhealthyReportInterval: time.Second, CallTimeout: 10 * time.Second,
		RefreshAssignmentsRetryInterval: 200 * time.Millisecond,
	}
	gateway := Gateway{
		Client: client, HTTPAddr: "127.0.0.1:8080", AdminAddr: "127.0.0.1:8081",
		DrainTimeout: 8 * time.Second, MaxBodyBytes: 1 << 20, MaxBodyDepth: 64, MaxStreams: 20000, MaxSockets: 20000, MaxInFlight: 2048,
	}
	worker := Worker{
		Client: client, LinkAddr: "127.0.0.1:0", NodeName: host, WorkerVersion: "0.0.0", Builtins: []string{"all"},
		HeartbeatInterval: 100 * time.Millisecond, LeaseTTL: 5 * time.Second, Durability: "auto",
		IdempotencyTTL: 24 * time.Hour, DeliveryRetryInterval: time.Second, MaxBacklog: 10000, FeedRetention: 256 << 20,
		MailboxSize: 1024, EntityMaxIdle: 2 * time.Minute,
		MaxStateBytes: 4 << 20, MaxKeptResultBytes: 32 << 20,
		EntityTerminationTimeout: 3 * time.Second, DrainTimeout: 8 * time.Second,
		DispatcherBudget: 8192, DispatcherWaiters: 4096,
		RebalanceInterval: time.Second, RebalanceRetryInterval: 500 * time.Millisecond,
		RebalanceRate: 0.1, RebalanceVersionWait: 5 * time.Minute,
		RebalanceBy: RebalanceByLoad, RebalanceLoadInterval: 5 * time.Second, RebalanceLoadFloor: 50,
		PersistRetryInterval: 200 * time.Millisecond, PersistRetryCount: 25,
	}
	if got, err := LoadGateway(e); err != nil || !reflect.DeepEqual(got, gateway) {
		t.Errorf("gateway = %+v, %v\nwant %+v", got, err, gateway)
	}
	if got := mustLoadWorker(t, e); !reflect.DeepEqual(got, worker) {
		t.Errorf("worker = %+v\nwant %+v", got, worker)
	}
	if got, err := LoadClient(nil); err != nil || got.LogFormat == "" || got.ClusterName != "shardkeel" {
		t.Errorf("client = %+v, %v", got, err)
	}
}

func TestForgivenSpellings(t *testing.T) {
	for _, c := range []struct {
		set, field string
		want       any
	}{
		{"LOG_LEVEL= Warning\r", "LogLevel", slog.LevelWarn},
		{"LOG_FORMAT=TEXT", "LogFormat", "text"},
		{"REDIS_URL=REDISS://u:P%23w@db:1/2\r", "RedisURL", "rediss://u:P%23w@db:1/2"},
		{"REDIS_URL=redis+sentinel://a:1,b:2/main", "RedisURL", "redis+sentinel://a:1,b:2/main"},
		{"CLUSTER_NAME=Prod.eu-1 ", "ClusterName", "Prod.eu-1"},
		{"LEASE_TTL=300MS", "LeaseTTL", 300 * time.Millisecond},
		{"REBALANCE_VERSION_WAIT=0s", "RebalanceVersionWait", time.Duration(0)},
		{"PERSIST_RETRY_COUNT=0", "PersistRetryCount", 0},
		{"SHARDS=16384", "Shards", 16384},
		{"SIMULATE_REMOTE=Yes", "SimulateRemote", true},
		{"MAX_STATE_BYTES=1.5 mib", "MaxStateBytes", Bytes(3 << 19)},
		{"MAX_STATE_BYTES=1MB", "MaxStateBytes", Bytes(1_000_000)},
		{"MAX_STATE_BYTES=4097", "MaxStateBytes", Bytes(4097)},
		{"MAX_ACTIVE_BYTES=8Gi", "MaxActiveBytes", Bytes(8 << 30)},
		{"ROLES=a, b,,a,", "Roles", []string{"a", "b"}},
		{"ROLES=None", "Roles", []string(nil)},
		{"BUILTINS=NONE", "Builtins", []string{"none"}},
		{"BUILTINS=Counter, document", "Builtins", []string{"counter", "document"}},
		{"WORKER_VERSION=v1.2.3-rc.1", "WorkerVersion", "1.2.3-rc.1"},
		{"ADMIN_ADDR=none", "AdminAddr", ""},
		{"ADVERTISE_ADDR=[fd00::1]:7", "AdvertiseAddr", "[fd00::1]:7"},
		{"ADVERTISE_ADDR=fd00::1", "AdvertiseAddr", "[fd00::1]:7070"},
		{"ADVERTISE_ADDR=worker-0.pool", "AdvertiseAddr", "worker-0.pool:7070"},
	} {
		t.Run(c.set, func(t *testing.T) {
			w := mustLoadWorker(t, envOf("LINK_ADDR=:7070", c.set))
			if got := reflect.ValueOf(w).FieldByName(c.field).Interface(); !reflect.DeepEqual(got, c.want) {
				t.Errorf("%s = %#v, want %#v", c.field, got, c.want)
			}
		})
	}
}

func TestBadValueIsNamedWithWhatIsAllowed(t *testing.T) {
	for set, allowed := range map[string]string{
		"LEASE_TTL=5":                  "with a unit from 3ms to 1h, such as 250ms",
		"CALL_TIMEOUT=-1s":             "from 1ms",
		"HEARTBEAT_INTERVAL=0":         "from 1ms",
		"LEASE_TTL=299ms":              "at least 300ms",
		"SHARDS=0":                     "from 1 to 16384",
		"SHARDS=16385":                 "from 1 to 16384",
		"MAILBOX_SIZE=many":            "whole number",
		"MAX_STATE_BYTES=33MiB":        "to 32MiB",
		"MAX_STATE_BYTES=1M":           "2MiB",
		"MAX_ACTIVE_BYTES=99999999TiB": "to 16TiB",
		"REBALANCE_RATE=NaN":           "above 0",
		"REBALANCE_RATE=10":            "at most 1",
		"SIMULATE_REMOTE=maybe":        "true or false",
		"LOG_LEVEL=loud":               "debug, info",
		"LOG_FORMAT=xml":               "text or json",
		"CLUSTER_NAME=a:b":             "letters",
		"CLUSTER_NAME={a}":             "letters",
		"CLUSTER_NAME=a*":              "letters",
		"LINK_ADDR=7070":               "host:port",
		"LINK_ADDR=:70700":             "host:port",
		"LINK_ADDR=10.0.0:1":           "host:port",
		"ADVERTISE_ADDR=0.0.0.0:7070":  "others can dial",
		"ADVERTISE_ADDR=7070":          "others can dial",
		"ADVERTISE_ADDR=host:0":        "others can dial",
		"ADVERTISE_ADDR=host":          "fixed port",
		"WORKER_VERSION=latest":        "semantic version",
		"ROLES=a b":                    call.NamePattern,
		"BUILTINS=countre":             "some of counter, document",
		"BUILTINS=all,counter":         "all, none, or",
		"NODE_NAME=" + longerThan(253): "253 bytes",
	} {
		t.Run(set, func(t *testing.T) {
			name, value, _ := strings.Cut(set, "=")
			_, err := LoadWorker(envOf(set))
			wantError(t, err, Prefix+name+`="`+value+`"`, allowed)
		})
	}
}

func longerThan(n int) string { return strings.Repeat("x", n+1) }

func TestEveryBadValueIsReportedAtOnce(t *testing.T) {
	_, err := LoadGateway(envOf("HTTP_ADDR=80", "MAX_BODY_DEPTH=0", "SHARDS=a worker's"))
	wantError(t, err, "HTTP_ADDR", "MAX_BODY_DEPTH")
	if strings.Contains(err.Error(), "SHARDS") {
		t.Errorf("a gateway checked a worker's setting: %v", err)
	}
}

func TestListenersNeedTheirOwnPorts(t *testing.T) {
	_, err := LoadGateway(envOf("HTTP_ADDR=:8081"))
	wantError(t, err, "ADMIN_ADDR", "another port than SHARDKEEL_HTTP_ADDR")
	_, err = LoadWorker(envOf("LINK_ADDR=a:1", "ADMIN_ADDR=a:1"))
	wantError(t, err, "another port than SHARDKEEL_LINK_ADDR")
	for _, e := range []Env{envOf("HTTP_ADDR=:0", "ADMIN_ADDR=:0"), envOf("HTTP_ADDR=10.0.0.1:8081")} {
		if _, err := LoadGateway(e); err != nil {
			t.Error(err)
		}
	}
}

func TestPayloadLimitsEndAtWhatTheLinkCarries(t *testing.T) {
	for size, ok := range map[Bytes]bool{call.MaxPayloadBytes: true, call.MaxPayloadBytes + 1: false} {
		_, errBody := LoadGateway(envOf("MAX_BODY_BYTES=" + size.String()))
		_, errState := LoadWorker(envOf("MAX_STATE_BYTES=" + size.String()))
		if (errBody == nil) != ok || (errState == nil) != ok {
			t.Errorf("%s: body %v, state %v", size, errBody, errState)
		}
	}
}

func fileWith(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSecretFromFile(t *testing.T) {
	const url = "redis://:hunter2@db:6379"
	good := "REDIS_URL_FILE=" + fileWith(t, url+"\r\n")
	if got := mustLoadWorker(t, envOf(good)).RedisURL; got != url {
		t.Errorf("RedisURL = %q", got)
	}
	for want, e := range map[string]Env{
		"both set":    envOf(good, "REDIS_URL=redis://other"),
		"absent":      envOf("REDIS_URL_FILE=" + filepath.Join(t.TempDir(), "absent")),
		"it is empty": envOf("REDIS_URL_FILE=" + fileWith(t, "\n")),
		"larger than": envOf("REDIS_URL_FILE=" + fileWith(t, longerThan(maxSecretBytes))),
	} {
		_, err := LoadClient(e)
		wantError(t, err, "SHARDKEEL_REDIS_URL_FILE", want)
	}
}

func TestErrorsHideSecrets(t *testing.T) {
	for _, set := range []string{
		"REDIS_URL=http://:hunter2@db",
		"REDIS_URL=hunter2@db:6379",
		"REDIS_URL=redis://:hunter2%zz@db",
		"REDIS_URL=redis://u:1#hunter2@db",
		"REDIS_URL=redis://u:1/hunter2@db",
		"REDIS_URL=redis://?password=hunter2",
		"REDIS_URL_FILE=redis://:hunter2@db",
		"REDIS_URL_FILE=" + fileWith(t, "hunter2"),
	} {
		_, err := LoadClient(envOf(set))
		wantError(t, err, "SHARDKEEL_REDIS_URL")
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error shows the secret: %v", err)
		}
	}
}
