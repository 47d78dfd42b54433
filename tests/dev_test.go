//go:build unix

package tests

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/apitest"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

// devCluster is a running "shardkeel dev", known only by what it printed.
type devCluster struct {
	*harness.Process
	*harness.Client
	proc.Admin
	t    *testing.T
	dir  string
	join string
}

func devSpec(t *testing.T, dir string, env ...string) proc.Spec {
	return proc.Spec{
		Name: "shardkeel dev", Path: harness.Build(t, proc.CLIPackage), Args: []string{"dev"}, Dir: dir, Env: env,
	}.AsGateway()
}

func startDev(t *testing.T, dir string, env ...string) *devCluster {
	t.Helper()
	return awaitDev(t, dir, harness.Start(t, devSpec(t, dir, env...)))
}

func awaitDev(t *testing.T, dir string, p *harness.Process) *devCluster {
	t.Helper()
	// Its redis-server must be gone before the folder is removed.
	t.Cleanup(func() { p.Term() })
	banner := regexp.MustCompile(`(?s)API +(\S+)\s+Admin +(\S+).*joins with:\s+([^\n]+)\n`)
	var printed []string
	harness.Eventually(t, "the banner", func(context.Context) error {
		if printed = banner.FindStringSubmatch(p.Output()); printed == nil && !p.Exited() {
			return errors.New("not printed yet")
		}
		return nil
	})
	if printed == nil {
		t.Fatalf("dev exited with %d", p.ExitCode())
	}
	return &devCluster{
		Process: p, t: t, dir: dir, join: printed[3],
		Client: harness.NewClient(t, printed[1], apitest.Public), Admin: proc.Admin{AdminURL: printed[2]},
	}
}

func (d *devCluster) wantAdd(want int) {
	d.t.Helper()
	d.Command("counter", "a", "add", `{"by":2}`).WantBody(d.t, value(want))
}

// interrupt demands a quiet exit. Workers that lost their store before they had
// drained would complain.
func (d *devCluster) interrupt() {
	d.t.Helper()
	before := len(d.Output())
	if err := d.Signal(os.Interrupt); err != nil {
		d.t.Fatal(err)
	}
	if code := d.Wait(); code != 0 || strings.Contains(d.Output()[before:], `"level"`) {
		d.t.Fatalf("dev exited with %d after:\n%s", code, d.Output()[before:])
	}
}

func (d *devCluster) redisLog() string {
	d.t.Helper()
	log, err := os.ReadFile(filepath.Join(d.dir, ".shardkeel", "redis.log"))
	if err != nil {
		d.t.Fatal(err)
	}
	return string(log)
}

func (d *devCluster) redisPid() int {
	d.t.Helper()
	digits, _, _ := strings.Cut(d.redisLog(), ":")
	pid, err := strconv.Atoi(digits)
	if err != nil || pid <= 1 {
		d.t.Fatalf("redis-server's log begins with %q, not its process id", digits)
	}
	return pid
}

func wantEmptyDir(t *testing.T, dir string) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("the folder holds %v, %v", entries, err)
	}
}

func TestDevKeepsDataAcrossARestart(t *testing.T) {
	t.Parallel()
	redistest.Require(t)
	dir := t.TempDir()
	first := startDev(t, dir)
	wantMentions(t, first.Output(), "./.shardkeel/", `curl -d '{"by":2}' `+first.URL+"/v1/entities/counter/a/add")
	// Every worker's routees are listed by the time of the banner.
	if r := first.Do("POST", "/v1/services/echo/say?strategy=broadcast", ""); r.Body != `{"delivered":12,"failed":0}` {
		t.Errorf("got %v, want three pools of four", r)
	}
	first.wantAdd(2)
	wantMentions(t, wantRefusedStart(t, devSpec(t, dir)), "already running", ".shardkeel")
	first.wantAdd(4)

	// A terminal sends Ctrl-C to a whole process group.
	redis := first.redisPid()
	if group, err := syscall.Getpgid(redis); err != nil || group != redis {
		t.Errorf("redis-server (%d) is in the process group %d, not its own: %v", redis, group, err)
	}
	first.interrupt()
	if err := syscall.Kill(redis, 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("redis-server was left behind: %v", err)
	}

	wantMentions(t, wantRefusedStart(t, devSpec(t, dir, "PATH="+t.TempDir())), "only redis-server can read")
	second := startDev(t, dir)
	second.wantAdd(6)
	if second.join != first.join {
		t.Errorf("workers joined with %s, and now with %s", first.join, second.join)
	}
}

func TestDevTakesRedisAlongWhenKilled(t *testing.T) {
	t.Parallel()
	redistest.Require(t)
	dir := t.TempDir()
	d := startDev(t, dir)
	d.wantAdd(2)
	d.Kill()
	harness.Eventually(t, "redis-server to exit", func(context.Context) error {
		if log := d.redisLog(); !strings.Contains(log, "ready to exit") {
			return fmt.Errorf("its log is:\n%s", log)
		}
		return nil
	})
	startDev(t, dir).wantAdd(4)
}

