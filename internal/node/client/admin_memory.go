package client

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// These are in the unit of storage.Census, which is the work of weighing one field.
const (
	censusBudget = 250_000
	// However often it is asked, a process does censusRate a second in the long run.
	censusRate = 4000
	// censusCredit is how far it may be ahead of that and still begin, so that a small cluster's report is fresh when it is asked for now and then.
	censusCredit = 100_000
)

// censusTimeout is longer than a request's, so that a slow census serves the next request and is not wasted.
const censusTimeout = time.Minute

var errMeasuring = call.Errorf(call.CodeUnavailable, "the memory is still being measured; try again shortly")

// memoryReports has one census serve all who ask during it, and until the next is paid for.
type memoryReports struct {
	// census belongs to the one that is under way.
	census storage.Census

	mu sync.Mutex
	// done is closed at the end of the one that is under way, and is nil if none is.
	done   chan struct{}
	paid   time.Time // when all work so far will be
	last   *admin.Memory
	failed *call.Error // why the last census gave no report
}

// Memory reports what the cluster stores, and names up to limit entities. It needs no worker.
func (c *Client) Memory(ctx context.Context, limit int) (admin.Memory, *call.Error) {
	v, err := c.view()
	if err != nil {
		return admin.Memory{}, err
	}
	m := &c.memory
	m.mu.Lock()
	if m.done == nil && time.Until(m.paid) < censusCredit*time.Second/censusRate {
		m.done = make(chan struct{})
		go c.measure(context.WithoutCancel(ctx), v) // closing the store ends it
	}
	done := m.done
	m.mu.Unlock()
	if done != nil {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.last == nil {
		return admin.Memory{}, cmp.Or(m.failed, errMeasuring)
	}
	report := *m.last
	report.Largest = report.Largest[:min(len(report.Largest), limit)]
	return report, nil
}

func (c *Client) measure(ctx context.Context, v *membership.View) {
	ctx, cancel := context.WithTimeout(ctx, censusTimeout)
	defer cancel()
	m, began, types := &c.memory, time.Now(), sendersByPrefix(v, "")
	var spaces []*storage.SpaceSize
	for _, prefix := range slices.Sorted(maps.Keys(types)) {
		if entry := types[prefix]; entry.Space.Shape != record.Local {
			spaces = append(spaces, &storage.SpaceSize{Prefix: prefix, Shards: len(entry.Space.Shards), Indexed: len(entry.Indexes()) > 0})
		}
	}
	sizes, err := m.census.Take(ctx, spaces)
	var report *admin.Memory
	var failed *call.Error
	if err != nil {
		failed = c.readFailed(ctx, err)
	} else {
		report = showMemory(types, spaces, sizes)
		report.MeasuredAt = instant(began.UnixMilli())
		report.RedisUsedBytes, report.RedisMaxBytes = c.store.Usage(ctx)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.paid.Before(began) {
		m.paid = began
	}
	m.paid = m.paid.Add(time.Duration(sizes.Work) * time.Second / censusRate)
	close(m.done)
	m.done, m.last, m.failed = nil, report, failed
}

func showMemory(types map[string]*membership.Entry, spaces []*storage.SpaceSize, sizes storage.Sizes) *admin.Memory {
	report := &admin.Memory{
		Types: []admin.TypeMemory{}, Largest: []admin.EntityMemory{},
		Sampled: sizes.Whole < sizes.Shards, Shards: sizes.Shards, WholeShards: sizes.Whole,
	}
	for _, space := range spaces {
		shown := admin.TypeMemory{Type: types[space.Prefix].Type.Name, Kinds: space.Kinds}
		for _, bytes := range space.Kinds {
			shown.Bytes += bytes
		}
		report.Types = append(report.Types, shown)
	}
	slices.SortStableFunc(report.Types, func(a, b admin.TypeMemory) int { return cmp.Compare(b.Bytes, a.Bytes) })
	for _, e := range sizes.Largest {
		report.Largest = append(report.Largest, admin.EntityMemory{Type: types[e.Prefix].Type.Name, ID: e.ID, Bytes: e.Bytes})
	}
	return report
}
