package router

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/feed"
)

// claims keeps a consumer's host from running two batches of one shard, or one whose sender has been replaced.
//
// A sender that cannot know whether an earlier batch is over, since the shard is new to it or an answer was lost, first lays a
// new claim on the shard in every host. Once none has said that a batch still runs, no earlier one can begin either.
type claims struct {
	mu     sync.Mutex
	shards map[typeShard]claimed
}

type typeShard struct {
	typ   string
	shard int32
}

type claimed struct {
	claim   string
	running bool
}

// lay answers an envelope of ClaimShards.
func (c *claims) lay(env *call.Envelope) call.Reply {
	var batch feed.Batch
	var answer feed.Answer
	if err := proto.Unmarshal(env.Input, &batch); err != nil {
		return call.Reply{Err: call.Errorf(call.CodeInvalidInput, "read a claim: %v", err)}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range batch.Parts {
		at := typeShard{env.Method, p.Shard}
		if c.shards[at] = (claimed{p.Claim, c.shards[at].running}); c.shards[at].running {
			answer.Held = append(answer.Held, p.Shard)
		}
	}
	return call.Reply{Body: feed.Encode(&answer)}
}

// enter takes the parts that may not run out of a batch. The others run until leave is called.
func (c *claims) enter(typ string, b *feed.Batch) (held []int32, leave func()) {
	var entered []typeShard
	c.mu.Lock()
	defer c.mu.Unlock()
	b.Parts = slices.DeleteFunc(b.Parts, func(p *feed.Part) bool {
		at := typeShard{typ, p.Shard}
		if was, known := c.shards[at]; known && was != (claimed{claim: p.Claim}) {
			held = append(held, p.Shard)
			return true
		}
		c.shards[at], entered = claimed{p.Claim, true}, append(entered, at)
		return false
	})
	return held, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, at := range entered {
			c.shards[at] = claimed{claim: c.shards[at].claim}
		}
	}
}

// ClaimShards lays the claims of a batch's parts in each host of a consumer, and says for which shards that has failed, and why.
// It asks no routee, so a host answers at once, and also while it leaves. One that the cluster has given up on is left out.
func (r *Receptionist) ClaimShards(ctx context.Context, consumer, typ string, b *feed.Batch, patience time.Duration) (held map[int32]string) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	held = map[int32]string{}
	service, input := feed.Service(consumer), feed.Encode(b)
	var mu sync.Mutex
	var asks sync.WaitGroup
	for _, m := range r.watcher.View().Live() {
		if m.Is(record.Joining) || m.Unreachable || !m.Takes(consumer, typ) {
			continue
		}
		asks.Go(func() {
			reply := r.CallMember(ctx, m.UID, &call.Envelope{Prefix: service, Request: call.Request{
				Type: service, Method: typ, Kind: call.Ask, Input: input, Deadline: time.Now().Add(patience),
			}})
			var answer feed.Answer
			mu.Lock()
			defer mu.Unlock()
			if reply.Err != nil || proto.Unmarshal(reply.Body, &answer) != nil {
				for _, p := range b.Parts {
					held[p.Shard] = fmt.Sprintf("the worker %s hosts it, and does not say whether an earlier batch still runs there", m.Name)
				}
			}
			for _, shard := range answer.Held {
				held[shard] = fmt.Sprintf("an earlier batch still runs in the worker %s; restart that if the handler is stuck", m.Name)
			}
		})
	}
	asks.Wait()
	return held
}
