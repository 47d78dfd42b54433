package config

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestKeys(t *testing.T) {
	want := Keys{
		{"app", sha256.Sum256([]byte("Old+/=")), Grants{{Scopes: ScopeRead | ScopeWrite}}, true},
		{"app", sha256.Sum256([]byte("n@w")), Grants{{Scopes: ScopeRead}, {Scopes: ScopeAdmin, Name: "cart", Prefix: "A:/"}}, true},
		{"ops", sha256.Sum256([]byte("hunter2")), Grants{{Scopes: ScopeAdmin}}, true},
	}
	for _, set := range []string{
		"API_KEYS=app:Old+/=:write,app:n@w:read+admin@cart/A%3a%2F,ops:hunter2:admin",
		"API_KEYS= app : Old+/= : WRITE, app:n@w:read + Admin@cart/A%3A/,,ops:hunter2:admin,\r",
		"API_KEYS_FILE=" + fileWith(t, "app:Old+/=:write\r\napp:n@w:read+admin@cart/A%3A/,\r\n\r\nops:hunter2:admin\r\n"),
	} {
		g, err := LoadGateway(envOf(set, "AUTH=None"))
		if err != nil || !reflect.DeepEqual(g.APIKeys, want) || g.Auth != AuthNone {
			t.Errorf("%q gives %+v, %v", set, g, err)
		}
		if strings.Contains(fmt.Sprintf("%+v %#v", g, g), "hunter2") {
			t.Error("the settings hold a secret")
		}
	}
}

func TestBadKeysAreExplainedAndNotShown(t *testing.T) {
	for set, why := range map[string]string{
		"API_KEYS=hunter2":                               "key 1 does not have three parts",
		"API_KEYS=a:b:read,app:hunter2":                  "key 2 does not have three parts",
		"API_KEYS=app:hunter2:x:read":                    "three parts",
		"API_KEYS=:hunter2:read":                         "needs a name",
		"API_KEYS=hunter2::read":                         "needs a secret",
		"API_KEYS=app:hunter2 x:read":                    "needs a secret",
		"API_KEYS=app:hunter2:":                          "unknown scope",
		"API_KEYS=app:read:hunter2":                      "unknown scope",
		"API_KEYS=app:hunter2:write@":                    "after the @",
		"API_KEYS=app:hunter2:write@/a":                  "after the @",
		"API_KEYS=app:hunter2:write@cart/5%":             "not percent-encoded",
		"API_KEYS=app:hunter2:write@cart=":               "an id after the =",
		"API_KEYS=app:hunter2:write@cart.add=":           "an id after the =",
		"API_KEYS=app:hunter2:write@cart=%00":            "an id after the =",
		"API_KEYS=app:hunter2:write@cart=5%":             "not percent-encoded",
		"API_KEYS=app:hunter2:write@=a":                  "after the @",
		"API_KEYS=app:hunter2:write@.add":                "after the @",
		"API_KEYS=app:hunter2:write@cart.":               "after the dot",
		"API_KEYS=app:hunter2:write@cart.a.b":            "after the dot",
		"API_KEYS=app:hunter2:read@cart._events":         "after the dot",
		"API_KEYS=app:hunter2:admin@cart.view":           "admin to a method",
		"JWT_JWKS_URL=https://me:hunter2@127.0.0.1/keys": "no user or password",
		"JWT_JWKS_URL=keys.json":                         "an https:// URL",
		"JWT_ISSUER=urn:id":                              "set SHARDKEEL_JWT_JWKS_URL",
		"JWT_ISSUER=https://me:hunter2@id.example":       "no credentials",
		"JWT_SCOPE_PREFIX=a b":                           "no space",
		"JWT_SCOPE_CLAIM=,":                              "names of claims",
		"JWT_AUDIENCE_CLAIM=aud,azp":                     "one claim",
		"CORS_ORIGINS=*":                                 "every web page",
		"CORS_ORIGINS=app.example":                       "origins with no path",
		"CORS_ORIGINS=https://*.example":                 "origins with no path",
		"RATE_BURST=5":                                   "RATE_LIMIT too",
		"API_KEYS=a:hunter2:read,b:hunter2:admin":        "keys 1 and 2 have the same secret",
		"API_KEYS=,":                                     "holds no key",
		"API_KEYS_FILE=app:hunter2:read":                 "path of a readable file",
		"API_KEYS_FILE=app:x/hunter2:read":               "path of a readable file",
		"API_KEYS_FILE=" + fileWith(t, "hunter2"):        "the content of",
		"AUTH=app:hunter2:read":                          "keys belong in SHARDKEEL_API_KEYS",
		"AUTH=off":                                       "use none",
	} {
		_, err := LoadGateway(envOf(set))
		name, _, _ := strings.Cut(set, "=")
		wantError(t, err, Prefix+name, why)
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error shows the secret: %v", err)
		}
	}
}

func TestJWTSettingsGoTogether(t *testing.T) {
	_, err := LoadGateway(envOf("JWT_JWKS_URL=https://id.example/keys"))
	wantError(t, err, "JWT_ISSUER is not set", "JWT_AUDIENCE is not set")
	_, err = LoadGateway(envOf("JWT_SCOPE_CLAIM=roles"))
	wantError(t, err, "JWT_ISSUER is not set")
	_, err = LoadGateway(envOf("JWT_ISSUER=https://id.example", "JWT_AUDIENCE=,", "JWT_AUDIENCE_CLAIM=client_id"))
	wantError(t, err, "JWT_AUDIENCE is not set")

	g, err := LoadGateway(envOf("JWT_ISSUER=https://id.example", "JWT_AUDIENCE=cn=a,o=b", "JWT_AUDIENCE_CLAIM=aud", "JWT_SCOPE_CLAIM=scp, roles,"))
	if got := [][]string{g.Audiences(), g.JWTScopeClaims}; err != nil || !g.HasCredentials() || !reflect.DeepEqual(got, [][]string{{"cn=a,o=b"}, {"scp", "roles"}}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOriginsAreSpeltAsABrowserDoes(t *testing.T) {
	g, err := LoadGateway(envOf("CORS_ORIGINS=HTTPS://App.example:443/, http://localhost:3000,"))
	if want := []string{"https://app.example", "http://localhost:3000"}; err != nil || !reflect.DeepEqual(g.CORSOrigins, want) {
		t.Errorf("got %q, %v, want %q", g.CORSOrigins, err, want)
	}
}
