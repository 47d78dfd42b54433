// Package steer tests what an operator does to a cluster: in the test kit, and where that needs a gateway, on real programs.
package steer

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/steer/shop"
)

func TestMain(m *testing.M) { harness.Main(m) }

// card is one that the bank keeps failing on.
const card = "bad-4242"

type fixture struct {
	*testing.T
	*shardkeeltest.Kit
	bank *shop.Bank
}

// inKit runs the shop, and whatever else more registers.
func inKit(t *testing.T, test func(x fixture), more ...func(*sk.App)) {
	t.Parallel()
	bank := new(shop.Bank)
	shardkeeltest.Run(t, func(app *sk.App) {
		bank.Register(app)
		for _, register := range more {
			register(app)
		}
	}, func(t *testing.T, k *shardkeeltest.Kit) { test(fixture{t, k, bank}) }, sk.Config{Logger: slog.New(slog.DiscardHandler)})
}

func (x fixture) must(err error) {
	x.Helper()
	if err != nil {
		x.Fatal(err)
	}
	x.Settle()
}

func (x fixture) equal(what string, got, want any) {
	x.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		x.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (x fixture) refused(err error, status int, code string) sk.Error {
	x.Helper()
	e, is := errors.AsType[*sk.Error](err)
	if !is || e.Status != status || e.Code != code {
		x.Fatalf("got %v, want %d %s", err, status, code)
	}
	return *e
}

func (x fixture) save(id, card string, options ...sk.CallOption) error {
	_, err := shop.Save.Call(x.Context(), x.Cluster(), id, shop.Order{Card: card}, options...)
	return err
}

func (x fixture) do(id, how, to string) error {
	_, err := shop.Do.Call(x.Context(), x.Cluster(), id, shop.Order{How: how, To: to})
	return err
}

func (x fixture) pass(how, to, card string) {
	x.Helper()
	_, err := shop.Pass.Call(x.Context(), x.Cluster(), "clerk", shop.Order{How: how, To: to, Card: card})
	x.must(err)
}

func (x fixture) cents(id string) int { return shardkeeltest.States(x.Kit, shop.Tenant)[id].Cents }

// attempts counts the bank's calls with a card.
func (x fixture) attempts(card string) int {
	x.Settle()
	calls, _ := x.bank.Seen()
	return len(slices.DeleteFunc(slices.Clone(calls), func(c string) bool { return c != card }))
}
