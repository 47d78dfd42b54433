package client

import (
	"context"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// A tick is put off by at most this many retry intervals. Its other pauses are under a minute.
	longestRetry = 1 << call.RetryDoublings
	// clockMargin allows for a worker's clock that is ahead of this one.
	clockMargin = 10 * time.Second
)

// The last part of a waiting message's id.
const (
	sendMark = "s"
	tickMark = "t"
)

// Messages lists the sends, async commands and ticks that are due and have not run. It needs no worker.
func (c *Client) Messages(ctx context.Context, filter admin.MessageFilter, page admin.Page) (admin.MessageList, *call.Error) {
	list := admin.MessageList{Messages: []admin.Message{}}
	v, refusal := c.view()
	if refusal != nil {
		return list, refusal
	}
	q := storage.WaitingQuery{Receivers: newReceivers(v), Filter: filter, Now: time.Now(), Limit: page.Limit}
	if page.Cursor != "" && (!unseal(page.Cursor, &q.After) || !q.After.Valid()) {
		return list, errBadCursor
	}
	senders := sendersByPrefix(v, "")
	if named := v.Catalog[filter.Type]; named != nil {
		senders[named.Space.Prefix] = named // after a rename, either name finds the sender
	}
	for _, entry := range senders {
		if !entry.Space.Shape.IsLocal() {
			q.Senders = append(q.Senders, storage.Sender{Type: entry.Type.Name, Space: entry.Space, Horizon: horizon(entry)})
		}
	}
	waiting, next, err := storage.WaitingMessages(ctx, c.store, q)
	if err != nil {
		return list, c.readFailed(ctx, err)
	}
	for _, m := range waiting {
		list.Messages = append(list.Messages, showWaiting(m))
	}
	if next != nil {
		list.Cursor = seal(next)
	}
	return list, nil
}

func typeIsPaused(v *membership.View, name string) bool {
	entry := v.Catalog[name]
	return entry != nil && v.Pauses[entry.Space.Prefix] != (record.Pause{})
}

// horizon is the furthest that any of a type's workers puts off a tick.
func horizon(entry *membership.Entry) time.Duration {
	interval := max(entry.Type.RetryInterval, record.UsualRetryInterval)
	for _, host := range entry.Hosts {
		interval = max(interval, host.Hosted(entry.Space.Prefix).RetryInterval)
	}
	return longestRetry*interval + clockMargin
}

func showWaiting(m storage.Waiting) admin.Message {
	mark := sendMark
	if m.Tick {
		mark = tickMark
	}
	return admin.Message{
		ID: seal([]string{m.From.Type, m.From.ID, m.Target, mark}), MessageID: m.MessageID, From: showAddress(m.From), To: showAddress(m.To),
		Method: m.Method, Timer: m.Timer, Reason: m.Reason, Since: instant(m.Since), Failures: m.Failures, Paused: m.Paused,
	}
}

// GiveUpMessage has its sender make a dead letter of it, unless it has taken effect.
func (c *Client) GiveUpMessage(ctx context.Context, id string) *call.Error {
	var parts []string // type, sender, target, mark
	if !unseal(id, &parts) || len(parts) != 4 {
		return call.Errorf(call.CodeNotFound, "no waiting message has this id; use the id, not the message_id, from GET /v1/cluster/messages")
	}
	kind := call.GiveUpSend
	if parts[3] == tickMark {
		kind = call.GiveUpTick
	}
	return c.Call(ctx, &call.Request{
		Type: parts[0], ID: parts[1], Singleton: parts[1] == "", Target: parts[2], Kind: kind, Method: kind.Method(),
	}).Err
}

// receivers is the storage.Receivers of one view.
type receivers struct {
	view *membership.View
	// services has the methods of each service that a live worker offers.
	services map[string][]string
}

func newReceivers(v *membership.View) receivers {
	r := receivers{v, map[string][]string{}}
	for _, offer := range v.Offers {
		if s := offer.Service; v.Members[offer.Member].Live() && len(offer.Routees) > 0 {
			methods := slices.Concat(r.services[s.Name], s.Methods)
			slices.Sort(methods)
			r.services[s.Name] = slices.Compact(methods)
		}
	}
	return r
}

func (r receivers) Space(to record.Address) *record.Space {
	entry := r.view.Catalog[to.Type]
	if to.Service || entry == nil || entry.Space.Shape.IsLocal() || to.Singleton != (entry.Space.Shape == record.Singleton) {
		return nil
	}
	return entry.Space
}

func (r receivers) Paused(end record.Address) bool {
	return !end.Service && typeIsPaused(r.view, end.Type)
}

func (r receivers) Obstacle(to record.Address, method string) string {
	var hosted, known bool
	if to.Service {
		var methods []string
		methods, hosted = r.services[to.Type]
		known = slices.Contains(methods, method)
	} else if r.Space(to) != nil {
		entry := r.view.Catalog[to.Type]
		hosted, known = len(entry.Hosts) > 0, entry.Methods[method].Kind == call.Command
	}
	switch {
	case !hosted:
		return admin.NoType
	case !known:
		return admin.NoMethod
	}
	return ""
}

func (r receivers) StepObstacle(to record.Address, method string) string {
	obstacle := r.Obstacle(to, method)
	if obstacle == admin.NoMethod && r.view.Catalog[to.Type].Methods[method].Kind != 0 {
		return ""
	}
	return obstacle
}
