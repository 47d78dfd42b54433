package link

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/certs"
)

func (w *worker) become(uid, secret string, mode Mode) *worker {
	w.Admit(Incarnation{UID: uid, Secret: secret, Mode: mode, Target: w})
	return w
}

func TestEachMemberIsDialledInItsOwnMode(t *testing.T) {
	p := newPool(t, patience)
	p.Keep(secret, map[string]Endpoint{
		"w":     {startWorker(t).become("w", secret, Derived).addr, Derived},
		"local": {startWorker(t).become("local", secret, Plain).addr, Plain},
	})
	eventually(t, func() bool { return p.Usable("w") && p.Usable("local") })
	equal(t, ask(t, p, envelope("echo", "1")), echoed("1"))
}

func TestTheRightPassIsNotEnoughWithoutTheKey(t *testing.T) {
	w := startWorker(t).become("w", secret, Derived)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if Probe(ctx, plain.To(Plain), secret, "w", w.addr) == nil {
		t.Error("plain text was admitted")
	}
	config := func(c *tls.Config, err error) *tls.Config {
		equal(t, err, nil)
		c.VerifyConnection = nil // it is the worker that must refuse
		return c
	}
	old, bare := config(certs.DerivedClient(secret, "w")), config(certs.DerivedClient(secret, "w"))
	old.MinVersion, old.MaxVersion, bare.Certificates = tls.VersionTLS12, tls.VersionTLS12, nil
	for name, c := range map[string]*tls.Config{
		"the right key":         config(certs.DerivedClient(secret, "w")),
		"another cluster's key": config(certs.DerivedClient("another", "w")),
		"another member's key":  config(certs.DerivedClient(secret, "dead")),
		"the worker's own key":  config(certs.DerivedServer(secret, "w")),
		"no certificate":        bare,
		"TLS 1.2":               old,
	} {
		conn, err := tls.Dial("tcp", w.addr, c)
		if err == nil {
			_, err = conn.Read(make([]byte, 1)) // an HTTP/2 server speaks first
			_ = conn.Close()
		}
		if (err == nil) != (name == "the right key") {
			t.Errorf("with %s: %v", name, err)
		}
	}
}

func TestAPeerThatHasNotProvedItselfIsSentNothing(t *testing.T) {
	for _, mode := range []Mode{Derived, Files} {
		config, err := certs.DerivedServer("another", "w")
		equal(t, err, nil)
		config.ClientAuth, config.VerifyConnection = tls.NoClientCert, nil
		l, heard := tls.NewListener(listen(t), config), make(chan int, 1)
		go func() {
			defer func() { _ = l.Close() }()
			if conn, err := l.Accept(); err == nil {
				n, _ := io.ReadFull(conn, make([]byte, 1))
				_ = conn.Close()
				heard <- n
			}
		}()
		err = Probe(t.Context(), plain.To(mode), secret, "w", l.Addr().String())
		equal(t, err != nil && errors.Is(err, ErrMismatch) == (mode == Files), true)
		equal(t, receive(t, heard), 0)
	}
}

func TestWhoeverTakesAMembersAddressShowsThatItIsGone(t *testing.T) {
	for name, c := range map[string]struct {
		was         Mode
		uid, secret string
		is          Mode
	}{
		"its next incarnation":  {Derived, "next", secret, Derived},
		"one with a new secret": {Derived, "next", "new", Derived},
		"a plain worker":        {Derived, "next", secret, Plain},
		"a worker with TLS":     {Plain, "next", secret, Derived},
		"nobody yet":            {was: Derived},
	} {
		t.Run(name, func(t *testing.T) {
			w, p := startWorker(t).become("w", secret, c.was), newPool(t, patience)
			p.Keep(secret, map[string]Endpoint{"w": {w.addr, c.was}})
			eventually(t, func() bool { return p.Usable("w") })
			w.Dismiss(t.Context())
			if c.uid != "" {
				w.become(c.uid, c.secret, c.is)
			}
			// A new pool, so that only the successor's answer counts.
			late := newPool(t, patience)
			late.Keep(secret, map[string]Endpoint{"w": {w.addr, c.was}})
			eventually(t, func() bool { return late.Gone("w", time.Hour) })
			if c.uid != "" {
				p.Keep(c.secret, map[string]Endpoint{c.uid: {w.addr, c.is}})
				eventually(t, func() bool { return p.Usable(c.uid) })
			}
		})
	}
}

func TestAPoolFollowsAChangeOfSecret(t *testing.T) {
	p, members := newPool(t, patience), map[string]Endpoint{"w": {startWorker(t).become("w", "new", Derived).addr, Derived}}
	p.Keep(secret, members)
	p.Keep("new", members)
	eventually(t, func() bool { return p.Usable("w") })
}

func TestDerivedKeysHeedNoClock(t *testing.T) {
	server, err := certs.DerivedServer(secret, "w")
	equal(t, err, nil)
	client, err := certs.DerivedClient(secret, "w")
	equal(t, err, nil)
	server.Time = func() time.Time { return time.Time{} }
	client.Time = func() time.Time { return time.Now().AddDate(9000, 0, 0) }
	near, far := net.Pipe()
	defer func() { _ = near.Close() }()
	accepted := make(chan error, 1)
	go func() { accepted <- tls.Server(far, server).Handshake() }()
	equal(t, tls.Client(near, client).Handshake(), nil)
	equal(t, receive(t, accepted), nil)
}
