package httpapi_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/http/auth"
	"github.com/shardkeel/shardkeel/internal/testing/sockettest"
)

const authWith = `{"id":0,"op":"auth","token":%q}`

func TestASocketNeedsATokenInTime(t *testing.T) {
	inBubble(t, withKeys(t), func(t *testing.T, g *socketGateway) {
		g.wantUpgrade(401, bearer+"wrong")
		s, began := g.open(), time.Now()
		s.Send("%s", callOn(1, "a", "view", "null")).WantProblem("1", 401, `"op":"auth"`)
		s.Send("%s", watchOn(1, "a")).WantProblem("1", 401, `"op":"auth"`)
		time.Sleep(9 * time.Second)
		s.Send(authWith, "wrong").WantProblem("0", 401, "not the secret")
		s.WantClose(4401)
		if took := time.Since(began); took != 10*time.Second {
			t.Errorf("it was closed after %v", took)
		}

		large := g.open()
		go func() { _ = large.Write(t.Context(), websocket.MessageText, make([]byte, 64<<10+1)) }()
		large.WantClose(websocket.StatusMessageTooBig)

		late := g.open()
		time.Sleep(9 * time.Second)
		late.Send("["+authWith+",%s]", "w-secret", callOn(1, "a", "add", "1")).WantResult("0", "{}")
		late.WantResult("1", "1")
		time.Sleep(2 * time.Second)
		late.WantQuiet()
	})
}

func TestStrangersTakeNoPlaceOfASocket(t *testing.T) {
	o := withKeys(t)
	o.MaxSockets = 1
	inBubble(t, o, func(_ *testing.T, g *socketGateway) {
		first, second := g.open(), g.open()
		second.Send(authWith, "w-secret").WantResult("0", "{}")
		first.Send(authWith, "w-secret").WantProblem("0", 429, "SHARDKEEL_MAX_SOCKETS")
		first.WantClose(websocket.StatusTryAgainLater)
	})
}

func TestASocketsMessagesNeedTheScopesOfREST(t *testing.T) {
	// Each says whether it may add, get, view, delete, and watch with the view and without.
	for scope, want := range map[string]string{
		"write": "+++++", "read": "-++-+", "admin": "-----", "write@counter=b": "-----", "write@counter/a": "+++++",
		"write@counter.add": "+----", "read@counter.add": "-----", "read@counter.get": "-+---", "read@counter.events": "----0", "write@counter.delete": "---+-",
	} {
		inBubble(t, httpapi.Options{Keys: parseKeys(t, "ann:secret:"+scope)}, func(t *testing.T, g *socketGateway) {
			s, got := g.open(bearer+"secret"), ""
			for _, m := range []string{callOn(1, "a", "add", "1"), callOn(1, "a", "get", "1"), callOn(1, "a", "view", "null"), callOn(1, "a", "delete", "null"), watchOn(1, "a")} {
				switch a := s.Send("%s", m).Next(); {
				case a.Problem != nil && a.Problem.Status == 403:
					got += "-"
				case string(a.Data) == "null":
					got += "0"
				case a.Problem == nil:
					got += "+"
				}
			}
			calls := g.taken()
			if got != want || len(calls) != strings.Count(want[:4], "+") {
				t.Errorf("%s got %s and made %d calls, want %s", scope, got, len(calls), want)
			}
			for _, req := range calls {
				if req.Caller != "ann" || !req.External {
					t.Errorf("a call was made as %q, external %t", req.Caller, req.External)
				}
			}
		})
	}
}

func TestAKeyThatChangesTakesWhatItAllowed(t *testing.T) {
	ring := auth.NewKeyring(parseKeys(t, "ann:ann-secret:write,bob:bob-secret:write"))
	inBubble(t, httpapi.Options{Keyring: ring}, func(t *testing.T, g *socketGateway) {
		s := g.open(bearer + "ann-secret")
		s.Send("%s", watchOn(1, "a")).WantEvent("1", "view", `"seen"`)
		s.Send("%s", watchOn(2, "b")).WantEvent("2", "view", `"seen"`)
		ring.Replace(parseKeys(t, "ann:ann-secret:write@counter=a,bob:bob-secret:write"))
		s.WantProblem("2", 403, "narrowed")
		g.emit(1)
		s.WantEvent("1", "e", "1")

		// What waits in a lane stays the call of whoever sent it.
		s.Send("[%s,%s,"+authWith+"]", callOn(3, "a", "hang", "3"), callOn(4, "a", "add", "4"), "bob-secret").WantResult("0", "{}")
		g.release <- struct{}{}
		s.WantResult("3", "3")
		s.WantResult("4", "4")
		if calls := g.taken(); calls[1].Caller != "ann" {
			t.Errorf("ann's call ran as that of %q", calls[1].Caller)
		}

		s.Send("[%s,%s]", callOn(5, "a", "hang", "5"), callOn(6, "a", "add", "6"))
		synctest.Wait()
		ring.Replace(parseKeys(t, "ann:ann-secret:write"))
		s.WantProblem("1", 401, "not the secret")
		g.release <- struct{}{}
		s.WantResult("5", "5")
		s.WantProblem("6", 401, "not the secret")

		s.Send("["+authWith+",%s]", "ann-secret", watchOn(7, "a")).WantResult("0", "{}")
		s.WantEvent("7", "view", `"seen"`)
		s.Send(authWith, "wrong").WantProblem("7", 401, "not the secret")
		s.WantProblem("0", 401, "not the secret")
		s.WantClose(4401)
	})
}

// The issuer is a real server, so this runs on the real clock.
func TestAJWTIsRenewedInPlace(t *testing.T) {
	t.Parallel()
	o, sign := withJWTs(t)
	token := func(c claims) string { return strings.TrimPrefix(sign(c), bearer) }
	g := serveSockets(t, o)
	renewed, expiring, banned := g.open(sign(nil)), g.open(sign(nil)), g.open(sign(nil))
	soon := time.Now().Add(4 * time.Second).Truncate(time.Second)
	for _, s := range []*sockettest.Socket{renewed, expiring, banned} {
		s.Send("%s", watchOn(1, "a")).WantEvent("1", "view", `"seen"`)
		if a := s.Send(authWith, token(claims{"exp": soon.Unix()})).WantResult("0", "{}"); !a.ExpiresAt.Equal(soon) {
			t.Errorf("it expires at %v, want %v", a.ExpiresAt, soon)
		}
	}
	renewed.Send(authWith, token(nil)).WantResult("0", "{}")
	banned.Send(authWith, token(claims{"banned": true})).WantResult("0", "{}")
	banned.WantQuiet()

	expiring.WantProblem("1", 401, "expired")
	expiring.Send("%s", callOn(2, "a", "add", "1")).WantProblem("2", 401, "expired")
	g.emit(1)
	renewed.WantEvent("1", "e", "1")
	banned.WantProblem("1", 403, "banned")

	const traced = `{"id":2,"op":"call","type":"counter","entity":"a","method":"add","key":"k","traceparent":"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01","baggage":"a=b"}`
	renewed.Send(traced).WantResult("2", "{}")
	rest := servePublic(t, o)
	rest.do("POST", add, "", sign(nil), "Idempotency-Key: k", "Traceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "Baggage: a=b")
	if got, want := g.taken()[0], rest.called(); got.Key != want.Key || got.Caller != want.Caller || got.Baggage != want.Baggage || got.Trace.TraceID() != want.Trace.TraceID() {
		t.Errorf("the socket made %+v, and REST %+v", got, want)
	}
}
