package main

import (
	"context"

	"github.com/shardkeel/shardkeel/internal/testing/pgtest"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

// service is a server under measurement.
type service struct{ name, url string }

// postgresPeer is a role of the peers' program.
type postgresPeer struct{ name, role string }

// startPostgresPeers starts a PostgreSQL of its own, and some peers on it. stop must follow, whatever the error.
func (r *rig) startPostgresPeers(ctx context.Context, wanted ...postgresPeer) (peers []service, stop func(), err error) {
	server, err := pgtest.New(ctx, "synchronous_commit=off")
	if err != nil {
		return nil, func() {}, err
	}
	url, stop := server.URL("admin", "postgres")+"&pool_max_conns=16", server.Close
	err = r.buildPeers(ctx)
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
