package config

import "runtime/debug"

// BuildVersion returns the SemVer of the program's main module, with no leading
// v, or 0.0.0 where the build recorded none. In a user's worker that is the
// version of the user's code, which is what a rolling update compares.
func BuildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		if version, ok := cleanVersion(info.Main.Version); ok {
			return version
		}
	}
	return "0.0.0"
}
