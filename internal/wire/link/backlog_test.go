package link

import (
	"testing"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/link/linkpb"
)

var largeReply = numbered{Reply: call.Reply{Body: make([]byte, 4<<20)}}

func TestUnreadLargeRepliesAreDroppedHonestly(t *testing.T) {
	for kind, want := range map[call.Kind]struct {
		bytes   int
		outcome string
	}{
		call.View: {defaultUnreadBytes / readsPart, call.NotApplied}, call.Command: {defaultUnreadBytes / 2, call.Unknown}, call.Ask: {defaultUnreadBytes / 2, call.Unknown},
	} {
		b := backlog{all: &unreadBytes{limit: defaultUnreadBytes}}
		for range 600 {
			equal(t, b.add(largeReply, kind), true)
		}
		equal(t, len(b.large)*len(largeReply.Body), want.bytes)
		equal(t, b.len(), 600)
		equal(t, b.small[0].Err.Outcome(), want.outcome)
		equal(t, b.small[0].Err.Resend, kind.Reads())
	}
}

func TestStuckStreamsLeaveRoomForAnother(t *testing.T) {
	all := &unreadBytes{limit: defaultUnreadBytes}
	streams := make([]backlog, 5)
	for i := range streams {
		streams[i].all = all
		for range 600 {
			streams[i].add(largeReply, call.Command)
		}
		equal(t, len(streams[i].large) > 1, true)
	}
	equal(t, all.Load() <= defaultUnreadBytes, true)
	for i := range streams {
		streams[i].close()
	}
	equal(t, all.Load(), int64(0))
}

func TestASmallReplyPassesLargeOnes(t *testing.T) {
	b := backlog{all: &unreadBytes{limit: defaultUnreadBytes}}
	for range 10 {
		b.add(largeReply, call.View)
	}
	b.add(numbered{number: 7}, call.Command)
	var frame entries[linkpb.Reply]
	b.fill(&frame)
	equal(t, len(frame), 2)
	equal(t, frame[0].Number, uint64(7))
	equal(t, b.all.Load(), int64(9*len(largeReply.Body)))
}
