// Package images makes the container images that tests run, without pulling any.
//
// A tag is a hash of the image's inputs, so test packages and later runs share
// images and never get a stale one. For that reason the images are kept. The Go
// image is the exception to both. They are all named shardkeel-test-*.
package images

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

const (
	// commandTimeout allows for compiling everything on a busy machine.
	commandTimeout = 10 * time.Minute
	certificates   = "/etc/ssl/certs/ca-certificates.crt"
)

// Set names one image of each kind.
type Set struct{ Gateway, Worker, CLI, Redis string }

var (
	engine = sync.OnceValue(func() error {
		_, err := output(nil, "docker", "version")
		return err
	})
	built = sync.OnceValues(build)
)

// Require skips the test, and says so, unless CI=true: tests in containers take
// minutes. With CI=true it fails the test if there is no Docker.
func Require(t testing.TB) {
	t.Helper()
	redistest.Heavy(t)
	requireDocker(t)
}

func requireDocker(t testing.TB) {
	t.Helper()
	if runtime.GOOS != "linux" {
		redistest.Missing(t, "the test images are made of this machine's programs, which takes Linux")
	}
	if err := engine(); err != nil {
		redistest.Missing(t, "no Docker engine answers")
	}
}

// Compose returns the command that starts this machine's Compose.
func Compose(t testing.TB) []string {
	t.Helper()
	if exec.Command("docker", "compose", "version").Run() == nil {
		return []string{"docker", "compose"}
	}
	if _, err := exec.LookPath("docker-compose"); err != nil {
		redistest.Missing(t, "there is neither docker compose nor docker-compose")
	}
	return []string{"docker-compose"}
}

// Build returns the project's images, made by Dockerfile.prebuilt from the
// working tree, and a Redis image made of this machine's redis-server. It ends
// the test with redistest.Missing where there is no Docker or no Redis.
func Build(t testing.TB) Set {
	t.Helper()
	requireDocker(t)
	redistest.Require(t)
	set, err := built()
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// Root returns the module's directory.
func Root() (string, error) {
	mod, err := output(nil, "go", "env", "GOMOD")
	return filepath.Dir(mod), err
}

func build() (set Set, err error) {
	root, err := Root()
	if err != nil {
		return set, err
	}
	dir, err := os.MkdirTemp("", "shardkeel-images-")
	if err != nil {
		return set, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if _, err := output([]string{"CGO_ENABLED=0"}, "go", "-C", root, "build", "-trimpath", "-buildvcs=false", "-tags=grpcnotrace", "-ldflags=-s -w",
		"-o", dir, "./cmd/gateway", "./cmd/worker", "./cmd/shardkeel", "./tests/images/redisentry"); err != nil {
		return set, err
	}
	dockerfile := filepath.Join(root, "Dockerfile.prebuilt")
	shared := []string{dockerfile}
	if pem, err := os.ReadFile(certificates); err == nil {
		if err := os.WriteFile(filepath.Join(dir, filepath.Base(certificates)), pem, 0o644); err != nil {
			return set, err
		}
		shared = append(shared, certificates)
	}
	for _, image := range []struct {
		tag             *string
		target, program string
	}{{&set.CLI, "cli", "shardkeel"}, {&set.Worker, "worker", "worker"}, {&set.Gateway, "gateway", "gateway"}} {
		*image.tag, err = ensure(image.target, "", append(shared, filepath.Join(dir, image.program)), func(tag string) error {
			_, err := output(nil, "docker", "build", "--force-rm", "-f", dockerfile, "--target", image.target, "-t", tag, dir)
			return err
		})
		if err != nil {
			return set, err
		}
	}
	set.Redis, err = redisImage(filepath.Join(dir, "redisentry"))
	return set, err
}

// ensure returns the tag for a recipe and the content of some files, and calls
// create unless the engine has that image already.
func ensure(name, recipe string, files []string, create func(tag string) error) (string, error) {
	hash := sha256.New()
	_, _ = io.WriteString(hash, recipe)
	for _, file := range files {
		f, err := os.Open(file)
		if err != nil {
			return "", err
		}
		_, err = io.Copy(hash, f)
		if err := errors.Join(err, f.Close()); err != nil {
			return "", err
		}
	}
	tag := fmt.Sprintf("shardkeel-test-%s:%x", name, hash.Sum(nil)[:8])
	if _, err := output(nil, "docker", "image", "inspect", tag); err == nil {
		return tag, nil
	}
	return tag, create(tag)
}

// output runs a command with more variables, and returns what it printed.
func output(env []string, name string, args ...string) (string, error) {
	return outputFrom(nil, env, name, args...)
}

func outputFrom(input io.Reader, env []string, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env, cmd.Stdin, cmd.Stderr = append(os.Environ(), env...), input, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
