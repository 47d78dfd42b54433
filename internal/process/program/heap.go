package program

import "os"

// headroom is memory that is never touched, and so takes none. The collector
// counts it as live, and lets that much more garbage gather between two runs.
var headroom []byte //nolint:unused // only the collector reads it

// spaceCollections keeps a server with a small heap from collecting a hundred
// times a second under load. A higher GOGC would do that too, but would also
// multiply a large heap. It does nothing where GOGC or GOMEMLIMIT is set.
func spaceCollections() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		headroom = make([]byte, 32<<20)
	}
}
