package auth

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/testing/apitest"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// inProcess reaches a handler with no socket, so that synctest's clock can move.
type inProcess struct{ http.Handler }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	p.ServeHTTP(w, r)
	return w.Result(), nil
}

func verifierOf(issuer http.Handler) *Verifier {
	v := NewVerifier(config.JWT{JWKSURL: apitest.IssuerName + "/keys", JWTIssuer: apitest.IssuerName, JWTAudience: apitest.Audience}, slog.New(slog.DiscardHandler))
	v.keys.client.Transport = inProcess{issuer}
	return v
}

func wantStatus(t *testing.T, v *Verifier, when, token string, want int) {
	t.Helper()
	got := 200
	_, err := v.Verify(t.Context(), token)
	if err != nil {
		got = err.Status
	}
	if got != want {
		t.Errorf("%s: got %d (%v), want %d", when, got, err, want)
	}
}

func TestTokens(t *testing.T) {
	rsaKey := func(id string, bits int) jose.JSONWebKey {
		key, err := rsa.GenerateKey(rand.Reader, bits)
		if err != nil {
			t.Fatal(err)
		}
		return jose.JSONWebKey{Key: key, KeyID: id, Algorithm: "RS256"}
	}
	key, strong, weak, forEncryption := apitest.NewKey(t, "ec"), rsaKey("strong", 2048), rsaKey("weak", 1024), apitest.NewKey(t, "enc")
	edwards := jose.JSONWebKey{Key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), KeyID: "ed", Algorithm: "EdDSA"}
	forEncryption.Use = "enc"
	issuer := new(apitest.Issuer)
	issuer.Publish(key, strong, weak, edwards, forEncryption)
	v := verifierOf(issuer)

	with := func(claim string, value any) string { return apitest.Sign(t, key, map[string]any{claim: value}) }
	by := func(key any, id, algorithm string) string {
		return apitest.Sign(t, jose.JSONWebKey{Key: key, KeyID: id, Algorithm: algorithm}, nil)
	}
	parts, now := strings.Split(with("sub", "ann"), "."), time.Now().Unix()
	for name, c := range map[string]struct {
		token string
		want  error
	}{
		"RSA":               {by(strong.Key, "strong", "RS256"), nil},
		"EdDSA":             {by(edwards.Key, "ed", "EdDSA"), nil},
		"no kid":            {by(key.Key, "", "ES256"), nil},
		"two audiences":     {with("aud", []string{"other", apitest.Audience}), nil},
		"a fast clock":      {with("nbf", now+30), nil},
		"a list of scopes":  {with("scope", []string{"openid", "write"}), nil},
		"foreign scopes":    {with("scope", "openid Admin admin@ write"), nil},
		"a short RSA key":   {by(weak.Key, "weak", "RS256"), errSignature},
		"another algorithm": {by(strong.Key, "strong", "PS256"), errSignature},
		"an encryption key": {by(forEncryption.Key, "enc", "ES256"), errSignature},
		"an unlisted key":   {by(apitest.NewKey(t, "").Key, "ec", "ES256"), errSignature},
		"changed claims":    {parts[0] + "." + strings.Split(with("sub", "bob"), ".")[1] + "." + parts[2], errSignature},
		"HMAC":              {by(make([]byte, 32), "ec", "HS256"), errMalformed},
		"unsigned":          {inURL.EncodeToString([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".", errMalformed},
		"too long":          {with("pad", strings.Repeat("x", maxTokenBytes)), errMalformed},
		"another issuer":    {with("iss", apitest.IssuerName+"/"), errIssuer},
		"no audience":       {with("aud", nil), errAudience},
		"no expiry":         {with("exp", nil), errNoExpiry},
		"expired":           {with("exp", now-1), errExpired},
		"a text for expiry": {with("exp", "never"), errClaims},
		"early":             {with("nbf", now+3600), errEarly},
		"no subject":        {with("sub", nil), errSubject},
		"two lines":         {with("sub", "a\nb"), errSubject},
	} {
		who, err := v.Verify(t.Context(), c.token)
		if (err != nil || c.want != nil) && error(err) != c.want { //nolint:errorlint // these very values
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
		if err == nil && (who.Name != "ann" || len(who.Grants) != 1 || !who.Grants.Cover(config.ScopeRead, "cart", "a", "view")) {
			t.Errorf("%s: got %+v", name, who)
		}
	}
}

func TestRotationAndOutages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		issuer, first, second := new(apitest.Issuer), apitest.NewKey(t, "1"), apitest.NewKey(t, "2")
		old, fresh := apitest.Sign(t, first, nil), apitest.Sign(t, second, nil)
		v := verifierOf(issuer)
		wantStatus(t, v, "before the issuer is up", old, 503)
		issuer.Publish(first)
		wantStatus(t, v, "once it is up", old, 200)
		issuer.Publish(first, second)
		wantStatus(t, v, "a new key", fresh, 200)

		issuer.Publish(second)
		time.Sleep(refreshAfter)
		wantStatus(t, v, "a cached token of a withdrawn key", old, 401)

		issuer.Publish()
		time.Sleep(time.Hour)
		wantStatus(t, v, "a known key in an outage", fresh, 200)
		wantStatus(t, v, "an unknown key in an outage", old, 503)
		time.Sleep(keptFor)
		wantStatus(t, v, "after a day's outage", fresh, 503)
		issuer.Publish(second)
		time.Sleep(fetchInterval)
		wantStatus(t, v, "after the outage", fresh, 200)

		brief := apitest.Sign(t, second, map[string]any{"exp": time.Now().Unix() + 2})
		wantStatus(t, v, "before expiry", brief, 200)
		time.Sleep(2 * time.Second)
		wantStatus(t, v, "a cached token at its expiry", brief, 401)
	})
}

