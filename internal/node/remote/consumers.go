package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/shardkeel/shardkeel/internal/router"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/feed"
)

type consumerSpec struct {
	feed.Declaration
	Timeout int64 `json:"timeout_ms"`
}

func (c *consumerSpec) check() error {
	if most := call.MaxTimeout.Milliseconds(); c.Timeout < 0 || c.Timeout > most {
		return fmt.Errorf("consumer %.80q: timeout_ms is %d; make it 1 to %d", c.Name, c.Timeout, most)
	}
	return c.Check()
}

// These are a feed.Batch as the input of a turn.
type (
	postedBatch struct {
		Type   string       `json:"type"`
		Shards int32        `json:"shards"`
		Parts  []postedPart `json:"parts"`
	}
	postedPart struct {
		Shard    int32          `json:"shard"`
		Follows  string         `json:"follows"`
		Position string         `json:"position"`
		Snapshot string         `json:"snapshot"`
		Begins   bool           `json:"begins_snapshot"`
		Ends     bool           `json:"ends_snapshot"`
		Changes  []postedChange `json:"changes"`
	}
	postedChange struct {
		ID           string         `json:"id"`
		Time         string         `json:"time"`
		Removed      bool           `json:"removed,omitzero"`
		Snapshot     bool           `json:"snapshot,omitzero"`
		Transaction  string         `json:"transaction,omitzero"`
		Version      string         `json:"version,omitzero"`
		StateVersion int32          `json:"state_version,omitzero"`
		State        jsontext.Value `json:"state,omitzero"`
		Rows         []changedRow   `json:"rows,omitzero"`
		Events       []postedEvent  `json:"events,omitzero"`
		Trimmed      uint64         `json:"events_trimmed,omitzero"`
	}
	changedRow struct {
		Table     string         `json:"table"`
		Cleared   bool           `json:"cleared,omitzero"`
		Key       jsontext.Value `json:"key,omitzero"`
		SortKey   string         `json:"sort_key,omitzero"`
		Removed   bool           `json:"removed,omitzero"`
		Value     jsontext.Value `json:"value,omitzero"`
		Version   int32          `json:"version,omitzero"`
		ExpiresAt string         `json:"expires_at,omitzero"`
	}
	postedEvent struct {
		Number uint64         `json:"number"`
		ID     string         `json:"id"`
		Name   string         `json:"name"`
		Data   jsontext.Value `json:"data"`
	}
)

func (e *endpoint) consumer(spec *consumerSpec) router.Consumer {
	timeout := cmp.Or(millis(spec.Timeout), feed.DefaultTimeout)
	return router.Consumer{Declaration: spec.Declaration, Timeout: timeout + slack, Handle: func(ctx context.Context, typ string, b *feed.Batch) (map[int32]string, error) {
		input, err := encodeBatch(typ, b)
		if err != nil {
			return nil, err
		}
		r, err := e.post(ctx, turn{Kind: kindChanges, Type: spec.Name, Input: input, Time: stamp(time.Now())}, terms{timeout: timeout})
		if refusal, is := errors.AsType[*call.Error](err); is {
			return nil, errors.New(cmp.Or(refusal.Detail, refusal.Code))
		} else if err != nil {
			return nil, err
		} else if given(r.State) || r.hasEffects() {
			return nil, errors.New("a consumer has no commit, so its reply has only a result")
		}
		var result struct {
			Refused map[int32]string `json:"refused"`
		}
		// A misspelt refusal must not pass for a batch that was taken.
		if err := json.Unmarshal(r.Result, &result, json.RejectUnknownMembers(true)); err != nil {
			return nil, fmt.Errorf(`a consumer's result is null, or {"refused":{"SHARD":"POSITION"}}: %.200s`, err.Error())
		}
		return result.Refused, nil
	}}
}

func encodeBatch(typ string, b *feed.Batch) ([]byte, error) {
	posted := postedBatch{Type: typ, Shards: b.Shards}
	for _, p := range b.Parts {
		changes, err := p.Decoded()
		if err != nil {
			return nil, err
		}
		part := postedPart{p.Shard, p.Follows, p.Position, p.Snapshot, p.Begins, p.Ends, make([]postedChange, len(changes))}
		for i := range changes {
			if part.Changes[i], err = postChange(&changes[i]); err != nil {
				return nil, fmt.Errorf("read %s %q: %w", typ, changes[i].Id, err)
			}
		}
		posted.Parts = append(posted.Parts, part)
	}
	return json.Marshal(posted, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

func postChange(c *feed.Change) (postedChange, error) {
	posted := postedChange{
		ID: c.Id, Time: stamp(time.UnixMilli(c.Time)), Removed: c.Removed, Snapshot: c.Snapshot, Transaction: c.Transaction,
		Version: c.Version, StateVersion: c.StateVersion, State: c.State, Trimmed: c.Trimmed,
	}
	for _, e := range c.Events {
		posted.Events = append(posted.Events, postedEvent{e.Number, e.Id, e.Name, e.Data})
	}
	for _, t := range c.Tables {
		if t.Cleared {
			posted.Rows = append(posted.Rows, changedRow{Table: t.Name, Cleared: true})
		}
		for _, r := range t.Rows {
			key, err := t.KeyJSON(r)
			if err != nil {
				return posted, err
			}
			row := changedRow{Table: t.Name, Key: jsontext.Value(key), SortKey: r.Key, Removed: len(r.Value) == 0, Value: r.Value, Version: r.Version}
			if r.Expires != 0 {
				row.ExpiresAt = stamp(time.UnixMilli(r.Expires))
			}
			posted.Rows = append(posted.Rows, row)
		}
	}
	return posted, nil
}
