package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

const secret = "whsec_c2VjcmV0LW9mLXRoZS10ZXN0cw=="

var newYear = time.Date(2031, 1, 1, 0, 0, 0, 0, time.UTC)

// cards stands in for the provider. It takes 15 s, and answers with its status.
type cards struct {
	status atomic.Int32
	// keys has the idempotency key of each request, and charges what was accepted.
	keys    []string
	charges []Payment
}

func (c *cards) RoundTrip(r *http.Request) (*http.Response, error) {
	c.keys = append(c.keys, r.Header.Get("Idempotency-Key"))
	time.Sleep(15 * time.Second)
	var p Payment
	err := errors.Join(r.Context().Err(), json.NewDecoder(r.Body).Decode(&p))
	status := int(c.status.Load())
	if status == http.StatusAccepted && err == nil {
		c.charges = append(c.charges, p)
	}
	return &http.Response{StatusCode: status, Header: http.Header{"Retry-After": {"3600"}}, Body: http.NoBody}, err
}

// run starts a day before the new year, with the tenant acme in Tokyo, which has used 100 units.
func run(t *testing.T, test func(*testing.T, *shardkeeltest.Kit, *cards)) {
	t.Parallel()
	c := new(cards)
	c.status.Store(http.StatusAccepted)
	provider := Provider{URL: "http://cards.example", Secret: secret, Client: &http.Client{Transport: c}}
	shardkeeltest.Run(t, provider.Register, func(t *testing.T, k *shardkeeltest.Kit) {
		wants(t, nil)(SignUp.Call(t.Context(), k.Cluster(), "acme", Application{Email: "Ann@acme.example", Card: "visa", Zone: "Asia/Tokyo"}))
		wants(t, nil)(Use.Call(t.Context(), k.Cluster(), "acme", Usage{"first", 100}))
		test(t, k, c)
	}, shardkeeltest.StartAt(newYear.AddDate(0, 0, -1)), sk.Config{Logger: slog.New(slog.DiscardHandler)})
}

