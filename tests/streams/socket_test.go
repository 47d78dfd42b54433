package streams

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/testing/sockettest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func sayOn(id int, room string) string {
	return fmt.Sprintf(`{"id":%d,"op":"call","type":"room","entity":%q,"method":"say","input":{"times":1},"key":"k%[1]d"}`, id, room)
}

func joinOn(room, data string) string {
	return fmt.Sprintf(`{"id":"w","op":"watch","type":"room","entity":%q,"presence":%s}`, room, data)
}

func TestASocketOnASteadyCluster(t *testing.T) {
	t.Parallel()
	c, g := start(t)
	guarded := c.Gateway("SHARDKEEL_API_KEYS=ann:ann-secret:write,bob:bob-secret:write")
	harness.Eventually(t, "the second gateway", guarded.Ready)

	t.Run("calls are those of REST", func(t *testing.T) {
		s := sockettest.Open(t, nil, g.URL)
		version := s.Send("%s", sayOn(1, "a/b")).WantResult("1", lines(1)).Version
		wantHeader(t, g.Command("room", "a/b", "say", once, key, "k1").WantBody(t, lines(1)), replayed, "true")
		if a := s.Send("%s", sayOn(1, "a/b")).WantResult("1", lines(1)); !a.Replayed {
			t.Errorf("%v is not marked as a replay", a)
		}
		wantHeader(t, g.View("room", "a/b"), "ETag", `"`+version+`"`)
		const on = `{"id":2,"op":"call","type":"room","entity":"a/b","method":`
		s.Send(on+`"view"}`).WantResult("2", lines(1))
		s.Send(on+`"say","input":{"times":1},"if_match":"other"}`).WantProblem("2", 412, "")
		s.Send(on+`"say","input":{"times":1},"if_match":%q}`, version).WantResult("2", lines(2))
		s.Send(on+`"say","input":{"times":0}}`).WantProblem("2", 409, "at least once")
		s.Send(on+`"say","input":{"tims":1}}`).WantProblem("2", 400, "tims")
		s.Send(on+`"shout"}`).WantProblem("2", 404, "shout")
		s.Send(on+`"delete"}`).WantResult("2", `{}`)
		s.Send(on+`"view"}`).WantProblem("2", 404, "nothing is stored")
		s.Send(`{"id":3,"op":"call","singleton":"hall","method":"say","input":{"times":2}}`).WantResult("3", lines(2))
		s.Send(`{"id":4,"op":"call","type":"nope","entity":"a","method":"say"}`).WantProblem("4", 404, "nope")
		s.Send(`{"id":5,"op":"watch","singleton":"hall","presence":1}`).WantProblem("5", 400, "does not declare presence")
		s.Send(`{"id":6,"op":"watch","type":"scratch","entity":"a"}`).WantProblem("6", 405, "no event stream")
	})

	t.Run("a watch shares the cursors of a stream", func(t *testing.T) {
		s, stream := sockettest.Open(t, nil, g.URL), watch(t, g, "shared", nil).want("view", "null")
		g.Command("room", "shared", "say", `{"times":2}`).Want(t, 200)
		s.Send(`{"id":1,"op":"watch","type":"room","entity":"shared","after":%q}`, stream.want("said", said(1)).last)
		if a := s.WantEvent("1", "said", said(2)); a.Cursor != stream.want("said", said(2)).last {
			t.Errorf("the cursors differ: %s and %s", a.Cursor, stream.last)
		}
		g.Delete("room", "shared").Want(t, 204)
		s.WantEvent("1", "reset", "null")
	})

	t.Run("a short life is not missed in silence", func(t *testing.T) {
		const rooms = 60
		s := sockettest.Open(t, nil, g.URL)
		for i := range rooms {
			const on = `{"id":0,"op":"call","type":"room","entity":"brief%[1]d","method":`
			s.Send(`[{"id":"%[1]d","op":"watch","type":"room","entity":"brief%[1]d"},`+on+`"say","input":{"times":1}},`+on+`"delete"}]`, i)
		}
		for reset := map[string]bool{}; len(reset) < rooms; {
			if a := s.Next(); a.Problem != nil {
				t.Fatal(a)
			} else if a.Event == "reset" {
				reset[string(a.ID)] = true
			}
		}
	})

	t.Run("presence crosses gateways", func(t *testing.T) {
		var anns, bobs sockettest.List
		ann, bob := sockettest.Open(t, nil, guarded.URL, "Authorization: Bearer ann-secret"), sockettest.Open(t, nil, g.URL)
		ann.Send("%s", joinOn("lobby", `"<b>"`)).WantEvent(`"w"`, "view", "null")
		ann.Await(&anns, `ann"<b>"`)
		bob.Send("%s", joinOn("lobby", "0")).WantEvent(`"w"`, "view", "null")
		bob.Await(&bobs, `0 ann"<b>"`)
		if r := g.Do("GET", "/v1/entities/room/lobby/_presence", "").Want(t, 200); !strings.Contains(r.Body, `{"key":"`+anns.Self+`","caller":"ann","data":"<b>"},{"key":"`+bobs.Self) {
			t.Errorf("got %s", r)
		}
		bob.Send("%s", joinOn("lobby", "1"))
		ann.Await(&anns, `1 ann"<b>"`)
		_ = bob.CloseNow()
		ann.Await(&anns, `ann"<b>"`)
	})

	t.Run("Authorize ends a presence", func(t *testing.T) {
		var anns, bobs sockettest.List
		ann, bob := sockettest.Open(t, nil, guarded.URL, "Authorization: Bearer ann-secret"), sockettest.Open(t, nil, guarded.URL, "Authorization: Bearer bob-secret")
		const join = `{"id":1,"op":"watch","singleton":"club","presence":%d}`
		ann.Send(join, 0).WantEvent("1", "view", "null")
		bob.Send(join, 0).WantEvent("1", "view", "null")
		bob.Await(&bobs, "ann0 bob0")
		ann.Await(&anns, "ann0 bob0")
		g.SingletonCommand("club", "ban", `{"times":1,"text":"bob"}`).Want(t, 200)
		guarded.Do("GET", "/v1/singletons/club/_presence", "", "Authorization", "Bearer bob-secret").WantRefusal(t, 403, "forbidden")
		a := sockettest.Answer{}
		for n := 1; a.Problem == nil; n++ {
			a = bob.Send(join, n).Next()
		}
		if a.Problem.Detail != "banned" {
			t.Errorf("got %v", a)
		}
		ann.Await(&anns, "ann0")
	})
}

