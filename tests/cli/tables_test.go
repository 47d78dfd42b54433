package cli

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

// cursor runs a listing that has more to come.
func (s shell) cursor(t *testing.T, line string) string {
	t.Helper()
	var page struct{ Cursor string }
	if out, err := s.command(t, line+" --json").Output(); err != nil || json.Unmarshal(out, &page) != nil || page.Cursor == "" {
		t.Fatalf("%s: %v, %q; want a cursor", line, err, out)
	}
	return page.Cursor
}

func TestTablesAndIndexes(t *testing.T) {
	t.Parallel()
	c := harness.New(t, redistest.Start(t), harness.Quick()...)
	g := c.Gateway()
	g.AwaitOwned(c.WorkerFrom("github.com/shardkeel/shardkeel/examples/market"))
	for i, customer := range []string{"ann", "ann", "a&b=+%", "bob\u202e"} {
		g.Command("order", fmt.Sprint("o", i), "place", `{"customer":"`+customer+`","cents":9007199254740993}`).Want(t, 200)
		g.Command("wallet", "a/b", "credit", fmt.Sprintf(`{"cents":%d}`, 10+i)).Want(t, 200)
	}
	s := at(g.URL, g.AdminURL)
	const find, rows = "find order open customer=ann --limit 1", "rows wallet a/b ledger --order desc --limit 3"
	nextEntry, nextRow := s.cursor(t, find), s.cursor(t, rows)
	for _, step := range []struct {
		line string
		exit int
		text string
	}{
		{find, 0, "--cursor " + nextEntry},
		{find + " --json --cursor " + nextEntry, 0, `{"items":[{"id":"o1",`},
		{find + " --order desc", 0, `o1  {"customer":"ann","placed":`},
		{find + " --order desc --cursor " + nextEntry, 3, "the cursor is not one"},
		{"find order open customer=a&b=+% --json", 0, `"value":{"cents":9007199254740993}}]}`},
		{"find order open --from b --limit 0", 0, `bob\u202e`},
		{"find order open --from ann --to b --count --json", 0, `{"count":2}`},
		{"find order open --to= --count --json", 0, `{"count":0}`},
		{"find order open --count --limit 1", 2, "--count goes with none"},
		{"find order open ann", 2, "PART=VALUE"},
		{"find order open who=ann", 3, `"customer", "placed"`},
		{"find order none", 3, "shardkeel indexes"},
		{"indexes --type order", 0, "customer:string placed:time"},
		{"indexes --type stock --json", 0, `{"indexes":[]}`},
		{rows, 0, `-        {"cents":13}`},
		{rows + " --json --cursor " + nextRow, 0, `"value":{"cents":10}}]}`},
		{"rows wallet a/b none", 3, "no table"},
		{"get wallet a/b --stored --json", 0, `"tables":[{"name":"ledger","key":"integer","rows":4}`},
		{"get order o0 --stored --json", 0, `{"index":"open","version":1,"key":{"customer":"ann",`},
		{"__complete find order op", 0, "open\n"},
		{"__complete rows wallet a/b led", 0, "ledger\n"},
	} {
		s.want(t, step.line, step.exit, step.text)
	}
}
