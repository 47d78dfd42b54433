package httpapi

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

var (
	errCrossOrigin = forbidden("a gateway without API keys takes no writes from a web page of another origin; " +
		"call it from a server, or list the origin in SHARDKEEL_CORS_ORIGINS; " +
		"open the console by localhost, an IP address or a name in SHARDKEEL_ALLOWED_HOSTS, or set SHARDKEEL_API_KEYS")
	errForeignHost = forbidden("a gateway without API keys does not answer to this Host, since a web page could have pointed the name here; " +
		"call it by localhost or the address that it listens on, add the name to SHARDKEEL_ALLOWED_HOSTS, or set SHARDKEEL_API_KEYS")

	crossOrigin = http.NewCrossOriginProtection()

	// Nobody can register a name under these, which Kubernetes, Docker and clouds give to their own hosts.
	privateDomains = []string{".svc", ".cluster.local", ".internal"}
)

// refuseForeignPage keeps a web page from using its visitor's access to the gateway.
func (x *exchange) refuseForeignPage(e endpoint) *call.Error {
	// In DNS rebinding, a page's own name resolves to the gateway. The browser sees one
	// origin, so only Host tells its reads from a program's. Over HTTPS the attack
	// fails anyway, because the gateway has no certificate for that name.
	host := hostOf(x.r)
	own := x.opts.isOwnName(host)
	if !own && (x.opts.Loopback || !e.probe && x.r.TLS == nil && !isPrivateName(host)) {
		return errForeignHost
	}
	if e.static || x.opts.allowsOrigin(x.r) {
		return nil
	}
	// A browser's write has an Origin, and needs one of our own names or addresses, not just a private name.
	if crossOrigin.Check(x.r) != nil || x.r.Header["Origin"] != nil && !own && !fromOwnAddress(x.r) {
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

// hostOf leaves out the port, which a tunnel changes.
func hostOf(r *http.Request) string {
	host := r.Host
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		host = host[:colon]
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
}

// isOwnName reports whether host is loopback, or a name that the operator gave.
func (o *Options) isOwnName(host string) bool {
	// No browser leaves Host out, but the probes of some load balancers do.
	if host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") || slices.Contains(o.HostNames, host) {
		return true
	}
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback()
}

// isPrivateName reports whether the public DNS has no say in where host leads:
// it is an address, a bare name such as a service's, or under a private domain.
func isPrivateName(host string) bool {
	if !strings.Contains(host, ".") || slices.ContainsFunc(privateDomains, func(d string) bool { return strings.HasSuffix(host, d) }) {
		return true
	}
	_, err := netip.ParseAddr(host)
	return err == nil
}
