package proc

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
)

// The import paths of the project's programs.
const (
	GatewayPackage = "github.com/shardkeel/shardkeel/cmd/gateway"
	WorkerPackage  = "github.com/shardkeel/shardkeel/cmd/worker"
	CLIPackage     = "github.com/shardkeel/shardkeel/cmd/shardkeel"
)

// Build compiles a main package into dir, and returns the program's path.
// Flags such as "-race" go to the go command. The working directory must be
// inside the module.
func Build(ctx context.Context, dir, pkg string, flags ...string) (string, error) {
	program, err := filepath.Abs(filepath.Join(dir, path.Base(pkg)))
	if err != nil {
		return "", err
	}
	if runtime.GOOS == "windows" {
		program += ".exe"
	}
	// Stamping the revision fails in a checkout that another user owns. Without
	// a debugger's tables the link is quicker, and stack traces are the same.
	args := append([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", program}, flags...)
	if out, err := exec.CommandContext(ctx, "go", append(args, pkg)...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return program, nil
}

// cleanEnv is this process's environment without the settings that would point
// a child at the developer's own cluster or collector.
func cleanEnv() []string {
	var env []string
	for _, entry := range os.Environ() {
		if !strings.HasPrefix(entry, "SHARDKEEL_") && !strings.HasPrefix(entry, "OTEL_") {
			env = append(env, entry)
		}
	}
	// A program built with -race otherwise sleeps for a second as it exits. The threshold
	// is the default one: with that of .ci/run, its resident size would level off later.
	return append(env, "GORACE="+os.Getenv("GORACE")+" atexit_sleep_ms=0 clear_shadow_mmap_threshold=65536")
}
