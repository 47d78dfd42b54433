package tls

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

// documented returns the words of the docs' ACL SETUSER command that follows a comment.
func documented(t *testing.T, comment string) []string {
	t.Helper()
	page, err := os.ReadFile("../../docs/security.md")
	must(t, err)
	found := regexp.MustCompile(`# ` + comment + `.*\n(ACL SETUSER .*)`).FindSubmatch(page)
	if found == nil {
		t.Fatalf("docs/security.md has no rule for %q", comment)
	}
	return strings.Fields(string(found[1]))
}

func grant(t *testing.T, s *redistest.Server, comment string) {
	t.Helper()
	var args []any
	for _, word := range documented(t, comment) {
		args = append(args, word)
	}
	s.MustDo(args...)
}

// The run below does not reach every branch of every script.
func TestTheRuleHasExactlyTheStoresCommands(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	used := []string{"+eval", "+evalsha", "+info"}
	for glob, pattern := range map[string]string{
		"*.lua": `\w\('([A-Z]{3,})'`,
		"*.go":  `(?:via\(s\)\.(?:data|control)|pipe)\.([A-Z]\w+?)(?:WithScores)?\(ctx,`,
	} {
		files, err := filepath.Glob("../../internal/storage/redis/" + glob)
		must(t, err)
		for _, file := range files {
			text, err := os.ReadFile(file)
			must(t, err)
			for _, m := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
				used = append(used, "+"+strings.ToLower(string(m[1])))
			}
		}
	}
	slices.Sort(used)
	allowed := slices.DeleteFunc(documented(t, "every"), func(word string) bool { return word[0] != '+' })
	page, err := os.ReadFile("../../docs/security.md")
	must(t, err)
	for _, optional := range regexp.MustCompile("`(\\+[^`]*)` are optional").FindAllSubmatch(page, -1) {
		for word := range strings.FieldsSeq(string(optional[1])) {
			command, _, _ := strings.Cut(word, "|")
			allowed = append(allowed, command)
		}
	}
	slices.Sort(allowed)
	if used = slices.Compact(used); !slices.Equal(used, allowed) {
		t.Errorf("the store uses %v, and docs/security.md allows %v", used, allowed)
	}
}

func TestRedis(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	for _, topology := range []string{"single", "sentinel", "cluster"} {
		t.Run(topology, func(t *testing.T) {
			t.Parallel()
			ca := newCA(t)
			server, client := ca.issue(t, "127.0.0.1"), ca.issue(t, "client")
			secured := redistest.TLS(server.certFile, server.keyFile, ca.certFile)
			start := redistest.Real
			if topology == "cluster" {
				start = redistest.Cluster
			}
			redis := start(t, secured)
			grant(t, redis, "every")
			servers, url := []*redistest.Server{redis}, "rediss://shardkeel:PASSWORD@"+redis.TLSAddr
			switch topology {
			case "cluster":
				grant(t, redis, "Redis Cluster")
				url = strings.Replace(url, "rediss", "rediss+cluster", 1)
			case "sentinel":
				sentinel := redistest.Sentinel(t, redis, secured)
				grant(t, sentinel, "each Sentinel")
				servers = append(servers, sentinel)
				url = "rediss+sentinel://shardkeel:PASSWORD@" + sentinel.TLSAddr + "?master_name=main&username=shardkeel&password=PASSWORD"
			}

			c := harness.New(t, redis, harness.Quick(client.on("REDIS", "SHARDKEEL_REDIS_URL="+url)...)...).Up(1, 1)
			g := c.Gateways[0]
			g.Command("counter", "a", "add", `{"by":2}`, "Idempotency-Key", "k").Want(t, http.StatusOK)
			before := g.View("counter", "a").Want(t, http.StatusOK).Body
			if code := c.Workers[0].Term(); code != 0 {
				t.Errorf("the worker exited with %d", code)
			}
			c.Up(0, 1)
			g.View("counter", "a").WantBody(t, before)

			for _, s := range servers {
				if denied := s.MustDo("ACL", "LOG").([]any); len(denied) > 0 {
					t.Errorf("the rule denied %v", denied)
				}
				if clients := s.MustDo("CLIENT", "LIST").(string); !strings.Contains(clients, "user=shardkeel") {
					t.Errorf("nobody is connected as the ACL user:\n%s", clients)
				}
			}
		})
	}
}

func TestRedisIsChecked(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	ca := newCA(t)
	server := ca.issue(t, "redis.example")
	redis := redistest.Real(t, redistest.TLS(server.certFile, server.keyFile, ca.certFile))
	c := harness.New(t, redis, "SHARDKEEL_REDIS_URL=rediss://"+redis.TLSAddr)
	waitsFor := func(g *harness.Gateway, want string) {
		t.Helper()
		if got := g.AwaitRecord("waiting for Redis").Text("error"); !strings.Contains(got, want) {
			t.Errorf("%s waits because of %q, want %q", g.Name, got, want)
		}
	}
	waitsFor(c.Gateway(ca.issue(t, "client").on("REDIS")...), "cannot validate certificate for 127.0.0.1")

	stale := newCA(t).issue(t, "client")
	g := c.Gateway(stale.on("REDIS", "SHARDKEEL_REDIS_TLS_NAME=redis.example")...)
	waitsFor(g, "unknown authority")
	stale.become(t, ca.issue(t, "client"))
	harness.Eventually(t, "the gateway to use the new files", g.Ready)
}
