package router

import (
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A send waits in its sender's outbox, not in a routee's mailbox. So a routee takes only what it
// can start soon, and refuses the rest as busy, which costs the send no attempt.
const (
	// A routee lets maxWaitingSends wait, for startSoon. The first in line waits for a call timeout.
	// If that was in vain, the next send goes ahead of the asks, so that no stream of them shuts the sends out.
	maxWaitingSends = 64
	startSoon       = time.Second
	// sendSlack is what a sender allows beside the wait and the handler's time.
	sendSlack = 3 * time.Second
)

var errNotSoon = call.Errorf(call.CodeBusy, "the routee cannot start the message soon")

// admitSend sets how long a send waits in the mailbox. The caller holds the routee's lock.
func (r *Routee) admitSend(d *Delivery) *call.Error {
	waiting := 0
	for _, other := range r.mailbox {
		if other.durable() {
			waiting++
		}
	}
	patience := max(time.Until(d.env.Deadline)-d.env.Delivery.Allowed-sendSlack, startSoon)
	if waiting >= maxWaitingSends {
		return errNotSoon
	} else if waiting > 0 {
		patience = min(patience, startSoon)
	}
	d.patience = time.AfterFunc(patience, func() {
		r.refuse(errNotSoon, func(other *Delivery) bool {
			r.owesSend = r.owesSend || other == d && waiting == 0
			return other == d
		})
	})
	return nil
}
