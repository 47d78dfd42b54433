package link

import (
	"bytes"
	"context"
	"io"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/link/linkpb"
)

func addSeeds(f *testing.F, frames ...proto.Message) {
	for _, frame := range frames {
		wire, err := proto.Marshal(frame)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(wire)
		f.Add(wire[:len(wire)/2])
	}
	f.Add([]byte("\x0a\xff\xff\xff\xff\x0f")) // an entry that claims 4 GiB
}

// echoing is the stream of a session and its target. It delivers what is put in
// calls, and keeps the replies as they would arrive.
type echoing struct {
	linkpb.Link_ConnectServer
	ctx     context.Context
	calls   chan *linkpb.Calls
	replies linkpb.Replies
}

func (e *echoing) Context() context.Context { return e.ctx }

func (e *echoing) Recv() (*linkpb.Calls, error) {
	if frame, ok := <-e.calls; ok {
		return frame, nil
	}
	return nil, io.EOF
}

func (e *echoing) Send(frame *linkpb.Replies) error {
	wire, err := proto.Marshal(frame)
	if err != nil {
		return err
	}
	return proto.UnmarshalOptions{Merge: true}.Unmarshal(wire, &e.replies)
}

func (*echoing) Serve(env *call.Envelope, reply func(call.Reply)) {
	reply(call.Reply{Body: env.Input, Version: env.Caller})
}

// FuzzCalls has a worker answer each call of any frame once, and checks that
// what it decoded could be sent on.
func FuzzCalls(f *testing.F) {
	addSeeds(f,
		&linkpb.Calls{Ping: true},
		&linkpb.Calls{Calls: []*linkpb.Call{encoded(1, envelope("add", `{"by":2}`)), {Number: 1}, {}}},
		&linkpb.Calls{Calls: []*linkpb.Call{{
			Number: math.MaxUint64, Kind: math.MaxUint32, TimeoutMicros: math.MinInt64, KeepMicros: math.MaxInt64,
			Caller: []byte("\xff"), IfMatch: [][]byte{nil, []byte("*")}, Trace: bytes.Repeat([]byte{1}, traceBytes), TraceState: "a=b,,=",
			Rare: &linkpb.Rare{Async: true, DelayMicros: -1, Target: []byte("\x00")},
		}, {Trace: []byte{1}}}},
	)
	f.Fuzz(func(t *testing.T, wire []byte) {
		frame := &linkpb.Calls{}
		if proto.Unmarshal(wire, frame) != nil {
			return // gRPC ends the stream
		}
		synctest.Test(t, func(t *testing.T) {
			stream := &echoing{ctx: t.Context(), calls: make(chan *linkpb.Calls)}
			defer close(stream.calls)
			go newSession(stream, stream).run()
			stream.calls <- frame
			synctest.Wait()
			equal(t, len(stream.replies.Replies), len(frame.Calls))
			for i, c := range frame.Calls {
				r := stream.replies.Replies[i]
				equal(t, []any{r.Number, string(r.Body), string(r.Version)}, []any{c.Number, string(c.Input), string(c.Caller)})
				_, err := proto.Marshal(encoded(c.Number, decodeCall(c, time.Now())))
				equal(t, err, nil)
			}
		})
	})
}

// oneFrame is a stream that breaks after a frame.
type oneFrame struct {
	CallerStream
	frame *linkpb.Replies
}

func (o *oneFrame) Recv() (frame *linkpb.Replies, err error) {
	if frame, o.frame = o.frame, nil; frame == nil {
		err = io.EOF
	}
	return frame, err
}

// FuzzReplies has a sent call end with its first reply in any frame, and
// otherwise count as not sent only after a goodbye.
func FuzzReplies(f *testing.F) {
	addSeeds(f,
		&linkpb.Replies{Pong: true, Goodbye: true},
		&linkpb.Replies{Replies: []*linkpb.Reply{{Number: 2}, {Number: 1, Body: []byte("1")}, {Number: 1}}},
		&linkpb.Replies{Replies: []*linkpb.Reply{{Number: 1, Error: &linkpb.Error{Status: math.MaxUint32, Detail: []byte("\xff")}}}},
	)
	f.Fuzz(func(t *testing.T, wire []byte) {
		frame := &linkpb.Replies{}
		if proto.Unmarshal(wire, frame) != nil {
			return
		}
		c, x := newConn(&oneFrame{frame: frame}), &exchange{number: 1, sent: true, done: make(chan struct{}, 1)}
		c.waiting[x.number] = x
		c.receive()
		receive(t, x.done)
		want := result{err: ErrLost}
		if frame.Goodbye {
			want.err = ErrNotSent
		}
		for _, r := range frame.Replies {
			if r.Number == x.number {
				want = result{reply: decodeReply(r)}
				break
			}
		}
		equal(t, result{x.reply, x.err}, want)
	})
}

func encoded(number uint64, env *call.Envelope) *linkpb.Call {
	c := new(linkpb.Call)
	encodeCall(c, number, env, time.Now())
	return c
}
