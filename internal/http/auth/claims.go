package auth

import (
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/json"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	maxSubjectBytes = 255
	// The issuer's clock may be this far ahead. Expiry has no such allowance.
	clockSkew = time.Minute
)

// None of these quotes the token.
var (
	errClaims   = refusal("the JWT has a claim of the wrong type; exp and nbf are numbers, iss and sub are strings, and the audience and the scopes are strings or lists of them")
	errIssuer   = refusal("the JWT's iss is not this gateway's issuer; get a token from that one")
	errAudience = refusal("the JWT's aud does not name this gateway's audience; get a token for that one")
	errClient   = refusal("the JWT's claim for the audience, which SHARDKEEL_JWT_AUDIENCE_CLAIM sets, does not name this gateway's; get an access token for that one")
	errIDToken  = refusal("the JWT looks like an ID token; send the access token")
	errNoExpiry = refusal("the JWT has no exp; get a token that expires")
	errEarly    = refusal("the JWT is not valid yet; check its nbf and the issuer's clock")
	errSubject  = refusal("the JWT needs a sub of 1 to 255 bytes with no control characters")
)

// An object is a token's claims. They are decoded only on demand, so an odd claim that no setting names fails nothing.
type object call.ClaimSet

func (o object) find(path string) []byte { return call.ClaimSet(o).Find(path) }

func (o object) hasAny(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return o.find(name) != nil })
}

// text returns a claim that is a string, and otherwise "".
func (o object) text(name string) (s string) {
	_ = json.Unmarshal(o[name], &s)
	return s
}

// texts returns a claim that is a string or a list of them, or is absent.
func (o object) texts(path string) (list []string, ok bool) {
	value := o.find(path)
	return list, value == nil || json.Unmarshal(value, (*jwt.Audience)(&list)) == nil
}

// scopes returns those in a claim. Only scope and scp separate them with spaces.
// Any other text is whole, or the role "site admin" would grant admin.
func (o object) scopes(path string) (scopes []string, ok bool) {
	list, ok := o.texts(path)
	if !call.IsScopeClaim(path) {
		return list, ok
	}
	return strings.FieldsFunc(strings.Join(list, " "), func(r rune) bool { return r == ' ' }), ok
}

// claims are those of a token whose signature has been verified.
type claims struct {
	jwt.Claims
	all object
	// text is the whole payload, as the issuer wrote it.
	text json.RawMessage
	// typ is from the token's header.
	typ string
}

func readClaims(token *jwt.JSONWebToken) (c claims, err *call.Error) {
	if token.UnsafeClaimsWithoutVerification(&c.Claims, &c.all, &c.text) != nil {
		return c, errClaims
	}
	c.typ, _ = token.Headers[0].ExtraHeaders[jose.HeaderType].(string)
	return c, nil
}

func (c claims) check(s config.JWT) *call.Error {
	if c.Issuer != s.JWTIssuer {
		return errIssuer
	}
	if err := c.checkAudience(s); err != nil {
		return err
	}
	switch {
	// An ID token has no scope or scp, so it can grant something only under these settings.
	case (s.JWTAudienceClaim != "" || slices.ContainsFunc(s.JWTScopeClaims, func(name string) bool { return !call.IsScopeClaim(name) })) && c.isIDToken():
		return errIDToken
	case c.Expiry == nil:
		return errNoExpiry
	case c.NotBefore != nil && time.Until(c.NotBefore.Time()) > clockSkew:
		return errEarly
	case c.Subject == "" || len(c.Subject) > maxSubjectBytes || strings.ContainsFunc(c.Subject, unicode.IsControl):
		return errSubject
	}
	return nil
}

func (c claims) checkAudience(s config.JWT) *call.Error {
	namesUs := func(named jwt.Audience) bool { return slices.ContainsFunc(s.Audiences(), named.Contains) }
	if s.JWTAudienceClaim != "" {
		switch named, ok := c.all.texts(s.JWTAudienceClaim); {
		case !ok:
			return errClaims
		case !namesUs(named):
			return errClient
		case len(c.Audience) == 0:
			return nil
		}
		// One client gets tokens for many APIs, and the issuer has said which this one is for.
	}
	if !namesUs(c.Audience) {
		return errAudience
	}
	return nil
}

// isIDToken goes by what the token says that it is, and else by the claims that only one kind has.
func (c claims) isIDToken() bool {
	o := c.all
	switch {
	case strings.TrimPrefix(strings.ToLower(c.typ), "application/") == "at+jwt": // RFC 9068
		return false
	case o.hasAny("token_use"): // Cognito
		return o.text("token_use") != "access"
	case slices.Contains([]string{"Bearer", "ID"}, o.text("typ")): // Keycloak, whose access tokens may have a nonce
		return o.text("typ") == "ID"
	case o.hasAny("nonce", "at_hash", "c_hash"):
		return true
	case o.hasAny("scope", "scp"):
		return false
	case o.text("ver") == "1.0" || o.text("ver") == "2.0": // Entra ID, where an application may call itself
		return !o.hasAny("azp", "appid")
	}
	return o.hasAny("azp") && c.Audience.Contains(o.text("azp"))
}

// grants passes over the scopes that are meant for others, such as openid.
func (c claims) grants(s config.JWT) (grants config.Grants, _ *call.Error) {
	names := s.JWTScopeClaims
	if len(names) == 0 {
		names = []string{"scope"}
		if scopes, ok := c.all.scopes("scope"); ok && len(scopes) == 0 {
			names = []string{"scp"}
		}
	}
	for _, name := range names {
		scopes, ok := c.all.scopes(name)
		if !ok {
			return nil, errClaims
		}
		for _, scope := range scopes {
			scope, ours := strings.CutPrefix(scope, s.JWTScopePrefix)
			// The copy keeps a remembered grant from holding on to the whole claim.
			if grant, err := config.ParseGrant(strings.Clone(scope)); ours && err == nil {
				grants = append(grants, grant)
			}
		}
	}
	return grants, nil
}
