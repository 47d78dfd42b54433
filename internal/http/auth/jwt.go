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

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// This must leave room in a request's headers for the rest.
	maxTokenBytes = 28 << 10
	// Beyond this many, the least recently used token is verified again when it returns.
	cachedTokens = 10_000
	// A token whose grants and claims take more memory is verified each time.
	cachedTokenBytes = 16 << 10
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
	// Claims are a JWT's, as a JSON object.
	Claims string
	// Expires is zero for a key.
	Expires time.Time
	// Credential is the digest of a key's secret, or of the JWT settings and a JWT's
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
	errMalformed = refusal("the bearer token is neither the secret of a key nor a JWT of at most 28 KiB that is signed with RSA, ECDSA or EdDSA")
	errSignature = refusal("the JWT is not signed by a key that the issuer publishes; get a new token")
	errExpired   = refusal("the JWT has expired; get a new token")

	errNoKeySet = call.Errorf(call.CodeUnavailable, "the gateway cannot get the issuer's keys, so it cannot check the JWT; try again soon")
)

func refusal(detail string) *call.Error { return call.Errorf(call.CodeUnauthenticated, "%s", detail) }

// Verifier checks the JWTs of one issuer for one audience.
type Verifier struct {
	settings config.JWT
	keys     *keySource
	verified *lru.Cache[[sha256.Size]byte, verified]
}

// A verified token is trusted only while the key set is unchanged, so withdrawing its key ends it.
type verified struct {
	Identity
	keySet [sha256.Size]byte
}

// NewVerifier returns a Verifier, which fetches the keys when it first needs them.
func NewVerifier(settings config.JWT, log *slog.Logger) *Verifier {
	cache, _ := lru.New[[sha256.Size]byte, verified](cachedTokens) // it fails only for a size below 1
	return &Verifier{settings: settings, keys: newKeySource(settings, log), verified: cache}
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
		if sizeOf(known.Identity) <= cachedTokenBytes {
			v.verified.Add(digest, known)
		}
	}
	if !time.Now().Before(known.Expires) {
		return Identity{}, errExpired
	}
	return known.Identity, nil
}

func sizeOf(who Identity) int {
	const overhead = 88 // a grant's struct, and the scope's own text
	bytes := len(who.Claims)
	for _, g := range who.Grants {
		bytes += overhead + len(g.Name) + len(g.Method) + len(g.Prefix)
	}
	return bytes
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
	who, refused := v.identify(parsed)
	who.Credential = v.credential(signer)
	return verified{who, set.digest}, refused
}

// identify reads a token whose signature has been verified.
func (v *Verifier) identify(token *jwt.JSONWebToken) (Identity, *call.Error) {
	c, err := readClaims(token)
	if err != nil {
		return Identity{}, err
	}
	if err := c.check(v.settings); err != nil {
		return Identity{}, err
	}
	grants, err := c.grants(v.settings)
	return Identity{Name: c.Subject, Issued: true, Grants: grants, Claims: string(c.text), Expires: c.Expiry.Time()}, err
}

// credential covers the settings, since a gateway that reads other claims might not have given the ticket.
func (v *Verifier) credential(signer *jose.JSONWebKey) [sha256.Size]byte {
	thumbprint, _ := signer.Thumbprint(crypto.SHA256) // it fails only for a key that can verify nothing
	s := v.settings
	text := fmt.Appendf(nil, "%q %q %x", s.JWTIssuer, s.JWTAudience, thumbprint)
	if s.JWTAudienceClaim+s.JWTScopePrefix != "" || len(s.JWTScopeClaims) > 0 {
		text = fmt.Appendf(text, " %q %q %q", s.JWTAudienceClaim, s.JWTScopeClaims, s.JWTScopePrefix)
	}
	return sha256.Sum256(text)
}

// ScopeName is how a token spells a scope.
func (v *Verifier) ScopeName(scope config.Scope) string {
	return v.settings.JWTScopePrefix + scope.String()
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
