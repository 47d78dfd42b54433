//go:build linux

package docs

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

// patience covers a "go run" with a cold cache.
const patience = 2 * time.Minute

// shell is a new user's terminals, on ports that are free.
type shell struct {
	t       *testing.T
	dir     string
	env     []string
	changes map[string]string // what is run in place of what the docs write
	jobs    []*exec.Cmd
	answers int // how many were compared with the docs
}

func newShell(t *testing.T, dir string) *shell {
	t.Helper()
	s := &shell{t: t, dir: dir, changes: map[string]string{}}
	for _, port := range []string{":6379", ":8080", ":8081", ":8090", ":8091"} {
		l := listenApart(t)
		defer l.Close()
		s.changes[port] = ":" + strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
	}
	bin := t.TempDir()
	s.env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "SHARDKEEL_") || strings.HasPrefix(entry, "OTEL_")
	})
	s.env = append(s.env, "GOBIN="+bin, "PATH="+bin+":"+os.Getenv("PATH"), "TMPDIR="+t.TempDir(), "GOPROXY=off", "GOWORK=off",
		"CGO_ENABLED=0") // as the other tests build, so the dependencies are compiled once
	s.useDocker()
	t.Cleanup(s.stop)
	return s
}

// listenApart takes a port that will still be free minutes after it is closed: the
// system hands out higher ones to connections, and so does redistest to servers.
func listenApart(t *testing.T) (l net.Listener) {
	t.Helper()
	var err error
	for port := 19000; port < 20000; port++ {
		if l, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			return l
		}
	}
	t.Fatalf("find a free port: %v", err)
	return nil
}

func (s *shell) port(written string) string { return s.changes[written][1:] }

func (s *shell) change(text string) string {
	var pairs []string
	for written, run := range s.changes {
		pairs = append(pairs, written, run)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// run takes one line. It leaves running one that ends in "&" or "# keeps
// running", and repeats one that ends in "# {…}" until it prints that.
func (s *shell) run(line string) {
	s.t.Helper()
	command, comment, _ := strings.Cut(strings.TrimSpace(line), " # ")
	command = strings.TrimSpace(command)
	s.t.Log(command)
	switch dir, cd := strings.CutPrefix(command, "cd "); {
	case cd:
		s.dir = filepath.Join(s.dir, dir)
	case strings.HasPrefix(command, "export "):
		s.env = append(s.env, s.change(strings.TrimPrefix(command, "export ")))
	case strings.HasSuffix(command, "&") || strings.HasPrefix(comment, "keeps running"):
		s.start(strings.TrimSuffix(command, "&"))
	case strings.HasPrefix(comment, "{"):
		want := comment[:strings.LastIndex(comment, "}")+1]
		s.await(command, func(ctx context.Context) error {
			out, err := s.command(ctx, command).Output()
			if err == nil && strings.TrimSpace(string(out)) != want {
				return fmt.Errorf("it printed %q, want %s", out, want)
			}
			return err
		})
		s.answers++
	default:
		if out, err := s.command(s.t.Context(), command).CombinedOutput(); err != nil {
			s.t.Fatalf("%s: %v\n%s", command, err, out)
		}
	}
}

// command moves the ports of a line: those that it names, and those that its
// programs have by default.
func (s *shell) command(ctx context.Context, line string) *exec.Cmd {
	defaults := []string{"SHARDKEEL_URL=http://127.0.0.1:8080", "SHARDKEEL_ADMIN_URL=http://127.0.0.1:8081"}
	words := strings.Fields(line)
	dev := slices.Contains(words, "dev")
	if !dev { // which starts a store of its own
		defaults = append(defaults, "SHARDKEEL_REDIS_URL=redis://127.0.0.1:6379")
	}
	if dev || slices.Contains(words, "gateway") {
		defaults = append(defaults, "SHARDKEEL_HTTP_ADDR=127.0.0.1:8080", "SHARDKEEL_ADMIN_ADDR=127.0.0.1:8081")
	}
	line = strings.Replace(s.change(line), "redis-server ", "redis-server --port "+s.port(":6379")+" ", 1)
	cmd := exec.CommandContext(ctx, "bash", "-c", line)
	cmd.Dir, cmd.Env = s.dir, slices.Clone(s.env)
	for _, entry := range defaults {
		cmd.Env = append(cmd.Env, s.change(entry))
	}
	return cmd
}

func (s *shell) start(line string) {
	s.t.Helper()
	log, err := os.CreateTemp(s.t.TempDir(), "")
	must(s.t, err)
	defer log.Close()
	// The job is a process group of its own, to which its shell passes on one SIGTERM.
	cmd := s.command(context.Background(), `trap 'trap "" TERM; kill 0; wait' TERM; `+line+" & wait")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Stdout, cmd.Stderr = log, log
	must(s.t, cmd.Start())
	s.jobs = append(s.jobs, cmd)
	output := func() string {
		text, _ := os.ReadFile(log.Name())
		return string(text)
	}
	s.t.Cleanup(func() {
		if s.t.Failed() {
			s.t.Logf("%s printed:\n%s", line, output())
		}
	})
	if strings.Contains(line, "shardkeel dev") {
		s.await("dev to be ready", func(context.Context) error {
			if !strings.Contains(output(), "Shardkeel is ready") {
				return fmt.Errorf("it printed %q", output())
			}
			return nil
		})
	}
}

// stop ends the jobs, the latest first, so that Redis outlasts its users.
func (s *shell) stop() {
	for _, job := range slices.Backward(s.jobs) {
		kill := func() { _ = syscall.Kill(-job.Process.Pid, syscall.SIGKILL) }
		late := time.AfterFunc(patience, kill)
		_ = job.Process.Signal(syscall.SIGTERM)
		_ = job.Wait()
		late.Stop()
		kill() // "go run" does not wait for its program
	}
	s.jobs = nil
}

func (s *shell) await(what string, check func(context.Context) error) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	if err := proc.Until(ctx, func() error { return check(ctx) }); err != nil {
		s.t.Fatalf("%s: %v", what, err)
	}
}
