package sdk

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

// dimes loses its cents when it is written.
type dimes struct{ Cents int }

func (d dimes) MarshalJSON() ([]byte, error) { return json.Marshal(d.Cents / 10) }
func (d *dimes) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, &d.Cents)
	d.Cents *= 10
	return err
}

func TestATimersInputMustLoadAsItIs(t *testing.T) {
	t.Parallel()
	e := sk.Entity[string, int]("till")
	plan, add := sk.Command[sk.None, int](e, "plan"), sk.Command[dimes, sk.None](e, "add")
	shardkeeltest.Run(t, func(app *sk.App) {
		plan.Handle(app, func(t *sk.Turn, s *int, _ sk.None) (int, error) {
			add.SetTimer(t, "t", sk.After(time.Second), dimes{199})
			return *s, nil
		})
		add.Handle(app, func(_ *sk.Turn, s *int, in dimes) (sk.None, error) { *s += in.Cents; return sk.None{}, nil })
	}, func(t *testing.T, k *kit) {
		if _, err := plan.Call(t.Context(), k.Cluster(), "a", sk.None{}); err == nil {
			k.Advance(time.Minute)
			n, _ := plan.Call(t.Context(), k.Cluster(), "a", sk.None{})
			t.Errorf("the turn succeeded, and its timer for 199 added %d", n)
		}
	}, quietly)
}

func TestATimeKeyIsFoundAgain(t *testing.T) {
	t.Parallel()
	type holds struct{ ByTime map[time.Time]int }
	type at struct{ At time.Time }
	for _, by := range []string{"timer", "send", "caller"} {
		t.Run(by, func(t *testing.T) {
			e := sk.Entity[string, holds]("holds")
			hold, release, count := sk.Command[sk.None, at](e, "hold"), sk.Command[at, sk.None](e, "release"), sk.Query[sk.None, int](e, "count")
			shardkeeltest.Run(t, func(app *sk.App) {
				hold.Handle(app, func(t *sk.Turn, s *holds, _ sk.None) (at, error) {
					key := at{t.Now().Truncate(time.Second)}
					s.ByTime = map[time.Time]int{key.At: 100}
					switch by {
					case "timer":
						release.SetTimer(t, "t", sk.After(time.Second), key)
					case "send":
						release.Send(t, "a", key)
					}
					return key, nil
				})
				release.Handle(app, func(_ *sk.Turn, s *holds, in at) (sk.None, error) { delete(s.ByTime, in.At); return sk.None{}, nil })
				count.Handle(app, func(_ *sk.Turn, s *holds, _ sk.None) (int, error) { return len(s.ByTime), nil })
			}, func(t *testing.T, k *shardkeeltest.Kit) {
				key, err := hold.Call(t.Context(), k.Cluster(), "a", sk.None{})
				if err == nil && by == "caller" {
					_, err = release.Call(t.Context(), k.Cluster(), "a", key)
				}
				if err != nil {
					t.Fatal(err)
				}
				k.Advance(time.Minute)
				if n, err := count.Call(t.Context(), k.Cluster(), "a", sk.None{}); n != 0 || err != nil {
					t.Errorf("%d holds are left, %v", n, err)
				}
			})
		})
	}
}

// rolledBack stores a state with newer code, changes it with older code, and returns what the newer code then reads.
func rolledBack[New, Old any](t *testing.T, stored New, change func(*Old)) (after New, refusal error) {
	newer, older := sk.Entity[string, New]("book"), sk.Entity[string, Old]("book")
	put, get := sk.Command[sk.None, sk.None](newer, "put"), sk.Query[sk.None, New](newer, "get")
	edit := sk.Command[sk.None, sk.None](older, "edit")
	newCode := func(app *sk.App) {
		put.Handle(app, func(_ *sk.Turn, s *New, _ sk.None) (sk.None, error) { *s = stored; return sk.None{}, nil })
		get.Handle(app, func(_ *sk.Turn, s *New, _ sk.None) (New, error) { return *s, nil })
	}
	shardkeeltest.Run(t, newCode, func(t *testing.T, k *kit) {
		_, err := put.Call(t.Context(), k.Cluster(), "a", sk.None{})
		mustSucceed(t, err)
		k.Deploy(func(app *sk.App) {
			edit.Handle(app, func(_ *sk.Turn, s *Old, _ sk.None) (sk.None, error) { change(s); return sk.None{}, nil })
		})
		_, refusal = edit.Call(t.Context(), k.Cluster(), "a", sk.None{})
		k.Deploy(newCode)
		after, err = get.Call(t.Context(), k.Cluster(), "a", sk.None{})
		mustSucceed(t, err)
	}, quietly)
	return after, refusal
}

type (
	oldBill struct {
		ID       string
		Cents    int
		Currency string
	}
	newBill struct {
		ID       string
		Cents    int
		Currency string
		Paid     bool
	}
	oldBook struct{ Open, Done []oldBill }
	newBook struct{ Open, Done []newBill }
)

func TestANewElementInheritsNoUnknownField(t *testing.T) {
	t.Parallel()
	after, refusal := rolledBack(t, newBook{Open: []newBill{{"jan", 100, "EUR", true}}}, func(s *oldBook) {
		s.Open = append(s.Open[1:], oldBill{"feb", 250, "EUR"})
	})
	if refusal == nil || after.Open[0].ID != "jan" {
		t.Errorf("February's bill could have got January's payment: %+v, %v", after, refusal)
	}
}

func TestAnElementMovedToAnotherListKeepsItsUnknownField(t *testing.T) {
	t.Parallel()
	after, refusal := rolledBack(t, newBook{Open: []newBill{{"jan", 100, "EUR", true}}}, func(s *oldBook) {
		s.Open, s.Done = s.Open[1:], append(s.Done, s.Open[0])
	})
	if refusal != nil || !after.Done[0].Paid {
		t.Errorf("got %+v, %v", after, refusal)
	}
}

func TestALoweredLimitAndANewFieldLeaveAStateReadable(t *testing.T) {
	t.Parallel()
	type before struct{ Text string }
	type after struct {
		Text  string
		Stars int
	}
	s := newShelf(t)
	put := sk.Command[string, sk.None](sk.Entity[string, before]("note"), "put")
	app := sk.NewApp(s.cfg)
	put.Handle(app, func(_ *sk.Turn, s *before, text string) (sk.None, error) { s.Text = text; return sk.None{}, nil })
	stop := start(t, app)
	_, err := put.Call(within(t, patience), app.Cluster(), "a", strings.Repeat("x", 5000))
	mustSucceed(t, err)
	stop()

	s.cfg.MaxStateBytes = 1000
	e := sk.Entity[string, after]("note")
	cut := sk.Command[string, sk.None](e, "put")
	app = sk.NewApp(s.cfg)
	e.OnStart(app, func(*sk.Turn, *after) error { return nil })
	cut.Handle(app, func(_ *sk.Turn, s *after, text string) (sk.None, error) { s.Text = text; return sk.None{}, nil })
	start(t, app)
	_, err = cut.Call(within(t, patience), app.Cluster(), "a", "short")
	mustSucceed(t, err)
}
