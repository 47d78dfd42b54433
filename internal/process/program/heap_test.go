package program

import (
	"runtime"
	"runtime/debug"
	"testing"
	"time"
)

func TestTheLimitOnGarbageFollowsWhatIsLive(t *testing.T) {
	t.Setenv("GOGC", "")
	t.Setenv("GOMEMLIMIT", "")
	CapGarbage()
	await := func(what string, holds func(limit int64) bool) {
		for end := time.Now().Add(time.Minute); !holds(debug.SetMemoryLimit(-1)); runtime.GC() {
			if time.Now().After(end) {
				t.Fatalf("the limit is %d, and not %s", debug.SetMemoryLimit(-1), what)
			}
		}
	}
	live := make([]byte, easyMemory)
	await("above what is live", func(limit int64) bool { return limit > easyMemory/4*5 && limit < 2*easyMemory })
	runtime.KeepAlive(live)
	await("back at its least", func(limit int64) bool { return limit == easyMemory })
}
