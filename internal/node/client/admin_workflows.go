package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// Workflows lists the catalog's by name.
func (c *Client) Workflows(ctx context.Context) (all []admin.Workflow, _ *call.Error) {
	v, refusal := c.view()
	if refusal != nil {
		return nil, refusal
	}
	for _, typ := range slices.Sorted(maps.Keys(v.Catalog)) {
		name, is := flow.Name(typ)
		if !is {
			continue
		}
		entry := v.Catalog[typ]
		w := admin.Workflow{Name: name, Public: entry.Methods[flow.Start].Public, Hosts: len(entry.Hosts), Signals: []string{}, Runs: map[string]int64{}}
		for _, method := range slices.Sorted(maps.Keys(entry.Methods)) {
			if flow.ValidSignal(method) {
				w.Signals = append(w.Signals, method)
			}
		}
		for _, status := range flow.Statuses {
			runs, err := c.runsOf(entry, status, admin.RunQuery{})
			if err == nil {
				w.Runs[status], err = runs.Count(ctx)
			}
			if errors.Is(err, storage.ErrBuilding) {
				clear(w.Runs) // the other workflows are still listed
				break
			} else if err != nil {
				return nil, c.readFailed(ctx, err)
			}
		}
		all = append(all, w)
	}
	return all, nil
}

func (c *Client) runsOf(entry *membership.Entry, status string, q admin.RunQuery) (_ *storage.IndexRange, err error) {
	keys := key.Range{Reverse: q.Reverse}
	bound := func(at time.Time) (encoded string) {
		if err == nil && !at.IsZero() {
			encoded, err = key.Instant(at)
		}
		return encoded
	}
	keys.Equal, err = key.Text(status)
	keys.From, keys.To = bound(q.After), bound(q.Before)
	return &storage.IndexRange{Browser: c.store, Space: entry.Space, Shards: c.shardKeys(entry.Space), Index: flow.Runs.ID(), Range: keys}, err
}

func (c *Client) runsFailed(ctx context.Context, err error) *call.Error {
	if errors.Is(err, storage.ErrBuilding) {
		return call.Errorf(call.CodeIndexBuilding, "the list of a workflow's runs is being built, as after its first deploy or an import; try again shortly")
	}
	return c.readFailed(ctx, err)
}

// runCursor is a place in a listing of runs.
type runCursor struct {
	Workflow string `json:"w"`
	Status   string `json:"s"`
	After    string `json:"a"`
	Reverse  bool   `json:"r"`
}

// Runs reads a page of a workflow's runs from Redis. It needs no worker.
func (c *Client) Runs(ctx context.Context, q admin.RunQuery) (admin.RunList, *call.Error) {
	list := admin.RunList{Runs: []admin.Run{}}
	v, refusal := c.view()
	if refusal != nil {
		return list, refusal
	}
	entry, statuses := v.Catalog[flow.Type(q.Workflow)], flow.Statuses
	if entry == nil {
		return list, flow.Unknown(q.Workflow)
	} else if q.Status != "" {
		statuses = []string{q.Status}
	}
	at := runCursor{Workflow: q.Workflow, Status: statuses[0], Reverse: q.Reverse}
	if q.Cursor != "" && (!unseal(q.Cursor, &at) || at.Workflow != q.Workflow || at.Reverse != q.Reverse || !slices.Contains(statuses, at.Status)) {
		return list, errBadCursor
	}
	for _, status := range statuses[slices.Index(statuses, at.Status):] {
		runs, err := c.runsOf(entry, status, q)
		if err != nil {
			return list, call.Errorf(call.CodeInvalidRequest, "a time of the filter %v", err)
		} else if status != at.Status {
			at.Status, at.After = status, ""
		}
		found, err := runs.First(ctx, at.After, q.Limit+1-len(list.Runs))
		if err != nil {
			return list, c.runsFailed(ctx, err)
		}
		for _, stored := range found {
			if len(list.Runs) == q.Limit {
				list.Cursor = seal(at)
				return list, nil
			}
			run, err := readRun(status, stored)
			if err != nil {
				return list, c.readFailed(ctx, errors.Join(storage.ErrDamaged, err))
			}
			list.Runs, at.After = append(list.Runs, run), stored.Group()
		}
	}
	return list, nil
}

func readRun(status string, stored record.IndexEntry) (admin.Run, error) {
	var listed flow.Listed
	_, k, id, value, damage := stored.Split()
	parts, err := key.Values(k)
	if err = cmp.Or(damage, err, json.Unmarshal([]byte(value), &listed)); err != nil {
		return admin.Run{}, err
	}
	started, _ := parts[len(parts)-1].(time.Time) // a zero time shows the damage
	return admin.Run{ID: id, Status: status, StartedAt: started, UpdatedAt: listed.UpdatedAt, Code: listed.Code}, nil
}
