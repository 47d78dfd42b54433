package link

import (
	"context"
	"log/slog"
	"net"
	"reflect"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	patience = 20 * time.Second
	secret   = "the cluster's"
)

var plain = Security{Log: slog.New(slog.DiscardHandler)}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// worker is a Server for the UID "w". It echoes every call but those of the
// method "hold", which the test answers.
type worker struct {
	*Server
	addr string
	stop func()
	held chan heldCall
}

type heldCall struct {
	env   *call.Envelope
	reply func(call.Reply)
}

func (w *worker) Serve(env *call.Envelope, reply func(call.Reply)) {
	if env.Method == "hold" {
		w.held <- heldCall{env, reply}
		return
	}
	reply(call.Reply{Body: env.Input})
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	equal(t, err, nil)
	return l
}

func startWorker(t *testing.T) *worker {
	l := listen(t)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	w := &worker{NewServer(), l.Addr().String(), func() { cancel(); <-done }, make(chan heldCall, 16)}
	w.Admit(Incarnation{UID: "w", Secret: secret, Target: w})
	go func() {
		defer close(done)
		if err := (&TCP{Security: plain, Listener: l}).Serve(ctx, w.Server); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(w.stop)
	return w
}

func newPool(t *testing.T, pingTimeout time.Duration) *Pool {
	p := NewPool(PoolOptions{&TCP{Security: plain}, PingEvery, pingTimeout, plain.Log})
	t.Cleanup(p.Close)
	return p
}

func connect(t *testing.T, addr string, pingTimeout time.Duration) *Pool {
	t.Helper()
	p := newPool(t, pingTimeout)
	connected := p.Connected()
	p.Keep(secret, map[string]Endpoint{"w": {Address: addr}})
	receive(t, connected)
	return p
}

func envelope(method, input string) *call.Envelope {
	return &call.Envelope{Request: call.Request{Method: method, Input: []byte(input), Deadline: time.Now().Add(patience)}}
}

type result struct {
	reply call.Reply
	err   error
}

func echoed(body string) result { return result{reply: call.Reply{Body: []byte(body)}} }

func start(ctx context.Context, p *Pool, env *call.Envelope) <-chan result {
	done := make(chan result, 1)
	go func() {
		reply, err := p.Call(ctx, "w", env, time.Time{})
		done <- result{reply, err}
	}()
	return done
}

func ask(t *testing.T, p *Pool, env *call.Envelope) result {
	t.Helper()
	return receive(t, start(t.Context(), p, env))
}

func receive[T any](t *testing.T, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return v
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the condition never held")
		}
	}
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}
