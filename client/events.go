package client

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strings"
)

// A line can hold a view, which a cluster can allow 32 MiB.
const maxLineBytes = 33 << 20

// Event is one event of a stream.
type Event struct {
	// ID resumes the stream after this event, as Last-Event-ID.
	ID string
	// Name is "view" or "reset" where Data is the entity's view, and else the handler's own.
	Name string
	Data json.RawMessage
}

// Error makes a refusal an error.
func (p *Problem) Error() string { return p.Code + ": " + p.Detail }

// Events reads what [Client.StreamEvents] or [Client.StreamSingletonEvents]
// returned, and closes it when the loop ends. (Their WithResponse forms wait for
// the end of the body, and are of no use for a stream.)
//
// An error is the last thing that it yields; a refusal is a *[Problem]. It ends
// without one when the gateway closes the stream. To go on, open another with
// the ID of the last event, as [Watch] does.
func Events(resp *http.Response, err error) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if err != nil {
			yield(Event{}, err)
			return
		}
		defer func() { _ = resp.Body.Close() }()
		if resp.StatusCode != http.StatusOK || !strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
			yield(Event{}, refusal(resp))
			return
		}
		lines := bufio.NewScanner(resp.Body)
		lines.Buffer(nil, maxLineBytes)
		lines.Split(scanLinesOnce())
		var e Event
		for lines.Scan() {
			// Only its blank line shows that an event is whole.
			if len(lines.Bytes()) == 0 {
				if e.Data != nil && !yield(e, nil) {
					return
				}
				e = Event{}
			}
			switch field, value, _ := bytes.Cut(lines.Bytes(), []byte(": ")); string(field) {
			case "id":
				e.ID = string(value)
			case "event":
				e.Name = string(value)
			case "data": // a gateway sends one such line
				e.Data = bytes.Clone(value)
			}
		}
		if err := lines.Err(); err != nil {
			yield(Event{}, fmt.Errorf("read the event stream: %w", err))
		}
	}
}

// scanLinesOnce is bufio.ScanLines, but does not search a long line from its start after every read.
func scanLinesOnce() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

func refusal(resp *http.Response) error {
	var p Problem
	if err := json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&p); err != nil || p.Code == "" {
		return fmt.Errorf("the answer %s is neither an event stream nor a gateway's refusal; check the address", resp.Status)
	}
	return &p
}
