package remote

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

func TestARemoteConsumerIsFedAndSteered(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var seen []string
	positions, reply, hosted := map[int]string{}, "", true
	set := func(change func()) {
		mu.Lock()
		defer mu.Unlock()
		change()
	}
	url := scripted(t, func() (manifest string) {
		set(func() {
			manifest = map[bool]string{true: `,"consumers":[{"name":"search","types":["acct","sequence"],"place":"index-1"}]`}[hosted]
		})
		return `{"protocol":1,"types":[{"name":"acct","deletable":true,"events":["paid"],"tables":[{"name":"lines","key":"integer"}],
			"methods":{"do":{"kind":"command","public":true}}}]` + manifest + `}`
	}, func(turn postedTurn) (int, string) {
		if turn.Kind == "command" {
			return 200, `{"result":1,"state":{"cents":9007199254740993},"events":[{"name":"paid","data":1}],"writes":[{"op":"put","table":"lines","key":7,"value":"x"}]}`
		}
		var batch struct {
			Type  string
			Parts []struct {
				Shard             int
				Follows, Position string
				Changes           []struct {
					ID                string
					Snapshot, Removed bool
					State             json.RawMessage
					Rows              []struct{ Key, Value json.RawMessage }
					Events            []struct{ Name string }
				}
			}
		}
		_ = json.Unmarshal(turn.Input, &batch)
		mu.Lock()
		defer mu.Unlock()
		if batch.Type != "acct" {
			return 200, `{"result":null}`
		} else if reply != "" {
			return 200, reply
		}
		refused := map[int]string{}
		for _, p := range batch.Parts {
			if p.Follows != positions[p.Shard] {
				refused[p.Shard] = positions[p.Shard]
				continue
			}
			positions[p.Shard] = p.Position
			for _, c := range p.Changes {
				seen = append(seen, fmt.Sprintf("%s %t %t %s %s %s", c.ID, c.Snapshot, c.Removed, c.State, c.Rows, c.Events))
			}
		}
		answer, _ := json.Marshal(map[string]any{"result": map[string]any{"refused": refused}})
		return 200, string(answer)
	})
	c := harness.New(t, redistest.Start(t), settings(url, "SHARDKEEL_BUILTINS=sequence", "SHARDKEEL_REMOTE_MANIFEST_INTERVAL=200ms")...).Up(1, 1)
	g := c.Gateways[0]
	cli := func(line string, exit int, text string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), harness.Build(t, proc.CLIPackage), strings.Fields(line)...)
		cmd.Env = []string{"SHARDKEEL_URL=" + g.URL, "SHARDKEEL_ADMIN_URL=" + g.AdminURL}
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != exit || !strings.Contains(string(out), text) {
			t.Fatalf("%s: %v, %q; want %d and %q", line, cmd.ProcessState, out, exit, text)
		}
	}
	const list, wait = "/v1/cluster/consumers", "/v1/entities/acct/a/_consumers/search"
	saw := func(want ...string) {
		t.Helper()
		g.Do("GET", wait, "", "Prefer", "wait=30").WantBody(t, `{"status":"done"}`)
		set(func() {
			if !slices.Equal(seen, want) {
				t.Errorf("the endpoint has had %q, want %q", seen, want)
			}
			seen = nil
		})
	}
	const written = ` false {"cents":9007199254740993} [{7 "x"}] [{paid}]`
	awaitText(t, g.AdminAPI, list, `"status":"live"`)
	g.Command("acct", "a", "do", `{}`).Want(t, 200)
	saw("a false" + written)
	g.Do("GET", "/v1/singletons/sequence/_consumers/search", "").WantBody(t, `{"status":"done"}`)
	g.Do("GET", wait+"s", "").WantRefusal(t, 404, "not_found")

	// It has lost its positions.
	set(func() { clear(positions) })
	awaitText(t, g.AdminAPI, list, `"status":"live"`)
	c.Workers[0].AwaitRecord("a consumer's position is not in the feed, so it gets a snapshot; it or Redis has gone back")
	awaitText(t, g.AdminAPI, list, `"status":"live"`)
	saw("a true" + written)

	for answer, shown := range map[string]string{`{"failure":{"detail":"the index is full"}}`: "the index is full", `{"result":{"refuse":{}}}`: "a consumer's result is null"} {
		set(func() { reply = answer })
		g.Delete("acct", "a").Want(t, 204)
		awaitText(t, g.AdminAPI, list, `"status":"failing"`, shown)
	}
	g.Do("GET", wait, "", "Prefer", "wait=1").WantBody(t, `{"status":"pending"}`)
	cli("consumers wait search acct a --timeout 300ms", 5, "has not ended")
	cli("consumers pause search", 0, "Accepted")
	set(func() { reply = "" })
	cli("consumers", 0, "paused")
	cli("consumers resume search", 0, "Accepted")
	cli("consumers wait search acct a", 0, "done")
	saw("a false true  [] []")
	cli("consumers restart search --json", 0, `"restart"`)
	cli("consumers restart serch", 3, "no consumer")
	cli("consumers delete search", 3, "hosts the consumer")

	set(func() { hosted = false })
	awaitText(t, g.AdminAPI, list, `"hosts":[]`, "no worker hosts it")
	cli("consumers delete search", 0, "Accepted")
	awaitText(t, g.AdminAPI, list, `{"consumers":[]}`)
	harness.Eventually(t, "the shards to drop their feeds", func(context.Context) error {
		for _, key := range c.Redis.MustDo("KEYS", "*{acct:*}").([]any) {
			if c.Redis.MustDo("HEXISTS", key, "#feed") != int64(0) {
				return fmt.Errorf("%s has one", key)
			}
		}
		return nil
	})
}
