package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

// service is a server under measurement.
type service struct{ name, url string }

// postgresPeer is a role of the peers' program.
type postgresPeer struct{ name, role string }

// startPostgresPeers starts a PostgreSQL of its own, and some peers on it. stop must follow, whatever the error.
func (r *rig) startPostgresPeers(ctx context.Context, wanted ...postgresPeer) (peers []service, stop func(), err error) {
	dir, err := os.MkdirTemp("", "shardkeel-bench-")
	if err != nil {
		return nil, func() {}, err
	}
	url, server, err := r.startPostgres(ctx, dir)
	stop = func() {
		if server != nil && server.Signal(os.Interrupt) == nil { // a kill would leave its shared memory
			<-server.Done()
		}
		_ = os.RemoveAll(dir)
	}
	if err == nil {
		err = r.buildPeers(ctx)
	}
	for _, p := range wanted {
		if err != nil {
			break
		}
		var match []string
		match, err = r.start(ctx, listening, proc.Spec{Name: p.name, Path: r.programs[peersModule], Args: []string{"-role", p.role, "-postgres", url}})
		if err == nil {
			peers = append(peers, service{p.name, "http://" + match[1]})
		}
	}
	return peers, stop, err
}

func (r *rig) startPostgres(ctx context.Context, dir string) (url string, server *proc.Process, _ error) {
	bin, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output()
	if err != nil {
		return "", nil, errors.New("pg_config is not on the PATH; on Debian, run: apt-get install postgresql")
	}
	command := func(name string, args ...string) []string {
		words := append([]string{filepath.Join(strings.TrimSpace(string(bin)), name), "-D", dir}, args...)
		if os.Geteuid() == 0 { // the server refuses to run as root
			return append([]string{"setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups"}, words...)
		}
		return words
	}
	if os.Geteuid() == 0 {
		if err := os.Chown(dir, 65534, 65534); err != nil {
			return "", nil, err
		}
	}
	words := command("initdb", "--auth", "trust", "--username", "bench", "--no-sync", "--no-locale")
	initdb := exec.CommandContext(ctx, words[0], words[1:]...)
	initdb.Dir = dir
	if out, err := initdb.CombinedOutput(); err != nil {
		return "", nil, fmt.Errorf("run initdb: %w\n%s", err, out)
	}
	addr, err := freeAddress()
	if err != nil {
		return "", nil, err
	}
	host, port, _ := net.SplitHostPort(addr)
	words = command("postgres", "-h", host, "-p", port, "-k", "", "-c", "synchronous_commit=off")
	if _, err := r.start(ctx, "ready to accept connections", proc.Spec{Name: "postgres", Path: words[0], Args: words[1:], Dir: dir}); err != nil {
		return "", nil, err
	}
	return "postgres://bench@" + addr + "/postgres?sslmode=disable&pool_max_conns=16", r.processes[len(r.processes)-1], nil
}
