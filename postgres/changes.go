package postgres

import (
	"maps"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// Each statement takes a list for each column. A snapshot does not know when something was written, so what it finds unchanged keeps its time.
const (
	removeStates = `DELETE FROM {type} WHERE id = ANY ($1::text[])`
	removeRows   = `DELETE FROM {type$rows} WHERE id = ANY ($1::text[])`
	removeEvents = `DELETE FROM {type$events} WHERE id = ANY ($1::text[])`
	clearTables  = `DELETE FROM {type$rows} WHERE (id, name) IN (SELECT * FROM unnest($1::text[], $2::text[]))`
	deleteRows   = `DELETE FROM {type$rows} WHERE (id, name, sort_key) IN (SELECT * FROM unnest($1::text[], $2::text[], $3::text[]))`
	trimEvents   = `DELETE FROM {type$events} e USING unnest($1::text[], $2::bigint[]) AS t (id, number) WHERE e.id = t.id AND e.number <= t.number`

	putStates = `
		INSERT INTO {type} AS was (id, version, state, changed_at, state_version, _shard, _snapshot)
		SELECT * FROM unnest($1::text[], $2::text[], $3::jsonb[], $4::timestamptz[], $5::integer[], $6::integer[], $7::text[])
		ON CONFLICT (id) DO UPDATE SET version = excluded.version, state = excluded.state, state_version = excluded.state_version,
			changed_at = CASE WHEN was.version = excluded.version THEN was.changed_at ELSE excluded.changed_at END,
			_shard = excluded._shard, _snapshot = excluded._snapshot`
	putRows = `
		INSERT INTO {type$rows} AS was (id, name, sort_key, key, value, changed_at, expires_at, row_version, _shard, _snapshot)
		SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::jsonb[], $5::jsonb[], $6::timestamptz[], $7::timestamptz[], $8::integer[], $9::integer[], $10::text[])
		ON CONFLICT (id, name, sort_key) DO UPDATE SET key = excluded.key, value = excluded.value, expires_at = excluded.expires_at, row_version = excluded.row_version,
			changed_at = coalesce(excluded.changed_at, CASE WHEN was.value = excluded.value THEN was.changed_at END),
			_shard = excluded._shard, _snapshot = excluded._snapshot`
	putEvents = `
		INSERT INTO {type$events} AS was (id, number, event_id, name, data, emitted_at, _shard, _snapshot)
		SELECT * FROM unnest($1::text[], $2::bigint[], $3::text[], $4::text[], $5::jsonb[], $6::timestamptz[], $7::integer[], $8::text[])
		ON CONFLICT (id, number) DO UPDATE SET event_id = excluded.event_id, name = excluded.name, data = excluded.data,
			emitted_at = coalesce(excluded.emitted_at, CASE WHEN was.event_id = excluded.event_id THEN was.emitted_at END),
			_shard = excluded._shard, _snapshot = excluded._snapshot`
)

// maxShards is the most that a type can have had.
const maxShards = 16384

// outcome is what a part's changes of one entity come to, since a statement can write a row only once.
type outcome struct {
	*part
	removed bool
	state   *change
	cleared map[string]bool
	rows    map[[2]string]timed[rowChange]
	events  map[uint64]timed[event]
	trimmed uint64
}

// timed has no time if only a snapshot has told of it.
type timed[T any] struct {
	of *T
	at time.Time
}

func (o *outcome) add(c *change) {
	if c.Removed {
		*o = outcome{part: o.part, removed: true}
	} else if c.State != nil && (o.state == nil || o.state.Version != c.Version) {
		o.state = c
	}
	if len(c.Rows)+len(c.Events) > 0 && o.rows == nil {
		o.cleared, o.rows, o.events = map[string]bool{}, map[[2]string]timed[rowChange]{}, map[uint64]timed[event]{}
	}
	for i, row := range c.Rows {
		if row.Cleared {
			o.cleared[row.Table] = true
			maps.DeleteFunc(o.rows, func(k [2]string, _ timed[rowChange]) bool { return k[0] == row.Table })
		} else {
			put(o.rows, [2]string{row.Table, row.SortKey}, &c.Rows[i], c)
		}
	}
	for i, e := range c.Events {
		put(o.events, e.Number, &c.Events[i], c)
	}
	o.trimmed = max(o.trimmed, c.EventsTrimmed)
}

func put[K comparable, T any](m map[K]timed[T], key K, value *T, c *change) {
	if c.Snapshot {
		m[key] = timed[T]{value, m[key].at}
	} else {
		m[key] = timed[T]{value, c.Time}
	}
}

// columns gathers the rows of one statement.
type columns [][]any

func (c *columns) add(row ...any) {
	if *c == nil {
		*c = make(columns, len(row))
	}
	for i, value := range row {
		(*c)[i] = append((*c)[i], value)
	}
}

func timestamp(t time.Time) pgtype.Timestamptz {
	return pgtype.Timestamptz{Time: t, Valid: !t.IsZero()}
}

// queue adds the statements that write some parts: first all removals, then what is put, and then the ends of snapshots.
func (t *tables) queue(statements *pgx.Batch, parts []*part, shards int) {
	outcomes := map[string]*outcome{}
	for _, p := range parts {
		for i := range p.Changes {
			c := &p.Changes[i]
			if outcomes[c.ID] == nil {
				outcomes[c.ID] = &outcome{part: p}
			}
			outcomes[c.ID].add(c)
		}
	}
	var removed, cleared, deleted, trimmed, states, rows, events columns
	for id, o := range outcomes {
		if o.removed {
			removed.add(id)
		}
		if c := o.state; c != nil {
			states.add(id, c.Version, jsonb(*c.State), c.Time, c.StateVersion, o.Shard, o.Snapshot)
		}
		for name := range o.cleared {
			cleared.add(id, name)
		}
		for _, row := range o.rows {
			if r := row.of; r.Value == nil {
				deleted.add(id, r.Table, r.SortKey)
			} else {
				rows.add(id, r.Table, r.SortKey, jsonb(r.Key), jsonb(*r.Value), timestamp(row.at), timestamp(r.Expires), r.Version, o.Shard, o.Snapshot)
			}
		}
		if o.trimmed > 0 {
			trimmed.add(id, int64(o.trimmed))
		}
		for _, emitted := range o.events {
			if e := emitted.of; e.Number > o.trimmed {
				events.add(id, int64(e.Number), e.ID, e.Name, jsonb(e.Data), timestamp(emitted.at), o.Shard, o.Snapshot)
			}
		}
	}
	for _, s := range []struct {
		sql string
		columns
	}{
		{removeStates, removed},
		{removeRows, removed},
		{removeEvents, removed},
		{clearTables, cleared},
		{deleteRows, deleted},
		{trimEvents, trimmed},
		{putStates, states},
		{putRows, rows},
		{putEvents, events},
	} {
		if arguments := make([]any, len(s.columns)); len(arguments) > 0 {
			for i, column := range s.columns {
				arguments[i] = column
			}
			statements.Queue(t.sql(s.sql), arguments...)
		}
	}
	t.queueSweeps(statements, parts, shards)
}

// queueSweeps drops what the snapshots that end have not given.
func (t *tables) queueSweeps(statements *pgx.Batch, parts []*part, shards int) {
	ends := false
	for _, p := range parts {
		if !p.EndsSnapshot {
			continue
		}
		// An import can lower the count of shards, and then somebody must see to the rows of those that are gone.
		var numbers []int
		for n := p.Shard; n < maxShards; n += shards {
			numbers = append(numbers, n)
		}
		for _, name := range t.names {
			statements.Queue(`DELETE FROM `+name+` WHERE _shard = ANY ($1::integer[]) AND _snapshot <> $2`, numbers, p.Snapshot)
		}
		ends = true
	}
	if ends {
		// These write nothing, and fail until a table has its key. A restore adds that last, so no snapshot ends ahead of rows that it still loads.
		statements.Queue(t.sql(putStates), make([]any, 7)...)
		statements.Queue(t.sql(putRows), make([]any, 10)...)
		statements.Queue(t.sql(putEvents), make([]any, 8)...)
	}
}
