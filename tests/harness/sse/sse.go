// Package sse reads an entity's event stream, for tests and benchmarks alike.
package sse

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// maxLine is above the largest view.
const maxLine = 8 << 20

// Event is one server-sent event. Its ID is empty if it came with none.
type Event struct{ ID, Name, Data string }

// Watch passes on each event at url that follows lastID, which may be empty.
// It returns why the stream ended, and so never nil.
func Watch(ctx context.Context, url, lastID string, each func(Event)) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	if lastID != "" {
		req.Header.Set("Last-Event-ID", lastID)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(resp.Body)
		return fmt.Errorf("GET %s: %s: %s", url, resp.Status, body)
	}
	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(nil, maxLine)
	var e Event
	for lines.Scan() {
		// Only a blank line ends an event, so one that is cut short is never passed on.
		if lines.Text() == "" {
			if e.Name != "" {
				each(e)
			}
			e = Event{}
		}
		field, value, _ := strings.Cut(lines.Text(), ":")
		switch value = strings.TrimPrefix(value, " "); field {
		case "id":
			e.ID = value
		case "event":
			e.Name = value
		case "data":
			e.Data += value
		}
	}
	return cmp.Or(lines.Err(), io.EOF)
}
