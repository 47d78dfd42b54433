// Package compose tests the files in the directory of that name.
package compose

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/tests/harness/proc"
	"github.com/shardkeel/shardkeel/tests/images"
)

const (
	composeDir     = "../../compose"
	patience       = 90 * time.Second
	commandTimeout = 10 * time.Minute
)

// stack is one Compose project of its own.
type stack struct {
	t       *testing.T
	project string
	program []string
	env     []string
}

// newStack starts nothing. When the test ends it takes the project down, and
// fails the test if anything of it is left.
func newStack(t *testing.T, env ...string) *stack {
	t.Helper()
	images.Require(t)
	s := &stack{t: t, project: "shardkeel-test-" + strings.ToLower(rand.Text()[:8]), program: images.Compose(t)}
	// The developer's own variables must not reach the file.
	for _, entry := range os.Environ() {
		if strings.HasPrefix(entry, "DOCKER_") || strings.HasPrefix(entry, "PATH=") || strings.HasPrefix(entry, "HOME=") {
			s.env = append(s.env, entry)
		}
	}
	// With port 0 the engine picks a free one.
	s.env = append(s.env, "GATEWAY_1_PORT=0", "GATEWAY_1_ADMIN_PORT=0", "GATEWAY_2_PORT=0", "GATEWAY_2_ADMIN_PORT=0")
	s.env = append(s.env, env...)
	t.Cleanup(func() {
		if t.Failed() {
			logs, _ := s.try(s.command("logs", "--no-color", "--tail=40")...)
			t.Log(logs)
		}
		s.compose("down", "--volumes")
		for _, list := range [][]string{{"ps", "-a"}, {"network", "ls"}, {"volume", "ls"}} {
			if left := s.docker(append(list, "-q", "--filter", s.label())...); left != "" {
				t.Errorf("docker %v still lists %s", list, left)
			}
		}
	})
	return s
}

func prebuilt(t *testing.T) []string {
	t.Helper()
	images.Require(t)
	set := images.Build(t)
	return []string{"GATEWAY_IMAGE=" + set.Gateway, "WORKER_IMAGE=" + set.Worker, "REDIS_IMAGE=" + set.Redis}
}

func (s *stack) label() string { return "label=com.docker.compose.project=" + s.project }

func (s *stack) command(args ...string) []string {
	return slices.Concat(s.program, []string{"-p", s.project, "-f", "compose.yaml"}, args)
}

func (s *stack) compose(args ...string) string {
	s.t.Helper()
	return s.must(s.command(args...)...)
}

func (s *stack) docker(args ...string) string {
	s.t.Helper()
	return s.must(append([]string{"docker"}, args...)...)
}

func (s *stack) must(command ...string) string {
	s.t.Helper()
	out, err := s.try(command...)
	if err != nil {
		s.t.Fatal(err)
	}
	return out
}

func (s *stack) try(command ...string) (string, error) {
	// Not the test's context, which has ended by the time of the clean-up.
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = composeDir, s.env, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

// containers returns the ids of the project's containers, running or not.
func (s *stack) containers(filters ...string) []string {
	s.t.Helper()
	args := []string{"ps", "-aq", "--filter", s.label()}
	for _, filter := range filters {
		args = append(args, "--filter", filter)
	}
	return strings.Fields(s.docker(args...))
}

func service(name string) string { return "label=com.docker.compose.service=" + name }

// up starts the stack, and waits until every container passes its health check.
func (s *stack) up(workers int, args ...string) {
	s.t.Helper()
	s.compose(append([]string{"up", "-d", "--no-build"}, args...)...)
	want := workers + 3 // two gateways and Redis
	s.await("every container to be healthy", func(context.Context) error {
		if all, healthy := len(s.containers()), len(s.containers("health=healthy")); all != want || healthy != want {
			return fmt.Errorf("%d of %d are, want %d", healthy, all, want)
		}
		return nil
	})
}

// url returns where a gateway's port is published, which must be on loopback alone.
func (s *stack) url(gateway, port string) string {
	s.t.Helper()
	addr := s.docker("port", s.containers(service(gateway))[0], port)
	if !strings.HasPrefix(addr, "127.0.0.1:") || strings.Contains(addr, "\n") {
		s.t.Fatalf("port %s of %s is published on %q", port, gateway, addr)
	}
	return "http://" + addr
}

func (s *stack) await(what string, check func(context.Context) error) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	if err := proc.Until(ctx, func() error { return check(ctx) }); err != nil {
		s.t.Fatalf("waiting for %s: %v", what, err)
	}
}
