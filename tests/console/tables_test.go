package console

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestTablesAndIndexEntries(t *testing.T) {
	b := newBrowser(t)
	c := harness.New(t, redistest.Start(t), harness.Quick()...)
	g := c.Gateway()
	g.AwaitOwned(c.WorkerFrom("github.com/shardkeel/shardkeel/examples/market"))
	id := markup + "/?#"
	for i := range 51 {
		g.Command("wallet", id, "credit", fmt.Sprintf(`{"cents":%d}`, 9007199254740993+i)).Want(t, 200)
	}
	g.Command("order", "o1", "place", `{"customer":"`+markup+`","cents":300}`).Want(t, 200)

	b.open(g.AdminURL + "/#entities?type=wallet&id=" + url.QueryEscape(id))
	b.await(`/ledger\s+integer\s+51/.test(text('#tables')) && count('#rows tbody tr') === 50`)
	b.sees("#rows tbody tr", "9007199254740993")
	b.photograph("tables")
	b.typeIn("#rows button:last-child", enter)
	b.await(`count('#rows tbody tr') === 1`)
	b.sees("#rows tbody tr", "9007199254741043")
	b.typeIn("#order", "d")
	b.await(`count('#rows tbody tr') === 50`)
	b.sees("#rows tbody tr", "9007199254741043")
	g.Delete("wallet", id).Want(t, 204)
	b.await(`text('main').includes('Nothing is stored') && !text('#rows')`)

	b.typeIn("#type", "o")
	b.sees("td a", "o1")
	b.typeIn("td a", enter)
	b.sees("#entries", markup)
	b.await(`count('main img') === 0`)
	b.photograph("entries")

	b.typeIn("nav a", enter)
	b.await(`/order\s+open\s+1\s+customer:string placed:time\s+yes\s+1\s+(\d+) of \1\s+ready/.test(text('#indexes'))`)
}
