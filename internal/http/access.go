package httpapi

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/shardkeel/shardkeel/internal/auth"
	"github.com/shardkeel/shardkeel/internal/call"
	"github.com/shardkeel/shardkeel/internal/config"
)

// An endpoint is a handler and who may reach it. Make one with needs, open or static:
// newRouter refuses any other, so that no route is open by oversight.
type endpoint struct {
	serve handler
	scope config.Scope
	open  bool
	// stream marks an event stream, which a ticket opens too and which is not a call in flight.
	stream bool
	// static marks a file of the console. It tells nothing of the cluster, and a
	// browser names an Origin even when it loads a script for a page of ours.
	static bool
}

func needs(scope config.Scope, h handler) endpoint { return endpoint{serve: h, scope: scope} }

func open(h handler) endpoint { return endpoint{serve: h, open: true} }

func static(h handler) endpoint { return endpoint{serve: h, open: true, static: true} }

func (e endpoint) streaming() endpoint {
	e.stream = true
	return e
}

// documentPattern is the one route that a scope reaches however far it is
// narrowed, because every caller needs the document to make a client.
const documentPattern = "/openapi.json"

// None of these quotes the request, which may hold a secret in the wrong place.
var (
	errNoToken = unauthenticated("this request needs an API key's secret or a JWT; send it in one header, as Authorization: Bearer <secret>")
	errNoKey   = unauthenticated("the bearer token is not the secret of any key; send the secret alone, without the key's name or scopes")

	errCrossOrigin = forbidden("a gateway without API keys takes no writes from a web page of another origin; " +
		"call it from a server, or list the origin in SHARDKEEL_CORS_ORIGINS; open the console by localhost or an IP address, or set SHARDKEEL_API_KEYS")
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
	if !x.opts.authenticates() {
		return x.refuseForeignPage(e)
	}
	// A browser never adds a bearer token by itself, so with credentials a
	// foreign page is one more caller without any.
	if e.open {
		return nil
	}
	if e.stream && x.r.Header["Authorization"] == nil {
		return x.redeemTicket()
	}
	if err := x.identify(); err != nil {
		return err
	}
	return x.authorize(e.scope)
}

func (o *Options) authenticates() bool { return len(o.Keys) > 0 || o.JWT != nil }

// identify sets x.caller from the bearer token.
func (x *exchange) identify() (err *call.Error) {
	token, ok := bearerToken(x.r.Header["Authorization"])
	if !ok {
		return errNoToken
	}
	if key := findKey(x.opts.Keys, token); key != nil {
		x.caller = auth.Identity{Name: key.Name, Grants: key.Grants}
		return nil
	}
	if x.opts.JWT == nil {
		return errNoKey
	}
	x.caller, err = x.opts.JWT.Verify(x.r.Context(), token)
	return err
}

// authorize judges the decoded name and id, which are those that the handler passes on.
func (x *exchange) authorize(scope config.Scope) *call.Error {
	switch grants := x.caller.Grants; {
	case grants.Cover(scope, cmp.Or(x.typ, x.service), x.id):
		return nil
	case !grants.Include(scope):
		return forbidden("this token lacks the scope " + scope.String() + "; use one that has it")
	case x.route.pattern == documentPattern:
		return nil
	}
	return forbidden("this token's scope " + scope.String() + " is narrowed to other names or ids; use one that covers this path")
}

// nameCaller tells the entity who calls.
func (x *exchange) nameCaller() {
	x.req.Caller = x.caller.Name
	// Idempotency keys are stored under the name, which a subject may share with
	// an API key. No client can send this mark, since its keys are printable.
	if x.caller.Issued && x.req.Key.Value != "" {
		x.req.Key.Value = "\tjwt\t" + x.req.Key.Value
	}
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
	if err != errNoToken {
		return `Bearer realm="shardkeel", error="invalid_token"`
	}
	return `Bearer realm="shardkeel"`
}

var crossOrigin = http.NewCrossOriginProtection()

// refuseForeignPage keeps a web page from using its visitor's access to the gateway.
func (x *exchange) refuseForeignPage(e endpoint) *call.Error {
	// A page whose own name was pointed at 127.0.0.1 is of the same origin to
	// the browser. Only Host gives it away.
	if x.opts.Loopback && !isLocalHost(x.r.Host, x.opts.HostName) {
		return errForeignHost
	}
	if e.static || x.opts.allowsOrigin(x.r) {
		return nil
	}
	// Beyond loopback any name may be the gateway's, as behind a port that Docker
	// publishes. But a browser's write has an Origin, and then the name must be
	// one that no stranger can point here.
	if crossOrigin.Check(x.r) != nil || x.r.Header["Origin"] != nil && !isLocalHost(x.r.Host, x.opts.HostName) && !fromOwnAddress(x.r) {
		return errCrossOrigin
	}
	return nil
}

// fromOwnAddress reports whether the page was loaded from the very IP address
// and port that it calls. With no name in between, it is the console.
func fromOwnAddress(r *http.Request) bool {
	origin, err := url.Parse(r.Header.Get("Origin"))
	return err == nil && origin.Host == r.Host && net.ParseIP(origin.Hostname()) != nil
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
