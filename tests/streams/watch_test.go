package streams

import (
	"context"
	"encoding/json"
	"iter"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/client"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestGoProgramsCallAndWatchThroughAMoveAndADeath(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	c, g := start(t)
	cluster, err := sk.Connect(patient(t), sk.Config{RedisURL: c.Redis.URL, LogLevel: "error"})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = cluster.Close() }()
	api, err := client.NewClientWithResponses(g.URL)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 4*harness.Patience)
	defer cancel()

	room := sk.Entity[string, struct{}]("room")
	spoken := sk.Event[struct {
		N int `json:"n"`
	}](room, "said")
	direct, stop := iter.Pull2(room.Watch(ctx, cluster, "a", ""))
	defer stop()
	if u, err, _ := direct(); err != nil || u.Name != "view" {
		t.Fatalf("got %+v, %v, want the view", u, err)
	}
	viaGateway := pull(t, client.Watch(ctx, api, "room", "a", "")).want("view", "null")

	n := 0
	speakDuring := func(fault func()) {
		t.Helper()
		const lines = 20
		done := make(chan struct{})
		defer func() { <-done }()
		go func() {
			defer close(done)
			for range lines {
				if r, err := api.RunCommandWithResponse(ctx, "room", "a", "say", nil, json.RawMessage(once)); err != nil || r.JSON200 == nil {
					t.Errorf("got %+v, %v", r, err)
				}
			}
		}()
		for i := range lines {
			n++
			u, err, _ := direct()
			if line, _ := spoken.Of(u); err != nil || line.N != n {
				t.Fatalf("got %s %s, %v, want line %d", u.Name, u.Data, err, n)
			}
			if viaGateway.want("said", said(n)).last != u.Cursor {
				t.Fatalf("the cursor is %q, and the event's id %q", u.Cursor, viaGateway.last)
			}
			if i == 0 {
				fault()
			}
		}
	}
	c.WorkerFrom(probe).UID()
	speakDuring(func() { c.Workers[0].Term() })
	speakDuring(func() {
		c.Workers[1].Kill()
		c.WorkerFrom(probe)
		g.Down(c.Workers[1].UID())
	})
	speakDuring(func() {})
	g.View("room", "a").WantBody(t, lines(n))
}
