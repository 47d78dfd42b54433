package steer

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/tests/steer/shop"
)

// That is what jq prints for a path that is misspelt.
func TestARepairWithNullIsRefused(t *testing.T) {
	inKit(t, func(x fixture) {
		x.must(x.save("ann", "good"))
		err := x.Repair(shop.Tenant, "ann", json.RawMessage("null\n"))
		x.equal("the balance", x.cents("ann"), 1)
		x.refused(err, 400, "invalid_input")
	})
}

func TestTheLetterOfAHandlerThatRanOutOfTimeHasItsError(t *testing.T) {
	payer := sk.Entity[otherID, int]("payer")
	pay := sk.DefineCommand(payer, "pay", sk.Bare(func(t *sk.Turn, _ *int) error {
		<-t.Context().Done()
		return fmt.Errorf("dial the bank: %w", t.Context().Err())
	}), sk.Retry{Attempts: 2})
	inKit(t, func(x fixture) {
		_, err := pay.Start(x.Context(), x.Cluster(), "p", sk.None{})
		x.must(err)
		x.Advance(time.Hour)
		x.equal("the letters, and those with the error", fmt.Sprint(len(x.DeadLetters()), len(x.Holding("dial the bank"))), "1 1")
	}, func(app *sk.App) { app.Host(payer) })
}

func TestASendThatItsHandlerPutsOffIsNoAlarm(t *testing.T) {
	parcel := sk.Entity[otherID, int]("parcel")
	poll := sk.DefineCommand(parcel, "poll", sk.Bare(func(*sk.Turn, *int) error { return sk.RetryAfter(time.Hour) }))
	inKit(t, func(x fixture) {
		_, err := poll.Start(x.Context(), x.Cluster(), "p", sk.None{})
		x.must(err)
		x.Advance(10 * time.Minute)
		x.equal("the concerns", x.Attention(), "[]")
		x.equal("why it waits", x.Waiting()[0].Reason, "retrying")
	}, func(app *sk.App) { app.Host(parcel) })
}
