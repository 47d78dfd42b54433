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

// renewKeys follows the handler's end.
func (d *Delivery) renewKeys(failure *call.Error) {
	if !d.durable() {
		return
	}
	d.lasting.mu.Lock()
	defer d.lasting.mu.Unlock()
	d.lasting.ended = true
	g, last := d.routee.pool.g, failure == nil || failure.Rejected && d.env.Delivery.Awaited
	d.lasting.keys.Renew(d.routee.ctx, g.Courier, keep.End{Last: last, Span: d.retry().Span(d.allowed()), Timeout: g.CallTimeout})
}
