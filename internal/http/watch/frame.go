package watch

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

var keepAlive = [][]byte{[]byte(": keep-alive\n\n")}

// frame lays out one server-sent event.
func frame(e call.Event) []byte {
	data := []byte(e.Data)
	if len(data) == 0 {
		data = []byte("null") // a browser drops an event without data
	}
	b := make([]byte, 0, len("id: \nevent: \ndata: \n\n")+len(e.ID)+len(e.Name)+len(data))
	b = appendField(b, "id: ", e.ID)
	b = appendField(b, "event: ", e.Name)
	b = appendField(b, "data: ", data)
	return append(b, '\n')
}

// Fields undoes frame. A frame that only keeps a stream open has no name.
func Fields(f []byte) (id, name, data []byte) {
	id, rest, isEvent := bytes.Cut(f, []byte("\nevent: "))
	if !isEvent {
		return nil, nil, nil
	}
	name, data, _ = bytes.Cut(rest, []byte("\ndata: "))
	return id[len("id: "):], name, data[:len(data)-len("\n\n")]
}

// ForEventSource returns frames, in pieces, with the events open and error renamed _open and _error.
// A browser would take them for its own news of the connection. No declared name begins so.
func ForEventSource(frames [][]byte) [][]byte {
	pieces := make([][]byte, 0, len(frames))
	for _, f := range frames {
		_, rest, _ := bytes.Cut(f, []byte("\nevent: "))
		if bytes.HasPrefix(rest, []byte("open\n")) || bytes.HasPrefix(rest, []byte("error\n")) {
			pieces = append(pieces, f[:len(f)-len(rest)], []byte("_"), rest)
		} else {
			pieces = append(pieces, f)
		}
	}
	return pieces
}

// withoutOutcome returns the frames of a run with no result or problem in its status events, which would give away its view.
func withoutOutcome(frames [][]byte) [][]byte {
	const field = "\nevent: " + flow.StatusEvent + "\ndata: "
	frames = slices.Clone(frames) // others share them
	for i, f := range frames {
		if id, data, is := bytes.Cut(f, []byte(field)); is {
			var s flow.Status
			_ = json.Unmarshal(data, &s) // a worker has encoded it
			s.Result, s.Problem = nil, nil
			data, _ = json.Marshal(s)
			frames[i] = slices.Concat(id, []byte(field), data, []byte("\n\n"))
		}
	}
	return frames
}

// appendField leaves out line breaks, which would begin another field. In JSON
// they are only ever white space between tokens.
func appendField[T string | []byte](b []byte, label string, value T) []byte {
	b = append(b, label...)
	for i := range len(value) {
		if c := value[i]; c != '\n' && c != '\r' {
			b = append(b, c)
		}
	}
	return append(b, '\n')
}
