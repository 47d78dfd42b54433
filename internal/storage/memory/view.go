package memory

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// logLength is how many changes the view's stream keeps.
const logLength = 1024

// Snapshot reads the whole view.
func (s *Store) Snapshot(context.Context) (*record.View, error) {
	var fields map[string]string
	if err := s.with(func(d *Data) { fields = maps.Clone(d.view) }); err != nil {
		return nil, err
	}
	return record.DecodeView(fields)
}

// Follow waits for as long as there is no change, so that a fake clock can leap.
func (s *Store) Follow(ctx context.Context, v *record.View) (*record.View, error) {
	for {
		var changes []record.Logged
		var changed chan struct{}
		err := s.with(func(d *Data) {
			if d.view[record.FieldHead] == v.Head {
				changed = d.changed
			} else if i := slices.IndexFunc(d.log, func(c record.Logged) bool { return c.Prev == v.Head }); i >= 0 {
				changes = slices.Clone(d.log[i:])
			}
		})
		if err != nil {
			return nil, err
		}
		if changed == nil {
			if next := v.After(changes); len(changes) > 0 && next != nil {
				return next, nil
			}
			return s.Snapshot(ctx)
		}
		select {
		case <-changed:
		case <-s.closed.Done():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Apply tries a change.
func (s *Store) Apply(_ context.Context, c *record.ViewChange) (applied bool, seq uint64, err error) {
	err = s.with(func(d *Data) {
		applied = d.allows(c)
		if applied {
			d.change(c)
		}
		seq = record.HeadSeq(d.view[record.FieldHead])
	})
	return applied, seq, err
}

func (d *Data) allows(c *record.ViewChange) bool {
	for pair := range slices.Chunk(c.Expected, 2) {
		if d.view[pair[0]] != pair[1] {
			return false
		}
	}
	return c.LastBeat == "" || c.LastBeat == strconv.FormatInt(d.beats[c.Ends], 10)
}

func (d *Data) change(c *record.ViewChange) {
	for pair := range slices.Chunk(c.Edits, 2) {
		if pair[1] == "" {
			delete(d.view, pair[0])
		} else {
			d.view[pair[0]] = pair[1]
		}
	}
	delete(d.beats, c.Ends)
	if c.Joins != "" {
		d.beats[c.Joins] = time.Now().UnixMilli()
	}
	prev := d.view[record.FieldHead]
	head := fmt.Sprint(record.HeadSeq(prev)+1, ":", record.NewID())
	d.view[record.FieldHead], d.view[record.FieldCursor] = head, head
	d.log = append(d.log[max(0, len(d.log)+1-logLength):], record.Logged{Prev: prev, Head: head, Cursor: head, Edits: slices.Clone(c.Edits)})
	d.announce()
}

func (d *Data) announce() {
	close(d.changed)
	d.changed = make(chan struct{})
}
