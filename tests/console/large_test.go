package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/tests/harness"
)

// large is a cluster of 100 members with two dead letters and three waiting messages.
type large struct {
	httpapi.Cluster
	httpapi.Routing

	settlings atomic.Int32

	mu      sync.Mutex
	actions []string
}

func (*large) Members() (members []admin.Member, _ *call.Error) {
	for i := range 100 {
		members = append(members, admin.Member{
			UID: fmt.Sprint("u", i), Name: fmt.Sprint("worker-", i), Address: fmt.Sprintf("192.0.2.%d:7070", i),
			Status: "up", Reachable: i != 2, Drained: i == 4, Roles: []string{"edge"}, Version: "1.4.0", Shards: 10,
		})
	}
	return members, nil
}

func (*large) Types() ([]admin.Type, *call.Error) {
	return []admin.Type{{Name: "cart", Shape: "sharded"}, {Name: "order", Shape: "sharded"}}, nil
}

func (*large) Shards(string) (shards []admin.Shard, _ *call.Error) {
	for i := range 512 {
		shards = append(shards, admin.Shard{Shard: i, Owner: fmt.Sprint("u", i%100)})
	}
	return shards, nil
}

func (*large) Singletons() ([]admin.Singleton, *call.Error) { return nil, nil }
func (*large) Services() ([]admin.Service, *call.Error)     { return nil, nil }

func (*large) Indexes(context.Context, string) ([]admin.Index, *call.Error) {
	return []admin.Index{
		{Type: "cart", Name: "by_owner", Version: 1, Key: "string", Status: admin.IndexReady, Shards: 512, WholeShards: 512, Entries: 81_200},
		{Type: "order", Name: "due", Version: 1, Key: "time", Status: admin.IndexFailing, Shards: 512, WholeShards: 511, Entries: 950_112, FailedID: markup, Error: "too large: " + markup},
		{Type: "order", Name: "open", Version: 2, Key: "customer:string placed:time", Public: true, Status: admin.IndexBuilding, Shards: 512, WholeShards: 128, Entries: 9_000, Visited: 4_321},
	}, nil
}

func (*large) Webhooks() ([]admin.Webhook, *call.Error) {
	return []admin.Webhook{{Name: "cards", PerSecond: 100, Hosts: []string{"u1"}}}, nil
}

func (*large) Processes(context.Context) (processes []admin.Process, _ *call.Error) {
	for i := range 100 {
		p := admin.Process{UID: fmt.Sprint("u", i), Answered: i != 2}
		p.Dispatchers = []admin.DispatcherStats{{Name: "default", Concurrency: 8, Pressure: admin.Pressure{Health: admin.Healthy}}}
		processes = append(processes, p)
	}
	return processes, nil
}

func (l *large) DeadLetters(context.Context, admin.LetterFilter, admin.Page) (admin.DeadLetterList, *call.Error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	list := admin.DeadLetterList{DeadLetters: []admin.DeadLetter{}}
	for _, id := range []string{"a", "b"} {
		if !slices.Contains(l.actions, "retry "+id) && !slices.Contains(l.actions, "discard "+id) {
			list.DeadLetters = append(list.DeadLetters, admin.DeadLetter{
				ID: id, From: admin.Address{Type: "cart", ID: id}, To: admin.Address{Type: "order", ID: "17"}, Method: "place",
				Input: []byte(`{"n":2}`), Failures: 8, Attempts: 8, Cause: admin.Cause{Code: "handler_failed", Detail: markup}, DiedAt: time.Now(),
			})
		}
	}
	return list, nil
}

// SettleDeadLetters needs three requests, and the last meets an error.
func (l *large) SettleDeadLetters(_ context.Context, s admin.Settling) (admin.Settled, *call.Error) {
	mark := time.Unix(1, 0).UTC()
	_ = l.act(fmt.Sprint("settle ", s.Method, " ", s.Before.Equal(mark))) // it never fails
	if l.settlings.Add(1) < 3 {
		return admin.Settled{Done: 10_000, More: true, Before: mark}, nil
	}
	return admin.Settled{More: true, Before: mark, Error: "no live host"}, nil
}

func (*large) Attention(context.Context) (admin.Attention, *call.Error) {
	return admin.Attention{}, call.Errorf(call.CodeUnavailable, "the view is not known yet")
}

func (*large) Hot(context.Context, int) (admin.HotList, *call.Error) {
	return admin.HotList{Entities: []admin.HotEntity{{Type: "cart", ID: "a", CallsPerSecond: 12_345.6}}, Unanswered: []string{"u2"}}, nil
}

func (*large) Memory(context.Context, int) (admin.Memory, *call.Error) {
	return admin.Memory{
		Types:   []admin.TypeMemory{{Type: "order", Bytes: 3 << 30, Kinds: map[string]int64{"states": 1 << 30, "index_entries": 2 << 30}}},
		Largest: []admin.EntityMemory{}, Sampled: true, Shards: 1024, WholeShards: 12, MeasuredAt: time.Now(),
	}, nil
}

func (l *large) Held(context.Context, string, int) (admin.HeldList, *call.Error) {
	return admin.HeldList{Held: []admin.Held{{Type: "wallet", ID: markup, Since: time.Now(), AgeMillis: 61500, WaitsFor: admin.Address{Kind: "entity", Type: "wallet", ID: "bob"}}}, Total: 3}, nil
}

