// Package proxies puts Debian's nginx and HAProxy, with the files in deploy/proxies, before real
// gateways, and Chromium before those. It runs only with CI=true.
package proxies

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/builtin"
	"github.com/shardkeel/shardkeel/client"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

func TestMain(m *testing.M) { harness.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// rig is a cluster with the built-in types and a room, whose command emit takes an event's name.
type rig struct {
	*harness.Cluster
	t *testing.T
	// dir has cert.pem, key.pem and both.pem, which https trusts.
	dir   string
	https *http.Client
}

func newRig(t *testing.T) *rig {
	redistest.Heavy(t)
	t.Parallel()
	redis := redistest.Start(t)
	r := &rig{Cluster: harness.New(t, redis), t: t, dir: t.TempDir()}
	r.makeCertificate()

	app := sk.NewApp(sk.Config{RedisURL: redis.URL, Shards: harness.QuickShards, Logger: slog.New(slog.DiscardHandler)})
	builtin.Register(app)
	room := sk.Entity[string, int]("room")
	events := map[string]*sk.EventType[int]{}
	for _, name := range []string{"said", "open", "error"} {
		events[name] = sk.Event[int](room, name)
	}
	sk.Command[string, sk.None](room, "emit", sk.Public).Handle(app, func(t *sk.Turn, n *int, name string) (sk.None, error) {
		*n++
		events[name].Emit(t, *n)
		return sk.None{}, nil
	})
	ended := make(chan error, 1)
	go func() { ended <- app.Run(t.Context()) }()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	if err := app.WaitUp(t.Context()); err != nil {
		t.Fatal(err)
	}
	return r
}

// makeCertificate borrows that of httptest, which is for 127.0.0.1.
func (r *rig) makeCertificate() {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	cert := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey))}))
	r.write("cert.pem", cert)
	r.write("key.pem", key)
	r.write("both.pem", cert+key)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	r.https = &http.Client{Timeout: harness.Patience, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
	r.t.Cleanup(r.https.CloseIdleConnections)
}

func (r *rig) write(name, text string) string {
	path := filepath.Join(r.dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		r.t.Fatal(err)
	}
	return path
}

// A front is a proxy before one gateway, which it reaches by two relays that stand for two gateways.
type front struct {
	url     string
	api     *client.ClientWithResponses
	gateway *harness.Gateway
	relays  [2]*redistest.Proxy
}

var proxies = []string{"nginx", "haproxy"}

// front starts a proxy with its file, changed as a user would have to, and then by the edits: old and new texts in turn.
func (r *rig) front(proxy string, edits ...string) *front {
	f := &front{gateway: r.Gateway("SHARDKEEL_CORS_ORIGINS=*", "SHARDKEEL_AUTH=none")}
	harness.Eventually(r.t, "the gateway", f.gateway.Ready)
	for i := range f.relays {
		f.relays[i] = redistest.NewTCPProxy(r.t, strings.TrimPrefix(f.gateway.URL, "http://"))
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	addr := listener.Addr().String()
	_ = listener.Close()
	own := strings.NewReplacer(append(edits, "127.0.0.1:8080", f.relays[0].Addr, "127.0.0.1:8082", f.relays[1].Addr,
		"/etc/shardkeel", r.dir, "listen 443", "listen "+addr, "bind :443", "bind "+addr, "abns@shardkeel", "abns@"+rand.Text())...)

	spec := proc.Spec{Name: proxy, Path: proxy}
	if proxy == "nginx" {
		var temporary string
		for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
			temporary += fmt.Sprintf("%s_temp_path %s; ", kind, filepath.Join(r.dir, kind))
		}
		spec.Args = []string{"-e", "stderr", "-c", r.write("nginx.conf", fmt.Sprintf(
			"daemon off; master_process off; pid %s/pid; events {} http { access_log off; %s\n%s }",
			r.dir, temporary, own.Replace(string(must(os.ReadFile("../../deploy/proxies/nginx.conf"))))))}
	} else {
		spec.Args = []string{"-db", "-f", r.write("haproxy.cfg", own.Replace(string(must(os.ReadFile("../../deploy/proxies/haproxy.cfg")))))}
	}
	process := harness.Start(r.t, spec)
	f.url = "https://" + addr
	f.api = must(client.NewClientWithResponses(f.url, client.WithHTTPClient(r.https), client.WithRetries(0)))
	harness.Eventually(r.t, proxy, func(ctx context.Context) error {
		resp, err := f.api.GetEntityWithResponse(ctx, "counter", "none", nil)
		if err == nil && (resp.ApplicationProblemJSON404 == nil || resp.ApplicationProblemJSON404.Code != "not_found") {
			err = errors.New(resp.Status())
		}
		return err
	})
	if said := process.Output(); strings.Contains(said, "parsing [") || strings.Contains(said, "[emerg]") {
		r.t.Errorf("%s complains of its file: %s", proxy, said)
	}
	return f
}

func eachProxy(t *testing.T, test func(t *testing.T, r *rig, f *front)) {
	redistest.Heavy(t)
	t.Parallel()
	for _, proxy := range proxies {
		t.Run(proxy, func(t *testing.T) {
			r := newRig(t)
			test(t, r, r.front(proxy))
		})
	}
}

func header(name, value string) client.RequestEditorFn {
	return func(_ context.Context, req *http.Request) error {
		req.Header.Set(name, value)
		return nil
	}
}