func TestDevEndsWhenItsRedisDoes(t *testing.T) {
	t.Parallel()
	redistest.Require(t)
	d := startDev(t, t.TempDir(), "SHARDKEEL_DRAIN_TIMEOUT=200ms")
	if err := syscall.Kill(d.redisPid(), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	if code := d.Wait(); code != 1 {
		t.Errorf("dev exited with %d", code)
	}
	wantMentions(t, d.Output(), "redis-server stopped", "redis.log")
}

func TestDevWithoutRedisServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// The last three could not hold for three workers at once.
	env := harness.Quick("PATH="+t.TempDir(), "SHARDKEEL_CLUSTER_NAME=mine", "SHARDKEEL_SHRADS=1",
		"SHARDKEEL_LINK_ADDR=127.0.0.1:7070", "SHARDKEEL_ADVERTISE_ADDR=127.0.0.1:7070", "SHARDKEEL_NODE_NAME=box")
	d := startDev(t, dir, env...)
	wantMentions(t, d.Output(), "embedded")
	if warnings := d.Records("ignoring an unknown setting"); len(warnings) != 1 {
		t.Errorf("got the warnings %v, want one", warnings)
	}
	if s, err := d.Singleton(t.Context(), "sequence"); err != nil || s.Owner == "" {
		t.Errorf("dev is ready, and the sequence is %+v, %v", s, err)
	}
	d.SingletonCommand("sequence", "next", "").WantBody(t, value(1))
	d.wantAdd(2)
	d.Command("document", "a", "put", `[1]`).WantBody(t, `[1]`)

	own := harness.Start(t, proc.Spec{
		Name: "own worker", Path: harness.Build(t, proc.WorkerPackage),
		Env: append(strings.Fields(d.join), "SHARDKEEL_NODE_NAME=own"),
	}.AsWorker())
	harness.Eventually(t, "four workers with shards", func(ctx context.Context) error {
		members, err := d.Members(ctx)
		var names []string
		for _, m := range members {
			if m.Shards > 0 {
				names = append(names, m.Name)
			}
		}
		if slices.Sort(names); !slices.Equal(names, []string{"box-1", "box-2", "box-3", "own"}) {
			return errors.Join(err, fmt.Errorf("the members are %+v", members))
		}
		return nil
	})
	d.wantAdd(4)
	own.Term()
	d.interrupt()
}

func TestDevWithoutRedisServerSurvivesSIGKILL(t *testing.T) {
	t.Parallel()
	dir, env := t.TempDir(), harness.Quick("PATH="+t.TempDir())
	first := startDev(t, dir, env...)
	wantMentions(t, wantRefusedStart(t, devSpec(t, dir, env...)), "already running")
	first.wantAdd(2)
	first.wantAdd(4)
	first.Kill()

	second := startDev(t, dir, env...)
	second.wantAdd(6)
	second.Kill()
	// The data stays in use when redis-server comes onto the PATH.
	startDev(t, dir, harness.Quick()...).wantAdd(8)
}

func TestDevOnTheUsersRedis(t *testing.T) {
	t.Parallel()
	redis, dir := redistest.Start(t), t.TempDir()
	proxy := redistest.NewProxy(t, redis.Addr)
	proxy.Refuse()
	p := harness.Start(t, devSpec(t, dir, harness.Via(proxy), "SHARDKEEL_LOG_LEVEL=info"))
	listening := p.AwaitRecord("gateway listening")
	admin := proc.Admin{AdminURL: "http://" + listening.Text("admin")}
	if admin.Ready(t.Context()) == nil {
		t.Fatal("ready without a store")
	}

	proxy.Heal()
	harness.Eventually(t, "/readyz", admin.Ready)
	client := harness.NewClient(t, "http://"+listening.Text("http"), apitest.Public)
	client.Command("counter", "a", "add", "").WantBody(t, value(1))

	if join := awaitDev(t, dir, p).join; strings.Contains(join, proxy.Addr) {
		t.Errorf("a URL that may hold a password was printed: %s", join)
	}
	if code := p.Term(); code != 0 {
		t.Errorf("dev exited with %d", code)
	}
	if len(storedEntities(t, redis)) != 1 {
		t.Error("the counter is not in the user's Redis")
	}
	wantEmptyDir(t, dir)
}

func TestDevRefusesToStart(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = taken.Close() }()
	addr := taken.Addr().String()
	for setting, words := range map[string][]string{
		"SHARDKEEL_HTTP_ADDR=" + addr:  {"SHARDKEEL_HTTP_ADDR", addr, "another address"},
		"SHARDKEEL_ADMIN_ADDR=" + addr: {"SHARDKEEL_ADMIN_ADDR", addr, "another address"},
		"SHARDKEEL_LEASE_TTL=soon":     {"SHARDKEEL_LEASE_TTL", "soon"},
		"SHARDKEEL_BUILTINS=countr":    {"SHARDKEEL_BUILTINS", "counter"},
	} {
		wantMentions(t, wantRefusedStart(t, devSpec(t, t.TempDir(), setting)), words...)
	}
}
