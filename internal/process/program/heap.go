package program

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// headroom is memory that is never touched, and so takes none. The collector
// counts it as live, and lets that much more garbage gather between two runs.
// It is in pieces, since Go clears all of one that begins in memory which it has used before.
var headroom [32][]byte

// spaceCollections keeps a server with a small heap from collecting a hundred
// times a second under load. A higher GOGC would do that too, but would also
// multiply a large heap. It does nothing where GOGC or GOMEMLIMIT is set.
func spaceCollections() {
	if collectorIsSet() {
		return
	}
	for i := range headroom {
		headroom[i] = make([]byte, 1<<20)
	}
}

func collectorIsSet() bool { return os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" }

// easyMemory is how much a process may take before CapGarbage has it collect more often.
const easyMemory = 512 << 20

// CapGarbage keeps a large heap from doubling between two collections, which would undo a
// budget in bytes. A fixed limit would have a process that really needs more collect without
// pause, so the limit follows what is live. It does nothing where GOGC or GOMEMLIMIT is set.
func CapGarbage() {
	if collectorIsSet() {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(live)
	debug.SetMemoryLimit(max(easyMemory, int64(live[0].Value.Uint64()+live[1].Value.Uint64())/3*4))
	// The object is garbage at once, so this runs again after the next collection.
	runtime.AddCleanup(new([64]byte), func(struct{}) { CapGarbage() }, struct{}{})
}
