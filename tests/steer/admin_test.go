package steer

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/client/admin"
	"github.com/shardkeel/shardkeel/internal/storage/redis"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/tool/backup"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const (
	shopPackage = "github.com/shardkeel/shardkeel/tests/steer/shop/worker"
	tenants     = "/v1/cluster/types/tenant/entities/"
	letters     = "/v1/cluster/dead-letters"
)

type cluster struct {
	*testing.T
	*harness.Gateway
	workers []*harness.Worker
}

func start(t *testing.T, server *redistest.Server, env ...string) cluster {
	c := harness.New(t, server, harness.Quick(env...)...)
	x := cluster{t, c.Gateway(), []*harness.Worker{c.WorkerFrom(shopPackage, "SHARDKEEL_NODE_NAME=w1"), c.WorkerFrom(shopPackage, "SHARDKEEL_NODE_NAME=w2")}}
	c.Settle()
	return x
}

// ask decodes into the generated client's types, and so checks them too.
func ask[T any](x cluster, method, path string) (value T) {
	x.Helper()
	if err := json.Unmarshal([]byte(x.AdminAPI.Do(method, path, "").Want(x.T, 200).Body), &value); err != nil {
		x.Fatal(err)
	}
	return value
}

func (x cluster) order(typ, id, method, format string, args ...any) {
	x.Helper()
	x.Command(typ, id, method, fmt.Sprintf(format, args...)).Want(x.T, 200)
}

