package remote

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

// failing is a state whose index turn fails.
const failing = `"failing"`

// labels is an endpoint whose state is a string. Its start hook, and its migration, give the state "next".
type labels struct {
	// more is what the manifest's type has beside its methods and indexes.
	more    atomic.Pointer[string]
	indexes atomic.Pointer[[]string]
	next    string
	// away is an id whose index turns are refused.
	away  atomic.Pointer[string]
	asked atomic.Int64 // the index turns of "a"
}

func (l *labels) deploy(more string, indexes ...string) {
	l.indexes.Store(&indexes)
	l.more.Store(&more)
}

// declared lists the indexes, with entries for a state unless that is nil. "by_label" takes the state as its key, whatever that is.
func (l *labels) declared(state json.RawMessage) string {
	names := *l.indexes.Load()
	return array(repeated(len(names), func(i int) string {
		entries := ""
		if state != nil && names[i] == "by_label" {
			entries = `,"entries":[{"key":` + string(state) + `}]`
		} else if state != nil {
			entries = `,"entries":[{"key":"any"}]`
		}
		return fmt.Sprintf(`{"name":%q,"key":"string","public":true%s}`, names[i], entries)
	})...)
}

func (l *labels) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if req.Method == http.MethodGet {
		_, _ = fmt.Fprintf(w, `{"protocol":1,"types":[{"name":"label","shards":1,"view":{},%s"methods":{"set":{"kind":"command","public":true}},"indexes":%s}]}`,
			*l.more.Load(), l.declared(nil))
		return
	}
	var turn struct {
		Kind, ID     string
		Input, State json.RawMessage
	}
	_ = json.NewDecoder(req.Body).Decode(&turn)
	switch turn.Kind {
	case "index":
		if away := l.away.Load(); away != nil && *away == turn.ID {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		} else if turn.ID == "a" {
			l.asked.Add(1)
		}
		if string(turn.State) == failing {
			_, _ = fmt.Fprint(w, `{"failure":{"detail":"a fault of the user's"}}`)
			return
		}
		_, _ = fmt.Fprintf(w, `{"result":null,"indexes":%s}`, l.declared(turn.State))
	case "start":
		_, _ = fmt.Fprintf(w, `{"result":null,"state":%s,"indexes":%s}`, l.next, l.declared(json.RawMessage(l.next)))
	case "migrate":
		_, _ = fmt.Fprintf(w, `{"result":null,"state":%s}`, l.next)
	case "view":
		_, _ = fmt.Fprintf(w, `{"result":%s}`, turn.State)
	default:
		_, _ = fmt.Fprintf(w, `{"result":1,"state":%s,"indexes":%s}`, turn.Input, l.declared(turn.Input))
	}
}

func (l *labels) up(t *testing.T) (*harness.Gateway, *harness.Cluster) {
	c := harness.New(t, redistest.Start(t), settings(serve(t, l).URL, "SHARDKEEL_BUILTINS=none", "SHARDKEEL_REMOTE_MANIFEST_INTERVAL=100ms")...).Up(1, 1)
	return c.Gateways[0], c
}

func (l *labels) awaitAsked(t *testing.T, n int64) {
	t.Helper()
	harness.Eventually(t, "the build's visits", func(context.Context) error {
		if got := l.asked.Load(); got < n {
			return fmt.Errorf("there were %d", got)
		}
		return nil
	})
}

const byLabel, byOther = "/v1/indexes/label/by_label", "/v1/indexes/label/other"

func TestAHookDuringABuildLeavesNoWholeIndexWrong(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	l := &labels{next: `"` + strings.Repeat("x", 2000) + `"`}
	l.deploy("", "by_label")
	g, c := l.up(t)
	g.Command("label", "a", "set", `"old"`).Want(t, 200)
	g.Command("label", "slow", "set", `"slow"`).Want(t, 200)

	// The build of another index has passed "a", and waits for "slow".
	l.away.Store(new("slow"))
	l.deploy(`"on_start":true,`, "by_label", "other")
	awaitRolls(t, c.Workers[0], 1)
	l.awaitAsked(t, 1)
	g.View("label", "a").WantRefusal(t, 413, "too_large")
	l.away.Store(nil)
	awaitBody(t, g, byOther+"/_count", `{"count":2}`)
	g.Do(http.MethodGet, byLabel+"/_count?key=old", "").WantBody(t, `{"count":1}`)
}

func TestARemoteIndexThatCannotFollowAMigrationStopsAnswering(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	for name, migrated := range map[string]string{"a bad key": `7`, "a failed turn": failing} {
		t.Run(name, func(t *testing.T) { followMigration(t, migrated) })
	}
}

func followMigration(t *testing.T, migrated string) {
	t.Parallel()
	l := &labels{next: migrated}
	l.deploy("", "by_label")
	g, c := l.up(t)
	g.Command("label", "a", "set", `"old"`).Want(t, 200)
	l.deploy(`"state_version":2,`, "by_label")
	awaitRolls(t, c.Workers[0], 1)
	l.awaitAsked(t, 2) // so one pass is over
	g.View("label", "a").WantBody(t, migrated)
	g.Do(http.MethodGet, byLabel, "").WantRefusal(t, 503, "index_building")
}

func TestARemoteIndexWithABadKeyIsJudgedByItself(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	l := &labels{next: `8`}
	l.deploy("")
	g, c := l.up(t)
	g.Command("label", "a", "set", `7`).Want(t, 200)
	l.deploy(`"on_start":true,`, "by_label", "other")
	awaitRolls(t, c.Workers[0], 1)
	l.awaitAsked(t, 2)
	g.Do(http.MethodGet, byOther+"/_count", "").WantBody(t, `{"count":1}`)
	g.Command("label", "a", "set", `"mended"`).Want(t, 200)
}
