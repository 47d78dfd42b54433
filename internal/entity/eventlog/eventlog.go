// Package eventlog keeps an entity's log of events, and finds a viewer's place in it.
// Its state is a record.Log, and it has no lock, goroutine or clock.
package eventlog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// One answer takes at most this many stored events. The store bounds their bytes as it reads them.
	pageEvents = 256

	// The cursors of an entity that has no log: because it is absent, and although it is stored.
	absentCursor = "0"
	storedCursor = "0-stored"
	// graveMark joins a grave to one of those.
	graveMark = "~"
)

// Log is the log of one entity.
type Log struct {
	*record.Log
	ID string
	// History is how many events are kept.
	History int
	// Grave names the last removal of an entity with this id that had events, if that is remembered. An id with no log
	// looks the same before and after such a life, so its cursor has the grave, and one without it has missed those events.
	Grave string
}

// Begin gives a log that has no cursor one of its own, which tells it from that of a deleted entity.
// The text must be one that no log has had.
func (l Log) Begin(unique string) { l.Cursor = "0-" + unique }

// Step appends events, and trims the oldest beyond the history. It gives each event its id.
func (l Log) Step(events []call.Event, unique func() string) (ops []record.Op) {
	for i := range events {
		l.Last++
		events[i].ID = strconv.FormatUint(l.Last, 10) + "-" + unique()
		ops = append(ops, record.Put(record.EventField(l.ID, l.Last), record.Line(record.Event{Event: events[i], Prev: l.Cursor})))
		l.Cursor = events[i].ID
		// Two at a time works off a history that has been shortened.
		for range 2 {
			if l.Last-l.Trimmed > uint64(l.History) {
				l.Trimmed++
				ops = append(ops, record.Delete(record.EventField(l.ID, l.Trimmed)))
			}
		}
	}
	return ops
}

// Locate finds a viewer's cursor. It returns the fields of the next events, if the viewer is
// behind. It is not found if the viewer must start anew.
func (l Log) Locate(cursor string, stored bool) (next []string, found bool) {
	cursor, grave, _ := strings.Cut(cursor, graveMark)
	if isBlank(cursor) && l.Grave != "" && grave != l.Grave {
		return nil, false
	}
	count, _, _ := strings.Cut(cursor, "-")
	after, err := strconv.ParseUint(count, 10, 64)
	switch {
	case err != nil || after < l.Trimmed || after > l.Last:
		return nil, false
	case after < l.Last:
		return record.EventFields(l.ID, after, min(l.Last, after+pageEvents)), true
	}
	return nil, cursor == l.Cursor || cursor == absentCursor || cursor == storedCursor && stored
}

// End is the cursor of a viewer that has seen everything.
func (l Log) End(stored bool) string {
	cursor := absentCursor
	if stored {
		cursor = cmp.Or(l.Cursor, storedCursor)
	}
	if isBlank(cursor) && l.Grave != "" {
		return cursor + graveMark + l.Grave
	}
	return cursor
}

// isBlank reports whether a cursor is that of an entity with no log.
func isBlank(cursor string) bool {
	cursor, _, _ = strings.Cut(cursor, graveMark)
	return cursor == absentCursor || cursor == storedCursor
}

// Continue returns those of some stored events that continue a cursor. If there
// are none, they were trimmed meanwhile or the cursor is not of this log.
func Continue(cursor string, values [][]byte) call.Feed {
	feed := call.Feed{Cursor: cursor}
	for _, value := range values {
		var event record.Event
		if json.Unmarshal(value, &event) != nil || event.Prev != feed.Cursor && !isBlank(feed.Cursor) {
			break
		}
		feed.Events, feed.Cursor = append(feed.Events, event.Event), event.ID
	}
	return feed
}

// Check returns an invariant that does not hold, or nil.
func (l Log) Check() error {
	if l.Trimmed > l.Last || l.Last > 0 && !strings.HasPrefix(l.Cursor, strconv.FormatUint(l.Last, 10)+"-") {
		return fmt.Errorf("the log of %q has the events after %d up to %d, and the cursor %q", l.ID, l.Trimmed, l.Last, l.Cursor)
	}
	return nil
}
