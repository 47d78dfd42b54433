package link

import (
	"bytes"
	"context"
	"strconv"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/link/linkpb"
)

func TestEveryFieldTravels(t *testing.T) {
	t.Parallel()
	w := startWorker(t)
	p := connect(t, w.addr, patience)
	state, _ := trace.ParseTraceState("a=b")
	env := envelope("hold", "in")
	env.Prefix, env.Epoch, env.ID, env.Kind, env.FromURL, env.External = "p", 7, "é/1", call.View, true, true
	env.IfMatch, env.IfNoneMatch = call.Condition{"\xff", "a"}, call.Condition{"*"}
	env.Baggage = "a=b"
	env.Trace = trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: 1, TraceState: state, Remote: true,
	})
	for _, reply := range []call.Reply{
		{Body: []byte("out"), Version: "v", NotModified: true},
		{Err: &call.Error{Status: 409, Code: "\xff", Detail: "\xfe", Resend: true, Key: call.KeyRefused}},
	} {
		done := start(t.Context(), p, env)
		h := receive(t, w.held)
		got := *h.env
		equal(t, got.Deadline.Sub(env.Deadline).Abs() < patience/2, true)
		got.Deadline = env.Deadline
		equal(t, &got, env)
		h.reply(reply)
		equal(t, receive(t, done), result{reply: reply})
	}
}

func TestEachCallGetsItsOwnReply(t *testing.T) {
	t.Parallel()
	p := connect(t, startWorker(t).addr, patience)
	var calls []<-chan result
	for i := range 3 * frameCalls {
		calls = append(calls, start(t.Context(), p, envelope("echo", strconv.Itoa(i))))
	}
	for i, done := range calls {
		equal(t, receive(t, done), echoed(strconv.Itoa(i)))
	}
}

func TestLargestPayloadTravels(t *testing.T) {
	t.Parallel()
	env := envelope("echo", "")
	env.Input = make([]byte, call.MaxPayloadBytes)
	r := ask(t, connect(t, startWorker(t).addr, patience), env)
	equal(t, r.err, nil)
	equal(t, bytes.Equal(r.reply.Body, env.Input), true)
}

func TestBadCallSparesTheOthers(t *testing.T) {
	t.Parallel()
	w := startWorker(t)
	p := connect(t, w.addr, patience)
	bystander := start(t.Context(), p, envelope("hold", ""))
	h := receive(t, w.held)
	huge := make([]byte, maxFrame+1)
	for code, request := range map[string]call.Request{
		call.CodeInvalidID:      {ID: "\xff"},
		call.CodeInvalidRequest: {Method: "\xff"},
		call.CodeTooLarge:       {Input: huge},
	} {
		equal(t, ask(t, p, &call.Envelope{Request: request}).reply.Code(), code)
	}
	done := start(t.Context(), p, envelope("hold", ""))
	receive(t, w.held).reply(call.Reply{Body: huge})
	equal(t, receive(t, done).reply.Code(), call.CodeOutcomeUnknown)

	h.reply(call.Reply{})
	equal(t, receive(t, bystander), result{})
}

func TestSentCallWithNoReplyIsLost(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*worker, *Pool, context.CancelFunc){
		"given up": func(_ *worker, _ *Pool, cancel context.CancelFunc) { cancel() },
		"stopped":  func(w *worker, _ *Pool, _ context.CancelFunc) { w.stop() },
		"dropped":  func(_ *worker, p *Pool, _ context.CancelFunc) { p.Keep(secret, nil) },
		"cut": func(w *worker, _ *Pool, _ context.CancelFunc) {
			ctx, cancel := context.WithCancel(t.Context())
			cancel()
			w.Dismiss(ctx)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := startWorker(t)
			p := connect(t, w.addr, patience)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			done := start(ctx, p, envelope("hold", ""))
			h := receive(t, w.held)
			end(w, p, cancel)
			equal(t, receive(t, done).err, ErrLost)
			h.reply(call.Reply{})
			equal(t, receive(t, start(ctx, p, envelope("echo", ""))).err, ErrNotSent)
		})
	}
}

