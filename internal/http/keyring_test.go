package httpapi_test

import (
	"context"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/http/auth"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// quietEntity has no events, so that only the gateway can end its streams.
type quietEntity struct{}

func (quietEntity) Call(ctx context.Context, req *call.Request) call.Reply {
	if req.Cursor == "" {
		return answerAnything(req)
	}
	if req.Wait {
		<-ctx.Done()
	}
	return feedReply(call.Feed{Cursor: req.Cursor})
}

func parseKeys(t *testing.T, text string) (keys config.Keys) {
	t.Helper()
	if err := keys.UnmarshalText([]byte(text)); err != nil {
		t.Fatal(err)
	}
	return keys
}

// follow opens a stream, and returns a function that reports whether it is still open. It needs a synctest bubble.
func follow(t *testing.T, o httpapi.Options, query, header string) (open func() bool) {
	r := httptest.NewRequestWithContext(t.Context(), "GET", entity+"/_events"+query, nil)
	if name, value, ok := strings.Cut(header, ": "); ok {
		r.Header.Set(name, value)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		httpapi.Public(o).ServeHTTP(httptest.NewRecorder(), r)
	}()
	return func() bool {
		synctest.Wait()
		select {
		case <-ended:
			return false
		default:
			return true
		}
	}
}

func TestStreamsEndWhenTheirKeyLosesThem(t *testing.T) {
	for next, stays := range map[string]bool{
		"ann:ann-secret:read,bob:bob-secret:read":         true,
		"ann:ann-secret:read@counter=a":                   true,
		"bob:bob-secret:read":                             false,
		"ann:ann-next:read":                               false,
		"bob:ann-secret:read":                             false,
		"ann:ann-secret:read@counter=b,ann:ann-next:read": false,
		"ann:ann-secret:read@counter.view":                false,
		"ann:ann-secret:read@counter.events":              false, // a reset would show the view
	} {
		synctest.Test(t, func(t *testing.T) {
			keys := parseKeys(t, "ann:ann-secret:read")
			o := httpapi.Options{Caller: quietEntity{}, Keyring: auth.NewKeyring(keys), TicketSecret: func() string { return "s" }}
			ticket, _ := auth.Ticket("s", auth.Identity{Name: "ann", Credential: keys[0].Digest}, auth.Stream{Type: "counter", ID: "a"})
			byHeader, byTicket := follow(t, o, "", bearer+"ann-secret"), follow(t, o, "?_ticket="+ticket, "")
			if !byHeader() || !byTicket() {
				t.Fatal("a stream did not open")
			}
			o.Keyring.Replace(parseKeys(t, next))
			if byHeader() != stays || byTicket() != stays {
				t.Errorf("with %s: open by header %t and by ticket %t, want %t", next, byHeader(), byTicket(), stays)
			}
		})
	}
}

func TestASubjectsStreamEndsWhenAKeyTakesItsName(t *testing.T) {
	o, sign := withJWTs(t)
	token := sign(nil)
	servePublic(t, o).do("GET", entity, "", token).wantSuccess("fetching the issuer's keys, outside the bubble")
	synctest.Test(t, func(t *testing.T) {
		o.Caller, o.Keyring = quietEntity{}, auth.NewKeyring(o.Keys)
		open := follow(t, o, "", token)
		synctest.Wait()
		o.Keyring.Replace(parseKeys(t, "bob:bob-secret:read"))
		if !open() {
			t.Error("another name's key ended the stream")
		}
		o.Keyring.Replace(parseKeys(t, "ann:ann-secret:read"))
		if open() {
			t.Error("the subject goes on under the key's name")
		}
		if !follow(t, o, "", token)() {
			t.Error("the subject cannot come back")
		}
	})
}
