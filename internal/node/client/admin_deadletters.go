package client

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// DeadLetters lists those that a type's entities sent, or with no type, all.
func (c *Client) DeadLetters(ctx context.Context, typ string, page admin.Page) (admin.DeadLetterList, *call.Error) {
	list := admin.DeadLetterList{DeadLetters: []admin.DeadLetter{}}
	v, refusal := c.view()
	if refusal != nil {
		return list, refusal
	}
	if typ != "" && v.Catalog[typ] == nil {
		return list, unknownType(typ)
	}
	var after storage.DeadPlace
	if page.Cursor != "" && (!unseal(page.Cursor, &after) || !after.Valid()) {
		return list, errBadCursor
	}
	senders := sendersByPrefix(v, typ)
	var spaces []*record.Space
	for _, entry := range senders {
		spaces = append(spaces, entry.Space)
	}
	letters, next, err := storage.DeadLetters(ctx, c.store, spaces, after, page.Limit)
	if err != nil {
		return list, c.readFailed(ctx, err)
	}
	for _, letter := range letters {
		list.DeadLetters = append(list.DeadLetters, showDeadLetter(senders[letter.Prefix], letter))
	}
	if next != nil {
		list.Cursor = seal(next)
	}
	return list, nil
}

// sendersByPrefix picks one name for each space, and where a rename has left
// several, one that a live worker declares.
func sendersByPrefix(v *membership.View, only string) map[string]*membership.Entry {
	senders := map[string]*membership.Entry{}
	for _, name := range slices.Sorted(maps.Keys(v.Catalog)) {
		entry := v.Catalog[name]
		prefix := entry.Space.Prefix
		declared := slices.ContainsFunc(entry.Hosts, func(m *record.Member) bool { return m.Hosted(prefix).Name == name })
		if (only == "" || only == name) && (senders[prefix] == nil || declared) {
			senders[prefix] = entry
		}
	}
	return senders
}

func showDeadLetter(sender *membership.Entry, letter storage.DeadLetter) admin.DeadLetter {
	from := record.Address{Type: sender.Type.Name, ID: letter.Sender, Singleton: sender.Space.Shape == record.Singleton}
	m := letter.Message
	if m == nil { // listed all the same, or it would hide those behind it
		m = &record.Message{Cause: &call.Cause{Status: 500, Code: "damaged", Detail: storage.ErrDamaged.Error()}}
	}
	shown := admin.DeadLetter{
		ID: seal([]string{from.Type, from.ID, letter.MessageID}), MessageID: cmp.Or(m.Intent, letter.MessageID), From: showAddress(from), To: showAddress(m.To),
		Method: m.Method, Input: m.Input, Timer: m.Timer, Replied: m.Replied, Failures: m.Failures, DiedAt: instant(letter.Died),
	}
	if m.Timer != "" {
		shown.To = shown.From
	}
	if m.Cause != nil {
		shown.Cause = admin.Cause(*m.Cause)
	}
	return shown
}

func showAddress(a record.Address) admin.Address {
	kind := "entity"
	if a.Singleton {
		kind = "singleton"
	} else if a.Service {
		kind = "service"
	}
	return admin.Address{Kind: kind, Type: a.Type, ID: a.ID}
}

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
	return c.Call(ctx, &call.Request{
		Type: parts[0], ID: parts[1], Singleton: parts[1] == "", Target: parts[2], Kind: kind, Method: kind.Method(),
	}).Err
}
