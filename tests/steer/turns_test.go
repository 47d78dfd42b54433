package steer

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
	"github.com/shardkeel/shardkeel/tests/steer/shop"
)

type otherID string

const month = 30 * 24 * time.Hour

func TestAFiredTickRunsOnce(t *testing.T) {
	inKit(t, func(x fixture) {
		x.must(x.save("ann", "good"))
		x.must(x.do("ann", "monthly", ""))
		due := x.Timers(shop.Tenant, "ann")[0].Due
		x.refused(x.Fire(shop.Tenant, "ann", "weekly"), 404, "not_found")
		x.must(x.Fire(shop.Tenant, "ann", "monthly"))
		x.equal("the next tick", x.Timers(shop.Tenant, "ann")[0].Due, due.Add(month))
		x.Advance(month + time.Hour)
		x.equal("the bills after a month", x.cents("ann"), 101)
		x.Advance(month)
		_, keys := x.bank.Seen()
		x.equal("the bills and their keys after two", fmt.Sprint(x.cents("ann"), len(slices.Compact(keys))), "201 2")

		x.must(x.do("ann", "monthly", "fail"))
		before := x.Timers(shop.Tenant, "ann")
		if detail := x.refused(x.Fire(shop.Tenant, "ann", "monthly"), 500, "handler_failed").Detail; !strings.Contains(detail, "the tariff is missing") {
			t.Errorf("the operator is told: %s", detail)
		}
		x.equal("the timer after a failure", x.Timers(shop.Tenant, "ann"), before)
	})
}

// The call of a tick that was fired in vain must not be made again when the tick's time comes.
func TestAFailedFiringKeepsItsKeys(t *testing.T) {
	payer, mended := sk.Entity[otherID, int]("payer"), new(atomic.Bool)
	pay := sk.DefineCommand(payer, "pay", sk.Bare(func(t *sk.Turn, _ *int) error {
		if _, err := shop.Save.Ask(t, "ann", shop.Order{Card: "good"}); err != nil || mended.Load() {
			return err
		}
		return fmt.Errorf("too late")
	}))
	plan := sk.DefineCommand(payer, "plan", sk.Bare(func(t *sk.Turn, _ *int) error {
		pay.SetTimer(t, "pay", sk.After(month), sk.None{})
		return nil
	}))
	inKit(t, func(x fixture) {
		_, err := plan.Call(x.Context(), x.Cluster(), "p", sk.None{})
		x.must(err)
		x.refused(x.Fire(payer, "p", "pay"), 500, "handler_failed")
		mended.Store(true)
		x.Advance(2 * month)
		x.equal("the payments, and the timers", fmt.Sprint(x.cents("ann"), x.Timers(payer, "p")), "1 []")
	}, func(app *sk.App) { app.Host(payer) })
}

func TestAStateThatCannotBeLoadedIsShownAndRepaired(t *testing.T) {
	type old struct {
		Card  string `json:"card"`
		Cents string `json:"cents"`
		Note  string `json:"note"`
	}
	before := sk.Entity[string, old]("tenant", sk.Shards(4))
	set := sk.DefineCommand(before, "set", sk.Bare(func(_ *sk.Turn, o *old) error {
		*o = old{"good", "seven", "kept"}
		return nil
	}))
	inKit(t, func(x fixture) {
		x.Deploy(func(app *sk.App) { app.Host(before) })
		_, err := set.Call(x.Context(), x.Cluster(), "ann", sk.None{})
		x.must(err)
		x.Deploy(x.bank.Register)
		x.refused(x.save("ann", "good"), 500, "handler_failed")
		if concerns := x.Attention(); !slices.Contains(concerns, "1 entity of tenant cannot be loaded") {
			t.Fatalf("the concerns are %q", concerns)
		}

		for state, cause := range map[string]string{`{"cents":"eight"}`: "cents", `{"note":"","cnets":8}`: "cnets", `[]`: "could not load"} {
			if detail := x.refused(x.Repair(shop.Tenant, "ann", json.RawMessage(state)), 400, "invalid_input").Detail; !strings.Contains(detail, cause) {
				t.Errorf("%s is refused with: %s", state, detail)
			}
		}
		x.refused(x.Repair(shop.Tenant, "bob", json.RawMessage(`{}`)), 404, "not_found")
		x.must(x.Repair(shop.Tenant, "ann", json.RawMessage(`{"note": "kept", "card": "fresh", "cents": 9007199254740993}`)))
		x.equal("the state", fmt.Sprint(x.cents("ann"), len(x.Holding(`"note":"kept"`))), "9007199254740993 1")
		x.Advance(time.Minute) // for the build, which it had stopped
		page, err := shop.ByCard.Find(x.Context(), x.Cluster(), sk.Range[string]{})
		x.must(err)
		x.equal("the index, and the concerns", fmt.Sprint(len(page.Items), page.Items[0].Key, x.Attention()), "1fresh[]")
	})
}

func TestARepairIsMigratedFromTheStoredVersion(t *testing.T) {
	dollars := sk.Entity[otherID, int]("purse")
	put := sk.DefineCommand(dollars, "put", sk.Bare(func(_ *sk.Turn, n *int) error { *n = 1; return nil }))
	cents := sk.Entity[otherID, int]("purse", sk.StateVersion(2, func(_ int, stored []byte) (n int, err error) {
		err = json.Unmarshal(stored, &n)
		return 100 * n, err
	}))
	read := sk.DefineView(cents, func(_ *sk.Turn, n *int) (int, error) { return *n, nil })
	inKit(t, func(x fixture) {
		_, err := put.Call(x.Context(), x.Cluster(), "p", sk.None{})
		x.must(err)
		x.Deploy(func(app *sk.App) { app.Host(cents) })
		// A read migrates it in memory alone, so what an operator sees is still in dollars.
		_, err = read.Get(x.Context(), x.Cluster(), "p")
		x.must(err)
		x.must(x.Repair(cents, "p", json.RawMessage("2")))
		x.equal("the first repair", shardkeeltest.States(x.Kit, cents)["p"], 200)
		x.must(x.Repair(cents, "p", json.RawMessage("201")))
		x.equal("the second", shardkeeltest.States(x.Kit, cents)["p"], 201)
	}, func(app *sk.App) { app.Host(dollars) })
}
