package remote

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// inMemory returns an endpoint that a handler serves, for a test whose clock only waiting moves.
func inMemory(t *testing.T, handler http.HandlerFunc) *endpoint {
	b := &balancer{conns: make(chan net.Conn), ended: make(chan struct{})}
	b.copies.Store(1)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(b) }()
	e := testEndpoint("http://endpoint.invalid")
	e.transports.model.DialContext, e.patient.model.DialContext = b.dial, b.dial
	t.Cleanup(func() {
		e.transports.close()
		e.patient.close()
		_ = server.Close()
		time.Sleep(2 * call.MaxTimeout) // handlers that were hung up on end
	})
	return e
}

func TestHowLongAMessageIsWaitedFor(t *testing.T) {
	const s, unknown, waits = time.Second, call.CodeOutcomeUnknown, call.CodeUnavailable
	own := handlerSpec{timeout: 15 * s}
	for name, c := range map[string]struct {
		terms           terms
		deadline, takes time.Duration
		// status is that of the answer, or -1 to break off.
		status int
		code   string
		after  time.Duration
	}{
		"the setting holds":             {terms{}, 5 * s, 2 * s, 200, unknown, s},
		"all of its own time":           {terms{timeout: 15 * s}, own.allowance(0), 15*s - 1, 200, "", 15*s - 1},
		"no more than its own time":     {terms{timeout: 15 * s}, own.allowance(0), 16 * s, 200, unknown, 15 * s},
		"a caller's deadline":           {terms{timeout: 15 * s}, s, 2 * s, 200, unknown, s * 4 / 5},
		"a place outlasts its caller":   {terms{timeout: 60 * s, occupies: true}, s, 50 * s, 200, "", 50 * s},
		"a place outlasts its time":     {terms{occupies: true}, 5 * s, 9 * s, 200, "", 9 * s},
		"but not for ever":              {terms{occupies: true}, 5 * s, time.Hour, 200, unknown, s + overtime},
		"a place outlasts a break":      {terms{occupies: true, durable: true}, 5 * s, 0, -1, waits, s},
		"a place outlasts a proxy":      {terms{occupies: true, durable: true}, 5 * s, 0, 504, waits, s},
		"a refusal frees a place":       {terms{occupies: true, durable: true}, 5 * s, 0, 503, waits, 0},
		"with no place a break is told": {terms{durable: true}, 5 * s, 0, -1, waits, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
					_, _ = io.Copy(io.Discard, r.Body)
					time.Sleep(c.takes)
					if c.status < 0 {
						panic(http.ErrAbortHandler)
					}
					w.WriteHeader(c.status)
					_, _ = io.WriteString(w, `{"result":1}`)
				})
				ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
				defer cancel()
				posted, began := turn{Kind: kindMessage}, time.Now()
				if c.terms.durable {
					posted.MessageID = "m"
				}
				_, err := e.post(ctx, posted, c.terms)
				shown, _ := errors.AsType[*call.Error](err)
				if took := time.Since(began); (err == nil) != (c.code == "") || cmp.Or(shown, new(call.Error)).Code != c.code || took != c.after {
					t.Errorf("got %v after %v, want %q after %v", err, took, c.code, c.after)
				}
			})
		})
	}
}

func TestAPlaceIsNotKeptForAnEndpointThatTakesNoConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := testEndpoint("http://endpoint.invalid")
		defer e.patient.close()
		e.patient.model.DialContext = func(context.Context, string, string) (net.Conn, error) {
			<-t.Context().Done()
			return nil, net.ErrClosed
		}
		began := time.Now()
		_, err := e.post(t.Context(), turn{Kind: kindMessage, MessageID: "m"}, terms{durable: true, occupies: true})
		if shown, ok := errors.AsType[*call.Error](err); !ok || shown.Code != call.CodeUnavailable || time.Since(began) != e.timeout {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestLooseJSONFromOutsideIsPosted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen []byte
		e := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
			seen, _ = io.ReadAll(r.Body)
			_, _ = io.WriteString(w, `{"result":null}`)
		})
		posted := turn{Claims: claims(`{"a":1,"a":2}`), Request: &providerRequest{Body: []byte("\xff"), Query: "\xff"}}
		if _, err := e.post(t.Context(), posted, terms{}); err != nil || !strings.Contains(string(seen), `"body_base64":"/w=="`) {
			t.Errorf("got %s, %v", seen, err)
		}
	})
}

func TestOnlyATurnWithNoOutsideEffectIsPostedAgainUnseen(t *testing.T) {
	for kind, acts := range map[string]bool{kindMessage: true, kindStep: true, kindWorkflow: false} {
		synctest.Test(t, func(t *testing.T) {
			var posts atomic.Int64
			e := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
				if _, _ = io.Copy(io.Discard, r.Body); posts.Add(1) == 2 {
					panic(http.ErrAbortHandler) // on a connection that has been used
				}
				_, _ = io.WriteString(w, `{"result":null}`)
			})
			var err error
			for range 2 {
				_, err = e.post(t.Context(), turn{Kind: kind, MessageID: "m"}, terms{durable: true})
				synctest.Wait()
			}
			if away, _ := errors.AsType[*call.Error](err); acts && (away == nil || !away.Acted) || !acts && err != nil {
				t.Errorf("%s: got %+v after %d posts", kind, err, posts.Load())
			}
		})
	}
}
