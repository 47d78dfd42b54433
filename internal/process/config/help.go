package config

import (
	"fmt"
	"slices"
	"strings"
)

// HelpFor is Help for a command, which exports no telemetry and may read only some
// of cfg's variables: those whose names, after the prefix, have one of the beginnings.
func HelpFor(cfg any, beginnings ...string) string {
	var b strings.Builder
	b.WriteString("Settings, from the environment:\n\n")
	for _, s := range Settings(cfg) {
		begins := func(beginning string) bool { return strings.HasPrefix(s.Name, Prefix+beginning) }
		if len(beginnings) == 0 || slices.ContainsFunc(beginnings, begins) {
			fmt.Fprintf(&b, "  %s (default: %s)\n", s.Name, s.Default)
			writeWrapped(&b, s.Meaning+" Use "+s.Allowed+".")
		}
	}
	return b.String()
}
