package telemetry

import (
	"bytes"
	"context"
	"net/url"
	"runtime/pprof"
	"strconv"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// maxProfileSeconds is the longest CPU profile, which fits the servers' write timeouts.
const maxProfileSeconds = 20

const binaryProfile = "application/octet-stream"

// debugLevels are the values of ?debug=. Those above zero ask for text.
var debugLevels = map[string]int{"": 0, "0": 0, "1": 1, "2": 2}

// Profile returns one of the runtime's profiles, as "go tool pprof" asks for them.
// The one named "profile" is of the CPU. Importing net/http/pprof instead would
// put them on the default mux of every user's program.
func Profile(ctx context.Context, name string, query url.Values) (body []byte, contentType string, err *call.Error) {
	var out bytes.Buffer
	if p := pprof.Lookup(name); p != nil {
		debug, ok := debugLevels[query.Get("debug")]
		if !ok {
			return nil, "", call.Errorf(call.CodeInvalidRequest, "debug must be 0, 1 or 2")
		}
		_ = p.WriteTo(&out, debug) // writing to a buffer cannot fail
		if debug > 0 {
			return out.Bytes(), "text/plain; charset=utf-8", nil
		}
		return out.Bytes(), binaryProfile, nil
	}
	if name != "profile" {
		return nil, "", call.Errorf(call.CodeNotFound, "there is no profile %.40q; ask for profile, heap, allocs or goroutine", name)
	}
	seconds := 10
	if query.Has("seconds") {
		seconds, _ = strconv.Atoi(query.Get("seconds"))
		if seconds < 1 || seconds > maxProfileSeconds {
			return nil, "", call.Errorf(call.CodeInvalidRequest, "seconds must be from 1 to %d", maxProfileSeconds)
		}
	}
	if pprof.StartCPUProfile(&out) != nil {
		return nil, "", call.Errorf(call.CodeBusy, "a CPU profile is being taken already; try again when it is done")
	}
	pause.For(ctx, time.Duration(seconds)*time.Second)
	pprof.StopCPUProfile()
	return out.Bytes(), binaryProfile, nil
}
