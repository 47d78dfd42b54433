package bank

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/shardkeel/shardkeel/tests/harness"
)

// Wallet is an entity of either type.
type Wallet struct{ Type, ID string }

// In returns a wallet in one of harness.QuickShards, whose id starts with the prefix.
func In(typ string, shard int, prefix string) Wallet {
	for n := 0; ; n++ {
		if id := fmt.Sprint(prefix, "-", n); harness.ShardOf(id, harness.QuickShards) == shard {
			return Wallet{typ, id}
		}
	}
}

func (w Wallet) String() string { return w.Type + "/" + w.ID }

// Step is the JSON of a step on the wallet.
func (w Wallet) Step(method, input string) string {
	return fmt.Sprintf(`{"type":%q,"id":%q,"method":%q,"input":%s}`, w.Type, w.ID, method, input)
}

// Add is the step that adds cents, and appends a value.
func (w Wallet) Add(value int64, cents int) string { return w.Step("add", addInput(value, cents)) }

func addInput(value int64, cents int) string {
	return fmt.Sprintf(`{"value":%d,"cents":%d}`, value, cents)
}

// Transact sends a transaction once. An empty key is none.
func Transact(c *harness.Client, key string, steps ...string) *harness.Response {
	var headers []string
	if key != "" {
		headers = []string{"Idempotency-Key", key}
	}
	return c.Do(http.MethodPost, "/v1/transactions", `{"steps":[`+strings.Join(steps, ",")+`]}`, headers...)
}

// states decodes the answer to a transaction of n steps, or returns nil.
func states(resp *harness.Response, n int) (all []State) {
	var answer struct{ Results []struct{ Result State } }
	if resp.Status != http.StatusOK || json.Unmarshal([]byte(resp.Body), &answer) != nil || len(answer.Results) != n {
		return nil
	}
	for _, r := range answer.Results {
		all = append(all, r.Result)
	}
	return all
}