func (x cluster) awaitConcerns(want ...string) {
	x.Helper()
	harness.Eventually(x.T, "the concerns", func(context.Context) error {
		var got []string
		for _, c := range ask[admin.Attention](x, "GET", "/v1/cluster/attention").Concerns {
			got = append(got, c.Summary)
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

// logged reports whether some worker's log has a line with all the texts.
func (x cluster) logged(texts ...string) bool {
	for _, w := range x.workers {
		for line := range strings.Lines(w.Output()) {
			if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) }) {
				return true
			}
		}
	}
	return false
}

func TestTroubleIsShownWithItsRealErrors(t *testing.T) {
	t.Parallel()
	x := start(t, redistest.Start(t))
	x.awaitConcerns()
	x.order("tenant", "ann", "save", `{"card":%q}`, card)
	x.order("tenant", "ann", "do", `{"how":"charge"}`)
	x.order("tenant", "ann", "do", `{"how":"lose","to":"bob"}`)
	for i := range 280 {
		x.order("clerk", fmt.Sprint("c", i%7), "pass", `{"how":"fail","to":"t%d","card":"no.%d"}`, i, i)
	}
	x.awaitConcerns("1 message waits for charge of provider", "280 dead letters from clerk", "1 dead letter from tenant")

	letter := ask[admin.DeadLetterList](x, "GET", letters+"?to=tenant&to_id=t9").DeadLetters[0]
	if letter.Cause.Detail != "the card no.9 does not fit" || letter.Attempts != 2 || !strings.HasPrefix(*letter.Worker, "w") ||
		!x.logged("a handler failed", *letter.TraceID, letter.MessageID, `"clerk/c2"`) {
		t.Errorf("the letter is %+v", letter)
	}
	if letter = ask[admin.DeadLetterList](x, "GET", letters+"?type=tenant&id=ann").DeadLetters[0]; letter.Attempts != 1 || letter.Worker == nil || letter.Cause.Code != "refused" {
		t.Errorf("the rejected letter is %+v", letter)
	}

	// Callers never see the real error: not in an answer, nor in an async command's status.
	failed := x.Command("tenant", "eve", "save", `{"how":"fail","card":"secret"}`).WantRefusal(t, 500, "handler_failed")
	later := x.Command("tenant", "eva", "save", `{"how":"fail","card":"secret"}`, "Prefer", "respond-async").Want(t, 202)
	status := x.Do("GET", later.Header.Get("Location"), "", "Prefer", "wait=20").Want(t, 200)
	if strings.Contains(failed.Body+status.Body, "secret") || !strings.Contains(status.Body, "handler_failed") {
		t.Errorf("callers get %v and %v", failed, status)
	}
	failures := ask[admin.FailureList](x, "GET", "/v1/cluster/failures").Failures
	for _, want := range []func(admin.Failure) bool{
		func(f admin.Failure) bool {
			return f.To.ID == "eve" && f.TraceID == failed.Problem.TraceID && f.Error == "the card secret does not fit"
		},
		func(f admin.Failure) bool {
			return f.To.Type == "provider" && *f.Sender == "tenant/ann" && strings.Contains(f.Error, card)
		},
	} {
		if !slices.ContainsFunc(failures, want) {
			t.Errorf("a failure is missing from %+v", failures)
		}
	}

	// These die again at once, and are not taken twice.
	done := ask[admin.SettledLetters](x, "POST", letters+"/retry?type=clerk&method=save")
	again := ask[admin.SettledLetters](x, "POST", letters+"/retry?type=clerk&before="+url.QueryEscape(done.Before.Format(time.RFC3339Nano)))
	if done.Done != 280 || done.More || again.Done != 0 {
		t.Errorf("the retries give %+v and %+v", done, again)
	}
	x.awaitConcerns("1 message waits for charge of provider", "280 dead letters from clerk", "2 dead letters from tenant")
	for _, c := range []struct {
		filter string
		want   int
	}{{"method=bill", 0}, {"type=clerk&id=c1", 40}, {"to_id=t0", 1}, {"all=true", 241}} {
		if got := ask[admin.SettledLetters](x, "POST", letters+"/discard?"+c.filter); got.Done != c.want || got.More {
			t.Errorf("discarding %s gives %+v", c.filter, got)
		}
	}

	x.AdminAPI.Do("POST", tenants+"ann/erase", "").WantRefusal(t, 409, "conflict")
	dropped := x.AdminAPI.Do("POST", tenants+"ann/erase?force=true", "", "Prefer", "return=representation").Want(t, 200)
	if !strings.Contains(dropped.Body, `"to":{"kind":"service","type":"provider","id":""},"method":"charge"}],"total":1`) || !x.logged("an erasure has dropped", "charge") {
		t.Errorf("the erasure lists %v", dropped)
	}
	if left := x.AdminAPI.Do("GET", "/v1/cluster/failures?type=provider", "").Body; strings.Contains(left, card) {
		t.Errorf("the failures still have the card: %s", left)
	}
	x.awaitConcerns()
}

func TestAnOperatorRunsAndRepairs(t *testing.T) {
	t.Parallel()
	x := start(t, redistest.Start(t))
	x.Command("tenant", "ann", "bill", `{}`).WantRefusal(t, 404, "unknown_method")
	first := x.AdminAPI.Do("POST", tenants+"ann/commands/bill", `{"card":"good"}`, "Idempotency-Key", "k").Want(t, 200)
	x.AdminAPI.Do("POST", tenants+"ann/commands/bill", `{"card":"good"}`, "Idempotency-Key", "k").Want(t, 200)
	x.View("tenant", "ann").WantBody(t, `{"card":"","cents":100}`)

	x.order("tenant", "ann", "save", `{"card":"good"}`)
	const state = `{"state":{"card":"good","cents":7}}`
	x.AdminAPI.Do("POST", tenants+"ann/repair", state, "If-Match", first.ETag()).WantRefusal(t, 412, "precondition_failed")
	repaired := x.AdminAPI.Do("POST", tenants+"ann/repair", state, "If-Match", x.View("tenant", "ann").ETag()).Want(t, 200)
	if seen := x.View("tenant", "ann").WantBody(t, `{"card":"good","cents":7}`); seen.ETag() != repaired.ETag() {
		t.Errorf("the repair gave the version %s, and the view %s", repaired.ETag(), seen.ETag())
	}

	x.order("tenant", "ann", "do", `{"how":"monthly"}`)
	x.order("tenant", "ann", "do", `{"how":"give","to":"bob"}`)
	x.AdminAPI.Do("POST", tenants+"ann/fire?timer=monthly", "").Want(t, 200)
	x.View("tenant", "ann").WantBody(t, `{"card":"good","cents":107}`)
	const pending = "/v1/cluster/messages?type=tenant&id=bob"
	if due, all := ask[admin.MessageList](x, "GET", pending), ask[admin.MessageList](x, "GET", pending+"&delayed=true"); len(due.Messages) != 0 || len(all.Messages) != 1 {
		t.Errorf("the messages that are due are %+v, and with the delayed ones %+v", due, all)
	}
}

func TestAFullRedisIsShownAndAnErasureGoesThrough(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	x := start(t, server)
	x.order("tenant", "ann", "save", `{"card":%q}`, card)
	x.order("clerk", "c", "pass", `{"how":"later","to":"ann","card":%q}`, card)
	server.MustDo("CONFIG", "SET", "maxmemory", "1")
	if c := ask[admin.Attention](x, "GET", "/v1/cluster/attention").Concerns; !slices.ContainsFunc(c, func(c admin.Concern) bool { return c.Kind == "memory" }) {
		t.Errorf("before any write is refused, the concerns are %+v", c)
	}
	x.Command("tenant", "ann", "save", `{}`).WantRefusal(t, 503, "unavailable")
	harness.Eventually(t, "the shards that cannot commit", func(context.Context) error {
		if c := ask[admin.Attention](x, "GET", "/v1/cluster/attention").Concerns; len(c) == 0 || c[0].Kind != "cannot_commit" || !strings.Contains(*c[0].Detail, "full") {
			return fmt.Errorf("the concerns are %+v", c)
		}
		return nil
	})
	x.AdminAPI.Do("POST", tenants+"ann/erase", "").Want(t, 204)
	server.MustDo("CONFIG", "SET", "maxmemory", "0")
	if keys := server.Holding(card); len(keys) > 0 {
		t.Errorf("the card is left in %q", keys)
	}
	x.awaitConcerns()
}

func open(t *testing.T, server *redistest.Server) *redis.Store {
	s, err := redis.Open(server.URL, "shardkeel")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func TestAnImportCanBeginPaused(t *testing.T) {
	t.Parallel()
	source, target := redistest.Start(t), redistest.Start(t)
	x := start(t, source)
	x.AdminAPI.Do("POST", "/v1/cluster/types/clerk/pause", "").Want(t, 202)
	x.awaitConcerns("the timers, sends and runs of clerk are paused")
	for _, w := range x.workers {
		w.Term()
	}
	harness.New(t, source, harness.Quick()...).WorkerFrom(shopPackage)
	harness.Eventually(t, "a clerk", func(context.Context) error {
		if r := x.Command("clerk", "c", "pass", `{"to":"ann","card":"good"}`, "Idempotency-Key", "k"); r.Status != 200 {
			return fmt.Errorf("got %v", r)
		}
		return nil
	})
	var file strings.Builder
	if _, err := backup.Export(t.Context(), open(t, source), &file, backup.ExportOptions{}); err != nil {
		t.Fatal(err)
	}
	restore := func(to *redistest.Server, paused bool) cluster {
		if _, err := backup.Import(t.Context(), open(t, to), io.NewSectionReader(strings.NewReader(file.String()), 0, int64(file.Len())), backup.ImportOptions{Paused: paused, Durability: "none"}); err != nil {
			t.Fatal(err)
		}
		return start(t, to)
	}

	// A type that was paused stays so without being asked to.
	x = restore(redistest.Start(t), false)
	x.awaitConcerns("the timers, sends and runs of clerk are paused")
	x.View("tenant", "ann").WantRefusal(t, 404, "not_found")

	x = restore(target, true)
	x.awaitConcerns("the timers, sends and runs of clerk are paused", "the timers, sends and runs of tenant are paused")
	if waiting := ask[admin.MessageList](x, "GET", "/v1/cluster/messages").Messages; len(waiting) != 1 || waiting[0].Paused == nil {
		t.Fatalf("what waits is %+v", waiting)
	}
	x.View("tenant", "ann").WantRefusal(t, 404, "not_found")
	x.AdminAPI.Do("POST", "/v1/cluster/resume", "").Want(t, 202)
	harness.Eventually(t, "the send", func(context.Context) error {
		if r := x.View("tenant", "ann"); r.Status != 200 {
			return fmt.Errorf("got %v", r)
		}
		return nil
	})
}

// No worker is left to mark the last ones as down.
func TestAClusterWithNoWorkerIsNotShownAsWell(t *testing.T) {
	t.Parallel()
	const none = "no worker answers, so no call is served"
	c := harness.New(t, redistest.Start(t), harness.Quick()...)
	x := cluster{T: t, Gateway: c.Gateway()}
	harness.Eventually(t, "the gateway's first look at Redis", func(context.Context) error {
		if r := x.AdminAPI.Do("GET", "/v1/cluster/attention", ""); r.Status != 200 {
			return fmt.Errorf("got %v", r)
		}
		return nil
	})
	x.awaitConcerns(none)
	w := c.WorkerFrom(shopPackage, "SHARDKEEL_NODE_NAME=w1")
	c.Settle()
	x.awaitConcerns()
	w.Kill()
	x.awaitConcerns(none, "the worker w1 cannot be reached")
	harness.Eventually(t, "the member to be unreachable", func(context.Context) error {
		if members := ask[admin.MemberList](x, "GET", "/v1/cluster/members").Members; members[0].Reachable {
			return fmt.Errorf("got %+v", members)
		}
		return nil
	})
}
