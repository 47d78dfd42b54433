package shardkeeltest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/presence"
)

// A guest is a member that the kit keeps present, under a lease of its own, as a gateway would.
type guest struct {
	at call.Request
	presence.Member
	stop func()
}

// Join makes a caller present at an entity, as a watch on a socket does, with data as what it says of itself. It stays
// through restarts until leave is called. Authorize is not asked. A singleton has the empty id.
func (k *Kit) Join(of Named, id, caller string, data any) (leave func()) {
	k.t.Helper()
	text, err := json.Marshal(data)
	if err != nil || len(text) > presence.MaxData {
		k.t.Fatalf("shardkeeltest: a presence must be JSON of at most %d bytes, and this has %d: %v", presence.MaxData, len(text), err)
	}
	k.joins++
	g := &guest{Member: presence.Member{Key: fmt.Sprint("watch-", k.joins), Caller: caller, Data: text}}
	g.at = call.Request{Type: of.Name(), ID: id, Kind: call.Attend, Method: call.Attend.Method()}
	g.at.Singleton = k.types[of.Name()] != nil && k.types[of.Name()].Shape == record.Singleton
	if err := k.seat(g); err != nil {
		k.t.Fatalf("shardkeeltest: join %s %q: %v", of.Name(), id, err)
	}
	k.guests = append(k.guests, g)
	return func() {
		g.stop()
		k.guests = slices.DeleteFunc(k.guests, func(other *guest) bool { return other == g })
		_ = k.announcer(g)(context.Background(), nil) // if this fails, the worker has no such member
	}
}

// seat announces a guest to the running worker, and goes on doing so until the guest is stopped.
func (k *Kit) seat(g *guest) *call.Error {
	announce, self := k.announcer(g), []presence.Member{g.Member}
	if err := announce(context.Background(), self); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	g.stop = func() {
		cancel()
		<-stopped
	}
	go func() {
		defer close(stopped)
		for pause.For(ctx, presence.Lease-presence.Renewal) {
			_ = announce(ctx, self) // it fails only as the worker stops
		}
	}()
	return nil
}

func (k *Kit) announcer(g *guest) func(context.Context, []presence.Member) *call.Error {
	w := k.worker
	return func(ctx context.Context, members []presence.Member) *call.Error {
		req := g.at
		req.Input = presence.Encode(presence.Announcement{Lease: g.Key, Changes: presence.Diff{Set: members}})
		return w.Call(ctx, &req).Err
	}
}
