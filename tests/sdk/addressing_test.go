package sdk

import (
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

type (
	orderID  string
	hasOrder interface{ order() orderID }
	payment  struct {
		Order orderID `json:"order"`
	}
)

func (p payment) order() orderID { return p.Order }

func hostOrders(app *sk.App, name string, options ...sk.TypeOption) *sk.CommandMethod[orderID, int, payment, string] {
	e := sk.Entity[orderID, int](name, options...)
	pay := sk.Command[payment, string](e, "pay")
	pay.Handle(app, func(t *sk.Turn, _ *int, _ payment) (string, error) { return name + "/" + string(e.ID(t)), nil })
	return pay
}

// refusal returns the error of an App that must not start.
func refusal(t *testing.T, cfg sk.Config, declare func(*sk.App)) error {
	t.Helper()
	app := sk.NewApp(cfg)
	declare(app)
	return app.Run(within(t, patience/10))
}

func TestIDTypeIsSharedOnlyWithinADomain(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	for _, domains := range [][2][]sk.TypeOption{
		{nil, nil},
		{{sk.Domain("orders")}, nil},
		{nil, {sk.Domain("orders"), sk.Local()}},
		{{sk.Domain("orders")}, {sk.Domain("billing")}},
	} {
		wantMention(t, refusal(t, cfg, func(app *sk.App) {
			hostOrders(app, "cart", domains[0]...)
			hostOrders(app, "invoice", domains[1]...)
		}), "cart", "invoice", "orderID", "Domain")
	}
}

func TestRouteTakesTheIDFromTheInput(t *testing.T) {
	t.Parallel()
	app, orders := sk.NewApp(newConfig(t)), sk.Domain("orders")
	cart := hostOrders(app, "cart", orders, sk.IDFrom(hasOrder.order))
	invoice := hostOrders(app, "invoice", orders, sk.Local(), sk.IDFrom(func(p payment) orderID { return p.Order }))
	plain := hostOrders(app, "plain", orders)
	unfit := hostOrders(app, "unfit", orders, sk.IDFrom(func(s string) orderID { return orderID(s) }))
	// Singletons have no id type to share.
	hostManager(app, "one")
	hostManager(app, "two")
	start(t, app)
	c := app.Cluster()

	for want, pay := range map[string]*sk.CommandMethod[orderID, int, payment, string]{"cart/7": cart, "invoice/7": invoice} {
		if got, err := pay.Route(t.Context(), c, payment{"7"}); got != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	_, err := cart.Route(t.Context(), c, payment{})
	wantError(t, err, 400, "invalid_id")
	_, err = plain.Route(t.Context(), c, payment{"7"})
	wantMention(t, err, "IDFrom")
	_, err = unfit.Route(t.Context(), c, payment{"7"})
	wantMention(t, err, "IDFrom")
}

func TestOptionsThatAShapeCannotHonourAreRefused(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	options := map[string]sk.TypeOption{
		"Local": sk.Local(), "Persistent": sk.Persistent(), "Shards": sk.Shards(2), "Prefix": sk.Prefix("other"),
		"MaxIdle": sk.MaxIdle(time.Minute), "Deletable": sk.Deletable(), "Domain": sk.Domain("orders"),
		"IDFrom":       sk.IDFrom(hasOrder.order),
		"StateVersion": sk.StateVersion(2, func(int, []byte) (int, error) { return 0, nil }),
	}
	for name := range strings.FieldsSeq("Local Persistent Shards MaxIdle Deletable Domain IDFrom") {
		wantMention(t, refusal(t, cfg, func(app *sk.App) { hostManager(app, "manager", options[name]) }), `"manager"`, name)
	}
	for name := range strings.FieldsSeq("Shards Prefix StateVersion") {
		wantMention(t, refusal(t, cfg, func(app *sk.App) { hostOrders(app, "cart", sk.Local(), options[name]) }), name, "Persistent")
	}
	wantMention(t, refusal(t, cfg, func(app *sk.App) { hostOrders(app, "cart", sk.Persistent()) }), "Persistent", "Local")
	wantMention(t, refusal(t, cfg, func(app *sk.App) {
		hostOrders(app, "cart", sk.IDFrom(func(payment) string { return "" }))
	}), "IDFrom", "orderID")
}