// The club is watched while it is absent, and then stored with no event, so its later viewers have a cursor of their own.
func TestPresenceTakesNoTurns(t *testing.T) {
	t.Parallel()
	_, g := start(t)
	const join, changes = `{"id":1,"op":"watch","singleton":"club","presence":%d}`, 30
	turns := func() float64 {
		n, _ := harness.Sum(g.AdminAPI.Do("GET", "/metrics", "").Body, "shardkeel_calls_total", `type="club"`, `method="events"`)
		return n
	}
	sockettest.Open(t, nil, g.URL).Send(`{"id":1,"op":"watch","singleton":"club"}`).WantEvent("1", "view", "null")
	g.SingletonCommand("club", "ban", `{"times":1,"text":"nobody"}`).Want(t, 200)

	var list sockettest.List
	s := sockettest.Open(t, nil, g.URL)
	s.Send(join, 0).WantEvent("1", "view", "null")
	before, began := turns(), time.Now()
	for n := range changes {
		s.Send(join, n).Await(&list, fmt.Sprint(n))
	}
	if cost := turns() - before; cost > 5+time.Since(began).Seconds()/2 { // Authorize is asked every 4 s
		t.Errorf("%d changes of one member's presence cost %v fenced reads", changes, cost)
	}
}

// A follower watches a room as a client must: after a close it resumes elsewhere from its cursor.
type follower struct {
	*sockettest.Socket
	name, cursor string
	heard        int
	list         sockettest.List
}

func (f *follower) join(t *testing.T, g *harness.Gateway, room string) {
	f.Socket = sockettest.Open(t, nil, g.URL)
	f.Send(`{"id":"w","op":"watch","type":"room","entity":%q,"presence":%q,"after":%q}`, room, f.name, f.cursor)
}

// until reads until the follower has heard so many lines, each once and in order, and has the list.
func (f *follower) until(t *testing.T, heard int, list string) {
	t.Helper()
	for f.heard < heard || f.list.String() != list {
		switch a := f.Next(); {
		case f.list.Take(a):
		case a.Event == "view" && f.cursor == "":
			f.cursor = a.Cursor
		case a.Event == "said" && string(a.Data) == said(f.heard+1):
			f.heard, f.cursor = f.heard+1, a.Cursor
		default:
			t.Fatalf("%s got %v after %d lines", f.name, a, f.heard)
		}
	}
}

func TestSocketsOutliveAWorkerAndAGateway(t *testing.T) {
	t.Parallel()
	c := harness.New(t, redistest.Start(t), harness.Quick()...)
	first, second, third := c.Gateway(), c.Gateway(), c.Gateway()
	doomed, survivor := c.WorkerFrom(probe), c.WorkerFrom(probe)
	for _, g := range []*harness.Gateway{first, second, third} {
		g.AwaitBalanced(doomed, survivor)
	}
	var room string
	for _, room = range first.IDsOn(doomed, "room") {
		break
	}
	const both, batch = `"ann" "bob"`, 100
	ann, bob, speaker := &follower{name: "ann"}, &follower{name: "bob"}, sockettest.Open(t, nil, first.URL)
	ann.join(t, first, room)
	bob.join(t, second, room)
	ann.until(t, 0, both)
	bob.until(t, 0, both)

	// speak sends a batch in one frame. The results show that the calls ran once, in the order sent.
	spoken := 0
	speak := func(meanwhile func()) {
		var calls []string
		for i := range batch {
			calls = append(calls, sayOn(spoken+i+1, room))
		}
		speaker.Send("[%s]", strings.Join(calls, ","))
		for i := range batch {
			spoken++
			if i == 3 {
				meanwhile()
			}
			speaker.WantResult(fmt.Sprint(spoken), lines(spoken))
		}
	}
	speak(doomed.Kill)
	ann.until(t, spoken, both)
	bob.until(t, spoken, both)
	bob.Send("%s", joinOn(room, `"bob again"`))
	ann.until(t, spoken, `"ann" "bob again"`)
	if ann.list.Wholes != 1 {
		t.Errorf("the new owner has cost %d whole lists", ann.list.Wholes-1)
	}

	speak(second.Kill)
	bob.join(t, third, room)
	bob.until(t, spoken, both) // once the dead gateway's lease has lapsed
	ann.until(t, spoken, both)

	stopped := make(chan int)
	go func() { stopped <- third.Term() }()
	bob.WantClose(websocket.StatusServiceRestart)
	if code := <-stopped; code != 0 {
		t.Errorf("the gateway ended with %d", code)
	}
	// A gateway that stops does not leave its members to the lease.
	var listed struct{ Present []any }
	if r := first.Do("GET", harness.EntityPath("room", room)+"/_presence", ""); json.Unmarshal([]byte(r.Body), &listed) != nil || len(listed.Present) != 1 {
		t.Errorf("got %s", r)
	}
}
