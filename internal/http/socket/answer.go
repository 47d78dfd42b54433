package socket

import (
	"bytes"
	"encoding/json"
	"math"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.opentelemetry.io/otel/trace"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Answer is a message for the client: head, body and a closing brace. The body may be shared, and is never changed.
type Answer struct{ head, body []byte }

func (a Answer) size() int { return len(a.head) + len(a.body) + len("}") }

var emptyResult = []byte("{}")

func begin(id string, more int) []byte {
	return append(append(make([]byte, 0, len(`{"id":,"cursor":"","event":"","data":`)+len(id)+more), `{"id":`...), id...)
}

func appendString[T string | []byte](to []byte, text T) []byte {
	to, _ = jsontext.AppendQuote(to, text) // it replaces what is not UTF-8
	return to
}

// Result answers a call that has succeeded. The zero reply gives the empty result.
func Result(id string, reply *call.Reply) Answer {
	head := begin(id, len(reply.Version))
	if reply.Version != "" {
		head = appendString(append(head, `,"version":`...), reply.Version)
	}
	if reply.Replayed {
		head = append(head, `,"replayed":true`...)
	}
	body := reply.Body
	if len(body) == 0 {
		body = emptyResult
	}
	return Answer{append(head, `,"result":`...), body}
}

// Done answers a message that has no result.
func Done(id string) Answer { return Result(id, &call.Reply{}) }

// Admitted answers an auth, whose token expires at a time unless that is zero.
func Admitted(id string, expires time.Time) Answer {
	head := begin(id, 0)
	if !expires.IsZero() {
		head = appendString(append(head, `,"expires_at":`...), expires.UTC().Format(time.RFC3339))
	}
	return Answer{append(head, `,"result":`...), emptyResult}
}

// Problem answers a message that has failed, or ends a watch.
func Problem(id string, reply *call.Reply, traceID trace.TraceID) Answer {
	rest := struct {
		Problem    call.Problem `json:"problem"`
		Replayed   bool         `json:"replayed,omitempty"`
		RetryAfter float64      `json:"retry_after,omitempty"`
	}{reply.Err.Problem(traceID), reply.Replayed, math.Ceil(reply.Err.After.Seconds())}
	text, _ := json.Marshal(rest) // it has only strings and finite numbers
	return Answer{append(begin(id, 0), ','), text[1 : len(text)-1]}
}

// Event is one of a watch's events. A list of those who are present is told which of them is self.
func Event(id string, cursor, name, data []byte, self string) Answer {
	head := appendString(append(begin(id, len(cursor)+len(name)), `,"event":`...), name)
	if len(cursor) > 0 {
		head = appendString(append(head, `,"cursor":`...), cursor)
	}
	head = append(head, `,"data":`...)
	if len(cursor) == 0 && bytes.HasPrefix(data, []byte(`{"present":`)) {
		return Answer{append(appendString(append(head, `{"self":`...), self), ','), data[1:]}
	}
	return Answer{head, data}
}
