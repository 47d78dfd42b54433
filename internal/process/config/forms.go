package config

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/Masterminds/semver/v3"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A form is the set of values that a setting takes.
type form struct {
	// allowed completes the sentence "use …".
	allowed string
	// clean returns the usual spelling of a value that is not empty, and
	// whether the value is allowed.
	clean func(string) (string, bool)
}

// forms are chosen by a field's `form` tag.
var forms = map[string]form{
	"redis":          {"a redis://, rediss://, redis+sentinel:// or redis+cluster:// URL (rediss+ for TLS), with special characters in a password percent-encoded", cleanRedisURL},
	"password-file":  {"the path of a file that holds only the password", cleanPath},
	"cluster":        {"1 to 64 letters, digits, dots, hyphens and underscores", matching(clusterName)},
	"level":          {"debug, info, warn or error", keywords("debug", "info", "warn=warning", "error")},
	"format":         {"text or json", keywords("text", "json")},
	"durability":     {"auto, primary, replica or none", keywords(DurabilityAuto, DurabilityPrimary, DurabilityReplica, DurabilityNone)},
	"rebalance":      {"load or count", keywords(RebalanceByLoad, RebalanceByCount)},
	"listen":         {"host:port or :port, such as 127.0.0.1:9000; port 0 picks a free one", cleanListen},
	"listen-or-none": {"host:port or :port, such as 127.0.0.1:9000, or none", orNone(cleanListen)},
	"advertise":      {"a host or host:port that others can dial, such as 10.0.0.5:7070", cleanAdvertise},
	"path":           {"the path of a PEM file", cleanPath},
	"host":           {"a DNS name or an IP address", cleanHost},
	"label":          {"at most 253 bytes of printable text", cleanLabel},
	"semver":         {"a semantic version, such as 1.4.0", cleanVersion},
	"names":          {"comma-separated names that match " + call.NamePattern + ", or none", orNone(cleanNames)},
	"builtins":       {"all, none, or some of " + strings.Join(call.Builtins, ", "), cleanBuiltins},
	"sizes":          {"comma-separated name:size, such as storage:64,cpu:4, with sizes from 1 to 1000000 and each of " + strings.Join(sizedDispatchers, ", ") + " at most once", cleanSizes},
	"share":          {"a number above 0 and at most 1, such as 0.25", cleanShare},
	"keys":           {"comma-separated name:secret:scope+scope, with the scopes read, write and admin, each whole or narrowed as in write@cart/id-prefix, write@cart=id or write@cart.method, and no colon or comma in a secret", cleanKeys},
	"jwks":           {"an https:// URL, or http:// on a network that you trust", cleanJWKSURL},
	"claim":          {"the name of one claim, of at most 253 bytes", cleanAudienceClaim},
	"claims":         {"comma-separated names of claims, such as scp,roles or realm_access.roles, of at most 253 bytes together", cleanClaims},
	"scope":          {"at most 253 printable ASCII characters with no space, quote or backslash, such as api/, or none", orNone(matching(scopeText))},
	"origins":        {"comma-separated origins with no path, such as https://app.example.com, or *, or none", orNone(cleanOrigins)},
	"hosts":          {"comma-separated DNS names with no scheme, port or wildcard, such as api.example.com, or none", orNone(cleanHosts)},
	"endpoints":      {"up to 32 comma-separated http:// or https:// base URLs with no credentials or query, or none", orNone(cleanEndpoints)},
	"postgres":       {"a postgres:// URL, with special characters in a password percent-encoded, or libpq's key=value pairs", func(s string) (string, bool) { return s, true }},
	"gateway":        {"an http:// or https:// URL with no credentials or query", cleanGatewayURL},
	"token":          {"printable ASCII", matching(bearerToken.MatchString)},
	"signing":        {"at least 16 bytes, such as the output of openssl rand -hex 32", cleanSigningSecret},
	"auth":           {"none, or leave it unset", keywords(AuthNone)},
}

// faults say, for some forms, what is wrong with a value that must not be shown.
var faults = map[string]func(string) error{"keys": keysFault, "endpoints": endpointsFault, "auth": authFault, "jwks": jwksFault}

var (
	// The name starts every Redis key, so it holds no brace (a hash tag), colon
	// (the separator) or glob character (SCAN).
	clusterName = wordOf(`[A-Za-z0-9._-]`, 64)
	dnsName     = wordOf(`[A-Za-z0-9._-]`, 253)
)

// formOf goes by the field's `form` tag, or else by its type, `min` and `max`.
func formOf(f reflect.StructField) form {
	if named, ok := forms[f.Tag.Get("form")]; ok {
		return named
	}
	switch f.Type {
	case reflect.TypeFor[bool]():
		return form{"true or false", keywords("true=1=yes=on", "false=0=no=off")}
	case reflect.TypeFor[int]():
		return ranged(f, "a whole number from %s to %s", strconv.Atoi)
	case reflect.TypeFor[Bytes]():
		return ranged(f, "a size from %s to %s, such as 4096, 500kB or 2MiB", parseBytes)
	case reflect.TypeFor[time.Duration]():
		return ranged(f, "a duration with a unit from %s to %s, such as 250ms or 5s", parseDuration)
	}
	panic("config: the field " + f.Name + " has no form")
}

// spaceByUnit is the space in "5 s" or "1h 30m", but not that in "1 5s".
var spaceByUnit = regexp.MustCompile(`([0-9])\p{Zs}+([a-zµ])|([a-z])\p{Zs}+([0-9])`)