func TestGoodbyeAnswersStartedCallsAndDeniesTheRest(t *testing.T) {
	t.Parallel()
	w := startWorker(t)
	p := connect(t, w.addr, patience)
	started := start(t.Context(), p, envelope("hold", ""))
	h := receive(t, w.held)
	w.mu.Lock()
	for s := range w.sessions {
		s.dismiss()
	}
	w.mu.Unlock()
	late := start(t.Context(), p, envelope("hold", ""))
	c := p.peer("w").usable.Load()
	eventually(t, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.waiting) == 2 && len(c.queue) == 0
	})
	h.reply(call.Reply{Body: []byte("done")})
	w.Dismiss(t.Context())
	equal(t, receive(t, started), echoed("done"))
	equal(t, receive(t, late).err, ErrNotSent)
	equal(t, len(w.held), 0)
	eventually(t, func() bool { return p.Gone("w", time.Hour) })
}

// leaver was dismissed before it could send its first frame.
type leaver struct{ linkpb.UnimplementedLinkServer }

func (leaver) Connect(stream linkpb.Link_ConnectServer) error {
	s := newSession(stream, nil)
	s.dismiss()
	s.run()
	return nil
}

func TestGoodbyeInTheFirstFrame(t *testing.T) {
	t.Parallel()
	l, server := listen(t), grpc.NewServer()
	linkpb.RegisterLinkServer(server, leaver{})
	go func() { _ = server.Serve(l) }()
	defer server.Stop()
	p := newPool(t, patience)
	p.Keep(secret, map[string]Endpoint{"w": {Address: l.Addr().String()}})
	eventually(t, func() bool { return p.Gone("w", time.Hour) })
	equal(t, ask(t, p, envelope("echo", "")).err, ErrNotSent)
}

func TestAnotherUIDIsGone(t *testing.T) {
	t.Parallel()
	w := startWorker(t)
	w.Admit(Incarnation{UID: "other", Secret: secret, Target: w})
	p := newPool(t, patience)
	connected := p.Connected()
	p.Keep(secret, map[string]Endpoint{"w": {Address: w.addr}})
	eventually(t, func() bool { return p.Gone("w", time.Hour) })
	equal(t, ask(t, p, envelope("echo", "")).err, ErrNotSent)
	w.Admit(Incarnation{UID: "w", Secret: secret, Target: w})
	receive(t, connected)
	equal(t, p.Gone("w", 0), false)
}

func TestSilentMemberFailsButIsNotGone(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewTCPProxy(t, startWorker(t).addr)
	p := connect(t, proxy.Addr, 200*time.Millisecond)
	proxy.BlackHole()
	swallowed := start(t.Context(), p, envelope("echo", ""))
	eventually(t, func() bool { return len(p.Failing()) == 1 })
	equal(t, ask(t, p, envelope("echo", "")).err, ErrNotSent)
	equal(t, receive(t, swallowed).err, ErrLost) // the stream is replaced
	equal(t, p.Gone("w", 0), false)
	proxy.Heal()
	eventually(t, func() bool { return len(p.Failing()) == 0 })
	equal(t, ask(t, p, envelope("echo", "back")), echoed("back"))
}

func TestClosedStreamAndUnansweredDialIsGone(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewTCPProxy(t, startWorker(t).addr)
	p := connect(t, proxy.Addr, patience)
	proxy.BlackHole()
	proxy.Cut()
	eventually(t, func() bool { return p.Gone("w", 50*time.Millisecond) })
	equal(t, p.Gone("w", time.Hour), false)
	proxy.Refuse()
	eventually(t, func() bool { return p.Gone("w", time.Hour) })
}

func TestClosedPoolKeepsNothing(t *testing.T) {
	t.Parallel()
	p := newPool(t, patience)
	p.Close()
	p.Keep(secret, map[string]Endpoint{"w": {Address: startWorker(t).addr}})
	equal(t, p.peer("w") == nil, true)
}

func TestARefusalBeforeAFreezeIsNotGone(t *testing.T) {
	t.Parallel()
	l := listen(t)
	defer func() { _ = l.Close() }()
	p := newPool(t, time.Hour) // so the second dial hangs for the rest of the test
	p.Keep(secret, map[string]Endpoint{"w": {Address: l.Addr().String()}})
	first, err := l.Accept()
	equal(t, err, nil)
	equal(t, first.Close(), nil)
	eventually(t, func() bool { return p.Gone("w", time.Hour) })
	eventually(t, func() bool { return !p.Gone("w", 20*time.Millisecond) })
}
