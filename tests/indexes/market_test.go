// Package indexes queries indexes and reads tables through real gateways.
package indexes

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/client"
	"github.com/shardkeel/shardkeel/client/admin"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const market = "github.com/shardkeel/shardkeel/examples/market"

func TestMain(m *testing.M) { harness.Main(m) }

func decode[T any](t *testing.T, r *harness.Response) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.Want(t, 200).Body), &v); err != nil {
		t.Fatal(err)
	}
	return v
}

func idsOf(page client.IndexPage) (ids []string) {
	for _, item := range page.Items {
		ids = append(ids, item.ID)
	}
	return ids
}

func wantIDs(t *testing.T, r *harness.Response, want ...string) client.IndexPage {
	t.Helper()
	page := decode[client.IndexPage](t, r)
	if !slices.Equal(idsOf(page), want) {
		t.Fatalf("got %v, want the ids %q", r, want)
	}
	return page
}

func TestCursorsOutliveAGatewayAndAShardsMove(t *testing.T) {
	t.Parallel()
	c := harness.New(t, redistest.Start(t), harness.Quick()...)
	first, second, old := c.Gateway(), c.Gateway(), c.WorkerFrom(market)
	first.AwaitOwned(old)
	const customer, ledger = "é &b=+%", "/v1/cluster/types/wallet/entities/-/tables/ledger?_id=a%2Fb&limit=2"
	open := "/v1/indexes/order/open?customer=" + url.QueryEscape(customer)
	var placed []string
	for i := range 9 {
		placed = append(placed, fmt.Sprint("o/", 9-i)) // so the order is not that of the ids
		first.Command("order", placed[i], "place", `{"customer":"`+customer+`","cents":1}`).Want(t, 200)
		first.Command("order", fmt.Sprint("other", i), "place", `{"customer":"bob","cents":1}`).Want(t, 200)
		wantIDs(t, first.Do("GET", open+"&_order=desc&_limit=1", ""), placed[i])
	}
	for cents := range 3 {
		first.Command("wallet", "a/b", "credit", fmt.Sprintf(`{"cents":%d}`, 10+cents)).Want(t, 200)
	}
	page := wantIDs(t, first.Do("GET", open+"&_limit=4", ""), placed[:4]...)
	rows := decode[admin.RowList](t, first.AdminAPI.Do("GET", ledger, ""))

	first.Kill()
	next := c.WorkerFrom(market)
	second.AwaitOwned(old, next)
	second.Drain(old.UID())
	second.AwaitOwned(next)
	// Neither the entry that the cursor names nor one that is still to come has to stay.
	second.Command("order", placed[3], "close", "").Want(t, 200)
	second.Delete("order", placed[5]).Want(t, 204)

	api, err := client.NewClientWithResponses(second.URL)
	if err != nil {
		t.Fatal(err)
	}
	rest, err := api.QueryIndexWithResponse(t.Context(), "order", "open", &client.QueryIndexParams{Filter: &client.IndexFilter{"customer": customer}, Cursor: page.Cursor})
	if err != nil {
		t.Fatal(err)
	} else if rest.JSON200 == nil || !slices.Equal(idsOf(*rest.JSON200), slices.Concat(placed[4:5], placed[6:])) || rest.JSON200.Cursor != nil {
		t.Fatalf("the rest is %s", rest.Body)
	}
	rows = decode[admin.RowList](t, second.AdminAPI.Do("GET", ledger+"&cursor="+*rows.Cursor, ""))
	if len(rows.Rows) != 1 || string(rows.Rows[0].Key) != "3" || string(rows.Rows[0].Value) != `{"cents":12}` || rows.Cursor != nil {
		t.Errorf("the rest of the ledger is %+v", rows)
	}

	timeOf := func(item client.IndexItem) string {
		var key struct{ Placed string }
		if err := json.Unmarshal(item.Key, &key); err != nil {
			t.Fatal(err)
		}
		return key.Placed
	}
	between := "&_from=" + timeOf(page.Items[1]) + "&_to=" + timeOf(rest.JSON200.Items[1])
	wantIDs(t, second.Do("GET", open+between, ""), placed[1], placed[2], placed[4])
	second.Do("GET", strings.Replace(open, "?", "/_count?", 1)+between, "").WantBody(t, `{"count":3}`)
	second.Do("GET", "/v1/indexes/order/open?customer=nobody", "").WantBody(t, `{"items":[]}`)

	cursor := "&_cursor=" + *page.Cursor
	for _, path := range []string{
		open + "&_cursor=nonsense", open + cursor + "A", open + cursor[:len(cursor)-4], open + "&_order=desc" + cursor, open + between + cursor,
		"/v1/indexes/order/open?customer=bob" + cursor,
	} {
		second.Do("GET", path, "").WantRefusal(t, 400, "invalid_request")
	}
	for _, query := range []string{"&customer=bob", "&who=ann", "&placed=noon", "&_from=noon", "&_order=up", "&_limit=1&_limit=2"} {
		second.Do("GET", open+query, "").WantRefusal(t, 400, "invalid_input")
	}
	second.Do("GET", "/v1/indexes/order/closed", "").WantRefusal(t, 404, "unknown_index")
	second.Do("GET", "/v1/indexes/invoice/open", "").WantRefusal(t, 404, "unknown_type")
}
