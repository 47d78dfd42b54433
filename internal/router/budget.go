package router

import (
	"sync/atomic"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// What a worker's routees hold together, in their mailboxes and handlers.
const (
	maxMessages       = 1 << 16
	defaultInputBytes = 256 << 20
)

var (
	errWorkerBusy  = call.Errorf(call.CodeBusy, "the routee's worker holds too many messages; slow down and try again")
	errServiceBusy = call.Errorf(call.CodeBusy, "the service holds its share of its worker's room for messages; slow down and try again")
	errRouteeBusy  = call.Errorf(call.CodeBusy, "the chosen routee holds its share of its worker's room for messages; slow down and try again")
)

// holding counts the messages of a worker, a service or a routee, and their inputs.
type holding struct{ messages, bytes atomic.Int64 }

// A claim is one message's part of the budget.
type claim struct {
	service, routee *holding
	bytes           int64
}

// budget shares a worker's room for messages. A service takes no more once it holds as much
// as is free, and a routee once it holds as much as its service could still take. So a
// stuck service stops at half, a stuck routee at a third, and each further one leaves room too.
type budget struct {
	maxMessages, maxBytes int64
	holding
}

// enter counts a message, and returns why it is refused, or nil. leave must follow either way.
func (b *budget) enter(c claim) *call.Error {
	byCount := share(1, b.maxMessages, &b.messages, &c.service.messages, &c.routee.messages)
	if byBytes := share(c.bytes, b.maxBytes, &b.bytes, &c.service.bytes, &c.routee.bytes); byBytes != nil {
		return byBytes
	}
	return byCount
}

// share judges by what was held before, so that a message of any size reaches an idle service if it fits.
func share(n, limit int64, worker, service, routee *atomic.Int64) *call.Error {
	free, ofService, ofRoutee := limit-worker.Add(n)+n, service.Add(n)-n, routee.Add(n)-n
	switch {
	case n > free:
		return errWorkerBusy
	case ofService >= free:
		return errServiceBusy
	case ofRoutee >= free-ofService:
		return errRouteeBusy
	}
	return nil
}

func (b *budget) leave(c claim) {
	for _, h := range [...]*holding{&b.holding, c.service, c.routee} {
		h.messages.Add(-1)
		h.bytes.Add(-c.bytes)
	}
}
