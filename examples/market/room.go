package main

import (
	"cmp"

	sk "github.com/shardkeel/shardkeel"
)

// RoomID names a chat room.
type RoomID string

// Talk is a room's state and its view.
type Talk struct {
	Messages int64 `json:"messages"`
}

// Remark is what somebody says, under a name of their own choice.
type Remark struct {
	Text string `json:"text"`
	From string `json:"from,omitempty"`
}

// Message is a remark with its number in the room, which counts from 1.
type Message struct {
	N int64 `json:"n"`
	Remark
}

// Transcript is a page of a room's messages, newest first.
type Transcript struct {
	Messages []Message `json:"messages"`
}

// A room keeps what is said in a table, and tells its watchers of that and of each other.
var (
	ErrRemark = sk.Reject(400, "invalid_remark", "the text must have 1 to 4,000 bytes, and the name at most 100")

	Room    = sk.Entity[RoomID, Talk]("room", sk.Presence())
	Remarks = sk.Table[int64, Remark](Room, "messages")
	Said    = sk.Event[Message](Room, "said")

	Say      = sk.DefineCommand(Room, "say", say, sk.Public, sk.Rejects(ErrRemark))
	Earlier  = sk.DefineQuery(Room, "history", history, sk.Public)
	RoomView = sk.DefineView(Room, func(_ *sk.Turn, r *Talk) (Talk, error) { return *r, nil })
)

func say(t *sk.Turn, r *Talk, in Remark) (Message, error) {
	if in.Text == "" || len(in.Text) > 4000 || len(in.From) > 100 {
		return Message{}, ErrRemark
	}
	r.Messages = Remarks.Append(t, in)
	said := Message{r.Messages, in}
	Said.Emit(t, said)
	return said, nil
}

func history(t *sk.Turn, _ *Talk, in Period) (page Transcript, _ error) {
	for n, row := range Remarks.Scan(t, sk.Range[int64]{To: in.Before, Reverse: true, Limit: int(cmp.Or(in.Limit, 50))}) {
		page.Messages = append(page.Messages, Message{n, row})
	}
	return page, nil
}
