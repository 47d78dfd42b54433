package shardkeeltest_test

import (
	"fmt"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

func TestAHandlerSeesWhoHasJoined(t *testing.T) {
	lounge, plain := sk.Entity[string, struct{}]("lounge", sk.Presence()), sk.Singleton[struct{}]("plain")
	who := sk.Query[struct{}, string](lounge, "who")
	register := func(app *sk.App) {
		app.Host(plain)
		who.Handle(app, func(t *sk.Turn, _ *struct{}, _ struct{}) (text string, _ error) {
			present, err := lounge.Present(t.Context(), app.Cluster(), lounge.ID(t))
			for _, w := range present {
				text += fmt.Sprintf("%s%s", w.Caller, w.Data)
			}
			return text, err
		})
	}
	shardkeeltest.Run(t, register, func(t *testing.T, k *shardkeeltest.Kit) {
		want := func(want string) {
			t.Helper()
			if got, err := who.Call(t.Context(), k.Cluster(), "a", struct{}{}); got != want || err != nil {
				t.Errorf("got %q, %v, want %q", got, err, want)
			}
		}
		want("")
		leave := k.Join(lounge, "a", "ann", 1)
		k.Join(lounge, "a", "bob", []int{2})
		k.Join(lounge, "b", "cy", 3)
		k.Advance(time.Minute)
		want("ann1bob[2]")
		k.Outage(time.Hour)
		want("ann1bob[2]")
		leave()
		want("bob[2]")
		if _, err := plain.Present(t.Context(), k.Cluster()); err == nil {
			t.Error("a type without presence has a list")
		}
	})
}
