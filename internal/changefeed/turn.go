package changefeed

import (
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/table"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/feed"
)

// Turn is what a turn has done to an entity, as far as a consumer hears of it.
type Turn struct {
	ID, Transaction string
	// Removed says that a stored entity was removed, before any of the rest.
	Removed bool
	// Stored is nil where the state and its version stay.
	Stored *record.Entity
	Rows   []table.Edit
	// Events end with the entity's LastEvent. Trimmed is zero unless older ones were dropped.
	Events             []call.Event
	LastEvent, Trimmed uint64
}

func (t *Turn) changes(now time.Time) (changes []*feed.Change) {
	blank := func() *feed.Change { return &feed.Change{Id: t.ID, Time: now.UnixMilli(), Transaction: t.Transaction} }
	if t.Removed {
		changes = append(changes, blank())
		changes[0].Removed = true
	}
	c := blank()
	if e := t.Stored; e != nil {
		c.Version, c.State, c.StateVersion = e.Version, e.State, int32(e.StateVersion)
	}
	for _, edit := range t.Rows {
		if len(edit.Writes) > 0 || edit.Discarded != "" {
			c.Tables = append(c.Tables, tableOf(edit))
		}
	}
	for i, e := range t.Events {
		c.Events = append(c.Events, eventOf(t.LastEvent-uint64(len(t.Events)-1-i), e))
	}
	if c.Trimmed = t.Trimmed; t.Stored == nil && len(c.Tables)+len(c.Events) == 0 {
		return changes
	}
	return append(changes, c.Split()...)
}

func tableOf(edit table.Edit) *feed.Table {
	t := &feed.Table{Name: edit.Name, Key: edit.Key.String(), Cleared: edit.Discarded != ""}
	for _, w := range edit.Writes {
		t.Rows = append(t.Rows, rowOf(w.Key, w.Row))
	}
	return t
}

func rowOf(key string, row *record.Row) *feed.Row {
	if row == nil {
		return &feed.Row{Key: key}
	}
	return &feed.Row{Key: key, Value: row.Value, Version: int32(row.Version), Expires: row.Expires}
}

func eventOf(number uint64, e call.Event) *feed.Event {
	return &feed.Event{Number: number, Id: e.ID, Name: e.Name, Data: e.Data}
}
