package apitest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// The iss and aud of the tokens that Sign makes.
const (
	IssuerName = "https://issuer.example"
	Audience   = "shardkeel"
)

// Issuer is the handler of a JWKS URL. It answers 503 while it publishes no key.
type Issuer struct {
	Fetches atomic.Int64
	keys    atomic.Pointer[[]jose.JSONWebKey]
}

// Publish replaces the keys that are served, of which it shows the public halves.
func (i *Issuer) Publish(keys ...jose.JSONWebKey) { i.keys.Store(&keys) }

func (i *Issuer) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	i.Fetches.Add(1)
	keys := i.keys.Load()
	if keys == nil || len(*keys) == 0 {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	var set jose.JSONWebKeySet
	for _, key := range *keys {
		set.Keys = append(set.Keys, key.Public())
	}
	_ = json.NewEncoder(w).Encode(set) // a failure means that the client has gone
}

// NewKey returns a private key for ES256.
func NewKey(t testing.TB, id string) jose.JSONWebKey {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	return jose.JSONWebKey{Key: key, KeyID: id, Algorithm: string(jose.ES256)}
}

// Sign returns a JWT for the subject "ann" that is good for two days, but for
// the changes. A nil value removes a claim.
func Sign(t testing.TB, key jose.JSONWebKey, changes map[string]any) string {
	t.Helper()
	claims := map[string]any{"iss": IssuerName, "aud": Audience, "sub": "ann", "scope": "write", "exp": time.Now().Add(48 * time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, v any) bool { return v == nil })
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, nil)
	if err != nil {
		t.Fatal(err)
	}
	token, err := jwt.Signed(signer).Claims(claims).Serialize()
	if err != nil {
		t.Fatal(err)
	}
	return token
}
