package httpapi

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/shardkeel/shardkeel/internal/call"
	"github.com/shardkeel/shardkeel/internal/config"
)

// An endpoint is a handler and who may reach it. Make one with needs or open:
// newRouter refuses any other, so that no route is open by oversight.
type endpoint struct {
	serve handler
	scope config.Scope
	open  bool
}

func needs(scope config.Scope, h handler) endpoint { return endpoint{serve: h, scope: scope} }

func open(h handler) endpoint { return endpoint{serve: h, open: true} }

// None of these quotes the request, which may hold a secret in the wrong place.
var (
	errNoToken = unauthenticated("this request needs an API key; send its secret in one header, as Authorization: Bearer <secret>")
	errNoKey   = unauthenticated("the bearer token is not the secret of any key; send the secret alone, without the key's name or scopes")

	errCrossOrigin = forbidden("a gateway without API keys takes no writes from a web page of another origin; call it from a server")
	errForeignHost = forbidden("a gateway on loopback without API keys answers only to a Host of localhost or a loopback address; " +
		"use one of those, make your proxy send one, or set SHARDKEEL_API_KEYS")
)

func unauthenticated(detail string) *call.Error {
	return call.Errorf(call.CodeUnauthenticated, "%s", detail)
}

func forbidden(detail string) *call.Error { return call.Errorf(call.CodeForbidden, "%s", detail) }

// admit decides whether the request may reach e. It reads only headers, and
// consults nothing of the cluster.
func (x *exchange) admit(e endpoint) *call.Error {
	if len(x.opts.Keys) == 0 {
		return x.refuseForeignPage()
	}
	// A browser never adds a bearer token by itself, so with keys a foreign
	// page is one more caller without a key.
	if e.open {
		return nil
	}
	token, ok := bearerToken(x.r.Header["Authorization"])
	if !ok {
		return errNoToken
	}
	if x.key = findKey(x.opts.Keys, token); x.key == nil {
		return errNoKey
	}
	if x.key.Scopes&e.scope != e.scope {
		return forbidden("this key lacks the scope " + e.scope.String() + "; use one that has it")
	}
	return nil
}

func bearerToken(lines []string) (string, bool) {
	if len(lines) != 1 {
		return "", false
	}
	scheme, token, _ := strings.Cut(lines[0], " ")
	token = strings.TrimLeft(token, " ")
	return token, token != "" && strings.EqualFold(scheme, "Bearer")
}

// findKey compares digests, and all of them, so its time tells nothing of a
// secret's length or content, nor of a key's place in the list.
func findKey(keys config.Keys, token string) *config.Key {
	var buffer [128]byte // spares a token of usual length an allocation
	digest := sha256.Sum256(append(buffer[:0], token...))
	found := -1
	for i := range keys {
		found = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(digest[:], keys[i].Digest[:]), i, found)
	}
	if found < 0 {
		return nil
	}
	return &keys[found]
}

// challenge is the value of WWW-Authenticate. RFC 6750 names an error only to
// a caller that sent a token.
func challenge(err *call.Error) string {
	if err == errNoKey {
		return `Bearer realm="shardkeel", error="invalid_token"`
	}
	return `Bearer realm="shardkeel"`
}

var crossOrigin = http.NewCrossOriginProtection()

// refuseForeignPage keeps a web page from using its visitor's access to the gateway.
func (x *exchange) refuseForeignPage() *call.Error {
	// A page whose own name was pointed at 127.0.0.1 is of the same origin to
	// the browser. Only Host gives it away.
	if x.opts.Loopback && !isLocalHost(x.r.Host, x.opts.HostName) {
		return errForeignHost
	}
	// Beyond loopback any name may be the gateway's, as behind a port that Docker
	// publishes. But a browser's write has an Origin, and the gateway serves no
	// page that would send one.
	if crossOrigin.Check(x.r) != nil || x.r.Header["Origin"] != nil && !isLocalHost(x.r.Host, x.opts.HostName) {
		return errCrossOrigin
	}
	return nil
}

// isLocalHost ignores the port, which a tunnel changes.
func isLocalHost(host, ownName string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	// No browser leaves Host out, but the probes of some load balancers do.
	if host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") || strings.EqualFold(host, ownName) {
		return true
	}
	ip, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil && ip.IsLoopback()
}
