//go:build race

package harness

// Race says that the test binary, and so each program, has the race detector.
const Race = true