func (l *large) Messages(_ context.Context, filter admin.MessageFilter, _ admin.Page) (admin.MessageList, *call.Error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	cart, order := admin.Address{Type: "cart", ID: markup}, admin.Address{Type: "order", ID: "17"}
	return admin.MessageList{Messages: slices.DeleteFunc([]admin.Message{
		{ID: "lost", From: cart, To: admin.Address{Type: "mailer"}, Method: "mail", Reason: admin.NoType, Since: time.Now()},
		{ID: "running", From: cart, To: order, Method: "place", Reason: admin.Queued, Since: time.Now()},
		{ID: "tick", From: order, To: order, Method: "remind", Timer: "daily", Reason: admin.Retrying, Failures: 3, Since: time.Now()},
	}, func(m admin.Message) bool {
		return slices.Contains(l.actions, "give up "+m.ID) || filter.Reason != "" && filter.Reason != m.Reason || filter.Type != "" && filter.Type != m.To.Type
	})}, nil
}

func (l *large) GiveUpMessage(_ context.Context, id string) *call.Error {
	if id == "running" {
		return call.Errorf(call.CodeAlreadyStarted, "it is running")
	}
	return l.act("give up " + id)
}

func (l *large) act(what string) *call.Error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.actions = append(l.actions, what)
	return nil
}

func (l *large) Down(_ context.Context, uid string) *call.Error   { return l.act("down " + uid) }
func (l *large) Resume(_ context.Context, uid string) *call.Error { return l.act("resume " + uid) }
func (l *large) RetryDeadLetter(_ context.Context, id string) *call.Error {
	return l.act("retry " + id)
}

func (l *large) DiscardDeadLetter(_ context.Context, id string) *call.Error {
	return l.act("discard " + id)
}

func TestALargeClusterByKeyboard(t *testing.T) {
	b, cluster := newBrowser(t), new(large)
	handler := httpapi.Admin(httpapi.Options{Cluster: cluster, Routing: cluster, Loopback: true})
	var lost atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if lost.Load() {
			panic(http.ErrAbortHandler)
		}
		handler.ServeHTTP(w, r)
	}))
	defer server.Close()

	b.open(server.URL)
	b.await(`count('#members tbody tr') === 100 && count('.map i') === 1024 && count('#pressure tbody tr') === 1 && count('#idle tbody tr') === 99`)
	// One part fails, and says so by itself.
	b.await(`/503 unavailable.*not known whether/s.test(text('main section')) && $('#trouble').hidden`)
	b.await(`new Set([...document.querySelectorAll('.map i')].map((i) => i.style.cssText)).size === 100`)
	b.sees("#indexes tbody tr", markup+": too large: "+markup)
	b.sees("#indexes", "128 of 512")
	b.sees("#indexes", "4321 entities visited")
	b.await(fmt.Sprintf(`count('main img') === 0 && new URLSearchParams($('#indexes a').hash.split('?')[1]).get('id') === %q`, markup))
	b.await(`(() => { try { $('main').innerHTML = '<b>'; } catch { return true; } })()`)
	b.photograph("large")

	// Past six links, Key and Drain. Enter alone cancels.
	b.press(strings.Repeat(tab, 9) + enter)
	b.sees("#confirm", "Down worker-0?")
	b.photograph("confirm")
	b.dismiss()
	b.await(`count('.map i:not(.dim)') === 12`)
	for i, label := range []string{"Down worker-99", "Resume worker-4"} {
		b.typeIn(fmt.Sprintf("[aria-label=%q]", label), enter)
		b.sees("#confirm", label)
		b.press(tab + enter)
		harness.Eventually(t, label, func(context.Context) error {
			cluster.mu.Lock()
			defer cluster.mu.Unlock()
			if len(cluster.actions) <= i {
				return errors.New("the cluster has not been told")
			}
			return nil
		})
	}

	lost.Store(true)
	b.sees("#trouble", "Lost the gateway")
	b.photograph("lost")
	lost.Store(false)
	b.await(`$('#trouble').hidden`)

	b.typeIn(`[href="#dead-letters"]`, enter)
	b.sees("main", markup)
	b.photograph("dead-letters")
	b.typeIn("#method", "place")
	b.typeIn("#bulk button", enter)
	b.accept("Retry 2 dead letters")
	b.await(`/Retried 20,000 dead letters.*Some are left: no live host/s.test(text('main'))`)
	b.typeIn(`[data-key="Retry a"]`, enter+tab+enter)
	b.await(`count('tbody tr') === 1`)
	b.typeIn(`[data-key="Discard b"]`, enter+tab+enter)
	b.sees("main", "No dead letters")

	b.typeIn(`[href="#messages"]`, enter)
	b.sees("main", markup)
	b.sees("main", "No live worker hosts the receiver")
	b.await(`/Timer\s+daily/.test(text('main'))`)
	b.await(`/wallet\/<img.*61\.5 s\s*wallet\/bob\s*And 2 more/s.test(text('#held')) && count('main img') === 0`)
	b.photograph("messages")
	b.typeIn(`[data-key="Give up running"]`, enter+tab+enter)
	b.sees("main", "409 already_started")
	b.typeIn("#type", "order"+enter)
	b.await(`count('.records tbody tr') === 2`)
	b.typeIn("#reason", "r")
	b.await(`count('.records tbody tr') === 1`)
	b.typeIn(`[data-key="Give up tick"]`, enter+tab+enter)
	b.sees("main", "No waiting messages")

	b.visit("#top")
	b.sees("#hot", "1 worker did not answer")
	b.await(`/Sampled. 12 of 1024 shards.*index entries\s+≈\s2\sGiB/s.test(text('#memory'))`)
	b.photograph("top-sampled")

	cluster.mu.Lock()
	defer cluster.mu.Unlock()
	if want := []string{"down u99", "resume u4", "settle place false", "settle place true", "settle place true", "retry a", "discard b", "give up tick"}; !slices.Equal(cluster.actions, want) {
		t.Errorf("the cluster was told %q, want %q", cluster.actions, want)
	}
}
