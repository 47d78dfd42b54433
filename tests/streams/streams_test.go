// Package streams checks idempotency keys, commands that run later and event
// streams as an HTTP client of real processes sees them.
package streams

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/client"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const (
	probe    = "github.com/shardkeel/shardkeel/tests/streams/probe"
	once     = `{"times":1}`
	key      = "Idempotency-Key"
	replayed = "Idempotent-Replayed"
)

func TestMain(m *testing.M) { harness.Main(m) }

func start(t *testing.T) (*harness.Cluster, *harness.Gateway) {
	c := harness.New(t, redistest.Start(t), harness.Quick()...)
	g := c.Gateway()
	g.AwaitBalanced(c.WorkerFrom(probe))
	return c, g
}

func lines(n int) string { return fmt.Sprintf(`{"lines":%d}`, n) }
func said(n int) string  { return fmt.Sprintf(`{"n":%d}`, n) }

func wantHeader(t *testing.T, r *harness.Response, name, want string) {
	t.Helper()
	if got := r.Header.Get(name); got != want {
		t.Errorf("%s: %s is %q, want %q", r, name, got, want)
	}
}

func clientOf(t *testing.T, g *harness.Gateway) *client.Client {
	c, err := client.NewClient(g.URL, client.WithRetries(0))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*harness.Patience)
	t.Cleanup(cancel)
	return ctx
}

type stream struct {
	t    *testing.T
	next func() (client.Event, error, bool)
	last string
}

func pull(t *testing.T, events iter.Seq2[client.Event, error]) *stream {
	next, stop := iter.Pull2(events)
	t.Cleanup(stop)
	return &stream{t: t, next: next}
}

func watch(t *testing.T, g *harness.Gateway, id string, from *client.StreamEventsParams) *stream {
	return pull(t, client.Events(clientOf(t, g).StreamEvents(patient(t), "room", id, from))) //nolint:bodyclose // Events closes it
}

func (s *stream) want(name, data string) *stream {
	s.t.Helper()
	e, err, _ := s.next()
	if err != nil || e.Name != name || string(e.Data) != data || e.ID == "" {
		s.t.Fatalf("got %s, %v, want %s %s with an id", e, err, name, data)
	}
	s.last = e.ID
	return s
}

