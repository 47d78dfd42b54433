package tls

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strings"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/builtin"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

// Redis is on loopback, so that is what such a worker advertises.
const everywhere = "SHARDKEEL_LINK_ADDR=0.0.0.0:0"

// speaksTLS13 reports whether the worker's link answers a stranger's handshake.
func speaksTLS13(t *testing.T, w *harness.Worker) bool {
	_, port, err := net.SplitHostPort(w.LinkAddr)
	must(t, err)
	conn, err := tls.Dial("tcp", "127.0.0.1:"+port, &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS13})
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	if _, err := conn.Read(make([]byte, 1)); err == nil {
		t.Errorf("%s admits a caller with no certificate", w.Name)
	}
	return true
}

func TestALinkBeyondLoopbackHasTLSByDefault(t *testing.T) {
	t.Parallel()
	// With this lease, only a refused dial can end a member in the test's time.
	c := harness.New(t, redistest.Start(t), harness.Quick("SHARDKEEL_LEASE_TTL=1h")...)
	g, wide, local := c.Gateway(), c.Worker(everywhere), c.Worker()
	c.Settle()
	if !speaksTLS13(t, wide) || speaksTLS13(t, local) {
		t.Error("want TLS on the worker beyond loopback, and only there")
	}
	client, err := sk.Connect(t.Context(), sk.Config{RedisURL: c.Redis.URL})
	must(t, err)
	for _, w := range c.Workers {
		for _, id := range g.IDsOn(w, "counter") {
			g.Command("counter", id, "add", `{"by":1}`).Want(t, http.StatusOK)
			_, err := builtin.CounterAdd.Call(t.Context(), client, builtin.CounterID(id), builtin.AddInput{})
			must(t, err)
		}
	}
	must(t, client.Close())

	wide.Kill()
	successor := c.Worker("SHARDKEEL_LINK_ADDR=" + wide.LinkAddr)
	g.AwaitBalanced(local, successor)

	// The secret goes with the data, and the first worker to join again makes another.
	local.Kill()
	g.AwaitOwned(successor)
	c.Redis.MustDo("FLUSHALL")
	harness.Eventually(t, "a call under the new secret", func(context.Context) error {
		if r := g.Command("counter", "later", "add", `{"by":1}`); r.Status != http.StatusOK {
			return errors.New(r.String())
		}
		return nil
	})
	if n := len(g.Records(cannotCall)) + len(successor.Records(refused)); n > 0 {
		t.Errorf("%d warnings of a mismatch, where there is none", n)
	}
}

func TestFilesReplaceTheDerivedCertificates(t *testing.T) {
	t.Parallel()
	files := newCA(t).issue(t, "anything").on("LINK")
	c := harness.New(t, redistest.Start(t), harness.Quick(everywhere)...)
	with, without := c.Worker(files...), c.Worker()
	for w, want := range map[*harness.Worker]string{with: "it has no TLS files", without: "it has TLS files"} {
		for _, msg := range []string{cannotCall, refused} {
			if got := w.AwaitRecord(msg).Text("error"); !strings.HasPrefix(got, want) {
				t.Errorf("%s logged %q with the cause %q, want %q", w.Name, msg, got, want)
			}
		}
	}
}
