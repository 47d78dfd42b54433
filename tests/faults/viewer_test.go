package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/sse"
)

// A viewer rebuilds a diary from one view and the events after it.
type viewer struct {
	entries      []string // its goroutine's, as is lastID
	lastID       string
	seen, resume atomic.Int64
}

// watch follows the diary until ctx ends. Only its gateway's death may end a stream that has begun.
func (v *viewer) watch(ctx context.Context, s *storm, gateway int, id string) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		g, began := s.gateway(gateway), false
		err := sse.Watch(ctx, g.URL+harness.EntityPath("diary", id)+"/_events", v.lastID, func(e sse.Event) {
			if !began && v.lastID != "" {
				v.resume.Add(1)
			}
			began = true
			v.take(s.t, e)
		})
		if began && ctx.Err() == nil && s.gateway(gateway) == g {
			s.t.Errorf("a stream ended though %s lives: %v", g.Name, err)
		}
	}
}

func (v *viewer) take(t *testing.T, e sse.Event) {
	var data struct {
		Entries []string
		Text    string
	}
	switch err := json.Unmarshal([]byte(e.Data), &data); {
	case err == nil && e.ID != "" && e.Name == "view" && v.lastID == "":
		v.entries = data.Entries
	case err == nil && e.ID != "" && e.Name == "noted" && v.lastID != "":
		v.entries = append(v.entries, data.Text)
	default:
		t.Errorf("got %+v after the id %q, want one view and then only events, each with an id", e, v.lastID)
	}
	v.lastID = e.ID
	v.seen.Store(int64(len(v.entries)))
}

func TestAViewerSeesEachEventOnceAndInOrder(t *testing.T) {
	t.Parallel()
	// Fewer events than the history keeps, so no viewer may be reset.
	const events, id = 600, "watched"
	s := newStorm(t, diaryPackage, "diary")
	note := func(i int) {
		s.ok(s.keyed(fmt.Sprint("key-", i), "diary", id, "note", fmt.Sprintf(`{"text":"%d"}`, i)), nil)
	}
	note(-1)

	ctx, stop := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	// Two watch from the start, and the others join amid the writes and the faults.
	viewers := make([]viewer, 12)
	join := func(n int) { watching.Go(func() { viewers[n].watch(ctx, s, n%2, id) }) }
	join(0)
	join(1)
	s.await("the first views", func() bool { return viewers[0].seen.Load() > 0 && viewers[1].seen.Load() > 0 })

	// From then on the second gateway stands in for the first.
	killGateway := func(s *storm, _ *worker, releaseReply func()) {
		s.gateways[0].Swap(s.gateway(1)).Kill()
		releaseReply()
	}
	s.through([]blow{kill, killGateway, freeze, resetLink, kill}, events, 4, func(i int) {
		if every := events / len(viewers); i%every == 0 && i/every >= 2 {
			join(i / every)
		}
		note(i)
	})

	want := s.diary(id).Entries
	if len(want) != events+1 {
		t.Fatalf("the diary has %d entries after %d keys", len(want), events+1)
	}
	for n := range viewers {
		s.await(fmt.Sprint("viewer ", n, " to catch up"), func() bool { return viewers[n].seen.Load() >= int64(len(want)) })
	}
	stop()
	watching.Wait()
	if viewers[0].resume.Load() == 0 {
		t.Error("the first viewer never resumed, though its gateway was killed")
	}
	for n := range viewers {
		if got := viewers[n].entries; !slices.Equal(got, want) {
			t.Errorf("viewer %d saw\n%v, want\n%v", n, got, want)
		}
	}
}
