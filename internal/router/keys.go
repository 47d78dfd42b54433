package router

import (
	"strings"
	"sync"

	"github.com/shardkeel/shardkeel/internal/entity/keep"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// lasting has the keys that a send's handler has made of its message's id.
type lasting struct {
	mu    sync.Mutex
	keys  keep.Keys
	ended bool
}

func (d *Delivery) isLasting(req *call.Request) bool {
	return d.durable() && strings.Contains(req.Key.Value, d.MessageID())
}

// keepKey has the key of a call last for as long as the message may run again.
func (d *Delivery) keepKey(req *call.Request) {
	req.Key.Keep = max(req.Key.Keep, keep.AfterCrash+d.retry().Span(d.allowed()))
	d.lasting.mu.Lock()
	defer d.lasting.mu.Unlock()
	if !d.lasting.ended {
		d.lasting.keys.Add(req)
	}
}

// Returned notes how a call to an entity has ended.
func (d *Delivery) Returned(req *call.Request, reply call.Reply) {
	d.lasting.mu.Lock()
	defer d.lasting.mu.Unlock()
	if !d.lasting.ended && d.isLasting(req) {
		d.lasting.keys.Note(req, reply)
	}
}

// renewKeys follows the handler's end, with its failure or nil. It returns that, unless it is a pause which the keys might not outlast.
func (d *Delivery) renewKeys(failure *call.Error) *call.Error {
	if !d.durable() {
		return failure
	}
	d.lasting.mu.Lock()
	d.lasting.ended = true
	d.lasting.mu.Unlock()
	r, g, keys := d.routee, d.routee.pool.g, d.lasting.keys
	end := keep.End{Last: failure == nil || failure.Rejected && d.env.Delivery.Awaited, Span: d.retry().Span(d.allowed()), Timeout: g.CallTimeout}
	if failure != nil && failure.After > 0 {
		if keys.Confirm(r.ctx, g.Courier, end) {
			return failure
		}
		failure = keep.ErrUnconfirmed
	}
	keys.Renew(r.ctx, g.Courier, end)
	return failure
}
