package console

import (
	"fmt"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/pgtest"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestConsumers(t *testing.T) {
	b, server := newBrowser(t), pgtest.Real(t)
	c := harness.New(t, redistest.Start(t), harness.Quick()...).Up(1, 1)
	g := c.Gateways[0]
	press := func(verb string) {
		t.Helper()
		b.typeIn(fmt.Sprintf(`[data-key="%s postgres"]`, verb), enter)
		b.accept(verb)
	}
	b.open(g.AdminURL + "/#consumers")
	b.sees("#consumers", "No worker has declared")

	// The error names the database, which does not exist yet.
	mirror := c.Worker("SHARDKEEL_BUILTINS=none", "SHARDKEEL_POSTGRES_URL="+server.URL("admin", "<img>"), "SHARDKEEL_POSTGRES_TYPES=counter,document")
	b.sees("#consumers .bad", "failing")
	b.await(`text('#consumers').includes('"<img>" does not exist') && count('main img') === 0`)
	b.photograph("consumers-failing")
	if _, err := pgtest.Query(t.Context(), server.URL("admin", "postgres"), `CREATE DATABASE "<img>"`); err != nil {
		t.Fatal(err)
	}
	b.sees("#consumers .good", "live")
	press("Pause")
	b.sees("#consumers .warn", "paused")
	press("Restart")
	b.sees("#consumers", "0 of 24")
	press("Resume")
	b.sees("#consumers", "24 of 24")
	b.photograph("consumers")
	mirror.Term()
	press("Delete")
	b.sees("#consumers", "No worker has declared")
}
