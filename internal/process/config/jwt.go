package config

import (
	"errors"
	"net/url"
	"slices"
	"strings"
)

// JWT says which JWTs a gateway admits. It admits none where JWTIssuer is empty.
type JWT struct {
	JWKSURL     string `env:"JWT_JWKS_URL" form:"jwks" unset:"found from the issuer"`
	JWTIssuer   string `env:"JWT_ISSUER" form:"label" unset:"none"`
	JWTAudience string `env:"JWT_AUDIENCE" form:"label" unset:"none"`
	// JWTAudienceClaim is empty for aud.
	JWTAudienceClaim string   `env:"JWT_AUDIENCE_CLAIM" form:"claim" unset:"aud"`
	JWTScopeClaims   []string `env:"JWT_SCOPE_CLAIM" form:"claims" unset:"scope, or else scp"`
	JWTScopePrefix   string   `env:"JWT_SCOPE_PREFIX" form:"scope" unset:"none"`
}

// Audiences returns what a token may be meant for. An aud may hold a comma, so
// the setting is a list only for another claim, which names clients.
func (j JWT) Audiences() []string {
	if j.JWTAudienceClaim == "" {
		return []string{j.JWTAudience}
	}
	return listItems(j.JWTAudience)
}

func (j JWT) checkJWT() error {
	if j.JWKSURL+j.JWTIssuer+j.JWTAudience+j.JWTAudienceClaim+j.JWTScopePrefix == "" && len(j.JWTScopeClaims) == 0 {
		return nil
	}
	var errs []error
	for _, s := range [][2]string{{"JWT_ISSUER", j.JWTIssuer}, {"JWT_AUDIENCE", strings.Join(j.Audiences(), "")}} {
		if s[1] == "" {
			errs = append(errs, errors.New(Prefix+s[0]+" is not set: JWTs need an issuer and an audience, so set both, or no JWT setting"))
		}
	}
	// The value is not shown, since it may hold a password.
	if _, isURL := cleanJWKSURL(j.JWTIssuer); j.JWTIssuer != "" && j.JWKSURL == "" &&
		(!isURL || jwksFault(j.JWTIssuer) != nil || strings.ContainsAny(j.JWTIssuer, "?#")) {
		errs = append(errs, errors.New(Prefix+"JWT_ISSUER is not an https:// or http:// URL with no credentials or query, "+
			"so its keys cannot be found from it: set "+Prefix+"JWT_JWKS_URL too"))
	}
	return errors.Join(errs...)
}

func cleanJWKSURL(s string) (string, bool) {
	u, err := url.Parse(s)
	return s, err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Hostname() != ""
}

// jwksFault keeps a password out of the error, and out of the log of a failed fetch.
func jwksFault(s string) error {
	_, rest, _ := strings.Cut(s, "://")
	if host, _, _ := strings.Cut(rest, "/"); strings.Contains(host, "@") {
		return errors.New("a key set is public, and its URL takes no user or password")
	}
	return nil
}

// scopeText has the characters that RFC 6749 allows in a scope, which are safe to quote in a header.
var scopeText = wordOf(`[!#-\[\]-~]`, 253)

func listItems(s string) []string {
	items := strings.Split(s, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return slices.DeleteFunc(items, func(item string) bool { return item == "" })
}

func cleanClaims(s string) (string, bool) {
	_, ok := cleanLabel(s)
	names := listItems(s)
	return strings.Join(names, ","), ok && len(names) > 0
}

func cleanAudienceClaim(s string) (string, bool) {
	if s == "aud" {
		return "", true
	}
	_, ok := cleanLabel(s)
	return s, ok && !strings.Contains(s, ",")
}
