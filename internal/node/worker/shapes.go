package worker

import (
	"context"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/entity/local"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/link"
)

// openLocalRegions starts the regions that need no membership.
func (w *Worker) openLocalRegions() {
	w.regions = map[string]*local.Region{}
	direct := map[string]call.Server{}
	for _, t := range w.types {
		if t.Shape.IsLocal() {
			w.regions[t.Prefix] = local.Open(t, w.runtime, w.deps.Storage, w.committer, w.log)
			direct[t.Name] = counted{w.heat, t.Prefix, w.regions[t.Prefix]}
		}
	}
	if !w.cfg.SimulateRemote {
		w.Caller().SetLocalRegions(direct)
	}
}

// drainLocalRegions first lets the running turns end, which may call any region.
func (w *Worker) drainLocalRegions(ctx context.Context) {
	quiescing, cancel := context.WithTimeout(ctx, w.cfg.EntityTerminationTimeout)
	defer cancel()
	for {
		busy := false
		for _, r := range w.regions {
			busy = r.Quiesce() || busy
		}
		if !busy || !pause.For(quiescing, 5*time.Millisecond) {
			break
		}
	}
	var draining sync.WaitGroup
	for _, r := range w.regions {
		draining.Go(func() { r.Drain(ctx) })
	}
	draining.Wait()
}

// Spawn starts an entity of a local region here, as a child of parent.
func (w *Worker) Spawn(ctx context.Context, parent *call.Parent, prefix, id string) *call.Error {
	region := w.regions[prefix]
	if region == nil {
		return call.Errorf(call.CodeInvalidRequest, "only an entity of a local region that this worker hosts can be a child")
	}
	err := call.CheckID(id)
	if err != nil {
		return err
	}
	req := &call.Request{ID: id, Kind: call.Start, Method: call.Start.Method()}
	refusal := w.Admit(ctx, time.Now(), req, func() {
		reply, lost := link.CallLocal(ctx, region, &call.Envelope{Request: *req, Prefix: prefix, Parent: parent}, time.Time{})
		if err = reply.Err; lost != nil {
			err = call.Errorf(call.CodeUnavailable, "the parent stopped before its child had started")
		}
	})
	if refusal != nil {
		return refusal
	}
	return err
}

// standForSingletons competes for each singleton until reign ends.
func (in *incarnation) standForSingletons(reign, process context.Context) {
	for _, t := range in.types {
		if t.Shape == record.Singleton {
			in.dispatchers.Control(&in.reigns, func() { in.host.Reign(reign, process, t, in.cfg.LeaseTTL, &in.backgrounds) })
		}
	}
}

// abdicate ends the singletons' background functions, and waits until they have
// returned and released their locks and all children have stopped, or until ctx ends.
func (in *incarnation) abdicate(ctx context.Context) {
	in.endReign()
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		in.reigns.Wait()
		in.backgrounds.Wait()
		if in.spec.AwaitChildren != nil {
			in.spec.AwaitChildren()
		}
	}()
	select {
	case <-returned:
	case <-ctx.Done():
	}
}
