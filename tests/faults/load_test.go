package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/history"
)

const (
	// The test's own calls are client 0.
	clients = 16
	// maxPause, between one client's calls, leaves the cluster most of two cores.
	maxPause = 50 * time.Millisecond
	// Every answer holds a whole list, so after this many calls a fresh id takes its place.
	callsPerID = 200
	// overdue is far beyond any gateway's call timeout.
	overdue = 15 * time.Second
)

// What a handler can do after it has appended, and the code that follows.
var discards = map[string]string{"reject": "rejected", "fail": call.CodeHandlerFailed, "panic": call.CodeHandlerFailed}

// append records an append. It is safe on any goroutine, as is read.
func (r *rig) append(client int, g *gateway, id, then string) (op history.Op, resp *harness.Response) {
	op = r.history.Append(client, id, func(value int64) history.Result {
		resp = g.Command("list", id, "append", fmt.Sprintf(`{"value":%d,"then":%q}`, value, then))
		return r.result(resp, discards[then])
	})
	return op, resp
}

func (r *rig) read(client int, g *gateway, id string) history.Op {
	return r.history.Read(client, id, func() history.Result {
		return r.result(g.Do(http.MethodGet, harness.EntityPath("list", id)+"/read", ""), "")
	})
}

// result reads a response, and fails the test for one that no fault excuses.
func (r *rig) result(resp *harness.Response, discardCode string) history.Result {
	if resp.Took > overdue {
		r.t.Errorf("bounded everything: %v took %v", resp, resp.Took)
	}
	switch code, outcome := resp.Problem.Code, resp.Problem.Outcome; {
	case resp.Status == http.StatusOK && discardCode == "":
		var list struct{ Values []int64 }
		if err := json.Unmarshal([]byte(resp.Body), &list); err != nil {
			r.t.Errorf("got %v, want a list: %v", resp, err)
		}
		return history.Result{Outcome: history.OK, List: list.Values}
	case outcome == call.NotApplied && slices.Contains([]string{discardCode, call.CodeUnavailable, call.CodeBusy}, code):
		return history.Result{Outcome: history.NotApplied, Discarded: code == discardCode, Detail: resp.String()}
	case resp.Err == nil && (outcome != call.Unknown || resp.Status != http.StatusGatewayTimeout):
		r.t.Errorf("honest errors: no fault explains %v", resp)
	}
	return history.Result{Outcome: history.Unknown, Detail: resp.String()}
}

// mustAppend appends new values until one is acknowledged.
func (r *rig) mustAppend(g *gateway, id string) history.Op {
	r.t.Helper()
	return r.insist("a write to "+id+" through "+g.Name, func() history.Op {
		op, _ := r.append(0, g, id, "")
		return op
	})
}

func (r *rig) mustRead(g *gateway, id string) history.Op {
	r.t.Helper()
	return r.insist("a read of "+id+" through "+g.Name, func() history.Op { return r.read(0, g, id) })
}

func (r *rig) insist(what string, try func() history.Op) (op history.Op) {
	r.t.Helper()
	harness.Eventually(r.t, what, func(context.Context) error {
		if op = try(); op.Outcome != history.OK {
			return fmt.Errorf("got %s", op.Detail)
		}
		return nil
	})
	return op
}

// startLoad keeps clients reading and appending, on one id in each shard, until stopLoad.
func (r *rig) startLoad() {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	var calls [harness.QuickShards]atomic.Int64
	for client := 1; client <= clients; client++ {
		random := rand.New(rand.NewPCG(r.seed, uint64(client)))
		wg.Go(func() {
			for ctx.Err() == nil {
				// Half of the clients keep to one shard, so that those of a
				// troubled worker cannot hold up all of them.
				shard := random.IntN(len(calls))
				if client%2 == 0 {
					shard = client / 2 % len(calls)
				}
				id := idIn(shard, fmt.Sprint(r.era, "load-", calls[shard].Add(1)/callsPerID))
				switch g, n := r.gateway(random.IntN(len(r.gateways))), random.IntN(200); {
				case n < 70:
					r.read(client, g, id)
				case n < 85:
					r.append(client, g, id, "reject")
				case n == 85:
					r.append(client, g, id, "fail")
				default:
					r.append(client, g, id, "")
				}
				time.Sleep(time.Duration(random.Int64N(int64(maxPause))))
			}
		})
	}
	r.stopLoad = func() {
		cancel()
		wg.Wait()
	}
}

// readBack ends a history with what Redis holds: a worker that remembers nothing reads every id.
func (r *rig) readBack() {
	r.t.Helper()
	r.stopLoad()
	for len(r.workers) > 0 {
		r.kill(r.workers[0])
	}
	r.up(1)
	done := map[string]bool{}
	for _, op := range r.history.Ops() {
		if !done[op.Entity] {
			done[op.Entity] = true
			r.mustRead(r.gateway(1), op.Entity)
		}
	}
}

// tally counts the calls that began since a time, by outcome. A discarded turn
// was asked for, and is not counted.
func (r *rig) tally(since time.Duration) map[history.Outcome]int {
	counts := map[history.Outcome]int{}
	for _, op := range r.history.Ops() {
		if op.Call >= since && !op.Discarded {
			counts[op.Outcome]++
		}
	}
	return counts
}
