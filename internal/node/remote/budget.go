package remote

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/semaphore"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Each endpoint has these budgets. What is small needs none, since the endpoint's concurrency bounds it.
const (
	replyBudget, smallReply = 64 << 20, 256 << 10
	// A schema is checked on a decoded copy, which can be some fifty times the input's size.
	inputBudget, smallInput = 4 << 20, 16 << 10
	// A journal is copied twice as it is posted.
	journalBudget, smallJournal = 64 << 20, 256 << 10
)

var errInputs = call.Errorf(call.CodeBusy, "the worker is checking too many large inputs for this type's endpoint; slow down and try again")

// budget has large values wait for room, in their order. One that exceeds it goes alone.
type budget struct {
	room        *semaphore.Weighted
	size, small int64
}

func newBudget(size, small int64) *budget { return &budget{semaphore.NewWeighted(size), size, small} }

func (b *budget) take(ctx context.Context, bytes int64) (release func(), _ error) {
	if bytes <= b.small {
		return func() {}, nil
	}
	bytes = min(bytes, b.size)
	if err := b.room.Acquire(ctx, bytes); err != nil {
		return nil, err
	}
	return func() { b.room.Release(bytes) }, nil
}

// readInput is inputSchema.read within the endpoint's budget.
func (e *endpoint) readInput(ctx context.Context, s inputSchema, input []byte, stored bool) (jsontext.Value, *call.Error) {
	if s.compiled != nil {
		release, err := e.inputs.take(ctx, int64(len(input)))
		if err != nil {
			return nil, errInputs
		}
		defer release()
	}
	return s.read(input, stored)
}
