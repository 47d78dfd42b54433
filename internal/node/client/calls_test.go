package client

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func TestAStuckDestinationLeavesRoomForInputToOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(Spec{Log: slog.New(slog.DiscardHandler)}, Deps{})
		input := make([]byte, 1<<20)
		admit := func(req call.Request, send func()) *call.Error {
			req.Input = input
			return c.Admit(t.Context(), time.Now(), &req, send)
		}
		stuck := call.Request{Type: "t", ID: "stuck", Kind: call.Command}
		waiting, release := context.WithCancel(t.Context())
		var calls sync.WaitGroup
		for range maxInputBytes / len(input) {
			calls.Go(func() {
				if err := admit(stuck, func() { <-waiting.Done() }); err != nil {
					t.Errorf("below the limit: %v", err)
				}
			})
		}
		synctest.Wait()
		if err := admit(stuck, func() {}); err != errTooMany {
			t.Errorf("the stuck entity got %v", err)
		}
		for _, other := range []call.Request{{Type: "t", ID: "other", Kind: call.Command}, {Type: "service", Kind: call.Ask}} {
			if err := admit(other, func() {}); err != nil {
				t.Errorf("%s %s got %v", other.Type, other.ID, err)
			}
		}
		release()
		calls.Wait()
	})
}
