package config

import (
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// For a service named shardkeel or shardkeel-gateway, Kubernetes gives every
// pod of the namespace variables that begin with our prefix.
var (
	serviceVariable = regexp.MustCompile(`_(SERVICE_HOST|SERVICE_PORT(_[A-Z0-9_]+)?|PORT_[0-9]+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)$`)
	serviceURL      = regexp.MustCompile(`^(tcp|udp|sctp)://`)
)

// WarnUnknown logs each SHARDKEEL_* variable that no program reads, with the
// nearest known name. Another program's settings pass, so that gateways and
// workers can share one environment. Values are not logged: the variable may be
// a misspelt secret.
func (e Env) WarnUnknown(log *slog.Logger) {
	known := knownNames()
	for _, name := range slices.Sorted(maps.Keys(e)) {
		if !strings.HasPrefix(name, Prefix) || slices.Contains(known, name) || injected(name, e[name]) {
			continue
		}
		log.Warn("ignoring an unknown setting", "name", name, "nearest", nearest(name, known))
	}
}

// injected tells a person's SHARDKEEL_PORT=8080, which deserves the warning,
// from Kubernetes's by the value.
func injected(name, value string) bool {
	return serviceVariable.MatchString(name) || strings.HasSuffix(name, "_PORT") && serviceURL.MatchString(value)
}

func knownNames() []string {
	var names []string
	for _, f := range slices.Concat(fields(Gateway{}), fields(StockWorker{}), fields(CLI{})) {
		names = append(names, f.name)
		if f.secret {
			names = append(names, f.name+fileSuffix)
		}
	}
	return names
}

// nearest prefers a name of which only a part was given, such as HEARTBEAT for
// HEARTBEAT_INTERVAL; edit distance alone would pick any short name.
func nearest(name string, known []string) string {
	short := strings.ToUpper(strings.TrimPrefix(name, Prefix))
	longer := slices.DeleteFunc(slices.Clone(known), func(k string) bool {
		return !strings.Contains(strings.TrimPrefix(k, Prefix), short)
	})
	if len(longer) > 0 {
		known = longer
	}
	return slices.MinFunc(known, func(a, b string) int {
		return levenshtein.ComputeDistance(Prefix+short, a) - levenshtein.ComputeDistance(Prefix+short, b)
	})
}