func TestOnASteadyCluster(t *testing.T) {
	t.Parallel()
	c, g := start(t)
	guarded := c.Gateway("SHARDKEEL_API_KEYS=ann:ann-secret:write,ann:ann-next:write,bob:bob-secret:write")
	harness.Eventually(t, "the second gateway", guarded.Ready)

	t.Run("a key replays its first answer", func(t *testing.T) {
		wantHeader(t, g.Command("room", "keyed", "say", once, key, `k"`).WantBody(t, lines(1)), replayed, "")
		g.Command("room", "keyed", "say", once).WantBody(t, lines(2))
		again, err := (&client.ClientWithResponses{ClientInterface: clientOf(t, g)}).
			RunCommandWithResponse(t.Context(), "room", "keyed", "say", nil, client.Value(once), client.Idempotent(`k"`))
		if err != nil || string(again.Body) != lines(1) || again.HTTPResponse.Header.Get(replayed) != "true" {
			t.Errorf("got %+v, %v, want a replay", again, err)
		}
		g.Command("room", "keyed", "say", `{"times":2}`, key, `k"`).WantRefusal(t, 422, "idempotency_mismatch")

		for _, mark := range []string{"", "true"} {
			wantHeader(t, g.Command("room", "keyed", "say", `{"times":0}`, key, "no").WantRefusal(t, 409, "silent"), replayed, mark)
			wantHeader(t, g.Delete("room", "keyed", key, "gone").Want(t, 204), replayed, mark)
			g.Command("room", "keyed", "say", once)
		}
		g.View("room", "keyed").WantBody(t, lines(2))
	})

	t.Run("a key belongs to its caller's name", func(t *testing.T) {
		for i, secret := range []string{"ann-secret", "bob-secret", "ann-next", "bob-secret"} {
			guarded.Command("room", "shared", "say", once, key, "k", "Authorization", "Bearer "+secret).WantBody(t, lines(1+i%2))
		}
	})

	t.Run("duplicates at once take effect once", func(t *testing.T) {
		var calls sync.WaitGroup
		for range 20 {
			calls.Go(func() {
				if r := g.Command("room", "rush", "say", once, key, "k"); r.Body != lines(1) {
					t.Error(r)
				}
			})
		}
		calls.Wait()
		g.View("room", "rush").WantBody(t, lines(1))
	})

	t.Run("commands run later", func(t *testing.T) {
		s := watch(t, g, "later", nil).want("view", "null")
		g.Command("room", "later", "say", `{"times":"x"}`, "Prefer", "respond-async").WantRefusal(t, 400, "invalid_input")
		g.Command("room", "later", "say", `{"times":1,"text":"tomorrow"}`, "Shardkeel-Delay", "24h").Want(t, 202)
		first := g.Command("room", "later", "say", once, "Prefer", "respond-async", key, "k").Want(t, 202)
		s.want("said", said(1))
		again := g.Command("room", "later", "say", once, "Prefer", "respond-async", key, "k").Want(t, 202)
		if wantHeader(t, again, replayed, "true"); again.Body != first.Body {
			t.Errorf("got %s and then %s", first, again)
		}

		began := time.Now()
		g.Command("room", "later", "say", `{"times":1,"text":"soon"}`, "Shardkeel-Delay", "300ms").Want(t, 202)
		s.want("said", `{"n":2,"text":"soon"}`)
		if took := time.Since(began); took < 299*time.Millisecond { // due times are whole milliseconds
			t.Errorf("the command ran after %s", took)
		}
	})

	t.Run("a stream resumes or is reset", func(t *testing.T) {
		g.Command("room", "a/b", "say", once).Want(t, 200)
		s := watch(t, g, "a/b", nil).want("view", lines(1))
		g.Command("room", "a/b", "say", `{"times":1,"text":"\n\nevent: reset\r"}`).Want(t, 200)
		second := s.want("said", `{"n":2,"text":"\n\nevent: reset\r"}`).last
		g.Command("room", "a/b", "say", once).Want(t, 200)
		watch(t, g, "a/b", &client.StreamEventsParams{LastEventID: &second}).want("said", said(3))
		watch(t, g, "a/b", &client.StreamEventsParams{LastEventIDQuery: &second}).want("said", said(3))
		watch(t, g, "a/b", &client.StreamEventsParams{LastEventID: new("unknown")}).want("reset", lines(3))

		s.want("said", said(3))
		for n := 4; n < 304; n++ {
			if n%50 == 4 {
				g.Command("room", "a/b", "say", `{"times":50}`).Want(t, 200)
			}
			s.want("said", said(n))
		}
		watch(t, g, "a/b", &client.StreamEventsParams{LastEventID: &second}).want("reset", lines(303))

		g.Delete("room", "a/b").Want(t, 204)
		s.want("reset", "null")
		g.Command("room", "a/b", "say", once).Want(t, 200)
		s.want("said", said(1))
	})

	t.Run("a singleton has all of it", func(t *testing.T) {
		s := pull(t, client.Events(clientOf(t, g).StreamSingletonEvents(patient(t), "hall", nil))).want("view", "null") //nolint:bodyclose // Events closes it
		for range 2 {
			g.SingletonCommand("hall", "say", once, key, "k").WantBody(t, lines(1))
		}
		g.SingletonCommand("hall", "say", once, "Shardkeel-Delay", "1ms").Want(t, 202)
		s.want("said", said(1)).want("said", said(2))
	})

	t.Run("a local type has none of it", func(t *testing.T) {
		g.Command("scratch", "a", "say", once, key, "k").WantRefusal(t, 400, "invalid_request")
		g.Command("scratch", "a", "say", once, "Prefer", "respond-async").WantRefusal(t, 400, "invalid_request")
		g.Do("GET", "/v1/entities/scratch/a/_events", "").WantRefusal(t, 405, "method_not_allowed")
	})

	t.Run("a refusal is a problem", func(t *testing.T) {
		_, err, _ := watch(t, guarded, "a", nil).next()
		if p, ok := errors.AsType[*client.Problem](err); !ok || p.Status != http.StatusUnauthorized {
			t.Errorf("got %v, want 401", err)
		}
	})
}

