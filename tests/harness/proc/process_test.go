//go:build unix

package proc

import (
	"context"
	"errors"
	"strings"
	"testing"
)

func shell(t *testing.T, script string, env ...string) *Process {
	t.Helper()
	p, err := Start(Spec{Name: "sh", Path: "/bin/sh", Args: []string{"-c", script}, Env: env})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	return p
}

func TestOnlyGivenSettingsReachTheChild(t *testing.T) {
	t.Setenv("SHARDKEEL_CLUSTER_NAME", "inherited")
	t.Setenv("OTEL_SERVICE_NAME", "inherited")
	p := shell(t, `echo "{\"msg\":\"env\",\"saw\":\"$SHARDKEEL_CLUSTER_NAME$OTEL_SERVICE_NAME$SHARDKEEL_SHARDS\"}"`, "SHARDKEEL_SHARDS=7")
	if r, err := p.AwaitRecord(t.Context(), "env"); err != nil || r.Text("saw") != "7" {
		t.Fatalf("got %v, %v", r, err)
	}
}

func TestAwaitRecordReportsAnEarlyExit(t *testing.T) {
	_, err := shell(t, "echo no good >&2; exit 3").AwaitRecord(t.Context(), "listening")
	if err == nil || !strings.Contains(err.Error(), "exited with 3") || !strings.Contains(err.Error(), "no good") {
		t.Fatalf("got %v", err)
	}
}

func TestRaceReportOutlivesTrimming(t *testing.T) {
	p := &Process{log: &log{}}
	_, _ = p.log.Write([]byte(raceStart + "\nWrite at 0x1\n==================\n"))
	_, _ = p.log.Write(make([]byte, maxOutput))
	if got := p.Race(); got != raceStart+"\nWrite at 0x1" || len(p.Output()) > maxOutput {
		t.Fatalf("got the report %q and %d bytes of output", got, len(p.Output()))
	}
}

func TestUntilSaysHowFarItsLastCheckCame(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	refused, slow, checks := errors.New("307 are left"), errors.New("1 is left"), 0
	err := Until(ctx, func() error {
		if checks++; checks == 1 {
			return refused
		}
		cancel()
		return slow
	})
	if !errors.Is(err, refused) || !errors.Is(err, slow) {
		t.Errorf("it says %q, want what both checks said", err)
	}
}
