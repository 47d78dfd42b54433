package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

const (
	peersModule = "github.com/shardkeel/shardkeel/bench/peers"
	// programsVariable is set only inside the namespace, to a rig's programs as JSON.
	programsVariable = "BENCH_PROGRAMS"
)

// buildAndIsolate builds first, because no module can be fetched in the namespace.
func buildAndIsolate(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "shardkeel-bench-")
	if err != nil {
		return err
	}
	r := &rig{dir: dir}
	defer func() { err = r.close(err) }()
	for _, p := range [][2]string{{"the gateway", proc.GatewayPackage}, {"the worker", proc.WorkerPackage}, {"the reference", referencePackage}} {
		if _, err := r.build(ctx, p[0], p[1]); err != nil {
			return err
		}
	}
	if err := r.buildPeers(ctx); err != nil {
		return err
	}
	programs, err := json.Marshal(r.programs)
	if err != nil {
		return err
	}
	return rerunIsolated(ctx, programsVariable+"="+string(programs))
}

// buildPeers follows some other build.
func (r *rig) buildPeers(ctx context.Context) error {
	progress("building the peers")
	module, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return fmt.Errorf("find the checkout: %w", err)
	}
	r.programs[peersModule] = filepath.Join(r.dir, "peers")
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", r.programs[peersModule], ".")
	build.Dir = filepath.Join(filepath.Dir(strings.TrimSpace(string(module))), "bench", "peers")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the peers: %w\n%s", err, out)
	}
	return nil
}

// enterNamespace returns the programs that buildAndIsolate built.
func enterNamespace() (programs map[string]string, err error) {
	if err := json.Unmarshal([]byte(os.Getenv(programsVariable)), &programs); err != nil || programs[peersModule] == "" {
		return nil, errors.New("unset " + programsVariable + ", which is for the benchmark's own use")
	}
	if err := raiseLoopback(); err != nil {
		return nil, fmt.Errorf("bring loopback up: %w", err)
	}
	return programs, nil
}

func (r *rig) startPeers(ctx context.Context) ([]*target, error) {
	start := func(role, ready string) ([]string, error) {
		return r.start(ctx, ready, proc.Spec{Name: role, Path: r.programs[peersModule], Args: []string{"-role", role, "-redis", r.redisURL}})
	}
	if _, err := start("actor-member", `member up`); err != nil {
		return nil, err
	}
	front, err := start("actor-front", listening)
	if err != nil {
		return nil, err
	}
	watch, err := start("watch", listening)
	if err != nil {
		return nil, err
	}
	return []*target{
		{name: "Proto.Actor", url: "http://" + front[1]},
		// On one id, a write can lose its race for seconds on end.
		{name: "`WATCH`/`MULTI`", url: "http://" + watch[1], timeout: 20 * time.Second},
	}, nil
}
