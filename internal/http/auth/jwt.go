// Package auth tells who a caller is from a JWT or a ticket, and how often
// each caller may call. It knows no route: internal/http decides what each needs.
package auth

import (
	"context"
	"crypto"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	maxTokenBytes   = 8 << 10
	maxSubjectBytes = 255
	// Beyond this many, the least recently used token is verified again when it returns.
	cachedTokens = 10_000
	// The issuer's clock may be this far ahead. Expiry has no such allowance.
	clockSkew = time.Minute
)

// With a symmetric algorithm, whoever can read the key set could sign.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// Identity is a caller that has proved who it is.
type Identity struct {
	// Name is a key's name or a JWT's subject.
	Name string
	// Issued marks a JWT's subject, which is not the key of the same name.
	Issued bool
	Grants config.Grants
	// Expires is zero for a key.
	Expires time.Time
	// Credential is the digest of a key's secret, or of a JWT's issuer, audience and
	// signing key. The caller's tickets are valid only while the gateway accepts it.
	Credential [sha256.Size]byte
}

// subjectMark holds a colon, which no key's name does.
const subjectMark = "jwt:"

// Bare is a subject without its marks.
func (who *Identity) Bare() string {
	bare := who.Name
	for marked := true; marked; {
		bare, marked = strings.CutPrefix(bare, subjectMark)
	}
	return bare
}

// Marked is the name by which handlers know a subject whose Bare form is the name
// of a key. So it passes neither for the key nor for another marked subject.
func (who *Identity) Marked() string { return subjectMark + who.Name }

// None of these quotes the token.
var (
	errMalformed = refusal("the bearer token is neither the secret of a key nor a JWT of at most 8 KiB that is signed with RSA, ECDSA or EdDSA")
	errSignature = refusal("the JWT is not signed by a key that the issuer publishes; get a new token")
	errClaims    = refusal("the JWT has a claim of the wrong type; exp and nbf are numbers, and iss, sub, aud and scope are strings")
	errIssuer    = refusal("the JWT's iss is not this gateway's issuer; get a token from that one")
	errAudience  = refusal("the JWT's aud does not name this gateway's audience; get a token for that one")
	errNoExpiry  = refusal("the JWT has no exp; get a token that expires")
	errExpired   = refusal("the JWT has expired; get a new token")
	errEarly     = refusal("the JWT is not valid yet; check its nbf and the issuer's clock")
	errSubject   = refusal("the JWT needs a sub of 1 to 255 bytes with no control characters")

	errNoKeySet = call.Errorf(call.CodeUnavailable, "the gateway cannot get the issuer's keys, so it cannot check the JWT; try again soon")
)

func refusal(detail string) *call.Error { return call.Errorf(call.CodeUnauthenticated, "%s", detail) }

// Verifier checks the JWTs of one issuer for one audience.
type Verifier struct {
	issuer, audience string
	keys             *keySource
	verified         *lru.Cache[[sha256.Size]byte, verified]
}

// A verified token is trusted only while the key set is unchanged, so withdrawing its key ends it.
type verified struct {
	Identity
	keySet [sha256.Size]byte
}

// NewVerifier returns a Verifier, which fetches the keys when it first needs them.
func NewVerifier(jwksURL, issuer, audience string, log *slog.Logger) *Verifier {
	cache, _ := lru.New[[sha256.Size]byte, verified](cachedTokens) // it fails only for a size below 1
	return &Verifier{issuer: issuer, audience: audience, keys: newKeySource(jwksURL, log), verified: cache}
}

// Verify returns the token's bearer. The error is 401, or 503 if the token cannot be judged now.
func (v *Verifier) Verify(ctx context.Context, token string) (Identity, *call.Error) {
	if len(token) > maxTokenBytes {
		return Identity{}, errMalformed
	}
	digest := sha256.Sum256([]byte(token))
	known, ok := v.verified.Get(digest)
	if !ok || known.keySet != v.keys.current(ctx).digest {
		var err *call.Error
		known, err = v.check(ctx, token)
		if err != nil {
			return Identity{}, err
		}
		v.verified.Add(digest, known)
	}
	if !time.Now().Before(known.Expires) {
		return Identity{}, errExpired
	}
	return known.Identity, nil
}

type claims struct {
	jwt.Claims
	// Audience decodes a string or a list of them, and issuers write scope both ways.
	Scope *jwt.Audience `json:"scope"`
}

func (v *Verifier) check(ctx context.Context, token string) (verified, *call.Error) {
	parsed, err := jwt.ParseSigned(token, algorithms)
	if err != nil {
		return verified{}, errMalformed
	}
	set := v.keys.current(ctx)
	signer := set.signer(parsed)
	if signer == nil {
		// The issuer may have begun to use a key that is newer than the set.
		set = v.keys.newerThan(ctx, set)
		signer = set.signer(parsed)
		if signer == nil {
			if set.failed && !set.has(parsed.Headers[0].KeyID) {
				return verified{}, errNoKeySet
			}
			return verified{}, errSignature
		}
	}
	var c claims
	if parsed.UnsafeClaimsWithoutVerification(&c) != nil { // signer has verified them
		return verified{}, errClaims
	}
	if err := v.checkClaims(c); err != nil {
		return verified{}, err
	}
	who := Identity{Name: c.Subject, Issued: true, Grants: c.grants(), Expires: c.Expiry.Time(), Credential: v.credential(signer)}
	return verified{who, set.digest}, nil
}

func (v *Verifier) credential(signer *jose.JSONWebKey) [sha256.Size]byte {
	thumbprint, _ := signer.Thumbprint(crypto.SHA256) // it fails only for a key that can verify nothing
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %x", v.issuer, v.audience, thumbprint))
}

// checkCredential returns nil if one of the credentials that v admits now matches.
func (v *Verifier) checkCredential(ctx context.Context, matches func([sha256.Size]byte) bool) *call.Error {
	signs := func(k jose.JSONWebKey) bool { return matches(v.credential(&k)) }
	set := v.keys.current(ctx)
	if slices.ContainsFunc(set.keys, signs) {
		return nil
	}
	// The gateway that gave the ticket may have had a newer set.
	set = v.keys.newerThan(ctx, set)
	switch {
	case slices.ContainsFunc(set.keys, signs):
		return nil
	case set.failed:
		return errNoKeySet
	}
	return errTicketWithdrawn
}

func (v *Verifier) checkClaims(c claims) *call.Error {
	switch {
	case c.Issuer != v.issuer:
		return errIssuer
	case !c.Audience.Contains(v.audience):
		return errAudience
	case c.Expiry == nil:
		return errNoExpiry
	case c.NotBefore != nil && time.Until(c.NotBefore.Time()) > clockSkew:
		return errEarly
	case c.Subject == "" || len(c.Subject) > maxSubjectBytes || strings.ContainsFunc(c.Subject, unicode.IsControl):
		return errSubject
	}
	return nil
}

// grants passes over the scopes that are meant for others, such as openid.
func (c claims) grants() (grants config.Grants) {
	if c.Scope == nil {
		return nil
	}
	for _, list := range *c.Scope {
		for scope := range strings.SplitSeq(list, " ") {
			if grant, err := config.ParseGrant(scope); err == nil {
				grants = append(grants, grant)
			}
		}
	}
	return grants
}
