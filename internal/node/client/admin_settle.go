package client

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// One request retries or discards at most maxSettled letters, of up to settlingSenders senders at once.
	maxSettled      = 10_000
	settlingSenders = 32
)

// RetryDeadLetter has its sender send it again.
func (c *Client) RetryDeadLetter(ctx context.Context, id string) *call.Error {
	return c.settleDeadLetter(ctx, id, call.Retry)
}

// DiscardDeadLetter has its sender drop it.
func (c *Client) DiscardDeadLetter(ctx context.Context, id string) *call.Error {
	return c.settleDeadLetter(ctx, id, call.Discard)
}

func (c *Client) settleDeadLetter(ctx context.Context, id string, kind call.Kind) *call.Error {
	var parts []string // type, sender, message id
	if !unseal(id, &parts) || len(parts) != 3 {
		return call.Errorf(call.CodeNotFound, "no dead letter has this id; use the id, not the message_id, from GET /v1/cluster/dead-letters")
	}
	return c.settle(ctx, record.Address{Type: parts[0], ID: parts[1]}, parts[2], kind)
}

func (c *Client) settle(ctx context.Context, from record.Address, id string, kind call.Kind) *call.Error {
	return c.Call(ctx, &call.Request{Type: from.Type, ID: from.ID, Singleton: from.ID == "", Target: id, Kind: kind, Method: kind.Method()}).Err
}

// SettleDeadLetters retries or discards those that match, the oldest first, so that a sender's messages keep their order. It stops before ctx ends.
func (c *Client) SettleDeadLetters(ctx context.Context, s admin.Settling) (admin.Settled, *call.Error) {
	// A letter of this very millisecond is included.
	done := admin.Settled{Before: cmp.Or(s.Before, instant(time.Now().UnixMilli()+1))}
	q, err := c.letterQuery(s.LetterFilter)
	if err != nil {
		return done, err
	}
	left := time.Hour
	if deadline, set := ctx.Deadline(); set {
		left = time.Until(deadline)
	}
	stopListing, stopSettling := time.Now().Add(left/2), time.Now().Add(left*3/4)

	var letters []storage.DeadLetter
	for at := (&storage.DeadPlace{Died: done.Before.UnixMilli(), Prefix: "\xff"}); at != nil; {
		var page []storage.DeadLetter
		if page, at, err = q.read(ctx, *at, maxLetterScan); err != nil {
			return done, err
		}
		for _, letter := range page {
			switch {
			case s.Retry && letter.Message == nil:
				done.Error = "a letter is damaged, and can only be discarded"
			case s.Retry && letter.Message.Replied:
				done.Replied++
			default:
				letter.Message = nil
				letters = append(letters, letter)
			}
		}
		if over := len(letters) - maxSettled; over > 0 {
			letters, done.More = letters[over:], true
		}
		if at != nil && time.Now().After(stopListing) {
			at, done.More = nil, true
		}
	}
	slices.SortFunc(letters, func(a, b storage.DeadLetter) int {
		return cmp.Or(cmp.Compare(a.Died, b.Died), cmp.Compare(a.MessageID, b.MessageID))
	})
	bySender := map[record.Address][]string{}
	for _, letter := range letters {
		from := record.Address{Type: q.senders[letter.Prefix].Type.Name, ID: letter.Sender}
		bySender[from] = append(bySender[from], letter.MessageID)
	}

	kind := call.Discard
	if s.Retry {
		kind = call.Retry
	}
	var mu sync.Mutex
	var settling errgroup.Group
	settling.SetLimit(settlingSenders)
	for from, ids := range bySender {
		settling.Go(func() error {
			n, err := c.settleInOrder(ctx, from, ids, kind, stopSettling)
			mu.Lock()
			defer mu.Unlock()
			done.Done += n.settled
			done.More = done.More || n.passed < len(ids)
			if err != nil {
				done.Error = err.Error()
			}
			return nil
		})
	}
	_ = settling.Wait() // none fails
	return done, nil
}

// settleInOrder stops at the first letter that cannot be dealt with. One that has gone meanwhile is passed.
func (c *Client) settleInOrder(ctx context.Context, from record.Address, ids []string, kind call.Kind, stop time.Time) (n struct{ passed, settled int }, _ *call.Error) {
	for ; n.passed < len(ids) && time.Now().Before(stop); n.passed++ {
		if err := c.settle(ctx, from, ids[n.passed], kind); err == nil {
			n.settled++
		} else if err.Status != http.StatusNotFound || err.Code != call.CodeNotFound {
			return n, err
		}
	}
	return n, nil
}
