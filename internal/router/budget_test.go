package router

import (
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/dispatch"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func TestStuckRouteesLeaveRoomForOthers(t *testing.T) {
	for name, input := range map[string][]byte{"by bytes": make([]byte, 1<<20), "by count": nil} {
		t.Run(name, func(t *testing.T) {
			log, gate := slog.New(slog.DiscardHandler), make(chan struct{})
			dispatchers, err := dispatch.NewSet(dispatch.Options{Log: log})
			if err != nil {
				t.Fatal(err)
			}
			g := NewRegistry(RegistryOptions{Dispatchers: dispatchers, Telemetry: telemetry.Off(), Log: log, MailboxSize: 1000, StopTimeout: time.Minute})
			g.load.maxMessages = 256
			stuck := map[string]Handler{"do": {Run: func(*Delivery, any) ([]byte, error) { <-gate; return nil, nil }}}
			// fill returns how many tells a new routee takes.
			fill := func(service, routee string) (taken int) {
				s := &Service{Service: record.Service{Name: service}, Handlers: stuck}
				if _, err := g.NewPool(PoolSpec{Service: s, Size: 1, Prefix: routee, Single: true, Factory: func(int) (any, error) { return 0, nil }}); err != nil {
					t.Fatal(err)
				}
				for range 300 {
					g.Serve(&call.Envelope{Prefix: service, Request: call.Request{ID: routee, Kind: call.Tell, Method: "do", Input: input}}, func(r call.Reply) {
						if r.Err == nil {
							taken++
						} else if r.Err.Code != call.CodeBusy {
							t.Errorf("got %v", r.Err)
						}
					})
				}
				return taken
			}
			first, second := fill("a", "first"), fill("a", "second")
			for i := range 8 {
				fill("a", strconv.Itoa(i))
			}
			if other := fill("b", "first"); first != 86 || second < 20 || other < 40 {
				t.Errorf("of room for 256, a routee took %d, the next %d, and one of another service %d", first, second, other)
			}
			close(gate)
			g.Close(t.Context())
			if messages, bytes := g.load.messages.Load(), g.load.bytes.Load(); messages != 0 || bytes != 0 {
				t.Errorf("%d messages and %d bytes are still counted", messages, bytes)
			}
		})
	}
}
