package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

const (
	referencePackage = "github.com/shardkeel/shardkeel/bench/reference"
	startTimeout     = 30 * time.Second
	listening        = `listening on (\S+)\n`
)

// rig is a Redis, the programs started on it, and a folder for their files.
type rig struct {
	dir       string
	redisURL  string
	redisSpec proc.Spec
	redis     *proc.Process
	processes []*proc.Process
	// programs holds the paths of what is built, by package.
	programs map[string]string
	// builder, if set, is the rig that builds and keeps them instead.
	builder *rig
}

// newRig first looks for redis-server and the other tools that the caller needs.
func newRig(ctx context.Context, tools ...string) (*rig, error) {
	for _, tool := range append(tools, "redis-server") {
		if _, err := exec.LookPath(tool); err != nil {
			return nil, fmt.Errorf("%s is not on the PATH; on Debian, run: apt-get install %[1]s", tool)
		}
	}
	dir, err := os.MkdirTemp("", "shardkeel-bench-")
	if err != nil {
		return nil, err
	}
	r := &rig{dir: dir}
	if err := r.startRedis(ctx); err != nil {
		return nil, r.close(err)
	}
	return r, nil
}

// close removes everything. To a failure it adds the processes' last output.
func (r *rig) close(failure error) error {
	for _, p := range slices.Backward(r.processes) {
		// One that ended well, or that a scenario killed, explains nothing.
		if failure != nil && (!p.Exited() || p.ExitCode() > 0) {
			failure = fmt.Errorf("%w\n\nthe output of %s ends:\n%s", failure, p.Name, p.Tail(5))
		}
		p.Kill()
	}
	return errors.Join(failure, os.RemoveAll(r.dir))
}

// freeAddress is for a server that cannot pick its own port.
func freeAddress() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}

func (r *rig) startRedis(ctx context.Context) error {
	addr, err := freeAddress()
	if err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(addr)
	r.redisURL = "redis://" + addr
	r.redisSpec = proc.Spec{
		Name: "redis-server", Path: "redis-server", Dir: r.dir,
		Args: []string{"--bind", host, "--port", port, "--save", "", "--appendonly", "yes", "--appendfsync", "everysec"},
	}
	return r.launchRedis(ctx)
}

// launchRedis starts Redis on the rig's port, with whatever data it left before.
func (r *rig) launchRedis(ctx context.Context) error {
	if _, err := r.start(ctx, `Ready to accept connections`, r.redisSpec); err != nil {
		return err
	}
	r.redis = r.processes[len(r.processes)-1]
	return nil
}

// startReference returns the reference's URL.
func (r *rig) startReference(ctx context.Context) (string, error) {
	spec, err := r.build(ctx, "the reference", referencePackage)
	if err != nil {
		return "", err
	}
	spec.Args = []string{"-redis", r.redisURL}
	match, err := r.start(ctx, listening, spec)
	if err != nil {
		return "", err
	}
	return "http://" + match[1], nil
}

// startCluster starts a gateway and a worker at their default settings, and
// returns the gateway's URL once the worker owns every shard.
func (r *rig) startCluster(ctx context.Context) (string, error) {
	return r.startClusterOf(ctx, proc.WorkerPackage, 1, nil)
}

// startClusterOf gives env to every program, and waits for even shares.
func (r *rig) startClusterOf(ctx context.Context, workerPackage string, workers int, env []string) (string, error) {
	gatewaySpec, err := r.build(ctx, "the gateway", proc.GatewayPackage)
	if err != nil {
		return "", err
	}
	workerSpec, err := r.build(ctx, "the worker", workerPackage)
	if err != nil {
		return "", err
	}
	gatewaySpec.Env, workerSpec.Env = append(gatewaySpec.Env, env...), append(workerSpec.Env, env...)
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	gateway, err := proc.StartGateway(ctx, gatewaySpec)
	if err != nil {
		return "", err
	}
	r.processes = append(r.processes, gateway.Process)
	uids := make([]string, workers)
	for i := range uids {
		worker, err := proc.StartWorker(ctx, workerSpec)
		if err != nil {
			return "", err
		}
		r.processes = append(r.processes, worker.Process)
		if uids[i], err = worker.UID(ctx); err != nil {
			return "", err
		}
	}
	return gateway.URL, proc.Until(ctx, func() error { return gateway.Balanced(ctx, uids...) })
}

// build compiles a package, unless that is done already.
func (r *rig) build(ctx context.Context, name, pkg string) (proc.Spec, error) {
	b := cmp.Or(r.builder, r)
	if b.programs[pkg] == "" {
		progress("building %s", name)
		path, err := proc.Build(ctx, b.dir, pkg)
		if err != nil {
			return proc.Spec{}, err
		}
		if b.programs == nil {
			b.programs = map[string]string{}
		}
		b.programs[pkg] = path
	}
	return proc.Spec{Name: name, Path: b.programs[pkg], Env: []string{"SHARDKEEL_REDIS_URL=" + r.redisURL}}, nil
}

// start waits until the process's output matches ready, and returns the submatches.
func (r *rig) start(ctx context.Context, ready string, spec proc.Spec) (match []string, err error) {
	p, err := proc.Start(spec)
	if err != nil {
		return nil, err
	}
	r.processes = append(r.processes, p)
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	pattern := regexp.MustCompile(ready)
	err = proc.Until(ctx, func() error {
		if match = pattern.FindStringSubmatch(p.Output()); match == nil && !p.Exited() {
			return fmt.Errorf("%s is not ready", p.Name)
		}
		return nil
	})
	if err == nil && match == nil {
		err = fmt.Errorf("%s exited with %d", p.Name, p.ExitCode())
	}
	return match, err
}