func wants(t *testing.T, want error) func(any, error) {
	return func(_ any, err error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
}

func invoices(t *testing.T, k *shardkeeltest.Kit, page Page) []Numbered {
	t.Helper()
	got, err := History.Call(t.Context(), k.Cluster(), "acme", page)
	wants(t, nil)(got, err)
	return got
}

func notify(k *shardkeeltest.Kit, secret, id, status string) (string, error) {
	return notifyOf(k, secret, id, 1, status)
}

func notifyOf(k *shardkeeltest.Kit, secret, id string, invoice int, status string) (string, error) {
	body := fmt.Appendf(nil, `{"tenant":"acme","invoice":%d,"status":%q}`, invoice, status)
	return k.Webhook("cards", shardkeeltest.SignWebhook(secret, id, body), body)
}

func TestAMonthIsBilledAsItEndsInTheTenantsZone(t *testing.T) {
	run(t, func(t *testing.T, k *shardkeeltest.Kit, c *cards) {
		k.Outage(24 * time.Hour)
		k.Advance(time.Minute)
		wants(t, ErrUnpaid)(Leave.Call(t.Context(), k.Cluster(), "acme", sk.None{}))
		wants(t, sk.Reject(401, "invalid_signature", ""))(notify(k, "whsec_Zm9yZ2VkLWJ5LWEtc3RyYW5nZXI=", "evt", "paid"))
		wants(t, nil)(notify(k, secret, "evt", "paid"))

		want := Numbered{1, Invoice{Until: newYear.Add(-9 * time.Hour), Cents: 200, Paid: true}}
		if got := invoices(t, k, Page{}); len(got) != 1 || got[0] != want || len(c.charges) != 1 || c.charges[0].Cents != 200 {
			t.Errorf("the invoices are %v, and the charges %v", got, c.charges)
		}
	})
}

func TestAChargeOutlastsTheProvidersOutage(t *testing.T) {
	run(t, func(t *testing.T, k *shardkeeltest.Kit, c *cards) {
		for _, status := range []int32{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusAccepted} {
			c.status.Store(status)
			k.Advance(36 * time.Hour)
		}
		if len(c.charges) != 1 || len(c.keys) < 100 || strings.Count(fmt.Sprint(c.keys), c.keys[0]) != len(c.keys) || len(k.DeadLetters()) > 0 {
			t.Errorf("%d requests made the charges %v, and the dead letters %v", len(c.keys), c.charges, k.DeadLetters())
		}
	})
}

func TestADeclinedCardIsTriedThreeTimes(t *testing.T) {
	run(t, func(t *testing.T, k *shardkeeltest.Kit, c *cards) {
		k.Advance(24 * time.Hour)
		for n := range maxDeclines {
			for range 2 { // the provider repeats itself
				wants(t, nil)(notify(k, secret, fmt.Sprint("evt", n), "declined"))
			}
			k.Advance(dunningPause + time.Minute)
		}
		if len(c.keys) != maxDeclines || c.keys[0] == c.keys[1] {
			t.Errorf("the charges have the keys %v", c.keys)
		}
		wants(t, ErrSuspended)(Use.Call(t.Context(), k.Cluster(), "acme", Usage{"more", 1}))

		wants(t, nil)(SetCard.Call(t.Context(), k.Cluster(), "acme", "amex"))
		k.Advance(time.Minute)
		wants(t, nil)(Use.Call(t.Context(), k.Cluster(), "acme", Usage{"more", 1}))
		if last := c.charges[len(c.charges)-1]; last.Card != "amex" {
			t.Errorf("the last charge is %+v", last)
		}
	})
}

func TestAReportCountsOnceFor35Days(t *testing.T) {
	run(t, func(t *testing.T, k *shardkeeltest.Kit, _ *cards) {
		wants(t, ErrBadUsage)(Use.Call(t.Context(), k.Cluster(), "acme", Usage{Units: 1}))
		k.Advance(34 * 24 * time.Hour)
		for _, want := range []int64{0, 100} {
			wants(t, nil)(Use.Call(t.Context(), k.Cluster(), "acme", Usage{"first", 100}))
			if got := shardkeeltest.States(k, Tenant)["acme"].Units; got != want {
				t.Errorf("on %v it has %d units, want %d", time.Now(), got, want)
			}
			k.Advance(2 * 24 * time.Hour)
		}
	})
}

func TestTheHistoryIsPagedAndTheStateDoesNotGrow(t *testing.T) {
	run(t, func(t *testing.T, k *shardkeeltest.Kit, _ *cards) {
		const months = 15
		sizes := map[int]bool{}
		for n := range months {
			k.Advance(time.Until(newYear.AddDate(0, n, 0)))
			wants(t, nil)(notifyOf(k, secret, fmt.Sprint("paid", n), n+1, "paid"))
			wants(t, nil)(notifyOf(k, secret, fmt.Sprint("late", n), n+1, "declined"))
			sizes[len(k.Entities(Tenant)[0].State)] = true
			wants(t, nil)(Use.Call(t.Context(), k.Cluster(), "acme", Usage{fmt.Sprint(n), 100}))
		}
		if len(sizes) != 1 || len(k.DeadLetters()) > 0 {
			t.Errorf("the state has had the sizes %v, and the dead letters are %v", sizes, k.DeadLetters())
		}
		latest := invoices(t, k, Page{})
		all := append(latest, invoices(t, k, Page{Before: &latest[len(latest)-1].Number})...)
		for i, invoice := range all {
			if len(latest) != 12 || len(all) != months || invoice.Number != months-i || !invoice.Paid {
				t.Fatalf("the pages have %d, and then up to %v", len(latest), all)
			}
		}
		wants(t, sk.ErrNotFound)(Settle.Call(t.Context(), k.Cluster(), "acme", Outcome{Invoice: months + 1, Status: "paid"}))
	})
}

func TestAnInvoiceIsOverdueUntilItIsPaid(t *testing.T) {
	run(t, func(t *testing.T, k *shardkeeltest.Kit, _ *cards) {
		overdue := func(want string) {
			t.Helper()
			page, err := Due.Find(t.Context(), k.Cluster(), sk.Range[time.Time]{To: new(time.Now())})
			wants(t, nil)(page, err)
			var got []string
			for _, item := range page.Items {
				got = append(got, fmt.Sprint(item.ID, "/", item.Value.Number))
			}
			if strings.Join(got, " ") != want {
				t.Errorf("on %v these are overdue: %v; want %q", time.Now(), got, want)
			}
		}
		k.Advance(time.Until(newYear))
		overdue("")
		wants(t, nil)(Use.Call(t.Context(), k.Cluster(), "acme", Usage{"january", 1}))
		k.Advance(time.Until(newYear.AddDate(0, 1, 0)))
		overdue("acme/1")
		k.Advance(timeToPay)
		overdue("acme/1 acme/2")
		wants(t, nil)(notify(k, secret, "evt", "paid"))
		overdue("acme/2")
	})
}

func TestAnAddressHasOneTenantAtATime(t *testing.T) {
	run(t, func(t *testing.T, k *shardkeeltest.Kit, _ *cards) {
		ctx, c := t.Context(), k.Cluster()
		wants(t, ErrEmailTaken)(SignUp.Call(ctx, c, "bolt", Application{Email: "ann@ACME.example"}))
		wants(t, sk.ErrAlreadyExists)(SignUp.Call(ctx, c, "acme", Application{Email: "cat@acme.example"}))
		wants(t, sk.Reject(400, "invalid_schedule", ""))(SignUp.Call(ctx, c, "bolt", Application{Email: "bob@bolt.example", Zone: "Tokyo"}))
		wants(t, ErrBadEmail)(SignUp.Call(ctx, c, "bolt", Application{}))
		wants(t, sk.ErrNotFound)(Use.Call(ctx, c, "bolt", Usage{"more", 1}))

		wants(t, nil)(SignUp.Call(ctx, c, "bolt", Application{Email: "bob@bolt.example"}))
		wants(t, nil)(Leave.Call(ctx, c, "bolt", sk.None{}))
		if got := shardkeeltest.States(k, Email); len(got) != 1 || got["ann@acme.example"].Tenant != "acme" || len(k.Entities(Tenant))+len(k.Entities(Entrance)) != 1 {
			t.Errorf("the addresses are %v, and the tenants %v", got, k.Entities(Tenant))
		}
	})
}

func TestAUserReachesOnlyItsOwnTenant(t *testing.T) {
	run(t, func(t *testing.T, k *shardkeeltest.Kit, _ *cards) {
		ctx, forbidden := t.Context(), sk.Reject(403, "forbidden", "")
		clerk, owner := k.AsUser("cat", map[string]any{"tenant": "acme"}), k.AsUser("ann", map[string]any{"tenant": "acme", "roles": []string{"owner"}})
		wants(t, nil)(Show.Get(ctx, clerk, "acme"))
		wants(t, nil)(Show.Get(ctx, k.As("back-end"), "acme"))
		wants(t, forbidden)(Show.Get(ctx, owner, "acme2"))
		wants(t, forbidden)(Show.Get(ctx, k.AsUser("eve", nil), "acme"))
		wants(t, forbidden)(SignUp.Call(ctx, owner, "acme2", Application{Email: "cat@acme.example"}))
		wants(t, forbidden)(History.Call(ctx, owner, "acme2", Page{}))
		wants(t, nil)(Due.Count(ctx, k.As("finance"), sk.Range[time.Time]{}))
		for _, other := range []*sk.Cluster{owner, k.As("acme"), k.AsUser("finance", nil)} {
			wants(t, forbidden)(Due.Count(ctx, other, sk.Range[time.Time]{}))
		}
		wants(t, forbidden)(Leave.Call(ctx, clerk, "acme", sk.None{}))
		wants(t, ErrUnpaid)(Leave.Call(ctx, owner, "acme", sk.None{}))
	})
}

func TestAPaymentEndsTheDunning(t *testing.T) {
	run(t, func(t *testing.T, k *shardkeeltest.Kit, c *cards) {
		k.Advance(24 * time.Hour)
		if status, _ := notify(k, secret, "other", "pending"); status != "ignored" {
			t.Errorf("another kind of event is %s", status)
		}
		wants(t, nil)(notify(k, secret, "declined", "declined"))
		wants(t, nil)(notify(k, secret, "paid", "paid"))
		k.Advance(dunningPause + time.Minute)
		runs := slices.Collect(maps.Values(k.Runs(Dunning)))
		if len(c.charges) != 1 || !slices.Equal(runs, []sk.Status{sk.StatusCancelled}) {
			t.Errorf("the invoice %v has the charges %v, and the dunning is %v", invoices(t, k, Page{}), c.keys, runs)
		}
	})
}

// The send of a leave is a second late, as after a failover, and the tenant has come back meanwhile.
func TestAnAddressStaysUniqueAfterALateRelease(t *testing.T) {
	late := true
	shardkeeltest.Run(t, func(app *sk.App) {
		Provider{Secret: secret, Client: http.DefaultClient}.Register(app)
		Release.Handle(app, sk.NoResult(func(t *sk.Turn, owner *Owner, by Owner) error {
			if late {
				late = false
				return sk.RetryAfter(time.Second)
			}
			return release(t, owner, by)
		}))
	}, func(t *testing.T, k *shardkeeltest.Kit) {
		ctx, c, ann := t.Context(), k.Cluster(), Application{Email: "ann@acme.example"}
		wants(t, nil)(SignUp.Call(ctx, c, "acme", ann))
		wants(t, nil)(Leave.Call(ctx, c, "acme", sk.None{}))
		wants(t, nil)(SignUp.Call(ctx, c, "acme", ann))
		k.Advance(time.Minute)
		if _, err := SignUp.Call(ctx, c, "bolt", ann); err == nil {
			t.Errorf("two tenants have one address: %v", k.Entities(Tenant))
		}
	})
}
