package httpapi_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// The fake answers an act with what it was asked.
func (c fakeCluster) echo(a admin.Act) call.Reply {
	if c.err != nil {
		return call.Reply{Err: c.err}
	}
	return call.Reply{Version: "v2", Body: record.Line(fmt.Sprintf("%s/%s %s %s v%d %v %s %s", a.Type, a.ID, a.Name, a.Input, a.StateVersion, a.IfMatch, a.Key, a.By))}
}

func (c fakeCluster) RunCommand(_ context.Context, a admin.Act) call.Reply { return c.echo(a) }
func (c fakeCluster) FireTimer(_ context.Context, a admin.Act) call.Reply  { return c.echo(a) }
func (c fakeCluster) Repair(_ context.Context, a admin.Act) call.Reply     { return c.echo(a) }

func (c fakeCluster) Erase(_ context.Context, _ admin.Target, force bool) (admin.Erased, *call.Error) {
	erased := admin.Erased{Dropped: []admin.Dropped{}}
	if force {
		erased.Dropped, erased.Total = append(erased.Dropped, admin.Dropped{MessageID: "m", To: admin.Address{Kind: "service", Type: "cards"}, Method: "charge"}), 1
	}
	return erased, c.err
}

func (c fakeCluster) SetPaused(context.Context, string, bool, string) *call.Error { return c.err }

func (c fakeCluster) Attention(context.Context) (admin.Attention, *call.Error) {
	return admin.Attention{Concerns: []admin.Concern{}}, c.err
}

func (c fakeCluster) Failures(context.Context, string, int) (admin.FailureList, *call.Error) {
	return admin.FailureList{Failures: []admin.Failure{}, Unanswered: []string{}}, c.err
}

func (c fakeCluster) SettleDeadLetters(_ context.Context, s admin.Settling) (admin.Settled, *call.Error) {
	return admin.Settled{Before: s.Before, Error: fmt.Sprint(s.LetterFilter, s.Retry)}, c.err
}

// exampleAct completes the request of a route that needs more than its path.
func exampleAct(pattern, query string, headers []string) (string, []string) {
	more := map[string]string{"/fire": "timer=t", "/retry": "all=true", "/discard": "all=true"}
	last := pattern[strings.LastIndexByte(pattern, '/'):]
	switch {
	case last == "/repair":
		return query, append(headers[:len(headers):len(headers)], `If-Match: "v1"`)
	case more[last] == "" || last != "/fire" && !strings.HasSuffix(pattern, "dead-letters"+last):
		return query, headers
	case query == "":
		return "?" + more[last], headers
	}
	return query + "&" + more[last], headers
}

const storedA = "/v1/cluster/types/counter/entities/a"

func TestAnOperatorsTurns(t *testing.T) {
	g := serveAdmin(t, httpapi.Options{Cluster: fakeCluster{}})
	g.do("POST", storedA+"/commands/reset", `[1]`, "Idempotency-Key: k", `If-Match: "v1"`).want(200, `"counter/a reset [1] v0 [v1] k anonymous"`).wantHeader("Etag", `"v2"`)
	g.do("POST", "/v1/cluster/types/counter/entities/-/fire?_id=a%2Fb&timer=x%2F..", "").want(200, `"counter/a/b x/..  v0 []  anonymous"`)
	g.do("POST", "/v1/cluster/singletons/one/repair", `{"state":[2],"state_version":3}`, `If-Match: "v1"`).want(200, `"one/  [2] v3 [v1]  anonymous"`)

	g.do("POST", storedA+"/commands/reset", "", "Prefer: respond-async").wantProblem(400, "invalid_request", "at once")
	g.do("POST", storedA+"/fire", "").wantProblem(400, "invalid_request", "name the timer")
	g.do("POST", storedA+"/fire?timer=t", "{}").wantProblem(400, "invalid_request", "no body")
	g.do("POST", storedA+"/repair", `{"state":{}}`).wantProblem(400, "invalid_request", "If-Match")
	g.do("POST", storedA+"/repair", `{"state":{}}`, "If-Match: *").wantProblem(400, "invalid_request", "If-Match")
	for _, body := range []string{"", `{"cents":1}`, `{"state":{},"timers":[]}`, `{"state":{},"state_version":-1}`} {
		g.do("POST", storedA+"/repair", body, `If-Match: "v1"`).wantProblem(400, "invalid_request", `"state"`)
	}
}

func TestAnErasureListsWhatItDropsWhenAsked(t *testing.T) {
	g := serveAdmin(t, httpapi.Options{Cluster: fakeCluster{}})
	g.do("POST", storedA+"/erase?force=true", "").want(204, "")
	g.do("POST", storedA+"/erase?force=true", "", "Prefer: return=representation").
		want(200, `{"dropped":[{"message_id":"m","to":{"kind":"service","type":"cards","id":""},"method":"charge"}],"total":1}`)
	g.do("POST", storedA+"/erase?force=1", "").wantProblem(400, "invalid_request", "true or false")
	g.do("POST", storedA+"/erase", "", `If-Match: "v1"`).wantProblem(400, "invalid_request", "no condition")
}

func TestLettersInBulkNeedAFilterThatIsMeant(t *testing.T) {
	g := serveAdmin(t, httpapi.Options{Cluster: fakeCluster{}})
	const letters = "/v1/cluster/dead-letters/"
	g.do("POST", letters+"retry?type=a&id=b&to=c&to_id=d&method=e&before=2030-01-01T00:00:00Z", "").
		want(200, `{"done":0,"replied":0,"more":false,"before":"2030-01-01T00:00:00Z","error":"{a b c d e} true"}`)
	for _, query := range []string{"", "?all=false", "?type=", "?type=a&method=", "?type=a&all=true", "?tpye=a", "?all=true&before=now"} {
		g.do("POST", letters+"discard"+query, "").wantProblem(400, "invalid_request", "")
	}
	g.do("POST", letters+"discard?all=true", `{"type":"a"}`).wantProblem(400, "invalid_request", "no body")
}

type lockedLog struct {
	mu sync.Mutex
	bytes.Buffer
}

func (l *lockedLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Buffer.Write(line)
}

func TestEveryActIsLoggedWithWhoDidIt(t *testing.T) {
	var log lockedLog
	o := httpapi.Options{Cluster: fakeCluster{actions: make(chan string, 10)}, Log: slog.New(slog.NewTextHandler(&log, nil))}
	if err := o.Keys.UnmarshalText([]byte("ann:a-long-secret:admin+write")); err != nil {
		t.Fatal(err)
	}
	g, acts := serveAdmin(t, o), 0
	for _, op := range httpapi.Operations(g.Config.Handler) {
		if !strings.HasPrefix(op[1], "/v1/cluster/") {
			continue
		}
		path := example.Replace(op[1])
		query, headers := exampleAct(op[1], "", []string{bearer + "a-long-secret"})
		g.do(op[0], path+query, exampleBody(op[1]), headers...)
		log.mu.Lock()
		line := log.String()
		log.Reset()
		log.mu.Unlock()
		acted := op[0] == "POST" || op[0] == "DELETE"
		if acted {
			acts++
		}
		if logged := strings.Contains(line, "by=ann") && strings.Contains(line, "path="+path+" "); logged != acted || strings.Contains(line, "secret") {
			t.Errorf("%s %s has logged %q", op[0], path, line)
		}
	}
	if acts < 25 {
		t.Errorf("only %d acts were found", acts)
	}
}
