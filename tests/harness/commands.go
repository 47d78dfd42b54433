package harness

import "github.com/shardkeel/shardkeel/internal/testing/redistest"

// IsSweepStep reports whether a command is a commit that removes a step's weight of unreachable rows.
func IsSweepStep(c redistest.Command) bool { return c.IsScript() && c.Has("#fence") && c.Has("65536") }
