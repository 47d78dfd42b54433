package workflow

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/wire/key"
	"github.com/shardkeel/shardkeel/internal/workflow/run"
)

const (
	scanPage = 128
	// recordWithin is the least that a hand-off waits for the steps that it has cut short to be noted so.
	recordWithin = 500 * time.Millisecond
)

// host has the Flows of one shard. Every run whose status is running has one, or is found by a scan of the
// shard's part of the index. So the index is the queue of the runs that have no place, and a new owner's list of work.
type host struct {
	*workflow
	shard *entity.Shard
	// open ends when a hand-off begins, and working when it cuts the attempts short. Both end with the shard.
	open, working context.Context
	close, cut    context.CancelFunc

	// mu guards what follows, and the Flows' mail. It is taken under the shard's lock.
	mu    sync.Mutex
	flows map[string]*Flow
	// missed says that some running run may have no Flow, and that no scan has begun since.
	missed, scanning bool
	// emptied, if set, is closed when the last Flow has gone.
	emptied chan struct{}
}

// news is a turn of a run. Nothing in it is changed once it is made.
type news struct {
	// state is nil for an absent run. stored is its encoding, where that is known.
	state   *run.State
	stored  []byte
	entries []*flow.Step
	// These are those of run.Turn.
	restart, probe bool
}

func (n *news) needsFlow() bool {
	return n != nil && n.state != nil && (n.state.Status == flow.Running || n.probe)
}

func (w *workflow) newHost(s *entity.Shard) entity.Companion {
	h := &host{workflow: w, shard: s, flows: map[string]*Flow{}}
	h.working, h.cut = context.WithCancel(s.Tenure())
	h.open, h.close = context.WithCancel(h.working)
	return h
}

// Start takes on what the last owner or a pause has left. This worker's code may also mend a run that is parked.
func (h *host) Start() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.miss()
	go h.scan(flow.Parked)
}

// Stop lets the attempts that are under way end, for a while. One that it cuts short does not count.
func (h *host) Stop(ctx context.Context) {
	emptied := make(chan struct{})
	h.mu.Lock()
	h.close()
	if len(h.flows) == 0 {
		close(emptied)
	} else {
		h.emptied = emptied
	}
	h.mu.Unlock()
	defer h.cut()
	defer time.AfterFunc(h.env.StopTimeout, h.cut).Stop()
	ctx, cancel := context.WithTimeout(ctx, h.env.StopTimeout+max(h.env.StopTimeout/2, recordWithin))
	defer cancel()
	select {
	case <-emptied:
	case <-ctx.Done():
	}
}

// hear takes a turn of a run as it is applied.
func (h *host) hear(id string, n *news) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f := h.flows[id]; f != nil {
		f.latest = n
		f.deliver(n)
	} else {
		h.attend(id, n)
	}
}

// Removed ends a run's Flow, and with it the attempts that are under way.
func (h *host) Removed(id string) { h.hear(id, new(news)) }

// stateOf returns a run's state for a turn to change. That of a run with a Flow need not be decoded.
func (h *host) stateOf(id string, stored []byte) (*run.State, error) {
	var latest *news
	h.mu.Lock()
	if f := h.flows[id]; f != nil {
		latest = f.latest
	}
	h.mu.Unlock()
	if latest != nil && stored != nil && bytes.Equal(latest.stored, stored) {
		return latest.state.Clone(), nil
	}
	return decodeState(stored)
}

// The functions below are called under the lock, unless they take it.

// attend gives a run a Flow, if it needs one and there is a place. A probe that finds none comes again by itself.
func (h *host) attend(id string, n *news) {
	if !n.needsFlow() {
		return
	}
	select {
	case h.places <- struct{}{}:
		h.launch(id, n)
	default:
		h.miss()
	}
}

// launch uses a place, or gives it back.
func (h *host) launch(id string, n *news) {
	if h.open.Err() != nil || h.flows[id] != nil || h.shard.Paused() {
		<-h.places
		return
	}
	f := newFlow(h, id)
	h.flows[id], f.latest = f, n
	go f.drive(n)
}

// release follows the end of a Flow. It takes the lock.
func (h *host) release(f *Flow) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.flows, f.id)
	<-h.places
	for _, m := range f.mail {
		switch m := m.(type) {
		case *grant:
			m.giveBack()
		case *ending:
			m.clear(false)
		}
	}
	f.gone, f.mail = true, nil
	if !f.hopeless {
		h.attend(f.id, f.latest)
	}
	if h.emptied != nil && len(h.flows) == 0 {
		close(h.emptied)
		h.emptied = nil
	}
}

func (h *host) miss() {
	h.missed = true
	if !h.scanning {
		h.scanning = true
		go h.scanWhileMissed()
	}
}

func (h *host) scanWhileMissed() {
	for {
		h.mu.Lock()
		again := h.missed && h.open.Err() == nil
		h.missed, h.scanning = false, again
		h.mu.Unlock()
		if !again {
			return
		}
		h.scan(flow.Running)
	}
}

// scan gives a Flow to each run with a status, oldest first. It waits for the places, and takes the lock.
func (h *host) scan(status string) {
	start := record.IndexStart(flow.Runs.ID()) + textKey(status)
	for from := start; ; {
		entries, err := h.shard.Entries(h.open, from, start+key.End, scanPage)
		if err != nil || len(entries) == 0 || h.shard.Paused() {
			return
		}
		for _, entry := range entries {
			var listed flow.Listed
			_, _, id, value, damage := record.IndexEntry(entry).Split()
			if damage != nil || decode([]byte(value), &listed) != nil {
				h.env.Log.Error("an entry of a workflow's list of runs cannot be read", "workflow", h.Name, "entry", entry)
			} else if status == flow.Running || listed.ByCode {
				h.awaitPlace(id, &news{probe: listed.ByCode})
			}
		}
		from = entries[len(entries)-1] + "\x00"
	}
}

func (h *host) awaitPlace(id string, n *news) {
	h.mu.Lock()
	has := h.flows[id] != nil
	h.mu.Unlock()
	if has {
		return
	}
	select {
	case h.places <- struct{}{}:
	default:
		h.contended.Add(1)
		defer h.contended.Add(-1)
		select {
		case h.places <- struct{}{}:
		case <-h.open.Done():
			return
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.launch(id, n)
}
