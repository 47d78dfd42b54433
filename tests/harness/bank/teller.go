package bank

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/history"
)

// Teller makes calls over REST and records them. It fails the test for an answer that no
// fault excuses, or whose cents are not those of its values. Its calls are safe on any goroutine.
type Teller struct {
	T       testing.TB
	History *history.Recorder
	// Gateway picks the one for the next request.
	Gateway func() *harness.Client
	// Keyless leaves out the keys, and Calm excuses no failure but a rejection.
	Keyless, Calm bool

	// Transfers counts those that were acknowledged, and Replays the answers that came from a key.
	Transfers, Replays atomic.Int64

	// amounts has the cents of each line that was asked for.
	amounts sync.Map
}

type line struct {
	Wallet
	value int64
}

// Expect notes what a write of the value adds to each wallet.
func (t *Teller) Expect(value int64, wallets []Wallet, cents ...int) {
	for i, w := range wallets {
		t.amounts.Store(line{w, value}, cents[i])
	}
}

// Transfer adds to each wallet its cents, in one transaction. With a key it insists on the handlers' answer.
func (t *Teller) Transfer(client int, keyed bool, wallets []Wallet, cents ...int) history.Result {
	var after []State
	var again func()
	result := t.History.Transact(client, names(wallets), true, func(value int64) (history.Result, [][]int64) {
		t.Expect(value, wallets, cents...)
		steps := make([]string, len(wallets))
		for i, w := range wallets {
			steps[i] = w.Add(value, cents[i])
		}
		var resp *harness.Response
		if keyed && !t.Keyless {
			resp = t.insist(fmt.Sprint(value), steps)
		} else {
			resp = Transact(t.Gateway(), "", steps...)
		}
		if keyed && !t.Keyless && value%4 == 0 {
			again = func() { t.repeat(fmt.Sprint(value), steps, resp) }
		}
		after = states(resp, len(steps))
		return t.judge(resp, wallets, after)
	})
	if result.Outcome == history.OK {
		t.Transfers.Add(1)
		t.wantIndexedSince(wallets, after)
	}
	if again != nil {
		again()
	}
	return result
}

func (t *Teller) insist(key string, steps []string) *harness.Response {
	for end := time.Now().Add(2 * harness.Patience); ; time.Sleep(20 * time.Millisecond) {
		resp := Transact(t.Gateway(), key, steps...)
		if resp.Header.Get("Idempotent-Replayed") == "true" {
			t.Replays.Add(1)
		}
		if !resp.Unknown() && !turnedAway(resp) {
			return resp
		} else if time.Now().After(end) || t.T.Failed() {
			t.T.Errorf("the key %s was never answered: %v", key, resp)
			return resp
		}
	}
}

func (t *Teller) repeat(key string, steps []string, first *harness.Response) {
	if resp := t.insist(key, steps); resp.Status != first.Status || resp.Status == http.StatusOK && resp.Body != first.Body {
		t.T.Errorf("exactly once: the key %s got both %v and %v", key, first, resp)
	}
}

func turnedAway(resp *harness.Response) bool {
	return resp.Problem.Outcome == call.NotApplied && (resp.Problem.Code == call.CodeUnavailable || resp.Problem.Code == call.CodeBusy)
}

// View reads wallets in one transaction. It returns nil if that fails.
func (t *Teller) View(client int, wallets ...Wallet) (found []State) {
	t.History.Transact(client, names(wallets), false, func(int64) (history.Result, [][]int64) {
		steps := make([]string, len(wallets))
		for i, w := range wallets {
			steps[i] = w.Step("read", "null")
		}
		resp := Transact(t.Gateway(), "", steps...)
		found = states(resp, len(steps))
		return t.judge(resp, wallets, found)
	})
	return found
}

// MustView is View until it succeeds, on the test's goroutine.
func (t *Teller) MustView(wallets ...Wallet) (found []State) {
	t.T.Helper()
	harness.Eventually(t.T, fmt.Sprint("a view of ", wallets), func(context.Context) error {
		if found = t.View(0, wallets...); found == nil {
			return errors.New("it fails")
		}
		return nil
	})
	return found
}

// touch is a single call that writes, and moves no money.
func (t *Teller) touch(client int, w Wallet) {
	t.History.Append(client, w.String(), func(value int64) history.Result {
		t.Expect(value, []Wallet{w}, 0)
		return t.judgeSingle(t.Gateway().Command(w.Type, w.ID, "add", addInput(value, 0)), w)
	})
}

func (t *Teller) read(client int, w Wallet) {
	t.History.Read(client, w.String(), func() history.Result {
		return t.judgeSingle(t.Gateway().Do(http.MethodGet, harness.EntityPath(w.Type, w.ID)+"/read", ""), w)
	})
}

func (t *Teller) judgeSingle(resp *harness.Response, w Wallet) history.Result {
	found := make([]State, 1)
	if resp.Status != http.StatusOK || json.Unmarshal([]byte(resp.Body), &found[0]) != nil {
		found = nil
	}
	result, lists := t.judge(resp, []Wallet{w}, found)
	if lists != nil {
		result.List = lists[0]
	}
	return result
}

// judge takes nil for the states of a call that has failed.
func (t *Teller) judge(resp *harness.Response, wallets []Wallet, found []State) (_ history.Result, lists [][]int64) {
	for i, s := range found {
		t.wantCents(wallets[i], s)
		lists = append(lists, s.Values)
	}
	switch {
	case found != nil:
		return history.Result{Outcome: history.OK}, lists
	case resp.Problem.Code == "insufficient_funds" && resp.Problem.Outcome == call.NotApplied:
		return history.Result{Outcome: history.NotApplied, Discarded: true, Detail: resp.String()}, nil
	case t.Calm || !turnedAway(resp) && resp.Err == nil && (!resp.Unknown() || resp.Status != http.StatusGatewayTimeout):
		t.T.Errorf("honest errors: no fault explains %v", resp)
	}
	if turnedAway(resp) {
		return history.Result{Outcome: history.NotApplied, Detail: resp.String()}, nil
	}
	return history.Result{Outcome: history.Unknown, Detail: resp.String()}, nil
}

func (t *Teller) wantCents(w Wallet, s State) {
	sum := 0
	for _, value := range s.Values {
		amount, _ := t.amounts.Load(line{w, value})
		cents, _ := amount.(int) // The history's check names a value that nobody wrote.
		sum += cents
	}
	if sum != s.Cents {
		t.T.Errorf("%v has %d cents, and the writes %v add up to %d", w, s.Cents, s.Values, sum)
	}
}

// wantIndexedSince requires that an index which answers is as new as a transaction that was acknowledged.
func (t *Teller) wantIndexedSince(wallets []Wallet, after []State) {
	at := slices.IndexFunc(wallets, func(w Wallet) bool { return w.Type == Indexed })
	if at < 0 {
		return
	}
	if found, err := entries(t.Gateway(), wallets[at]); err == nil && (len(found) != 1 || found[0].Key.Writes < len(after[at].Values)) {
		t.T.Errorf("%v has had %d writes, and its index has %+v", wallets[at], len(after[at].Values), found)
	}
}

func names(wallets []Wallet) (all []string) {
	for _, w := range wallets {
		all = append(all, w.String())
	}
	return all
}
