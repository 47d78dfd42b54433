package tls

import (
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

func TestDoctorUsesTheLinksSettings(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	id := newCA(t).issue(t, "anything")
	c := harness.New(t, redistest.Start(t), harness.Quick()...)
	c.Worker(id.on("LINK")...).UID()
	for want, env := range map[string][]string{
		"connected in":      id.on("LINK"),
		"it has TLS":        nil,
		"unknown authority": newCA(t).issue(t, "anything").on("LINK"),
	} {
		spec := c.Spec("doctor", proc.CLIPackage, env...)
		spec.Args = []string{"doctor", "--timeout=20s"}
		p := harness.Start(t, spec)
		if code := p.Wait(); (code == 0) != (want == "connected in") || !strings.Contains(p.Output(), want) {
			t.Errorf("doctor exited with %d, and should have said %q:\n%s", code, want, p.Output())
		}
	}
}

func TestDoctorDialsEachWorkerAsItsRecordSays(t *testing.T) {
	t.Parallel()
	c := harness.New(t, redistest.Start(t), harness.Quick()...)
	c.Worker(everywhere).UID()
	c.Worker().UID()
	spec := c.Spec("doctor", proc.CLIPackage)
	spec.Args = []string{"doctor", "--timeout=20s"}
	p := harness.Start(t, spec)
	if p.Wait(); strings.Count(p.Output(), "connected in") != 2 {
		t.Errorf("doctor did not reach both workers:\n%s", p.Output())
	}
}
