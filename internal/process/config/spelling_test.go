package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestEverySettingForgivesItsSurroundings(t *testing.T) {
	for _, f := range append(fields(Gateway{}), fields(Worker{})...) {
		for _, value := range []string{"5s", "2MiB", "7", "0.5", "true", "warn", "json", "none", "1.2.3", "127.0.0.1:9", "redis://h"} {
			want, err := f.read(Env{f.name: value})
			if err != nil {
				continue
			}
			spellings := []string{" " + value + "\t", value + "\r", "\u00a0" + value + " \r\n"}
			if !f.secret {
				spellings = append(spellings, `"`+value+"\"\r", "'"+value+"'")
			}
			for _, spelling := range spellings {
				if got, err := f.read(Env{f.name: spelling}); err != nil || got != want {
					t.Errorf("%s=%q gave %q, %v; want %q", f.name, spelling, got, err, want)
				}
			}
		}
	}
}

func TestSettingsAsEnvFilesHoldThem(t *testing.T) {
	want := mustLoadWorker(t, envOf("REDIS_URL=redis://h", "LEASE_TTL=90s", "WORKER_VERSION=1.2.3"))
	got := mustLoadWorker(t, envOf(`REDIS_URL="redis://h"`, "LEASE_TTL=1 M 30 s", "WORKER_VERSION=V1.2.3", `SHARDS=""`))
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for _, value := range []string{"0", "30", "1m30", "1 5s", `"5s`, "5s # short"} {
		_, err := LoadWorker(envOf("REBALANCE_VERSION_WAIT=" + value))
		wantError(t, err, "REBALANCE_VERSION_WAIT", "with a unit", "such as 250ms")
	}

	t.Setenv("\ufeff"+Prefix+"CLUSTER_NAME", "first-line")
	t.Setenv(Prefix+"LEASE_TTL ", " 7s")
	if w := mustLoadWorker(t, Environ()); w.ClusterName != "first-line" || w.LeaseTTL != 7*time.Second {
		t.Errorf("got the cluster %q and the lease %s", w.ClusterName, w.LeaseTTL)
	}
}

func TestSecretFilesAsWindowsSavesThem(t *testing.T) {
	const line = "redis://h\r\n"
	for _, content := range []string{"\ufeff" + line, "\xff\xfe" + strings.Join(strings.Split(line, ""), "\x00") + "\x00"} {
		path := filepath.Join(t.TempDir(), "url")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := mustLoadWorker(t, envOf(`REDIS_URL_FILE="`+path+`"`)).RedisURL; got != "redis://h" {
			t.Errorf("%q gave %q", content, got)
		}
	}
}

func TestSecretFileInUTF16NeedsAMark(t *testing.T) {
	_, err := LoadRemote(envOf("REMOTE_SECRET_FILE=" + fileWith(t, strings.Repeat("a\x00", minSecretBytes))))
	wantError(t, err, "REMOTE_SECRET_FILE", "NUL at byte 1", "byte-order mark")
}
