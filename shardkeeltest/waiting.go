package shardkeeltest

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

// WaitingMessage is a send, an async command or a timer's tick that is due and has not run.
type WaitingMessage struct {
	MessageID string
	From, To  Address
	Method    string
	// Timer is the timer's name, or "" for a send.
	Timer string
	// Reason is "queued", "retrying", "no_type" or "no_method", as in the admin API.
	Reason string
	// Since is when it fell due.
	Since    time.Time
	Failures int
}

// Waiting settles, and returns the messages that are due and have not run, oldest first.
// Unless a handler is failing or blocked, or a receiver is not registered, there are none.
func (k *Kit) Waiting() []WaitingMessage {
	k.t.Helper()
	var waiting []WaitingMessage
	for _, m := range k.waiting() {
		waiting = append(waiting, WaitingMessage{
			MessageID: m.MessageID, From: Address{m.From.Type, m.From.ID}, To: Address{m.To.Type, m.To.ID},
			Method: m.Method, Timer: m.Timer, Reason: m.Reason, Since: m.Since.Local(), Failures: m.Failures,
		})
	}
	return waiting
}

func (k *Kit) waiting() (all []admin.Message) {
	k.t.Helper()
	k.Settle()
	for page := (admin.Page{Limit: 1000}); ; {
		list, err := k.worker.Messages(context.Background(), admin.MessageFilter{}, page)
		if err != nil {
			k.t.Fatalf("shardkeeltest: list the waiting messages: %v", err)
		}
		all, page.Cursor = append(all, list.Messages...), list.Cursor
		if page.Cursor == "" {
			slices.SortStableFunc(all, func(a, b admin.Message) int {
				return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.MessageID, b.MessageID))
			})
			return all
		}
	}
}

// GiveUp makes a dead letter of a waiting message, as an operator would, and settles.
// It fails the test if the message is running or has run.
func (k *Kit) GiveUp(m WaitingMessage) {
	k.t.Helper()
	all := k.waiting()
	i := slices.IndexFunc(all, func(other admin.Message) bool { return other.MessageID == m.MessageID })
	if i < 0 {
		k.t.Fatalf("shardkeeltest: the message %s is not waiting", m.MessageID)
	}
	if err := k.worker.GiveUpMessage(context.Background(), all[i].ID); err != nil {
		k.t.Fatalf("shardkeeltest: give up the message %s: %v", m.MessageID, err)
	}
	k.Settle()
}
