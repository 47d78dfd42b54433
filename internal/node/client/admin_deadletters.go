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

// maxLetterScan is how many dead letters one page of a filtered listing looks at.
const maxLetterScan = 1000

// DeadLetters lists those that match a filter.
func (c *Client) DeadLetters(ctx context.Context, filter admin.LetterFilter, page admin.Page) (admin.DeadLetterList, *call.Error) {
	list := admin.DeadLetterList{DeadLetters: []admin.DeadLetter{}}
	q, err := c.letterQuery(filter)
	if err != nil {
		return list, err
	}
	var after storage.DeadPlace
	if page.Cursor != "" && (!unseal(page.Cursor, &after) || !after.Valid()) {
		return list, errBadCursor
	}
	scan := page.Limit
	if filter != (admin.LetterFilter{Type: filter.Type}) {
		scan = maxLetterScan
	}
	letters, next, err := q.read(ctx, after, scan)
	if len(letters) > page.Limit {
		letters, next = letters[:page.Limit], &letters[page.Limit-1].DeadPlace
	}
	for _, letter := range letters {
		list.DeadLetters = append(list.DeadLetters, showDeadLetter(q.senders[letter.Prefix], letter))
	}
	if next != nil {
		list.Cursor = seal(next)
	}
	return list, err
}

// letterQuery reads the dead letters that match a filter.
type letterQuery struct {
	*Client
	admin.LetterFilter
	senders map[string]*membership.Entry
}

func (c *Client) letterQuery(filter admin.LetterFilter) (*letterQuery, *call.Error) {
	v, refusal := c.view()
	switch {
	case refusal != nil:
		return nil, refusal
	case filter.Type != "" && v.Catalog[filter.Type] == nil && v.Services[filter.Type] != nil:
		return nil, call.Errorf(call.CodeUnknownType, `%q is a service, and "type" names the sender; name a receiver with "to"`, filter.Type)
	case filter.Type != "" && v.Catalog[filter.Type] == nil:
		return nil, unknownType(filter.Type)
	}
	return &letterQuery{c, filter, sendersByPrefix(v, filter.Type)}, nil
}

// read returns those that match among so many, and where to go on, which is nil at the end.
func (q *letterQuery) read(ctx context.Context, after storage.DeadPlace, scan int) ([]storage.DeadLetter, *storage.DeadPlace, *call.Error) {
	var spaces []*record.Space
	for _, entry := range q.senders {
		spaces = append(spaces, entry.Space)
	}
	letters, next, err := storage.DeadLetters(ctx, q.store, spaces, q.ID, after, scan)
	if err != nil {
		return nil, nil, q.readFailed(ctx, err)
	}
	is := func(wanted, value string) bool { return wanted == "" || wanted == value }
	return slices.DeleteFunc(letters, func(letter storage.DeadLetter) bool {
		shown := showDeadLetter(q.senders[letter.Prefix], letter)
		renamed := shown.To.Kind != "service" && slices.Contains(q.Names(q.To).All, shown.To.Type)
		return !is(q.ID, shown.From.ID) || !is(q.To, shown.To.Type) && !renamed || !is(q.ToID, shown.To.ID) || !is(q.Method, shown.Method)
	}), next, nil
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
	if f := m.Fault; f != nil {
		shown.Cause.Detail, shown.Worker, shown.TraceID = cmp.Or(f.Error, shown.Cause.Detail), f.Worker, f.TraceID
	}
	if shown.Attempts = m.Failures; m.Rejected {
		shown.Attempts++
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
