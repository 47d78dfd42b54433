package tls

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/builtin"
	"github.com/shardkeel/shardkeel/internal/process/certs"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/link"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const (
	cannotCall = "cannot call a worker whose link TLS does not match"
	refused    = "refused a caller whose link TLS does not match"
)

func TestLink(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	ca := newCA(t)
	id := ca.issue(t, "anything")
	c := harness.New(t, redistest.Start(t), harness.Quick()...)
	g, a, b := c.Gateway(id.on("LINK")...), c.Worker(id.on("LINK")...), c.Worker(id.on("LINK")...)
	c.Settle()
	for _, w := range c.Workers {
		for _, entity := range g.IDsOn(w, "counter") {
			g.Command("counter", entity, "add", `{"by":1}`).Want(t, http.StatusOK)
		}
	}

	client, err := sk.Connect(t.Context(), sk.Config{RedisURL: c.Redis.URL, LinkTLSCertFile: id.certFile, LinkTLSKeyFile: id.keyFile, LinkTLSCAFile: ca.certFile})
	must(t, err)
	_, err = builtin.CounterAdd.Call(t.Context(), client, "go", builtin.AddInput{})
	must(t, errors.Join(err, client.Close()))

	plain := c.Worker()
	for p, want := range map[*harness.Process]string{plain.Process: "it has TLS", a.Process: "it has no TLS"} {
		for _, msg := range []string{cannotCall, refused} {
			if got := p.AwaitRecord(msg).Text("error"); !strings.Contains(got, want) {
				t.Errorf("%s logged %q with the cause %q, want %q", p.Name, msg, got, want)
			}
		}
	}
	harness.Eventually(t, "the plain worker to be found unreachable", func(ctx context.Context) error {
		members, err := g.Members(ctx)
		for _, m := range members {
			if m.UID == plain.UID() && !m.Reachable {
				return nil
			}
		}
		return errors.Join(err, errors.New("it is not"))
	})
	g.AwaitOwned(a, b)
	if n := len(a.Records(cannotCall)) + len(a.Records(refused)); n != 2 {
		t.Errorf("the mismatch was logged %d times, want once for each direction", n)
	}
}

type echo struct{}

func (echo) Serve(env *call.Envelope, reply func(call.Reply)) { reply(call.Reply{Body: env.Input}) }

func security(t *testing.T, id *identity, ca, name string) link.Security {
	s := link.Security{Log: slog.New(slog.DiscardHandler)}
	if id != nil {
		var err error
		// Not Mutual, so that a certificate that would stop the start reaches the other end.
		s.TLS, err = certs.Open(certs.Files{Cert: id.certFile, Key: id.keyFile, CA: ca, Name: name}, s.Log)
		must(t, err)
	}
	return s
}

// dial serves a member "w", and returns a pool that keeps a link to it.
func dial(t *testing.T, worker, caller link.Security) *link.Pool {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server, done := link.NewServer(), make(chan error)
	mode := link.Plain
	if worker.TLS != nil {
		mode = link.Files
	}
	server.Admit(link.Incarnation{UID: "w", Secret: "secret", Mode: mode, Target: echo{}})
	go func() { done <- (&link.TCP{Security: worker, Listener: l}).Serve(t.Context(), server) }()
	pool := link.NewPool(link.PoolOptions{Network: &link.TCP{Security: caller}, PingEvery: link.PingEvery, PingTimeout: 300 * time.Millisecond, Log: caller.Log})
	pool.Keep("secret", map[string]link.Endpoint{"w": {Address: l.Addr().String(), Mode: mode}})
	t.Cleanup(func() {
		pool.Close()
		must(t, <-done)
	})
	return pool
}

func TestAMismatchIsRefusedAndIsNoSignOfDeath(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	ca, foreign := newCA(t), newCA(t)
	ours, unnamed, stranger := ca.issue(t, "ours"), ca.issue(t, "theirs"), foreign.issue(t, "ours")
	good, plain := security(t, ours, ca.certFile, "ours"), security(t, nil, "", "")
	fitting := dial(t, good, good)
	pools := map[string]*link.Pool{
		"a plain caller":           dial(t, good, plain),
		"a plain worker":           dial(t, plain, good),
		"a caller of another CA":   dial(t, good, security(t, stranger, ca.certFile, "")),
		"a worker of another CA":   dial(t, security(t, stranger, ca.certFile, ""), good),
		"a caller of another name": dial(t, good, security(t, unnamed, ca.certFile, "")),
		"a worker of another name": dial(t, security(t, unnamed, ca.certFile, ""), good),
	}
	noCert, err := certs.Open(certs.Files{CA: ca.certFile}, good.Log)
	must(t, err)
	pools["a caller with no certificate"] = dial(t, good, link.Security{TLS: noCert, Log: good.Log})

	// The files are read again only after a second, and so after many dials.
	renewed := newCA(t).issue(t, "ours")
	mended := dial(t, good, security(t, renewed, renewed.ca.certFile, ""))
	renewed.become(t, ours)
	harness.Eventually(t, "the links that fit", func(context.Context) error {
		var accusing []error
		for name, p := range pools {
			if p.Usable("w") || p.Gone("w", time.Hour) {
				t.Fatalf("with %s, the worker is usable (%t) or looks dead", name, p.Usable("w"))
			}
			if slices.Contains(p.Failing(), "w") {
				accusing = append(accusing, errors.New(name+" leads to a report, though it fits no member"))
			}
		}
		if !fitting.Usable("w") || !mended.Usable("w") {
			return errors.New("not yet usable")
		}
		return errors.Join(accusing...)
	})
}
