//go:build !shardkeel_nofence

package store

// asBuilt returns the commit script unchanged, as in every build but the fault tests' broken one.
func asBuilt(source string) string { return source }
