// Package keep has the keys of a handler's calls last for as long as its timer or its send may run again.
// The answers under those keys lie in the shards of the entities that were called, and would expire there.
package keep

import (
	"context"
	"maps"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// AfterCrash covers a run that ended with its worker.
	AfterCrash = 24 * time.Hour
	// afterFailure covers a run that is known to have failed, whose message waits
	// for its next attempt or for an operator.
	afterFailure = 365 * 24 * time.Hour

	// A receiver that is away is asked again after a pause between these.
	firstPause, lastPause = 10 * time.Millisecond, time.Minute
	// maxAsking is how many of one run's keys are renewed at once.
	maxAsking = 128
)

// Courier makes one attempt to take a request, whose deadline is set, to an address.
type Courier func(ctx context.Context, to record.Address, req *call.Request) call.Reply

// Keys are those of one run. The zero value has none.
type Keys struct {
	// requests has a Keep for each, and answered those that a receiver is known to have recorded.
	requests map[string]call.Request
	answered map[string]bool
	// replayed says that an earlier run had made one of the calls.
	replayed bool
}

func nameOf(req *call.Request) string {
	return req.Type + " " + req.Method + " " + req.ID + req.Key.Value
}

// Add takes a call that is leaving.
func (k *Keys) Add(req *call.Request) {
	if k.requests == nil {
		k.requests, k.answered = map[string]call.Request{}, map[string]bool{}
	}
	k.requests[nameOf(req)] = call.Request{Type: req.Type, ID: req.ID, Singleton: req.Singleton, Kind: call.Keep, Method: call.Keep.Method(), Key: req.Key}
}

// Note takes the answer to any call of the run.
func (k *Keys) Note(req *call.Request, reply call.Reply) {
	k.replayed = k.replayed || reply.Replayed
	if k.requests != nil && (reply.Err == nil || reply.Err.Rejected) {
		k.answered[nameOf(req)] = true
	}
}

// End is how a run has ended.
type End struct {
	// Last says that its message needs no other run. Span is how long its policy may go on otherwise.
	Last bool
	Span time.Duration
	// Timeout is that of one request.
	Timeout time.Duration
}

// Renew has the keys outlast the wait for the next run, and lets them go again after a run that
// needs none. It goes on by itself until that is done or ctx ends, and the Keys must not change meanwhile.
func (k Keys) Renew(ctx context.Context, courier Courier, end End) {
	if len(k.requests) == 0 || end.Last && !k.replayed {
		return
	}
	left := maps.Clone(k.requests)
	go func() {
		// A receiver that has gone away since it answered is asked until its key would lapse.
		again := pause.Doubling(firstPause, lastPause)
		for until := time.Now().Add(AfterCrash); time.Now().Before(until); {
			if k.try(context.WithoutCancel(ctx), courier, end, left) || !pause.For(ctx, again.NextBackOff()) {
				return
			}
		}
	}()
}

// ErrUnconfirmed takes the place of a handler's wish for a pause that its keys might not outlast.
var ErrUnconfirmed = call.Errorf(call.CodeUnavailable, "the handler has asked for a pause, and the keys of its calls could not be kept for that; it runs again")

// Confirm is Renew before a pause of the handler's own is stored. No policy bounds such pauses, so it waits, and
// reports whether the keys are kept.
func (k Keys) Confirm(ctx context.Context, courier Courier, end End) bool {
	ctx, cancel := context.WithTimeout(ctx, end.Timeout)
	defer cancel()
	return k.try(ctx, courier, end, maps.Clone(k.requests))
}

// try asks once for each of the requests that are left, and reports whether none is left then.
func (k Keys) try(ctx context.Context, courier Courier, end End, left map[string]call.Request) bool {
	var asking errgroup.Group
	asking.SetLimit(maxAsking)
	var mu sync.Mutex
	for name, req := range maps.Clone(left) {
		asking.Go(func() error {
			if !end.Last {
				req.Key.Keep = max(req.Key.Keep, afterFailure+end.Span)
			}
			req.Deadline = time.Now().Add(end.Timeout)
			reply := courier(ctx, record.Address{Type: req.Type, ID: req.ID, Singleton: req.Singleton}, &req)
			if reply.Err == nil || reply.Err.Status < http.StatusTooManyRequests || end.Last || !k.answered[name] {
				mu.Lock()
				defer mu.Unlock()
				delete(left, name)
			}
			return nil
		})
	}
	_ = asking.Wait() // none fails
	return len(left) == 0
}
