package containers

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/client"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/history"
)

const (
	document = "document"
	// pause, between one caller's calls, leaves the cluster most of two cores.
	pause = 50 * time.Millisecond
	// maxLoad ends the load of a test that hangs.
	maxLoad = 3 * time.Minute
)

// startLoad makes a list in each shard, and gives it a caller on each gateway,
// so that a stuck shard holds up no other. Callers never retry.
func (r *rig) startLoad() {
	r.t.Helper()
	for shard := range r.ids {
		for n := 0; r.ids[shard] == ""; n++ {
			if id := fmt.Sprint("list-", n); harness.ShardOf(id, shards) == shard {
				r.ids[shard] = id
			}
		}
		if got := r.command(r.clients[0], r.ids[shard], "put", "[]"); got.Outcome != history.OK {
			r.t.Fatalf("make %s: %s", r.ids[shard], got.Detail)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), maxLoad)
	var wg sync.WaitGroup
	for shard, id := range r.ids {
		for g, c := range r.clients {
			caller := 1 + shard*len(r.clients) + g
			wg.Go(func() {
				for n := caller; ctx.Err() == nil; n++ {
					if n%3 == 0 {
						r.read(caller, c, id)
					} else {
						r.append(caller, c, id)
					}
					time.Sleep(pause)
				}
			})
		}
	}
	r.stopLoad = func() {
		cancel()
		wg.Wait()
	}
	r.served()
}

func (r *rig) append(caller int, c *client.ClientWithResponses, id string) {
	r.history.Append(caller, id, func(value int64) history.Result {
		return r.command(c, id, "patch", fmt.Sprintf(`[{"op":"add","path":"/-","value":%d}]`, value))
	})
}

func (r *rig) command(c *client.ClientWithResponses, id, method, body string) history.Result {
	resp, err := c.RunCommandWithBodyWithResponse(context.Background(), document, id, method, nil, "application/json", strings.NewReader(body))
	if err != nil {
		return r.unanswered(err)
	}
	return r.result(resp.StatusCode(), resp.Body)
}

func (r *rig) read(caller int, c *client.ClientWithResponses, id string) history.Op {
	return r.history.Read(caller, id, func() history.Result {
		resp, err := c.GetEntityWithResponse(context.Background(), document, id, nil)
		if err != nil {
			return r.unanswered(err)
		}
		return r.result(resp.StatusCode(), resp.Body)
	})
}

// unanswered fails the test, since no fault here touches a gateway.
func (r *rig) unanswered(err error) history.Result {
	r.t.Errorf("a gateway gave no answer: %v", err)
	return history.Result{Outcome: history.Unknown, Detail: err.Error()}
}

// result reads a response, and fails the test for one that no fault excuses.
func (r *rig) result(status int, body []byte) history.Result {
	var list []int64
	if status == http.StatusOK && json.Unmarshal(body, &list) == nil {
		return history.Result{Outcome: history.OK, List: list}
	}
	var problem client.Problem
	_ = json.Unmarshal(body, &problem) // Any other body has no outcome, and fails below.
	got := history.Result{Outcome: history.Outcome(problem.Outcome), Detail: fmt.Sprintf("%d %.400s", status, body)}
	switch {
	case status == http.StatusServiceUnavailable && got.Outcome == history.NotApplied:
	case status == http.StatusGatewayTimeout && got.Outcome == history.Unknown:
	default:
		r.t.Errorf("honest errors: no fault explains %s", got.Detail)
		got.Outcome = history.Unknown
	}
	return got
}

// answered waits until each of the shards has acknowledged a write that began
// after a time, and returns when the last of them first did.
func (r *rig) answered(since time.Duration, owned []int) (at time.Duration) {
	r.t.Helper()
	harness.Eventually(r.t, "acknowledged writes", func(context.Context) error {
		ops := r.history.Ops() // in the order of their ends
		for _, shard := range owned {
			i := slices.IndexFunc(ops, func(op history.Op) bool {
				return op.Call >= since && op.Entity == r.ids[shard] && op.IsWrite() && op.Outcome == history.OK
			})
			if i < 0 {
				return fmt.Errorf("shard %d has none", shard)
			}
			at = max(at, ops[i].Return)
		}
		return nil
	})
	return at
}

// served waits until every shard has acknowledged a new write.
func (r *rig) served() {
	r.t.Helper()
	all := make([]int, shards)
	for shard := range all {
		all[shard] = shard
	}
	r.answered(r.history.Now(), all)
}

// wantNoFailure ends the load, and fails the test if any call has failed.
func (r *rig) wantNoFailure() {
	r.t.Helper()
	r.stopLoad()
	if failed := r.failed(); len(failed) > 0 {
		r.t.Errorf("%d calls failed, first %v: %s", len(failed), failed[0], failed[0].Detail)
	}
}

func (r *rig) failed() []history.Op {
	return slices.DeleteFunc(r.history.Ops(), func(op history.Op) bool { return op.Outcome == history.OK })
}

// judge ends the history with a read of every list, and checks it.
func (r *rig) judge() {
	r.stopLoad()
	for _, id := range r.ids {
		if r.t.Failed() {
			break
		}
		if op := r.read(0, r.clients[0], id); op.Outcome != history.OK {
			r.t.Errorf("the last read of %s: %s", id, op.Detail)
		}
	}
	r.t.Logf("%d of %d calls failed", len(r.failed()), len(r.history.Ops()))
	r.history.Verify(r.t)
}