func TestFetchesAreSharedAndRationed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		issuer, key := new(apitest.Issuer), apitest.NewKey(t, "1")
		issuer.Publish(key)
		v := verifierOf(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Millisecond)
			issuer.ServeHTTP(w, r)
		}))
		token := apitest.Sign(t, key, nil)
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() { wantStatus(t, v, "at the start", token, 200) })
		}
		wg.Wait()
		if n := issuer.Fetches.Load(); n != 1 {
			t.Errorf("20 first calls made %d fetches", n)
		}
		for i := range 50 {
			wantStatus(t, v, "an unknown key", apitest.Sign(t, apitest.NewKey(t, "x"+strconv.Itoa(i)), nil), 401)
		}
		if n := issuer.Fetches.Load(); n != fetchBurst {
			t.Errorf("50 unknown keys led to %d fetches, want %d", n, fetchBurst)
		}
	})
}

func TestOddKeySets(t *testing.T) {
	for body, ok := range map[string]bool{
		`<html>`: false, `{"jwks_uri":"x"}`: false,
		`{"keys":[` + strings.Repeat("{},", maxKeys) + `{}]}`:      false,
		`{"keys":[]}` + strings.Repeat(" ", maxAnswerBytes):        false,
		`{"keys":[{"kty":"future"},{"kty":"oct","k":"c2VjcmV0"}]}`: true,
	} {
		if set, err := parseKeySet([]byte(body)); (err == nil) != ok || ok && len(set.keys) > 0 {
			t.Errorf("%.60s gives %v, %v", body, set, err)
		}
	}
}

func TestTickets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		issuer, key, room := new(apitest.Issuer), apitest.NewKey(t, "1"), Stream{Type: "room", ID: "a"}
		issuer.Publish(key)
		bearer, err := verifierOf(issuer).Verify(t.Context(), apitest.Sign(t, key, map[string]any{"sub": "ann b"}))
		if err != nil {
			t.Fatal(err)
		}
		ticket, _ := Ticket("secret", bearer, room)
		gateway := Credentials{JWT: verifierOf(issuer)}
		if who, err := gateway.Redeem(t.Context(), "secret", ticket, room); err != nil || who.Name != "ann b" || !who.Issued || time.Until(who.Expires) != ticketLife {
			t.Errorf("got %+v, %v", who, err)
		}
		want := func(when string, c Credentials, secret string, s Stream, want *call.Error) {
			t.Helper()
			if _, err := c.Redeem(t.Context(), secret, ticket, s); err != want {
				t.Errorf("%s, on %+v: got %v, want %v", when, s, err, want)
			}
		}
		for _, other := range []Stream{{Type: "room", ID: "ab"}, {Type: "rooma"}, {Type: "room", ID: "a", Singleton: true}} {
			want("elsewhere", gateway, "secret", other, errTicket)
		}
		want("under another secret", gateway, "another cluster's", room, errTicket)
		otherAudience := verifierOf(issuer)
		otherAudience.settings.JWTAudience = "other"
		want("for another audience", Credentials{JWT: otherAudience}, "secret", room, errTicketWithdrawn)
		otherScopes := verifierOf(issuer)
		otherScopes.settings.JWTScopePrefix = "other/"
		want("for other scopes", Credentials{JWT: otherScopes}, "secret", room, errTicketWithdrawn)
		want("with the issuer away", Credentials{JWT: verifierOf(new(apitest.Issuer))}, "secret", room, errNoKeySet)

		issuer.Publish(apitest.NewKey(t, "1"))
		time.Sleep(refreshAfter)
		want("once its signing key is withdrawn", gateway, "secret", room, errTicketWithdrawn)
		time.Sleep(ticketLife - refreshAfter)
		want("at its expiry", gateway, "secret", room, errTicketExpired)
	})
}

func TestLimiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewLimiter(2, 5)
		allowed := func() (n int) {
			for range 100 {
				if l.Allow(Identity{Name: "ann"}) {
					n++
				}
			}
			return n
		}
		burst := allowed()
		time.Sleep(time.Second)
		if next := allowed(); burst != 5 || next != 2 {
			t.Errorf("%d calls at once and %d a second later, want 5 and 2", burst, next)
		}
		for i := range trackedCallers + 10 {
			l.Allow(Identity{Name: strconv.Itoa(i)})
		}
		if n := l.buckets.Len(); n != trackedCallers {
			t.Errorf("%d callers are remembered", n)
		}
	})
}
