package router

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/shardkeel/shardkeel/internal/process/guard"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/feed"
)

const (
	// consumerRoutees is how many of one consumer's batches a worker handles at once.
	consumerRoutees = 8
	consumerMailbox = 64
)

// A BatchHandler takes a batch of one type's changes. It returns the consumer's own position for each shard whose part it refuses.
type BatchHandler func(ctx context.Context, typ string, b *feed.Batch) (refused map[int32]string, err error)

// Consumer is a consumer of change feeds as a worker hosts it.
type Consumer struct {
	feed.Declaration
	Timeout time.Duration
	Handle  BatchHandler
}

// StartConsumer registers the routees of a consumer whose declaration has been checked. Each of its
// types is a method. They have a dispatcher of their own, so a slow handler holds up nothing else.
func (g *Registry) StartConsumer(c Consumer) error {
	s := &Service{Service: record.Service{Name: feed.Service(c.Name), Strategy: call.RoundRobin}, Handlers: map[string]Handler{}}
	laid := &claims{shards: map[typeShard]claimed{}}
	g.mu.Lock()
	g.claims[s.Name] = laid
	g.mu.Unlock()
	for _, typ := range c.Types {
		s.Handlers[typ] = Handler{Timeout: c.Timeout + lastWords, Run: func(d *Delivery, _ any) ([]byte, error) { return c.take(d, typ, laid) }}
	}
	s.NoteHandlers()
	dispatcher := "consumer-" + c.Name
	if len(dispatcher) > maxDispatcherName {
		dispatcher = fmt.Sprintf("%.47s-%016x", dispatcher, keyHash(c.Name))
	}
	if _, err := g.NewPool(statelessPool(s, c.Name, dispatcher, consumerRoutees, consumerMailbox)); err != nil {
		return fmt.Errorf("start consumer %q: %w", c.Name, err)
	}
	return nil
}

// take lets the cause of a failure through, since only operators see it.
func (c *Consumer) take(d *Delivery, typ string, laid *claims) ([]byte, error) {
	var batch feed.Batch
	var answer feed.Answer
	err := proto.Unmarshal(d.Input, &batch)
	held, leave := laid.enter(typ, &batch)
	defer leave()
	if answer.Held = held; err == nil && len(batch.Parts) > 0 {
		// Its time ends a little before the delivery's, so that its own error is heard.
		ctx, cancel := context.WithTimeout(d.Context(), c.Timeout)
		defer cancel()
		err = guard.Call(func() (err error) {
			answer.Refused, err = c.Handle(ctx, typ, &batch)
			return err
		})
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = fmt.Errorf("it has not taken a batch within %v: %w", c.Timeout, err)
		}
	}
	if err != nil {
		return nil, call.Errorf(call.CodeHandlerFailed, "%s", strings.ToValidUTF8(fmt.Sprintf("%.4000s", err.Error()), "?"))
	}
	for shard, position := range answer.Refused {
		answer.Refused[shard] = strings.ToValidUTF8(position, "?")
	}
	return feed.Encode(&answer), nil
}

// AskConsumer has a routee that takes a type handle an encoded batch. With nearby it is this worker's, if that has one.
// The margin is for the way there and back.
func (r *Receptionist) AskConsumer(ctx context.Context, consumer, typ string, nearby bool, batch []byte, margin time.Duration) call.Reply {
	service, self := feed.Service(consumer), r.self.Load().uid
	l := r.listings()[service]
	if l == nil {
		l = noListing
	}
	refs := slices.DeleteFunc(slices.Clone(l.Refs), func(ref Ref) bool { return !ref.Member.Takes(consumer, typ) })
	isLocal := func(ref Ref) bool { return ref.Member.UID == self }
	if len(refs) == 0 {
		return call.Reply{Err: call.Errorf(call.CodeUnavailable, "no worker that hosts it takes batches just now")}
	} else if nearby && slices.ContainsFunc(refs, isLocal) {
		refs = slices.DeleteFunc(refs, func(ref Ref) bool { return !isLocal(ref) })
	}
	timeout := l.Service.Timeouts[typ]
	env := call.Envelope{Prefix: service, Request: call.Request{
		Type: service, Method: typ, Kind: call.Ask, AnyRoutee: true, Input: batch, Deadline: time.Now().Add(timeout + margin),
	}}
	reply := r.send(ctx, pick(call.Random, refs, nil, ""), env)
	if reply.Err != nil && reply.Err.Code == call.CodeOutcomeUnknown {
		reply.Err = call.Errorf(call.CodeOutcomeUnknown, "it has not answered a batch within %v, or its worker has gone", timeout-lastWords)
	}
	return reply
}
