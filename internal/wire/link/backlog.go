package link

import (
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/link/linkpb"
)

const (
	// A reply of more than this is large. It lets the small ones pass, and may be dropped.
	smallReplyBytes = 16 << 10
	// defaultUnreadBytes is the limit on the replies that wait on all of a worker's streams.
	defaultUnreadBytes = 512 << 20
	// Behind this part of the limit on its stream, a large reply to a read is dropped, and its caller asks again.
	readsPart = 8
	// A stream is cut if it alone holds the whole limit, or this many replies.
	maxUnreadReplies = 1 << 17
)

var (
	errReadDropped = &call.Error{
		Status: http.StatusTooManyRequests, Code: call.CodeBusy, Resend: true,
		Detail: "the answer is large, and its worker has too many that wait to be sent; try again shortly",
	}
	errReplyDropped = call.Errorf(call.CodeOutcomeUnknown,
		"the call ran, but its answer is large and its worker has too many that wait to be sent; read the entity, or repeat the call with its idempotency key")
)

// numbered is a reply with the number of its call.
type numbered struct {
	call.Reply
	number uint64
}

// unreadBytes counts the replies in all of a worker's backlogs. A large reply is dropped if its stream
// holds as much as is left of the limit. So one stream gets half, and several that are stuck still leave some.
type unreadBytes struct {
	atomic.Int64
	limit int64
}

// A backlog holds the replies that wait to be sent on one stream.
type backlog struct {
	small, large []numbered
	bytes        int64
	all          *unreadBytes
	closed       bool
}

func (b *backlog) len() int { return len(b.small) + len(b.large) }

// add queues a reply, or an error in its place. It reports false if the stream must be cut.
func (b *backlog) add(r numbered, kind call.Kind) bool {
	if b.closed || b.len() >= maxUnreadReplies || b.bytes >= b.all.limit {
		return false
	}
	queue := &b.small
	if replySize(&r.Reply) > smallReplyBytes {
		full := b.bytes > 0 && b.bytes >= b.all.limit-b.all.Load()
		switch {
		case kind.Reads() && (full || b.bytes >= b.all.limit/readsPart):
			r.Reply = call.Reply{Err: errReadDropped}
		case full:
			r.Reply = call.Reply{Err: errReplyDropped}
		default:
			queue = &b.large
		}
	}
	*queue = append(*queue, r)
	b.grow(int64(replySize(&r.Reply)))
	return true
}

// fill moves replies to a frame: the small ones first, and some of each kind, so that neither starves.
func (b *backlog) fill(frame *entries[linkpb.Reply]) {
	moved := 0
	for _, queue := range [...]*[]numbered{&b.small, &b.large} {
		replies := *queue
		n := frameLen(len(replies), func(i int) int { return replySize(&replies[i].Reply) })
		for i := range n {
			encodeReply(frame.next(), replies[i].number, &replies[i].Reply)
			moved += replySize(&replies[i].Reply)
		}
		*queue = slices.Delete(replies, 0, n)
	}
	b.grow(-int64(moved))
}

// close drops the replies at once, though a call that still runs may keep the session for long.
func (b *backlog) close() {
	b.grow(-b.bytes)
	b.small, b.large, b.closed = nil, nil, true
}

func (b *backlog) grow(bytes int64) {
	b.bytes += bytes
	b.all.Add(bytes)
}
