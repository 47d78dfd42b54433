//go:build shardkeel_nofence

package store

import "strings"

// asBuilt takes the fence out of the commit script, so that the fault tests can
// show that their checker notices. A program built so loses data.
func asBuilt(source string) string {
	const check = "if fence == expected then"
	if strings.Count(source, check) != 1 {
		panic("commit.lua no longer checks the fence with: " + check)
	}
	return strings.Replace(source, check, "if true then", 1)
}