func parseDuration(s string) (time.Duration, error) {
	// ParseDuration lets a zero go without a unit.
	if strings.HasSuffix(s, "0") {
		return 0, fmt.Errorf("%q has no unit", s)
	}
	s = strings.ToLower(s)
	for spaceByUnit.MatchString(s) {
		s = spaceByUnit.ReplaceAllString(s, "$1$2$3$4")
	}
	return time.ParseDuration(s)
}

func ranged[T cmp.Ordered](f reflect.StructField, allowed string, parse func(string) (T, error)) form {
	least, errLeast := parse(f.Tag.Get("min"))
	most, errMost := parse(f.Tag.Get("max"))
	if errLeast != nil || errMost != nil {
		panic("config: the field " + f.Name + " has no range")
	}
	return form{fmt.Sprintf(allowed, f.Tag.Get("min"), f.Tag.Get("max")), func(s string) (string, bool) {
		v, err := parse(s)
		return fmt.Sprint(v), err == nil && least <= v && v <= most
	}}
}

// keywords takes words in any letter case. Each may list synonyms after "=".
func keywords(words ...string) func(string) (string, bool) {
	return func(s string) (string, bool) {
		for _, word := range words {
			if spellings := strings.Split(word, "="); slices.Contains(spellings, strings.ToLower(s)) {
				return spellings[0], true
			}
		}
		return "", false
	}
}

// wordOf returns a test for 1 to so many characters of an ASCII class. A pattern
// that counted them would be compiled, as every program starts, to a state for each.
func wordOf(class string, most int) func(string) bool {
	re := regexp.MustCompile("^" + class + "+$")
	return func(s string) bool { return len(s) <= most && re.MatchString(s) }
}

func matching(fits func(string) bool) func(string) (string, bool) {
	return func(s string) (string, bool) { return s, fits(s) }
}

func orNone(clean func(string) (string, bool)) func(string) (string, bool) {
	return func(s string) (string, bool) {
		if strings.EqualFold(s, "none") {
			return "", true
		}
		return clean(s)
	}
}

// cleanRedisURL checks the outline only. The store knows each topology's options.
func cleanRedisURL(s string) (string, bool) {
	scheme, rest, _ := strings.Cut(s, "://")
	scheme, known := keywords("redis", "rediss", "redis+sentinel", "redis+cluster", "rediss+sentinel", "rediss+cluster")(scheme)
	s = scheme + "://" + rest
	u, err := url.Parse(s)
	// A bare "#" or "/" in a password ends the host early, and the first part of
	// the password would then show up in logs as an address.
	return s, known && err == nil && u.Host != "" && u.Fragment == "" && !strings.Contains(u.EscapedPath(), "@")
}

func splitAddr(s string) (host string, port uint64, ok bool) {
	host, digits, err := net.SplitHostPort(s)
	if err != nil {
		return "", 0, false
	}
	port, err = strconv.ParseUint(digits, 10, 16)
	return host, port, err == nil && (host == "" || validHost(host))
}

func validHost(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || dnsName(host) && strings.Trim(host, "0123456789.") != ""
}

func wildcard(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "" || err == nil && ip.IsUnspecified()
}

func cleanListen(s string) (string, bool) {
	_, _, ok := splitAddr(s)
	return s, ok
}

func cleanAdvertise(s string) (string, bool) {
	if host, port, ok := splitAddr(s); ok {
		return s, port != 0 && !wildcard(host)
	}
	return s, validHost(s) && !wildcard(s)
}

func cleanLabel(s string) (string, bool) {
	return s, len(s) <= 253 && utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}

func cleanVersion(s string) (string, bool) {
	if s[0] == 'v' || s[0] == 'V' {
		s = s[1:]
	}
	_, err := semver.StrictNewVersion(s)
	return s, err == nil
}

// cleanNames drops spaces, repeats and empty items, which templates leave behind.
func cleanNames(s string) (string, bool) {
	var names []string
	for name := range strings.SplitSeq(s, ",") {
		name = strings.TrimSpace(name)
		if name == "" || slices.Contains(names, name) {
			continue
		}
		if !call.ValidName(name) {
			return "", false
		}
		names = append(names, name)
	}
	return strings.Join(names, ","), true
}

func cleanBuiltins(s string) (string, bool) {
	s, ok := cleanNames(strings.ToLower(s))
	unknown := slices.ContainsFunc(strings.Split(s, ","), func(name string) bool { return !slices.Contains(call.Builtins, name) })
	return s, ok && (s == "all" || s == "none" || !unknown)
}

func cleanShare(s string) (string, bool) {
	v, err := strconv.ParseFloat(s, 64)
	return s, err == nil && v > 0 && v <= 1
}

// sizedDispatchers are the standard dispatchers that run handlers.
var sizedDispatchers = []string{"default", "ingest", "storage", "broker", "target", "cpu", "jobs"}

func cleanSizes(s string) (string, bool) {
	var names, items []string
	for item := range strings.SplitSeq(strings.ToLower(s), ",") {
		if strings.TrimSpace(item) == "" {
			continue
		}
		name, digits, _ := strings.Cut(item, ":")
		name = strings.TrimSpace(name)
		size, err := strconv.Atoi(strings.TrimSpace(digits))
		if err != nil || size < 1 || size > 1_000_000 || !slices.Contains(sizedDispatchers, name) || slices.Contains(names, name) {
			return "", false
		}
		names, items = append(names, name), append(items, name+":"+strconv.Itoa(size))
	}
	return strings.Join(items, ","), true
}
