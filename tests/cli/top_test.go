package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestTop(t *testing.T) {
	t.Parallel()
	g := harness.New(t, redistest.Start(t), harness.Quick()...).Up(1, 1).Gateways[0]
	g.Command("document", "large", "put", `{"text":"`+strings.Repeat("x", 100<<10)+`"}`).Want(t, http.StatusOK)
	s := at(g.URL, g.AdminURL)
	s.want(t, "top", 0, "document  large  100.")
	s.want(t, "top", 0, "The sizes are exact")
	s.want(t, "top --json", 0, `"largest":[{"bytes":102`)
	s.want(t, "top --limit 0", 2, "1 to 100")
}

func TestTopShowsWhatIsMissingAndKeepsIDsText(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/cluster/hot" {
			_, _ = fmt.Fprint(w, `{"entities":[{"type":"t","id":"\u001b[2J","calls_per_second":812.44}],"unanswered":["abcd1"]}`)
			return
		}
		_, _ = fmt.Fprint(w, `{"types":[{"type":"t","bytes":1048575,"kinds":{"dead_letters":1000,"rows":1047575}}],"largest":[{"type":"t","id":"a\u202eb","bytes":2048}],`+
			`"sampled":true,"shards":256,"whole_shards":27,"redis_used_bytes":3145728,"redis_max_bytes":1073741824}`)
	}))
	t.Cleanup(server.Close)
	for _, text := range []string{`\u001b[2J  812.4`, "missing: abcd1", `a\u202eb  2.0 KiB`, "1.0 MiB  rows 1023.0 KiB, dead letters 1000 B", "27 of 256", "3.0 MiB of 1.0 GiB"} {
		at(server.URL, server.URL).want(t, "top", 0, text)
	}
}
