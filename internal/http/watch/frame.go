package watch

import "github.com/shardkeel/shardkeel/internal/wire/call"

// The names of the events that carry a view.
const (
	viewEvent  = "view"
	resetEvent = "reset"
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