func TestAStreamSurvivesAMoveAndResumesAfterADrain(t *testing.T) {
	t.Parallel()
	c, g := start(t)
	s := watch(t, g, "a", nil).want("view", "null")
	g.Command("room", "a", "say", once).Want(t, 200)

	other, successor := c.Gateway(), c.WorkerFrom(probe)
	successor.UID()
	c.Workers[0].Term()
	other.AwaitOwned(successor)
	other.Command("room", "a", "say", once).Want(t, 200)
	s.want("said", said(1)).want("said", said(2))

	if code := g.Term(); code != 0 {
		t.Errorf("the gateway ended with %d", code)
	}
	if e, err, more := s.next(); more {
		t.Errorf("got %s, %v, want a clean end", e, err)
	}
	other.Command("room", "a", "say", once).Want(t, 200)
	watch(t, other, "a", &client.StreamEventsParams{LastEventID: &s.last}).want("said", said(3))
}

func TestFiveThousandViewers(t *testing.T) {
	redistest.Heavy(t)
	viewers := 5000
	if harness.Race {
		viewers = 500 // the detector makes each goroutine many times dearer
	}
	_, g := start(t)
	api := clientOf(t, g)
	for _, entities := range []int{1, viewers} {
		t.Run(fmt.Sprintf("on %d", entities), func(t *testing.T) {
			id := func(i int) string { return fmt.Sprint(entities, "-", i%entities) }
			streams := make([]*stream, viewers)
			expect := func(i int, name, data string) error {
				if e, err, _ := streams[i].next(); err != nil || e.Name != name || string(e.Data) != data {
					return fmt.Errorf("viewer %d got %s, %v, want %s %s", i, e, err, name, data) //nolint:errorlint // err can be nil
				}
				return nil
			}
			ctx := patient(t)
			each(t, "open", viewers, func(i int) error {
				streams[i] = pull(t, client.Events(api.StreamEvents(ctx, "room", id(i), nil))) //nolint:bodyclose // Events closes it
				return expect(i, "view", "null")
			})
			each(t, "emit", entities, func(i int) error {
				if r := g.Command("room", id(i), "say", `{"times":2}`); r.Status != http.StatusOK {
					return errors.New(r.String())
				}
				return nil
			})
			each(t, "read", viewers, func(i int) error {
				return errors.Join(expect(i, "said", said(1)), expect(i, "said", said(2)))
			})
		})
	}
}

// each runs do for 0 to n-1, some at a time, and ends the test if any fails.
func each(t *testing.T, what string, n int, do func(i int) error) {
	t.Helper()
	const width = 50
	began, failures := time.Now(), make([]error, width)
	var group sync.WaitGroup
	for first := range width {
		group.Go(func() {
			for i := first; i < n && failures[first] == nil; i += width {
				failures[first] = do(i)
			}
		})
	}
	group.Wait()
	if err := errors.Join(failures...); err != nil {
		t.Fatalf("%s: %v", what, err)
	}
	t.Logf("%s: %d in %s", what, n, time.Since(began))
}

func TestAViewerThatLeavesIsNoFailure(t *testing.T) {
	t.Parallel()
	_, g := start(t)
	goroutines := func() float64 {
		n, _ := harness.Sum(g.AdminAPI.Do("GET", "/metrics", "").Body, "go_goroutines")
		return n
	}
	const viewers = 50
	before := goroutines()
	ctx, leave := context.WithCancel(patient(t))
	for i := range viewers {
		pull(t, client.Events(clientOf(t, g).StreamEvents(ctx, "room", fmt.Sprint(i), nil))).want("view", "null") //nolint:bodyclose // Events closes it
	}
	leave()
	harness.Eventually(t, "the gateway to let the viewers go", func(context.Context) error {
		if n := goroutines(); n > before+viewers/2 {
			return fmt.Errorf("it has %v goroutines, and had %v", n, before)
		}
		return nil
	})
	if n, _ := harness.Sum(g.AdminAPI.Do("GET", "/metrics", "").Body, "shardkeel_calls_total", `code="unavailable"`); n > 0 {
		t.Errorf("%v calls count as unavailable", n)
	}
}
