package sdk

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

var unlogged = sk.Config{Logger: slog.New(slog.DiscardHandler)}

type (
	olderCard struct{ Turns int }
	newerCard struct {
		Turns int
		Name  string
	}
)

func succeeds[T any](t *testing.T) func(T, error) T {
	return func(v T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func TestEveryKindOfTurnKeepsUnknownFields(t *testing.T) {
	// The newer code's command sets the name, if it is given one, and returns the state.
	newer := func(options ...sk.TypeOption) (*sk.CommandMethod[string, newerCard, string, newerCard], func(*sk.App)) {
		name := sk.Command[string, newerCard](sk.Entity[string, newerCard]("card", options...), "name")
		return name, func(app *sk.App) {
			name.Handle(app, func(_ *sk.Turn, c *newerCard, in string) (newerCard, error) {
				c.Name += in
				return *c, nil
			})
		}
	}
	older := func(options ...sk.TypeOption) (*sk.CommandMethod[string, olderCard, bool, sk.None], func(*sk.App)) {
		card := sk.Entity[string, olderCard]("card", options...)
		count := sk.Command[bool, sk.None](card, "count")
		return count, func(app *sk.App) {
			card.OnStart(app, func(_ *sk.Turn, c *olderCard) error { c.Turns += 10; return nil })
			card.OnStop(app, func(_ *sk.Turn, c *olderCard) error { c.Turns += 100; return nil })
			count.Handle(app, func(t *sk.Turn, c *olderCard, again bool) (sk.None, error) {
				if c.Turns++; again {
					count.SetTimer(t, "again", sk.After(time.Second), false)
					count.Send(t, "a", false)
				}
				return sk.None{}, nil
			})
		}
	}
	dropping := sk.StateVersion(2, func(int, []byte) (olderCard, error) { return olderCard{}, nil })
	for label, test := range map[string]struct {
		older, newer []sk.TypeOption
		effects      bool
		want         newerCard
	}{
		"sharded":  {effects: true, want: newerCard{113, "ann"}},
		"local":    {older: []sk.TypeOption{sk.Local(), sk.Persistent()}, newer: []sk.TypeOption{sk.Local(), sk.Persistent()}, want: newerCard{111, "ann"}},
		"migrated": {older: []sk.TypeOption{dropping}, want: newerCard{111, ""}},
	} {
		t.Run(label, func(t *testing.T) {
			name, first := newer(test.newer...)
			count, second := older(test.older...)
			read, third := name, first
			if label == "migrated" {
				read, third = newer(sk.StateVersion(2, func(int, []byte) (newerCard, error) { return newerCard{}, errors.New("it is migrated") }))
			}
			shardkeeltest.Run(t, first, func(t *testing.T, k *shardkeeltest.Kit) {
				succeeds[newerCard](t)(name.Call(t.Context(), k.Cluster(), "a", "ann"))
				k.Deploy(second)
				succeeds[sk.None](t)(count.Call(t.Context(), k.Cluster(), "a", test.effects))
				k.Advance(2 * time.Second)
				k.Deploy(third)
				if got, err := read.Call(t.Context(), k.Cluster(), "a", ""); err != nil || got != test.want {
					t.Errorf("got %+v, %v; want %+v", got, err, test.want)
				}
			})
		})
	}
}

type (
	inCents  struct{ Cents int }
	inAmount struct{ Amount int }
)

// hostTill stores an In in each way that there is. A quote's result is always in cents.
func hostTill[In any](ran *int) (*sk.CommandMethod[string, int, In, sk.None], func(*sk.App)) {
	till, teller := sk.Entity[string, int]("till"), sk.Service[sk.None]("teller")
	plan, pay := sk.Command[In, sk.None](till, "plan"), sk.Command[In, sk.None](till, "pay")
	quote, quoted := sk.Command[inCents, inCents](till, "quote"), sk.Command[sk.Reply[inCents, In], sk.None](till, "quoted")
	echo, echoed := sk.Command[any, int](till, "echo"), sk.Command[sk.Reply[In, int], sk.None](till, "echoed")
	tell := sk.Message[In, sk.None](teller, "tell")
	return plan, func(app *sk.App) {
		plan.Handle(app, func(t *sk.Turn, _ *int, in In) (sk.None, error) {
			later := sk.Delay(time.Minute)
			pay.SetTimer(t, "pay", sk.After(time.Minute), in)
			pay.Send(t, "b", in, later)
			tell.Send(t, in, later)
			// These declarations only send, so the receivers need not change with In.
			other := sk.Entity[string, int]("till")
			sk.Command[inCents, In](other, "quote").Request(t, "c", inCents{}, quoted, later)
			sk.Command[In, int](other, "echo").Request(t, "d", in, echoed, later)
			return sk.None{}, nil
		})
		quote.Handle(app, func(*sk.Turn, *int, inCents) (inCents, error) { return inCents{500}, nil })
		echo.Handle(app, func(*sk.Turn, *int, any) (int, error) { return 1, nil })
		pay.Handle(app, func(*sk.Turn, *int, In) (sk.None, error) { *ran++; return sk.None{}, nil })
		quoted.Handle(app, func(*sk.Turn, *int, sk.Reply[inCents, In]) (sk.None, error) { *ran++; return sk.None{}, nil })
		echoed.Handle(app, func(*sk.Turn, *int, sk.Reply[In, int]) (sk.None, error) { *ran++; return sk.None{}, nil })
		tell.Handle(app, func(*sk.Delivery, *sk.None, In) (sk.None, error) { *ran++; return sk.None{}, nil })
		teller.Pool(app, sk.PoolConfig{Size: 1}, func(int) (*sk.None, error) { return &sk.None{}, nil })
	}
}

func TestStoredInputsWithARenamedFieldBecomeDeadLetters(t *testing.T) {
	var ran int
	plan, before := hostTill[inCents](&ran)
	_, after := hostTill[inAmount](&ran)
	shardkeeltest.Run(t, before, func(t *testing.T, k *shardkeeltest.Kit) {
		succeeds[sk.None](t)(plan.Call(t.Context(), k.Cluster(), "a", inCents{500}))
		k.Deploy(after)
		k.Advance(time.Hour)
		letters := k.DeadLetters()
		if ran != 0 || len(letters) != 5 {
			t.Fatalf("%d inputs ran with a zero, and the dead letters are %+v", ran, letters)
		}
		for _, letter := range letters {
			if !strings.Contains(letter.Cause.Detail, `Amount"`) || !strings.Contains(letter.Cause.Detail, `Cents"`) {
				t.Errorf("%+v does not name the fields", letter)
			}
		}
	}, unlogged)
}

// An odd is written whatever it is, and read only if it is odd.
type odd bool

func (o odd) MarshalText() ([]byte, error) {
	if o {
		return []byte("odd"), nil
	}
	return []byte("even"), nil
}

func (o *odd) UnmarshalText(text []byte) error {
	if *o = string(text) == "odd"; !*o {
		return errors.New("it is not odd")
	}
	return nil
}

func TestATurnThatLeavesAnUnreadableStateFails(t *testing.T) {
	die := sk.Entity[string, odd]("die")
	roll := sk.Command[bool, bool](die, "roll")
	shardkeeltest.Run(t, func(app *sk.App) {
		roll.Handle(app, func(_ *sk.Turn, o *odd, in bool) (was bool, _ error) {
			was, *o = bool(*o), odd(in)
			return was, nil
		})
	}, func(t *testing.T, k *shardkeeltest.Kit) {
		succeeds[bool](t)(roll.Call(t.Context(), k.Cluster(), "a", true))
		_, err := roll.Call(t.Context(), k.Cluster(), "a", false)
		wantError(t, err, 500, "handler_failed")
		if was, err := roll.Call(t.Context(), k.Cluster(), "a", true); err != nil || !was {
			t.Errorf("the state is %v, %v", was, err)
		}
	}, unlogged)
}
