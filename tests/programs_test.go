package tests

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

func gatewaySpec(c *harness.Cluster, env ...string) proc.Spec {
	return c.Spec("gateway", proc.GatewayPackage, env...).AsGateway()
}

func workerSpec(c *harness.Cluster, env ...string) proc.Spec {
	return c.Spec("worker", proc.WorkerPackage, env...).AsWorker()
}

// wantRefusedStart runs a program that must fail, and returns its output.
func wantRefusedStart(t *testing.T, spec proc.Spec) string {
	t.Helper()
	p := harness.Start(t, spec)
	if code := p.Wait(); code <= 0 || strings.Contains(p.Output(), "goroutine ") {
		t.Fatalf("%s exited with %d, want a refusal", p.Name, code)
	}
	// Logs are full of numbers, so only the parting message counts.
	var message strings.Builder
	for line := range strings.Lines(p.Output()) {
		if !strings.HasPrefix(line, "{") {
			message.WriteString(line)
		}
	}
	return message.String()
}

func TestHelpAndVersion(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for _, tc := range []struct {
		spec     proc.Spec
		settings []config.Setting
	}{
		{gatewaySpec(c), config.Settings(config.Gateway{})},
		{workerSpec(c), config.Settings(config.Worker{})},
		{c.Spec("shardkeel", proc.CLIPackage), config.Settings(config.CLI{})},
	} {
		t.Run(tc.spec.Name, func(t *testing.T) {
			run := func(flag string) string {
				tc.spec.Args = []string{flag}
				p := harness.Start(t, tc.spec)
				if code := p.Wait(); code != 0 {
					t.Fatalf("%s exited with %d", flag, code)
				}
				return p.Output()
			}
			help := run("--help")
			for _, s := range tc.settings {
				wantMentions(t, help, s.Name, s.Default)
			}
			if got := run("--version"); !regexp.MustCompile(`^` + tc.spec.Name + ` .*\d+\.\d+\.\d+`).MatchString(got) {
				t.Errorf("--version printed %q", got)
			}
			tc.spec.Args = []string{"--no-such-flag"}
			wantMentions(t, wantRefusedStart(t, tc.spec), "--no-such-flag")
		})
	}
}

func TestBadSettings(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for _, spec := range []func(*harness.Cluster, ...string) proc.Spec{gatewaySpec, workerSpec} {
		wantMentions(t, wantRefusedStart(t, spec(c, "SHARDKEEL_CALL_TIMEOUT=soon")), "SHARDKEEL_CALL_TIMEOUT", "soon", "duration")

		secret := harness.Start(t, spec(c, "SHARDKEEL_REDIS_URL=reddis://user:hunter2@"+c.Redis.Addr))
		if code := secret.Wait(); code <= 0 || strings.Contains(secret.Output(), "hunter2") {
			t.Errorf("%s exited with %d, want a refusal that hides the password", secret.Name, code)
		}
		wantMentions(t, secret.Output(), "SHARDKEEL_REDIS_URL", "redis://")
	}

	const misspelt = "SHARDKEEL_CALL_TIMOUT=1s"
	for _, p := range []*harness.Process{c.Gateway(misspelt).Process, c.Worker(misspelt).Process} {
		wantMentions(t, p.Output(), "SHARDKEEL_CALL_TIMOUT", "SHARDKEEL_CALL_TIMEOUT")
	}
}

func TestAnotherShardCountIsRefused(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "SHARDKEEL_SHARDS=13").Up(1, 1)
	g := c.Gateways[0]
	add(g, "a").WantBody(t, value(1))
	wantMentions(t, wantRefusedStart(t, workerSpec(c, "SHARDKEEL_SHARDS=29")), "13", "29")

	// The count belongs to the data, so it holds with no worker left.
	c.Workers[0].Term()
	wantMentions(t, wantRefusedStart(t, workerSpec(c, "SHARDKEEL_SHARDS=29")), "13", "29")

	c.Worker("SHARDKEEL_SHARDS=")
	c.Settle()
	add(g, "a").WantBody(t, value(2))
}

func TestANewerStoredFormatIsRefused(t *testing.T) {
	t.Parallel()
	const view = "shardkeel:{control}:view"
	c := newCluster(t).Up(1, 1)
	add(c.Gateways[0], "a").WantBody(t, value(1))
	c.KillAll()
	if format := c.Redis.MustDo("HGET", view, "format"); format != "2" {
		t.Fatalf("the stored format is %v, want 2", format)
	}

	c.Redis.MustDo("HSET", view, "format", 77)
	for _, spec := range []proc.Spec{gatewaySpec(c), workerSpec(c)} {
		wantMentions(t, wantRefusedStart(t, spec), "format", "77")
	}
	if format := c.Redis.MustDo("HGET", view, "format"); format != "77" {
		t.Errorf("a refused program set the format to %v", format)
	}
}

func TestSIGTERMFinishesCallsAndExitsZero(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"gateway", "worker"} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			c, proxy := behindProxy(t)
			c.Up(1, 1)
			g, w := c.Gateways[0], c.Workers[0]
			p, admin := g.Process, g.Admin
			if program == "worker" {
				p, admin = w.Process, w.Admin
			}
			commit := proxy.Inject(redistest.Rule{Match: commitOf("a"), Action: redistest.HoldReply})
			answer := background(t, func() *harness.Response { return add(g, "a") })
			commit.Wait()

			beginDrain(t, p, admin)
			commit.Release()
			answer().WantBody(t, value(1))
			if code := p.Wait(); code != 0 {
				t.Errorf("%s exited with %d", p.Name, code)
			}
		})
	}
}

func TestASecondSignalExitsAtOnce(t *testing.T) {
	t.Parallel()
	c, proxy := behindProxy(t)
	// Left alone, this gateway would wait for the call longer than the test does.
	g := c.Gateway("SHARDKEEL_DRAIN_TIMEOUT=10m", "SHARDKEEL_CALL_TIMEOUT=10m")
	c.Up(0, 1)
	commit := proxy.Inject(redistest.Rule{Match: commitOf("a"), Action: redistest.HoldRequest})
	answer := background(t, func() *harness.Response { return add(g, "a") })
	commit.Wait()

	beginDrain(t, g.Process, g.Admin)
	g.Term()
	if r := answer(); r.Status == http.StatusOK || r.Took >= harness.Patience {
		t.Errorf("got %v after %s, want the call cut off", r, r.Took)
	}
}

func beginDrain(t *testing.T, p *harness.Process, admin proc.Admin) {
	t.Helper()
	if err := p.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	harness.Eventually(t, p.Name+" to drain", func(ctx context.Context) error {
		if admin.Ready(ctx) == nil {
			return errors.New("it is still ready")
		}
		return nil
	})
}

func TestAWorkerJoinsAndLeavesWithNoFailedCall(t *testing.T) {
	t.Parallel()
	c := newCluster(t).Up(1, 1)
	g := c.Gateways[0]
	l := newLedger(t)
	stop := l.load(8, numberedIDs(40), g)
	l.awaitMore(100)
	c.Up(0, 1)
	l.awaitMore(100)
	if code := c.Workers[0].Term(); code != 0 {
		t.Errorf("the worker exited with %d", code)
	}
	l.awaitMore(100)
	stop()
	l.wantNoFailure()
	l.check(g)
}
